"""What all training shares: a device, repeatable arithmetic, and a short schedule."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from undrift.core.errors import UndriftError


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
def repeatable() -> Iterator[None]:
    """One thread: these networks gain nothing from more, and their number changes rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def seeded(rng: np.random.Generator) -> Iterator[None]:
    """For making layers, without touching the caller's random state."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        yield


def minimise(
    loss: Callable[[float], Tensor], weights: Iterable[Tensor], steps: int, decay: float
) -> None:
    """One cycle of AdamW. `loss` is given the share of the steps that are done."""
    weights = list(weights)
    optimiser = torch.optim.AdamW(weights, weight_decay=decay)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
    with repeatable():
        for step in range(steps):
            optimiser.zero_grad()
            torch.autograd.backward(loss(step / steps))
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
            schedule.step()


def pooled(errors: Tensor, n: int) -> Tensor:
    """(streams, time, k) to means over n steps: what lasts is what moves a position."""
    return torch.nn.functional.avg_pool1d(errors.mT, n, max(n // 4, 1))
