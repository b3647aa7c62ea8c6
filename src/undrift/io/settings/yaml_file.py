"""The YAML files that Kalibr, OpenCV and the data sets write."""

import re
from pathlib import Path
from typing import Any

import yaml

from undrift.core.errors import UndriftError

LARGEST_FILE = 1 << 16


def read_yaml(path: Path, section: str) -> dict[str, Any]:
    """The keys under `section`, or else those at the top, in lower case. Values stay text."""
    if path.stat().st_size > LARGEST_FILE:
        raise UndriftError(f"larger than the limit of {LARGEST_FILE >> 10} KiB")
    try:
        # OpenCV's first line is not YAML.
        text = re.sub(r"^%YAML.*", "", path.read_text(encoding="utf-8-sig"))
        keys = _lower(yaml.load(text, yaml.BaseLoader))
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise UndriftError(f"not valid UTF-8 YAML: {' '.join(str(error).split())}") from None
    return _lower(keys.get(section, keys))


def _lower(keys: Any) -> dict[str, Any]:
    return {key.lower(): value for key, value in keys.items()} if isinstance(keys, dict) else {}
