"""The chain, a sample at a time. numba compiles it for Python, and the firmware's C is made of it.

The network and the tracker advance when a block of samples closes, and their output holds through
the next block. The tracker sees what the network leaves, so that no error is removed twice.
"""

import math
from collections.abc import Collection
from typing import Annotated

from undrift.chain import classical
from undrift.chain.monitors import clock, health, mismatch, screen
from undrift.chain.networks import guard, lstm, motion_network, network, saturation_network
from undrift.chain.scalars import accumulate, nanoseconds
from undrift.chain.status import BIT
from undrift.chain.tracker import rest, state, tracker
from undrift.core.algebra import add, store, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel, subroutine
from undrift.core.model.calibration import STAGES, Calibration
from undrift.core.records import Long, Record
from undrift.core.series import EARLY

TILT_SIGMA, HEADING_SIGMA, ATTITUDE_WIDTH = 4, 5, 6
"""Places in an attitude's output, after its quaternion."""
SLOW_ERROR_MEMORY = 100  # blocks


class Parameters(Record):
    block_ns: Long
    early_ns: Long
    check_ns: Long
    """The period of the health check."""
    signal_count: int
    tracking: bool
    removes_bias: bool
    sees_earth: bool
    learned: bool
    rows_per_sample: int
    """Each network's work ahead of each block. With 0, all is done as it closes."""
    clock: clock.ClockParameters
    screen: screen.ScreenParameters
    health: health.HealthParameters
    mismatch: mismatch.MismatchParameters
    tracker: state.TrackerParameters
    guard: guard.GuardParameters
    classical: classical.ClassicalParameters
    network: network.NetworkParameters
    motion: motion_network.MotionNetworkParameters
    saturation: saturation_network.SaturationNetworkParameters


class State(Record):
    clock: clock.ClockState
    origin_ns: Long
    """The clock's time at the first finite sample."""
    age_ns: Long
    """Of the last one."""
    block_ns: Long
    """The age at which the open block began."""
    count: int
    totals: Annotated[Floats, network.SIGNALS, 2]
    means: Annotated[Floats, network.SIGNALS]
    error: Annotated[Floats, 6]
    """The network's."""
    slow_error: Annotated[Floats, 3]
    """Its recent mean on the gyro, which the tracker cannot tell from bias."""
    slow_blocks: int
    weight: float
    """The network's share as the last block closed."""
    residual: Annotated[Floats, 6]
    """That block's means, less what the network removed."""
    output: Annotated[Floats, 6]
    block_status: int
    status: int
    screen: screen.ScreenState
    health: health.HealthState
    mismatch: mismatch.MismatchState
    tracker: state.TrackerState
    guard: guard.GuardState
    classical: classical.ClassicalState
    network: network.NetworkState
    motion: motion_network.MotionNetworkState
    saturation: saturation_network.SaturationNetworkState


def configure(
    calibration: Calibration,
    stages: Collection[str] = STAGES,
    guarded: bool = True,
    check_s: float = health.PERIOD,
    attitude: bool = False,
) -> Parameters:
    """With `attitude`, the tracker runs even where its bias is not to be removed."""
    if "network" not in stages:
        calibration = calibration.but(network=None, velocity_model=None, saturation_network=None)
    p, period = Parameters(), calibration.block_s
    p.block_ns, p.early_ns, p.signal_count = nanoseconds(period), nanoseconds(EARLY * period), 6
    clock.configure(p.clock, period)
    screen.configure(p.screen, calibration)
    classical.configure(p.classical, calibration.model)
    health.configure(p.health, calibration)
    mismatch.configure(p.mismatch, calibration)
    p.check_ns = nanoseconds(check_s)
    p.sees_earth = calibration.sees_earth  # the tracker would take the Earth's rate for bias
    p.tracking = attitude or ("rest" in stages and not calibration.sees_earth)
    p.removes_bias = "rest" in stages and calibration.rest.enabled and not calibration.sees_earth
    state.configure(p.tracker, calibration)
    if calibration.network:
        network.configure(p.network, calibration.network)
        p.learned, p.signal_count = True, p.network.signal_count
        if guarded:
            guard.configure(p.guard, calibration.network, period)
    if calibration.velocity_model and p.tracking:
        motion_network.configure(p.motion, calibration.velocity_model, period)
        p.signal_count = max(p.signal_count, p.motion.network.signal_count)
    if calibration.saturation_network:
        saturation_network.configure(p.saturation, calibration.saturation_network)
    return p


@kernel
def reset(s: State, p: Parameters) -> None:
    """Makes a state of zeros that of power-up."""
    screen.reset(s.screen, p.screen)


@kernel
def hand_over(s: State, p: Parameters, confident: bool) -> None:
    """As the network fades, the slow part of its error passes to the tracker's bias, or back."""
    change, s.weight = s.weight - s.guard.weight[0], s.guard.weight[0]
    if confident and not s.status & guard.FAULTS:
        s.slow_blocks = min(s.slow_blocks + 1, SLOW_ERROR_MEMORY)
        for j in range(3):
            s.slow_error[j] += (s.error[j] - s.slow_error[j]) / s.slow_blocks
    for j in range(3):
        tracker.shift_bias(s.tracker, p.tracker, j, change * s.slow_error[j])


@subroutine
def close_block(s: State, p: Parameters) -> None:
    for j in range(p.signal_count):
        s.means[j] = s.totals[j, 0] / s.count
        s.totals[j, 0] = s.totals[j, 1] = 0.0
    for j in range(6):
        s.residual[j] = s.means[j]
    s.block_status = 0
    if p.learned:
        weight = (s.weight + s.guard.weight[0]) / 2 if p.guard.on else 1.0
        for j in range(6):
            s.residual[j] -= weight * s.error[j]
        network.predict(s.network, p.network, s.means, s.error)
    if p.guard.on:
        confident = guard.judge(s.guard, p.guard, s.means, s.count, s.error)
        s.block_status = 0 if confident else BIT.OUTSIDE_TRAINING
        if p.tracking:
            hand_over(s, p, confident)
    if p.motion.on:
        learned = s.tracker.motion.learned
        motion_network.close_block(s.motion, p.motion, s.means, s.count, s.age_ns, learned)
    s.count = 0


@subroutine
def track_block(s: State, p: Parameters, start_ns: int) -> None:
    rate, quiet = vector(s.residual, 0), False
    if p.tracking:
        tracker.close_block(s.tracker, p.tracker, s.residual)
        rate = add(rate, -1.0, health.ordinary_bias(p.health, s.tracker.filter.gyro_bias))
        quiet = s.tracker.rest.found != rest.MOVING and not p.sees_earth
        if quiet and s.tracker.rest.found == rest.AT_REST:
            s.block_status |= BIT.AT_REST
    force = vector(s.residual, 3)
    s.block_status |= health.watch(s.health, p.health, p.check_ns, start_ns, rate, force, quiet)
    if s.mismatch.found:
        s.block_status = s.block_status & ~BIT.HEALTHY | BIT.MISMATCH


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

    status = screen.inspect(s.screen, p.screen, raw, temp, dt, first)
    for j in range(6):
        x[j] = raw[j]
    if p.saturation.on and saturation_network.restore(s.saturation, p.saturation, x, dt):
        s.screen.x.lost = s.screen.y.lost = s.screen.z.lost = 0.0  # or it would be added twice
    classical.correct(s.classical, p.classical, x, s.screen.temp, dt, first)

    closes = s.age_ns + p.early_ns >= s.block_ns + p.block_ns
    start_ns = s.block_ns
    if closes:
        close_block(s, p)
        offset = add(vector(raw, 0), -1.0, vector(x, 0))
        mismatch.watch(s.mismatch, p.mismatch, s.means, offset, s.screen.temp)
        while s.age_ns + p.early_ns >= s.block_ns + p.block_ns:  # a 64-bit division costs 1 KB
            s.block_ns += p.block_ns
    for j in range(6):
        accumulate(s.totals[j], x[j])
    s.count += 1
    if p.learned:
        network.gather(s.network, p.network, x, s.screen.temp, dt, first, s.totals)
        if p.rows_per_sample > 0 and not closes:
            lstm.prepare(s.network.lstm, p.network.lstm, p.rows_per_sample)
    if p.motion.on:
        if not p.learned:
            network.gather(s.motion.network, p.motion.network, x, 0.0, dt, first, s.totals)
        if p.rows_per_sample > 0 and not closes:
            lstm.prepare(s.motion.network.lstm, p.motion.network.lstm, p.rows_per_sample)
        s.motion.faults |= status

    if p.learned:
        weight = 1.0
        if p.guard.on:
            faults = status | s.block_status | s.status & (BIT.STALE | BIT.MISMATCH)
            status |= guard.fade(s.guard, p.guard, s.age_ns, dt_ns, faults)
            weight = s.guard.weight[0]
        for j in range(6):
            x[j] -= weight * s.error[j]
    if p.tracking:
        if not s.tracker.started:
            tracker.start(s.tracker, p.tracker, vector(x, 3))
        tracker.integrate(s.tracker, p.tracker, x, dt, s.screen)
    if closes:
        track_block(s, p, start_ns)
    if p.removes_bias:
        store(x, 0, tracker.corrected_rate(s.tracker))
    status |= s.block_status
    s.status = status
    return status


@kernel
def sense_field(s: State, p: Parameters, mag: Floats) -> None:
    """The magnetometer's reading at the last sample; NaN if it has no new one."""
    if s.tracker.started:
        tracker.sense_field(s.tracker, p.tracker, vector(mag, 0))


@kernel
def attitude(s: State, p: Parameters, out: Floats) -> int:
    """Writes `q_wb` and its sigmas as of the last sample, and returns their status bits."""
    if not s.tracker.started:
        store(out, 0, (1.0, 0.0, 0.0, 0.0))
        out[TILT_SIGMA] = out[HEADING_SIGMA] = math.pi
        return BIT.UNSETTLED
    store(out, 0, tracker.attitude(s.tracker, p.tracker))
    out[TILT_SIGMA], out[HEADING_SIGMA] = s.tracker.tilt_sigma, s.tracker.heading_sigma
    return s.tracker.status


@kernel
def observe(s: State, innovation: Floats, count: int) -> None:
    health.observe(s.health, innovation, count)
