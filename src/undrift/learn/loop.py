"""The one training loop. A `Task` is a network with its data and its loss."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from undrift.core.errors import UndriftError
from undrift.core.progress import Progress, silent
from undrift.io.files import atomic
from undrift.learn.model import Weights

LARGEST_GRADIENT = 1.0


class Checkpoint:
    """States by a key that names their data and settings. With no path, nothing is kept."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._earlier: dict[str, Any] = {}
        self._states: dict[str, Any] = {}
        if path is not None and path.exists():
            # It only saves time, so any damage means starting again.
            with suppress(Exception):
                self._earlier = dict(torch.load(path, map_location="cpu", weights_only=True))

    def get(self, key: str) -> Any:
        if key in self._earlier:
            self._states[key] = self._earlier[key]
        return self._earlier.get(key)

    def put(self, key: str, state: Any) -> None:
        if self._path is not None:
            self._states[key] = state
            with atomic(self._path) as temporary, temporary.open("wb") as file:
                torch.save(self._states, file)

    def discard(self) -> None:
        if self._path is not None:
            self._path.unlink(missing_ok=True)


class Task(nn.Module):
    """Whatever changes in training is a parameter or a buffer, so a checkpoint holds it."""

    weight_decay = 0.0
    """Of matrices. Biases and nuisance parameters have none."""
    averaging = 0.0
    """The memory of a moving average of the weights, which is then kept in their place."""
    stride = 10
    """Steps between two reports of progress."""

    def __init__(self, *identity: Any) -> None:
        """From the arrays and settings that decide the result."""
        super().__init__()
        self.identity = hashlib.sha256(type(self).__name__.encode())
        for x in identity:
            self.identity.update(x.tobytes() if isinstance(x, np.ndarray) else repr(x).encode())

    def rate(self, step: int) -> float:
        raise NotImplementedError

    def losses(self, step: int, rng: np.random.Generator) -> Iterator[Tensor]:
        """That of each batch in a step. Steps up to zero are pre-training."""
        raise NotImplementedError

    def tensor(self, x: np.ndarray) -> Tensor:
        return torch.tensor(x, dtype=torch.float32, device=next(self.parameters()).device)


def one_cycle(done: float, first: float, peak: float, last: float, warm_up: float) -> float:
    """A learning rate that rises in a line over a share of training, and falls as a cosine."""
    if done < warm_up:
        return first + (peak - first) * done / warm_up
    return float(last + (peak - last) * (1 + np.cos(np.pi * (done - warm_up) / (1 - warm_up))) / 2)


class _Run:
    def __init__(self, task: Task, seed: int, first: int) -> None:
        self.task, self._seed, self._first = task, seed, first
        groups: list[dict[str, Any]] = [
            {"params": [w for w in task.parameters() if w.ndim == 2]},
            {"params": [w for w in task.parameters() if w.ndim != 2], "weight_decay": 0},
        ]
        self._optimiser = torch.optim.AdamW(groups, weight_decay=task.weight_decay, fused=True)
        self._parameters = dict(task.named_parameters())
        self._average = {name: w.detach().clone() for name, w in self._parameters.items()}

    def advance(self, steps: range) -> None:
        task = self.task
        torch.set_flush_denormal(True)  # in this thread: fading gradients would slow it down
        for step in steps:
            for group in self._optimiser.param_groups:
                group["lr"] = task.rate(step)
            # Each step has its own random numbers, so a resumed run needs no generator's state.
            done = step - self._first
            for loss in task.losses(step, np.random.default_rng([self._seed, done + 1])):
                self._optimiser.zero_grad()
                torch.autograd.backward(loss)
                nn.utils.clip_grad_norm_(self._parameters.values(), LARGEST_GRADIENT)
                self._optimiser.step()
            share = max(1 - task.averaging, 4 / (done + 4))
            for name, weights in self._parameters.items():
                self._average[name].lerp_(weights.detach(), share)

    def weights(self) -> Weights:
        return {k: w.cpu().clone() for k, w in (self.task.state_dict() | self._average).items()}

    def state(self) -> list[Any]:
        return [self.task.state_dict(), self._optimiser.state_dict(), self._average]

    def restore(self, state: list[Any]) -> None:
        self.task.load_state_dict(state[0])
        self._optimiser.load_state_dict(state[1])
        for name, weights in state[2].items():
            self._average[name].copy_(weights)


class Trainer:
    """Trains tasks side by side, each on one thread, so the number of cores changes no result."""

    def __init__(
        self,
        seed: int = 0,
        device: str = "cpu",
        checkpoint: Path | None = None,
        progress: Progress = silent,
    ) -> None:
        self.seed, self.progress = seed, progress
        self.checkpoint, self._device = Checkpoint(checkpoint), find_device(device)

    def train(
        self, name: str, tasks: Sequence[Task], stops: Sequence[int], first: int = 1
    ) -> Iterator[list[Weights]]:
        """The tasks' weights at each stop, for as long as the caller asks for them."""
        runs = [_Run(task.to(self._device), self.seed, first) for task in tasks]
        key = repr([self.seed, first, list(stops), [t.identity.hexdigest() for t in tasks]])
        history: list[list[Weights]] = []
        if saved := self.checkpoint.get(key):
            history = saved["history"]
            for run, state in zip(runs, saved["runs"], strict=True):
                run.restore(state)
        yield from history
        step = stops[len(history) - 1] + 1 if history else first
        for stop in stops[len(history) :]:
            with _repeatable(), ThreadPoolExecutor(min(len(runs), os.cpu_count() or 1)) as pool:
                while step <= stop:
                    steps = range(step, min(step + tasks[0].stride, stop + 1))
                    list(pool.map(partial(_Run.advance, steps=steps), runs))
                    step = steps.stop
                    self.progress(name, step - first, stops[-1] + 1 - first)
            history.append([run.weights() for run in runs])
            self.checkpoint.put(key, {"history": history, "runs": [run.state() for run in runs]})
            yield history[-1]

    def trained(self, name: str, tasks: Sequence[Task], steps: int) -> list[Weights]:
        """Their weights at the end."""
        return next(self.train(name, tasks, [steps]))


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
    """These networks gain nothing from more threads each, and their number changes rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_num_threads(threads)
