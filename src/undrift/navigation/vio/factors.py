"""GTSAM's factors between keyframes.

Keys are numbered so that their order is that of the window's errors: the camera's mounting (6)
and its time offset (1); then, for each keyframe, attitude, position and velocity in the body's
axes (9), and the accelerometer's and the gyro's biases (6).
"""

import gtsam
import numpy as np

from undrift.core.arrays import Floats

MOUNTING, OFFSET = 0, 1
RIG_SIZE, STATE_SIZE = 7, 15  # errors
ATTITUDE, POSITION, VELOCITY, BIASES = slice(0, 3), slice(3, 6), slice(6, 9), slice(9, 15)
"""Of a keyframe's errors."""


def state_key(keyframe: int) -> int:
    return 2 + 2 * keyframe


def bias_key(keyframe: int) -> int:
    return 3 + 2 * keyframe


def swap_triads(six: Floats) -> Floats:
    """Between undrift's order and GTSAM's, which has the accelerometer first."""
    return six[[3, 4, 5, 0, 1, 2]]


def preintegrate(
    t: Floats, samples: Floats, bias: gtsam.imuBias.ConstantBias, noise: Floats, gravity: float
) -> gtsam.PreintegratedImuMeasurements:
    """From the first sample to the last. `noise` is six squared densities."""
    settings = gtsam.PreintegrationParams.MakeSharedU(gravity)
    settings.setGyroscopeCovariance(np.diag(noise[:3]))
    settings.setAccelerometerCovariance(np.diag(noise[3:]))
    settings.setIntegrationCovariance(np.eye(3) * 1e-8)
    steps, means = np.diff(t), (samples[1:] + samples[:-1]) / 2
    gyro, accel = means[:, :3], means[:, 3:]
    # GTSAM rotates each force by the attitude at its step's start, and not at the middle.
    accel = accel + np.cross(gyro, accel) * steps[:, None] / 2
    found = gtsam.PreintegratedImuMeasurements(settings, bias)
    for force, rate, step in zip(accel, gyro, steps.tolist(), strict=True):
        found.integrateMeasurement(force, rate, step)
    return found


def inertial(to: int, motion: gtsam.PreintegratedImuMeasurements) -> gtsam.NonlinearFactor:
    return gtsam.ImuFactor2(state_key(to - 1), state_key(to), bias_key(to - 1), motion)


def bias_change(to: int, change: Floats, variance: Floats) -> gtsam.NonlinearFactor:
    """A bias is all that is left in the samples. A prediction moves it, and is not also
    subtracted from them."""
    mean = gtsam.imuBias.ConstantBias(change[3:], change[:3])
    noise = gtsam.noiseModel.Diagonal.Variances(swap_triads(variance))
    return gtsam.BetweenFactorConstantBias(bias_key(to - 1), bias_key(to), mean, noise)


def body_velocity(keyframe: int, velocity: Floats, covariance: Floats) -> gtsam.NonlinearFactor:
    key = state_key(keyframe)

    def error(_: gtsam.CustomFactor, values: gtsam.Values, jacobian: list[Floats] | None) -> Floats:
        found = values.atNavState(key).bodyVelocity()
        if jacobian is not None:
            jacobian[0] = np.hstack([gtsam.SO3.Hat(found), np.zeros((3, 3)), np.eye(3)])
        return found - velocity

    return gtsam.CustomFactor(gtsam.noiseModel.Gaussian.Covariance(covariance), [key], error)
