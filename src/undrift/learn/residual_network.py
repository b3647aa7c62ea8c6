"""Train the network on each fold, judge it on what was left out, and keep it where it wins."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.folds import Fold, score
from undrift.calibrate.solver.posterior import Solution
from undrift.core.arrays import Floats, Mask
from undrift.core.model.calibration import Curve
from undrift.core.model.network import Network
from undrift.core.progress import Progress
from undrift.learn.checkpoint import Checkpoint
from undrift.learn.dataset import build_dataset
from undrift.learn.loop import find_device
from undrift.learn.settings import Training
from undrift.learn.training import Snapshot, train

MARGIN = 0.05
"""To be kept, the network must lower the held-out error by this share, and raise it by as much
in no fold. The margin covers the luck in choosing the best of several stopping points."""


@dataclass(frozen=True, eq=False)
class Outcome:
    network: Network | None
    kept: Mask
    shares: Floats
    """(triads,) the held-out error at the chosen stop, over that with no network."""
    curves: list[Curve]
    steps: int


class NetworkFit:
    def __init__(
        self,
        settings: Training,
        seed: int,
        device: str,
        pretraining: int,
        checkpoint: Path | None,
        progress: Progress,
    ) -> None:
        self._settings, self._seed, self._progress = settings, seed, progress
        self._pretraining = pretraining
        self._device = find_device(device)
        self._checkpoint = Checkpoint(checkpoint)

    def __call__(self, surveys: list[Survey], solution: Solution, folds: list[Fold]) -> Outcome:
        stops, steps = self._settings.stops, self._settings.steps
        folds = folds[-self._settings.folds :]
        task = "Validating the network"
        before, after, losses = [], [], []
        for n, fold in enumerate(folds):
            snapshots = self._train(
                fold.training, fold.solution, steps, task, n * steps, len(folds) * steps
            )
            before.append(fold.errors())
            after.append([fold.errors(network=s.network) for s in snapshots])
            losses.append([s.loss for s in snapshots])

        # (stops, triads): over all folds together, and in the worst of them.
        baseline = score(np.sum(before, axis=0))
        share = np.array([score(errors) for errors in np.sum(after, axis=0)]) / baseline
        worst = np.max(
            [[score(e) / score(b) for e in a] for a, b in zip(after, before, strict=True)], axis=0
        )
        wins = (share < 1 - MARGIN) & (worst < 1 + MARGIN)
        best = int(np.argmin((np.where(wins, share, 1) if wins.any() else share).prod(axis=1)))

        network = None
        if wins[best].any():
            until = stops[best]
            *_, last = self._train(surveys, solution, until, "Training on all data", 0, until)
            network = last.network.but(bound=last.network.bound * np.repeat(wins[best], 3))
        self._checkpoint.discard()
        curves = [
            Curve(steps=tuple(stops), training=tuple(loss), held_out=tuple(held_out))
            for loss, held_out in zip(np.mean(losses, axis=0).T, share.T, strict=True)
        ]
        return Outcome(network, wins[best], share[best], curves, stops[best])

    def _train(
        self,
        surveys: list[Survey],
        solution: Solution,
        until: int,
        task: str,
        done: int,
        total: int,
    ) -> list[Snapshot]:
        return train(
            build_dataset(surveys, solution, self._pretraining),
            self._settings,
            until,
            self._seed,
            self._device,
            self._checkpoint,
            lambda step: self._progress(task, done + step, total),
        )
