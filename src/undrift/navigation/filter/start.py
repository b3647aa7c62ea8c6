"""Where a filter begins, and how unsure it is of that."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.logs import ImuLog
from undrift.core.recording.ranges import SYSTEM_OFFSET
from undrift.core.recording.vehicle import Vehicle
from undrift.core.rotations import OpenLoop, rotation
from undrift.core.series import Grid, block_period
from undrift.navigation.alignment import levelled
from undrift.navigation.filter import models
from undrift.navigation.filter import state as s
from undrift.navigation.filter.kalman.monitors import CRUISING, aim_vehicle
from undrift.navigation.filter.kalman.predict import LARGEST_HEADING_SIGMA
from undrift.navigation.filter.kalman.ranging import CLOCK_SIGMA
from undrift.navigation.filter.measurements import Measurements
from undrift.navigation.inertial import IDLING
from undrift.navigation.strapdown import State
from undrift.preprocess.rests import is_quiet

LEVELLING_S = 0.5  # of samples before the filter starts
MOVING_TILT, QUIET_TILT = 0.15, 0.05  # rad: what acceleration and bias do to levelling
UNKNOWN_SPEED = 30.0  # m/s
GIVEN_HEADING, POSE_HEADING = 0.1, 0.3  # rad
FROM_REFERENCE = np.array([*[1e-3] * 3, *[0.05] * 3, 0.003, 0.003, 1e-3])  # m, m/s, rad


class Prior(NamedTuple):
    first: int
    size: int
    """Of its errors."""
    unknown: float
    """Their sigma about zero..."""
    given: float
    """...and about an option."""


PRIORS = {
    "gnss_latency": Prior(s.LATENCY, 1, 0.1, 0.02),
    "antenna": Prior(s.ANTENNA, 3, 0.5, 0.03),
    "axle": Prior(s.AXLE, 3, 1.0, 0.1),
}
GIVEN_FORWARD = 0.05  # rad
VELOCITY_LATENCY = 0.05  # s
WHEEL_SCALE, WHEEL_LATENCY = 0.02, 0.3  # a share; s, as a speedometer is smoothed
COMPLIANCE = 0.005  # rad per m/s²
RAW_SCALE, CALIBRATED_SCALE = 0.01, 0.002
IONOSPHERE, CLOCK_RATE = 4.0, 0.1  # m, m/s²
HELD = 1e-6  # the sigma of what no measurement will show


def first_state(
    before: ImuLog, series: Sequence[Measurements], heading: float | None
) -> tuple[State, Floats]:
    """At the last sample of `before`, with the sigmas of its kinematic errors. Position and
    velocity are left wide, for the first measurements to settle."""
    R_0b = OpenLoop(before.t, before.gyro).at_samples
    force = R_0b[-1].apply(R_0b.apply(np.array(before.accel)).mean(axis=0), inverse=True)
    current = {m.kind: m for m in series if m.t[0] <= before.t[-1] + before.step}
    anchor = next((current[k] for k in sorted(current, reverse=True) if current[k].is_anchor), None)
    moving = current.get(models.GNSS_VELOCITY)
    position, position_sigma = np.zeros(3), FROM_REFERENCE[0]
    if anchor:
        position, position_sigma = anchor.z[0, :3], 10 + 10 * np.sqrt(anchor.covariance[0, 0, 0])
    R_wb = levelled(force, np.pi / 2 if heading is None else heading)
    heading_sigma = LARGEST_HEADING_SIGMA if anchor and heading is None else GIVEN_HEADING
    if anchor and anchor.kind == models.POSE:
        R_wb = rotation(anchor.settings[0])
        heading_sigma = POSE_HEADING
    means = Grid(before.t, block_period(before.step)).mean(before.samples)
    smooth = is_quiet(means.mean(axis=0), means.std(axis=0) / IDLING)
    cruising = moving and np.linalg.norm(moving.z[0]) > CRUISING
    tilt = QUIET_TILT if smooth and not cruising else MOVING_TILT
    sigma = [*[position_sigma] * 3, *[UNKNOWN_SPEED] * 3, tilt, tilt, heading_sigma]
    return State(R_wb, position, moving.z[0] if moving else np.zeros(3)), np.array(sigma)


def rolling_as(state: State, vehicle: Vehicle) -> Vehicle:
    """A vehicle with wheels rolls the way that it moves, which nothing else may show in time."""
    velocity = state.R_wb.apply(np.array(state.velocity), inverse=True)
    if vehicle.forward or (speed := np.linalg.norm(velocity)) < CRUISING:
        return vehicle
    return vehicle.but(forward=tuple(velocity / speed))


def packed(state: State, sample: Floats) -> Floats:
    x = np.zeros(s.SIZE)
    x[: s.KINEMATIC + 1], x[s.SAMPLE : s.SAMPLE + 6] = state.packed, sample
    return x


def with_vehicle(x: Floats, core: Floats, vehicle: Vehicle, scale: float, offset: float) -> Floats:
    """Puts what is known of the vehicle into a state, and returns the sigmas of all its errors.
    `scale` is that of the IMU's scale errors, and `offset` the learned velocity's."""
    sigma = np.full(s.ERRORS, HELD)
    sigma[: s.CORE] = core
    for name, (first, count, unknown, given) in PRIORS.items():
        prior = getattr(vehicle, name)
        sigma[first : first + count] = unknown if prior is None else given
        x[s.entries(first, count)] = prior or 0.0
    if vehicle.forward:
        forward, left, up = map(float, vehicle.forward)
        aim_vehicle(x, (forward, left, up))
        sigma[s.MOUNTING : s.MOUNTING + 2] = GIVEN_FORWARD
    sigma[s.LEARNED_OFFSET : s.LEARNED_OFFSET + 3] = offset
    sigma[s.VELOCITY_LATENCY] = VELOCITY_LATENCY
    sigma[s.WHEEL_SCALE], sigma[s.WHEEL_LATENCY] = WHEEL_SCALE, WHEEL_LATENCY
    sigma[s.COMPLIANCE : s.COMPLIANCE + 2] = COMPLIANCE
    sigma[s.GYRO_SCALE :] = scale
    return sigma


def with_receiver(x: Floats, sigma: Floats, satellites: Any) -> tuple[Floats, Floats]:
    """A state and its sigmas, with what ranges need. Their first update sets the clock."""
    own = [CLOCK_SIGMA, CLOCK_SIGMA, CLOCK_RATE, *[SYSTEM_OFFSET] * 3, IONOSPHERE]
    own += [HELD] * (satellites["channel"].max() + 1)
    return np.insert(x, s.SAMPLE, np.zeros(len(own))), np.append(sigma, own)
