"""The saturation network: a `Network` on single raw samples, which gives what a gyro at the end of
its range does not read. That end is the top of its inputs' range."""

from typing import Annotated

from undrift.chain.networks import guard, network
from undrift.chain.scalars import clamp
from undrift.core.arrays import Floats
from undrift.core.compiled import subroutine
from undrift.core.model.network import Network
from undrift.core.records import Record

OPENS, OPEN = 0.9, 0.97
"""Shares of the range between which its output is faded in. A sensor's own low-pass filter rounds
the corners of a clipped span, and its axes differ in their range."""
BEYOND = 1.05  # of the range: a reading that shows another range
LONGEST_SPAN = 0.5  # s: a longer one is a steady turn, and no swing of a foot


class SaturationNetworkParameters(Record):
    on: bool
    limit: float  # rad/s
    slowest: float  # Hz
    fastest: float  # Hz
    network: network.NetworkParameters


class SaturationNetworkState(Record):
    signals: Annotated[Floats, 7]
    """The sample, and how many of the gyro's axes are saturated."""
    excess: Annotated[Floats, 6]
    step: float
    """The recent mean of the seconds between samples."""
    span_s: float
    other_range: bool
    network: network.NetworkState


def configure(p: SaturationNetworkParameters, model: Network) -> None:
    p.on, p.limit = True, model.inputs.high[0]
    p.slowest, p.fastest = guard.trusted_counts(model.inputs, 1.0)
    network.configure(p.network, model)


@subroutine
def restore(
    s: SaturationNetworkState, p: SaturationNetworkParameters, x: Floats, dt: float
) -> bool:
    """Adds the excess to a raw sample, in place. Returns whether the network is in use."""
    saturated = 0.0
    for j in range(3):
        saturated += clamp((abs(x[j]) / p.limit - OPENS) / (OPEN - OPENS), 0.0, 1.0)
        s.other_range |= abs(x[j]) > BEYOND * p.limit
    for j in range(6):
        s.signals[j] = x[j]
    s.signals[6] = saturated
    network.predict(s.network, p.network, s.signals, s.excess)
    s.span_s = s.span_s + dt if saturated > 0 else 0.0
    s.step += (dt - s.step) * (guard.COUNT_GAIN if s.step > 0 else 1.0)
    if s.other_range or s.span_s > LONGEST_SPAN or not s.step * p.slowest < 1 < s.step * p.fastest:
        return False
    for j in range(3):
        share = clamp((abs(x[j]) / p.limit - OPENS) / (OPEN - OPENS), 0.0, 1.0)
        x[j] += s.excess[j] * (share if x[j] > 0 else -share)
    return True
