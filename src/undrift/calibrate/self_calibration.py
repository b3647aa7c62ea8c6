"""A calibration for one log, from that log alone."""

from dataclasses import replace

import numpy as np

from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.folds import Fold, Split
from undrift.calibrate.solver.gauss_newton import ClassicalFit
from undrift.calibrate.solver.ordinary_motion import regression
from undrift.calibrate.tracker import platform
from undrift.calibrate.tracker.tracker_tuning import POOR_TILT
from undrift.chain.two_filter import disagreement
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import UndriftError
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import Calibration, uncalibrated
from undrift.core.model.sensor import SensorModel
from undrift.core.recording.recording import Recording
from undrift.core.series import block_period, busiest
from undrift.metrics.open_loop import rms
from undrift.parallel.threads import one_thread

LONGEST = 600.0  # s: more adds time, and little precision
MARGIN = 1.25  # by which a step must cut the disagreement
LARGE_ERROR = np.radians(0.3)  # of disagreement, past twice that of the unconstrained fit
UNSEEN_SHARE = 0.1  # of the tilt by an accelerometer's bias, which both filters would share
MOST_REFITS = 3


@one_thread()
def self_calibrated(log: ImuLog) -> Calibration:
    """The candidate whose forward and backward filters agree best, which may be no calibration.

    The usual fit keeps only what is beyond doubt, and one log may leave a large error in doubt.
    The unconstrained estimate finds that, but also fits the motion, so it must gain far more.
    """
    prior = uncalibrated(block_period(log.step))
    log = replace(log.between(*busiest(log.t, log.gyro, LONGEST)), temp=None)

    def error(calibration: Calibration) -> float:
        return rms(disagreement(calibration, log)[1])

    try:
        fit = _fit(log, prior)
        s, fold = fit.surveys[0], Fold.of(Split(fit.surveys, {}, fit.whole))
        errors = [error(prior), error(free := prior.but(model=fit.model(0)))]
        # A refit centres the priors anew, so it is only for errors that they held back.
        while POOR_TILT < errors[-1] < errors[-2] / MARGIN and len(errors) < MOST_REFITS + 2:
            free = prior.but(model=_chained(free.model, _fit(free.model.correct(log), prior)))
            errors.append(error(free))
    except UndriftError:  # too short, or nothing is observable
        return prior
    if s.motion is None:  # a rest may be a steady turn, which the tracker judges better
        return prior
    model = fold.solution.model.with_offset(fold.solution.turn_on[0])
    usual = [prior.but(model=model, rest=fold.calibration.rest, tracker=fold.calibration.tracker)]
    if found := regression(s, fit.layout, model):
        lead, motion = platform.from_motion({s: found}, model)
        usual.append(usual[0].but(tracker=usual[0].tracker.but(accel_lead=lead, motion=motion)))
    scores = [errors[0], 2 * errors[-1] + LARGE_ERROR, *(MARGIN * error(c) for c in usual)]
    candidates = [prior, free, *usual]
    tilts = [np.linalg.norm(c.model.accel_bias) / STANDARD_GRAVITY for c in candidates]
    return candidates[np.argmin(scores + UNSEEN_SHARE * np.array(tilts))]


def _fit(log: ImuLog, prior: Calibration) -> ClassicalFit:
    return ClassicalFit([survey(Recording("the log", log), prior.block_s)], free_scales=True)


def _chained(first: SensorModel, fit: ClassicalFit) -> SensorModel:
    """With the errors that a fit found in its output."""
    left = fit.model(0)
    return first.with_offset(first.matrix @ left.bias).but(
        gyro_matrix=first.gyro_matrix @ left.gyro_matrix,
        accel_matrix=first.accel_matrix @ left.accel_matrix,
    )
