"""The training loop."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError
from undrift.core.network import Network
from undrift.learn.batches import Batch, next_batch
from undrift.learn.checkpoint import Checkpoint
from undrift.learn.dataset import Dataset
from undrift.learn.model import ResidualLstm, to_network
from undrift.learn.settings import Training

WARM_UP = 20  # steps
AVERAGING = 0.98  # the weights that ship are a moving average, which a constant rate needs
HUBER = 2.0  # sigmas
OUTPUT_PENALTY = 0.05  # pulls towards no correction wherever the evidence is silent


@dataclass(frozen=True, eq=False)
class Snapshot:
    step: int
    network: Network
    loss: Floats
    """(2,) each triad's RMS training error since the last snapshot, over that with no network."""


def find_device(name: str) -> torch.device:
    """`cpu`, `cuda`, `cuda:N`, or `auto` for CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    gpus = [f"cuda:{k}" for k in range(torch.cuda.device_count())]
    devices = ["cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in devices:
        raise UndriftError(f"no device {name!r} here. Give --device {' or '.join(devices)}.")
    return torch.device(name)


@contextmanager
def _repeatable() -> Iterator[None]:
    """One thread: this network gains nothing from more, and their number changes rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_num_threads(threads)


def _huber(r: Floats) -> Floats:
    return np.where(np.abs(r) < HUBER, r * r, HUBER * (2 * np.abs(r) - HUBER))


class _Trainer:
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

    def step(self, step: int) -> Floats:
        """Returns (2, 2): each triad's loss with the network, and without."""
        # Each step draws from its own stream of numbers, so a resumed run needs no RNG state.
        batch = next_batch(self.data, self.cursors, np.random.default_rng([self.seed, step]))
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


def train(
    data: Dataset,
    settings: Training,
    until: int,
    seed: int,
    device: torch.device,
    checkpoint: Checkpoint,
    on_step: Callable[[int], None],
) -> list[Snapshot]:
    """The network at each of `settings.stops` up to the step `until`."""
    key = hashlib.sha256(
        data.x.tobytes() + data.values.tobytes() + f"{settings!r} {until} {seed}".encode()
    ).hexdigest()
    with _repeatable():
        trainer = _Trainer(data, settings, seed, device)
        history: list[tuple[int, dict[str, torch.Tensor], list[float]]] = []
        if saved := checkpoint.get(key):
            trainer.restore(saved["trainer"])
            history = saved["history"]
        losses, stops = np.full((2, 2), 1e-12), settings.stops
        for step in range(history[-1][0] + 1 if history else 1, until + 1):
            losses += trainer.step(step)
            if step in stops:
                weights = {name: w.clone() for name, w in trainer.average.items()}
                history.append((step, weights, np.sqrt(losses[0] / losses[1]).tolist()))
                checkpoint.put(key, {"trainer": trainer.state(), "history": history})
                losses[:] = 1e-12
            on_step(step)
    return [
        Snapshot(step, to_network(weights, data.inputs, data.bound), np.array(loss))
        for step, weights, loss in history
    ]
