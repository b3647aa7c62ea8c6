"""Learn a MEMS IMU's errors from its logs, correct new logs, and prove the gain."""

import ast
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from undrift.api import *  # noqa: F403


@cache
def _imports() -> dict[str, tuple[str, str]]:
    """Each public name's module and its name there, from the import statements of `api`."""
    tree = ast.parse(Path(__file__).with_name("api.py").read_bytes())
    return {
        alias.asname or alias.name: (node.module, alias.name)
        for node in tree.body
        if isinstance(node, ast.ImportFrom) and node.module
        for alias in node.names
    }


def __getattr__(name: str) -> Any:
    """Each name is loaded on first use, so that a command pays only for what it runs."""
    if name == "__all__":
        return sorted(_imports())
    if name == "__version__":
        return import_module("importlib.metadata").version("undrift")
    if name not in _imports():
        raise AttributeError(f"module 'undrift' has no attribute {name!r}")
    module, original = _imports()[name]
    value = getattr(import_module(module), original, None) or import_module(f"{module}.{original}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted(_imports())
