"""Add the saturation network to a calibration, from logs of a foot whose gyro clips."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from undrift.calibrate.drift import Drifts
from undrift.calibrate.selection import Metric, Partition
from undrift.calibrate.tracker.tilt import TILT
from undrift.chain.monitors.screen import screened
from undrift.chain.networks.saturation_network import OPENS
from undrift.chain.status import Status
from undrift.chain.two_filter import disagreement
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import Calibration, Use
from undrift.core.recording.recording import Recording
from undrift.core.series import nearest, runs
from undrift.learn.settings import SATURATION_HIDDEN, Training
from undrift.learn.uses import Uses
from undrift.metrics.open_loop import rms
from undrift.metrics.trajectory_error import trajectory_error
from undrift.navigation.foot.stance import is_on_foot
from undrift.workflows.fuse import fuse

if TYPE_CHECKING:
    from undrift.learn.loop import Trainer

FOLDS = 3
FEWEST_SPANS = 10  # that are clipped, in a log that a trial is to count
SHORTEST_PIECE = 10.0  # s


def clipped_feet(recordings: Sequence[Recording]) -> list[Recording]:
    """The logs of a foot, in pieces if they are few; or none, unless every fold can have one that
    clips."""
    feet = [r for r in recordings if r.imu.duration > SHORTEST_PIECE and is_on_foot(r.imu)]
    if not any((screened(r.imu) & Status.CLIPPED).any() for r in feet):
        return []
    limit = _limit(feet)
    if sum(_clips(r, limit) for r in feet) < FOLDS:
        feet = [piece for r in feet for piece in _pieces(r) if is_on_foot(piece.imu)]
    # Those that clip come first, so that the folds share them evenly.
    feet.sort(key=lambda r: not _clips(r, limit))
    return feet if len(feet) >= FOLDS and _clips(feet[FOLDS - 1], limit) else []


def _limit(feet: Sequence[Recording]) -> float:
    """rad/s: the end of the gyro's range."""
    return max(float(np.abs(r.imu.gyro).max()) for r in feet)


def _clips(recording: Recording, limit: float) -> bool:
    return len(runs(np.abs(recording.imu.gyro).max(axis=1) > OPENS * limit)) >= FEWEST_SPANS


def _pieces(recording: Recording) -> list[Recording]:
    log = recording.imu
    count = min(int(log.duration / SHORTEST_PIECE), 2 * FOLDS)
    edges = np.linspace(log.t[0], log.t[-1], count + 1)
    return [replace(recording, imu=log.between(*span)) for span in pairwise(edges)]


def with_saturation_network(
    calibration: Calibration, feet: list[Recording], settings: Training, trainer: "Trainer"
) -> Calibration:
    """For the uses in which it wins against a spline across each clipped span. The stages before it
    have seen what is held out, which favours going without."""
    from undrift.learn.saturation import Saturation, Strides  # torch is slow to import

    limit = _limit(feet)
    strides = {r: Strides.of(r, fuse(r).bias[-1, :3]) for r in feet}
    *folds, whole = every = [
        Partition(
            [r for r in feet if r not in held_out],
            [r for r in held_out if _clips(r, limit)],
            calibration,
        )
        for held_out in (*(feet[k::FOLDS] for k in range(FOLDS)), [])
    ]
    size = SATURATION_HIDDEN, settings.saturation_steps
    tasks = [
        Saturation([strides[r] for r in f.training], limit, *size, trainer.seed) for f in every
    ]
    weights = trainer.trained("Training the saturation network", tasks, settings.saturation_steps)
    metrics: dict[Use, Metric[Partition[Recording]]] = {"dead reckoning": _track, "attitude": _tilt}
    uses = Uses(whole, folds, metrics, trainer.progress)
    uses.add("saturation", [task.network(w) for task, w in zip(tasks, weights, strict=True)])
    found = uses.calibration.but(trials=(*calibration.trials, *uses.trials))
    return found if found.uses_of("saturation") else found.but(saturation_network=None)


def _track(fold: Partition[Recording]) -> Drifts:
    """The speed that a stride leaves as the foot lands, and the error against any reference."""
    found = np.full((2, len(fold.held_out)), np.nan)
    for n, recording in enumerate(fold.held_out):
        run = fuse(recording, fold.calibration)
        path = run.trajectory
        assert run.footprints is not None and path.velocity is not None
        landing = nearest(path.t, run.footprints[1:, 0]) - 1
        found[0, n] = np.linalg.norm(path.velocity[landing], axis=1).mean()
        if reference := recording.reference or recording.partial_reference:
            with suppress(UndriftError):
                found[1, n] = trajectory_error(path, reference, "yaw").ate_m or np.nan
    return {"velocity": found[0], "position": found[1]}


def _tilt(fold: Partition[Recording]) -> Drifts:
    return {TILT: np.array([rms(disagreement(fold.calibration, r.imu)[1]) for r in fold.held_out])}
