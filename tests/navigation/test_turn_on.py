from dataclasses import replace

import numpy as np
import pytest

import undrift
from undrift.core.earth import STANDARD_GRAVITY
from undrift.navigation.turn_on import USUAL_SIGMA, gyro_bias_prior

import trips


def steady(degrees, load=1.0):
    rng, t = np.random.default_rng(0), np.arange(200) / 100
    gyro = np.radians(degrees) + rng.normal(0, 0.002, (len(t), 3))
    return undrift.ImuLog(t, gyro, rng.normal([0, 0, load * STANDARD_GRAVITY], 0.02, gyro.shape))


def test_a_steady_rate_that_does_not_tilt_the_sensor_is_bias():
    mean, sigma = gyro_bias_prior(steady([9, -7, 5]))
    assert np.degrees(mean) == pytest.approx([9, -7, 5], abs=1)
    assert (sigma > USUAL_SIGMA).all()


def test_a_usual_bias_leaves_the_prior_as_it_was():
    mean, sigma = gyro_bias_prior(steady([1, -2, 1]))
    assert np.degrees(mean) == pytest.approx(0, abs=0.05)
    assert sigma == pytest.approx(USUAL_SIGMA, rel=0.01)


@pytest.mark.parametrize("bank", [0, 15, 30, 45])
def test_a_steady_turn_is_no_bias(bank):
    sin, cos = np.sin(np.radians(bank)), np.cos(np.radians(bank))
    mean, sigma = gyro_bias_prior(steady([0, 20 * sin, 20 * cos], 1 / cos))
    assert (np.abs(mean) < sigma).all()
    assert np.degrees(np.linalg.norm(mean)) < 5


@pytest.mark.parametrize("degrees", [(8, -8, 8), (-6, 7, -5), (12, 3, -3)])
def test_a_large_bias_costs_a_drive_nothing(degrees):
    recording = trips.drive(0).recording
    biased = replace(recording.imu, gyro=recording.imu.gyro + np.radians(degrees))
    clean, run = (
        undrift.fuse(replace(recording, imu=log), blackouts=[(40, 15)])
        for log in (recording.imu, biased)
    )
    assert not run.diverged
    assert run.blackouts[0].horizontal_m < clean.blackouts[0].horizontal_m + 2
