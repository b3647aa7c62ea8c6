"""The tracker's error of tilt on held-out data: against a reference, or else by two filters."""

from collections.abc import Iterator

import numpy as np

from undrift.calibrate.drift import Drifts
from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.folds import Fold
from undrift.chain.attitude import AttitudeFilter
from undrift.chain.two_filter import disagreement
from undrift.core.arrays import Floats, Ints
from undrift.core.model.calibration import Calibration
from undrift.core.model.tracker import LEAST_SIGMA_SCALE
from undrift.core.series import paced
from undrift.metrics.attitude import attitude_errors
from undrift.metrics.open_loop import rms

TILT = "tilt"
POSE_PERIOD = 0.1  # s between the poses that are compared
COVERAGE = 0.955  # of errors within two sigmas


def tilt_error(fold: Fold) -> Drifts:
    """A metric: the RMS inclination error."""
    found = _held_out_errors(fold.abridged)
    return {TILT: np.array([rms(rows[0]) if rows.size else np.nan for rows in found])}


def tilt_and_drift(fold: Fold) -> Drifts:
    """The tuning also moves the bias. So where a reference shows the open-loop error, that takes
    a third of the weight in a geometric mean."""
    tilt = tilt_error(fold)[TILT]
    if not (fold.calibration.rest.levelling and all(s.recording.reference for s in fold.held_out)):
        return {TILT: tilt}
    return {TILT: np.cbrt(tilt**2 * fold.abridged.drifts()["attitude"])}


def sigma_scales(folds: list[Fold]) -> dict[str, float]:
    """The tracker's settings with which its sigmas cover the errors against a reference."""
    plain = {"tilt_sigma_floor": 0.0, "tilt_sigma_scale": 1.0, "heading_sigma_scale": 1.0}
    pieces = [x for f in folds for x in _held_out_errors(f.tuned(**plain).abridged)]
    if not (pieces := [x for x in pieces if len(x) == 4 and x.size]):
        return {}
    weights = np.concatenate([np.full(x.shape[1], 1 / x.shape[1]) for x in pieces])
    tilt, tilt_sigma, heading, heading_sigma = np.hstack(pieces)

    def covering_scale(errors: Floats, sigmas: Floats, floor: float = 0.0) -> float:
        ratios = np.sqrt(np.maximum((errors / 2) ** 2 - floor**2, 0)) / np.maximum(sigmas, 1e-9)
        scale = np.quantile(ratios, COVERAGE, weights=weights, method="inverted_cdf")
        return float(np.clip(scale, LEAST_SIGMA_SCALE, 20))

    # Most of the error where the filter is surest is of a kind that it does not model.
    floor = 0.7 * float(np.median(tilt[tilt_sigma <= np.quantile(tilt_sigma, 0.25)]))
    return {
        "tilt_sigma_floor": floor,
        "tilt_sigma_scale": covering_scale(tilt, tilt_sigma, floor),
        "heading_sigma_scale": covering_scale(heading, heading_sigma),
    }


def _held_out_errors(fold: Fold) -> Iterator[Floats]:
    """The columns of `_errors` that lie in each piece."""
    for meter, pieces in fold.split.held_out.items():
        s = meter.survey
        sample, rows = _errors(s, fold.calibration)
        yield from (rows[:, piece[s.grid.index[sample]]] for piece in pieces)


def _errors(s: Survey, calibration: Calibration) -> tuple[Ints, Floats]:
    """Samples, and for each the inclination's error. With a reference, its sigma follows, and then
    the heading's error and sigma."""
    log, reference = s.recording.imu, s.recording.reference
    if not (reference or s.motion):
        return np.zeros(0, np.int64), np.zeros((1, 0))
    if reference is None:
        sample, error = disagreement(calibration, log)
        return sample, error[None]
    # A reference has been aligned to the samples, which makes up any delay.
    found = AttitudeFilter(calibration.but(delay_s=0.0)).run(log.t, log.gyro, log.accel, log.temp)
    e = attitude_errors(log.t, found.q_wb, reference.only(paced(reference.t, POSE_PERIOD)))
    sigmas = found.tilt_sigma[e.sample], found.heading_sigma[e.sample]
    return e.sample, np.array([e.inclination, sigmas[0], np.abs(e.heading_drift), sigmas[1]])
