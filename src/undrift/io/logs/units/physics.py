"""What physics says about a log's units."""

from dataclasses import dataclass

import numpy as np

from undrift.core.arrays import Floats, usual_step
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import MissingOption, UndriftError
from undrift.core.series import Grid, block_period
from undrift.core.units import AccelUnit, GyroUnit

FASTEST = 100.0  # rad/s: beyond the range of MEMS gyros
MOST_JUDGED = 500_000  # samples to judge by

# Correlations of the tilt that the gyro predicts with gravity's, from which its gain is trusted
_LEAST_CORRELATION, _LEAST_IF_NARROW = 0.7, 0.9
_WIDE_TILT = 0.4  # rad: more than a vehicle's acceleration passes for
_LAG = 5  # blocks over which tilts are compared

# MEMS gyros have 0.001 to 0.02 °/s/√Hz of noise, so the number that a log shows tells its unit.
_NOISE_IN_RADIANS = (1e-5, 4e-4)
_NOISE_IN_DEGREES = (2e-3, 5e-2)
_STEADY_FORCE = 0.004  # g between blocks: more than an accelerometer's noise, less than a hover
_NOISE_BLOCKS = 30  # of 0.1 s, or 0.03 s in a short log, in each window that noise is judged on


def thinned(x: Floats) -> Floats:
    return x[:: len(x) // 50_000 + 1]


def is_whole(x: Floats) -> bool:
    return bool((thinned(x) % 1 == 0).all())


def norm_quartiles(accel: Floats) -> Floats:
    return np.quantile(np.linalg.norm(thinned(accel), axis=1), [0.25, 0.5, 0.75])


def accel_unit_shown(accel: Floats, step: float) -> AccelUnit | None:
    """A vehicle feels about 1 g most of the time."""
    low, size, high = norm_quartiles(accel)
    gravities: dict[AccelUnit, float] = {"m/s2": STANDARD_GRAVITY, "g": 1}
    if high < 1.5 * low:  # which a log with gravity removed never is
        gravities["m/s"] = STANDARD_GRAVITY * step
    if is_whole(accel) and size > 50:
        return "counts"
    gravities["mg"] = 1000
    return next((unit for unit, g in gravities.items() if 0.8 < size / g < 1.25), None)


def settle_accel_unit(accel: Floats, step: float) -> AccelUnit:
    if unit := accel_unit_shown(accel, step):
        return unit
    raise MissingOption(
        f"the accelerometer's unit is unknown: its usual norm of {norm_quartiles(accel)[1]:.3g} is "
        "gravity neither in m/s² nor in g. Give --accel-unit, which is counts for any other "
        "scale; gravity must not have been removed.",
        "accel_unit",
    )


def check_accel(accel: Floats, unit: str) -> None:
    if not 0.5 < (size := norm_quartiles(accel)[1] / STANDARD_GRAVITY) < 3:
        raise UndriftError(
            f"read in {unit}, the accelerometer's usual norm is {size:.3g} g, not about 1 g. "
            "Either the unit is wrong (give --columns and --accel-unit), or gravity was removed: "
            "then log the raw accelerometer, or give the gyro alone."
        )


@dataclass(frozen=True)
class TiltAgreement:
    """How well a gyro accounts for the rotation of gravity in the body: `du/dt = u x w`."""

    correlation: float = 0.0
    slope: float = np.inf
    """What the gyro reads per rad/s."""
    extent: float = 0.0
    """Radians through which the specific force ranges, or zero if it never turns fast."""

    @property
    def wide(self) -> bool:
        return self.extent > _WIDE_TILT

    @property
    def gain(self) -> float | None:
        """The slope, if the log tilts enough, and gently enough, for it to be trusted."""
        trusted = self.extent and self.correlation > (
            _LEAST_CORRELATION if self.wide else _LEAST_IF_NARROW
        )
        return self.slope if trusted else None


def tilt_agreement(t: Floats, gyro: Floats, accel: Floats) -> TiltAgreement:
    t, gyro, accel = t[:MOST_JUDGED], gyro[:MOST_JUDGED], accel[:MOST_JUDGED]
    grid = Grid(t, block_period(usual_step(t)))
    if len(grid) < 30:
        return TiltAgreement()
    force = grid.mean(accel)
    up = force / np.maximum(np.linalg.norm(force, axis=1, keepdims=True), 1e-9)
    observed = up[_LAG:] - up[:-_LAG]
    if np.sum(np.linalg.norm(observed, axis=1) > 0.1) < 2 * _LAG:
        return TiltAgreement()
    rate = grid.mean(gyro)
    delta_up = np.cross(up, rate - np.median(rate, axis=0)) * grid.period
    integral = np.cumsum(delta_up, axis=0) - delta_up / 2
    predicted = integral[_LAG:] - integral[:-_LAG]
    extent = float(np.quantile(np.linalg.norm(up - np.median(up, axis=0), axis=1), 0.98))
    if (product := np.sum(predicted * observed)) <= 0:
        return TiltAgreement(extent=extent)
    correlation = product / np.linalg.norm(predicted) / np.linalg.norm(observed)
    return TiltAgreement(float(correlation), float(np.sum(predicted**2) / product), extent)


def unit_by_gain(gain: float | None) -> GyroUnit | None:
    sizes: dict[GyroUnit, float] = {"rad/s": 1, "deg/s": np.radians(1)}
    return next((unit for unit, size in sizes.items() if gain and 0.7 < gain * size < 1.4), None)


def unit_by_noise(t: Floats, gyro: Floats, accel: Floats | None) -> GyroUnit | None:
    """The one unit in which the gyro's noise at rest is that of a MEMS sensor."""
    step = usual_step(t)
    size = max(min(round(0.1 / step), len(t) // _NOISE_BLOCKS), round(0.03 / step), 1)
    n = min(len(t), MOST_JUDGED // 5) // (_NOISE_BLOCKS * size)
    if not n:
        return None

    def blocks(x: Floats) -> Floats:
        return x[: n * _NOISE_BLOCKS * size].reshape(n, _NOISE_BLOCKS, size, 3).mean(axis=2)

    rate = blocks(gyro)
    rate -= rate.mean(axis=1, keepdims=True)
    noise = np.diff(rate, axis=1).std(axis=1) / np.sqrt(2)
    # Motion is smooth and noise is white. A dead band leaves the reading unchanged.
    white = (noise > 0.75 * rate.std(axis=1)).all(axis=1)
    if not white.any() or np.mean(np.diff(gyro[:MOST_JUDGED:size], axis=0) != 0) < 0.3:
        return None
    density = np.median(noise[white]) * np.sqrt(min(size * step, 0.1))
    if _NOISE_IN_RADIANS[0] < density < _NOISE_IN_RADIANS[1]:
        return "rad/s"
    if not _NOISE_IN_DEGREES[0] < density < _NOISE_IN_DEGREES[1]:
        return None
    if accel is None:
        return "deg/s"
    # A tremor in rad/s has this size too, but gravity would show the tilt that it adds up to.
    force = blocks(accel)[white]
    gravity = np.linalg.norm(force[:, 0], axis=1).clip(1e-9)
    observed = float(np.median(np.linalg.norm(force.std(axis=1), axis=1) / gravity))
    predicted = np.linalg.norm(np.cumsum(rate[white], axis=1).std(axis=1), axis=1) * size * step
    return "deg/s" if observed < min(np.median(predicted) / 2, _STEADY_FORCE) else None


def settle_gyro_unit(
    t: Floats, gyro: Floats, accel: Floats | None, gain: float | None, in_counts: bool
) -> tuple[GyroUnit, str]:
    """With the reason. `in_counts` is whether the accelerometer is."""
    whole = is_whole(gyro)
    if in_counts and whole:
        return "counts", "as the accelerometer is"
    if unit := unit_by_gain(gain):
        return unit, "judging by how gravity turns"
    if gain is None and not whole and FASTEST < _peak(gyro) < 40 * FASTEST:
        return "deg/s", "as it is too fast for rad/s"
    cause, likely = "the motion does not show it", None
    if gain is not None:
        cause = (
            f"it would turn {gain:.3g} times as far as gravity in rad/s, and "
            f"{np.radians(gain):.3g} in deg/s. The likely cause is a wrong sample rate (--rate)"
        )
        likely = "counts" if whole and np.radians(gain) > 4 else None
    elif not whole and (likely := unit_by_noise(t, gyro, accel)):
        cause += f", though its noise at rest is a MEMS gyro's only in {likely}"
    raise MissingOption(
        f"the gyro's unit is unknown: the header does not state it, and {cause}. Give --gyro-unit "
        "rad/s, deg/s or counts.",
        "gyro_unit",
        [likely] if likely else [],
    )


def _peak(gyro: Floats) -> float:
    return float(np.quantile(np.abs(thinned(gyro)), 0.999))


def check_gyro(gyro: Floats, gain: float | None, unit: str) -> None:
    """Takes the rates, and their gain, after conversion to rad/s."""
    cure = "Check the unit (give --columns and --gyro-unit)"
    if gain is not None and not 0.6 < gain < 1.67:
        if 0.1 < gain < 10:
            cure = "The likely cause is a wrong sample rate (--rate), or a wrong range setting"
        elif unit == "rad/s" and unit_by_gain(gain):
            cure = "It is in deg/s: give --columns and --gyro-unit deg/s"
        raise UndriftError(
            f"read in {unit}, the gyro turns {gain:.3g} times as far as gravity does. {cure}."
        )
    if (peak := _peak(gyro)) > FASTEST:
        raise UndriftError(f"read in {unit}, the gyro reaches {np.degrees(peak):.0f} °/s. {cure}.")
