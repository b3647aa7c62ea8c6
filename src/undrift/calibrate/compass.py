"""Calibrate the magnetometer, and keep that only if it steadies the heading on held-out data."""

from collections.abc import Callable, Sequence

import numpy as np

from undrift.calibrate.evidence.field import Segments, fit_magnetometer, heading_error, segments
from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.trials import compare
from undrift.core.model.calibration import Calibration
from undrift.core.recording.logs import ImuLog

SEGMENT_LENGTHS = (20.0, 5.0)
"""Seconds. Long ones see slow turns, and a calibrated gyro hardly drifts in them. Short ones let
a short log be split."""
FOLDS = 5
ADVICE = (
    "Turn the sensor through many attitudes for a minute, away from iron, to calibrate its "
    "magnetometer."
)


def with_magnetometer(
    calibration: Calibration, surveys: Sequence[Survey], correct: Callable[[int, ImuLog], ImuLog]
) -> Calibration:
    """`correct` rids the log of the survey with this index of its errors, turn-on bias included."""
    logs = {
        s: correct(k, s.recording.imu)
        for k, s in enumerate(surveys)
        if s.recording.imu.mag is not None
    }
    if not logs:
        return calibration
    for seconds in SEGMENT_LENGTHS:
        found = (segments(log, s.usable[s.grid.index], seconds) for s, log in logs.items())
        pieces = [piece for piece in found if piece]
        if sum(map(len, pieces)) > FOLDS:
            break
    whole = fit_magnetometer(Segments.joined(pieces)) if pieces else None
    if whole is None:
        return calibration.but(advice=(*calibration.advice, ADVICE))
    if len(pieces) == 1:
        pieces = [pieces[0][k : k + 1] for k in range(len(pieces[0]))]
    errors = []
    for fold in range(min(FOLDS, len(pieces))):
        others = [piece for k, piece in enumerate(pieces) if k % FOLDS != fold]
        model = fit_magnetometer(Segments.joined(others))
        errors += [(heading_error(p, model), heading_error(p, None)) for p in pieces[fold::FOLDS]]
    with_it, without = np.transpose(errors)
    trial = compare("magnetometer", "heading", with_it, without, supported=False)
    return calibration.but(
        model=calibration.model.but(magnetometer=whole if trial.kept else None),
        trials=(*calibration.trials, trial),
    )
