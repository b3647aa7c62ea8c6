"""Long turns, speed and slow rates, with a calibration made by hand and with none."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import undrift
from undrift import ImuLog, SensorModel, Status
from undrift.core.series import pooled
from undrift.metrics.attitude import attitude_errors
from undrift.metrics.open_loop import rms

from makers import noisy, still, tumbling
from vehicles import measured, motion

MODEL = SensorModel(
    gyro_matrix=np.diag([1.005, 0.996, 1.006]),
    gyro_bias=[0.01, -0.015, 0.006],
    accel_bias=[0.05, -0.04, 0.08],
)
TURN_ONS = np.random.default_rng(0).normal(0, 1.5e-3, (4, 3))
VEHICLES = ["orbit", "rough road", "smooth bank", "turbulent bank", "straight drive"]
SLOW = ["slow pan", "eased turn", "slow tilt"]


@pytest.fixture(scope="module")
def by_hand():
    runs = [measured(tumbling(60, seed=n), MODEL, TURN_ONS[n], n) for n in range(3)]
    return undrift.fit([replace(r, name=str(n)) for n, r in enumerate(runs)], network=False)


def errors(recording, calibration):
    found = undrift.attitude(recording, calibration)
    return found, attitude_errors(found.t, found.q_wb, recording.reference)


@pytest.mark.parametrize("kind", VEHICLES + SLOW)
def test_no_motion_is_learned_as_bias(by_hand, kind):
    truth = motion(kind)
    run, worst = measured(truth, MODEL, TURN_ONS[3]), []
    for stages in (["classical"], ["classical", "rest"]):
        error = undrift.apply(by_hand, run, stages).log.gyro - truth.imu.gyro
        worst.append(np.degrees(np.linalg.norm(pooled(error, 500), axis=1).max()))
    assert worst[1] < worst[0] + 0.05


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("kind", VEHICLES)
def test_the_tilt_is_right_or_its_sigma_says_so(by_hand, kind, calibrated):
    found, e = errors(measured(motion(kind), MODEL, TURN_ONS[3]), by_hand if calibrated else None)
    assert np.degrees(rms(e.inclination)) < 2.5
    assert np.mean(e.inclination > 3 * found.tilt_sigma[e.sample]) < 0.05


@pytest.mark.parametrize("kind", ["slow pan", "eased turn"])
def test_a_slow_turn_after_a_rest_is_no_bias(kind):
    found, e = errors(measured(motion(kind), MODEL), None)
    assert abs(e.heading_drift[-1]) < min(np.radians(10), 2 * found.heading_sigma[-1])
    assert not (found.status[found.t > 60] & Status.AT_REST).any()


def test_a_slow_tilt_survives(by_hand):
    truth = motion("slow tilt")
    error = undrift.apply(by_hand, measured(truth, MODEL, TURN_ONS[3])).log.gyro - truth.imu.gyro
    assert np.degrees(np.linalg.norm(error[3000:].mean(axis=0))) < 0.02


@pytest.mark.parametrize(("rate", "seconds", "reading"), [(90, 40, 92.25), (480, 0.25, 250)])
def test_the_headings_sigma_covers_an_error_of_scale_and_a_clipped_turn(rate, seconds, reading):
    log = noisy(still(seconds + 10, 200))
    turning = (log.t >= 5) & (log.t < 5 + seconds)
    gyro = log.gyro + np.outer(turning, [0, 0, np.radians(rate * 1.025)])
    gyro = np.minimum(gyro, np.radians(reading) if rate > reading else np.inf)
    found = undrift.attitude(replace(log, gyro=gyro))
    error = np.unwrap(found.euler[:, 2])[-1] - np.radians(rate * seconds)
    assert found.heading_sigma[-1] / 2 < abs(error) < 2.5 * found.heading_sigma[-1]


def test_a_clipped_accelerometer_does_not_tilt_a_run():
    t = np.arange(6000) / 100
    roll = 0.6 * np.sin(np.pi / 2 * np.clip(t - 3, 0, 1)) ** 2 + 0.1 * np.sin(9 * t) * (t > np.pi)
    R_wb, gyro = Rotation.from_rotvec(np.outer(roll, [1, 0, 0])), np.gradient(roll, t)
    force = np.outer(9.80665 + 20 * np.cos(6 * np.pi * t) * (t > 5.08), [0, 0, 1])
    sensed = np.minimum(R_wb.apply(force, inverse=True), 19.5)
    log = noisy(ImuLog(t, np.outer(gyro, [1, 0, 0]), sensed))
    found = undrift.attitude(log)
    truth = undrift.Trajectory(t, 0 * force, R_wb.as_quat(scalar_first=True))
    assert np.degrees(rms(attitude_errors(t, found.q_wb, truth).inclination)) < 1.5


def test_samples_that_a_logger_filled_in_count_as_a_gap():
    log = noisy(tumbling(30).imu)
    lost = (log.t > 12) & (log.t < 12.3)
    filled = np.column_stack([np.interp(log.t, log.t[~lost], x[~lost]) for x in log.samples.T])
    whole, mended = (undrift.attitude(x).tilt_sigma for x in (log, log.with_samples(filled)))
    assert mended[1260] > 2 * whole[1260]


def test_a_perfect_sensors_calibration_changes_nothing(data):
    perfect = undrift.simulate_scenario(undrift.load_scenario("rest", "perfect")).calibration
    flight = undrift.read_recording(data / "crazyflie/train/circle_fast_rep1")
    without, with_it = (rms(errors(flight, c)[1].inclination) for c in (None, perfect))
    assert with_it == pytest.approx(without, rel=0.05)


def swings(limit, cross_talk=0.0):
    """To and fro about x, at up to 10 rad/s, by a gyro that mixes its axes after it clips."""
    t = np.arange(4000) / 100
    ramp = np.clip((t - 3) / 2, 0, 1) ** 2
    angles = np.column_stack(
        [0.2 * np.sin(7 * t) * ramp, 0.15 * np.sin(11 * t) * ramp, 0 * t]
    ) + np.outer((np.sin(6 * t) + 0.35 * np.sin(12 * t)) * ramp, [0, 0, 1])
    R_wb = Rotation.from_euler("ZYX", angles)
    turns = (R_wb[:-1].inv() * R_wb[1:]).as_rotvec() * 100
    gyro = np.vstack([turns[:1], (turns[1:] + turns[:-1]) / 2, turns[-1:]])
    log = noisy(ImuLog(t, gyro, R_wb.apply([0, 0, 9.80665], inverse=True)))
    read = log.gyro.clip(-limit, limit) @ (np.eye(3) + cross_talk * (1 - np.eye(3)))
    truth = undrift.Trajectory(t - 0.003, 0 * gyro, R_wb.as_quat(scalar_first=True))
    return replace(log, gyro=read), truth


@pytest.mark.parametrize("cross_talk", [0, 0.003])
def test_the_angle_that_a_clipped_gyro_lost_is_recovered(cross_talk):
    log, truth = swings(7.5, cross_talk)
    lost_in_a_swing = np.sum((swings(99)[0].gyro - log.gyro)[1000:1105, 0]) / 100
    found = undrift.attitude(log)
    e = attitude_errors(log.t, found.q_wb, truth)
    assert rms(e.inclination) < lost_in_a_swing / 4
    assert np.mean(e.inclination < 2 * found.tilt_sigma[e.sample]) > 0.9
    clipped = found.status & Status.CLIPPED > 0
    assert np.abs(log.gyro[clipped, 0]).min() > 7.4
    assert clipped.sum() > 0.8 * np.sum(np.abs(log.gyro[:, 0]) > 7.45)


@pytest.mark.parametrize("count", [1e-9, 1e-3])
def test_a_steady_turn_after_a_ramp_is_not_taken_for_clipping(count):
    log = noisy(still(12, 200))
    rate = 5 * np.clip(np.minimum(log.t - 4, 8 - log.t) / 0.2, 0, 1)
    gyro = np.round((log.gyro + np.outer(rate, [0, 0, 1])) / count) * count
    found = undrift.attitude(replace(log, gyro=gyro))
    assert np.unwrap(found.euler[:, 2])[-1] == pytest.approx(5 * 3.8, abs=0.01)


def test_smoothing_finds_large_errors_of_scale_and_bias_in_the_log_itself():
    run = tumbling(120)
    log = run.imu.with_samples(run.imu.samples * [1.07, 0.92, 1, 1, 1, 1] + np.eye(6)[3])
    online, smoothed = (
        rms(attitude_errors(log.t, undrift.attitude(log, smooth=x).q_wb, run.reference).inclination)
        for x in (False, True)
    )
    assert np.degrees(smoothed) < min(0.7, np.degrees(online) / 4)
