"""How to read a log, as far as can be known before its samples: columns, clocks and units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from undrift.core.axes import Axes
from undrift.core.errors import MissingOption, UndriftError
from undrift.core.logs import Inference
from undrift.core.units import AccelUnit, GyroUnit, LogFormat, TimeUnit, Units, remembered_axes
from undrift.io.logs.conversion import Conversion
from undrift.io.logs.guess import Unnamed
from undrift.io.logs.locate import by_filled_cells, locate, locate_triad
from undrift.io.logs.options import ReadOptions
from undrift.io.logs.source import Source
from undrift.io.tables.cells import FrameTable, Table, first_cells
from undrift.io.tables.columns import Clock
from undrift.io.tables.headers import (
    ACCEL,
    CORRECTED_MARK,
    GYRO,
    MAG,
    Columns,
    given_columns,
    parse_name,
    plain,
)

ARRIVAL = "host time [s]"
"""The column that `record` adds to a device's own, if that has no clock."""
CORRECTED_HEADERS = {
    ("t", *GYRO, *accel, *temp, "status") for accel in (ACCEL, ()) for temp in [(), ("temp",)]
}
"""What `apply` writes."""
SI = Units(gyro_unit="rad/s", accel_unit="m/s2", time_unit="s")

_UNIT_OF = {
    "gyro_unit": (GYRO, get_args(GyroUnit)),
    "accel_unit": (ACCEL, get_args(AccelUnit)),
    "time_unit": (("t",), get_args(TimeUnit)),
}
_NO_CLOCK = "no time column was recognised. Give --rate in Hz, or name the column with --columns."
_REMEMBERED = "as in another log with these columns"
_NUMBER = r"(\d{1,9}(?:\.\d+)?(?:e-\d{1,2})?)"
_RATE = re.compile(
    r"(?:(?:sampl\w*|update|output|data)[ _]?(?:rate|freq\w*)|\bodr|\bfs)\W{0,4}"
    r"(\d{1,5}(?:[.,]\d+)?) ?hz",
    re.I,
)
_GYRO_UNIT = re.compile(r"gyr[a-z]*\W{0,3}(?:units?|in)?\W{0,3}(rad/s|deg/s|°/s|dps)", re.I)
_SCALES = re.compile(rf"^([tga])scale,{_NUMBER}\s*$", re.I | re.M)
_COUNTS = re.compile(rf"^# ((?:gyro|accel)_(?:counts|zero)) = {_NUMBER}\s*$", re.M)
_XSENS_MT = re.compile(r"^//.*(Firmware Version|MT Manager|Start Time)", re.M)
_XSENS_TICKS = 10_000  # Hz, of an MTi's SampleTimeFine. A DOT's counts microseconds.
_LONGEST_XSENS_STEP = 4000  # ticks: no DOT is faster than 250 Hz, and no MTi slower than 2.5 Hz


@dataclass
class Device:
    """What a log has by its device's convention, or by the text above its header."""

    counts: dict[str, Any]
    """The fields of `Units` that the log states for its counts."""
    units: Units | None = None
    """By convention, which physics may overrule."""
    rate: float | None = None
    ticks: float | None = None
    """Hz at which its time column counts, if that is in none of the usual units."""


@dataclass(frozen=True, eq=False)
class Part:
    """Rows with a clock of their own."""

    table: Table
    columns: Columns
    clock: Clock


@dataclass(frozen=True, eq=False)
class Plan:
    gyro: Part
    """With all that shares its rows."""
    accel: Part | None
    mag: Part | None
    conversion: Conversion
    format: LogFormat
    """Still without its units."""
    notes: list[str]


def make_plan(source: Source, options: ReadOptions, known: Sequence[LogFormat]) -> Plan:
    table, notes = source.tables[0], list[str]()
    header = tuple(name for t in source.tables for name in t.header or () if name != ARRIVAL)
    previous = _remembered(known, header, table.width, options.columns)
    roles = options.columns or (previous.roles if previous else None)
    if roles and not options.columns:
        notes.append(Inference(f"columns read as {','.join(roles)}, {_REMEMBERED}"))
    found = _located(source, roles, options.rate is None)
    columns = {role: column for _, own in reversed(found) for role, column in own.items()}
    names = header or roles or ()
    corrected = source.corrected or is_corrected(names, options)

    device = recognise(table, found[0][1])
    usual = SI if corrected else source.usual or device.units or Units()
    conventional = isinstance(table, FrameTable) and table.conventional
    conversion = _stated_units(columns, options, previous, usual, conventional)
    conversion.units = conversion.units.but(
        **{key: x for key, x in device.counts.items() if getattr(options, key) is None}
    )

    conversion.axes = Axes(**options.stated)
    if source.autopilot and options.as_options:
        raise UndriftError(f"a flight log is in the vehicle's axes. Drop {options.as_options}.")
    if not (corrected or source.autopilot):
        lent = remembered_axes(known, names).without(options)
        conversion.axes = conversion.axes.but(**lent.stated)
        if lent.as_options:
            notes.append(
                Inference(f"read with {lent.as_options}, as this sensor's other logs were")
            )

    rate = options.rate or device.rate or (previous.rate if previous else None)
    if "t" not in columns and rate and not options.rate:
        reason = "as the log states" if device.rate else _REMEMBERED
        notes.append(Inference(f"rate read as {rate:g} Hz, {reason}"))
    untimed = "t" not in columns and not rate and not roles
    if untimed and (guesses := Unnamed(table, columns).with_clock()):
        raise MissingOption(_NO_CLOCK, "columns", guesses)

    def own_unit(own: Columns) -> TimeUnit | None:
        """Of a second table, whose own header comes first."""
        return (own["t"].time_unit if "t" in own else None) or options.time_unit

    parts: dict[str, Part] = {}
    for rows, own in found:
        sensor = next(triad[0] for triad in (GYRO, ACCEL, MAG) if triad[0] in own)
        unit = own_unit(own) if parts else conversion.units.time_unit
        parts[sensor] = Part(rows, own, _clock(own, unit, rate, device))
    if source.mag is not None:
        try:
            own = locate_triad(source.mag, MAG)
            parts["mx"] = Part(source.mag, own, _clock(own, own_unit(own), None, device))
        except UndriftError as error:
            notes.append(f"the magnetometer is ignored: {error}")
    log_format = LogFormat(
        columns=names,
        units=Units(),
        axes=conversion.axes,
        roles=roles,
        width=table.width,
        rate=None if "t" in columns else rate,
        topic=source.topic,
        device_ids=source.device_ids,
        processed=source.processed,
        autopilot=source.autopilot,
        corrected=corrected,
    )
    return Plan(parts["gx"], parts.get("ax"), parts.get("mx"), conversion, log_format, notes)


def is_corrected(names: tuple[str, ...], options: ReadOptions) -> bool:
    """A raw log may have `apply`'s plain header by chance, and a given unit then says so."""
    marked = any(CORRECTED_MARK in name for name in names)
    return marked or (names in CORRECTED_HEADERS and options.gyro_unit is None)


def _located(
    source: Source, roles: Sequence[str] | None, timed: bool
) -> list[tuple[Table, Columns]]:
    table = source.tables[0]
    if len(source.tables) > 1:
        if roles:
            raise UndriftError("--columns is for one file. In these two, name them t, x, y and z.")
        return [(t, locate_triad(t, r)) for t, r in zip(source.tables, (GYRO, ACCEL), strict=True)]
    if not roles:
        return by_filled_cells(table, locate(table, source.gyro_only, timed))
    columns = given_columns(table.header, table.width, roles)
    if ARRIVAL in (table.header or ()) and "t" not in roles and timed:
        columns |= given_columns(table.header, table.width, ["_"] * (table.width - 1) + ["t"])
    return by_filled_cells(table, columns)


def _remembered(
    known: Sequence[LogFormat], header: tuple[str, ...], width: int, roles: tuple[str, ...] | None
) -> LogFormat | None:
    """How the raw logs with these columns were read, if they all agree."""
    found = [f for f in known if not f.corrected and f.columns == (header or roles or ())]
    if not header and not roles:
        found += [f for f in known if f.columns == f.roles and f.width == width]
    found = [f for f in found if not roles or f.roles in (roles, None)]
    if len({(f.units, f.roles) for f in found}) != 1:
        return None
    rates = [f.rate or 0 for f in found]
    return found[0] if max(rates) <= 1.01 * min(rates) else found[0].but(rate=None)


def _clock(columns: Columns, unit: TimeUnit | None, rate: float | None, device: Device) -> Clock:
    position = {role: column.position for role, column in columns.items()}
    if "t" in columns and device.ticks and not unit:
        return Clock(position["t"], rate=device.ticks, step=1)
    if "t" in columns:
        return Clock(position["t"], unit, nanoseconds=position.get("nanoseconds"))
    if not rate:
        raise MissingOption(_NO_CLOCK, "rate")
    return Clock(position.get("counter"), rate=rate)


def _stated_units(
    columns: Columns,
    options: ReadOptions,
    previous: LogFormat | None,
    usual: Units,
    conventional: bool,
) -> Conversion:
    """From the options or the header, which must agree unless there are --columns; failing those,
    from another log's; failing that, by convention."""
    remembered, overruled = (previous.units, bool(previous.roles)) if previous else (Units(), False)
    units: dict[str, Any] = {}
    decided, assumed = {}, set()
    for field, (roles, choices) in _UNIT_OF.items():
        option, given = "--" + field.replace("_", "-"), getattr(options, field)
        own = [columns[role] for role in roles if role in columns]
        stated = {column.unit for column in own if column.unit}
        convention = getattr(usual, field)
        if stated and (all(column.implied for column in own) or (conventional and len(own) == 3)):
            convention, stated = stated.pop(), set()
        # People write `gx [deg]` for °/s, so only its name can make a column an increment.
        named = all(column.rank for column in own)
        ambiguous = stated & {"rad", "deg", "m/s"} and not named
        unclear = len(stated) > 1 or ambiguous or not stated <= set(choices)
        before = getattr(remembered, field)
        if given and (
            options.columns
            or overruled
            or ambiguous
            or not stated & set(choices)
            or stated == {given}
        ):
            units[field], decided[field] = given, "as given"
        elif before and not given and (overruled or unclear or not stated):
            units[field], decided[field] = before, _REMEMBERED
        elif unclear:
            said = " and ".join(map(repr, sorted(stated)))
            raise MissingOption(
                f"the header's unit for {', '.join(roles)} is {said}, which does not settle it. "
                f"Give {option}: one of {', '.join(choices)}.",
                field,
            )
        elif given:
            raise UndriftError(
                f"the header says {stated.pop()}, and {option} says {given}. "
                f"Drop {option}, or add --columns to overrule the header."
            )
        elif stated:
            units[field], decided[field] = stated.pop(), "as the log states"
        elif convention:
            units[field], decided[field] = convention, "as the format has it"
            assumed.add(field)
        elif field == "accel_unit" and own and named:
            units[field], decided[field] = "m/s", "as its name implies"
    for field in Units.model_fields.keys() - _UNIT_OF.keys():
        given = getattr(options, field)
        units[field] = getattr(remembered, field) if given is None else given
    increments = columns["gx"].rank > 0
    return Conversion(Units(**units), decided, increments, assumed)


def recognise(table: Table, columns: Columns) -> Device:
    device, preamble = Device({}), table.preamble
    names = [plain(name) for name in table.header or ()]
    if stated := _RATE.search(preamble):
        device.rate = float(stated[1].replace(",", ".")) or None
    if stated := _GYRO_UNIT.search(preamble):
        device.units = Units.of(gyro_unit=parse_name(f"gx [{stated[1]}]").unit)
    device.counts = {
        key: float(x) for key, x in _COUNTS.findall(preamble) if float(x) or "zero" in key
    }

    # Gyroflow's .gcsv gives the seconds, rad/s and g of one count.
    scales = {key.lower(): float(x) for key, x in _SCALES.findall(preamble) if float(x)}
    device.ticks = 1 / scales["t"] if "t" in scales else None
    for key, triad, unit in (("g", "gyro", np.radians(1)), ("a", "accel", 1)):
        if key in scales:
            size = float(f"{unit / scales[key]:.7g}")
            device.counts |= {
                f"{triad}_unit": "counts",
                f"{triad}_counts": size,
                f"{triad}_zero": 0,
            }

    if names[:2] == ["time", "secondselapsed"]:  # Sensor Logger
        device.units = Units(gyro_unit="rad/s")
    if "gyrx" in names and _XSENS_MT.search(preamble):
        device.units = Units(gyro_unit="rad/s")
    if "t" in columns and names and names[k := columns["t"].position] == "sampletimefine":
        steps = np.diff(first_cells(table, [k]).numbers([k])[:, 0])
        if len(steps := steps[steps > 0]):
            dot = np.median(steps) > _LONGEST_XSENS_STEP
            device.units = Units(gyro_unit="deg/s" if dot else "rad/s")
            device.ticks = 1e6 if dot else _XSENS_TICKS
    return device
