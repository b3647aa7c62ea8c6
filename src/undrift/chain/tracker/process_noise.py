"""The tracker's process noise."""

from undrift.chain.tracker import heading, kalman, motion, rest, window
from undrift.chain.tracker.kalman import ACCEL_BIAS, ATTITUDE, GYRO_BIAS, VELOCITY
from undrift.chain.tracker.motion import AGILE_RATE, MEMORY
from undrift.chain.tracker.state import LONGEST_GAP, LOST_SPEED, TrackerParameters, TrackerState
from undrift.core.algebra import (
    dot,
    matrix,
    quaternion,
    store,
    vector,
)
from undrift.core.compiled import kernel

FORCE_NOISE = 0.01  # m/s/√s
ACCEL_BIAS_WALK = 5e-4  # m/s²/√s
MISFIT_NOISE = 1.5e-4  # rad/√s for each (m/s)² of misfit, which may be the gyro's fault


@kernel
def add_clipping_noise(s: TrackerState) -> None:
    """The missing force keeps its sign, so the n-th clipped block adds n² - (n - 1)² times its own
    variance."""
    speed = vector(s.clipped, 0)
    s.clipped_blocks /= 1 + s.filter.elapsed / MEMORY
    if dot(speed, speed) > 0:
        kalman.add_noise_along(s.filter, VELOCITY, speed, 2 * s.clipped_blocks + 1)
        s.clipped_blocks += 1
        store(s.clipped, 0, (0.0, 0.0, 0.0))


@kernel
def accel_excess(s: TrackerState, p: TrackerParameters) -> float:
    """A large bias along gravity, which shows at once, makes large ones across it likely."""
    bias = vector(s.filter.accel_bias, 0)
    return max(dot(bias, bias) / 3 - p.accel_bias_spread, s.accel_excess)


@kernel
def add_process_noise(s: TrackerState, p: TrackerParameters, rate: float) -> None:
    f, dt, resting = s.filter, s.filter.elapsed, s.rest.found == rest.AT_REST
    gyro = p.gyro_noise + p.scale_noise * rate**2 + (MISFIT_NOISE * s.motion.misfit) ** 2
    agility = window.tilting_variance(s.window, matrix(quaternion(f.q_wb, 0))[2])
    gyro += p.agility_noise * agility / (1 + agility / AGILE_RATE**2)
    unseen = min(s.unseen_angle, 1.0) ** 2
    kalman.add_noise(f, ATTITUDE, 3, min(dt * gyro, 1.0) + unseen)
    kalman.add_noise(f, VELOCITY, 3, dt * FORCE_NOISE**2 + min(s.unseen_speed, LOST_SPEED) ** 2)
    add_clipping_noise(s)
    if resting:  # for long enough, gravity overrules the attitude
        tilt = dt * rest.unexplained_tilt(s.window, f) / LONGEST_GAP
        kalman.add_noise(f, ATTITUDE, 2, tilt)
    else:
        motion.add_process_noise(s.motion, f)
    if not p.smoothing:  # the smoother and the fit calibrate the sensor instead
        excess = accel_excess(s, p)
        kalman.add_noise(f, ACCEL_BIAS, 3, excess - s.accel_excess)
        s.accel_excess = excess
    drift = 0.0
    for j in range(3):
        # A bias wanders no further than it does between power-ups.
        i, walk = GYRO_BIAS + j, p.rest_walk[j] if resting else p.motion_walk[j]
        kalman.widen(f, i, min(kalman.variance_of(f, i) + dt * walk, p.rest.prior[j]))
        drift += kalman.variance_of(f, i) * (f.R_integral[2, j] / dt) ** 2
        i = ACCEL_BIAS + j
        walked = kalman.variance_of(f, i) + dt * ACCEL_BIAS_WALK**2
        kalman.widen(f, i, min(walked, p.accel_bias_spread))
    walk = p.gyro_noise + (heading.SCALE_NOISE * rate) ** 2
    s.heading.drift += dt * (walk + MEMORY * drift) + unseen
