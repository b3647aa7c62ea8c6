"""From a log's own units to SI. Physics settles what nothing states, and checks what does."""

from collections.abc import Sequence

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.bench import Segment
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import UndriftError
from undrift.core.units import Units
from undrift.io import counts, physics


def to_si(
    t: Floats, values: Floats, units: Units, segments: Sequence[Segment], notes: list[str]
) -> Units:
    """Converts the first six columns in place, and returns the units that they were in."""
    gyro, accel = values[:, :3], values[:, 3:6]
    offset = counts.common_offset(gyro, accel)
    units = _convert_accel(t, accel, units, offset, notes)
    gain = physics.gyro_gain(t, gyro, accel) or counts.gain_over_turns(t, gyro, segments)
    return _convert_gyro(gyro, gain, units, offset is not None, notes)


def _convert_accel(
    t: Floats, accel: Floats, units: Units, offset: float | None, notes: list[str]
) -> Units:
    unit = units.accel_unit or (units.accel_counts and "counts")
    if not unit:
        unit = physics.settle_accel_unit(accel)
        notes.append(f"accelerometer read as {unit}, judging by gravity")
    if unit == "g":
        accel *= STANDARD_GRAVITY
    elif unit == "counts":
        zero, per_g = counts.accel_range(t, accel, units.accel_zero, units.accel_counts, offset)
        if (zero, per_g) != (units.accel_zero or 0, units.accel_counts):
            notes.append(f"accelerometer taken as nominally {per_g:g} counts per g about {zero:g}")
        accel -= zero
        accel *= STANDARD_GRAVITY / per_g
        units = units.but(accel_zero=zero, accel_counts=per_g)
    physics.check_accel(accel, unit)
    return units.but(accel_unit=unit)


def _convert_gyro(
    gyro: Floats, gain: float | None, units: Units, offset: bool, notes: list[str]
) -> Units:
    unit = units.gyro_unit or (units.gyro_counts and "counts")
    if not unit:
        unit = physics.settle_gyro_unit(gyro, gain, units.accel_unit == "counts")
        notes.append(f"gyro read as {unit}, judging by how gravity turns")
    size = 1.0 if unit == "rad/s" else np.radians(1)
    if unit == "counts":
        if not (per_degree := units.gyro_counts or (gain and float(f"{gain * size:.3g}"))):
            raise UndriftError(
                "the gyro is in counts, and the motion does not show their size. Give "
                "--gyro-counts, the datasheet's counts per °/s."
            )
        zero = units.gyro_zero
        if zero is None:
            zero = counts.nominal(counts.resting(gyro).mean(), 4 * per_degree) if offset else 0.0
        if (zero, per_degree) != (units.gyro_zero or 0, units.gyro_counts):
            notes.append(f"gyro taken as nominally {per_degree:g} counts per °/s about {zero:g}")
        gyro -= zero
        size /= per_degree
        units = units.but(gyro_zero=zero, gyro_counts=per_degree)
    gyro *= size
    physics.check_gyro(gyro, gain and gain * size, unit)
    return units.but(gyro_unit=unit)
