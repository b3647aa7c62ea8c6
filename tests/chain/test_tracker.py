"""The tracker's bias: at rest, in motion, and on a platform that it was not made for."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from undrift import AttitudeFilter, Calibration, SensorModel, Status, apply
from undrift.chain.tracker import kalman, state, tracker
from undrift.core.model.calibration import RestModel
from undrift.core.model.tracker import TrackerModel

from makers import noisy, still, tumbling

BIAS = np.array([1.5e-3, -1e-3, 1.2e-3])
NARROWED = TrackerModel(scale_noise=1e-3, scale_spread=[1e-3] * 3, accel_bias_spread=0.05)
SLOW = np.array([0, 0, np.radians(0.3)])


def rest_only(levelling=False):
    rest = RestModel(
        gyro_limit=0.003,
        accel_limit=0.03,
        noise=[4e-4] * 3,
        bias_spread=[1e-3] * 3,
        bias_walk=[3e-5] * 3,
        levelling=levelling,
        motion_shift=1,
        motion_walk=3,
    )
    return Calibration(model=SensorModel(), block_s=0.1, rest=rest, tracker=NARROWED)


def removed(calibration, log):
    return log.gyro - apply(calibration, log).log.gyro


def test_turn_on_bias_is_measured_at_rest_and_held_in_motion():
    log = noisy(tumbling(60).imu)
    result = apply(rest_only(), replace(log, gyro=log.gyro + BIAS))
    np.testing.assert_allclose((log.gyro + BIAS - result.log.gyro)[-1], BIAS, atol=1.5e-4)
    resting = log.t[result.status & Status.AT_REST > 0]
    assert (resting.min(), resting.max()) == pytest.approx((1, 6.2), abs=0.2)


@pytest.mark.parametrize("levelling", [False, True])
@pytest.mark.parametrize("start", [0, 10])
def test_a_slow_turn_survives(start, levelling):
    log = noisy(still(1000))
    turning = replace(log, gyro=log.gyro + np.outer(log.t >= start, SLOW))
    assert np.abs(removed(rest_only(levelling), turning)[log.t > 20]).max() < 0.05 * SLOW[2]


def test_a_turn_within_the_prior_survives_once_the_bias_is_known():
    log = noisy(still(60))
    turning = replace(log, gyro=log.gyro + np.outer(log.t >= 30, SLOW / 2))
    assert np.abs(removed(rest_only(), turning)[-1]).max() < 0.1 * SLOW[2] / 2


def test_levelling_finds_bias_with_no_rest():
    log = noisy(tumbling(86, seed=3).imu.between(7, 85))
    biased = replace(log, gyro=log.gyro + BIAS)
    assert not removed(rest_only(), biased).any()
    assert np.linalg.norm(removed(rest_only(True), biased)[-1] - BIAS) < 0.4 * np.linalg.norm(BIAS)


def test_the_corrected_rate_is_the_reading_less_a_bias_and_nothing_else():
    log = noisy(tumbling(86, seed=3).imu.between(7, 85))
    biased, calibration = replace(log, gyro=log.gyro + BIAS), rest_only(True)
    tracker = AttitudeFilter(calibration)
    rows = zip(log.t, biased.gyro, biased.accel, strict=True)
    found = apply(calibration, biased).log.gyro
    np.testing.assert_array_equal(found, [tracker.step(*row).gyro for row in rows])
    changes = np.abs(np.diff(biased.gyro - found, axis=0)).max(axis=1) > 1e-12
    assert 0.02 < changes.mean() <= 0.1  # it moves only when a block closes


@pytest.mark.parametrize("acceleration", [0.3, 1, 2])
@pytest.mark.parametrize("shaking", [0, 0.5])
def test_a_car_that_speeds_away_teaches_no_bias(acceleration, shaking):
    log = still(120)
    driving = noisy(log, gyro=0, accel=shaking).accel * (log.t > 5)[:, None]
    driving += log.accel * (log.t <= 5)[:, None]
    driving[:, 0] += acceleration * ((log.t > 5) & (log.t < 17))
    assert np.abs(removed(rest_only(True), replace(log, accel=driving))).max() < 1e-4


def test_a_lull_in_a_smooth_ride_is_no_rest():
    log = noisy(still(60), gyro=3e-4)
    ride = noisy(log, 1, gyro=0.02, accel=0.3).samples
    lull = (log.t > 30) & (log.t < 32)
    ride[lull] = log.samples[lull] + np.r_[SLOW / 2, 0, 0, 0]
    assert not (apply(rest_only(), log.with_samples(ride)).status & Status.AT_REST).any()


@pytest.mark.parametrize("bias", [[5, -5, 5], [0, 8, 3], [15, 10, -20]])
def test_an_opening_rest_beyond_the_fits_spread_is_accepted(bias):
    log, bias = noisy(still(4)), 1e-3 * np.array(bias)
    found = removed(rest_only(), replace(log, gyro=log.gyro + bias))
    np.testing.assert_allclose(found[-1], bias, atol=3e-4)


def test_a_slow_tilt_is_no_bias_however_wide_the_prior():
    log, rate = noisy(still(60)), np.radians([0.5, 0, 0])
    force = Rotation.from_rotvec(np.outer(-log.t, rate)).apply(np.array(log.accel))
    wide = rest_only().but(rest=rest_only().rest.but(bias_spread=[0.02] * 3))
    assert not removed(wide, replace(log, gyro=log.gyro + rate, accel=force)).any()


@pytest.mark.parametrize("bias", [0, 1e-3, -2e-3])
def test_a_true_rest_wins_over_a_turn_that_was_taken_for_one(bias):
    log = noisy(still(260))
    gyro = log.gyro + np.outer(bias + np.radians(0.12) * (log.t < 60), [0, 0, 1])
    found = removed(rest_only(), replace(log, gyro=gyro))
    assert abs(found[log.t < 60][-1, 2] - bias) > 1.5e-3
    np.testing.assert_allclose(found[log.t > 130, 2], bias, atol=2.5e-4)


def test_the_transition_is_that_of_the_integration():
    rng = np.random.default_rng(0)
    R_wb, velocity, cruise = Rotation.random(rng=rng), *rng.normal(0, 3, (2, 3))
    rate, force = (tuple(rng.normal(0, size, 3)) for size in (1, 5))
    root, p = rng.normal(size=(kalman.SIZE, kalman.SIZE)), state.TrackerParameters()
    p.smoothing = True

    def propagated(error):
        gyro_bias, scale, theta, accel_bias, by_cruise, by_velocity = np.split(error, 6)
        f, turn = kalman.Filter(), Rotation.from_rotvec(theta)
        f.q_wb, f.velocity = (turn * R_wb).as_quat(scalar_first=True), turn.apply(velocity)
        f.velocity, f.cruise = f.velocity + by_velocity, cruise + by_cruise
        f.gyro_bias, f.scale, f.accel_bias = gyro_bias, scale, accel_bias
        f.P = (root @ root.T)[np.tril_indices(kalman.SIZE)]
        for _ in range(50):
            kalman.integrate(f.array[0], rate, force, 2e-4, True)
        tracker.propagate(f.array[0], p.array[0])
        return Rotation.from_quat(f.q_wb, scalar_first=True), f

    R, f = propagated(np.zeros(kalman.SIZE))
    F = np.eye(kalman.SIZE) + f.F
    np.testing.assert_allclose(f.P[kalman.PLACE], F @ root @ root.T @ F.T, atol=1e-12)
    for step, column in zip(1e-6 * np.eye(kalman.SIZE), F.T, strict=True):
        R_true, true = propagated(step)
        turn = R_true * R.inv()
        slow = step[9:12], true.cruise - f.cruise
        error = np.r_[step[:6], turn.as_rotvec(), *slow, true.velocity - turn.apply(f.velocity)]
        np.testing.assert_allclose(error / 1e-6, column, atol=1e-3)
