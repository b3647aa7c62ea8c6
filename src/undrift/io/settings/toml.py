"""The TOML files that users write."""

import tomllib
from pathlib import Path
from typing import Any

from undrift.core.errors import UndriftError

LARGEST_FILE = 1 << 20
DEEPEST = 8


def read_toml(path: Path) -> dict[str, Any]:
    """With its keys in lower case, and `_` for `-`."""
    if path.stat().st_size > LARGEST_FILE:
        raise UndriftError("larger than the limit of 1 MiB")
    try:
        return _tidy(tomllib.loads(path.read_text(encoding="utf-8-sig")), DEEPEST)
    except (ValueError, RecursionError) as error:
        raise UndriftError(f"not valid UTF-8 TOML: {error}") from None


def _tidy(value: Any, depth: int) -> Any:
    if depth < 0:
        raise UndriftError(f"nested deeper than the limit of {DEEPEST}")
    if isinstance(value, list):
        return [_tidy(item, depth - 1) for item in value]
    if not isinstance(value, dict):
        return value
    tidy = {key.lower().replace("-", "_"): _tidy(item, depth - 1) for key, item in value.items()}
    if len(tidy) < len(value):
        raise UndriftError("a key is given twice, in two spellings")
    return tidy
