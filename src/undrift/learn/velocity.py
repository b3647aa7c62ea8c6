"""Train the velocity model. A multirotor's drag shows its speed to its accelerometer."""

import numpy as np
import torch
from torch import Tensor

from undrift.core.arrays import Floats
from undrift.core.model.network import VIBRATION, Network
from undrift.learn.flights import Flight, scaling, windows
from undrift.learn.loop import minimise, pooled
from undrift.learn.model import ResidualLstm, to_network

HIDDEN, STEPS, DECAY = 32, 150, 3.0
LENGTH, BURN_IN, STREAMS = 160, 30, 32  # blocks, blocks, windows
LASTING = 40  # blocks
LOG_SIGMA = 4.0  # the largest, either way


def train_velocity(flights: list[Flight], seed: int, device: torch.device) -> Network:
    rng = np.random.default_rng([seed, 1])
    x = np.vstack([f.means for f in flights])
    y = np.vstack([f.velocity for f in flights])
    inputs, fastest = scaling(flights, x), 2 * max(np.nanmax(np.abs(y)), 0.5)
    centre, whiten = _whitening(inputs.normalise(x))
    model = ResidualLstm(x.shape[1], HIDDEN, 1, rng).to(device)
    # Each flight has its own wind and bias, which the network must not learn to recognise.
    offsets = torch.zeros(len(flights), 1, 3, device=device, requires_grad=True)
    state = torch.zeros(2, 1, STREAMS, HIDDEN, device=device)

    def loss(_: float) -> Tensor:
        rows, which = windows([len(f.means) for f in flights], LENGTH, STREAMS, rng)
        batch = x[rows]
        batch[..., VIBRATION] *= np.exp(rng.normal(0, 0.3, (STREAMS, 1)))
        signals, true = (
            torch.tensor(a, dtype=torch.float32, device=device)
            for a in ((inputs.normalise(batch) - centre) @ whiten, y[rows[:, BURN_IN:]])
        )
        out, known = model(signals, state)[0][:, BURN_IN:], true.isfinite()
        errors = fastest * out[..., :3] - true.nan_to_num() + (offsets - offsets.mean(0))[which]
        errors, log_sigma = errors * known, LOG_SIGMA * out[..., 3:] * known
        surprise = errors.detach().abs() * np.sqrt(2) * torch.exp(-log_sigma) + log_sigma
        return errors.abs().mean() + pooled(errors, LASTING).abs().mean() + 0.1 * surprise.mean()

    minimise(loss, [*model.parameters(), offsets], STEPS, DECAY)
    weights = {name: w.cpu().double() for name, w in model.state_dict().items()}
    weights["lstm.weight_ih_l0"] = first = weights["lstm.weight_ih_l0"] @ torch.tensor(whiten.T)
    weights["lstm.bias_ih_l0"] -= first @ torch.tensor(centre)
    return to_network(weights, inputs, np.repeat([fastest, LOG_SIGMA], 3))


def _whitening(x: Floats) -> tuple[Floats, Floats]:
    """A robust centre, and the matrix that makes the usual spread about it round. Drag is small
    beside thrust, and is not along an axis of its own."""
    weights = np.ones(len(x))
    for _ in range(10):
        centre = np.average(x, 0, weights)
        spread = np.cov(x.T, aweights=weights) + 1e-4 * np.eye(x.shape[1])
        whiten = np.linalg.inv(np.linalg.cholesky(spread)).T
        weights = 1 / (2 + np.sum(((x - centre) @ whiten) ** 2, axis=1))
    return centre, whiten / 2
