"""HDF5, which MATLAB's version 7.3 is too."""

from pathlib import Path
from typing import Any

import numpy as np

from undrift.core.errors import needs_extra
from undrift.io.logs.formats.arrays import MOST_ARRAYS, check_size, from_arrays, leaves
from undrift.io.logs.source import Request, Source, parsing
from undrift.io.tables.frames import check_depth

with needs_extra("hdf5"):
    import h5py


def read(path: Path, request: Request) -> Source:
    arrays: dict[str, Any] = {}

    def visit(name: str, item: Any) -> bool | None:
        """Links and external storage could name any file, and are not followed."""
        check_depth(name.count("/"))
        attributes = {key: x for key, x in item.attrs.items() if isinstance(x, _PLAIN)}
        unit = attributes.get("units", attributes.get("unit", ""))
        unit = unit.decode(errors="replace") if isinstance(unit, bytes) else str(unit)
        if isinstance(item, h5py.Dataset) and item.size and not (item.external or item.is_virtual):
            if item.dtype.names:
                check_size(item.nbytes + sum(x.nbytes for x in arrays.values()))
                arrays.update(leaves(item[()], name))
            elif attributes.get("MATLAB_class") != b"char":
                arrays[f"{name} [{unit}]" if unit else name] = item
        described = {
            key: x
            for key, x in attributes.items()
            if np.asarray(x).dtype.kind in "USO" or np.size(x) == 1
        }
        arrays.update(leaves(described, name))
        return len(arrays) > MOST_ARRAYS or None

    with parsing("HDF5 file"), h5py.File(path, locking=False) as file:
        visit("", file)
        file.visititems(visit)
        return from_arrays(arrays, request)


_PLAIN = str | bytes | np.number | np.ndarray
