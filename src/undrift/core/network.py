"""The residual network as plain arrays, so that running it needs no training library."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from undrift.core.arrays import Checked, Floats, Matrix, Vector
from undrift.core.sensor import require_temperature
from undrift.core.series import Lags

TEMPERATURE = 8
"""Its place among the signals and the features. Motion comes before it, and its lags after."""

_STILLEST = np.array([0.005, 0.05])  # rad/s and m/s²: less vibration than this is none


def signals(t: Floats, corrected: Floats, temp: Floats | None, lags: Lags | None) -> Floats:
    """What to take block means of. With no lags, the network does without temperature.

    The lags tell it which way temperature is heading, which takes minutes to see.
    """
    squares = corrected * corrected
    norms = squares[:, 0::3] + squares[:, 1::3] + squares[:, 2::3]
    if lags is None:
        return np.hstack([corrected, norms])
    temp = np.array(require_temperature(temp))
    return np.column_stack([corrected, norms, temp, lags(t, temp)])


def features(means: Floats) -> Floats:
    """Block means of `signals`, with the squared norms turned into the log of vibration."""
    squares = means[:, :6] * means[:, :6]
    variance = means[:, 6:8] - (squares[:, 0::3] + squares[:, 1::3] + squares[:, 2::3])
    vibration = np.log1p(np.maximum(variance, 0) / _STILLEST**2) / 2
    return np.hstack([means[:, :6], vibration, means[:, TEMPERATURE:]])


class Inputs(Checked):
    """How `features` x become the network's inputs: `(clip(x, low, high) - centre) / scale`.

    `low..high` is the range of conditions seen in training.
    """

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


class Network(Checked):
    """An LSTM whose six outputs are errors: `bound * tanh(head_weights @ h + head_bias)`."""

    inputs: Inputs
    layers: tuple[Layer, ...] = Field(min_length=1)
    head_weights: Matrix
    head_bias: Vector
    bound: Vector
    """(6,) the largest correction; zero for a triad on which the network did not win."""

    @property
    def thermal(self) -> bool:
        """Whether it needs temperature."""
        return len(self.inputs.lags) > 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        width = len(self.inputs.scale)
        found, expected = [], []
        for layer in self.layers:
            size = layer.state_weights.shape[1]
            found += [layer.input_weights.shape, layer.state_weights.shape, layer.bias.shape]
            expected += [(4 * size, width), (4 * size, size), (4 * size,)]
            width = size
        found += [self.head_weights.shape, self.head_bias.shape, self.bound.shape]
        if found != [*expected, (6, width), (6,), (6,)]:
            raise ValueError("the shapes of the weights do not fit together")
        return self
