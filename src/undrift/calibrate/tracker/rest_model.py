"""Measure what the tracker needs: what stillness looks like, and how far bias varies."""

import numpy as np

from undrift.calibrate.drift import BlockMeans
from undrift.calibrate.evidence.survey import Survey, in_ordinary_use
from undrift.calibrate.guidance.advice import next_pose
from undrift.calibrate.solver.posterior import Solution
from undrift.core.arrays import Floats
from undrift.core.model.calibration import REST_GATE, WINDOW, RestModel, uncalibrated
from undrift.preprocess.rests import window_statistics

# Spreads of block means, as norms over the axes, in rad/s and m/s².
BENCH = np.array([0.003, 0.03])  # a knock on the table is allowed so much
SMOOTH_RIDE = np.array([0.008, 0.1])  # a moving car seldom shakes less
NOISE_MARGIN = 1.8  # over a noisy sensor's stillest windows, to take in nearly all of its rests

LEAST_NOISE = 1e-5  # rad/s
LEAST_WALK = 3e-5  # rad/s/√s
UNSEEN_TURN_ON = 0.005  # rad/s: a poor gyro's turn-on spread, which one power-up cannot rule out
GRAVITY_RANGE = 0.05  # m/s²: how far gravity differs over the Earth
LONGEST_READING = 10  # windows


def measure_rest_model(surveys: list[Survey], solution: Solution) -> RestModel:
    measured = [
        _measure(s, solution, turn_on) for s, turn_on in zip(surveys, solution.turn_on, strict=True)
    ]
    spreads = np.concatenate([spread for spread, _ in measured])
    prior = uncalibrated().rest
    limits, noise = np.array([prior.gyro_limit, prior.accel_limit]), prior.noise
    if len(spreads):
        least, usual = np.quantile(
            np.linalg.norm(spreads.reshape(-1, 2, 3), axis=2), [0.25, 0.9], 0
        )
        # A vehicle at rest shakes more than a bench: allow for that, short of a smooth ride.
        limits = np.maximum(np.clip(2 * usual, BENCH, SMOOTH_RIDE), NOISE_MARGIN * least)
        noise = np.maximum(np.quantile(spreads[:, :3], 0.25, axis=0), LEAST_NOISE)

    bias_squares, wander, seconds = [np.zeros(3)], np.zeros(3), 1.0
    for _, readings in measured:
        bias, variance, t = np.hsplit(readings, [3, 6])
        bias_squares += list(bias**2 - variance)
        wander += np.sum(np.diff(bias, axis=0) ** 2 - variance[1:] - variance[:-1], axis=0)
        seconds += np.diff(t, axis=0).sum()

    # The next power-up also differs from the fitted mean by the error of that mean.
    turn_on = solution.turn_on_spread[:3] ** 2 * (1 + (len(surveys) > 1) / len(surveys))
    # Motion may leave the bias about an axis in doubt, which no turn-on spread shows. Its
    # errors are far from normal, so that doubt counts at two sigmas.
    inputs = np.r_[0, 0, 0, surveys[0].recording.imu.accel.mean(axis=0), 1]
    doubt = np.einsum("j,ijik,k->i", inputs, solution.covariance[:3, :, :3], inputs)
    doubt = np.minimum(4 * doubt, prior.bias_spread**2)
    unseen = (UNSEEN_TURN_ON * (not solution.sees_earth) / len(surveys)) ** 2
    spread = np.sqrt(turn_on + unseen + doubt + np.maximum(np.mean(bias_squares, axis=0), 0))
    # In ordinary use a smooth ride can pass for a rest, and its turns for a walk.
    most = 2 * LEAST_WALK if in_ordinary_use(surveys) else np.inf
    walk = np.sqrt(np.clip(wander.mean() / seconds, LEAST_WALK**2, most**2))
    norm_errors = [
        s.gravity_errors_of(BlockMeans(s).corrected(solution.model)[:, 3:]) for s in surveys
    ]
    force_spreads = [
        next_pose(solution)[1],
        solution.turn_on_spread[3:].max(),
        np.abs(np.concatenate(norm_errors)).max(initial=0) / 2,
    ]
    return RestModel(
        gyro_limit=limits[0],
        accel_limit=limits[1],
        noise=noise,
        bias_spread=spread,
        levelling=surveys[0].recording.imu.has_accel,
        bias_walk=np.full(3, walk),
        motion_shift=1.0,
        motion_walk=2.0,
        gravity_limit=GRAVITY_RANGE + REST_GATE * np.linalg.norm(force_spreads),
    )


def _measure(s: Survey, solution: Solution, turn_on: Floats) -> tuple[Floats, Floats]:
    """The (n, 6) spreads of a recording's still windows, and (m, 7) readings of the gyro bias
    that the model leaves: its value, that value's variance, and its time."""
    blocks = BlockMeans(s)
    means = np.column_stack([blocks.corrected(solution.model.with_offset(turn_on)), blocks.t])
    spreads, readings = [np.empty((0, 6))], [np.empty((0, 7))]
    for rest in s.rests:
        k = slice(rest.first, rest.stop)
        mean, spread = window_statistics(means[k][s.usable[k]])
        spreads.append(spread[:, :6])
        for start in range(0, len(mean), LONGEST_READING):
            part = slice(start, start + LONGEST_READING)
            variance = np.mean(spread[part, :3] ** 2, axis=0) / (WINDOW * len(mean[part]))
            centre = mean[part].mean(axis=0)
            readings.append(np.array([[*centre[:3], *variance, centre[6]]]))
    return np.concatenate(spreads), np.concatenate(readings)
