"""Which rows and columns of a log's tables hold each sensor."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from undrift.core.arrays import Mask
from undrift.core.errors import MissingOption, UndriftError
from undrift.io.logs.guess import Unnamed, column_values, names_time, rising
from undrift.io.logs.source import Request, Source, best_named, from_sensors
from undrift.io.tables.cells import Cells, Subset, Table, first_cells
from undrift.io.tables.headers import (
    ACCEL,
    GYRO,
    MAG,
    Column,
    Columns,
    candidates,
    find_columns,
    named_triad,
    parse_name,
)

_MOST_TAGS = 100
_MOST_IMUS = 16
_ASK = "Name them with --columns t,gx,gy,gz,ax,ay,az,temp (in the file's order; _ skips one)."


def by_tag(source: Source) -> Source:
    """A table for each sensor, if a column of the one table says whose each row is."""
    table = source.tables[0]
    if len(source.tables) > 1 or {"gx", "ax"} <= set(find_columns(table.header or ())):
        return source
    cells = first_cells(table, range(table.width))
    for k in range(table.width):
        if cells.column(k).dtype.is_numeric() or cells.text(k).n_unique() > _MOST_TAGS:
            continue
        if np.isfinite(column_values(cells, k)).any():
            continue
        tags = Counter[str]()
        for part in table.chunks([k]):
            tags.update(dict(_tags(part, k).drop_nulls().value_counts().head(_MOST_TAGS).rows()))
        spellings = {tag.lower(): tag for tag, n in tags.items() if n > 2}  # fewer are damage
        named = best_named(spellings.values())
        if "gyro" in named:
            tables = {s: Subset(table, (k,), partial(_has_tag, k, tag)) for s, tag in named.items()}
            return replace(from_sensors(tables), notes=source.notes, topic=source.topic)
    return source


def by_instance(source: Source, request: Request) -> Source:
    """The rows of one IMU, if a column such as `instance` shows that several take turns."""
    table, notes = source.tables[0], list(source.notes)
    if column := len(source.tables) == 1 and find_columns(table.header or ()).get("instance"):
        tags = _tags(first_cells(table, [k := column.position]), k).drop_nulls()
        names = sorted(tags.unique())
        if 1 < len(names) <= min(_MOST_IMUS, (tags != tags.shift()).sum() / 10):
            topic = request.imu(names, False, notes)
            rows = Subset(table, (k,), partial(_has_tag, k, topic))
            return replace(source, tables=[rows], topic=topic, notes=notes)
    if request.topic and not source.topic:
        raise UndriftError("--topic is for a log that holds several IMUs, sheets or arrays")
    return source


def _tags(cells: Cells, column: int) -> pl.Series:
    return cells.text(column).str.strip_suffix(".0")


def _has_tag(column: int, tag: str, cells: Cells) -> Mask:
    return (_tags(cells, column).str.to_lowercase() == tag.lower()).fill_null(False).to_numpy()


def by_filled_cells(table: Table, columns: Columns) -> list[tuple[Table, Columns]]:
    """The IMU's rows, where other sensors have rows between them; or the gyro's, and then the
    accelerometer's and the magnetometer's where those do not come in the gyro's rows."""
    triads: dict[tuple[str, ...], tuple[int, ...]] = {
        roles: tuple(columns[role].position for role in roles)
        for roles in (GYRO, ACCEL, MAG)
        if roles[0] in columns
    }
    cells = first_cells(table, [k for triad in triads.values() for k in triad])
    blank = {roles: cells.blank(triad) for roles, triad in triads.items()}
    apart = [
        roles
        for roles in triads
        if "t" in columns and not blank[roles].all()
        if np.mean(blank[GYRO] & ~blank[roles]) > 0.05 * np.mean(~blank[roles]) + 0.002
        or (roles == ACCEL and np.mean(blank[ACCEL] & ~blank[GYRO]) > 0.1)
    ]

    def rows(roles: tuple[str, ...]) -> Table:
        if blank[roles].mean() < 0.05 or blank[roles].all():
            return table
        return Subset(table, triads[roles], lambda cells: ~cells.blank(triads[roles]))

    if blank[GYRO].mean() < 0.05 and ACCEL not in apart:
        return [(table, columns)]
    own = {role: c for role, c in columns.items() if not any(role in roles for roles in apart)}
    others = [
        {r: c for r, c in columns.items() if r in (*roles, "t", "nanoseconds")} for roles in apart
    ]
    return [(rows(GYRO), own), *zip(map(rows, apart), others, strict=True)]


def _unambiguous(table: Table, found: dict[str, list[Column]], timed: bool) -> Columns:
    """The roles that one column has the best name for. The best clock shows in the data."""
    columns = {
        r: best[0]
        for r, best in found.items()
        if len(best) == 1 or r in ("label", "instance", *MAG)
    }
    header, clocks = table.header or (), found.get("t", [])
    if "temp" not in columns and (
        temp := next((c for c in clocks if _is_temperature(table, c)), None)
    ):
        clocks = [clock for clock in clocks if clock != temp]
        columns = {r: c for r, c in columns.items() if r != "t"} | {
            "temp": Column("temp", position=temp.position)
        }
    named = bool(clocks)
    if not clocks and timed:
        taken = {column.position for best in found.values() for column in best}
        clocks = [
            parse_name(x, "t", k)
            for k, x in enumerate(header)
            if (names_time(x) or "\ufffd" in x) and k not in taken
        ]
    if named and len(clocks) == 1:
        columns["t"] = clocks[0]
    elif clocks:
        cells = first_cells(table, [clock.position for clock in clocks])
        shares = [round(rising(column_values(cells, clock.position)), 1) for clock in clocks]
        best = max(range(len(clocks)), key=lambda k: (shares[k], bool(clocks[k].time_unit)))
        if named or shares[best] > 0.8:
            columns["t"] = clocks[best]
    if (part := columns.get("nanoseconds")) and "sec" not in header[
        columns.get("t", part).position
    ].lower():
        del columns["nanoseconds"]  # it belongs to another clock
    return columns


def _is_temperature(table: Table, column: Column) -> bool:
    """A column named just `t` whose values could be °C, and wander or stand still."""
    if not table.header or table.header[column.position].lower() != "t":
        return False
    x = column_values(first_cells(table, [column.position]), column.position)
    steps = np.diff(x := x[np.isfinite(x)])
    if len(steps) < 20 or not 0 < abs(np.median(x)) < 130:
        return False
    up, down = np.sum(steps > 0), np.sum(steps < 0)
    stands = max(up, down) < len(steps) / 10 and np.ptp(x) < 1 and ((x % 1).any() or len(x) > 999)
    return bool(stands or min(up, down) > max(up, down) / 2)


def locate_triad(table: Table, roles: Sequence[str]) -> Columns:
    """In a table of one sensor: by name, or as the three columns of numbers beside a clock."""
    header = table.header or ()
    found = candidates(header, roles)
    columns = _unambiguous(table, found, True)
    if not set(roles) <= set(columns):
        unnamed = Unnamed(table, columns)
        free = unnamed.free
        if len(free) == 4 and "t" not in columns:
            columns["t"] = parse_name(header[free[0]] if header else "", "t", free.pop(0))
        if len(free) != 3 or {*GYRO, *ACCEL, *MAG} & set(found):
            named = f"named {', '.join(map(repr, header))}" if header else "with no header"
            raise UndriftError(f"it has {table.width} columns, {named}. Name them t, x, y and z.")
        for role, k in zip(roles, free, strict=True):
            columns[role] = parse_name(header[k] if header else "", role, k)
    if roles == MAG:  # as Android logs it: with the hard iron that the phone has found
        columns |= {f"{role} bias": c for role, c in named_triad(header, {"bias"}, MAG).items()}
    others = {*GYRO, *ACCEL, *(MAG if roles != GYRO else ())} - set(roles)
    return {role: column for role, column in columns.items() if role not in others}


def locate(table: Table, named_for_gyro: bool, timed: bool) -> Columns:
    """In a log's one table, by their names. Unless it is `timed`, a clock is not searched for."""
    header = table.header or ()
    found = candidates(header)
    columns = _unambiguous(table, found, timed)
    rivals = next((best for role, best in found.items() if role not in columns and best[1:]), None)
    missing = [role for role in GYRO + ACCEL if role not in found]
    if not missing and not rivals:
        return columns
    unnamed = Unnamed(table, columns)
    if not rivals and missing == list(ACCEL) and not unnamed.could_be_an_accelerometer():
        return columns
    if named_for_gyro and len(missing) == 6 and len(unnamed.free) < 6:
        return locate_triad(table, GYRO)

    cause = f"its {table.width} columns have no header"
    if rivals:
        first, second = (header[column.position] for column in rivals[:2])
        cause = f"both {first!r} and {second!r} could be {rivals[0].role}"
    elif sum(name.count("\ufffd") for name in header) > len(header):
        cause = "its header is not UTF-8, but GBK or another encoding, so its names cannot be read"
        cause += ". Save it as UTF-8, or say what its columns are"
    elif header:
        cause = f"no column for {', '.join(missing)} among {', '.join(map(repr, header))}"
    if len(unnamed.free) + 6 - len(missing) < 6:
        cause += ". If the gyro and the accelerometer have a file each, give their folder"
    raise MissingOption(f"{cause}. {_ASK}", "columns", unnamed.suggestion())
