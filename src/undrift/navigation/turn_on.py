"""The prior on an uncalibrated gyro's bias. It is heavy-tailed: most are within a few degrees a
second, but data sheets allow twenty, which a Gaussian filter takes for motion and never unlearns.
"""

import numpy as np
from scipy.special import softmax

from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.logs import ImuLog
from undrift.core.series import Grid, block_period

OPENING_S = 0.5  # of samples, which have come before any filter starts
USUAL_SIGMA, LARGE_SIGMA = np.radians([2, 8])  # one sigma of a bias
WEIGHT = np.array([0.7, 0.1, 0.1, 0.1])
"""Of a usual bias, a large one, and a usual one in a steady turn and in any smooth manoeuvre..."""
LEVEL = np.array([USUAL_SIGMA, LARGE_SIGMA, USUAL_SIGMA, 0.5])
VERTICAL = np.array([USUAL_SIGMA, LARGE_SIGMA, 0.2, 0.5])
"""...and one sigma of the rad/s that each reads about a level axis, and about the vertical."""


def gyro_bias_prior(log: ImuLog) -> tuple[Floats, Floats]:
    """Its mean and sigmas, given the first readings. Only a large bias moves the mean from zero:
    a usual one is left to the filter, which knows more of the motion."""
    n = np.searchsorted(log.t, log.t[0] + OPENING_S + log.step / 2)
    period = block_period(log.step)
    if log.t[n - 1] - log.t[0] < 2 * period:  # too little to show a steady rate
        return np.zeros(3), np.full(3, USUAL_SIGMA)
    blocks = Grid(log.t[:n], period).mean(np.hstack([log.gyro[:n], log.accel[:n]]))[:-1]
    blocks[:, 3:] /= STANDARD_GRAVITY
    rate, force = blocks.mean(axis=0).reshape(2, 3)
    rate_variance, force_variance = blocks.var(axis=0).reshape(2, 3).mean(axis=1)
    # What is really turning does so unsteadily, tilts against gravity, or banks.
    turning = rate_variance + force_variance / (OPENING_S / 2) ** 2
    turning += (rate @ force) ** 2 * max(force @ force - 1, 0)
    C = np.multiply.outer(LEVEL**2 + turning, np.eye(3))
    C += np.multiply.outer(VERTICAL**2 - LEVEL**2, np.outer(force, force))
    deviance = np.linalg.solve(C, rate) @ rate + np.linalg.slogdet(C)[1]
    large = softmax(np.log(WEIGHT) - deviance / 2)[1]
    return large * rate, np.sqrt(USUAL_SIGMA**2 + large * rate**2)
