"""Run the bias predictor and the velocity model over a corrected log. Both are causal."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from undrift.chain.guard import FAULTS, Fader, trusted_counts, trusted_range
from undrift.chain.network import NetworkRunner
from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.model.network import Inputs, Layer, Signals
from undrift.core.model.predictors import FRAME, BiasPredictor, VelocityModel
from undrift.core.recording.logs import ImuLog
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
    """(n, 3) in the body's axes."""
    sigmas: Floats
    trusted: Mask


def block_means(log: ImuLog, period: float) -> tuple[Grid, Floats]:
    """The networks' seven signals, over each block that has closed."""
    grid = Grid(log.t, period)
    return grid, grid.mean(Signals(np.zeros(0))(log.t, log.samples, None))[:-1]


def _trust(inputs: Inputs, grid: Grid, means: Floats, status: Ints, step: float) -> Floats:
    """The guard's weight for each block."""
    (low, high), (fewest, most) = trusted_range(inputs), trusted_counts(inputs, grid.period)
    outside = ((means < low) | (means > high)).any(axis=1) | (
        not fewest < grid.period / step < most
    )
    faults = np.bitwise_or.reduceat(status, grid.first)[:-1] | outside * FAULTS
    return Fader(grid.period)(grid.edges[1:-1], faults)


def _advance(layer: Layer, x: Floats, state: Floats) -> Floats:
    """One step of an LSTM, in place on its h and c."""
    gates = (layer.input_weights @ x + layer.state_weights @ state[0] + layer.bias).reshape(4, -1)
    enter, keep, _, leave = expit(gates)
    state[1] = keep * state[1] + enter * np.tanh(gates[2])
    state[0] = leave * np.tanh(state[1])
    return state[0]


def run_free(p: BiasPredictor, means: Floats) -> Floats:
    """(frames, 6) from the encoder's block means, with each output as the next input."""
    decoder, found, last = p.decoder, np.zeros((len(means) // FRAME, 6)), np.zeros(6)
    encoded = np.zeros((2, len(p.encoder.bias) // 4))
    decoded = np.zeros((2, p.head_weights.shape[1]))
    frames = p.inputs.normalise(means)[: FRAME * len(found)].reshape(-1, FRAME, means.shape[1])
    for k, frame in enumerate(frames):
        for x in frame:
            h = _advance(p.encoder, x, encoded)
        if decoder:
            context = (h - h.mean()) / np.sqrt(h.var() + 1e-5) * decoder.gain + decoder.shift
            h = _advance(decoder.layer, np.append(context, last), decoded)
        out = p.head_weights @ h + p.head_bias
        found[k] = last = last + (expit(out[6:]) if decoder else 1) * (np.tanh(out[:6]) - last)
    return found * p.bound


def predict_biases(p: BiasPredictor, log: ImuLog, status: Ints) -> Biases:
    grid, means = block_means(log, p.step_s)
    ends = slice(FRAME - 1, None, FRAME)
    values = run_free(p, means) * _trust(p.inputs, grid, means, status, log.step)[ends, None]
    return Biases(np.append(-np.inf, grid.edges[1:-1][ends]), np.vstack([np.zeros(6), values]))


def predict_velocities(
    model: VelocityModel, log: ImuLog, status: Ints, period: float
) -> Velocities:
    grid, means = block_means(log, period)
    out = NetworkRunner(model.network)(means)
    trusted = _trust(model.network.inputs, grid, means, status, log.step) == 1
    return Velocities(grid.edges[1:-1], out[:, :3], np.exp(out[:, 3:]), trusted)
