"""What a device keeps from one power-up for the next: its biases and its hard iron.

A bias is a lasting part plus a turn-on part that is drawn afresh. Only the lasting share of what
was learned carries over, so a saved state narrows the prior by no more than it can.
"""

from undrift.chain import pipeline
from undrift.chain.monitors.screen import LARGEST
from undrift.chain.tracker import heading, kalman, tracker
from undrift.chain.tracker.process_noise import accel_excess
from undrift.core.algebra import store, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel

GYRO_TURN_ON = 0.005  # rad/s: one sigma for a consumer sensor, which also cools while it is off
ACCEL_TURN_ON = 0.1  # m/s²: likewise, with the errors of scale that pass for bias in one pose
GATE = 3.0  # sigmas of its prior, beyond which a bias shows that the sensor has aged

GYRO, ACCEL, IRON, IRON_COVARIANCE, SIZE = 0, 6, 12, 15, 21
"""Places in what is saved: three biases then their variances, twice; and a packed covariance."""


@kernel
def save(s: pipeline.State, p: pipeline.Parameters, out: Floats) -> None:
    f, field = s.tracker.filter, s.tracker.heading
    tracker.assume_priors(f, p.tracker)
    for j in range(3):
        out[GYRO + j] = f.gyro_bias[j]
        out[GYRO + 3 + j] = kalman.variance_of(f, kalman.GYRO_BIAS + j)
        out[ACCEL + j] = f.accel_bias[j]
        out[ACCEL + 3 + j] = kalman.variance_of(f, kalman.ACCEL_BIAS + j)
    # Iron that has not yet proved itself is saved as unknown, which is a covariance of zero.
    iron = heading.likeliest(field, heading.IRON) if field.aligned else vector(field.saved_iron, 0)
    store(out, IRON, (0.0, 0.0, 0.0) if field.changed else iron)
    for i in range(3):
        for j in range(i + 1):
            covariance = field.P[kalman.PLACE[heading.IRON + i, heading.IRON + j]]
            out[IRON_COVARIANCE + kalman.PLACE[i, j]] = 0.0 if field.changed else covariance


@kernel
def is_sound(saved: Floats) -> bool:
    sound = True
    for k in range(SIZE):
        sound &= abs(saved[k]) < LARGEST**2
    return sound


@kernel
def carry_over(f: kalman.Filter, first: int, bias: Floats, saved: Floats, turn_on: float) -> None:
    """The prediction of a bias whose successive power-ups have the correlation `lasting`."""
    for j in range(3):
        prior = kalman.variance_of(f, first + j)
        spread = max(prior, saved[j] ** 2 - (GATE**2 - 1) * prior)
        lasting = 1 - min(prior, turn_on**2) / spread
        bias[j] = lasting * saved[j]
        explained = lasting**2 * (spread - max(saved[3 + j], 0.0))
        f.P[kalman.PLACE[first + j, first + j]] = spread - explained


@kernel
def restore(s: pipeline.State, p: pipeline.Parameters, saved: Floats) -> None:
    """Into the state of power-up."""
    f, field = s.tracker.filter, s.tracker.heading
    tracker.assume_priors(f, p.tracker)
    carry_over(f, kalman.GYRO_BIAS, f.gyro_bias, saved[GYRO:], GYRO_TURN_ON)
    carry_over(f, kalman.ACCEL_BIAS, f.accel_bias, saved[ACCEL:], ACCEL_TURN_ON)
    s.tracker.accel_excess = accel_excess(s.tracker, p.tracker)  # its variance allows for that
    for i in range(3):
        field.x[heading.IRON + i] = field.saved_iron[i] = saved[IRON + i]
        for j in range(i + 1):
            covariance = saved[IRON_COVARIANCE + kalman.PLACE[i, j]]
            field.P[kalman.PLACE[heading.IRON + i, heading.IRON + j]] = covariance
