"""The TOML files that users write, and the YAML of Kalibr, OpenCV and the data sets."""

import re
import tomllib
from pathlib import Path
from typing import Any

from undrift.core.errors import UndriftError
from undrift.io.files import check_size

LARGEST_TOML, LARGEST_YAML = 1 << 20, 1 << 16
DEEPEST = 8


def read_toml(path: Path) -> dict[str, Any]:
    """With its keys in lower case, and `_` for `-`."""
    check_size(path.stat().st_size, LARGEST_TOML)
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


def read_yaml(path: Path, section: str) -> dict[str, Any]:
    """The keys under `section`, or else those at the top, in lower case. Values stay text."""
    import yaml  # most commands need none

    check_size(path.stat().st_size, LARGEST_YAML)
    try:
        # OpenCV's first line is not YAML.
        text = re.sub(r"^%YAML.*", "", path.read_text(encoding="utf-8-sig")).expandtabs(2)
        keys = _lower(yaml.load(text, yaml.BaseLoader))
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise UndriftError(f"not valid UTF-8 YAML: {' '.join(str(error).split())}") from None
    return _lower(keys.get(section, keys))


def _lower(keys: Any) -> dict[str, Any]:
    return {key.lower(): value for key, value in keys.items()} if isinstance(keys, dict) else {}
