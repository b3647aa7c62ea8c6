"""The heading from a magnetometer that is uncalibrated, miswired or stuck, and its sigma."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import undrift
from undrift import ImuLog, SensorModel, attitude
from undrift.calibrate.compass import with_magnetometer
from undrift.calibrate.evidence.survey import survey
from undrift.chain.tracker.heading import PATIENCE
from undrift.core.model.calibration import uncalibrated
from undrift.core.model.sensor import Magnetometer
from undrift.core.series import integral
from undrift.metrics.attitude import attitude_errors
from undrift.metrics.open_loop import rms

from makers import G, noisy, still, tumbling

FIELD, IRON = np.array([[0, 20.0, -40], [24, -22, 23]])
PLAIN = uncalibrated().but(delay_s=0)


def reading(R_wb, iron=IRON, field=FIELD):
    return np.random.default_rng(1).normal(R_wb.inv().apply(field) + iron, 0.3)


@pytest.fixture(scope="module")
def tumble():
    recording = tumbling(120, 50)
    mag = reading(recording.reference.R_wb, 0)
    return replace(recording, imu=replace(noisy(recording.imu), mag=mag))


def heading(tumble, mag, calibration=PLAIN, **options):
    """The times, and the error and its sigma in degrees."""
    found = attitude(replace(tumble.imu, mag=mag), calibration, **options)
    e = attitude_errors(found.t, found.q_wb, tumble.reference)
    return e.t, np.degrees(np.abs(e.heading)), np.degrees(found.heading_sigma[e.sample])


def calibrated(log):
    found = survey(undrift.Recording("", log), 0.1)
    return with_magnetometer(PLAIN, [found], lambda _, log: log)


@pytest.mark.parametrize("iron", [IRON, -IRON, (150, -300, 80)])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e3])
def test_hard_iron_is_learned_while_running(tumble, iron, unit):
    t, error, sigma = heading(tumble, unit * (tumble.imu.mag + iron))
    assert error[t > 45].max() < 1.5
    assert sigma[t > 45].max() < 5 < 45 < sigma[t < 2].min()
    assert np.mean(error < 2 * sigma) > 0.9


def test_smoothing_takes_the_iron_back_to_the_start(tumble):
    assert heading(tumble, tumble.imu.mag + IRON, smooth=True)[1].max() < 5


def test_with_no_turn_the_sigma_stays_wide():
    log = noisy(still(60))
    mag = reading(Rotation.identity(len(log.t)))
    assert np.degrees(attitude(replace(log, mag=mag)).heading_sigma).min() > 60


def test_a_magnet_that_stays_on_becomes_iron(tumble):
    t, error, sigma = heading(tumble, tumble.imu.mag + np.outer(tumble.imu.t > 40, IRON))
    assert error[t > 10].max() < 3
    assert sigma[-1] < 5


@pytest.mark.parametrize("fault", ["MPU-9250", "mirrored", "never turns"])
def test_a_field_that_does_not_follow_the_gyro_has_a_wide_sigma(tumble, fault):
    mag = {
        "MPU-9250": tumble.imu.mag[:, [1, 0, 2]] * [1, 1, -1],
        "mirrored": tumble.imu.mag * [-1, 1, 1],
        "never turns": reading(Rotation.identity(len(tumble.imu.t))),
    }[fault]
    t, error, sigma = heading(tumble, mag)
    assert np.median(sigma) > 45
    assert np.mean((error < 2 * sigma)[t > 2 * PATIENCE]) > 0.9


def test_a_mirrored_magnetometer_is_not_fitted_as_a_rotated_one(tumble):
    found = calibrated(replace(tumble.imu, mag=(tumble.imu.mag + IRON) * [1, 1, -1]))
    assert found.model.magnetometer is None
    assert "other hemisphere: give --mag-axes x,y,-z north" in found.advice[-1]


def test_a_rotated_magnetometer_is_fitted(tumble):
    mag = (tumble.imu.mag + IRON)[:, [1, 0, 2]] * [1, 1, -1]
    _, error, sigma = heading(tumble, mag, calibrated(replace(tumble.imu, mag=mag)))
    assert rms(error) < 1
    assert np.median(sigma) < 3


def turning(seconds, rate, slope):
    """About the vertical, from a yaw of 90 degrees."""
    t = np.arange(seconds * 50) / 50
    about_z = np.outer(rate * np.clip(t - 5, 0, 1), [0, 0, 1])
    tilt = Rotation.from_rotvec([0, slope, 0])
    R_wb = Rotation.from_rotvec(integral(t, about_z) + np.array([0, 0, np.pi / 2])) * tilt
    R_wb = R_wb * Rotation.from_rotvec([slope, 0, 0])
    gyro, force = R_wb.inv().apply(about_z), R_wb.inv().apply([0, 0, G])
    return noisy(ImuLog(t, gyro, force, mag=reading(R_wb, (8, -5, 30))))


@pytest.mark.parametrize("covariance_kept", [True, False])
def test_iron_that_level_turns_cannot_show_widens_the_sigma_on_a_slope(covariance_kept):
    model = calibrated(turning(150, 0.3, 0)).model.magnetometer
    if not covariance_kept:
        model = Magnetometer(matrix=model.matrix, bias=model.bias, strength=model.strength)
    calibration = PLAIN.but(model=SensorModel(magnetometer=model))
    level, sloped = (attitude(turning(30, 0, slope), calibration) for slope in (0, 0.25))
    assert np.degrees(level.heading_sigma[-1]) < 5
    assert np.radians(10) < abs(sloped.euler[-1, 2] - np.pi / 2) < 2 * sloped.heading_sigma[-1]
