"""A `Network` on block means: the signals that it takes, and its bounded outputs."""

from typing import Annotated, Any

import numpy as np

from undrift.chain.networks import lstm
from undrift.chain.scalars import accumulate, advance_lead, clamp
from undrift.core import algebra
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel, subroutine
from undrift.core.model.network import TEMPERATURE, VIBRATION, Network
from undrift.core.records import Length, Record

LAGS = Length("lag_count", 16)
SIGNALS = Length("signal_count", TEMPERATURE + 1 + LAGS.capacity)


class NetworkParameters(Record):
    signal_count: int
    lag_count: int
    lag_rates: Annotated[Floats, LAGS]
    low: Annotated[Floats, SIGNALS]
    high: Annotated[Floats, SIGNALS]
    centre: Annotated[Floats, SIGNALS]
    gain: Annotated[Floats, SIGNALS]
    bound: Annotated[Floats, 6]
    lstm: lstm.LstmParameters


class NetworkState(Record):
    force: Annotated[Floats, 3]
    temp: float
    leads: Annotated[Floats, LAGS, 2]
    lstm: lstm.LstmState


def configure(p: NetworkParameters, network: Network) -> None:
    inputs = network.inputs
    p.signal_count, p.lag_count, p.lag_rates = len(inputs.scale), len(inputs.lags), 1 / inputs.lags
    p.low, p.high, p.centre, p.gain = inputs.low, inputs.high, inputs.centre, 1 / inputs.scale
    p.bound = network.bound
    lstm.configure(p.lstm, network.layers, network.head_weights, network.head_bias)


@kernel
def gather(
    s: NetworkState,
    p: NetworkParameters,
    x: Floats,
    temp: float,
    dt: float,
    first: bool,
    totals: Floats,
) -> None:
    """Adds the `Signals` beyond rate and force to a block's Kahan sums."""
    if not first:
        step = algebra.add(algebra.vector(x, 3), -1.0, algebra.vector(s.force, 0))
        accumulate(totals[VIBRATION], algebra.dot(step, step))
    algebra.store(s.force, 0, algebra.vector(x, 3))
    if p.lag_count:
        accumulate(totals[TEMPERATURE], temp)
        for k in range(p.lag_count):
            advance_lead(s.leads[k], 0.0 if first else temp - s.temp, dt * p.lag_rates[k])
            accumulate(totals[TEMPERATURE + 1 + k], s.leads[k, 0])
        s.temp = temp


@subroutine
def predict(s: NetworkState, p: NetworkParameters, means: Floats, out: Floats) -> None:
    """From the means of the block that has closed, the six outputs for the next."""
    for j in range(p.signal_count):
        lstm.set_input(s.lstm, j, (clamp(means[j], p.low[j], p.high[j]) - p.centre[j]) * p.gain[j])
    lstm.advance(s.lstm, p.lstm)
    for j in range(6):
        out[j] = p.bound[j] * lstm.output(s.lstm, p.lstm, j, True)


@kernel
def _run(states: Any, parameters: Any, means: Floats, out: Floats) -> None:
    for k in range(len(means)):
        predict(states[0], parameters[0], means[k], out[k])


class NetworkRunner:
    """Takes (n, signals) block means, and gives (n, 6). It keeps its state between calls."""

    def __init__(self, network: Network) -> None:
        self._state, self._parameters = NetworkState(), NetworkParameters()
        configure(self._parameters, network)

    def __call__(self, means: Floats) -> Floats:
        out = np.empty((len(means), 6))
        _run(self._state.array, self._parameters.array, np.array(means, float, order="C"), out)
        return out
