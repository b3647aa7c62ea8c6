"""The published recipe for the residual LSTM, run on blocks in place of samples.

Rate, force and temperature go in, each scaled by a fixed range. Windows of 40 s start from a zero
state, and only their last output is supervised. A step here is an epoch.
"""

from typing import Any

import numpy as np
import torch
from torch import nn

from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import UndriftError
from undrift.core.model.network import TEMPERATURE, Network
from undrift.learn.dataset import Dataset
from undrift.learn.model import Weights, to_network
from undrift.learn.settings import Training

LENGTH, STRIDE = 400, 5  # blocks; labelled windows
DROPOUT = 0.2
WARM_UP = 1 / 12  # of the epochs, from a fifth of the learning rate
LAST_RATE = 1e-6

_CENTRE = np.array([0.0] * 6 + [22.5])
_HALF_RANGE = np.array([np.radians(200)] * 3 + [4 * STANDARD_GRAVITY] * 3 + [62.5])
_LINEAR = 100.0  # sigmas: so wide a bound that the runtime's tanh leaves the head linear


class PublishedTrainer:
    def __init__(self, data: Dataset, settings: Training, seed: int, device: torch.device) -> None:
        self._data, self._settings, self._seed, self._device = data, settings, seed, device
        centre, scale = np.array(data.inputs.centre), np.array(data.inputs.scale)
        self._used = used = [k for k in (*range(6), TEMPERATURE) if k < len(scale)]
        signals = (data.x * scale + centre)[:, used]
        centre[used], scale[used] = _CENTRE[: len(used)], _HALF_RANGE[: len(used)]
        self._inputs = data.inputs.but(centre=centre, scale=scale)

        ends = np.flatnonzero(np.isfinite(data.targets).all(axis=1))
        begins = data.starts[np.searchsorted(data.starts, ends, "right") - 1]
        self._ends = ends[ends - begins >= LENGTH][::STRIDE]
        if len(self._ends) < 2:
            raise UndriftError("too little data: the published recipe needs minutes of it")
        self._sigma = np.maximum(data.targets[self._ends].std(axis=0), 1e-9)
        self._x, self._y = (
            torch.tensor(x, dtype=torch.float32, device=device)
            for x in ((signals - centre[used]) / scale[used], data.targets / self._sigma)
        )
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            dropout = DROPOUT * (settings.layers > 1)
            self._lstm = nn.LSTM(
                len(used), settings.hidden, settings.layers, batch_first=True, dropout=dropout
            )
            self._head = nn.Linear(settings.hidden, 6)
        self._model = nn.ModuleDict({"lstm": self._lstm, "head": self._head}).to(device)
        self._optimiser = torch.optim.Adam(self._model.parameters())

    def _rate(self, done: float) -> float:
        peak = self._settings.learning_rate
        if done < WARM_UP:
            return peak * (0.2 + 0.8 * done / WARM_UP)
        cosine = np.cos(np.pi * (done - WARM_UP) / (1 - WARM_UP))
        return float(LAST_RATE + (peak - LAST_RATE) * (1 + cosine) / 2)

    def step(self, step: int, before: int) -> Floats:
        rng = np.random.default_rng([self._seed, step + before])
        ends = rng.permutation(self._data.in_phase(self._ends, step < 1))
        done = (step - 1) / self._settings.steps if step > 0 else 1 + (step - 1) / before
        self._optimiser.param_groups[0]["lr"] = self._rate(done)
        losses, size = np.zeros((2, 2)), self._settings.streams
        with torch.random.fork_rng():
            torch.manual_seed(int(rng.integers(2**63)))
            for batch in np.split(ends, range(size, len(ends), size)):
                # The output for one block corrects the next.
                x, y = self._x[batch[:, None] + np.arange(-LENGTH, 0)], self._y[batch]
                squares = (self._head(self._lstm(x)[0][:, -1]) - y).square()
                self._optimiser.zero_grad()
                squares.mean().backward()
                nn.utils.clip_grad_norm_(self._model.parameters(), 1.0)
                self._optimiser.step()
                both = torch.stack([squares.detach(), y.square()]).cpu().numpy()
                losses += both.reshape(2, -1, 2, 3).sum(axis=(1, 3))
        return losses

    def weights(self) -> Weights:
        return {name: w.clone() for name, w in self._model.state_dict().items()}

    def network(self, weights: Weights) -> Network:
        first = torch.zeros(4 * self._settings.hidden, len(self._inputs.scale))
        first[:, self._used] = weights["lstm.weight_ih_l0"].cpu()
        head = {name: weights[name] / _LINEAR for name in ("head.weight", "head.bias")}
        whole = weights | head | {"lstm.weight_ih_l0": first}
        return to_network(whole, self._inputs, _LINEAR * self._sigma)

    def state(self) -> dict[str, Any]:
        return {"model": self._model.state_dict(), "optimiser": self._optimiser.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self._model.load_state_dict(state["model"])
        self._optimiser.load_state_dict(state["optimiser"])
