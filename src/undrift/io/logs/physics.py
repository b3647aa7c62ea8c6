"""What physics says about a log's units."""

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import MissingOption, UndriftError
from undrift.core.series import Grid, block_period
from undrift.core.units import AccelUnit, GyroUnit

FASTEST = 100.0  # rad/s: beyond the range of MEMS gyros
ENOUGH = 500_000  # samples to judge by


def thinned(x: Floats) -> Floats:
    return x[:: len(x) // 50_000 + 1]


def _gravities(accel: Floats) -> float:
    return float(np.median(np.linalg.norm(thinned(accel), axis=1))) / STANDARD_GRAVITY


def _whole(x: Floats) -> bool:
    return bool((thinned(x) % 1 == 0).all())


def settle_accel_unit(accel: Floats, step: float) -> AccelUnit:
    """A vehicle feels about 1 g most of the time."""
    norms = np.linalg.norm(thinned(accel), axis=1)
    low, size, high = np.quantile(norms, [0.25, 0.5, 0.75])
    gravities: dict[AccelUnit, float] = {"m/s2": STANDARD_GRAVITY, "g": 1}
    if high < 1.5 * low:  # which a log with gravity removed never is
        gravities["m/s"] = STANDARD_GRAVITY * step
    for unit, gravity in gravities.items():
        if 0.8 < size / gravity < 1.25:
            return unit
    if _whole(accel) and size > 50:
        return "counts"
    raise MissingOption(
        f"the accelerometer's unit is unknown: its usual norm of {size:.3g} is gravity neither in "
        "m/s² nor in g. Give --accel-unit; gravity must not have been removed.",
        "accel_unit",
        ["mg", "counts"] * bool(high < 1.5 * low),
    )


def check_accel(accel: Floats, unit: str) -> None:
    if not 0.5 < (size := _gravities(accel)) < 3:
        raise UndriftError(
            f"read in {unit}, the accelerometer's usual norm is {size:.3g} g, not about 1 g. "
            "Either the unit is wrong (give --columns and --accel-unit), or gravity was removed, "
            "which undrift cannot work with."
        )


def gyro_gain(t: Floats, gyro: Floats, accel: Floats, least: float = 0.7) -> float | None:
    """What the gyro reads per rad/s, from how gravity turns in the body: `du/dt = u x w`.

    None unless the log tilts enough, and gently enough, for the two to agree by the `least`.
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
    if not tilted or agreement <= least * np.linalg.norm(predicted) * np.linalg.norm(seen):
        return None
    return float(np.sum(predicted**2) / agreement)


def settle_gyro_unit(
    t: Floats, gyro: Floats, accel: Floats, gain: float | None, in_counts: bool
) -> tuple[GyroUnit, str]:
    """With the reason. `in_counts` is whether the accelerometer is."""
    if in_counts and _whole(gyro):
        return "counts", "as the accelerometer is"
    if gain is not None and 0.7 < gain < 1.4:
        return "rad/s", "judging by how gravity turns"
    if gain is not None and 0.7 < np.radians(gain) < 1.4:
        return "deg/s", "judging by how gravity turns"
    if gain is None and not _whole(gyro) and FASTEST < _peak(gyro) < 40 * FASTEST:
        return "deg/s", "as it is too fast for rad/s"
    cause = "the motion does not show it"
    if gain is not None:
        cause = (
            f"it would turn {gain:.3g} times as far as gravity in rad/s, and "
            f"{np.radians(gain):.3g} in deg/s. The likely cause is a wrong sample rate (--rate)"
        )
    hint = gyro_gain(t, gyro, accel, 0.2)
    in_degrees = hint > 8 if hint else np.median(np.abs(np.diff(gyro[:ENOUGH], axis=0))) > 0.02
    raise MissingOption(
        f"the gyro's unit is unknown: the header does not state it, and {cause}. Give --gyro-unit "
        "rad/s, deg/s or counts.",
        "gyro_unit",
        ["counts"] if _whole(gyro) else ["deg/s", "rad/s"] if in_degrees else ["rad/s", "deg/s"],
    )


def _peak(gyro: Floats) -> float:
    return float(np.quantile(np.abs(thinned(gyro)), 0.999))


def check_gyro(gyro: Floats, gain: float | None, unit: str) -> None:
    """Takes the rates, and their gain, after conversion to rad/s."""
    cure = "Check the unit (give --columns and --gyro-unit)"
    if gain is not None and not 0.6 < gain < 1.67:
        if 0.1 < gain < 10:
            cure = "The likely cause is a wrong sample rate (--rate), or a wrong range setting"
        raise UndriftError(
            f"read in {unit}, the gyro turns {gain:.3g} times as far as gravity does. {cure}."
        )
    if (peak := _peak(gyro)) > FASTEST:
        raise UndriftError(f"read in {unit}, the gyro reaches {np.degrees(peak):.0f} °/s. {cure}.")
