"""Train the residual network on each fold and on everything, and stop where it does best."""

from dataclasses import dataclass

import numpy as np

from undrift.calibrate.drift import DriftMeter
from undrift.calibrate.folds import Fold, score
from undrift.chain.networks.network import NetworkRunner
from undrift.core.arrays import TRIADS, Floats, Triad
from undrift.core.model.calibration import Curve
from undrift.core.model.network import Network
from undrift.learn.loop import Trainer
from undrift.learn.residual.dataset import Dataset, block_signals, build_dataset
from undrift.learn.residual.published import Published
from undrift.learn.residual.streaming import Streaming
from undrift.learn.settings import Training

PATIENCE = 0.25
"""The share of all the steps after which training ends, if none of them has done better."""

PROBE, LEAST_LEARNED = (65, 100), 0.05
"""Between these steps, a network must explain this share of its own training data's RMS error.
One that does not has nothing to learn, and is not trained on the folds."""

PROBING, TASK = "Probing the residuals", "Training the residual network"


@dataclass(frozen=True, eq=False)
class Trained:
    networks: list[Network]
    """One for each fold, and then the one that saw everything; or none."""
    steps: int
    curves: dict[Triad, Curve]
    shares: Floats
    """(triads,) the held-out error at that stop, over the error with no network."""


def train_residual(
    folds: list[Fold], whole: Fold, pretraining: int, settings: Training, trainer: Trainer
) -> Trained:
    """The first `pretraining` recordings of each fold are for that."""
    recipe = Published if settings.recipe == "published" else Streaming
    first = 1 - settings.pretraining_steps * bool(pretraining)

    def dataset(fold: Fold) -> Dataset:
        model, turn_on = fold.calibration.model, fold.solution.turn_on
        return build_dataset(fold.training, model, turn_on, pretraining)

    everything = dataset(whole)
    if recipe is Streaming and settings.steps > PROBE[1]:
        probe = Streaming(everything, settings, trainer.seed)
        before, after = (w["totals"] for [w] in trainer.train(PROBING, [probe], PROBE, first))
        with_it, without = (after - before).clamp(min=1e-12)
        if (with_it / without).min() > (1 - LEAST_LEARNED) ** 2:
            return Trained([], 0, {}, np.ones(2))
    tasks = [recipe(x, settings, trainer.seed) for x in (*map(dataset, folds), everything)]
    held_out = [_HeldOut(fold) for fold in folds]
    baseline = score(np.sum([each.errors(None) for each in held_out], axis=0))

    stops, networks, shares, totals = settings.stops, [], [], [np.zeros((2, 2))]
    for weights in trainer.train(TASK, tasks, stops, first):
        networks.append([task.network(w) for task, w in zip(tasks, weights, strict=True)])
        errors = [each.errors(n) for each, n in zip(held_out, networks[-1], strict=False)]
        shares.append(score(np.sum(errors, axis=0)) / baseline)
        totals.append(np.sum([w["totals"].numpy() for w in weights], axis=0))
        best = int(np.argmin(np.minimum(shares, 1).prod(axis=1)))
        waited = stops[len(shares) - 1] - stops[best]
        if waited > PATIENCE * settings.steps:
            break
    trainer.progress(TASK, stops[-1] + 1 - first, stops[-1] + 1 - first)
    with_it, without = np.maximum(np.diff(totals, axis=0), 1e-12).transpose(1, 2, 0)
    curves = {
        triad: Curve(steps=tuple(stops[: len(shares)]), training=tuple(a), held_out=tuple(b))
        for triad, a, b in zip(
            TRIADS, np.sqrt(with_it / without), np.transpose(shares), strict=True
        )
    }
    return Trained(networks[best], stops[best], curves, shares[best])


class _HeldOut:
    """A fold's residuals on block means, which costs far less than running the chain. Zeroing the
    gyro at each rest stands in for the tracker, so the network gets no credit for its work."""

    def __init__(self, fold: Fold) -> None:
        self._fold, meters = fold, fold.split.held_out
        self._signals = {m: block_signals(m.survey, fold.calibration.model) for m in meters}
        self._means = {m: m.corrected(fold.calibration.model) for m in meters}

    def errors(self, network: Network | None) -> Floats:
        squares = [
            meter.squares(self._corrected(meter, network), np.logical_or.reduce(pieces))
            for meter, pieces in self._fold.split.held_out.items()
        ]
        return np.sum(squares, axis=0)

    def _corrected(self, meter: DriftMeter, network: Network | None) -> Floats:
        means, calibration = np.array(self._means[meter]), self._fold.calibration
        if network:
            means[1:] -= NetworkRunner(network)(self._signals[meter][:-1])
        tracked = calibration.rest.enabled and not calibration.sees_earth
        return meter.zeroed(means) if tracked else means
