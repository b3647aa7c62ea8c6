"""An IMU's log, in SI, from whichever tables hold it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

from undrift.core.arrays import step_range
from undrift.core.errors import MissingOption, UndriftError, about
from undrift.core.progress import Progress, silent
from undrift.core.recording.labels import Segment
from undrift.core.recording.logs import GAP_STEPS, ImuLog, Recording
from undrift.core.units import AccelUnit, GyroUnit, LogFormat, TimeUnit, Units
from undrift.io.logs.conversion import Conversion
from undrift.io.logs.magnetometer import usable
from undrift.io.logs.options import ReadOptions
from undrift.io.logs.samples import Samples, locate, read_samples
from undrift.io.logs.source import Source
from undrift.io.tables.cells import Table
from undrift.io.tables.headers import ACCEL, CORRECTED_MARK, GYRO, MAG, Columns

CORRECTED_HEADERS = {("t", *GYRO, *ACCEL, *temp, "status") for temp in [(), ("temp",)]}
"""What `apply` writes."""
SI = Units(gyro_unit="rad/s", accel_unit="m/s2", time_unit="s")

_UNIT_OF = {
    "gyro_unit": (GYRO, get_args(GyroUnit)),
    "accel_unit": (ACCEL, get_args(AccelUnit)),
    "time_unit": (("t",), get_args(TimeUnit)),
}
_MOST_TRIALS = 25


def read_imu(
    source: Source,
    options: ReadOptions,
    known: Sequence[LogFormat] = (),
    segments: tuple[Segment, ...] = (),
    progress: Progress = silent,
) -> Recording:
    """The log, how it was read, and notes on every inference and repair. Any `segments` replace
    those of a label column.

    A unit comes from the header or the options; failing those, from the source's usual ones, or
    from a `known` format with the same columns; failing those, from physics.
    """
    try:
        return _read(source, options, known, segments, progress)
    except MissingOption as error:
        head = replace(source, mag=None, tables=[table.head() for table in source.tables])
        trials = [{error.option: guess} for guess in error.guesses]
        for _ in range(_MOST_TRIALS):
            if not trials:
                break
            trial = trials.pop(0)
            try:
                _read(head, options.but(**trial), known, segments, silent)
            except MissingOption as more:
                trials[:0] = [
                    trial | {more.option: x} for x in more.guesses if more.option not in trial
                ]
            except UndriftError:
                continue
            else:
                error.cure = trial
                break
        raise


def _read(
    source: Source,
    options: ReadOptions,
    known: Sequence[LogFormat],
    segments: tuple[Segment, ...],
    progress: Progress,
) -> Recording:
    tables, split = source.tables, len(source.tables) > 1
    if split and options.columns:
        raise UndriftError(
            "--columns is for one file. In these two, name the columns t, x, y and z."
        )
    found = []
    for table, roles, others in zip(
        tables, (GYRO, ACCEL) if split else [GYRO + ACCEL], (ACCEL, GYRO), strict=False
    ):
        columns = locate(table, options.columns, roles)
        found.append({role: c for role, c in columns.items() if not (split and role in others)})
    names = tuple(name for table in tables for name in table.header or options.columns or ())
    corrected = source.corrected or is_corrected(names, options)
    usual, reason = (SI if corrected else source.usual), "as the format has it"
    if usual is None:
        usual, reason = remembered_units(known, names), "as in another log with these columns"
    conversion = stated_units(found[-1] | found[0], options, usual or Units(), reason)

    samples = read_samples(tables[0], found[0], conversion.units.time_unit, options, progress)
    if samples.time_unit and not conversion.units.time_unit:
        conversion.settle("time_unit", samples.time_unit, "judging by its steps")
    if split:
        with about("accelerometer"):
            unit = stated_units(found[1], options, Units(), "").units.time_unit
            second = read_samples(tables[1], found[1], unit, options, progress)
        samples = samples.joined(second, source.accel_offset)
    if source.mag is not None:
        samples = _with_magnetometer(samples, source.mag, options, progress)
    segments = segments or samples.segments
    conversion.to_si(samples.t, samples.triads[0], samples.triads[1], segments)

    for array in (samples.t, *samples.triads):
        array.flags.writeable = False  # so that the log need not copy it
    notes = [*source.notes, *samples.notes, *conversion.notes]
    gyro, accel = samples.triads
    log = ImuLog(samples.t, gyro, accel, samples.temp, samples.epoch_ns, usable(samples.mag, notes))
    if log.dead_channel:
        notes.append(f"{log.dead_channel} never changes: the channel is dead")
    if (longest := step_range(log.t)[1]) > GAP_STEPS * log.step:
        notes.append(f"gaps in the log: {log.stretch[-1]}, the longest {longest:.3g} s")
    log_format = LogFormat(
        columns=names,
        units=conversion.units,
        decided=conversion.decided,
        topic=source.topic,
        device_ids=source.device_ids,
        processed=source.processed,
        autopilot=source.autopilot,
        corrected=corrected,
    )
    return Recording("", log, format=log_format, notes=tuple(notes), segments=segments)


def _with_magnetometer(
    samples: Samples, table: Table, options: ReadOptions, progress: Progress
) -> Samples:
    try:
        found = locate(table, None, MAG)
        columns = {role: found[role] for role in ("t", *MAG) if role in found}
        unit = stated_units(columns, options, Units(), "").units.time_unit
        return samples.with_mag(read_samples(table, columns, unit, ReadOptions(), progress))
    except UndriftError as error:
        return replace(samples, notes=[*samples.notes, f"the magnetometer is ignored: {error}"])


def is_corrected(names: tuple[str, ...], options: ReadOptions) -> bool:
    """A raw log may have `apply`'s plain header by chance, and a given unit then says so."""
    marked = any(CORRECTED_MARK in name for name in names)
    return marked or (names in CORRECTED_HEADERS and options.gyro_unit is None)


def remembered_units(known: Sequence[LogFormat], names: tuple[str, ...]) -> Units | None:
    """Of the raw logs with these columns, if they all agree."""
    found = {f.units for f in known if f.columns == names and not f.corrected}
    return found.pop() if len(found) == 1 else None


def stated_units(columns: Columns, options: ReadOptions, usual: Units, reason: str) -> Conversion:
    """With --columns the options overrule the header. Without, the two must agree."""
    units: dict[str, Any] = {}
    decided = {}
    for field, (roles, choices) in _UNIT_OF.items():
        option, given = "--" + field.replace("_", "-"), getattr(options, field)
        stated = {unit for role in roles if role in columns and (unit := columns[role].unit)}
        # People write `gx [deg]` for °/s, so only its name can make a column an increment.
        named = all(columns[role].rank for role in roles if role in columns)
        doubtful = stated & {"rad", "deg", "m/s"} and not named
        if given and (
            options.columns or doubtful or not stated & set(choices) or stated == {given}
        ):
            units[field], decided[field] = given, "as given"
        elif len(stated) > 1 or doubtful or not stated <= set(choices):
            said = " and ".join(map(repr, sorted(stated)))
            raise UndriftError(
                f"the header's unit for {', '.join(roles)} is {said}, which does not settle it. "
                f"Give {option}: one of {', '.join(choices)}."
            )
        elif given:
            raise UndriftError(
                f"the header says {stated.pop()}, and {option} says {given}. "
                f"Drop {option}, or add --columns to overrule the header."
            )
        elif stated:
            units[field], decided[field] = stated.pop(), "as the log states"
        elif unit := getattr(usual, field):
            units[field], decided[field] = unit, reason
        elif field == "accel_unit" and "ax" in columns and named:
            units[field], decided[field] = "m/s", "as its name implies"
    for field in ("gyro_counts", "accel_counts", "gyro_zero", "accel_zero"):
        given = getattr(options, field)
        units[field] = getattr(usual, field) if given is None else given
    return Conversion(Units(**units), decided, "gx" in columns and columns["gx"].rank > 0)
