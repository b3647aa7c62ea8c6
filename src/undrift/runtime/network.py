"""Run the residual LSTM on block means."""

import numpy as np
from numba import njit

from undrift.core.arrays import Floats
from undrift.core.network import Network
from undrift.core.series import transform


@njit(cache=True)
def _sigmoid(x: float) -> float:
    return float(0.5 + 0.5 * np.tanh(0.5 * x))


@njit(cache=True)
def _recur(drive: Floats, state_columns: Floats, h: Floats, c: Floats) -> Floats:
    """An LSTM layer's recurrence, given what its input and bias add to the gates."""
    n = len(h)
    out = np.empty((len(drive), n))
    for k in range(len(drive)):
        gates = drive[k]
        for j in range(n):
            for i in range(4 * n):
                gates[i] += state_columns[j, i] * h[j]
        for j in range(n):
            c[j] = _sigmoid(gates[n + j]) * c[j] + _sigmoid(gates[j]) * np.tanh(gates[2 * n + j])
            h[j] = out[k, j] = _sigmoid(gates[3 * n + j]) * np.tanh(c[j])
    return out


class NetworkRunner:
    """Takes block means as they close, and gives the error expected in the next block."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._columns = [np.ascontiguousarray(layer.state_weights.T) for layer in network.layers]
        self._states = [np.zeros((2, len(columns))) for columns in self._columns]

    def __call__(self, means: Floats) -> Floats:
        network = self._network
        x = network.inputs.normalise(means)
        for layer, columns, (h, c) in zip(network.layers, self._columns, self._states, strict=True):
            x = _recur(transform(layer.input_weights, x) + layer.bias, columns, h, c)
        head = transform(network.head_weights, x) + network.head_bias
        return network.bound * np.tanh(head)
