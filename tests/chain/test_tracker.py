"""The tracker's bias: at rest, in motion, and on a platform that it was not made for."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from undrift import AttitudeFilter, Calibration, ImuLog, SensorModel, Status, apply
from undrift.chain.tracker import kalman
from undrift.core.model.calibration import RestModel
from undrift.core.model.tracker import TrackerModel
from undrift.core.rotations import OpenLoop

from makers import noisy, still, tumbling

BIAS = np.array([1.5e-3, -1e-3, 1.2e-3])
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
    return Calibration(model=SensorModel(), block_s=0.1, rest=rest)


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


def test_levelling_undoes_the_tilt_that_a_bias_caused_before_it_was_found():
    forth = tumbling(60, seed=3).imu
    back = forth.samples[2500:0:-1] * np.repeat([-1, 1], 3)  # so that it rests only after 19 s
    samples = np.vstack([back, forth.samples])
    log = ImuLog(np.arange(len(samples)) / 100, samples[:, :3], samples[:, 3:])
    biased = noisy(replace(log, gyro=log.gyro + BIAS))
    exact = rest_only(True).but(tracker=TrackerModel(scale_noise=0, agility_noise=0))
    tracker = AttitudeFilter(exact)
    less_bias = [
        tracker.step(*row).gyro for row in zip(log.t, biased.gyro, biased.accel, strict=True)
    ]
    levelled = apply(exact, biased).log.gyro

    true = OpenLoop(log.t, log.gyro).at_samples
    up = true[2500].apply(forth.accel[0] / np.linalg.norm(forth.accel[0]))

    def tilt(gyro):
        return np.linalg.norm((OpenLoop(log.t, gyro).at_samples * true.inv())[-1].apply(up) - up)

    assert tilt(levelled) < 0.15 * tilt(np.array(less_bias))
    assert np.linalg.norm(levelled - less_bias, axis=1).max() <= 0.501e-3
    resting = (log.t > 22) & (log.t < 30)
    np.testing.assert_array_equal(levelled[resting], np.array(less_bias)[resting])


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
    R_wb, velocity = Rotation.random(rng=rng), rng.normal(0, 3, 3)
    rate, by_mode, force = (tuple(rng.normal(0, size, 3)) for size in (1, 1, 5))

    def propagated(error):
        f, turn = kalman.Filter(), Rotation.from_rotvec(error[:3])
        f.q_wb, f.velocity = (
            (turn * R_wb).as_quat(scalar_first=True),
            turn.apply(velocity) + error[7:10],
        )
        f.gyro_bias, f.accel_bias, f.P = error[3:6], error[10:], np.eye(13)
        for _ in range(50):
            kalman.integrate_mode(f.array[0], by_mode, 2e-4)
            kalman.integrate(f.array[0], tuple(rate - error[6] * np.array(by_mode)), force, 2e-4)
        kalman.begin_propagation(f.array[0])
        return Rotation.from_quat(f.q_wb, scalar_first=True), f.velocity, f.P.T

    R, v, F = propagated(np.zeros(13))
    for step, column in zip(1e-6 * np.eye(13), F.T, strict=True):
        R_true, v_true, _ = propagated(step)
        turn = R_true * R.inv()
        error = np.r_[turn.as_rotvec(), step[3:7], v_true - turn.apply(v), step[10:]]
        np.testing.assert_allclose(error / 1e-6, column, atol=1e-3)
