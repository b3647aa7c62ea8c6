"""NumPy, MATLAB and HDF5 files: named arrays, gathered into tables."""

import math
import re
import struct
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from undrift.core.errors import UndriftError, needs_extra
from undrift.io.files import check_size
from undrift.io.logs.source import Request, Source, best_named, from_sensors, parsing
from undrift.io.tables.cells import LARGEST_LOG, SPLIT, FrameTable, check_depth
from undrift.io.tables.headers import VOCABULARY, element_names, plain, sensor_of, words_in
from undrift.io.tables.layout import MOST_COLUMNS

MOST_ARRAYS = 10_000
_FEWEST_ROWS = 4  # fewer could be a vector or a matrix of constants
_check_size = partial(check_size, limit=LARGEST_LOG, cure=SPLIT)

Arrays = Mapping[str, Any]
"""By path, as `imu/gyro [rad/s]`. Each has a shape and a dtype, and is read only if it is used."""
_HEADER_BYTES = 128  # of a MATLAB file
_COMPRESSED = 15  # the tag of a variable that is stored through zlib
_PLAIN = str | bytes | np.number | np.ndarray  # of HDF5's attributes


def leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The arrays in nested dictionaries, lists of them, and structured arrays."""
    check_depth(depth)
    if isinstance(value, dict) and len(value) > _FEWEST_ROWS and all(map(str.isdigit, value)):
        value = list(value.values())  # as pandas writes a column
    if isinstance(value, dict):
        fields = value
    elif isinstance(value, list) and value and all(isinstance(x, dict) for x in value):
        fields = {name: [record.get(name, np.nan) for record in value] for name in value[0]}
    elif (array := np.asanyarray(value)).dtype.names:
        fields = {name: array[name] for name in array.dtype.names}
    else:
        if isinstance(value, list) and array.dtype.kind in "OU":
            with suppress(TypeError, ValueError):  # JSON's nulls, and its numbers as text
                array = array.astype(float)
        if array.size:
            yield path or "array", array
        return
    for name, field in fields.items():
        yield from leaves(field, f"{path}/{name}".lstrip("/"), depth + 1)


def _shape(array: Any) -> tuple[int, int] | None:
    """Rows and columns, if it could be a time series: time runs along the longer side."""
    *across, rows = sorted(n for n in array.shape if n != 1) or [1]
    if array.dtype.kind not in "fiubM" or len(across) > 1 or rows < _FEWEST_ROWS:
        return None
    return (rows, math.prod(across)) if 0 < math.prod(across) <= MOST_COLUMNS else None


def _texts(array: Any) -> list[str]:
    if array.dtype.kind not in "USO" or array.size > MOST_COLUMNS:
        return []
    items = np.asarray(array).ravel()
    return [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in items]


def _is_clock(path: str) -> bool:
    return bool(set(words_in(path.rpartition("/")[2])) & set(VOCABULARY["sensors"]["time"].split()))


def _group(path: str) -> str:
    """The folder of the IMU that an array belongs to."""
    folders = path.partition(" [")[0].split("/")[:-1]
    return "/".join(folder for folder in folders if len(folder) == 1 or not sensor_of(folder))


def from_arrays(arrays: Arrays, request: Request) -> Source:
    if len(arrays) > MOST_ARRAYS:
        raise UndriftError(f"more than the limit of {MOST_ARRAYS:,} arrays")
    shapes = {path: shape for path, x in arrays.items() if (shape := _shape(x))}
    if not shapes:
        raise UndriftError(
            f"it holds no array of samples, among: {', '.join(arrays)[:300] or 'none'}"
        )
    notes, topic = list[str](), None
    gyros = [p for p in shapes if sensor_of(p) == "gyro" and not _is_clock(p)]
    matrices = [path for path, (_, width) in shapes.items() if width >= 6]
    if len(groups := dict.fromkeys(map(_group, gyros))) > 1:
        topic = request.imu(groups, False, notes)
        shapes = {p: x for p, x in shapes.items() if _group(p) not in set(groups) - {topic}}
    elif not gyros and matrices:
        topic = request.imu(matrices, False, notes)
        shapes = {p: x for p, x in shapes.items() if p == topic or (_is_clock(p) and x[1] == 1)}
    _check_size(8 * sum(map(math.prod, shapes.values())))
    source = _by_sensor(arrays, shapes) or Source([_together(arrays, shapes)])
    return replace(source, topic=topic, notes=notes)


def _by_sensor(arrays: Arrays, shapes: dict[str, tuple[int, int]]) -> Source | None:
    """A table for each, if the sensors do not share their rows and their clock."""
    clocks = [path for path, (_, width) in shapes.items() if width == 1 and _is_clock(path)]
    vectors = best_named(path for path, (_, width) in shapes.items() if width in (3, 4))
    members = {}
    for sensor in ("gyro", "accel", "mag"):
        own = [p for p in shapes if sensor_of(p) == sensor and p not in clocks]
        if own := [vectors[sensor]] if sensor in vectors else own:
            rows, width = shapes[own[0]]
            timed = [p for p in clocks if shapes[p][0] == rows and width != 4]
            timed.sort(key=lambda p: {sensor: 0, None: 1}.get(sensor_of(p), 2))
            members[sensor] = timed[:1], own
    layouts = {(*clock, shapes[own[0]]) for clock, own in members.values()}
    if "gyro" not in members or (len(layouts) == 1 and shapes[members["gyro"][1][0]][1] != 4):
        return None
    tables = {}
    for sensor, (clock, own) in members.items():
        unit = [w for p in clock for w in words_in(p)[-1:] if w in ("s", "ms", "us", "ns")]
        names = dict.fromkeys(clock, " ".join(["t", *unit])) | {path: path for path in own}
        tables[sensor] = _table(arrays, names)
    return from_sensors(tables)


def _together(arrays: Arrays, shapes: dict[str, tuple[int, int]]) -> FrameTable:
    """All that are as long as most of the numbers' arrays are."""
    sizes = Counter[int]()
    for path, (rows, width) in shapes.items():
        sizes[rows] += rows * width * (1 + 1000 * bool(sensor_of(path)))
    paths = [path for path, (rows, _) in shapes.items() if rows == sizes.most_common(1)[0][0]]
    short = {path: path.removeprefix(_group(path) + "/") for path in paths}
    unique = len(set(short.values())) == len(paths)
    return _table(arrays, short if unique else dict(zip(paths, paths, strict=True)))


def _table(arrays: Arrays, names: dict[str, str]) -> FrameTable:
    """Of these paths, under these names. A list of as many strings names a matrix's columns."""
    texts = {path: found for path, x in arrays.items() if (found := _texts(x))}
    columns, named = dict[str, Any](), len(names) > 1
    for path, name in names.items():
        values = np.asarray(arrays[path]).squeeze()
        values = values.astype(values.dtype.newbyteorder("="), copy=False).reshape(len(values), -1)
        values = values.T if len(values) > values.shape[1] else values
        stem, bracket, unit = name.partition(" [")
        own = [x + bracket + unit for x in element_names(stem, len(values))]
        listed = [x for x in texts.values() if len(set(x)) == len(x) == len(values) > 3]
        named |= bool(listed or (sensor_of(name) and len(values) == 3))
        columns |= dict(zip(listed[0] if listed else own, values, strict=True))
    rates = [
        f"sample rate: {float(np.asarray(x).item()):.12g} Hz"
        for path, x in arrays.items()
        if x.size == 1 and x.dtype.kind in "fiu"
        and re.fullmatch(VOCABULARY["sensors"]["rate"], plain(path.rpartition("/")[2]))
    ]  # fmt: skip
    preamble = [
        *rates[: len(set(rates)) == 1],
        *(x[0][:5000] for x in texts.values() if len(x) == 1),
    ]
    return FrameTable(pl.DataFrame(columns), named, "\n".join(preamble))


def read_numpy(path: Path, request: Request) -> Source:
    with parsing("NumPy file"), path.open("rb") as file:
        try:
            if file.read(2) != b"PK":
                _check_size(path.stat().st_size)
                return from_arrays(dict(leaves(np.load(path, mmap_mode="r"))), request)
            _check_size(sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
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


def read_matlab(path: Path, request: Request) -> Source:
    """Up to version 7. Version 7.3 is HDF5."""
    from scipy.io import loadmat

    with parsing("MATLAB file"), warnings.catch_warnings(action="ignore"):
        _check_size(_unpacked_size(path))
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


def read_hdf5(path: Path, request: Request) -> Source:
    with needs_extra("hdf5"):
        import h5py
    arrays: dict[str, Any] = {}

    def visit(name: str, item: Any) -> bool | None:
        """Links and external storage could name any file, and are not followed."""
        check_depth(name.count("/"))
        attributes = {key: x for key, x in item.attrs.items() if isinstance(x, _PLAIN)}
        unit = attributes.get("units", attributes.get("unit", ""))
        unit = unit.decode(errors="replace") if isinstance(unit, bytes) else str(unit)
        if isinstance(item, h5py.Dataset) and item.size and not (item.external or item.is_virtual):
            if item.dtype.names:
                _check_size(item.nbytes + sum(x.nbytes for x in arrays.values()))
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
