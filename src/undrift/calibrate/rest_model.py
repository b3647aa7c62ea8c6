"""Measure what the rest stage needs: what stillness looks like, and how far bias strays."""

import numpy as np

from undrift.analyze.rests import ACCEL_LIMIT, GYRO_LIMIT, window_statistics
from undrift.calibrate.evidence import Survey
from undrift.calibrate.solver import Solution
from undrift.core.calibration import WINDOW, RestModel

LEAST_NOISE = 1e-5  # rad/s
LEAST_WALK = 1e-5  # rad/s/√s
WALK_WINDOWS = 10


def measure_rest_model(surveys: list[Survey], solution: Solution) -> RestModel:
    inverse = np.linalg.inv(solution.model.matrix)
    spreads, strays, walks = [], [], []
    for s, turn_on in zip(surveys, solution.turn_on, strict=True):
        means = s.grid.mean(solution.model.correct(s.recording.imu).samples) - inverse @ turn_on
        for rest in s.rests:
            blocks = slice(rest.first, rest.stop)
            mean, spread = window_statistics(means[blocks][s.usable[blocks]])
            spreads.append(spread)
            # Over ten windows white noise has averaged out, and what is left is the bias moving.
            slow = mean[: len(mean) // WALK_WINDOWS * WALK_WINDOWS, :3]
            slow = slow.reshape(-1, WALK_WINDOWS, 3).mean(axis=1)
            strays.append(slow)
            walks.append(np.diff(slow, axis=0))

    spread, stray, walk = (np.concatenate([np.empty((0, n)), *x]) for n, x in
                           ((6, spreads), (3, strays), (3, walks)))  # fmt: skip
    gyro_limit, accel_limit, noise = GYRO_LIMIT, ACCEL_LIMIT, np.full(3, GYRO_LIMIT / 10)
    if len(spread):
        usual = np.quantile(np.linalg.norm(spread.reshape(-1, 2, 3), axis=2), 0.95, axis=0)
        # A vehicle at rest shakes more than a bench: allow for that, within reason.
        gyro_limit = float(np.clip(3 * usual[0], GYRO_LIMIT / 5, GYRO_LIMIT))
        accel_limit = float(np.clip(3 * usual[1], ACCEL_LIMIT / 5, ACCEL_LIMIT))
        noise = np.maximum(np.quantile(spread[:, :3], 0.25, axis=0), LEAST_NOISE)

    seconds = WALK_WINDOWS * WINDOW * surveys[0].grid.period
    white = noise**2 / (WALK_WINDOWS * WINDOW)
    # Consecutive means of a random walk K over T seconds differ by a variance of 2 K² T / 3.
    wander = np.sum(walk**2, axis=0) / max(len(walk), 1) - 2 * white
    return RestModel(
        gyro_limit=gyro_limit,
        accel_limit=accel_limit,
        noise=noise,
        bias_spread=np.sqrt(
            solution.turn_on_spread[:3] ** 2 + np.sum(stray**2, axis=0) / max(len(stray), 1)
        ),
        bias_walk=np.sqrt(np.maximum(1.5 * wander / seconds, LEAST_WALK**2)),
    )
