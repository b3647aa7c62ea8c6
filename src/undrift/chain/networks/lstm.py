"""The one LSTM runtime: stacked layers of equal size, and a linear head.

What the last state adds to each gate does not depend on the next input, so firmware prepares it a
few rows a sample. The arithmetic is apart, so that `export.fixed_point` can stand in for it.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from undrift.core.arrays import Floats, Ints
from undrift.core.compiled import KERNEL, compiled, kernel, subroutine
from undrift.core.model.network import Layer
from undrift.core.records import Length, Record

INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE = range(4)

# Room for four layers of 512, the most that can be trained. Memory that is not touched is free.
CELLS = 2048
UNITS = Length("unit_count", CELLS + 1024)
GATES = Length("gate_count", 4 * CELLS)


class LstmParameters(Record):
    inputs: int
    hidden: int
    layers: int
    outputs: int
    cell_count: int
    unit_count: int
    gate_count: int
    bias_count: int
    row_count: int
    weight_count: int
    biases: Annotated[Floats, Length("bias_count", GATES.capacity + 64)]
    """Of the gates, then of the head."""
    shifts: Annotated[Ints, Length("row_count", 2 * GATES.capacity + 64), "uint8_t"]
    """The scale of each row of weights, if they are integers."""
    weights: Annotated[Floats, Length("weight_count", 2**23)]
    """The rows of `matrices`, end to end."""


class LstmState(Record):
    c: Annotated[Floats, Length("cell_count", CELLS)]
    units: Annotated[Floats, UNITS]
    """The inputs, then each layer's h."""
    prepared: Annotated[Floats, GATES]
    rows_prepared: Annotated[int, "int16_t"]


def matrices(layers: Sequence[Layer], head: Floats) -> list[Floats]:
    return [*(x.state_weights for x in layers), *(x.input_weights for x in layers), head]


def configure(p: LstmParameters, layers: Sequence[Layer], head: Floats, head_bias: Floats) -> None:
    p.inputs, p.layers = layers[0].input_weights.shape[1], len(layers)
    p.outputs, p.hidden = head.shape
    p.cell_count = p.layers * p.hidden
    p.unit_count, p.gate_count = p.inputs + p.cell_count, 4 * p.cell_count
    p.bias_count, p.row_count = p.gate_count + p.outputs, 2 * p.gate_count + p.outputs
    p.biases = np.concatenate([*(x.bias for x in layers), head_bias])
    p.weights = weights = np.concatenate([x.ravel() for x in matrices(layers, head)])
    p.weight_count = len(weights)


@compiled(**KERNEL | {"fastmath": {"reassoc"}})  # which lets the sum use vector instructions
def dot(weights: Floats, x: Floats, n: int, shift: int) -> float:
    total = 0.0
    for j in range(n):
        total += weights[j] * x[j]
    return total


@kernel
def sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(min(-x, 80.0)))


@kernel
def tanh(x: float) -> float:
    return 2 * sigmoid(2 * x) - 1


@kernel
def gated(gate: float, x: float) -> float:
    return sigmoid(gate) * x


@kernel
def as_unit(x: float) -> float:
    return x


@kernel
def as_prepared(x: float) -> float:
    return x


@kernel
def from_prepared(x: float) -> float:
    return x


@kernel
def encode(x: float) -> float:
    return x


@kernel
def decode(x: float) -> float:
    return x


@subroutine
def prepare(s: LstmState, p: LstmParameters, rows: int) -> None:
    """Works out up to so many more rows of what the last state adds to the gates."""
    stop = min(s.rows_prepared + rows, p.gate_count)
    for row in range(s.rows_prepared, stop):
        h = p.inputs + row // (4 * p.hidden) * p.hidden
        total = dot(p.weights[row * p.hidden :], s.units[h:], p.hidden, p.shifts[row])
        s.prepared[row] = as_prepared(total)
    s.rows_prepared = stop


@kernel
def set_input(s: LstmState, j: int, x: float) -> None:
    s.units[j] = encode(x)


@kernel
def gate_input(s: LstmState, p: LstmParameters, layer: int, gate: int, j: int) -> Any:
    """The sum that goes into one gate of one cell, in whatever numbers the arithmetic uses."""
    own, width, below, start = gate * p.hidden + j, p.inputs, 0, p.gate_count * p.hidden
    if layer > 0:
        width, below = p.hidden, p.inputs + (layer - 1) * p.hidden
        start += 4 * p.hidden * below
    row = 4 * p.hidden * layer + own
    total = dot(
        p.weights[start + own * width :], s.units[below:], width, p.shifts[p.gate_count + row]
    )
    return total + p.biases[row] + from_prepared(s.prepared[row])


@kernel
def advance(s: LstmState, p: LstmParameters) -> None:
    """One step, on the inputs that have been set."""
    prepare(s, p, p.gate_count)
    s.rows_prepared = 0
    for layer in range(p.layers):
        for j in range(p.hidden):
            cell = layer * p.hidden + j
            candidate = tanh(gate_input(s, p, layer, CELL_GATE, j))
            c = gated(gate_input(s, p, layer, FORGET_GATE, j), s.c[cell])
            c += gated(gate_input(s, p, layer, INPUT_GATE, j), candidate)
            h = gated(gate_input(s, p, layer, OUTPUT_GATE, j), tanh(c))
            s.c[cell], s.units[p.inputs + cell] = c, as_unit(h)


@kernel
def output(s: LstmState, p: LstmParameters, j: int, squashed: bool) -> float:
    """One row of the head, through tanh if `squashed`."""
    weights, top = p.weight_count - (p.outputs - j) * p.hidden, p.unit_count - p.hidden
    total = dot(p.weights[weights:], s.units[top:], p.hidden, p.shifts[2 * p.gate_count + j])
    total += p.biases[p.gate_count + j]
    return decode(tanh(total) if squashed else total)


@kernel
def _run(states: Any, parameters: Any, x: Floats, h: Floats) -> None:
    s, p = states[0], parameters[0]
    for k in range(len(x)):
        for j in range(p.inputs):
            set_input(s, j, x[k, j])
        advance(s, p)
        for j in range(p.hidden):
            h[k, j] = s.units[p.unit_count - p.hidden + j]


class LayerRunner:
    """Takes (n, inputs), and gives (n, hidden). It keeps its state between calls."""

    def __init__(self, layer: Layer) -> None:
        self._state, self._parameters = LstmState(), LstmParameters()
        self._hidden = len(layer.bias) // 4
        configure(self._parameters, [layer], np.zeros((0, self._hidden)), np.zeros(0))

    def __call__(self, x: Floats) -> Floats:
        h = np.empty((len(x), self._hidden))
        _run(self._state.array, self._parameters.array, np.array(x, float, order="C"), h)
        return h
