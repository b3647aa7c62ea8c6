"""The motion network, behind a guard of its own. The tracker takes what it gives."""

import math
from typing import Annotated

from undrift.chain.networks import guard, network
from undrift.chain.status import BIT
from undrift.chain.tracker.motion import Learned
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.model.predictors import VelocityModel
from undrift.core.records import Long, Record


class MotionNetworkParameters(Record):
    on: bool
    guard: guard.GuardParameters
    network: network.NetworkParameters


class MotionNetworkState(Record):
    faults: int
    """The status bits of the open block."""
    closed_ns: Long
    output: Annotated[Floats, 6]
    guard: guard.GuardState
    network: network.NetworkState


def configure(p: MotionNetworkParameters, model: VelocityModel, period: float) -> None:
    p.on = True
    network.configure(p.network, model.network)
    guard.configure(p.guard, model.network, period)


@kernel
def close_block(
    s: MotionNetworkState,
    p: MotionNetworkParameters,
    means: Floats,
    count: int,
    age_ns: int,
    learned: Learned,
) -> None:
    network.predict(s.network, p.network, means, s.output)
    if not guard.is_familiar(s.guard, p.guard, means, count):
        s.faults |= BIT.OUTSIDE_TRAINING
    guard.fade(s.guard, p.guard, age_ns, age_ns - s.closed_ns, s.faults)
    s.faults, s.closed_ns, learned.weight = 0, age_ns, s.guard.weight[0]
    for j in range(3):
        learned.correction[j], learned.variance[j] = s.output[j], math.exp(2 * s.output[3 + j])
