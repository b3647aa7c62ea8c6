"""The motion network and the bias predictor, as plain arrays."""

from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from undrift.core.arrays import Checked, Matrix, Matrix3, Vector, Vector3, Vector6
from undrift.core.model.network import TEMPERATURE, Inputs, Layer, Network

FRAME = 4  # steps of the encoder between two predictions


class BlackoutTrial(Checked):
    """How format 3 holds a verdict: a filter's RMS error in metres after 5, 10 and 20 s unaided."""

    held: Vector3
    """Holding the last bias."""
    aided: Vector3
    on: bool
    """Whether that was better by enough for the part to be used by default."""


class Decoder(Checked):
    """An LSTM on the encoder's state, normalised to this gain and shift, and the last biases."""

    gain: Vector
    shift: Vector
    layer: Layer


class BiasPredictor(Checked):
    """The equivalent biases, less the constant that an estimator finds for itself.

    The head gives twelve numbers a frame. The first six are a target, as `bound * tanh`; the
    others, as a sigmoid, the share of the way to it that the biases move. Without a decoder it is
    a plain LSTM, which has no memory of its output, and goes all the way.
    """

    step_s: PositiveFloat
    inputs: Inputs
    encoder: Layer
    decoder: Decoder | None
    head_weights: Matrix
    head_bias: Vector
    bound: Vector6
    walk: Vector6
    """u/√s: how fast its errors wandered, running free on flights that were left out."""
    trial: BlackoutTrial | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        size, width = self.encoder.size_given(len(self.inputs.scale)), 6
        if decoder := self.decoder:
            if {len(decoder.gain), len(decoder.shift)} != {size}:
                raise ValueError("the shapes of the weights do not fit together")
            size, width = decoder.layer.size_given(size + 6), 12
        if (self.head_weights.shape, self.head_bias.shape) != ((width, size), (width,)):
            raise ValueError("the shapes of the weights do not fit together")
        if len(self.inputs.scale) != TEMPERATURE or self.walk.min() < 0:
            raise ValueError("it takes no temperature, and its walk must not be negative")
        return self


class VelocityModel(Checked):
    """The motion network. The velocity along `axes` is `gain @ [rate, force, 1]` plus its first
    three outputs, and the others are the logs of that velocity's sigmas."""

    network: Network
    axes: Matrix3 = Field(default=np.eye(3), validate_default=True)
    """Rows, in the body's frame, along which its errors are independent: a car's own axes."""
    gain: Matrix = Field(default=np.zeros((3, 7)), validate_default=True)
    persistence: Vector3
    """s: over a time T, the mean error's variance is its sigma's square times this over T."""
    tracker_persistence: PositiveFloat = 1.0
    """s: the same as the tracker takes it, on all axes. It is tuned by the error of tilt."""
    trial: BlackoutTrial | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.network.thermal or self.persistence.min() <= 0:
            raise ValueError("it takes no temperature, and its persistence must be positive")
        if self.gain.shape != (3, 7) or not np.allclose(
            self.axes @ self.axes.T, np.eye(3), 0, 1e-5
        ):
            raise ValueError("gain must have shape (3, 7), and axes must be orthonormal")
        return self
