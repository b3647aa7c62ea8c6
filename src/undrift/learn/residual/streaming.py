"""The default recipe: on streams that carry their state, against all the evidence."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from undrift.core.arrays import Floats
from undrift.core.model.network import Network
from undrift.learn.loop import Task
from undrift.learn.model import Lstm, Weights, to_network
from undrift.learn.residual.batches import Batch, next_batch
from undrift.learn.residual.dataset import Dataset
from undrift.learn.settings import Training

WARM_UP = 20  # steps
HUBER = 2.0  # sigmas
OUTPUT_PENALTY = 0.05  # pulls towards no correction wherever the evidence is silent
NUISANCE_PACE = 5.0  # they learn so much faster than the weights, which must not stand in for them


class Streaming(Task):
    averaging = 0.98  # which a constant learning rate needs
    cursors: Tensor
    state: Tensor
    totals: Tensor
    """(2, triads) the sums of the losses so far, with the network and without."""

    def __init__(self, data: Dataset, settings: Training, seed: int) -> None:
        super().__init__(data.x, data.values, data.pretraining, settings)
        self._data, self._settings, self.weight_decay = data, settings, settings.weight_decay
        rng, hidden, layers = np.random.default_rng([seed, 0]), settings.hidden, settings.layers
        self.lstm = Lstm(data.x.shape[1], hidden, 6, rng, layers)
        self.nuisance = nn.Parameter(torch.zeros(data.nuisance.shape[1]))
        self.register_buffer("cursors", torch.full([settings.streams], -1))
        self.register_buffer("state", torch.zeros(layers, 2, settings.streams, hidden))
        self.register_buffer("totals", torch.zeros(2, 2))

    def rate(self, step: int) -> float:
        done = step + self._settings.pretraining_steps * bool(self._data.pretraining)
        return self._settings.learning_rate * min(1, done / WARM_UP)

    def losses(self, step: int, rng: np.random.Generator) -> Iterator[Tensor]:
        cursors = np.full(len(self.cursors), -1) if step == 1 else self.cursors.cpu().numpy()
        batch = next_batch(self._data, cursors, rng, pretraining=step < 1)
        self.cursors.copy_(torch.from_numpy(cursors))
        y, state = self.lstm(self.tensor(batch.x), self.state * self.tensor(~batch.fresh[:, None]))
        y, self.state = torch.tanh(y), state.detach()

        unknowns = torch.cat([y.flatten(), NUISANCE_PACE * self.nuisance])
        losses, gradient = evidence_loss(batch, unknowns.detach().cpu().double().numpy())
        self.totals += self.tensor(losses) * (step > 0)
        used = self.lstm.get_parameter("layers.0.weight_ih_l0").norm(dim=0).sum()
        penalties = OUTPUT_PENALTY * y.square().mean() + self._settings.sparsity * used
        yield unknowns @ self.tensor(gradient) + penalties

    def network(self, weights: Weights) -> Network:
        return to_network(weights, self._data.inputs, self._data.bound)


def evidence_loss(batch: Batch, unknowns: Floats) -> tuple[Floats, Floats]:
    """The losses, and their gradient by the outputs and then the nuisance parameters. The evidence
    is sparse and linear, so SciPy does both."""
    weight = batch.weight / np.maximum(batch.weight.sum(axis=0), 1e-12)
    y, z = np.split(unknowns, [batch.operator.shape[1]])
    residual = batch.values - batch.operator @ y - batch.nuisance @ z
    slope = 2 * np.clip(residual, -HUBER, HUBER) * weight.sum(axis=1)
    gradient = -np.concatenate([slope @ batch.operator, slope @ batch.nuisance])
    return np.array([_huber(residual), _huber(batch.values)]) @ weight, gradient


def _huber(r: Floats) -> Floats:
    return np.where(np.abs(r) < HUBER, r * r, HUBER * (2 * np.abs(r) - HUBER))
