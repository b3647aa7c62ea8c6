"""The network as firmware holds it: inputs from -1 to 1, and weights in integers if asked."""

from dataclasses import dataclass

import numpy as np

from undrift.core.arrays import Floats, Ints
from undrift.core.model.network import Layer, Network

BITS = {"float32": 32, "int16": 16, "int8": 8}


def _rescaled(network: Network, centre: Floats, scale: Floats) -> Network:
    """The same function, with its inputs normalised in another way."""
    inputs, (first, *others) = network.inputs, network.layers
    first = first.but(
        input_weights=first.input_weights * scale / inputs.scale,
        bias=first.bias + first.input_weights @ ((centre - inputs.centre) / inputs.scale),
    )
    return network.but(inputs=inputs.but(centre=centre, scale=scale), layers=(first, *others))


def over_unit_range(network: Network) -> Network:
    """With the range of training filling -1 to 1."""
    low, high = network.inputs.low, network.inputs.high
    return _rescaled(network, (low + high) / 2, np.maximum((high - low) / 2, 1e-9))


@dataclass(frozen=True, eq=False)
class Quantised:
    """A matrix in which each row is `integers / 2**exponent`."""

    integers: Ints
    exponents: Ints

    @classmethod
    def of(cls, matrix: Floats, bits: int) -> "Quantised":
        limit = 2 ** (bits - 1) - 1
        room = limit / (np.abs(matrix).max(axis=1) + 1e-30)
        exponents = np.floor(np.log2(room)).clip(2, 30).astype(np.int64)
        integers = np.round(matrix * 2.0 ** exponents[:, None]).clip(-limit, limit)
        return cls(integers.astype(np.int64), exponents)

    @property
    def values(self) -> Floats:
        return self.integers / 2.0 ** self.exponents[:, None]


def rounded(network: Network, bits: int) -> Network:
    """With the weights that integers of this size can hold."""

    def held(matrix: Floats) -> Floats:
        return Quantised.of(matrix, bits).values

    inputs, network = network.inputs, over_unit_range(network)
    layers = [
        Layer(input_weights=held(x.input_weights), state_weights=held(x.state_weights), bias=x.bias)
        for x in network.layers
    ]
    network = network.but(layers=layers, head_weights=held(network.head_weights))
    return _rescaled(network, inputs.centre, inputs.scale)
