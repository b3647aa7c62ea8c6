"""The residual network as plain arrays, so that running it needs no training library."""

from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from undrift.core.arrays import Checked, Floats, Matrix, Vector
from undrift.core.model.sensor import require_temperature
from undrift.core.series import leads

VIBRATION, TEMPERATURE = 6, 7
"""Places among the signals."""


class Signals:
    """What the network takes block means of, for each sample of a log.

    First come rate and specific force after the classical stage. Then vibration, as the
    squared step in specific force from the sample before. Then, if there are `lags`, the
    temperature and its lead over each, which tell the way it has been heading for minutes.
    """

    def __init__(self, lags: Floats) -> None:
        self._lags = lags

    def __call__(self, t: Floats, corrected: Floats, temp: Floats | None) -> Floats:
        x, y, z = np.diff(corrected[:, 3:], axis=0, prepend=corrected[:1, 3:]).T
        columns = [corrected, x * x + y * y + z * z]
        if len(self._lags):
            temp = require_temperature(temp)
            columns += [temp, leads(t, temp, self._lags)]
        return np.column_stack(columns)


class Inputs(Checked):
    """How block means x become the network's inputs: `(clip(x, low, high) - centre) / scale`.

    `low..high` is the range of conditions seen in training.
    """

    rates: tuple[PositiveFloat, PositiveFloat]
    """Hz: the slowest and the fastest training log. Vibration reads differently at others."""
    lags: Vector
    low: Vector
    high: Vector
    centre: Vector
    scale: Vector

    @model_validator(mode="after")
    def _check(self) -> Self:
        width = TEMPERATURE + (1 + len(self.lags) if len(self.lags) else 0)
        if {len(self.low), len(self.high), len(self.centre), len(self.scale)} != {width}:
            raise ValueError(f"low, high, centre and scale must each hold {width} numbers")
        if (self.lags <= 0).any() or (self.scale <= 0).any() or (self.low > self.high).any():
            raise ValueError("lags and scale must be positive, and low must not exceed high")
        return self

    def normalise(self, x: Floats) -> Floats:
        return (np.clip(x, self.low, self.high) - self.centre) / self.scale


class Layer(Checked):
    """One LSTM layer. Rows hold the input, forget, cell and output gates, in that order."""

    input_weights: Matrix
    state_weights: Matrix
    bias: Vector

    def size_given(self, inputs: int) -> int:
        """Its number of cells, if its shapes suit so many inputs."""
        size = len(self.bias) // 4
        found = self.input_weights.shape, self.state_weights.shape, self.bias.shape
        if found != ((4 * size, inputs), (4 * size, size), (4 * size,)):
            raise ValueError("the shapes of the weights do not fit together")
        return size


class Network(Checked):
    """An LSTM whose six outputs are errors: `bound * tanh(head_weights @ h + head_bias)`."""

    inputs: Inputs
    layers: tuple[Layer, ...] = Field(min_length=1)
    head_weights: Matrix
    head_bias: Vector
    bound: Vector
    """(6,) the largest correction; zero for a triad on which the network did not win."""

    @property
    def hidden(self) -> int:
        return int(self.head_weights.shape[1])

    @property
    def thermal(self) -> bool:
        """Whether it needs temperature."""
        return len(self.inputs.lags) > 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        sizes = [len(self.inputs.scale)]
        for layer in self.layers:
            sizes.append(layer.size_given(sizes[-1]))
        found = self.head_weights.shape, self.head_bias.shape, self.bound.shape
        if len(set(sizes[1:])) > 1 or found != ((6, sizes[-1]), (6,), (6,)):
            raise ValueError("the shapes of the weights do not fit together")
        return self
