"""What a filter watches beside its state: its noise, jumps in the fixes, and aids that fail."""

import math
from typing import Annotated

import numpy as np

from undrift.core.algebra import Vector, add, exp, inverse, norm, product, rotate, store, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.records import Record
from undrift.navigate.filter import models
from undrift.navigate.filter import state as s
from undrift.navigate.filter.kalman.linalg import scale_error
from undrift.navigate.filter.kalman.predict import LARGEST_HEADING_SIGMA
from undrift.navigate.filter.kalman.setup import Setup
from undrift.navigate.filter.measurements import IDLING, Event
from undrift.navigate.filter.tuning import Tuning

GATES = np.array([0.0, 15.137, 18.421, 21.108, 23.513, 25.745, 27.856])
"""By a measurement's size: chi-square at 99.99%, the largest squared innovation that is used."""
REJECTED, USED, REOPENED, SUSPENDED = 0, 1, 2, 3
"""What became of a measurement. A suspended one was only compared with the state."""
MOST_PROCESS_SCALE, MOST_MEASUREMENT_SCALE = 2 * math.log(100.0), 2 * math.log(10.0)
MOST_CORRELATION = 2.0  # that one innovation counts for, so that a short upset is soon forgotten
PATIENCE, PATIENCE_S = 3, 1.0
"""An anchor that has been rejected this often in a row, and for this long, is used after all."""
LOST_M = 5.0  # a smaller residual is a step in the fixes, as when RTK changes its ambiguities
TILT_PER_DRIFT, LARGEST_TILT = 0.02, 0.1  # rad per m/s, as gravity gives in five seconds; rad
RECENT_S = 30.0  # a filter that is lost again this soon reopens its heading too
ANCHORED_S = 2.0  # since the last anchor, within which other aids can be checked
CRUISING = 3.0  # m/s: a quiet IMU this fast is not at rest, even deep in a blackout
CREEPING = 1.5  # m/s: one that is less quiet must surely be slower than this
SLOWEST_ROLLING, ROLLING_SPEED = 0.7, 5.0  # m/s
GUESSED_SPEED = 3.0  # m/s: how well a network knows a car's speed
CARRIED_ANGLE = 0.3  # rad: a vehicle that sets off this far sideways is being carried
UNKNOWN_MOUNTING = 0.5  # rad, about the direction of travel
ABANDONED = 3.0  # the log of the odds against an aid's ceasing to be true


class Monitor(Record):
    """What a filter keeps beside its state."""

    weight: float
    """The log of this hypothesis's."""
    likelihood: float
    """The log of the outside measurements', up to a constant."""
    process_scale: float
    """The log of what the process noise's variance is multiplied by."""
    unexplained: float
    """m from anchors that are being rejected."""
    anchored_at: float
    reopened_at: float
    lost_at: float
    jumped_at: float
    rolled_at: float
    heading_offset: float
    """rad: what the first split added to its heading."""
    inflated: Annotated[Floats, s.VARYING]
    """The variances that recovery has added since the last prediction."""


class AidMonitor(Record):
    """What it keeps of each series of measurements."""

    rejections: int
    """In a row; and the time and the innovation of the first of them."""
    rejected_at: float
    first_residual: Annotated[Floats, 3]
    last_white: Annotated[Floats, 3]
    noise_scale: float
    """The log of what its variance is multiplied by."""
    last_residual: Annotated[Floats, 3]
    usual_jump: float
    """m²: the running mean square of the change in an anchor's residual."""
    jump_variance: float
    """m²: added to its noise after a jump."""
    misfit: float
    """The running mean square of its innovations, in sigmas. Infinite for an unknown mounting."""
    suspended: bool
    suspensions: int
    proof: float
    """Seconds of motion that looked wheeled."""
    last_at: float


@kernel
def _velocity_variance(P: Floats) -> float:
    east, north, up = s.VELOCITY, s.VELOCITY + 1, s.VELOCITY + 2
    return float(P[east, east] + P[north, north] + P[up, up])


@kernel
def applies(
    x: Floats, P: Floats, monitor: Monitor, aid: AidMonitor, event: Event, setup: Setup
) -> bool:
    """Whether a measurement has any meaning in this state."""
    speed, variance = norm(vector(x, s.VELOCITY)), _velocity_variance(P)
    if event.kind in (models.RESTING, models.BODY_VELOCITY):
        # A vehicle that stands on a ferry seems at rest, until the fixes are rejected.
        if event.t - monitor.reopened_at < RECENT_S:
            return False
        if event.kind == models.RESTING and event.settings[IDLING] and setup.knows_speed:
            return speed + 2 * math.sqrt(variance) < CREEPING
        return speed < CRUISING or not setup.knows_speed
    if event.kind == models.LEARNED_VELOCITY and event.t - monitor.rolled_at < ANCHORED_S:
        # No side slip says the same, and better. What is left is a guess at the speed, whose
        # errors last too long to average out.
        return variance > GUESSED_SPEED**2
    if event.kind != models.SIDE_SLIP:
        return True
    if not aid.suspended:  # at a standstill it would hide a ferry's first metres
        return speed > SLOWEST_ROLLING / 2
    if speed < max(SLOWEST_ROLLING, 4 * math.sqrt(variance)):
        return False
    if aid.misfit == np.inf:
        _restart_mounting(x, P)
        monitor.inflated[s.MOUNTING] = monitor.inflated[s.MOUNTING + 1] = UNKNOWN_MOUNTING**2
        aid.misfit = aid.proof = 0.0
    return True


@kernel
def aim_vehicle(x: Floats, forward: Vector) -> None:
    """Point the vehicle's frame along a direction in the body, with its z as near up as can be."""
    yaw, pitch = math.atan2(forward[1], forward[0]), math.asin(-forward[2] / norm(forward))
    q = product(exp((0.0, 0.0, yaw)), exp((0.0, pitch, 0.0)))
    up = rotate(inverse(q), models.to_body(x, (0.0, 0.0, 1.0)))
    q = product(q, exp((math.atan2(-up[1], up[2]), 0.0, 0.0)))
    store(x, s.VEHICLE_FRAME, q)
    x[s.MOUNTING + 1] = x[s.MOUNTING + 2] = 0.0


@kernel
def _restart_mounting(x: Floats, P: Floats) -> None:
    aim_vehicle(x, models.to_body(x, vector(x, s.VELOCITY)))
    for j in range(s.MOUNTING, s.MOUNTING + 2):
        scale_error(P, j, 0.0)
        P[j, j] = UNKNOWN_MOUNTING**2


@kernel
def watch_jumps(
    P: Floats,
    monitor: Monitor,
    aid: AidMonitor,
    event: Event,
    innovation: Floats,
    elapsed: float,
    tuning: Tuning,
) -> None:
    """Multipath and lost ambiguities move the fixes abruptly, while their stated sigma stays the
    same. No IMU drifts like that. So the fixes count for less for a while, and if the step lasts it
    is the position that follows, and not the velocity."""
    jump = norm(add(vector(innovation, 0), -1.0, vector(aid.last_residual, 0))) ** 2
    store(aid.last_residual, 0, vector(innovation, 0))
    aid.jump_variance *= math.exp(-elapsed / tuning.jump_s)
    if not 0 < elapsed < ANCHORED_S or monitor.anchored_at == -np.inf:
        return
    stated = event.R[0, 0] + event.R[1, 1] + event.R[2, 2]
    usual = aid.usual_jump if aid.usual_jump else 2 * stated
    drift = _velocity_variance(P) * elapsed**2  # large after a blackout
    if jump > tuning.jump_ratio * (usual + drift):
        variance, monitor.jumped_at = min(jump, LOST_M**2), event.t
        aid.jump_variance = max(aid.jump_variance, variance * tuning.jump_lasts_s / elapsed)
        for j in range(s.POSITION, s.POSITION + 3):
            P[j, j] += variance
            monitor.inflated[j] += variance
    aid.usual_jump = usual + tuning.misfit_gain / 2 * (min(jump, tuning.jump_ratio * usual) - usual)


@kernel
def adapt_noise(
    monitor: Monitor, aid: AidMonitor, event: Event, elapsed: float, tuning: Tuning
) -> None:
    """Too little process noise makes successive innovations alike. Too little measurement noise
    makes them large, and leaves them independent."""
    square = correlation = 0.0
    limit = min(1.0, math.sqrt(GATES[event.size] / (event.square + 1e-30)))
    for i in range(3):
        white = limit * event.white[i]
        square += white * white / 3
        correlation += white * aid.last_white[i] / 3
        aid.last_white[i] = white
    change = min(correlation, MOST_CORRELATION) - tuning.tolerated_correlation
    change *= tuning.process_gain * min(elapsed, 1.0)
    if event.t - monitor.jumped_at < tuning.jump_blames_s:
        change = min(change, 0.0)
    monitor.process_scale = min(max(monitor.process_scale + change, 0.0), MOST_PROCESS_SCALE)
    change = tuning.measurement_gain * (square - correlation - 1 - tuning.tolerated_correlation)
    aid.noise_scale = min(max(aid.noise_scale + change, 0.0), MOST_MEASUREMENT_SCALE)


@kernel
def watch_anchor(
    P: Floats, monitor: Monitor, aid: AidMonitor, event: Event, innovation: Floats
) -> None:
    """After several rejections in a row, either the fixes have jumped or the filter has drifted.
    Inflate the variance of whatever could be wrong, so that the anchor is accepted."""
    residual = vector(innovation, 0)
    if event.outcome == USED:
        monitor.unexplained, monitor.anchored_at, aid.rejections = 0.0, event.t, 0
        return
    if aid.rejections == 0:
        aid.rejected_at = event.t
        store(aid.first_residual, 0, residual)
    else:
        monitor.unexplained = norm(residual)
    aid.rejections += 1
    elapsed = event.t - aid.rejected_at
    if aid.rejections < PATIENCE or elapsed < PATIENCE_S:
        return

    drift = norm(add(residual, -1.0, vector(aid.first_residual, 0))) / elapsed
    tilt = min(TILT_PER_DRIFT * drift, LARGEST_TILT)
    if event.kind == models.POSE:
        tilt = max(tilt, norm(vector(innovation, 3)))
    heading = 3 * tilt
    if norm(residual) > LOST_M:
        if event.t - monitor.lost_at < RECENT_S:
            heading = LARGEST_HEADING_SIGMA
        monitor.lost_at = event.t
    for j in range(3):
        sigmas = 3 * norm(residual), drift, heading if j == 2 else tilt
        for k, first in enumerate((s.POSITION, s.VELOCITY, s.ATTITUDE)):
            P[first + j, first + j] += sigmas[k] ** 2
            monitor.inflated[first + j] += sigmas[k] ** 2
    event.outcome, monitor.reopened_at, aid.rejections = REOPENED, event.t, 0


@kernel
def watch_assumption(
    x: Floats,
    monitor: Monitor,
    aid: AidMonitor,
    event: Event,
    innovation: Floats,
    lower: Floats,
    elapsed: float,
    tuning: Tuning,
) -> None:
    """Wheels skid, a phone is picked up, and a network meets another vehicle. Such an aid is
    suspended while it disagrees with the filter, and resumed once it has agreed for a while."""
    square = residual = 0.0
    for i in range(event.size):
        variance = (1 - event.oversampling[i]) * event.R[i, i]  # back to that of one reading
        for j in range(i + 1):
            variance += lower[i, j] ** 2
        square += innovation[i] ** 2 / variance / event.size
        residual += innovation[i] ** 2
    event.square = square * event.size
    aid.misfit += tuning.misfit_gain * (min(square, 3 * tuning.suspend_at) - aid.misfit)
    lost, elapsed = monitor.lost_at > event.t - elapsed, min(elapsed, 1.0)
    wheeled = event.kind == models.SIDE_SLIP
    speed = norm(vector(x, s.VELOCITY))
    if aid.suspended:
        event.outcome = SUSPENDED
    elif wheeled and speed < CREEPING and residual > (CARRIED_ANGLE * speed) ** 2:
        event.outcome = REJECTED  # the gate alone would let it pin a ferry to the quay
    elif wheeled:
        monitor.rolled_at = event.t
    if event.kind == models.LEARNED_VELOCITY and monitor.anchored_at == -np.inf:
        return  # with nothing else to go by, the filter would run away and never agree again
    if aid.misfit > tuning.suspend_at or lost:
        if not aid.suspended:
            aid.suspensions += 1
            monitor.weight -= ABANDONED
        aid.suspended, aid.misfit = True, np.inf if wheeled else tuning.suspend_at
        event.outcome = SUSPENDED if wheeled else event.outcome
    elif aid.suspended:
        proven = aid.misfit < tuning.resume_at
        if wheeled:
            straight = math.sqrt(residual) < tuning.slip_angle * (speed + SLOWEST_ROLLING)
            aid.proof = aid.proof + elapsed * min(speed / ROLLING_SPEED, 1.0) if straight else 0.0
            proven = aid.proof > tuning.rolling_proof_s * (1 + aid.suspensions)
        # In a blackout the filter's sigma grows until anything agrees with it.
        checked = not ANCHORED_S < event.t - monitor.anchored_at < np.inf
        aid.suspended = not (proven and (checked or wheeled))
