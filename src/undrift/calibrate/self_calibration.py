"""A calibration for one log, from that log alone."""

import numpy as np

from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.folds import Fold, Split
from undrift.calibrate.solver.gauss_newton import ClassicalFit
from undrift.calibrate.solver.ordinary_motion import regression
from undrift.calibrate.tracker import platform
from undrift.chain.two_filter import disagreement
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import Calibration, uncalibrated
from undrift.core.recording.logs import ImuLog, Recording
from undrift.core.series import block_period
from undrift.metrics.open_loop import rms
from undrift.parallel.threads import one_thread

LONGEST = 600.0  # s: more adds time, and little precision
MARGIN = 1.25  # by which a calibration must cut the disagreement
LARGE_ERROR = np.radians(0.3)  # of disagreement, past twice that of the unconstrained fit


@one_thread()
def self_calibrated(log: ImuLog) -> Calibration:
    """The candidate whose forward and backward filters agree best, which may be no calibration.

    The usual fit keeps only what is beyond doubt, and one log may leave a large error in doubt.
    The unconstrained estimate finds that, but also fits the motion, so it must gain far more.
    """
    prior, log = uncalibrated(block_period(log.step)), _most_turning(log)
    try:
        s = survey(Recording("the log", log), prior.block_s)
        fit = ClassicalFit([s], free_scales=True)
        fold = Fold.of(Split([s], {}, fit.whole))
    except UndriftError:  # too short, or nothing is observable
        return prior
    if s.motion is None:  # a rest may be a steady turn, which the tracker judges better
        return prior
    model = fold.solution.model.with_offset(fold.solution.turn_on[0])
    usual = prior.but(model=model, rest=fold.calibration.rest, tracker=fold.calibration.tracker)
    candidates = [
        (prior, 1, 0),
        (usual, MARGIN, 0),
        (prior.but(model=fit.model(0)), 2, LARGE_ERROR),
    ]
    if found := regression(s, fit.layout, model):
        lead, motion = platform.from_motion({s: found}, model)
        tuning = usual.tracker.but(accel_lead=lead, motion=motion)
        candidates.append((usual.but(tracker=tuning), MARGIN, 0))
    return min(candidates, key=lambda c: c[1] * rms(disagreement(c[0], log)[1]) + c[2])[0]


def _most_turning(log: ImuLog) -> ImuLog:
    if log.duration <= LONGEST:
        return log
    turned = np.cumsum(np.abs(log.gyro - log.gyro.mean(axis=0)).sum(axis=1))
    n = int(np.searchsorted(log.t, log.t[0] + LONGEST))
    start = log.t[np.argmax(turned[n:] - turned[:-n])]
    return log.between(start, start + LONGEST)
