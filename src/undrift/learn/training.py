"""The training loop."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

from undrift.core.arrays import Floats
from undrift.core.model.network import Network
from undrift.learn.checkpoint import Checkpoint
from undrift.learn.dataset import Dataset
from undrift.learn.loop import repeatable
from undrift.learn.model import Weights
from undrift.learn.published import PublishedTrainer
from undrift.learn.settings import Training
from undrift.learn.streaming import StreamTrainer


@dataclass(frozen=True, eq=False)
class Snapshot:
    step: int
    network: Network
    loss: Floats
    """(2,) each triad's RMS training error since the last snapshot, over that with no network."""


class Trainer(Protocol):
    def step(self, step: int, before: int) -> Floats:
        """Returns (2, 2): each triad's loss with the network, and without. The steps up to zero,
        of which there are `before`, are pre-training."""

    def weights(self) -> Weights: ...
    def network(self, weights: Weights) -> Network: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...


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
        data.x.tobytes()
        + data.values.tobytes()
        + f"{settings!r} {until} {seed} {data.pretraining}".encode()
    ).hexdigest()
    with repeatable():
        recipe = PublishedTrainer if settings.recipe == "published" else StreamTrainer
        trainer: Trainer = recipe(data, settings, seed, device)
        before = settings.steps // 2 if data.pretraining else 0
        history: list[tuple[int, Weights, list[float]]] = []
        if saved := checkpoint.get(key):
            trainer.restore(saved["trainer"])
            history = saved["history"]
        losses, stops = np.full((2, 2), 1e-12), settings.stops
        for step in range(history[-1][0] + 1 if history else 1 - before, until + 1):
            losses += trainer.step(step, before) * (step > 0)
            if step in stops:
                history.append((step, trainer.weights(), np.sqrt(losses[0] / losses[1]).tolist()))
                checkpoint.put(key, {"trainer": trainer.state(), "history": history})
                losses[:] = 1e-12
            on_step(max(step, 0))
    return [
        Snapshot(step, trainer.network(weights), np.array(loss)) for step, weights, loss in history
    ]
