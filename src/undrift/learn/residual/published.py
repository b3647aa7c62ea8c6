"""The published recipe for the residual LSTM, run on blocks in place of samples.

Rate, force and temperature go in, each scaled by a fixed range. Windows of 40 s start from a zero
state, and only their last output is supervised. A step here is an epoch.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import UndriftError
from undrift.core.model.network import TEMPERATURE, Network
from undrift.learn.loop import Task, one_cycle
from undrift.learn.model import Lstm, Weights, to_network
from undrift.learn.residual.dataset import Dataset
from undrift.learn.settings import Training

LENGTH, STRIDE = 400, 5  # blocks; labelled windows
DROPOUT = 0.2
WARM_UP = 1 / 12  # of the epochs, from a fifth of the learning rate
LAST_RATE = 1e-6

_CENTRE = np.array([0.0] * 6 + [22.5])
_HALF_RANGE = np.array([np.radians(200)] * 3 + [4 * STANDARD_GRAVITY] * 3 + [62.5])
_LINEAR = 100.0  # sigmas: so wide a bound that the runtime's tanh leaves the head linear


class Published(Task):
    stride = 1
    totals: Tensor

    def __init__(self, data: Dataset, settings: Training, seed: int) -> None:
        super().__init__(data.x, data.values, data.pretraining, settings)
        self._data, self._settings = data, settings
        centre, scale = np.array(data.inputs.centre), np.array(data.inputs.scale)
        self._used = used = [k for k in (*range(6), TEMPERATURE) if k < len(scale)]
        signals = (data.x * scale + centre)[:, used]
        centre[used], scale[used] = _CENTRE[: len(used)], _HALF_RANGE[: len(used)]
        self._inputs = data.inputs.but(centre=centre, scale=scale)
        self.x = (signals - centre[used]) / scale[used]

        ends = np.flatnonzero(np.isfinite(data.targets).all(axis=1))
        begins = data.starts[np.searchsorted(data.starts, ends, "right") - 1]
        self._ends = ends[ends - begins >= LENGTH][::STRIDE]
        if len(self._ends) < 2:
            raise UndriftError("too little data: the published recipe needs minutes of it")
        self.sigma = np.maximum(data.targets[self._ends].std(axis=0), 1e-9)
        rng = np.random.default_rng([seed, 0])
        self.lstm = Lstm(len(used), settings.hidden, 6, rng, settings.layers)
        self.register_buffer("totals", torch.zeros(2, 2))

    def rate(self, step: int) -> float:
        settings, peak = self._settings, self._settings.learning_rate
        done = (step - 1) / (settings.steps if step > 0 else settings.pretraining_steps) % 1
        return one_cycle(done, peak / 5, peak, LAST_RATE, WARM_UP)

    def losses(self, step: int, rng: np.random.Generator) -> Iterator[Tensor]:
        ends = rng.permutation(self._data.in_phase(self._ends, step < 1))
        size = self._settings.streams
        for batch in np.split(ends, range(size, len(ends), size)):
            # The output for one block corrects the next.
            x = self.tensor(self.x[batch[:, None] + np.arange(-LENGTH, 0)])
            y = self.tensor(self._data.targets[batch] / self.sigma)
            kept = rng.random((len(batch), LENGTH, self._settings.hidden), np.float32) > DROPOUT
            out = self.lstm(x, dropout=self.tensor(kept) / (1 - DROPOUT))[0][:, -1]
            squares = (out - y).square()
            both = torch.stack([squares.detach(), y.square()])
            self.totals += both.reshape(2, -1, 2, 3).sum(dim=(1, 3)) * (step > 0)
            yield squares.mean()

    def network(self, weights: Weights) -> Network:
        name = "lstm.layers.0.weight_ih_l0"
        first = torch.zeros(4 * self._settings.hidden, len(self._inputs.scale))
        first[:, self._used] = weights[name]
        head = {k: w / _LINEAR for k, w in weights.items() if "head" in k}
        return to_network(weights | head | {name: first}, self._inputs, _LINEAR * self.sigma)
