"""The tracker: attitude and turn-on biases, from rest, the platform's motion and the field."""

import math
from typing import Annotated

from undrift.chain.scalars import clamp
from undrift.chain.status import BIT
from undrift.chain.tracker import heading, kalman, motion, rest, window
from undrift.chain.tracker.kalman import ACCEL_BIAS, ATTITUDE, GYRO_BIAS, HEADING, MODE, VELOCITY
from undrift.core.algebra import (
    Quaternion,
    Vector,
    add,
    cross,
    dot,
    exp,
    inverse,
    matrix,
    norm,
    product,
    quaternion,
    rotate,
    scaled,
    store,
    vector,
)
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.earth import EARTH_RATE, STANDARD_GRAVITY
from undrift.core.model.calibration import WINDOW, Calibration
from undrift.core.records import Record

FIRST_TILT = 0.8  # rad: how far one sample's force may be from the vertical, with vibration
FIRST_ACCELERATION = 3.0  # m/s²: and the first block's mean
FORCE_NOISE = 0.01  # m/s/√s
FORCE_SCALE_NOISE = 0.005  # √s: what each m/s² of acceleration adds to that
ACCEL_BIAS_WALK = 5e-4  # m/s²/√s
LONGEST_STEP = 2.5  # blocks: a longer one is a gap
LONGEST_GAP = 2.5  # s for which the motion is taken to have gone on as it was
GAP_RATE = 0.02  # rad/s by which it may not have, beyond what the motion shows
UNSEEN_ACCELERATION = 2.0  # m/s² in a gap
CLIPPED_SHARE = 0.3  # of a clipped rate or force, that may be missing
FORCE_MEMORY = 1.5  # s
FREE_FALL = STANDARD_GRAVITY / 4  # of specific force
ORDINARY_SPREADS = 5.0  # as on a warm day
SHORTEST_FALL = 0.35  # s: a hand that shakes is weightless for less
LANDING_SPEED = 3.0  # m/s that the end of a fall may hide between samples
LOST_SPEED = 100.0  # m/s: only a wrong tilt integrates to more
SETTLED = math.radians(10)  # of the tilt's sigma
SETTLING = 1.0  # s for which the attitude is flagged after a fault, at least
RIDE_MEMORY = 10.0  # s
LEVELLING_TIME = 10.0  # s: the time constant with which a known drift in tilt is removed
LEVELLING_SHARE = 0.5  # of the turn-on spread: the fastest rate at which it is removed
LONGEST_SETTLING = 2.5  # s more of quiet that a rest needs in a smooth ride, which has lulls
AGILE_RATE = 0.2  # rad/s of variation, past which the attitude's noise grows no further


class TrackerParameters(Record):
    """Noises and spreads are variances."""

    levelling: bool
    removes_drift: bool
    smoothing: bool
    has_mode: bool
    mode: Annotated[Floats, 3, 3]
    delay: float
    accel_lead: float
    gyro_noise: float
    scale_noise: float
    agility_noise: float
    accel_bias_spread: float
    rest_walk: Annotated[Floats, 3]
    motion_walk: Annotated[Floats, 3]
    motion_shift: float
    ordinary_bias: Annotated[Floats, 3]
    fastest_levelling: float
    tilt_sigma_floor: float
    tilt_sigma_scale: float
    heading_sigma_scale: float
    rest: rest.RestParameters
    motion: motion.MotionParameters
    heading: heading.HeadingParameters


class TrackerState(Record):
    started: bool
    rate: Annotated[Floats, 3]
    """The last sample's, with its bias still in it."""
    levelling_rate: Annotated[Floats, 2]
    """East and north: what takes the filter's `drift` back out of the corrected rates."""
    faults: int
    """The status bits of the open block."""
    blocks: int
    """Since the start, for as long as that matters."""
    force: Annotated[Floats, 3]
    """Low-passed, in the world."""
    riding: float
    """The recent share of time in smooth motion."""
    falling_s: float
    unsettled_s: float
    unseen_angle: float
    unseen_speed: float
    """By how much the attitude and the velocity may have changed in the open block's gaps."""
    rested: bool
    """Since it last moved."""
    restarted: bool
    closed: bool
    """Whether the last sample closed a block."""
    tilt_sigma: float
    heading_sigma: float
    q_offset: Annotated[Floats, 4]
    """From the filter's world to that of the heading."""
    status: int
    filter: kalman.Filter
    window: window.Window
    rest: rest.RestState
    motion: motion.MotionState
    heading: heading.HeadingState


def configure(p: TrackerParameters, calibration: Calibration) -> None:
    tuning, bias = calibration.tracker, calibration.rest
    p.levelling, p.motion_shift = bias.levelling, bias.motion_shift**2
    p.rest_walk, p.motion_walk = bias.bias_walk**2, (bias.motion_walk * bias.bias_walk) ** 2
    p.gyro_noise, p.scale_noise = tuning.gyro_noise**2, tuning.scale_noise**2
    p.agility_noise, p.accel_bias_spread = tuning.agility_noise**2, tuning.accel_bias_spread**2
    p.tilt_sigma_scale, p.heading_sigma_scale = tuning.tilt_sigma_scale, tuning.heading_sigma_scale
    p.delay, p.ordinary_bias = calibration.delay_s, ORDINARY_SPREADS * bias.bias_spread
    p.fastest_levelling = LEVELLING_SHARE * math.hypot(*bias.bias_spread) / math.sqrt(3)
    p.accel_lead, p.tilt_sigma_floor = tuning.accel_lead, tuning.tilt_sigma_floor
    p.has_mode, p.mode = bool(tuning.matrix_mode.any()), tuning.matrix_mode
    rest.configure(p.rest, bias, calibration.block_s)
    if calibration.sees_earth:  # the filter has no Earth rate, and takes it for a wandering bias
        p.rest.prior, p.motion_walk = p.rest.prior + EARTH_RATE**2, p.motion_walk + EARTH_RATE**2
    motion.configure(p.motion, tuning.motion, calibration.velocity_model)
    heading.configure(p.heading, calibration.model.magnetometer)


@kernel
def level(s: TrackerState, p: TrackerParameters, force: Vector) -> None:
    """Starts afresh with this direction in the world as up, keeping only the biases."""
    f = s.filter
    kalman.rotate_world(f, kalman.levelling_rotation(force))
    kalman.forget(f, ATTITUDE, 2, FIRST_TILT**2)
    kalman.forget_drift(f)
    motion.restart(s.motion, p.motion, f)
    store(s.force, 0, (0.0, 0.0, 0.0))
    s.blocks, s.unsettled_s, s.restarted = 0, SETTLING, True


@kernel
def start(s: TrackerState, p: TrackerParameters, force: Vector) -> None:
    f = s.filter
    f.q_wb[0], f.tracks_drift = 1.0, p.removes_drift
    for j in range(3):
        f.P[GYRO_BIAS + j, GYRO_BIAS + j] = p.rest.prior[j]
    kalman.add_noise(f, ACCEL_BIAS, p.accel_bias_spread)
    f.P[MODE, MODE] = 1.0
    level(s, p, force)
    east, north, _ = matrix(quaternion(f.q_wb, 0))
    s.heading.offset, s.heading.variance = -math.atan2(north[0], east[0]), heading.UNKNOWN
    s.started = True
    summarise(s, p)


@kernel
def integrate(s: TrackerState, p: TrackerParameters, x: Floats, dt: float, status: int) -> None:
    """One sample, `dt` after the last."""
    rate, force = vector(x, 0), vector(x, 3)
    if p.has_mode:
        by_mode = (
            dot(vector(p.mode[0], 0), rate),
            dot(vector(p.mode[1], 0), rate),
            dot(vector(p.mode[2], 0), rate),
        )
        rate = add(rate, -s.filter.mode, by_mode)
        kalman.integrate_mode(s.filter, by_mode, min(dt, LONGEST_GAP))
    if not s.started:
        start(s, p, force)
    elif dt > LONGEST_STEP * p.rest.period:
        step = add(rate, -1.0, vector(s.rate, 0))
        rate_sigma = math.sqrt(dot(step, step) / 4 + window.triad_variance(s.window, window.GYRO))
        s.unseen_angle += (GAP_RATE + rate_sigma) * dt
        s.unseen_speed += UNSEEN_ACCELERATION * dt
        s.window.count = 0
    if dt > 0:
        held = dt <= max(LONGEST_GAP, LONGEST_STEP * p.rest.period)
        mean_rate = scaled(0.5, add(rate, 1.0, vector(s.rate, 0)))
        force = add(force, p.accel_lead, cross(rate, force))  # in the axes of the gyro's moment
        kalman.integrate(s.filter, mean_rate, force, dt if held else p.rest.period / 10)
    store(s.rate, 0, rate)
    s.faults, s.closed = s.faults | status, False


@kernel
def sense_field(s: TrackerState, p: TrackerParameters, mag: Vector) -> None:
    """The magnetometer's reading at the last sample."""
    heading.gather(s.heading, p.heading, mag, quaternion(s.filter.q_wb, 0))
    if not s.heading.aligned:
        summarise(s, p)


@kernel
def shift_bias(s: TrackerState, p: TrackerParameters, j: int, change: float) -> None:
    """An earlier stage has changed the bias by about this much."""
    i = GYRO_BIAS + j
    learned = max(1 - s.filter.P[i, i] / p.rest.prior[j], 0.0)
    s.filter.gyro_bias[j] += learned * change


@kernel
def ordinary_bias(s: TrackerState, p: TrackerParameters) -> Vector:
    """The gyro's bias, cut down to what a sensor in good health may have."""
    bias, most = s.filter.gyro_bias, p.ordinary_bias
    return (
        clamp(bias[0], -most[0], most[0]),
        clamp(bias[1], -most[1], most[1]),
        clamp(bias[2], -most[2], most[2]),
    )


@kernel
def corrected_rate(s: TrackerState) -> Vector:
    """At the last sample."""
    rate = add(vector(s.rate, 0), -1.0, vector(s.filter.gyro_bias, 0))
    if not s.filter.tracks_drift:
        return rate
    in_world = s.levelling_rate[0], s.levelling_rate[1], 0.0
    return add(rate, 1.0, rotate(inverse(quaternion(s.filter.q_wb, 0)), in_world))


@kernel
def remove_drift(s: TrackerState, p: TrackerParameters, dt: float) -> None:
    """A bias is found late, when it has already tilted whatever integrates the corrected rates.
    That is undone more slowly than a bias would have done it, and never while it is quiet."""
    drift = s.filter.drift
    for j in range(2):
        drift[j] -= min(dt, LONGEST_GAP) * s.levelling_rate[j]
    seconds = max(LEVELLING_TIME, math.sqrt(drift[0] ** 2 + drift[1] ** 2) / p.fastest_levelling)
    for j in range(2):
        s.levelling_rate[j] = drift[j] / seconds if s.rest.found == rest.MOVING else 0.0


@kernel
def add_process_noise(s: TrackerState, p: TrackerParameters, rate: float, agility: float) -> None:
    f, dt = s.filter, s.filter.elapsed
    acceleration = add(scaled(1 / dt, vector(f.delta_v, 0)), -STANDARD_GRAVITY, (0.0, 0.0, 1.0))
    squared = dot(acceleration, acceleration)
    weightless = dot(vector(f.delta_v, 0), vector(f.delta_v, 0)) < (FREE_FALL * dt) ** 2
    s.falling_s = s.falling_s + dt if weightless else 0.0
    if s.falling_s > SHORTEST_FALL:
        s.unseen_speed += LANDING_SPEED
    if s.faults & BIT.CLIPPED:
        s.unseen_angle += CLIPPED_SHARE * rate * dt
        s.unseen_speed += CLIPPED_SHARE * math.sqrt(squared) * dt
    gyro, unseen = dt * (p.gyro_noise + p.scale_noise * rate**2), min(s.unseen_angle, 1.0) ** 2
    kalman.add_noise(
        f, ATTITUDE, gyro + dt * p.agility_noise * min(agility, AGILE_RATE**2) + unseen
    )
    accel = dt * (FORCE_NOISE**2 + FORCE_SCALE_NOISE**2 * squared)
    kalman.add_noise(f, VELOCITY, accel + min(s.unseen_speed, motion.VEHICLE_SPEED) ** 2)
    drift = 0.0
    for j in range(3):
        # A bias wanders no further than it does between power-ups.
        i, walk = GYRO_BIAS + j, p.rest_walk[j] if s.rest.found else p.motion_walk[j]
        f.P[i, i] = max(f.P[i, i], min(f.P[i, i] + dt * walk, p.rest.prior[j]))
        drift += f.P[i, i] * (f.R_integral[2, j] / dt) ** 2
        i = ACCEL_BIAS + j
        f.P[i, i] = max(f.P[i, i], min(f.P[i, i] + dt * ACCEL_BIAS_WALK**2, p.accel_bias_spread))
    walk = heading.GYRO_MARGIN * p.gyro_noise + (heading.SCALE_NOISE * rate) ** 2
    noise = dt * (walk + heading.BIAS_PERSISTENCE * drift) + unseen
    s.heading.variance = min(s.heading.variance + noise, heading.UNKNOWN)


@kernel
def averaging_gain(steady: float, count: int) -> float:
    """Of a running mean that is a plain one until its memory is full."""
    return min(max(steady, 1.0 / count), 1.0)


@kernel
def predict(s: TrackerState, p: TrackerParameters, means: Floats) -> None:
    """The half of a block's work that widens the covariance."""
    f, dt = s.filter, s.filter.elapsed
    kalman.begin_propagation(f)
    if p.smoothing:
        kalman.copy(f.P, f.P_cross)
    kalman.finish_propagation(f)
    window.append(s.window, means)
    s.blocks = min(s.blocks + 1, 1000)
    rate = add(vector(means, 0), -1.0, vector(f.gyro_bias, 0))
    up = matrix(quaternion(f.q_wb, 0))[2]
    # A steady roll has no variance, and is no car's either.
    rolling = max(dot(rate, rate) - dot(rate, up) ** 2 - AGILE_RATE**2, 0.0)
    agility = window.tilting_variance(s.window, up) + rolling
    motion.observe_agility(s.motion, agility, averaging_gain(dt / motion.AGILITY_MEMORY, s.blocks))
    add_process_noise(s, p, norm(rate), agility)

    rest.detect(s.rest, p.rest, s.window, f, LONGEST_SETTLING * s.riding)
    if s.blocks >= WINDOW:
        riding = s.motion.smoothness if s.rest.found == rest.MOVING else 0.0
        s.riding += (riding - s.riding) * averaging_gain(dt / RIDE_MEMORY, s.blocks - WINDOW + 1)
    s.rested |= s.rest.found == rest.AT_REST
    if s.rested and rest.is_shaken(p.rest, s.window):  # motors and handling shift a bias
        s.rested = False
        for j in range(3):
            i = GYRO_BIAS + j
            f.P[i, i] = max(f.P[i, i], p.motion_shift * p.rest.prior[j])


@kernel
def is_lost(s: TrackerState) -> bool:
    """Whether the tilt is too far off for a linear filter to correct."""
    force, velocity = vector(s.force, 0), vector(s.filter.velocity, 0)
    size = norm(force)
    upset = force[2] < size / 2 and abs(size / STANDARD_GRAVITY - 1) < 0.4
    return upset or not dot(velocity, velocity) < LOST_SPEED**2


@kernel
def correct(s: TrackerState, p: TrackerParameters, means: Floats) -> None:
    """The half that narrows it."""
    f, dt = s.filter, s.filter.elapsed
    if p.smoothing:
        kalman.copy(f.P, f.P_prior)
    share = 1.0 if p.levelling and not s.faults & (BIT.CLIPPED | BIT.SHOCK) else 0.0
    if s.rest.found == rest.AT_REST:
        rest.measure(s.rest, p.rest, s.window, f)
    if s.blocks == 1:
        rest.measure_gravity(f, FIRST_ACCELERATION**2)
    motion.measure(s.motion, p.motion, f, means, share)

    force = scaled(1 / dt, vector(f.delta_v, 0))
    change = add(force, -1.0, vector(s.force, 0))
    store(s.force, 0, add(vector(s.force, 0), min(dt / FORCE_MEMORY, 1.0), change))
    kalman.inject(f)
    s.restarted = False
    if is_lost(s):
        level(s, p, vector(s.force, 0))
        f.P[HEADING, HEADING] += heading.UNKNOWN
        s.heading.variance = heading.UNKNOWN
    if f.tracks_drift:
        remove_drift(s, p, dt)

    tilt = f.P[ATTITUDE, ATTITUDE] + f.P[ATTITUDE + 1, ATTITUDE + 1]
    if s.heading.aligned:  # the magnetometer has already corrected what the filter now finds
        s.heading.offset -= f.error[HEADING]
    rate = add(vector(means, 0), -1.0, vector(f.gyro_bias, 0))
    heading.measure(s.heading, p.heading, dt, norm(rate), tilt / 2)

    unsettled = tilt > SETTLED**2 or s.rest.tilted_s > rest.TILT_PATIENCE / 2
    unsettled |= s.restarted or s.unseen_speed > 0
    s.unsettled_s = SETTLING + dt / 2 if unsettled else max(s.unsettled_s - dt, 0.0)
    s.faults, s.unseen_angle, s.unseen_speed = 0, 0.0, 0.0


@kernel
def tilt_sigma(p: TrackerParameters, P: Floats) -> float:
    variance = max(P[ATTITUDE, ATTITUDE] + P[ATTITUDE + 1, ATTITUDE + 1], 0.0)
    return math.sqrt(p.tilt_sigma_scale**2 * variance + p.tilt_sigma_floor**2)


@kernel
def summarise(s: TrackerState, p: TrackerParameters) -> None:
    """What holds until the next block closes."""
    P, field = s.filter.P, s.heading
    s.tilt_sigma = tilt_sigma(p, P)
    if field.present:
        s.heading_sigma = heading.sigma(field.variance)
    else:
        s.heading_sigma = p.heading_sigma_scale * math.sqrt(max(P[HEADING, HEADING], 0.0))
    s.heading_sigma = min(s.heading_sigma, math.sqrt(heading.UNKNOWN))
    store(s.q_offset, 0, exp((0.0, 0.0, field.offset)))
    s.status = BIT.UNSETTLED if s.unsettled_s > 0 else 0
    if field.present and (field.coasting or not field.aligned):
        s.status |= BIT.COASTING


@kernel
def close_block(s: TrackerState, p: TrackerParameters, means: Floats) -> None:
    if s.filter.elapsed > 0:
        predict(s, p, means)
        correct(s, p, means)
        summarise(s, p)
        s.closed = True


@kernel
def attitude(s: TrackerState, p: TrackerParameters) -> Quaternion:
    """`q_wb` at the last sample's stamp, which is later than what the sample shows."""
    rate = add(vector(s.rate, 0), -1.0, vector(s.filter.gyro_bias, 0))
    q_wb = product(quaternion(s.filter.q_wb, 0), exp(scaled(p.delay, rate)))
    return product(quaternion(s.q_offset, 0), q_wb)
