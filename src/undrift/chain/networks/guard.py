"""The guard: how far to trust the network, block by block and then sample by sample."""

from typing import Annotated

import numpy as np

from undrift.chain.networks.network import SIGNALS
from undrift.chain.scalars import accumulate, nanoseconds
from undrift.chain.status import BIT
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel, subroutine
from undrift.core.model.network import TEMPERATURE, VIBRATION, Inputs, Network
from undrift.core.records import Long, Record

WARM_UP = 3.0  # s
RECOVERY = 2.0  # s without a fault before the network returns
FADE = 1.0  # s from all of it to none, and back
LONGEST_GAP = 2.5  # blocks
SATURATED = 0.98  # of the bound
SLOW_GAIN = 0.1  # a block: the smoother's, while the sensor's motion does not change
MOTION_GAIN = 10.0  # what each unit of change in a normalised input adds to that
COUNT_GAIN = 0.1  # a block: of the mean number of samples in one

FAULTS = BIT.OUTSIDE_TRAINING | BIT.SHOCK | BIT.CLIPPED | BIT.INVALID | BIT.STALE | BIT.MISMATCH
WARM_UP_NS, RECOVERY_NS = nanoseconds(WARM_UP), nanoseconds(RECOVERY)


class GuardParameters(Record):
    on: bool
    signal_count: int
    low: Annotated[Floats, SIGNALS]
    high: Annotated[Floats, SIGNALS]
    fewest: float
    most: float
    motion_scale: Annotated[Floats, 6]
    largest: Annotated[Floats, 6]
    longest_gap_ns: Long


class GuardState(Record):
    recovering_ns: int
    """What is left of the recovery."""
    weight: Annotated[Floats, 2]
    """The network's share, as a Kahan sum."""
    last: Annotated[Floats, 6]
    smooth: Annotated[Floats, 6]
    count: float
    lost_sample: bool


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


def configure(p: GuardParameters, network: Network, period: float) -> None:
    p.on, p.signal_count = True, len(network.inputs.scale)
    p.low, p.high = trusted_range(network.inputs)
    p.fewest, p.most = trusted_counts(network.inputs, period)
    p.motion_scale, p.largest = network.inputs.scale[:6], SATURATED * network.bound
    p.longest_gap_ns = nanoseconds(LONGEST_GAP * period)


@kernel
def is_familiar(s: GuardState, p: GuardParameters, means: Floats, count: int) -> bool:
    """Whether a block's means, and the samples' rate, are like those of training."""
    s.count += (count - s.count) * (COUNT_GAIN if s.count > 0 else 1.0)
    familiar = p.fewest <= s.count <= p.most
    for j in range(p.signal_count):
        familiar &= p.low[j] <= means[j] <= p.high[j]
    return familiar


@subroutine
def judge(s: GuardState, p: GuardParameters, means: Floats, count: int, error: Floats) -> bool:
    """Whether the network is within its training. Its error is smoothed in place.

    The smoother is a steady-state Kalman filter whose process noise is the change in motion. So
    the slow part is averaged over a second, and what follows the motion passes at once.
    """
    confident, change = is_familiar(s, p, means, count), 0.0
    for j in range(6):
        confident &= abs(error[j]) <= p.largest[j]
        change = max(change, abs(means[j] - s.last[j]) / p.motion_scale[j])
        s.last[j] = means[j]
    gain = min(SLOW_GAIN + MOTION_GAIN * change, 1.0)
    for j in range(6):
        s.smooth[j] += gain * (error[j] - s.smooth[j])
        error[j] = s.smooth[j]
    return confident


@kernel
def fade(s: GuardState, p: GuardParameters, age_ns: int, dt_ns: int, status: int) -> int:
    """Moves the network's share at a limited pace. It rises only after a time without faults."""
    if status & FAULTS or s.lost_sample or dt_ns > p.longest_gap_ns:
        s.recovering_ns = RECOVERY_NS
    else:
        s.recovering_ns = max(s.recovering_ns - dt_ns, 0)
    s.lost_sample = False
    warming = age_ns < WARM_UP_NS
    falling = warming or s.recovering_ns > 0
    if not falling and s.weight[0] == 1:
        return 0
    step = min(dt_ns, p.longest_gap_ns) * (1e-9 / FADE)
    accumulate(s.weight, -step if falling else step)
    if s.weight[0] < 0:
        s.weight[0] = s.weight[1] = 0.0
    elif not falling and s.weight[0] > 1 - 1e-4:
        s.weight[0], s.weight[1] = 1.0, 0.0
    return (BIT.FALLBACK if s.weight[0] < 1 else 0) | (BIT.WARMING_UP if warming else 0)
