"""A table of ranges that are corrected already, with each satellite's state beside them."""

from pathlib import Path

import numpy as np
import polars as pl

from undrift.core.errors import UndriftError
from undrift.core.recording.ranges import PER_SYSTEM, SYSTEMS, Ranges
from undrift.core.units import TimeUnit
from undrift.io.aids.named import named_columns
from undrift.io.logs.formats import open_table
from undrift.io.tables.cells import LARGEST_VALUE
from undrift.io.tables.columns import Clock
from undrift.io.tables.headers import find_columns

_NEEDED, _OPTIONAL = ("pseudorange", "x", "y", "z"), ("range_rate", "vx", "vy", "vz", "cn0")


def read_table(path: Path, time_unit: TimeUnit | None) -> tuple[Ranges, list[str]]:
    table = open_table(path, fewest=5)
    header = table.header or ()
    found, time = named_columns(header, "ranges"), find_columns(header).get("t")
    missing = ["time"] * (time is None) + [x for x in ("satellite", *_NEEDED) if x not in found]
    if time is None or missing:
        raise UndriftError(
            f"it is not RINEX or UBX, and as a table of ranges it lacks {', '.join(missing)}. "
            f"Its header has: {', '.join(header) or 'nothing'}"
        )
    roles = [role for role in (*_NEEDED, *_OPTIONAL) if role in found]
    columns, sizes = map(list, zip(*(found[role] for role in roles), strict=True))
    clock, name = Clock(time.position, time.time_unit or time_unit or "s"), found["satellite"][0]
    parts = []
    for cells in table.chunks({*columns, *clock.columns, name}):
        stamps, timed = clock(cells)
        values, numbers = cells.sparse_numbers(columns) * sizes, _numbers(cells.text(name))
        values[~(np.abs(values) < LARGEST_VALUE)] = np.nan
        valid = timed & cells.whole & np.isfinite(values[:, : len(_NEEDED)]).all(axis=1)
        parts.append((stamps, numbers, values, valid & (numbers >= 0) & (values[:, 0] > 0)))
    if not any(part[3].any() for part in parts):
        raise UndriftError("no row has a time, a satellite, a pseudorange and a position")
    stamps, numbers, values, valid = map(np.concatenate, zip(*parts, strict=True))
    keys = np.column_stack([stamps, numbers])[valid]
    rows = np.flatnonzero(valid)[np.unique(keys, axis=0, return_index=True)[1]]
    stamps, c = stamps[rows], dict.fromkeys(_OPTIONAL, np.full(len(rows), np.nan))
    c |= dict(zip(roles, values[rows].T, strict=True))
    position, velocity = (np.column_stack([c[v + axis] for axis in "xyz"]) for v in ("", "v"))
    rate = np.where(np.isfinite(velocity).all(axis=1), c["range_rate"], np.nan)
    t, cn0 = (stamps - stamps[0]) / 1e9, np.where(c["cn0"] > 0, c["cn0"], np.nan)
    seen = t, numbers[rows], c["pseudorange"], rate, position, np.nan_to_num(velocity), cn0
    dropped = len(valid) - len(rows)
    notes = [f"ranges: rows dropped as incomplete, repeated or of other systems: {dropped}"]
    return Ranges(*seen, int(stamps[0])), notes * (dropped > 0)


def _numbers(names: pl.Series) -> np.ndarray:
    """From 12 or G12, as `Ranges` numbers them; -1 for any other."""
    letter, digits = names.str.extract_groups(
        rf"^([{SYSTEMS}]?) *(\d{{1,3}})(?:[.,]0*)?$"
    ).struct.unnest()
    system = letter.replace_strict({x: SYSTEMS.index(x) for x in SYSTEMS}, default=0)
    return (PER_SYSTEM * system.cast(pl.Int64) + digits.cast(pl.Int64)).fill_null(-1).to_numpy()
