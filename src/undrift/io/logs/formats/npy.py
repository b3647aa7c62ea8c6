"""NumPy's .npy and .npz files."""

import zipfile
from pathlib import Path

import numpy as np

from undrift.core.errors import UndriftError
from undrift.io.logs.formats.arrays import check_size, from_arrays, leaves
from undrift.io.logs.source import Request, Source, parsing


def read(path: Path, request: Request) -> Source:
    with parsing("NumPy file"), path.open("rb") as file:
        try:
            if file.read(2) != b"PK":
                check_size(path.stat().st_size)
                return from_arrays(dict(leaves(np.load(path, mmap_mode="r"))), request)
            check_size(sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
            with np.load(path, allow_pickle=False) as archive:
                return from_arrays(dict(leaves(dict(archive))), request)
        except MemoryError:
            raise ValueError("an array claims more than the file holds") from None
        except ValueError as error:
            if "object" not in str(error).lower():
                raise
            raise UndriftError(
                "it holds pickled objects, which could run code if they were loaded. "
                "Save plain arrays of numbers."
            ) from None
