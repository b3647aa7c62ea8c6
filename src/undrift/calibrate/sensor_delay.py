"""Tell the sensor's delay, which repeats in every recording, from a logger's, which does not."""

from collections.abc import Iterable

import numpy as np
from scipy.special import stdtrit

from undrift.core.model.calibration import USUAL_DELAY

LONGEST = 0.1  # s: no sensor's filter takes longer
REPEATS = 3.0
"""A delay that is this many times its scatter is worth making up in nearly every recording."""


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
