"""How far a calibration drifts in navigation, on recordings whose true path is known."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np

from undrift.calibrate.drift import Drifts
from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.selection import Metric, Partition
from undrift.core.errors import UndriftError
from undrift.core.logs import Trajectory
from undrift.core.model.calibration import Calibration, Use
from undrift.core.recording.recording import Recording
from undrift.core.recording.vehicle import Vehicle
from undrift.core.series import paced
from undrift.metrics.open_loop import rms
from undrift.metrics.trajectory_error import drift_through
from undrift.navigation.result import Navigation

Fuse = Callable[..., Navigation]
DeadReckon = Callable[..., Trajectory]
"""The workflows of these names, which are what a user will run."""

SETTLING, BLACKOUT = 15.0, 10.0  # s with poses before the first blackout; s without, then with
SHORTEST, LONGEST = SETTLING + BLACKOUT + 1, 120.0  # s of a piece that are used
MOST_PIECES = 12  # the longest ones, which bounds the time that the trials take
POSES = Vehicle(pose_sigma_m=0.1, pose_sigma_deg=2.0)  # once a second, as good as plain GNSS aiding
MEASURE = "position"


def navigation_metrics(
    folds: Sequence[Partition[Survey]], fuse: Fuse, dead_reckon: DeadReckon
) -> dict[Use, Metric[Partition[Survey]]]:
    """None, unless these folds hold out two or more pieces that are long enough."""
    piece_of = cache(_piece)

    def pieces(fold: Partition[Survey]) -> list[Recording]:
        found = sorted(filter(None, map(piece_of, fold.held_out)), key=lambda r: -r.imu.duration)
        return found[: max(MOST_PIECES // len(folds), 1)]

    def metric(drift: Callable[[Recording, Calibration], float], fold: Partition[Survey]) -> Drifts:
        calibration = fold.calibration.but(delay_s=0.0)  # aligning the path made up the delay
        found = np.full(len(pieces(fold)), np.nan)
        for n, piece in enumerate(pieces(fold)):
            with suppress(UndriftError):
                found[n] = drift(piece, calibration)
        return {MEASURE: found}

    if sum(len(pieces(fold)) for fold in folds) < 2:
        return {}
    return {
        "aided": partial(metric, partial(_through_blackouts, fuse)),
        "dead reckoning": partial(metric, partial(_dead_reckoned, dead_reckon)),
    }


def _piece(s: Survey) -> Recording | None:
    """The start of what is held out, with nothing but its path."""
    log, blocks = s.recording.imu, np.flatnonzero(s.usable)
    if s.track is None or not log.has_accel or not len(blocks):
        return None
    start = s.grid.edges[blocks[0]]
    stop = min(s.grid.edges[blocks[-1]], max(start, s.track.t[0]) + LONGEST)
    inside = np.flatnonzero((s.track.t > start) & (s.track.t < stop))
    if len(inside) < SHORTEST or np.ptp(s.track.t[inside]) < SHORTEST:
        return None
    path = s.track.only(inside)
    return Recording(s.recording.name, log.between(start, stop), path, s.recording.gravity)


def _through_blackouts(fuse: Fuse, piece: Recording, calibration: Calibration) -> float:
    """The RMS of the ESKF's position error after a blackout, in metres."""
    path, log = piece.reference, piece.imu
    assert path is not None
    aided = replace(piece, reference=None, pose=path.only(paced(path.t, 1.0)), vehicle=POSES)
    starts = np.arange(path.t[0] + SETTLING, path.t[-1] - BLACKOUT, 2 * BLACKOUT)
    found = fuse(aided, calibration, blackouts=[(t - log.t[0], BLACKOUT) for t in starts])
    errors = []
    for start in starts:
        with suppress(UndriftError):  # in a gap of the path
            errors.append(drift_through(found.trajectory, path, start, start + BLACKOUT)[1][-1])
    return rms(np.array(errors)) if errors else np.nan


def _dead_reckoned(dead_reckon: DeadReckon, piece: Recording, calibration: Calibration) -> float:
    """The RMS error in metres, from the true first state."""
    assert piece.reference is not None
    found = dead_reckon(piece, calibration, from_reference=True)
    return rms(drift_through(found, piece.reference, found.t[0], found.t[-1])[1])
