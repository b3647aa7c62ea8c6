"""Run the residual LSTM on block means."""

import numpy as np
from numba import njit

from undrift.core.arrays import Floats
from undrift.core.model.network import Network


@njit(cache=True, inline="always")
def _sigmoid(x: float) -> float:
    return float(1 / (1 + np.exp(-x)))


@njit(cache=True, inline="always")
def _tanh(x: float) -> float:
    return 2 * _sigmoid(2 * x) - 1


@njit(cache=True, inline="always")
def _add_rows(gates: Floats, rows: Floats, start: int, x: Floats) -> int:
    """`gates += x @ rows[start:]`, in an order that does not depend on the machine."""
    for j in range(len(x)):
        row, value = rows[start + j], x[j]
        for i in range(len(gates)):
            gates[i] += row[i] * value
    return start + len(x)


@njit(cache=True, error_model="numpy")
def _run(means: Floats, inputs: Floats, rows: Floats, head: Floats, state: Floats) -> Floats:
    """`rows` has each layer's bias, input weights and state weights, and `head` its bias, its
    weights and the bound."""
    layers, _, n = state.shape
    errors, gates, first = np.empty((len(means), 6)), np.empty(4 * n), np.empty(means.shape[1])
    for k in range(len(means)):
        for j in range(len(first)):
            first[j] = (min(max(means[k, j], inputs[0, j]), inputs[1, j]) - inputs[2, j]) / inputs[
                3, j
            ]
        x, at = first, 0
        for layer in range(layers):
            h, c = state[layer, 0], state[layer, 1]
            for i in range(4 * n):
                gates[i] = rows[at, i]
            at = _add_rows(gates, rows, _add_rows(gates, rows, at + 1, x), h)
            for j in range(n):
                c[j] = _sigmoid(gates[n + j]) * c[j] + _sigmoid(gates[j]) * _tanh(gates[2 * n + j])
                h[j] = _sigmoid(gates[3 * n + j]) * _tanh(c[j])
            x = h
        errors[k] = head[0]
        _add_rows(errors[k], head, 1, x)
        for j in range(6):
            errors[k, j] = head[-1, j] * np.tanh(errors[k, j])
    return errors


class NetworkRunner:
    """Takes block means as they close, and gives the error expected in the next block."""

    def __init__(self, network: Network) -> None:
        inputs = network.inputs
        self._inputs = np.array([inputs.low, inputs.high, inputs.centre, inputs.scale])
        parts = [
            x
            for layer in network.layers
            for x in (layer.bias, layer.input_weights.T, layer.state_weights.T)
        ]
        self._rows = np.ascontiguousarray(np.vstack(parts))
        self._head = np.ascontiguousarray(
            np.vstack([network.head_bias, network.head_weights.T, network.bound])
        )
        self.state = [np.zeros((len(network.layers), 2, network.hidden))]

    def __call__(self, means: Floats) -> Floats:
        return _run(means, self._inputs, self._rows, self._head, self.state[0])
