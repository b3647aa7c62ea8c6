"""What physics says about a log's units."""

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import UndriftError
from undrift.core.series import Grid, block_period
from undrift.core.units import AccelUnit, GyroUnit

FASTEST = 100.0  # rad/s: beyond the range of MEMS gyros
ENOUGH = 1_000_000  # samples to judge by


def thinned(x: Floats) -> Floats:
    return x[:: len(x) // ENOUGH + 1]


def _gravities(accel: Floats) -> float:
    return float(np.median(np.linalg.norm(thinned(accel), axis=1))) / STANDARD_GRAVITY


def _whole(x: Floats) -> bool:
    return bool((thinned(x) % 1 == 0).all())


def settle_accel_unit(accel: Floats) -> AccelUnit:
    """A vehicle feels about 1 g most of the time."""
    size = _gravities(accel)
    if 0.8 < size < 1.25:
        return "m/s2"
    if 0.8 < size * STANDARD_GRAVITY < 1.25:
        return "g"
    if _whole(accel) and size * STANDARD_GRAVITY > 50:
        return "counts"
    raise UndriftError(
        f"the accelerometer's unit is unknown: its usual norm of {size * STANDARD_GRAVITY:.3g} is "
        "gravity neither in m/s² nor in g. Give --accel-unit; gravity must not have been removed."
    )


def check_accel(accel: Floats, unit: str) -> None:
    if not 0.5 < (size := _gravities(accel)) < 3:
        raise UndriftError(
            f"read in {unit}, the accelerometer's usual norm is {size:.3g} g, not about 1 g. "
            "Either the unit is wrong (give --columns and --accel-unit), or gravity was removed, "
            "which undrift cannot work with."
        )


def gyro_gain(t: Floats, gyro: Floats, accel: Floats) -> float | None:
    """What the gyro reads per rad/s, from how gravity turns in the body: `du/dt = u x w`.

    None unless the log tilts enough, and gently enough, to show it.
    """
    t, gyro, accel = t[:ENOUGH], gyro[:ENOUGH], accel[:ENOUGH]
    grid = Grid(t, block_period(float(np.median(np.diff(t)))))
    if len(grid) < 30:
        return None
    rate, force = grid.mean(gyro), grid.mean(accel)
    up = force / np.maximum(np.linalg.norm(force, axis=1, keepdims=True), 1e-9)
    turn = np.cross(up, rate - np.median(rate, axis=0)) * grid.period
    lag = 5
    angle = np.cumsum(turn, axis=0) - turn / 2
    predicted, seen = angle[lag:] - angle[:-lag], up[lag:] - up[:-lag]
    agreement = np.sum(predicted * seen)
    tilted = np.sum(np.linalg.norm(seen, axis=1) > 0.1) >= 2 * lag
    if not tilted or agreement <= 0.7 * np.linalg.norm(predicted) * np.linalg.norm(seen):
        return None
    return float(np.sum(predicted**2) / agreement)


def settle_gyro_unit(gyro: Floats, gain: float | None, accel_in_counts: bool) -> GyroUnit:
    if accel_in_counts and _whole(gyro):
        return "counts"
    if gain is not None and 0.7 < gain < 1.4:
        return "rad/s"
    if gain is not None and 0.7 < np.radians(gain) < 1.4:
        return "deg/s"
    raise UndriftError(
        "the gyro's unit is unknown: the header does not state it, and the motion does not show "
        "it. Give --gyro-unit rad/s, deg/s or counts."
    )


def check_gyro(gyro: Floats, gain: float | None, unit: str) -> None:
    """Takes the rates, and their gain, after conversion to rad/s."""
    cure = "Check the unit (give --columns and --gyro-unit)"
    if gain is not None and not 0.6 < gain < 1.67:
        if 0.1 < gain < 10:
            cure = "The likely cause is a wrong sample rate (--rate), or a wrong range setting"
        raise UndriftError(
            f"read in {unit}, the gyro turns {gain:.3g} times as far as gravity does. {cure}."
        )
    if (peak := np.quantile(np.abs(thinned(gyro)), 0.999)) > FASTEST:
        raise UndriftError(f"read in {unit}, the gyro reaches {np.degrees(peak):.0f} °/s. {cure}.")
