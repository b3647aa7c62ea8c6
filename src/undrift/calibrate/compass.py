"""Calibrate the magnetometer, and keep that only if it steadies the heading on held-out data."""

from collections.abc import Callable, Sequence

import numpy as np

from undrift.calibrate.drift import Drifts
from undrift.calibrate.evidence.field import (
    Segments,
    fit_magnetometer,
    heading_error,
    points_up,
    segments,
)
from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.selection import Partition, Selection
from undrift.core.axes import IDENTITY, ROTATIONS
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import Calibration
from undrift.preprocess.field_check import axes_advice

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
    recording, upward = next(iter(logs)).recording, points_up(Segments.joined(pieces), whole)
    axes = ROTATIONS[np.sum(ROTATIONS * whole.matrix.T, axis=(1, 2)).argmax()]
    if (axes != IDENTITY).any() and (
        recording.latitude is None or upward != (recording.latitude < 0)
    ):
        advice = axes_advice(recording, -axes if upward else axes)
        calibration = calibration.but(advice=(*calibration.advice, advice[0].upper() + advice[1:]))
        if upward or recording.latitude is not None:  # likely a mirror, which turns north to south
            return calibration
    if len(pieces) == 1:
        pieces = [pieces[0][k : k + 1] for k in range(len(pieces[0]))]
    folds = [
        Partition(
            [x for n, x in enumerate(pieces) if n % FOLDS != k], pieces[k::FOLDS], calibration
        )
        for k in range(min(FOLDS, len(pieces)))
    ]
    selection = Selection(Partition(pieces, [], calibration), folds)

    def fitted(fold: Partition[Segments]) -> Partition[Segments]:
        found = fit_magnetometer(Segments.joined(fold.training)) if fold.held_out else whole
        return fold.but(calibration.but(model=calibration.model.but(magnetometer=found)))

    selection.select_best({"magnetometer": fitted}, _heading_errors, "heading")
    return selection.calibration


def _heading_errors(fold: Partition[Segments]) -> Drifts:
    model = fold.calibration.model.magnetometer
    return {"heading": np.array([heading_error(piece, model) for piece in fold.held_out])}
