"""The nominal size and zero of raw counts, from the log itself.

They need only be near: what is left becomes scale and bias, and the calibration remembers them.
"""

from collections.abc import Sequence

import numpy as np

from undrift.core.arrays import Floats, usual_step
from undrift.core.errors import MissingOption, UndriftError
from undrift.core.recording.labels import Segment
from undrift.core.series import Grid, block_period, integral, thinned
from undrift.preprocess.gyro_check import MOST_JUDGED
from undrift.preprocess.physics import SAMPLE, is_whole

_GYRO_COUNTS = (262.4, 131.0, 65.5, 32.8, 16.4, 114.3, 57.14, 28.57, 14.29, 1000.0, 1.0)
"""InvenSense's and Bosch's ranges, ST's, millidegrees and whole degrees."""


def nominal(value: float, tolerance: float) -> float:
    """A power of two if one is near, so that logs of one sensor agree; otherwise four digits."""
    power = 2.0 ** np.round(np.log2(max(value, 1e-9)))
    return float(power if abs(power - value) < tolerance else f"{value:.4g}")


def nominal_gyro(per_degree: float) -> float:
    """Counts per °/s: a common range's if one is near, and otherwise three digits."""
    usual = min(_GYRO_COUNTS, key=lambda size: abs(np.log(size / per_degree)))
    return usual if abs(usual / per_degree - 1) < 0.06 else float(f"{per_degree:.3g}")


def rest_level(gyro: Floats) -> Floats:
    return np.median(thinned(gyro, SAMPLE), axis=0)


def signed_bits(triads: Sequence[Floats]) -> int | None:
    """The width of two's-complement counts that were printed unsigned: a gyro at rest then reads
    next to either end of the range, where one with an offset reads in the middle."""
    x = np.hstack([thinned(triad, SAMPLE) for triad in triads])
    if x.min() < 0 or not is_whole(x):
        return None
    for bits in (16, 32):
        ends = np.minimum(x[:, :3], 2**bits - x[:, :3])
        if 0.75 * 2**bits < x.max() < 2**bits and np.median(ends, axis=0).max() < 2**13:
            return bits
    return None


def make_signed(counts: Floats, bits: int) -> None:
    """In place."""
    counts[counts >= 2 ** (bits - 1)] -= 2**bits


def common_offset(gyro: Floats, accel: Floats) -> float | None:
    """About where zero lies, if the counts are unsigned."""
    rates, force = rest_level(gyro), thinned(accel, SAMPLE)
    unsigned = force.min() >= 0 and rates.min() > max(np.median(force) / 3, rates.max() / 2)
    return float(rates.mean()) if unsigned else None


def accel_range(
    t: Floats, accel: Floats, zero: float | None, per_g: float | None, offset: float | None
) -> tuple[float, float]:
    """The zero and the counts per g, each as given or else from gravity."""
    if zero is None and offset is not None:
        t = t[:MOST_JUDGED]
        force = Grid(t, block_period(usual_step(t))).mean(accel[:MOST_JUDGED])
        spread = np.linalg.eigvalsh(np.cov(force.T)) if len(force) > 30 else np.zeros(3)
        if spread[0] > spread[2] / 5 and spread[0] > 300 * np.median(np.diff(force, axis=0) ** 2):
            # The poses lie on a sphere.
            mean = force.mean(axis=0)
            x = np.column_stack([2 * (force - mean), np.ones(len(force))])
            centre = mean + np.linalg.lstsq(x, np.sum((force - mean) ** 2, axis=1))[0][:3]
            radius = float(np.median(np.linalg.norm(force - centre, axis=1)))
            return nominal(centre.mean(), radius / 10), per_g or nominal(radius, radius / 20)
        if (zero := nominal(offset, offset / 30)) != 2 ** round(np.log2(zero)):
            raise MissingOption(
                "the counts have an offset, and the log has too few poses to show the "
                "accelerometer's. Give --accel-zero, the count that stands for zero.",
                "accel_zero",
            )
    zero = zero or 0.0
    size = float(np.median(np.linalg.norm(thinned(accel, SAMPLE) - zero, axis=1)))
    if not per_g and size == 0:
        raise UndriftError("the accelerometer reads zero. Check --columns.")
    if not per_g and 950 < size < 1012:  # milligravities, rather than 1024 counts
        per_g = 1000.0
    return zero, per_g or nominal(size, size / 12)


def gain_over_turns(t: Floats, gyro: Floats, segments: Sequence[Segment]) -> float | None:
    """What the gyro reads per rad/s, from turns whose angle a label gives."""
    turns = [s for s in segments if s.meaning.kind == "turn" and s.stop <= 2 * t[-1] - t[-2]]
    if not turns:
        return None
    angle = integral(t, gyro - rest_level(gyro))
    ends = np.searchsorted(t, [(s.start, s.stop) for s in turns]).clip(max=len(t) - 1)
    angles = np.linalg.norm(angle[ends[:, 1]] - angle[ends[:, 0]], axis=1)
    return float(np.median(angles / [s.meaning.amount for s in turns])) or None
