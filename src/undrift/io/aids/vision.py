"""Read what a camera saw: a table of feature tracks, or a folder of images."""

import re
from pathlib import Path

import numpy as np

from undrift.core.errors import UndriftError
from undrift.core.recording.camera import Images, Tracks
from undrift.core.units import TimeUnit
from undrift.io.aids.named import named_columns, numbers_in
from undrift.io.logs.formats import open_table
from undrift.io.tables.clock import read_stamps, time_column
from undrift.io.tables.columns import Clock, read_series
from undrift.io.tables.headers import plain
from undrift.io.tables.text import open_text

_WIDEST_VIEW = 20.0  # on the plane z = 1, which is 87° from the axis
_FORM = "Tracks have a header: time, id, and x and y (undistorted, at z = 1) or u and v (pixels)."


def read_tracks(path: Path, time_unit: TimeUnit | None = None) -> tuple[Tracks, list[str]]:
    table = open_table(path, fewest=3)
    found = named_columns(table.header or (), "tracks")
    pixels = not {"x", "y"} <= set(found)
    if not set(roles := ["id", *("uv" if pixels else "xy")]) <= set(found):
        raise UndriftError(f"{_FORM} It has: {', '.join(table.header or ['none'])}")
    columns, (time, unit) = (
        [found[role][0] for role in roles],
        time_column(table.header, table.width),
    )
    rows = f"a time, a whole id and two numbers. {_FORM}"
    clock, parse = Clock(time, unit or time_unit), numbers_in(columns)
    series = read_series(table, clock, columns, parse, rows, ordered=False)
    t, ids, xy = series.t, series.values[0][:, 0], series.values[0][:, 1:]
    if (ids % 1).any() or np.median(ids) < 0:
        raise UndriftError(f"its rows are not {rows}")
    if not pixels and np.median(np.abs(xy)) > _WIDEST_VIEW:
        raise UndriftError(f"its x and y look like pixels. {_FORM}")
    k = np.flatnonzero(ids >= 0)
    k = k[np.lexsort([ids[k], t[k]])]
    k = k[np.append(True, (np.diff(t[k]) != 0) | (np.diff(ids[k]) != 0))]
    notes = series.notes + [f"rows dropped as repeated: {len(t) - len(k)}"] * (len(k) < len(t))
    tracks = Tracks(t[k], ids[k].astype(int), xy[k], series.epoch_ns, pixels)
    return tracks, [f"tracks: {note}" for note in notes]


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
    return images, [f"images: rows dropped as invalid: {rows - len(paths)}"] * (rows > len(paths))
