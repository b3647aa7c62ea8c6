"""MATLAB's files up to version 7. Those of version 7.3 are HDF5."""

import struct
import warnings
import zlib
from pathlib import Path

from scipy.io import loadmat

from undrift.core.errors import UndriftError
from undrift.io.logs.formats.arrays import check_size, from_arrays, leaves
from undrift.io.logs.source import Request, Source, parsing

_HEADER_BYTES = 128
_COMPRESSED = 15  # the tag of a variable that is stored through zlib


def _unpacked_size(path: Path) -> int:
    """From each variable's tag, without unpacking it."""
    total = 0
    with path.open("rb") as file:
        if not (header := file.read(_HEADER_BYTES)).startswith(b"MATLAB"):
            return path.stat().st_size
        tag = struct.Struct("<II" if header.endswith(b"IM") else ">II")
        while len(start := file.read(tag.size)) == tag.size:
            kind, size = tag.unpack(start)
            end = file.tell() + size
            if kind == _COMPRESSED:
                size = tag.unpack(zlib.decompressobj().decompress(file.read(1024), tag.size))[1]
            total += size
            file.seek(end)
    return total


def read(path: Path, request: Request) -> Source:
    with parsing("MATLAB file"), warnings.catch_warnings(action="ignore"):
        check_size(_unpacked_size(path))
        variables = loadmat(str(path), appendmat=False, simplify_cells=True)
        objects = variables.pop("__function_workspace__", None) is not None
        named = {name: x for name, x in variables.items() if not name.startswith("__")}
        try:
            return from_arrays(dict(leaves(named)), request)
        except UndriftError:
            if not objects:
                raise
            raise UndriftError(
                "it holds MATLAB objects, such as tables, which only MATLAB reads. Save plain "
                "arrays or a struct of them, or use writetable."
            ) from None
