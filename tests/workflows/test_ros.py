"""The ROS 2 node: on real rclpy, and its logic alone."""

import ast
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import undrift
from undrift.core.axes import Axes
from undrift.core.model.sensor import Magnetometer
from undrift.core.units import LogFormat, Units
from undrift.workflows.ros.relay import Level, Relay, Settings

import ros_session
from flight_logs import EPOCH
from makers import noisy, tumbling

STILL = (0.0, 0.0, 0.0), (0.0, 0.0, 9.8)


def test_the_node_gives_the_batchs_result_and_survives_bad_input(data, tmp_path):
    if obstacle := ros_session.obstacle():
        pytest.skip(obstacle)
    whole = undrift.read_recording(data / "logs/broad_32.mat").imu
    log = whole.between(whole.t[-2501], whole.t[-1])
    log = replace(log, mag=np.where(np.arange(len(log.t))[:, None] % 5, np.nan, log.mag))
    stamps, expected = EPOCH + log.stamps, undrift.attitude(log)

    # Then one sample that is not a number, one whose stamp goes back, and a sound one.
    rows = np.r_[: len(stamps), -1, -1, -1]
    all_stamps, samples, mag = stamps[rows], log.samples[rows], log.mag[rows]
    all_stamps[-3:] += [3_000_000, -50_000_000, 7_000_000]
    samples[-3, 1] = np.nan
    arguments = "--ros-args", "-p", "fixed_frame:=world", "-p", "yaw_offset:=0", "-p", "gain:=0.1"
    found = ros_session.session(
        tmp_path, all_stamps, samples, mag, *arguments, lead=150, silence=30
    )

    assert list(found["stamps"]) == [*stamps, all_stamps[-1]]
    # The first field may come just after the first sample.
    q_wb, corrected, variances, noise = np.hsplit(found["numbers"][1:-1], [4, 10, 13])
    np.testing.assert_allclose(q_wb[60:], expected.q_wb[61:], atol=1e-6)
    np.testing.assert_allclose(corrected, expected.samples[1:], atol=1e-6)
    np.testing.assert_allclose(2 * variances[:, 0], expected.tilt_sigma[1:] ** 2, rtol=1e-4)
    np.testing.assert_allclose(variances[:, 2], expected.heading_sigma[1:] ** 2, rtol=1e-4)
    assert (noise > 0).all() and found["frames"] == {"imu_link"}
    assert found["transforms"][-1] == ("world", "imu_link", found["numbers"][-1, 0])

    said = " ".join(message for _, message, _ in found["reports"])
    for problem in ("not finite", "stamps did not increase", "nothing comes on imu/data_raw"):
        assert problem in said and problem in found["log"]
    assert found["reports"][-1][0] == Level.ERROR and "gain" in found["log"]
    assert found["exit"] == 0 and "Traceback" not in found["log"]


def feed(relay, log, start_ns=EPOCH, field_first=False):
    found = []
    for k, stamp in enumerate((start_ns + log.stamps).tolist()):
        if field_first and log.mag is not None:
            relay.field(stamp, tuple(log.mag[k] / 1e6))
        found.append(relay.sample(stamp, tuple(log.gyro[k]), tuple(log.accel[k])))
        if not field_first and log.mag is not None:
            relay.field(stamp, tuple(log.mag[k] / 1e6))
    return found


@pytest.fixture(scope="module")
def log():
    recording = tumbling(4)
    field = recording.reference.R_wb.inv().apply([0, 20, -40])
    return replace(
        noisy(recording.imu), mag=field + np.random.default_rng(0).normal(0, 0.1, field.shape)
    )


@pytest.mark.parametrize("field_first", [False, True])
def test_a_field_may_come_before_or_after_its_sample(log, field_first):
    found = feed(Relay(Settings(), None), log, field_first=field_first)
    q_wb = [x.q_wb for x in found]
    np.testing.assert_allclose(q_wb[30:], undrift.attitude(log).q_wb[30:], atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "x_axis"),
    [
        ({}, [0, 1, 0]),
        ({"world_frame": "nwu"}, [1, 0, 0]),
        ({"world_frame": "ned", "declination": np.pi / 2}, [0, 1, 0]),
        ({"declination": np.pi / 2}, [1, 0, 0]),
        ({"yaw_offset": np.pi / 2}, [-1, 0, 0]),
        ({"mag_bias_x": 20e-6, "mag_bias_y": -20e-6}, [1, 0, 0]),
        ({"use_mag": False, "world_frame": "nwu"}, [1, 0, 0]),
    ],
)
def test_a_level_sensor_that_faces_magnetic_north(settings, x_axis):
    relay = Relay(Settings(**settings, remove_gravity_vector=True), None)
    if "imu/mag" in relay.topics:
        relay.field(EPOCH, (20e-6, 0.0, -40e-6))
    found = relay.sample(EPOCH, *STILL)
    R_wb = Rotation.from_quat(found.q_wb, scalar_first=True)
    np.testing.assert_allclose(R_wb.apply([1, 0, 0]), x_axis, atol=1e-6)
    assert R_wb.apply([0, 0, 1])[2] == pytest.approx(-1 if "ned" in settings.values() else 1)
    assert np.abs(found.accel).max() < 0.01


@pytest.mark.parametrize("simulated", [False, True])
def test_time_that_jumps_back_restarts_only_a_simulation(log, simulated):
    relay, log = Relay(Settings(use_mag=False), None, simulated), replace(log, mag=None)
    first, second = feed(relay, log), feed(relay, log)
    assert second[0] is None and all(second[1:])
    fresh = undrift.attitude(log.between(log.t[1], np.inf)).q_wb
    assert np.allclose([x.q_wb for x in second[1:]], fresh) == simulated
    assert simulated or abs(np.dot(first[-1].q_wb, second[1].q_wb)) > 0.99
    assert ("started afresh" if simulated else "carried on") in str(relay.report(1).problems)


def test_constant_dt_stands_in_for_stamps_that_are_all_zero(log):
    for dt in (0, log.step):
        relay = Relay(Settings(use_mag=False, constant_dt=dt), None)
        found = [relay.sample(0, *x) for x in zip(log.gyro, log.accel, strict=True)]
        assert ("set constant_dt" in str(relay.report(1).problems)) == (not dt)
    np.testing.assert_allclose(found[-1].q_wb, undrift.attitude(log, magnetometer=False).q_wb[-1])


def test_a_missing_magnetometer_is_reported_and_widens_the_heading():
    relay = Relay(Settings(), None)
    for k in range(300):
        found = relay.sample(EPOCH + k * 10**7, *STILL)
    report = relay.report(3)
    assert report.level == Level.WARN and "nothing comes on imu/mag" in report.problems
    assert found.attitude_variance[2] > 1 > 100 * found.attitude_variance[0]


def test_a_calibration_brings_its_axes_and_its_temperature(calibration, runs):
    known = LogFormat(columns=(), units=Units(), axes=Axes(gyro_axes="y,x,-z"))
    turned = calibration.but(sources=[calibration.sources[0].but(format=known)])
    relay, log = Relay(Settings(use_mag=False), turned), runs[0].imu.between(0, 5)
    for stamp, gyro, accel, temp in zip(log.stamps, log.gyro, log.accel, log.temp, strict=True):
        relay.temperature(temp)
        found = relay.sample(int(stamp), (gyro[1], gyro[0], -gyro[2]), accel)
    assert relay.topics == ["imu/data_raw", "imu/temperature"]
    np.testing.assert_allclose(found.q_wb, undrift.attitude(log, calibration).q_wb[-1])

    iron = Magnetometer(matrix=np.eye(3), bias=np.ones(3), strength=50)
    with pytest.raises(undrift.UndriftError, match="mag_bias"):
        Relay(Settings(mag_bias_x=1e-6), turned.but(model=turned.model.but(magnetometer=iron)))


def test_the_command_without_ros(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    assert "setup.bash" in cli("ros", "--ros-args", "-p", "use_mag:=false")[2]
    assert "after --ros-args" in cli("ros", "--calibratoin", "imu.json")[2]
    launch = ast.parse(Path(cli("ros", "--launch-file")[0].strip()).read_text())
    parameters = next(ast.literal_eval(x.value) for x in launch.body if isinstance(x, ast.Assign))
    assert parameters.pop("use_sim_time") is False and Settings(**parameters) == Settings()
