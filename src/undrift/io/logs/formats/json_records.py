"""JSON Lines, or a JSON array of records, or an object of arrays."""

import json
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from undrift.core.compiled import compiled
from undrift.core.errors import UndriftError
from undrift.io.files import check_size
from undrift.io.logs.formats.arrays import from_arrays, leaves
from undrift.io.logs.source import Request, Source, parsing
from undrift.io.tables.cells import SPLIT, check_depth, flattened

LARGEST = 1 << 30
_FEWEST_RECORDS = 20
_SAMPLE = 2000  # records from which the fields' types are first taken


@compiled
def _depth(characters: NDArray[np.uint8]) -> int:
    """How deeply JSON is nested. Polars' parser recurses, and would crash before it refused."""
    depth = deepest = 0
    quoted = escaped = False
    for c in characters:
        if quoted and c != ord("\n"):
            quoted, escaped = escaped or c != ord('"'), c == ord("\\") and not escaped
        else:
            quoted, escaped = c == ord('"'), False
            depth += int(c == ord("[") or c == ord("{")) - int(c == ord("]") or c == ord("}"))
            depth = max(depth, 0)
            deepest = max(deepest, depth)
    return deepest


def read(path: Path, request: Request) -> Source:
    check_size(path.stat().st_size, LARGEST, SPLIT)
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    if re.match(rb'\s*\{\s*"format":\s*"undrift', content):
        raise UndriftError("it is a calibration, not a log")
    depth, notes = _depth(np.frombuffer(content, np.uint8)), []
    if re.match(rb"\s*\{[^\r\n]*\}\s*[\r\n]\s*\{", content):
        with suppress(pl.exceptions.PolarsError, UndriftError):
            check_depth(depth)
            return Source([flattened(pl.read_ndjson(content, infer_schema_length=_SAMPLE))])
        lines = [line for line in content.splitlines() if line.strip()]
        whole = [line for line in lines if _is_record(line)]
        notes = [f"lines dropped as damaged: {len(lines) - len(whole)}"] * (len(whole) < len(lines))
        content = b"[" + b",".join(whole) + b"]"
        depth = _depth(np.frombuffer(content, np.uint8))
    check_depth(depth)
    with parsing("JSON file"):
        if re.match(rb"\s*\[\s*\{", content):
            if b"NaN" in content or b"Infinity" in content:  # as Python writes them
                content = re.sub(rb"(?<=[:,\[ ])(NaN|-?Infinity)(?=[,}\]\s])", b"null", content)
            frame = pl.read_json(content, infer_schema_length=None)
            return Source([flattened(frame)], notes=notes)
        return _document(json.loads(content), request)


def _is_record(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except RecursionError:
        check_depth(len(line))
        return False
    except ValueError:
        return False


def _document(document: object, request: Request) -> Source:
    """Its one list of records, or else its arrays by name."""
    members = document.values() if isinstance(document, dict) else ()
    lists = [x for x in members if isinstance(x, list) and len(x) > _FEWEST_RECORDS]
    if len(lists) == 1 and isinstance(lists[0][0], dict):
        return Source([flattened(pl.DataFrame(lists[0], infer_schema_length=None))])
    return from_arrays(dict(leaves(document)), request)
