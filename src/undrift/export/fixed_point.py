"""The LSTM's arithmetic in integers, which stands in for that of `networks.lstm` in firmware.

Inputs and h are Q15, prepared gates Q11, and all else Q16. Right shifts of negative numbers are
taken to be arithmetic, as they are on every usual compiler.
"""

from typing import Any

import numpy as np

from undrift.chain.networks import lstm
from undrift.chain.scalars import clamp
from undrift.core.arrays import Ints
from undrift.core.compiled import kernel
from undrift.core.model.network import Network
from undrift.core.records import Record
from undrift.export.quantise import Quantised

MOST_Q15, MOST_Q16 = 2**15 - 1, 2**28
TANH_END = 6 * 2**16 - 1
TANH = np.round(np.tanh(np.arange(6 * 32 + 1) / 32) * 2**15).clip(max=MOST_Q15).astype(np.int16)
"""Q15, with 32 entries to a unit."""


def configure(p: lstm.LstmParameters, network: Network, bits: int) -> None:
    """Replaces the numbers of a network whose inputs lie between -1 and 1 by integers."""
    parts = [Quantised.of(x, bits) for x in lstm.matrices(network.layers, network.head_weights)]
    p.weights = np.concatenate([part.integers.ravel() for part in parts], dtype=float)
    # A weight times Q15, shifted by this, is Q16.
    p.shifts = np.concatenate([part.exponents - 1 for part in parts])
    p.biases = np.round(p.biases * 2**16).clip(-MOST_Q16, MOST_Q16)


def storage(bits: int) -> dict[tuple[type[Record], str], str]:
    return {
        (lstm.LstmParameters, "weights"): f"int{bits}_t",
        (lstm.LstmParameters, "biases"): "int32_t",
        (lstm.LstmState, "c"): "int32_t",
        (lstm.LstmState, "units"): "int16_t",
        (lstm.LstmState, "prepared"): "int16_t",
    }


@kernel
def saturate(x: Any, most: int) -> Any:
    return np.int32(most if x > most else -most if x < -most else x)


@kernel
def dot(weights: Ints, x: Ints, n: int, shift: int) -> int:
    total = np.int64(1) << (shift - 1)
    for j in range(0, n - 1, 2):
        total += weights[j] * x[j] + weights[j + 1] * x[j + 1]
    if n & 1:
        total += weights[n - 1] * x[n - 1]
    return saturate(total >> shift, MOST_Q16)


@kernel
def tanh(x: int) -> int:
    size = min(abs(x), TANH_END)
    entry = size >> 11
    y = TANH[entry] + (((TANH[entry + 1] - TANH[entry]) * (size & 2047) + 1024) >> 11)
    return int(-2 * y if x < 0 else 2 * y)


@kernel
def gated(gate: int, x: int) -> int:
    share = (65536 + tanh(gate >> 1)) >> 2  # the sigmoid, in Q15
    return saturate((np.int64(share) * x + 16384) >> 15, MOST_Q16)


@kernel
def as_unit(x: int) -> int:
    return saturate((x + 1) >> 1, MOST_Q15)


@kernel
def as_prepared(x: int) -> int:
    return saturate((x + 16) >> 5, MOST_Q15)


@kernel
def from_prepared(x: int) -> int:
    return 32 * x


@kernel
def encode(x: float) -> int:
    return int(MOST_Q15 * clamp(x, -1.0, 1.0) + (-0.5 if x < 0 else 0.5))


@kernel
def decode(x: int) -> float:
    return x / 65536


STAND_INS = {
    getattr(lstm, x.__name__): x
    for x in (dot, tanh, gated, as_unit, as_prepared, from_prepared, encode, decode)
}
