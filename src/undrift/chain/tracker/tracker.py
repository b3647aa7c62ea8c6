"""The tracker: attitude and turn-on biases, from rest, the platform's motion and the field."""

import math

from undrift.chain.euler import UNKNOWN
from undrift.chain.monitors.screen import ScreenState
from undrift.chain.status import BIT
from undrift.chain.tracker import heading, kalman, motion, rest, window
from undrift.chain.tracker.kalman import ACCEL_BIAS, ATTITUDE, GYRO_BIAS, HEADING, SCALE
from undrift.chain.tracker.motion import MEMORY, PERSISTENCE
from undrift.chain.tracker.process_noise import add_process_noise
from undrift.chain.tracker.state import LONGEST_GAP, LOST_SPEED, TrackerParameters, TrackerState
from undrift.core.algebra import (
    Quaternion,
    Vector,
    add,
    basis,
    cross,
    dot,
    exp,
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
from undrift.core.compiled import kernel, subroutine
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.model.calibration import WINDOW

FIRST_TILT = 0.5  # rad: how far one sample's force may be from the vertical, with vibration
UNSEEN_ACCELERATION = 1.5  # m/s² in a gap
SHORTEST_UPDATE = 0.15  # s: the filter takes the usual blocks two at a time
WANDER_FACTOR = 16.0  # on the square of the tilt's recent corrections, in its variance
CLIPPED_SHARE = 0.5  # of a clipped force: one sigma of what is missing
SETTLED = math.radians(10)  # of the tilt's sigma


@subroutine
def level(s: TrackerState, p: TrackerParameters, force: Vector) -> None:
    """Starts afresh with this direction in the world as up, keeping only the biases."""
    f = s.filter
    kalman.rotate_world(f, kalman.levelling_rotation(force))
    kalman.forget(f, ATTITUDE, 2)
    kalman.add_noise(f, ATTITUDE, 2, FIRST_TILT**2)
    motion.restart(s.motion, p.motion, f)
    store(s.force, 0, (0.0, 0.0, STANDARD_GRAVITY))
    s.unsettled_s, s.restarted = PERSISTENCE, True


@subroutine
def assume_priors(f: kalman.Filter, p: TrackerParameters) -> None:
    """Of the sensor's errors, unless a saved state has given better ones."""
    if kalman.variance_of(f, GYRO_BIAS) == 0:
        for j in range(3):
            kalman.widen(f, GYRO_BIAS + j, p.rest.prior[j])
            kalman.widen(f, SCALE + j, p.scale_spread[j])
        kalman.add_noise(f, ACCEL_BIAS, 3, p.accel_bias_spread)


@subroutine
def start(s: TrackerState, p: TrackerParameters, force: Vector) -> None:
    """Before the first sample, given its force."""
    f = s.filter
    f.q_wb[0] = 1.0
    assume_priors(f, p)
    level(s, p, force)
    east, north, _ = matrix(quaternion(f.q_wb, 0))
    s.heading.offset, s.heading.variance = -math.atan2(north[0], east[0]), UNKNOWN
    s.started = True
    summarise(s, p)


@kernel
def add_saturation_noise(s: TrackerState, j: int, variance: float) -> None:
    """About the gyro's axis j."""
    if variance > 0:
        axis = rotate(quaternion(s.filter.q_wb, 0), basis(j))
        kalman.add_noise_along(s.filter, ATTITUDE, axis, variance)
        s.heading.drift += variance * axis[2] ** 2
        s.unsettled_s = PERSISTENCE


@kernel
def integrate(
    s: TrackerState, p: TrackerParameters, x: Floats, dt: float, faults: ScreenState
) -> None:
    """One sample, `dt` after the last."""
    rate, force = vector(x, 0), vector(x, 3)
    if p.has_mode:
        by_mode = (
            dot(vector(p.mode[0], 0), rate),
            dot(vector(p.mode[1], 0), rate),
            dot(vector(p.mode[2], 0), rate),
        )
        rate = add(rate, -s.filter.scale[0], by_mode)
        kalman.integrate_mode(s.filter, by_mode, min(dt, LONGEST_GAP))
    if dt > p.longest_step:
        step = add(rate, -1.0, vector(s.rate, 0))
        rate_sigma = math.sqrt(dot(step, step) / 4 + window.triad_variance(s.window, window.GYRO))
        s.unseen_angle += rate_sigma * dt
        s.unseen_speed += UNSEEN_ACCELERATION * dt
        s.window.count, s.unsettled_s = 0, PERSISTENCE
        s.status |= BIT.UNSETTLED
    if dt > 0:
        held = dt <= max(LONGEST_GAP, p.longest_step)
        mean_rate = scaled(0.5, add(rate, 1.0, vector(s.rate, 0)))
        force = add(force, p.accel_lead, cross(rate, force))  # in the axes of the gyro's moment
        seconds = dt if held else p.rest.period / 10
        if faults.recovering:
            mean_rate = add(mean_rate, 1 / seconds, (faults.x.lost, faults.y.lost, faults.z.lost))
            add_saturation_noise(s, 0, faults.x.variance)
            add_saturation_noise(s, 1, faults.y.variance)
            add_saturation_noise(s, 2, faults.z.variance)
        kalman.integrate(s.filter, mean_rate, force, seconds, not p.has_mode)
        s.unseen_angle += 0.0 if held else 1.0
    store(s.rate, 0, rate)
    if faults.saturated >> 3:
        for j in range(3):
            if faults.saturated & 8 << j:
                axis, lost = (
                    rotate(quaternion(s.filter.q_wb, 0), basis(j)),
                    CLIPPED_SHARE * x[3 + j],
                )
                store(s.clipped, 0, add(vector(s.clipped, 0), lost * min(dt, p.rest.period), axis))
    s.unseen_angle += min(faults.unseen_angle, SETTLED)
    s.closed = False


@subroutine
def sense_field(s: TrackerState, p: TrackerParameters, mag: Vector) -> None:
    """The magnetometer's reading at the last sample."""
    heading.gather(s.heading, p.heading, mag, quaternion(s.filter.q_wb, 0))
    if not s.heading.aligned:
        summarise(s, p)


@kernel
def shift_bias(s: TrackerState, p: TrackerParameters, j: int, change: float) -> None:
    """An earlier stage has changed the bias by about this much."""
    learned = max(1 - kalman.variance_of(s.filter, GYRO_BIAS + j) / p.rest.prior[j], 0.0)
    s.filter.gyro_bias[j] += learned * change


@kernel
def corrected_rate(s: TrackerState) -> Vector:
    """At the last sample."""
    return add(vector(s.rate, 0), -1.0, vector(s.filter.gyro_bias, 0))


@kernel
def averaging_gain(steady: float, count: int) -> float:
    """Of a running mean that is a plain one until its memory is full."""
    return min(max(steady, 1.0 / count), 1.0)


@subroutine
def observe(s: TrackerState, p: TrackerParameters, means: Floats) -> bool:
    """Rest and agility, from the block that has closed. Returns whether an update is due."""
    f, dt = s.filter, p.rest.period
    window.append(s.window, means)
    s.blocks = min(s.blocks + 1, 1000)
    agility = window.tilting_variance(s.window, matrix(quaternion(f.q_wb, 0))[2])
    motion.observe_agility(s.motion, agility, averaging_gain(dt / LONGEST_GAP, s.blocks))
    # A smooth ride has lulls, which must not pass for rests.
    rest.detect(s.rest, p.rest, s.window, f, LONGEST_GAP * s.riding)
    if s.blocks >= WINDOW:
        riding = s.motion.smoothness if s.rest.found == rest.MOVING else 0.0
        s.riding += (riding - s.riding) * averaging_gain(dt / MEMORY, s.blocks - WINDOW + 1)
    s.rested |= s.rest.found == rest.AT_REST
    if s.rested and rest.is_shaken(p.rest, s.window):  # motors and handling shift a bias
        s.rested = False
        for j in range(3):
            kalman.widen(f, GYRO_BIAS + j, p.motion_shift[j])
    return f.elapsed > (SHORTEST_UPDATE if s.blocks > 1 else 0.0)


@kernel
def propagate(f: kalman.Filter, p: TrackerParameters) -> None:
    kalman.propagate_state(f)
    for n in range(kalman.CHANGING):
        i = kalman.transition_row(f, n)
        if p.smoothing:
            for j in range(kalman.SIZE):
                f.F[i, j] = f.H[j]
        kalman.advance(f, i)


@subroutine
def predict(s: TrackerState, p: TrackerParameters, means: Floats) -> None:
    """Time update."""
    # A fall, whose end may go unseen. Clipping at every stride lowers the mean force too.
    if norm(vector(s.force, 0)) < STANDARD_GRAVITY * 2 / 3 and s.clipped_blocks < 1:
        s.unseen_speed += STANDARD_GRAVITY * PERSISTENCE
    propagate(s.filter, p)
    add_process_noise(s, p, norm(add(vector(means, 0), -1.0, vector(s.filter.gyro_bias, 0))))


@kernel
def is_lost(s: TrackerState) -> bool:
    """Whether the tilt is too far off for a linear filter to correct."""
    force, velocity = vector(s.force, 0), vector(s.filter.velocity, 0)
    size = norm(force)
    upset = force[2] < size / 2 and abs(size / STANDARD_GRAVITY - 1) < 0.4
    return upset or not dot(velocity, velocity) < LOST_SPEED**2


@kernel
def correct(s: TrackerState, p: TrackerParameters, means: Floats) -> None:
    """Measurement update."""
    f, dt = s.filter, s.filter.elapsed
    if p.smoothing:
        for k in range(kalman.PACKED):
            f.P_prior[k] = f.P[k]
    if s.rest.found == rest.AT_REST:
        rest.measure(s.rest, p.rest, s.window, f)
    if s.blocks == 1:
        rest.measure_gravity(f, (FIRST_TILT * STANDARD_GRAVITY) ** 2)
    motion.measure(s.motion, p.motion, f, means, 1.0 if p.levelling else 0.0)

    force = scaled(1 / dt, vector(f.delta_v, 0))
    change = add(force, -1.0, vector(s.force, 0))
    force = add(vector(s.force, 0), averaging_gain(dt / PERSISTENCE, s.blocks // 2 + 1), change)
    store(s.force, 0, add(force, 1.0, cross(vector(f.error, ATTITUDE), force)))
    rate = add(vector(means, 0), -1.0, vector(f.gyro_bias, 0))
    heading.measure(s.heading, p.heading, f, norm(rate))
    kalman.inject(f)
    s.restarted = False
    if is_lost(s):
        level(s, p, vector(s.force, 0))
        kalman.add_noise(f, HEADING, 1, UNKNOWN)
        s.heading.drift = UNKNOWN

    tilt = kalman.tilt_variance(f)
    if s.heading.aligned:  # the magnetometer has already corrected what the filter now finds
        s.heading.offset -= f.error[HEADING]

    s.unsettled_s = max(s.unsettled_s - dt, 0.0)
    if tilt > SETTLED**2 or s.restarted or s.unseen_speed > 0:
        s.unsettled_s = PERSISTENCE
    s.unseen_angle = s.unseen_speed = 0.0
    observe_corrections(s, dt)


@kernel
def observe_corrections(s: TrackerState, dt: float) -> None:
    """Corrections that add up show errors of which the covariance knows nothing."""
    gain, square = min(dt / MEMORY, 1.0), 0.0
    for j in range(2):
        step = 0.0 if s.unsettled_s > 0 else s.filter.error[ATTITUDE + j]
        s.corrections[j] += step - gain * s.corrections[j]
        square += s.corrections[j] ** 2
    s.wander += gain * (square - s.wander)


@subroutine
def summarise(s: TrackerState, p: TrackerParameters) -> None:
    """What holds until the next block closes."""
    f, field = s.filter, s.heading
    tilt = p.tilt_sigma_scale**2 * (kalman.tilt_variance(f) + WANDER_FACTOR * s.wander)
    s.tilt_sigma = min(math.sqrt(tilt + p.tilt_sigma_floor**2), math.pi)
    if field.present:
        s.heading_sigma = heading.sigma(field.variance + 2 * tilt)  # a steep field magnifies tilt
    else:
        s.heading_sigma = p.heading_sigma_scale * math.sqrt(
            max(kalman.variance_of(f, HEADING), 0.0)
        )
    s.heading_sigma = min(s.heading_sigma, math.sqrt(UNKNOWN))
    store(s.q_offset, 0, exp((0.0, 0.0, field.offset)))
    s.status = BIT.UNSETTLED if s.unsettled_s > 0 else 0
    if field.present and (field.coasting or not field.aligned):
        s.status |= BIT.COASTING


@kernel
def close_block(s: TrackerState, p: TrackerParameters, means: Floats) -> None:
    if observe(s, p, means):
        predict(s, p, means)
        correct(s, p, means)
        summarise(s, p)
        s.closed = True


@kernel
def attitude(s: TrackerState, p: TrackerParameters) -> Quaternion:
    """`q_wb` at the last sample's stamp, which is later than what the sample shows."""
    q_wb = product(quaternion(s.filter.q_wb, 0), exp(scaled(p.delay, corrected_rate(s))))
    return product(quaternion(s.q_offset, 0), q_wb)
