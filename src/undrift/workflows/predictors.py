"""Add the bias predictor and the motion network to a calibration."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.selection import Partition
from undrift.core.errors import UndriftError, needs_extra
from undrift.core.model.calibration import Calibration
from undrift.core.progress import Progress, silent
from undrift.core.recording.recording import Recording
from undrift.learn.metrics import navigation_metrics
from undrift.parallel.threads import one_thread
from undrift.workflows.fuse import fuse
from undrift.workflows.inputs import Input, as_recordings
from undrift.workflows.navigate import dead_reckon

FOLDS = 3
SHORTEST = 45.0  # s


def usable_flights(recordings: Sequence[Recording]) -> list[Recording]:
    """Those with a reference that is long enough to try a blackout on. It takes two."""
    found = [r for r in recordings if r.reference and np.ptp(r.reference.t) >= SHORTEST]
    if len(found := [r for r in found if r.imu.duration >= SHORTEST]) < 2:
        raise UndriftError(
            f"--bias-predictor needs two or more recordings, each with a reference of "
            f"{SHORTEST:g} s or more. The output of `navigate --smooth` will serve as one."
        )
    return found


@one_thread()
def fit_predictors(
    calibration: Calibration,
    recordings: Input | Sequence[Input],
    *,
    recipe: str = "seq2seq",
    velocity: bool = True,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = silent,
    **reading: Any,
) -> Calibration:
    """The calibration with both parts, trained on what its chain leaves in these flights.

    `recipe` is `seq2seq`; or its baselines, `free-running` with no teacher forcing, and `lstm`.
    Without `velocity`, any motion network that it has stays as it is.
    """
    recordings = as_recordings(recordings, calibration, reading)
    with needs_extra("learn"):  # torch is slow to import
        from undrift.learn.bias import RECIPES
        from undrift.learn.loop import Trainer
        from undrift.learn.networks import with_predictors

    if recipe not in RECIPES:
        raise UndriftError(f"the recipe must be one of {', '.join(RECIPES)}")
    trainer = Trainer(seed, device, progress=progress)
    surveys = [survey(r, calibration.block_s) for r in usable_flights(recordings)]
    *folds, whole = (
        Partition([s for s in surveys if s not in held_out], held_out, calibration)
        for held_out in (*(surveys[k::FOLDS] for k in range(min(FOLDS, len(surveys)))), [])
    )
    metrics = navigation_metrics(folds, fuse, dead_reckon)
    return with_predictors(whole, folds, metrics, recipe, velocity, trainer)
