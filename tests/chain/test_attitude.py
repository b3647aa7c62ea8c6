"""The attitude, in batch, by steps, smoothed and from the command line."""

import io
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import undrift
from undrift import AttitudeFilter, SensorModel, Status, UndriftError, attitude
from undrift.chain.attitude import euler_angles
from undrift.core.model.calibration import uncalibrated
from undrift.core.model.sensor import Magnetometer
from undrift.core.model.tracker import TrackerModel
from undrift.core.series import integral
from undrift.io.output import write_log
from undrift.metrics.attitude import attitude_errors
from undrift.metrics.open_loop import rms

from makers import noisy, still, tumbling

FIELD, MAGNET = np.array([[0, 20.0, -40], [25, 10, 10]])
BIAS = np.array([0.02, -0.01, 0.015])
NARROWED = TrackerModel(scale_noise=1e-3, scale_spread=[1e-3] * 3, accel_bias_spread=0.05)
CALIBRATED = uncalibrated().but(delay_s=0, tracker=NARROWED)


@pytest.fixture(scope="module")
def tumble():
    """With a bias, noise and a magnetometer."""
    recording = tumbling(90)
    log, field = noisy(recording.imu), recording.reference.R_wb.inv().apply(FIELD)
    field += np.random.default_rng(1).normal(0, 0.3, field.shape)
    return replace(recording, imu=replace(log, gyro=log.gyro + BIAS, mag=field))


def errors(recording, log=None, calibration=CALIBRATED, **options):
    found = attitude(log or recording.imu, calibration, **options)
    return found, attitude_errors(found.t, found.q_wb, recording.reference)


@given(
    st.floats(-3.1, 3.1),
    st.sampled_from([-np.pi / 2, -1.0, 0, 1e-9, 1.57, np.pi / 2]),
    st.floats(-3.1, 3.1),
)
def test_euler_angles_give_the_rotation_back(roll, pitch, yaw):
    R = Rotation.from_euler("ZYX", [[yaw, pitch, roll]])
    angles = euler_angles(R.as_quat(scalar_first=True))
    assert (Rotation.from_euler("ZYX", angles[:, ::-1]) * R.inv()).magnitude() < 1e-9
    if abs(pitch) < 1.5:
        np.testing.assert_allclose(angles[0], [roll, pitch, yaw], atol=1e-9)


def test_the_errors_are_those_of_their_definitions(tumble):
    truth, turn = tumble.reference, Rotation.from_rotvec([[0, 0, -0.3], [0.2, 0, 0]])
    q_wb = (turn[0] * turn[1] * truth.R_wb).as_quat(scalar_first=True)
    e = attitude_errors(truth.t, q_wb, truth)
    np.testing.assert_allclose(e.inclination, 0.2)
    np.testing.assert_allclose(e.heading, -0.3)
    np.testing.assert_allclose(e.total, (turn[0] * turn[1]).magnitude())


@pytest.mark.parametrize("up", [(0, 0, 1), (0, 0, -1), (1, 0, 0), (-0.3, 0.5, -0.8)])
def test_it_starts_level_in_any_pose_with_a_yaw_of_zero(up):
    found = attitude(noisy(still(3, up=up), accel=1e-3))
    in_world = Rotation.from_quat(found.q_wb, scalar_first=True).apply(up / np.linalg.norm(up))
    assert np.abs(in_world[:, :2]).max() < 1e-3
    assert abs(up[0]) == 1 or abs(found.euler[0, 2]) < 1e-5


def test_it_is_accurate_and_knows_how_accurate(tumble):
    found, e = errors(tumble)
    assert np.degrees(rms(e.inclination)) < 0.3
    assert np.degrees(rms(e.heading)) < 0.5
    late = e.t > 2
    assert 0.1 < rms(e.inclination[late]) / rms(found.tilt_sigma[e.sample][late]) < 1
    assert not (found.status[found.t > 3] & (Status.UNSETTLED | Status.COASTING)).any()


def test_steps_and_chunks_give_the_batchs_bits(tumble):
    log = tumble.imu.between(0, 12)
    whole, chain = attitude(log), AttitudeFilter()
    steps = [
        chain.step(*row[:3], mag=row[3])
        for row in zip(log.t, log.gyro, log.accel, log.mag, strict=True)
    ]
    assert np.array_equal([s.q_wb for s in steps], whole.q_wb)
    assert [s.tilt_sigma for s in steps] == whole.tilt_sigma.tolist()
    assert [s.status for s in steps] == whole.status.tolist()
    assert np.array_equal(steps[-1].euler, whole.euler[-1])
    assert np.array_equal(attitude(tumble).q_wb[: len(log.t)], whole.q_wb)  # the future is unread


def test_a_delay_is_made_up(tumble):
    late = replace(tumble.imu, t=tumble.imu.t + 0.02)
    without, made_up = (
        rms(errors(tumble, late, CALIBRATED.but(delay_s=x))[1].inclination) for x in (0, 0.02)
    )
    assert made_up < 1.2 * rms(errors(tumble)[1].inclination) < without / 2


def test_smoothing_corrects_a_start_in_motion(tumble):
    log = tumble.imu.between(20, 90)
    (_, causal), (found, smoothed) = (errors(tumble, log, smooth=x) for x in (False, True))
    assert rms(smoothed.inclination) < rms(causal.inclination) / 4
    assert rms(smoothed.heading) < rms(causal.heading) / 2
    assert np.mean(smoothed.inclination < 2 * found.tilt_sigma[smoothed.sample]) > 0.9


def test_a_magnetometer_is_corrected_and_may_be_slow(tumble):
    model = Magnetometer(matrix=np.diag([1.2, 0.9, 1]), bias=[30, -10, 5], strength=44.7)
    mag = tumble.imu.mag @ model.matrix.T + model.bias
    mag[np.arange(len(mag)) % 25 > 0] = np.nan
    calibration = CALIBRATED.but(model=SensorModel(magnetometer=model))
    assert np.degrees(rms(errors(tumble, replace(tumble.imu, mag=mag), calibration)[1].heading)) < 1


@pytest.mark.parametrize("fault", ["near", "attached", "turned", "dead", "zero", "saturated"])
def test_a_bad_field_is_coasted_through_and_never_tilts(tumble, fault):
    log, R_bw = tumble.imu, tumble.reference.R_wb.inv()
    bad = {
        "near": R_bw.apply(FIELD + MAGNET),
        "attached": log.mag + 5 * MAGNET,
        "turned": R_bw.apply([20, 0, -40]),
        "dead": 0 * log.mag + log.mag[3999],
        "zero": 0 * log.mag,
        "saturated": np.clip(log.mag + 1000, None, [4912, 4912, 800]),
    }[fault]
    during = (log.t >= 40) & (log.t < 55)
    found, e = errors(tumble, replace(log, mag=np.where(during[:, None], bad, log.mag)))
    np.testing.assert_allclose(
        e.inclination, errors(tumble, magnetometer=False)[1].inclination, atol=1e-7
    )
    assert np.degrees(np.abs(e.heading[e.t > 5]).max()) < 1.5
    assert (found.status[during & (log.t > 42)] & Status.COASTING).all()
    assert not (found.status[log.t > 62] & Status.COASTING).any()


def test_a_start_beside_a_magnet_is_corrected(tumble):
    log = tumble.imu
    near = tumble.reference.R_wb.inv().apply(MAGNET) * (log.t < 8)[:, None]
    e = errors(tumble, replace(log, mag=log.mag + near))[1]
    assert np.degrees(np.abs(e.heading[e.t > 45]).max()) < 3 < np.degrees(abs(e.heading[100]))


@pytest.mark.parametrize("fault", ["free fall", "clipping", "gap", "long gap", "inverted start"])
@pytest.mark.parametrize("smooth", [False, True])
def test_it_recovers_and_says_so(tumble, fault, smooth):
    log, start = tumble.imu, 0 if fault == "inverted start" else 30
    during, samples = (log.t >= start) & (log.t < start + 1.5), log.samples
    if fault == "free fall":
        samples[during, 3:] = 0
    elif fault == "clipping":
        swings = 6 * np.sin(4 * np.pi * log.t[during])  # which end where they began
        samples[during, 0] = np.minimum(samples[during, 0] + swings, 4)
    elif fault == "inverted start":
        samples[0, 3:] *= -1
    keep = ~(during if fault == "gap" else (log.t > 22) & (log.t < 31.5) & (fault == "long gap"))
    log = undrift.ImuLog(log.t[keep], samples[keep, :3], samples[keep, 3:])
    found, e = errors(tumble, log, smooth=smooth)
    assert np.isfinite(found.q_wb).all()
    assert (found.status[(log.t > start + 1) & (log.t < start + 2)] & Status.UNSETTLED).any()
    assert np.degrees(e.inclination[e.t > start + 20].max()) < 1.5
    assert not (found.status[log.t > start + 20] & Status.UNSETTLED).any()


def test_pitch_passes_through_90_degrees():
    log = still(20, 100)
    rate = np.outer(np.clip(log.t - 3, 0, 1), [0, 1, 0])
    R_wb = Rotation.from_rotvec(integral(log.t, rate))
    found = attitude(
        replace(log, gyro=rate, accel=R_wb.inv().apply(np.array(log.accel))), CALIBRATED
    )
    assert (
        np.degrees(
            (Rotation.from_euler("ZYX", found.euler[:, ::-1]) * R_wb.inv()).magnitude()
        ).max()
        < 0.1
    )


def test_a_gyro_alone_is_refused():
    log = noisy(still(5))
    with pytest.raises(UndriftError, match="accelerometer"):
        attitude(replace(log, accel=0 * log.accel))


def test_the_command_gives_the_same_for_a_file_and_a_stream(tumble, cli, tmp_path, monkeypatch):
    log, path, output = tumble.imu.between(0, 15), tmp_path / "imu.csv", tmp_path / "out.csv"
    write_log(path, log)
    assert not cli("attitude", path, "-o", output)[2]
    assert output.read_text().startswith(
        "t,qw,qx,qy,qz,roll,pitch,yaw,tilt_sigma,heading_sigma,status,"
        "body_ax,body_ay,body_az,world_ax,world_ay,world_az\n"
    )
    found, expected = np.loadtxt(output, delimiter=",", skiprows=1), attitude(log)
    np.testing.assert_allclose(found[:, :5], np.column_stack([log.t, expected.q_wb]), atol=1e-8)
    np.testing.assert_allclose(found[:, 5:8], np.degrees(expected.euler), atol=1e-5)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert cli("attitude", "-", "-o", "-")[0] == output.read_text()
    for option in ("--smooth", "--no-magnetometer"):
        assert cli("attitude", path, "-o", "-", option)[0] != output.read_text()
    assert "whole log" in cli("attitude", "-", "-o", "-", "--smooth")[2]
    assert "not be overwritten" in cli("attitude", path, "-o", path)[2]
