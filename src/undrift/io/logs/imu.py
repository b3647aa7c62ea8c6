"""An IMU's log, in SI, from whichever tables hold it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from undrift.core.arrays import frozen, norms, step_range, usual_step
from undrift.core.errors import MissingOption, UndriftError, about
from undrift.core.logs import GAP_STEPS, ImuLog, Inference, times_on
from undrift.core.progress import Progress, silent
from undrift.core.recording.labels import Segment
from undrift.core.recording.recording import Recording
from undrift.core.series import interpolate
from undrift.core.units import LogFormat
from undrift.io.logs.locate import by_instance, by_tag, locate_triad
from undrift.io.logs.options import ReadOptions
from undrift.io.logs.plan import ARRIVAL, Part, Plan, make_plan
from undrift.io.logs.samples import Samples, read_samples, usable
from undrift.io.logs.source import Request, Source
from undrift.io.tables.columns import Clock
from undrift.io.tables.headers import ACCEL, named_triad
from undrift.preprocess.physics import Gravity


def read_imu(
    source: Source,
    options: ReadOptions,
    known: Sequence[LogFormat] = (),
    segments: tuple[Segment, ...] = (),
    progress: Progress = silent,
) -> Recording:
    """The log, how it was read, and notes on every inference and repair. Any `segments` replace
    those of a label column.

    A unit comes from the header or the options; failing those, from a `known` format with the
    same columns, or from the format's convention; failing those, from physics.
    """
    source = by_instance(source, Request(options.topic, {f.topic for f in known if f.topic}))
    source = source if options.columns else by_tag(source)
    try:
        return _read(source, options, known, segments, progress)
    except MissingOption as error:
        head = replace(source, mag=None, tables=[table.head() for table in source.tables])
        error.cure = _cure(error, lambda x: _read(head, options.but(**x), known, segments, silent))
        raise


def _cure(error: MissingOption, read: Callable[[dict[str, object]], object]) -> dict[str, object]:
    """Each missing option in turn, with the one value that the data bear out, or else a blank."""
    cure: dict[str, object] = {}
    while error.option not in cure:
        opened, stalled = [], []
        for guess in error.guesses:
            try:
                read(cure | {error.option: guess})
                opened.append(guess)
            except MissingOption as further:
                stalled.append((guess, further))
            except UndriftError:
                continue
        if opened or len(stalled) != 1:
            return cure | {error.option: opened[0] if len(opened) == 1 else None}
        cure[error.option], error = stalled[0]
    return {}


def _samples(plan: Plan, accel_offset: float, progress: Progress) -> Samples:
    samples = read_samples(plan.gyro, progress)
    if plan.accel:
        with about("accelerometer"):
            second = read_samples(plan.accel, progress)
        samples = samples.joined(second, accel_offset)
    if plan.mag:
        try:
            samples = samples.with_mag(read_samples(plan.mag, progress))
        except UndriftError as error:
            samples.notes.append(f"the magnetometer is ignored: {error}")
    return samples


def _restore_gravity(source: Source, plan: Plan, samples: Samples) -> list[str]:
    """In place, where the log gives the acceleration and gravity apart."""
    part = plan.accel or plan.gyro
    table, clock = source.gravity or part.table, replace(part.clock, _rows=0)
    own = named_triad(table.header or (), {"gravity", "grav"}, ACCEL)
    if source.gravity and "t" in (own := locate_triad(table, ACCEL)):
        clock = Clock(own["t"].position, own["t"].time_unit or clock.unit)
    if not own:
        return []
    found = read_samples(Part(table, own, clock), silent)
    gravity, accel = (
        interpolate(samples.t, times_on(samples, found), found.triads[0]),
        samples.triads[1],
    )
    shown = Gravity.of(usual_step(samples.t), samples.triads[0], accel)
    if shown.size > np.median(norms(gravity)) * (0.5 if shown.absent else 0.05):
        return []
    accel += gravity
    return [Inference("gravity, which the log gives apart, was added back to the accelerometer")]


def _read(
    source: Source,
    options: ReadOptions,
    known: Sequence[LogFormat],
    segments: tuple[Segment, ...],
    progress: Progress,
) -> Recording:
    plan = make_plan(source, options, known)
    samples, conversion = _samples(plan, source.accel_offset, progress), plan.conversion
    t, notes = samples.t, [*source.notes, *plan.notes, *samples.notes]
    if options.rate and abs(options.rate * (step := usual_step(t)) - 1) > 0.05:
        raise UndriftError(
            f"--rate says {options.rate:g} Hz, and the time column {1 / step:.4g} Hz. "
            "Drop --rate, or skip that column with --columns."
        )
    if (unit := plan.gyro.clock.unit) and not conversion.units.time_unit:
        conversion.settle("time_unit", unit, "judging by its steps")
    segments = segments or samples.segments
    gyro, accel = samples.triads[0], samples.triads[-1]
    if alone := accel is gyro or not (accel[0].any() or accel.any()):
        accel, conversion.units = np.zeros_like(gyro), conversion.units.but(accel_unit=None)
        notes.append(Inference("the log has no accelerometer: only the gyro was read"))
    else:
        with suppress(UndriftError):  # if it was needed, the accelerometer is refused next
            notes += _restore_gravity(source, plan, samples)
    conversion.to_si(t, gyro, None if alone else accel, segments)

    t, gyro, accel = map(frozen, (t, gyro, accel))
    notes += conversion.notes
    if (mag := usable(samples.mag, notes)) is not None:
        mag = conversion.axes.in_body("mag", mag)
    log = ImuLog(t, gyro, accel, samples.temp, samples.epoch_ns, mag)
    if dead := log.dead_channel:
        notes.append(f"{dead} never changes: the channel is dead")
    if (longest := step_range(t)[1]) > GAP_STEPS * log.step:
        gaps = np.count_nonzero(np.diff(t) > GAP_STEPS * log.step)
        notes.append(f"gaps in the log: {gaps}, the longest {longest:.3g} s")
    log_format = plan.format.but(units=conversion.units, decided=conversion.decided)
    if ARRIVAL in (plan.gyro.table.header or ()):
        log_format = log_format.but(rate=float(f"{(len(t) - 1) / log.duration:.5g}"))
    return Recording(
        "", log, format=log_format, notes=tuple(notes), segments=segments, source_rows=samples.rows
    )
