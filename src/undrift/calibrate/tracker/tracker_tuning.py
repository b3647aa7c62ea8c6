"""Tune the tracker to the sensor and its platform, by its inclination error on held-out data."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from undrift.calibrate.drift import Drifts
from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.folds import Fold, after_power_up
from undrift.calibrate.selection import Selection
from undrift.calibrate.tracker.accel_lead import common_lead, lead_in
from undrift.calibrate.tracker.matrix_mode import fit_mode, matrix_evidence
from undrift.chain.attitude import AttitudeFilter
from undrift.chain.tracker.motion import SMOOTH_RATE
from undrift.core.arrays import Floats
from undrift.core.model.calibration import WINDOW, Calibration
from undrift.core.model.tracker import MotionModel, TrackerModel
from undrift.core.rotations import unit
from undrift.core.series import nearest, paced
from undrift.metrics.attitude import attitude_errors
from undrift.metrics.open_loop import reference_velocity, rms
from undrift.preprocess.rests import window_statistics

MEASURE = "tilt"
LOW_SCALE_NOISE = 5e-4  # √s: for a gyro whose matrix is known well
NOISES = {"agility_noise": (0.0, 0.03, 0.1, 0.3), "scale_noise": (LOW_SCALE_NOISE, 2e-3)}  # √s
# On a motion model's sigmas, since its errors may last for any time.
ZERO_FACTORS, FITTED_FACTORS = (0.5, 1.7), (0.4, 1.0, 2.5, 6.0)
LEAST_SPEED = 0.1  # m/s: no motion model is believed more closely
RIDGE = 0.01  # rad/s and m/s²: an input that varies less gets no gain
POSE_PERIOD = 0.1  # s between the poses that are compared
_UNKNOWN = np.full((4, 1), np.nan)
LEAST_SCALE = 0.2  # or the sigma would not rise after a fault that the fit never saw
COVERAGE = 0.955  # of errors within two sigmas


def tune_tracker(selection: Selection[Fold]) -> None:
    """It takes a reference to know the true tilt. Without one, the defaults stand."""
    if not any(s.recording.reference for fold in selection.folds for s in fold.held_out):
        return
    examples = cache(_examples)

    def learned(factor: float, fold: Fold) -> Fold:
        found = [examples(s) for s in fold.training if s.recording.reference]
        return _with_motion(fit_motion(found, fold.calibration), factor, fold)

    matrices = cache(partial(matrix_evidence, model=selection.calibration.model))

    def with_mode(fold: Fold) -> Fold:
        mode = fit_mode([matrices(s) for s in fold.training], fold.calibration.model)
        return _tuned(fold, matrix_mode=mode, scale_noise=LOW_SCALE_NOISE)

    if (
        selection.calibration.rest.levelling
        and with_mode(selection.whole).calibration.tracker.matrix_mode.any()
    ):
        selection.adopt(with_mode)
        removal = partial(_tuned, **dict(TrackerModel()))
        selection.ablate("tracking the gyro's matrix", removal, after_power_up, "attitude")
    lead = cache(partial(lead_in, model=selection.calibration.model))
    if common_lead([lead(s) for s in selection.whole.training]):
        selection.adopt(lambda f: _tuned(f, accel_lead=common_lead([lead(s) for s in f.training])))
        removal = partial(_tuned, accel_lead=0.0)
        selection.ablate("accelerometer's lead", removal, tilt_and_drift, MEASURE)
    for name, values in NOISES.items():
        noises = {
            f"{name.replace('_', ' ')} of {x:g} √s": partial(_tuned, **{name: x})
            for x in values
            if x != getattr(selection.calibration.tracker, name)
        }
        selection.select_best(noises, tilt_and_drift, MEASURE)
    motions = {
        **{
            f"zero velocity, sigma times {x:g}": partial(_with_motion, MotionModel(), x)
            for x in ZERO_FACTORS
        },
        **{f"fitted velocity, sigma times {x:g}": partial(learned, x) for x in FITTED_FACTORS},
    }
    selection.select_best(motions, tilt_and_drift, MEASURE)
    selection.adopt(partial(_tuned, **sigma_scales(selection.folds)))


def sigma_scales(folds: list[Fold]) -> dict[str, float]:
    """The tracker's settings with which its sigmas cover these folds' held-out errors."""
    plain = {"tilt_sigma_floor": 0.0, "tilt_sigma_scale": 1.0, "heading_sigma_scale": 1.0}
    pieces = [x for f in folds for x in _held_out_errors(_tuned(f, **plain).abridged)]
    if not (pieces := [x for x in pieces if x is not _UNKNOWN]):
        return {}
    weights = np.concatenate([np.full(x.shape[1], 1 / x.shape[1]) for x in pieces])
    tilt, tilt_sigma, heading, heading_sigma = np.hstack(pieces)

    def covering_scale(errors: Floats, sigmas: Floats, floor: float = 0.0) -> float:
        ratios = np.sqrt(np.maximum((errors / 2) ** 2 - floor**2, 0)) / np.maximum(sigmas, 1e-9)
        scale = np.quantile(ratios, COVERAGE, weights=weights, method="inverted_cdf")
        return float(np.clip(scale, LEAST_SCALE, 20))

    # Most of the error where the filter is surest is of a kind that it does not model.
    floor = 0.7 * float(np.median(tilt[tilt_sigma <= np.quantile(tilt_sigma, 0.25)]))
    return {
        "tilt_sigma_floor": floor,
        "tilt_sigma_scale": covering_scale(tilt, tilt_sigma, floor),
        "heading_sigma_scale": covering_scale(heading, heading_sigma),
    }


def tilt_error(fold: Fold) -> Drifts:
    """A metric: the RMS inclination error."""
    return {MEASURE: np.array([rms(rows[0]) for rows in _held_out_errors(fold.abridged)])}


def tilt_and_drift(fold: Fold) -> Drifts:
    """With levelling, the tuning also moves the bias, so the open-loop error takes a third of the
    weight in a geometric mean."""
    tilt = tilt_error(fold)[MEASURE]
    if not fold.calibration.rest.levelling:
        return {MEASURE: tilt}
    return {MEASURE: np.cbrt(tilt**2 * fold.abridged.drifts()["attitude"])}


def _held_out_errors(fold: Fold) -> Iterator[Floats]:
    """For each piece, (4, poses) the inclination's error and sigma, then the heading's."""
    for meter, pieces in fold.split.held_out.items():
        s, log = meter.survey, meter.survey.recording.imu
        if (reference := s.recording.reference) is None:
            yield from [_UNKNOWN] * len(pieces)
            continue
        # The reference has been aligned to the samples, which makes up any delay.
        attitude = AttitudeFilter(fold.calibration.but(delay_s=0.0))
        found = attitude.run(log.t, log.gyro, log.accel, log.temp)
        e = attitude_errors(log.t, found.q_wb, reference.only(paced(reference.t, POSE_PERIOD)))
        sigmas = found.tilt_sigma[e.sample], found.heading_sigma[e.sample]
        rows = np.array([e.inclination, sigmas[0], np.abs(e.heading_drift), sigmas[1]])
        for piece in pieces:
            k = piece[s.grid.index[e.sample]]
            yield rows[:, k] if k.any() else _UNKNOWN


def _tuned(fold: Fold, /, **changes: Any) -> Fold:
    return fold.but(fold.calibration.but(tracker=fold.calibration.tracker.but(**changes)))


def _with_motion(motion: MotionModel, factor: float, fold: Fold) -> Fold:
    return _tuned(fold, motion=motion.but(covariance=factor**2 * motion.covariance))


def _examples(s: Survey) -> tuple[Floats, Floats, Floats]:
    """Raw block means, the body's velocity as each block closes, and the variance of the rate
    about the horizontal in each window of motion."""
    reference, means = s.recording.reference, s.grid.mean(s.recording.imu.samples)
    assert reference is not None
    velocity, known = reference_velocity(reference)
    pose = nearest(reference.t, s.grid.edges[1:])
    k = known[pose] & s.usable & (np.abs(reference.t[pose] - s.grid.edges[1:]) < s.grid.period)
    in_body = np.einsum("nji,nj->ni", reference.R_wb[pose].as_matrix(), velocity[pose])
    mean, spread = window_statistics(means)
    tilting = np.sum(spread[:, :3] ** 2 * (1 - unit(mean[:, 3:]) ** 2), axis=1)
    moving = (k & (np.linalg.norm(in_body, axis=1) > LEAST_SPEED))[::WINDOW][: len(mean)]
    return means[k], in_body[k], tilting[moving]


def regress(x: Floats, velocity: Floats) -> tuple[Floats, Floats]:
    """Ridge regression on rate and force: the (3, 7) gain of a `MotionModel`, and its velocity."""
    moments = np.cov(x.T, velocity.T)
    gain = np.linalg.solve(moments[:6, :6] + RIDGE**2 * np.eye(6), moments[:6, 6:]).T
    offset = velocity.mean(axis=0) - gain @ x.mean(axis=0)
    return np.column_stack([gain, offset]), x @ gain.T + offset


def fit_motion(found: list[tuple[Floats, Floats, Floats]], calibration: Calibration) -> MotionModel:
    if sum(len(tilting) for _, _, tilting in found) < WINDOW:
        return MotionModel()
    raw, velocity, tilting = (np.concatenate(x) for x in zip(*found, strict=True))
    gain, predicted = regress(
        (raw - calibration.model.bias) @ calibration.model.inverse.T, velocity
    )
    return MotionModel(
        gain=gain,
        covariance=np.cov((velocity - predicted).T) + LEAST_SPEED**2 * np.eye(3),
        top_speed=1.5 * np.quantile(np.linalg.norm(predicted, axis=1), 0.999),
        smooth=bool(np.median(tilting) < SMOOTH_RATE**2),
    )
