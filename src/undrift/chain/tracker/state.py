"""The tracker's parameters and its state."""

from typing import Annotated

import numpy as np

from undrift.chain.tracker import heading, kalman, motion, rest, window
from undrift.core.arrays import Floats
from undrift.core.earth import EARTH_RATE
from undrift.core.logs import GAP_STEPS
from undrift.core.model.calibration import Calibration
from undrift.core.model.tracker import LEAST_SIGMA_SCALE
from undrift.core.records import Record

LONGEST_GAP = 2.5  # s for which the motion is taken to have gone on as it was
LOST_SPEED = 100.0  # m/s: only a wrong tilt integrates to more


class TrackerParameters(Record):
    """Noises and spreads are variances."""

    levelling: bool
    smoothing: bool
    has_mode: bool
    mode: Annotated[Floats, 3, 3]  # of the gyro's matrix, for one sigma of its change
    delay: float  # s
    accel_lead: float  # s
    longest_step: float  # s
    gyro_noise: float  # rad²/s
    scale_noise: float  # s
    agility_noise: float  # s
    accel_bias_spread: float  # (m/s²)²
    rest_walk: Annotated[Floats, 3]  # (rad/s)²/s
    motion_walk: Annotated[Floats, 3]  # (rad/s)²/s
    motion_shift: Annotated[Floats, 3]  # (rad/s)²
    scale_spread: Annotated[Floats, 3]
    tilt_sigma_floor: float  # rad
    tilt_sigma_scale: float
    heading_sigma_scale: float
    rest: rest.RestParameters
    motion: motion.MotionParameters
    heading: heading.HeadingParameters


class TrackerState(Record):
    started: bool
    rate: Annotated[Floats, 3]
    """The last sample's, with its bias still in it."""
    blocks: int
    """Since the start, for as long as that matters."""
    force: Annotated[Floats, 3]
    """Low-passed, in the world."""
    riding: float
    """The recent share of time in smooth motion."""
    unsettled_s: float
    unseen_angle: float
    unseen_speed: float
    """By how much the attitude and the velocity may have changed in the open block's gaps."""
    clipped: Annotated[Floats, 3]
    """One sigma of the velocity that the open block's clipped forces lost, in the world."""
    clipped_blocks: float
    """The recent count."""
    corrections: Annotated[Floats, 2]
    """The recent sum of the tilt's."""
    wander: float
    """The recent mean of its square."""
    accel_excess: float
    """(m/s²)² by which the accelerometer's bias has shown its prior to be too narrow."""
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
    p.levelling, p.motion_shift = bias.levelling, bias.shift**2
    p.rest_walk, p.motion_walk = bias.bias_walk**2, (bias.motion_walk * bias.bias_walk) ** 2
    p.gyro_noise, p.scale_noise = tuning.gyro_noise**2, tuning.scale_noise**2
    p.agility_noise, p.accel_bias_spread = tuning.agility_noise**2, tuning.accel_bias_spread**2
    p.tilt_sigma_scale, p.heading_sigma_scale = (
        max(x, LEAST_SIGMA_SCALE) for x in (tuning.tilt_sigma_scale, tuning.heading_sigma_scale)
    )
    p.delay, p.scale_spread = calibration.delay_s, tuning.scale_spread**2
    p.longest_step = GAP_STEPS / 2 * calibration.block_s  # a block is two samples or more
    p.accel_lead, p.tilt_sigma_floor = tuning.accel_lead, tuning.tilt_sigma_floor
    p.has_mode, p.mode = bool(tuning.matrix_mode.any()), tuning.matrix_mode
    if p.has_mode:
        p.scale_spread = np.array([1.0, 0.0, 0.0])
    rest.configure(p.rest, bias, calibration.block_s)
    if calibration.sees_earth:  # the filter has no Earth rate, and takes it for a wandering bias
        p.rest.prior, p.motion_walk = p.rest.prior + EARTH_RATE**2, p.motion_walk + EARTH_RATE**2
    motion.configure(p.motion, tuning.motion, calibration.velocity_model)
    heading.configure(p.heading, calibration.model.magnetometer)
