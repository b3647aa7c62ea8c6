"""What physics says about a log's units."""

from typing import NamedTuple

import numpy as np

from undrift.core.arrays import Floats, norms, usual_step
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import MissingOption, UndriftError
from undrift.core.rotations import unit as direction
from undrift.core.series import pooled, thinned
from undrift.core.units import AccelUnit, GyroUnit
from undrift.preprocess.gyro_check import MOST_JUDGED, PROPORTIONAL, is_sound

FASTEST = 100.0  # rad/s: beyond the range of MEMS gyros
LARGEST_BIAS = np.radians(10)  # of nearly all of them
_SPINNING = 6.0  # rad/s, which few bodies keep up
_MOST_SPANNED, SAMPLE = 100_000, 10_000  # samples: to average; and to take quantiles of
_SPAN = 0.5  # s over which readings are averaged

# MEMS gyros have 0.001 to 0.02 °/s/√Hz of noise, so the number that a log shows tells its unit.
_NOISE_IN_RADIANS = (1e-5, 4e-4)
_NOISE_IN_DEGREES = (2e-3, 5e-2)
_STEADY_FORCE = 0.004  # g between blocks: more than an accelerometer's noise, less than a hover
_NOISE_BLOCKS = 30  # of 0.1 s, or 0.03 s in a short log, in each window that noise is judged on

_REMOVED = (
    "Log the accelerometer with gravity, which apps call raw or total, or give the gyro alone."
)


def is_whole(x: Floats) -> bool:
    return not ((x[:50] % 1).any() or (thinned(x, SAMPLE) % 1).any())


def norm_quartiles(accel: Floats) -> Floats:
    return np.quantile(norms(thinned(accel, SAMPLE)), [0.25, 0.5, 0.75])


def _spans(step: float, *arrays: Floats) -> list[Floats]:
    """Means over half a second, or over 25 samples if the step is not known."""
    size = int(np.clip(np.nan_to_num(_SPAN / step, nan=25), 1, len(arrays[0])))
    return [pooled(x[:_MOST_SPANNED], size) for x in arrays]


class Gravity(NamedTuple):
    """As an accelerometer shows it, in its own unit."""

    size: float
    """Of the mean force where the gyro reads least."""
    usual: float
    """The median norm, which violent motion raises."""
    steady: bool
    """Whether it is steady there, and seldom falls below that size."""
    absent: bool
    """Whether the force dies away, or averages out, as gravity never does."""

    @classmethod
    def of(cls, step: float, gyro: Floats, accel: Floats) -> "Gravity":
        gyro, first = gyro[:_MOST_SPANNED], accel[:_MOST_SPANNED]
        force, norm, rate = _spans(step, first, norms(first), norms(gyro))
        calm = rate <= np.quantile(rate, 0.03)
        size, (low, usual, high) = np.median(norms(force[calm])) + 1e-30, norm_quartiles(accel)
        least, spread = np.quantile(norm, 0.1) / size, np.median(norm[calm]) / size
        # Over 4 s, gravity keeps its direction at some time, unless the body tumbles throughout.
        n = min(8, len(force))
        lasting = (norms(pooled(force, n)) > 0.7 * pooled(norm, n)).any() or high < 1.15 * low
        absent = least < 0.5 or spread > 3 or usual > 8 * size or not lasting
        # Few bodies keep up an acceleration of 5 m/s², so that is gravity, unless in counts.
        absent &= size < 5 or is_whole(accel)
        return cls(float(size), float(usual), bool(least > 0.75 and spread < 1.4), bool(absent))

    def times(self, factor: float) -> "Gravity":
        return self._replace(size=factor * self.size, usual=factor * self.usual)


def accel_unit_shown(accel: Floats, size: float, step: float) -> AccelUnit | None:
    """The one in which this `size` is gravity, to within an uncalibrated sensor's errors."""
    if is_whole(accel) and size > 50:
        return "counts"
    gravities: dict[AccelUnit, float] = {"m/s2": STANDARD_GRAVITY, "g": 1, "mg": 1000}
    if (quartiles := norm_quartiles(accel))[2] < 1.5 * quartiles[
        0
    ]:  # unlike a force without gravity
        gravities["m/s"] = STANDARD_GRAVITY * step
    return next((unit for unit, g in gravities.items() if 0.75 < size / g < 1.3), None)


def settle_accel_unit(accel: Floats, gravity: Gravity, step: float) -> AccelUnit:
    check_present(gravity)
    for size in gravity.size, gravity.usual:
        # Without gravity, a force in m/s² often has a norm near one, but seldom a steady one.
        if (unit := accel_unit_shown(accel, size, step)) and (unit != "g" or gravity.steady):
            return unit
    raise MissingOption(
        f"the accelerometer's unit is unknown: its usual norm of {gravity.usual:.3g} is gravity "
        "neither in m/s² nor in g. If gravity was removed, log the raw accelerometer. If not, "
        "give --accel-unit, which is counts for any other scale.",
        "accel_unit",
    )


def check_present(gravity: Gravity) -> None:
    if gravity.absent:
        raise UndriftError(
            f"gravity was removed: the accelerometer shows no lasting force. {_REMOVED}"
        )


def check_accel(gravity: Gravity, unit: str, least_rate: float | None = None) -> None:
    """After conversion to m/s². Only a body that never stops rotating, at `least_rate` rad/s, can
    feel more than gravity throughout. With None, the gyro's unit is not known yet."""
    size, usual = gravity.size / STANDARD_GRAVITY, gravity.usual / STANDARD_GRAVITY
    rate = np.inf if least_rate is None else least_rate
    most = 1.5 if rate < LARGEST_BIAS else np.inf if rate > 2 else 3
    if 0.65 < size < most or (0.5 < usual < most and not rate < 0.5):
        return
    check_present(gravity)
    cause = "Its unit or its range is another: give --columns and --accel-unit."
    if 0.08 < size < 0.125:
        cause = "Either it is in g (give --columns and --accel-unit), or gravity was removed."
    elif size < 0.4:
        cause = f"Likely gravity was removed. {_REMOVED} If it was not, check --accel-unit."
    raise UndriftError(
        f"read in {unit}, the accelerometer's usual norm is {usual:.3g} g, not about 1 g. {cause}"
    )


def least_rate(step: float, gyro: Floats) -> float:
    """NaN for a log that is too short to hold a calm moment."""
    rates = norms(_spans(step, gyro)[0])
    return float(np.quantile(rates, 0.03)) if len(rates) * _SPAN >= 10 else np.nan


def impossible_rate(step: float, gyro: Floats, accel: Floats, strict: bool) -> str | None:
    """What a gyro in rad/s reads that the force does not bear out. Unless `strict`, that includes
    what only rare motions give, such as a multirotor's that never levels off."""
    rate, force = _spans(step, gyro, accel)
    if len(rate) < 4 or np.quantile(norms(force - np.median(force, axis=0)), 0.75) > 2:
        return None
    speed, up = norms(rate), direction(force)
    # In a steady turn, the force along its axis is gravity.
    off_vertical = np.abs(np.sum(force * direction(rate), axis=1)) < 0.75 * STANDARD_GRAVITY
    steady = np.median(norms(np.diff(rate, axis=0))) < 0.1 * speed.min()
    if steady and speed.min() > LARGEST_BIAS and off_vertical.all():
        return f"{np.degrees(np.median(speed)):.0f} °/s while the accelerometer shows rest"
    if not strict and (tilting := np.quantile(norms(np.cross(rate, up)), 0.03)) > LARGEST_BIAS:
        return f"a ceaseless tilting of {np.degrees(tilting):.0f} °/s, which gravity does not show"
    if not strict and (fastest := np.quantile(speed, 0.95)) > _SPINNING:
        return f"{np.degrees(fastest):.0f} °/s for long, while the force stays near gravity"
    return None


def unit_by_gain(gain: float | None) -> GyroUnit | None:
    sizes: dict[GyroUnit, float] = {"rad/s": 1.0, "deg/s": np.radians(1)}
    return next(
        (u for u, size in sizes.items() if is_sound((gain or 0) * size, PROPORTIONAL)), None
    )


def unit_by_noise(t: Floats, gyro: Floats, accel: Floats | None) -> GyroUnit | None:
    """The one unit in which the gyro's noise at rest is that of a MEMS sensor."""
    step = usual_step(t)
    size = max(min(round(0.1 / step), len(t) // _NOISE_BLOCKS), round(0.03 / step), 1)
    n = min(len(t), _MOST_SPANNED) // (_NOISE_BLOCKS * size)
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
            f"{np.radians(gain):.3g} in deg/s. If it is not in counts, the likely cause is a "
            "wrong sample rate (--rate)"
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
    return float(np.quantile(np.abs(thinned(gyro, SAMPLE)), 0.999))


def check_range(gyro: Floats, unit: str) -> None:
    """In rad/s."""
    if (peak := _peak(gyro)) > FASTEST:
        raise UndriftError(
            f"read in {unit}, the gyro reaches {np.degrees(peak):.0f} °/s. Check the unit (give "
            "--columns and --gyro-unit)."
        )
