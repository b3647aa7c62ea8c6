"""Run the bias predictor and the velocity model over a corrected log. Both are causal."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from undrift.chain.networks import guard
from undrift.chain.networks.lstm import LayerRunner
from undrift.chain.networks.network import NetworkRunner
from undrift.chain.scalars import SECOND, nanoseconds
from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.compiled import kernel
from undrift.core.logs import ImuLog
from undrift.core.model.network import Inputs, Signals
from undrift.core.model.predictors import FRAME, BiasPredictor, VelocityModel
from undrift.core.series import Grid


class Biases(NamedTuple):
    t: Floats
    """From when each holds. The first is zero, and holds from the start."""
    values: Floats

    def at(self, t: Floats) -> Floats:
        return self.values[np.searchsorted(self.t, t, "right") - 1]


class Velocities(NamedTuple):
    t: Floats
    values: Floats
    """(n, 3) along `axes`, as are the sigmas."""
    sigmas: Floats
    trusted: Mask
    axes: Floats = np.eye(3)
    """Rows, in the body's frame."""


def block_means(log: ImuLog, period: float) -> tuple[Grid, Floats]:
    """The networks' seven signals, over each block that has closed."""
    grid = Grid(log.t, period)
    return grid, grid.mean(Signals(np.zeros(0))(log.t, log.samples, None))[:-1]


@kernel
def _fade(states: Any, parameters: Any, ages_ns: Ints, faults: Ints, weights: Floats) -> None:
    for k in range(len(faults)):
        guard.fade(
            states[0], parameters[0], ages_ns[k], ages_ns[k] - ages_ns[max(k - 1, 0)], faults[k]
        )
        weights[k] = states[0].weight[0]


def _trust(inputs: Inputs, grid: Grid, means: Floats, status: Ints, step: float) -> Floats:
    """The guard's weight for each block."""
    low, high = guard.trusted_range(inputs)
    fewest, most = guard.trusted_counts(inputs, grid.period)
    outside = ((means < low) | (means > high)).any(axis=1) | (
        not fewest < grid.period / step < most
    )
    faults = np.bitwise_or.reduceat(status, grid.first)[:-1] | outside * guard.FAULTS
    parameters, weights = guard.GuardParameters(), np.empty(len(means))
    parameters.longest_gap_ns = nanoseconds(guard.LONGEST_GAP * grid.period)
    ages_ns = np.round((grid.edges[1:-1] - grid.edges[1]) * SECOND).astype(np.int64)
    _fade(guard.GuardState().array, parameters.array, ages_ns, faults, weights)
    return weights


def run_free(p: BiasPredictor, means: Floats) -> Floats:
    """(frames, 6) from the encoder's block means, with each output as the next input."""
    encoded = LayerRunner(p.encoder)(p.inputs.normalise(means))[FRAME - 1 :: FRAME]
    if (decoder := p.decoder) is None:
        return np.tanh(encoded @ p.head_weights.T + p.head_bias) * p.bound
    decode, found, last = LayerRunner(decoder.layer), np.zeros((len(encoded), 6)), np.zeros(6)
    for k, h in enumerate(encoded):
        context = (h - h.mean()) / np.sqrt(h.var() + 1e-5) * decoder.gain + decoder.shift
        out = p.head_weights @ decode(np.append(context, last)[None])[0] + p.head_bias
        found[k] = last = last + expit(out[6:]) * (np.tanh(out[:6]) - last)
    return found * p.bound


def predict_biases(p: BiasPredictor, log: ImuLog, status: Ints) -> Biases:
    grid, means = block_means(log, p.step_s)
    ends = slice(FRAME - 1, None, FRAME)
    values = run_free(p, means) * _trust(p.inputs, grid, means, status, log.step)[ends, None]
    return Biases(np.append(-np.inf, grid.edges[1:-1][ends]), np.vstack([np.zeros(6), values]))


def run_motion(model: VelocityModel, means: Floats) -> tuple[Floats, Floats]:
    """The velocity along the model's axes as each block closes, and its sigmas."""
    out = NetworkRunner(model.network)(means)
    linear = means[:, :6] @ model.gain[:, :6].T + model.gain[:, 6]
    return linear + out[:, :3], np.exp(out[:, 3:])


def predict_velocities(
    model: VelocityModel, log: ImuLog, status: Ints, period: float
) -> Velocities:
    grid, means = block_means(log, period)
    trusted = _trust(model.network.inputs, grid, means, status, log.step) == 1
    return Velocities(grid.edges[1:-1], *run_motion(model, means), trusted, model.axes)
