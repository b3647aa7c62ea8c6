"""The chain, a sample at a time. numba compiles it for Python, and the firmware's C is made of it.

The network and the rest stage advance when a block of samples closes, and their output holds
through the next block. The guard blends the chain that has the network with the one that has not,
so that falling back gives what the other stages alone would have given.
"""

from collections.abc import Collection
from typing import Annotated

from undrift.chain import (
    classical,
    clock,
    guard,
    health,
    level,
    lstm,
    mismatch,
    network,
    rest,
    screen,
)
from undrift.chain.scalars import accumulate, nanoseconds
from undrift.chain.status import BIT
from undrift.core.algebra import add, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.model.calibration import STAGES, Calibration
from undrift.core.records import Long, Record
from undrift.core.series import EARLY


class Parameters(Record):
    block_ns: Long
    early_ns: Long
    check_ns: Long
    signal_count: int
    resting: bool
    learned: bool
    rows_per_sample: int
    """The network's work ahead of each block. With 0, all is done as it closes."""
    clock: clock.ClockParameters
    screen: screen.ScreenParameters
    health: health.HealthParameters
    mismatch: mismatch.MismatchParameters
    rest: rest.RestParameters
    level: level.LevelParameters
    guard: guard.GuardParameters
    classical: classical.ClassicalParameters
    network: network.NetworkParameters


class State(Record):
    clock: clock.ClockState
    origin_ns: Long
    """The clock's time at the first finite sample."""
    age_ns: Long
    """Of the last one."""
    block_ns: Long
    """The age at which the open block began."""
    skipped: float
    """How many blocks that was after the one before."""
    count: int
    totals: Annotated[Floats, network.SIGNALS, 2]
    means: Annotated[Floats, network.SIGNALS]
    error: Annotated[Floats, 6]
    """The network's, and the bias that it leaves."""
    fallback: Annotated[Floats, 6]
    """The bias that there is without the network."""
    output: Annotated[Floats, 6]
    block_status: int
    status: int
    screen: screen.ScreenState
    health: health.HealthState
    mismatch: mismatch.MismatchState
    rest: rest.RestState
    plain_rest: rest.RestState
    level: level.LevelState
    guard: guard.GuardState
    classical: classical.ClassicalState
    network: network.NetworkState


def configure(
    calibration: Calibration,
    stages: Collection[str] = STAGES,
    guarded: bool = True,
    check_s: float = health.PERIOD,
) -> Parameters:
    if "network" not in stages:
        calibration = calibration.but(network=None)
    p, period = Parameters(), calibration.block_s
    p.block_ns, p.early_ns, p.signal_count = nanoseconds(period), nanoseconds(EARLY * period), 6
    clock.configure(p.clock, period)
    screen.configure(p.screen, calibration)
    classical.configure(p.classical, calibration.model)
    health.configure(p.health, calibration)
    mismatch.configure(p.mismatch, calibration)
    p.check_ns = nanoseconds(check_s)
    # The rest stage would take the Earth's rate for bias.
    if "rest" in stages and calibration.rest.enabled and not calibration.sees_earth:
        p.resting = True
        rest.configure(p.rest, calibration.rest, period)
        level.configure(p.level, calibration.rest)
    if calibration.network:
        network.configure(p.network, calibration.network)
        p.learned, p.signal_count = True, p.network.signal_count
        if guarded:
            guard.configure(p.guard, calibration.network, period)
    return p


@kernel
def reset(s: State, p: Parameters) -> None:
    """Makes a state of zeros that of power-up."""
    screen.reset(s.screen, p.screen)
    if p.resting:
        rest.reset(s.rest, p.rest)
        if p.guard.on:
            rest.reset(s.plain_rest, p.rest)
    if p.level.on:
        level.reset(s.level, p.level)


@kernel
def close_block(s: State, p: Parameters) -> None:
    for j in range(p.signal_count):
        s.means[j] = s.totals[j, 0] / s.count
        s.totals[j, 0] = s.totals[j, 1] = 0.0
    for j in range(6):
        s.error[j] = 0.0
    confident, stillness, age = True, rest.MOVING, s.block_ns * 1e-9
    if p.learned:
        network.predict(s.network, p.network, s.means, s.error)
    if p.guard.on:
        confident = guard.judge(s.guard, p.guard, s.means, s.count, s.error)
        if p.resting:
            s.fallback[0] = s.fallback[1] = s.fallback[2] = 0.0
            rest.track(s.plain_rest, p.rest, s.means, s.fallback, age, s.skipped)
    if p.resting:
        stillness = rest.track(s.rest, p.rest, s.means, s.error, age, s.skipped)

    trusted = s.fallback if p.guard.on and not confident else s.error
    rate = add(vector(s.means, 0), -1.0, vector(trusted, 0))
    force = add(vector(s.means, 3), -1.0, vector(trusted, 3))
    status = health.watch(
        s.health, p.health, p.check_ns, s.block_ns, rate, force, stillness != rest.MOVING
    )
    if stillness == rest.AT_REST:
        status |= BIT.AT_REST
    s.block_status = status if confident else status | BIT.OUTSIDE_TRAINING
    s.count = 0


@kernel
def step(s: State, p: Parameters, t_ns: int, raw: Floats, temp: float) -> int:
    """Corrects one sample into `s.output`, and returns its status."""
    if not (clock.advance(s.clock, p.clock, t_ns) and screen.is_finite(raw)):
        if p.guard.on:
            s.guard.lost_sample = True
        return s.status | BIT.INVALID
    first, x = s.count == 0, s.output
    if first:
        s.origin_ns = s.clock.now_ns
    dt_ns = s.clock.now_ns - s.origin_ns - s.age_ns
    dt = dt_ns * 1e-9
    s.age_ns += dt_ns

    status = screen.inspect(s.screen, p.screen, raw, temp, first)
    classical.correct(s.classical, p.classical, raw, s.screen.temp, dt, first, x)

    closes = s.age_ns + p.early_ns >= s.block_ns + p.block_ns
    if closes:
        close_block(s, p)
        offset = add(vector(raw, 0), -1.0, vector(x, 0))
        mismatch.watch(s.mismatch, p.mismatch, s.means, offset, s.screen.temp)
        if s.mismatch.found:
            s.block_status = s.block_status & ~BIT.HEALTHY | BIT.MISMATCH
        s.skipped = 0.0
        while s.age_ns + p.early_ns >= s.block_ns + p.block_ns:  # a 64-bit division costs 1 KB
            s.block_ns += p.block_ns
            s.skipped += 1
    for j in range(6):
        accumulate(s.totals[j], x[j])
    s.count += 1
    if p.learned:
        network.gather(s.network, p.network, x, s.screen.temp, dt, first, s.totals)
        if p.rows_per_sample > 0 and not closes:
            lstm.prepare(s.network.lstm, p.network.lstm, p.rows_per_sample)

    status |= s.block_status
    for j in range(6):
        x[j] -= s.error[j]
    if p.guard.on:
        status |= guard.fade(s.guard, p.guard, s.age_ns, dt_ns, status)
        for j in range(6):
            x[j] += (1 - s.guard.weight[0]) * (s.error[j] - s.fallback[j])
    if p.level.on:
        level.integrate(s.level, x, dt, first or dt_ns > level.LONGEST_STEP_NS)
        if closes:
            level.close_block(s.level, p.level, x, status & BIT.AT_REST != 0, s.rest.variance)
        if not s.level.lost:
            for j in range(3):
                x[j] -= s.level.bias[j]
    s.status = status
    return status


@kernel
def observe(s: State, innovation: Floats, count: int) -> None:
    health.observe(s.health, innovation, count)
