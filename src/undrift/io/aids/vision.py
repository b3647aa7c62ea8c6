"""Read what a camera saw: a table of feature tracks, or a folder of images."""

import re
from pathlib import Path

import numpy as np

from undrift.core.arrays import Floats, Ints
from undrift.core.errors import UndriftError
from undrift.core.recording.camera import Images, Tracks
from undrift.core.units import TimeUnit
from undrift.io.logs.formats import open_table
from undrift.io.tables.cells import Table
from undrift.io.tables.clock import read_stamps, time_column
from undrift.io.tables.headers import VOCABULARY, plain
from undrift.io.tables.text import open_text

_WIDEST_VIEW = 20.0  # on the plane z = 1, which is 87° from the axis
_FORM = "Tracks have a header: time, id, and x and y (undistorted, at z = 1) or u and v (pixels)."


def read_tracks(path: Path, time_unit: TimeUnit | None = None) -> tuple[Tracks, list[str]]:
    table = open_table(path, fewest=3)
    stems = [plain(re.split(r"[\[(]", name)[0]) for name in table.header or ()]
    found = {
        role: k
        for role, words in VOCABULARY["tracks"].items()
        for k, stem in enumerate(stems)
        if stem in words.split()
    }
    pixels = not {"x", "y"} <= set(found)
    if not set(roles := ["id", *("uv" if pixels else "xy")]) <= set(found):
        raise UndriftError(f"{_FORM} It has: {', '.join(table.header or ['none'])}")
    stamps, values, rows = _rows(table, [found[role] for role in roles], time_unit)
    if not pixels and np.median(np.abs(values[:, 1:])) > _WIDEST_VIEW:
        raise UndriftError(f"its x and y look like pixels. {_FORM}")

    order = np.lexsort([values[:, 0], stamps])
    stamps, values = stamps[order], values[order]
    once = np.append(True, (np.diff(stamps) != 0) | (np.diff(values[:, 0]) != 0))
    stamps, values = stamps[once], values[once]
    tracks = Tracks(
        (stamps - stamps[0]) / 1e9, values[:, 0].astype(int), values[:, 1:], int(stamps[0]), pixels
    )
    return tracks, _dropped("tracks", rows - len(stamps))


def _dropped(what: str, rows: int) -> list[str]:
    return [f"{what}: rows dropped as invalid or repeated: {rows}"] * (rows > 0)


def _rows(table: Table, columns: list[int], time_unit: TimeUnit | None) -> tuple[Ints, Floats, int]:
    """The valid rows' stamps and numbers, and how many rows there were."""
    time, unit = time_column(table.header, table.width)
    parts, rows = [], 0
    for cells in table.chunks([time, *columns]):
        values = cells.numbers(columns)
        cells.check_numbers(columns, values)
        stamps, valid, unit = read_stamps(cells, time, unit or time_unit)
        valid = valid & cells.whole & (np.abs(values) < 1e12).all(axis=1) & (values[:, 0] >= 0)
        parts.append((stamps[valid], values[valid]))
        rows += len(valid)
    stamps, values = (np.concatenate(x) for x in zip(*parts, strict=True))
    if 2 * len(stamps) <= rows or (values[:, 0] % 1).any():
        raise UndriftError(f"its rows are not a time, a whole id and two numbers. {_FORM}")
    return stamps, values, rows


def read_images(folder: Path, time_unit: TimeUnit | None = None) -> tuple[Images, list[str]]:
    """A data.csv of stamps and names, beside a folder `data` that holds them."""
    if not (folder / "data.csv").is_file():
        raise UndriftError("it must hold a data.csv of times and file names, and a folder data")
    table = open_text(folder / "data.csv", fewest=1)
    time, unit = time_column(table.header, table.width)
    if not (others := [k for k in range(table.width) if k != time]):
        raise UndriftError("its data.csv must have a column of times, and one of file names")
    named = (k for k in others if table.header and re.search("file|name", plain(table.header[k])))
    column, rows, names = next(named, others[0]), 0, dict[int, str]()
    for cells in table.chunks([time, column]):
        stamps, valid, unit = read_stamps(cells, time, unit or time_unit)
        files = cells.text(column).fill_null("")
        valid = valid & cells.whole & (files != "").to_numpy()
        names |= dict(zip(stamps[valid].tolist(), files.filter(valid), strict=True))
        rows += len(valid)
    if len(names) < 2:
        raise UndriftError("its data.csv names fewer than two images")
    stamps = np.array(sorted(names))
    paths = tuple(folder / "data" / names[stamp] for stamp in stamps.tolist())
    if missing := [path.name for path in paths if not path.is_file()]:
        raise UndriftError(
            f"{len(missing)} of the images that its data.csv names are missing, such as "
            f"data/{missing[0]}. Restore them, or delete their rows."
        )
    images = Images((stamps - stamps[0]) / 1e9, paths, int(stamps[0]))
    return images, _dropped("images", rows - len(paths))
