"""The default way to train: on streams that carry their state, against all the evidence."""

from typing import Any

import numpy as np
import torch

from undrift.core.arrays import Floats
from undrift.core.model.network import Network
from undrift.learn.batches import Batch, next_batch
from undrift.learn.dataset import Dataset
from undrift.learn.model import ResidualLstm, Weights, to_network
from undrift.learn.settings import Training

WARM_UP = 20  # steps
AVERAGING = 0.98  # the weights that ship are a moving average, which a constant rate needs
HUBER = 2.0  # sigmas
OUTPUT_PENALTY = 0.05  # pulls towards no correction wherever the evidence is silent


def _huber(r: Floats) -> Floats:
    return np.where(np.abs(r) < HUBER, r * r, HUBER * (2 * np.abs(r) - HUBER))


class StreamTrainer:
    def __init__(self, data: Dataset, settings: Training, seed: int, device: torch.device) -> None:
        self.data, self.settings, self.seed, self.device = data, settings, seed, device
        rng = np.random.default_rng([seed, 0])
        self.model = ResidualLstm(data.x.shape[1], settings.hidden, settings.layers, rng).to(device)
        self.average = {name: w.clone() for name, w in self.model.state_dict().items()}
        self.nuisance = torch.zeros(data.nuisance.shape[1], device=device, requires_grad=True)
        groups: list[dict[str, Any]] = [
            {"params": [w for w in self.model.parameters() if w.ndim > 1]},
            {"params": [w for w in self.model.parameters() if w.ndim == 1], "weight_decay": 0},
            {"params": [self.nuisance], "weight_decay": 0},
        ]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=settings.weight_decay)
        self.cursors = np.full(settings.streams, -1)
        self.memory = torch.zeros(
            2, settings.layers, settings.streams, settings.hidden, device=device
        )

    def step(self, step: int, before: int) -> Floats:
        if step == 1:
            self.cursors[:] = -1
        pretraining, step = step < 1, step + before
        # Each step draws from its own stream of numbers, so a resumed run needs no RNG state.
        batch = next_batch(
            self.data, self.cursors, np.random.default_rng([self.seed, step]), pretraining
        )
        self.memory[:, :, torch.from_numpy(batch.fresh)] = 0
        x = torch.tensor(batch.x, dtype=torch.float32, device=self.device)
        y, memory = self.model(x, self.memory)
        self.memory = memory.detach().clone()

        unknowns = torch.cat([y.flatten(), self.nuisance])
        losses, gradient = _loss(batch, unknowns.detach().cpu().double().numpy())
        self.optimiser.zero_grad()
        surrogate = unknowns @ torch.from_numpy(gradient).to(unknowns)
        used = self.model.lstm.get_parameter("weight_ih_l0").norm(dim=0).sum()
        (surrogate + OUTPUT_PENALTY * y.square().mean() + self.settings.sparsity * used).backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        rate = self.settings.learning_rate * min(1, step / WARM_UP)
        for group, factor in zip(self.optimiser.param_groups, (1, 1, 5), strict=True):
            group["lr"] = rate * factor
        self.optimiser.step()
        for name, weights in self.model.state_dict().items():
            self.average[name].lerp_(weights, max(1 - AVERAGING, 4 / (step + 3)))
        return losses

    def weights(self) -> Weights:
        return {name: w.clone() for name, w in self.average.items()}

    def network(self, weights: Weights) -> Network:
        return to_network(weights, self.data.inputs, self.data.bound)

    def state(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "average": self.average,
            "nuisance": self.nuisance.detach(),
            "optimiser": self.optimiser.state_dict(),
            "cursors": self.cursors.tolist(),
            "memory": self.memory,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.average = {name: w.to(self.device) for name, w in state["average"].items()}
        self.nuisance.detach().copy_(state["nuisance"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.cursors = np.array(state["cursors"])
        self.memory = state["memory"].to(self.device)


def _loss(batch: Batch, unknowns: Floats) -> tuple[Floats, Floats]:
    """The losses, and their gradient. The evidence is sparse and linear, so SciPy does both."""
    weight = batch.weight / np.maximum(batch.weight.sum(axis=0), 1e-12)
    residual = batch.values - batch.operator @ unknowns
    slope = 2 * np.clip(residual, -HUBER, HUBER) * weight.sum(axis=1)
    return np.array([_huber(residual), _huber(batch.values)]) @ weight, -(batch.operator.T @ slope)
