"""Learn a MEMS IMU's errors from its logs, correct new logs, and prove the gain."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from undrift.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """The names of `undrift.api`, loaded on first use so that `undrift --help` stays quick."""
    if name == "__all__" or not name.startswith("_"):
        api = import_module("undrift.api")
        if name == "__all__" or name in api.__all__:
            return getattr(api, name)
    raise AttributeError(f"module 'undrift' has no attribute {name!r}")
