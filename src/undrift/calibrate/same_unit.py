"""What recordings of one sensor share: its errors, which tell another unit's log, and its delay."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from scipy.special import stdtrit

from undrift.calibrate.solver.gauss_newton import ClassicalFit
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import USUAL_DELAY

LIMITS = {
    "gyro bias": np.radians(1.0),
    "gyro scale": 0.015,
    "accel bias": 0.15,
    "accel scale": 0.01,
}
"""More than one sensor changes by between power-ups, and about what two of one type differ by."""

SIGMAS = 3.0  # by which a difference must exceed the fits' own uncertainty
LEAST_EXCESS = 2.0
"""Limits, summed over the groups that pass theirs: two groups, or one by twice its limit."""
LONGEST = 0.1  # s: no sensor's filter takes longer
REPEATS = 3.0
"""A delay that is this many times its scatter is worth making up in nearly every recording."""


def check_one_unit(fit: ClassicalFit) -> None:
    """Fit each recording alone, and compare it with the median of the others."""
    if len(fit.surveys) < 2:
        return
    # (recordings, groups, axes, value and sigma); NaN where a recording does not show it.
    found = np.full((len(fit.surveys), len(LIMITS), 3, 2), np.nan)
    for own, s in zip(found, fit.surveys, strict=True):
        with suppress(UndriftError):
            for e in fit.posterior([s]).solution(scales=1).estimates:
                if e.group in LIMITS and e.sigma:
                    own[list(LIMITS).index(e.group), "xyz".index(e.axis)] = e.value, e.sigma
    limits = np.array(list(LIMITS.values()))[:, None]
    excess = np.zeros((len(found), len(LIMITS)))
    for k, own in enumerate(found):
        others = np.delete(found, k, axis=0)
        others[:, np.isnan(others).all(axis=0)] = np.inf  # an infinite sigma proves nothing
        others = np.nanmedian(others, axis=0)
        difference = np.abs(own[..., 0] - others[..., 0])
        sigma = np.hypot(own[..., 1], others[..., 1])
        excess[k] = np.linalg.norm(
            np.where(difference > SIGMAS * sigma, difference / limits, 0), axis=1
        )
    excess[excess < 1] = 0
    # Firmware that zeroes the gyro at power-up can leave it with any bias: that alone is no proof.
    excess[:, 0] = np.sign(excess[:, 0])
    worst = int(np.argmax(excess.sum(axis=1)))
    if excess[worst].sum() > LEAST_EXCESS:
        groups = [group for group, x in zip(LIMITS, excess[worst], strict=True) if x]
        names = [s.recording.name for s in fit.surveys]
        odd = names.pop(worst)
        raise UndriftError(
            f"{odd} is not of the same sensor as {names[0] if len(names) == 1 else 'the others'}: "
            f"they differ in {' and '.join(groups)} by more than a power-up explains. Fit each "
            "unit, and each range setting, on its own. If they are one sensor at very different "
            "temperatures, log its temperature too."
        )


def sensor_delay(delays: Iterable[float | None]) -> float:
    """The delay to store, from each recording's; the usual one if they are too few to show any,
    and zero unless it repeats.

    One that is negative is the reference's own, as no sensor is early.
    """
    known = np.array([delay for delay in delays if delay is not None])
    if (n := len(known)) < 2:
        return USUAL_DELAY
    middle = float(np.median(known))
    # From five on, one recording with a clock of its own is ignored.
    scatter = known.std(ddof=1) if n < 5 else np.quantile(np.abs(known - middle), 0.68)
    # A few may agree by chance, so the next one's 95% prediction interval must exclude zero too.
    margin = max(REPEATS, stdtrit(n - 1, 0.975) * np.sqrt(1 + 1 / n))
    return middle if margin * scatter < middle <= LONGEST else 0.0
