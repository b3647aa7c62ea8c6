"""What a filter watches beside its state: aids that stop holding, and the loss of its anchors."""

import math
from typing import Annotated

import numpy as np
from scipy.special import chdtri

from undrift.core.algebra import Vector, add, exp, inverse, norm, product, rotate, store, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.records import Record
from undrift.navigation.filter import models
from undrift.navigation.filter import state as s
from undrift.navigation.filter.kalman.predict import LARGEST_HEADING_SIGMA, disturb
from undrift.navigation.filter.measurements import IDLING, MOST_NUMBERS, Event
from undrift.navigation.filter.tuning import Setup
from undrift.navigation.validity import INDEPENDENT_S, SURE, WRONG_BY, Validity, fail, weigh

GATES = np.nan_to_num(chdtri(np.arange(MOST_NUMBERS + 1), 1e-4))
"""By a measurement's size: the largest squared innovation that is used."""
REJECTED, USED, REOPENED, SUSPENDED = 0, 1, 2, 3
"""What became of a measurement. A suspended one was only compared with the state."""
LOST_M = 5.0  # a smaller residual is a step in the fixes, as when RTK changes its ambiguities
RECENT_S = 30.0  # a filter that is lost again this soon reopens its heading too
CRUISING = 3.0  # m/s: a quiet IMU this fast is not at rest, even deep in a blackout
SLOWEST_ROLLING = 0.35  # m/s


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
    stepped: float
    """m²: the doubt that steps in the fixes have left. Those before may have been the true ones."""
    anchored_at: float
    lost_at: float
    rolled_at: float
    rested_at: float
    spurious: float
    """The share of its information about the heading that came from its own corrections."""
    heading_offset: float
    """rad: what the first split added to its heading."""


class AidMonitor(Record):
    """What it keeps of each series of measurements, and of each satellite's channel."""

    last_at: float
    validity: Validity
    resumed_at: float
    variances: Annotated[Floats, s.KINEMATIC]
    """The filter's, when it was last resumed."""
    rejections: int
    """In a row; and the time and the innovation of the first of them."""
    rejected_at: float
    first_residual: Annotated[Floats, 3]
    last_innovation: Annotated[Floats, 3]
    readings: int
    scales: Annotated[Floats, 2]
    """The logs of what its two kinds of noise are multiplied by, as `noise` finds them."""
    information: Annotated[Floats, 3]
    """About those, and about the process noise."""
    means: Annotated[Floats, 2, 3]
    """Its whitened innovations, through two low-pass filters."""
    lasting: Annotated[Floats, 3]
    """The variance of its lasting error."""


@kernel
def _velocity_sigma(P: Floats) -> float:
    east, north, up = s.VELOCITY, s.VELOCITY + 1, s.VELOCITY + 2
    return math.sqrt(P[east, east] + P[north, north] + P[up, up])


@kernel
def applies(
    x: Floats,
    P: Floats,
    changes: Floats,
    monitor: Monitor,
    aid: AidMonitor,
    event: Event,
    setup: Setup,
) -> bool:
    """Whether a measurement has any meaning in this state."""
    speed, sigma = norm(vector(x, s.VELOCITY)), _velocity_sigma(P)
    if models.is_rest(event.kind):
        if event.kind == models.RESTING and event.settings[IDLING]:
            speed = 2 * (speed + 2 * sigma)
        return speed < CRUISING or not setup.knows_speed
    if event.kind == models.LEARNED_VELOCITY and event.t - monitor.rolled_at < INDEPENDENT_S:
        # No side slip says the same, and better. What is left is a guess at the speed, whose
        # errors last too long to average out.
        return sigma > CRUISING
    if event.kind != models.SIDE_SLIP:
        return True
    if not aid.validity.suspended:  # at low speed it would hide a slow sideways start
        return speed > SLOWEST_ROLLING
    if speed < max(2 * SLOWEST_ROLLING, sigma / WRONG_BY):
        return False
    if aid.rejections:
        aim_vehicle(x, models.to_body(x, vector(x, s.VELOCITY)))
        for j in range(s.MOUNTING, s.MOUNTING + 2):
            disturb(x, P, changes, j, 0.0, WRONG_BY**2 if setup.unscented else math.pi**2)
        aid.rejections = 0
    return True


@kernel
def add_cost(monitor: Monitor, event: Event, cost: float) -> None:
    """Twice a reading's negative log-likelihood. At rest, all headings are as likely."""
    monitor.likelihood -= cost / 2
    if event.t - monitor.rested_at > 2 * INDEPENDENT_S:
        monitor.weight -= cost / 2


@kernel
def watch_heading(P: Floats, monitor: Monitor, before: float, error: Floats, outside: bool) -> None:
    """After an update. The heading shows in the track's accelerations, and a filter cannot tell
    its own corrections from those. With no acceleration at all, each `outside` update still seems
    to give information: in simulation, 1.3 times its correction of the velocity, in sigmas²."""
    information = monitor.spurious / before
    for j in range(s.VELOCITY, s.VELOCITY + 2):
        information += outside * 1.3 * error[j] ** 2 / (P[j, j] + error[j] ** 2)
    monitor.spurious = min(information * min(P[s.HEADING, s.HEADING], before), 1.0)


@kernel
def heading_inflation(variance: float, spurious: float) -> float:
    """What the heading's variance should be multiplied by."""
    return max(1 / max((1 - spurious) ** 2, variance / LARGEST_HEADING_SIGMA**2), 1.0)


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
def watch_anchor(
    x: Floats,
    P: Floats,
    changes: Floats,
    monitor: Monitor,
    aid: AidMonitor,
    event: Event,
    residual: Vector,
    angle: float,
) -> None:
    """After rejections for a while, either the fixes have jumped or the filter has drifted. Inflate
    the variance of whatever could be wrong, so that the anchor is accepted. `angle` is the
    residual of an attitude."""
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
    if aid.rejections < 3 or elapsed < INDEPENDENT_S:  # two do not tell a step from a drift
        return

    drift = norm(add(residual, -1.0, vector(aid.first_residual, 0))) / elapsed
    heading = max(min(drift / (STANDARD_GRAVITY * elapsed), WRONG_BY), 3 * angle)
    tilt = heading / 3
    if norm(residual) > LOST_M:
        if event.t - monitor.lost_at < RECENT_S:
            heading = LARGEST_HEADING_SIGMA
        monitor.lost_at = event.t
    for j in range(3):
        sigmas = 3 * norm(residual), drift, heading if j == 2 else tilt
        for k, first in enumerate((s.POSITION, s.VELOCITY, s.ATTITUDE)):
            disturb(x, P, changes, first + j, 1.0, sigmas[k] ** 2)
    event.outcome, aid.rejections = REOPENED, 0


@kernel
def watch_assumption(
    x: Floats,
    P: Floats,
    changes: Floats,
    monitor: Monitor,
    aid: AidMonitor,
    event: Event,
    innovation: Floats,
    variances: Floats,
    elapsed: float,
) -> None:
    """Suspend an aid while it does not hold. `variances` are those of one reading's innovation."""
    if event.kind == models.LEARNED_VELOCITY and monitor.anchored_at == -np.inf:
        return  # with nothing else to go by, the filter would run away and never agree again
    validity, speed = aid.validity, norm(vector(x, s.VELOCITY))
    was_suspended, wheeled = validity.suspended, event.kind == models.SIDE_SLIP
    weigh(validity, innovation[:3], variances, speed if wheeled else max(speed, CRUISING), elapsed)
    if event.t - monitor.lost_at <= min(elapsed, RECENT_S):
        fail(validity)  # the aid may be why the fixes were rejected, as on a moving deck
    if was_suspended and not validity.suspended:
        aid.resumed_at = event.t
        for j in range(s.KINEMATIC):
            aid.variances[j] = P[j, j]
    elif event.t - aid.resumed_at > RECENT_S:
        validity.failures *= validity.suspended
    elif validity.suspended:
        aid.resumed_at = -np.inf  # it never held, so what it seemed to show is forgotten
        for j in range(s.VELOCITY, s.KINEMATIC):
            disturb(x, P, changes, j, 1.0, aid.variances[j])
    if validity.suspended and wheeled and (event.outcome == REJECTED or not was_suspended):
        fail(validity)
        aid.rejections = 1  # the mounting is to be found again
    if validity.suspended:
        monitor.weight -= SURE * (not was_suspended)
        event.outcome = SUSPENDED
    elif models.is_rest(event.kind) and event.outcome == USED:
        monitor.rested_at = event.t
    elif wheeled:
        monitor.rolled_at = event.t
        if 2 * speed < CRUISING and math.hypot(innovation[0], innovation[1]) > WRONG_BY * speed:
            event.outcome = REJECTED  # it is being carried sideways, within the gate
