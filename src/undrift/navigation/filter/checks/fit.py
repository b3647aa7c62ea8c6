"""Whether the fixes fit a run, and what it takes for another explanation to win."""

import numpy as np

from undrift.navigation.filter import models, results
from undrift.navigation.filter import state as s
from undrift.navigation.filter.kalman.monitors import USED
from undrift.navigation.filter.problem import Solution

TRIAL_S = 120.0  # of fixes, on which an explanation is tried
LEAST_FIXES = 10  # that a trial needs
DECISIVE = 25.0  # the gain in log-likelihood that another explanation must bring
LEAST_USED, LARGEST_INFLATION = 0.95, 2.5
"""Of fixes that fit: the share accepted, and the inflation of their noise or of the IMU's."""
LARGEST_LATENCY = 0.35  # s: a larger one may be part of a whole second


def is_troubled(solution: Solution) -> bool:
    """Whether the fixes fit badly enough for a search of other clocks to be worth its time."""
    events = np.concatenate([solution.fixes, solution.of_kind(models.GNSS_VELOCITY)])
    return len(events) > 0 and not (
        np.mean(events["outcome"] == USED) > LEAST_USED
        and np.quantile(solution.inflation, 0.9) < LARGEST_INFLATION
        and np.exp(solution.aids["scales"].max() / 2) < LARGEST_INFLATION
        and not results.is_suspect(solution)
        and abs(s.value(solution.x, s.LATENCY)) < LARGEST_LATENCY
    )
