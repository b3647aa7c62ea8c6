"""The guard: how far to trust the network, block by block and then sample by sample."""

import numpy as np
from numba import njit

from undrift.chain.status import Status
from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.model.network import TEMPERATURE, VIBRATION, Inputs, Network

WARM_UP = 3.0  # s
RECOVERY = 2.0  # s without a fault before the network returns
FADE = 1.0  # s from all of it to none, and back
LONGEST_GAP = 2.5  # blocks
SATURATED = 0.98  # of the bound
SLOW_GAIN = 0.1  # a block: the smoother's, while the sensor's motion does not change
MOTION_GAIN = 10.0  # what each unit of change in a normalised input adds to that
COUNT_GAIN = 0.1  # a block: of the mean number of samples in one

FAULTS = int(
    Status.OUTSIDE_TRAINING | Status.SHOCK | Status.CLIPPED | Status.INVALID | Status.STALE
)
_FALLBACK, _WARMING_UP = int(Status.FALLBACK), int(Status.WARMING_UP)


def trusted_range(inputs: Inputs) -> Floats:
    """(2, inputs) the range of training, and the margin beyond it in which inputs are clamped."""
    low, high = inputs.low, inputs.high
    margin = np.maximum((high - low) / 2, inputs.scale)
    margin[VIBRATION] = 3 * high[VIBRATION] + 0.1
    margin[TEMPERATURE : TEMPERATURE + 1] = 3.0
    return np.array([low - margin, high + margin])


def trusted_counts(inputs: Inputs, period: float) -> Floats:
    """The fewest and the most samples in a block."""
    return period * np.multiply(inputs.rates, [0.8, 1.25])


@njit(cache=True)
def _judge(
    means: Floats,
    counts: Floats,
    errors: Floats,
    limits: Floats,
    count_limits: Floats,
    scale: Floats,
    bound: Floats,
    state: Floats,
) -> Mask:
    """Smooths the errors in place."""
    last, smooth, count = state[0], state[1], state[2, :1]
    confident = np.ones(len(means), np.bool_)
    for k in range(len(means)):
        count[0] += (counts[k] - count[0]) * (COUNT_GAIN if count[0] else 1.0)
        confident[k] = count_limits[0] <= count[0] <= count_limits[1]
        for j in range(means.shape[1]):
            confident[k] &= limits[0, j] <= means[k, j] <= limits[1, j]
        change = 0.0
        for j in range(6):
            confident[k] &= abs(errors[k, j]) <= SATURATED * bound[j]
            change = max(change, abs(means[k, j] - last[j]) / scale[j])
            last[j] = means[k, j]
        gain = min(SLOW_GAIN + MOTION_GAIN * change, 1.0)
        for j in range(6):
            errors[k, j] = smooth[j] = smooth[j] + gain * (errors[k, j] - smooth[j])
    return confident


class Gate:
    """Says whether the network is within its training, and smooths its output.

    The smoother is a steady-state Kalman filter whose process noise is the change in motion. So
    the slow part is averaged over a second, and what follows the motion passes at once.
    """

    def __init__(self, network: Network, period: float) -> None:
        self._settings = (
            trusted_range(network.inputs),
            trusted_counts(network.inputs, period),
            network.inputs.scale,
            network.bound,
        )
        self.state = [np.zeros((3, 6))]

    def __call__(self, means: Floats, counts: Floats, errors: Floats) -> Mask:
        return _judge(means, counts, errors, *self._settings, self.state[0])


@njit(cache=True)
def _fade(t: Floats, status: Ints, longest: float, state: Floats) -> Floats:
    """Adds its bits to the status in place."""
    origin, last, fault, weight = state
    weights = np.empty(len(t))
    for k in range(len(t)):
        if np.isnan(origin):
            origin = last = t[k]
        # Half a nanosecond keeps a sample that is due on a limit from rounding to either side.
        if status[k] & FAULTS or t[k] - last > longest + 5e-10:
            fault = t[k]
        warming = t[k] - origin < WARM_UP - 5e-10
        step = min(t[k] - last, longest) / FADE
        if warming or t[k] - fault < RECOVERY - 5e-10:
            weight = max(weight - step, 0.0)
        else:
            weight = 1.0 if weight + step > 1 - 1e-4 else weight + step
        status[k] |= _FALLBACK * (weight < 1) + _WARMING_UP * warming
        last, weights[k] = t[k], weight
    state[:] = origin, last, fault, weight
    return weights


class Fader:
    """Gives each sample's share of the network, which moves at a limited pace, and rises only
    after a time without faults."""

    def __init__(self, period: float) -> None:
        self._longest = LONGEST_GAP * period
        self.state = [np.array([np.nan, np.nan, -np.inf, 0.0])]

    def __call__(self, t: Floats, status: Ints) -> Floats:
        return _fade(t, status, self._longest, self.state[0])
