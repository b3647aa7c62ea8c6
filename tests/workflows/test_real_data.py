"""On public recordings. The test flights and rooms are kept for the benchmark's final figures."""

from dataclasses import replace

import numpy as np
import pytest
from pymavlink.DFReader import DFReader_binary
from pyulog import ULog
from rosbags.highlevel import AnyReader

import undrift
from undrift.metrics.open_loop import attitude_error, rms
from undrift.preprocess.alignment import align


def read(folder, names):
    return [undrift.read_recording(folder / name) for name in names.split()]


@pytest.mark.parametrize(
    ("name", "published"), [("euroc/MH_04_difficult", 130.33), ("tumvi/room4", 70.19)]
)
def test_raw_attitude_error_is_the_published_one(data, name, published):
    recording = align(undrift.read_recording(data / name))
    error = attitude_error(recording.imu, recording.reference)[1]
    assert np.degrees(rms(error)) == pytest.approx(published, abs=0.1)


def test_each_stage_gains_on_a_flight_left_out(data):
    names = "MH_01_easy MH_03_medium MH_05_difficult V1_02_medium V2_03_difficult V2_01_easy"
    *training, flight = read(data / "euroc", names)
    calibration = undrift.fit(training, network=False)
    assert calibration.rest.levelling
    raw, classical, rest, _ = undrift.evaluate(
        calibration, [flight]
    ).held_out_attitude_rmse_deg.values()
    assert classical < raw / 10
    assert rest < classical / 3


def test_tumvi_gives_the_official_calibration(data):
    model = undrift.fit(read(data / "tumvi", "room1 room3 room5"), network=False).model
    official = [0.943611, 1.09413, 1.015883, 1.004224, 1.001362, 0.970467]
    np.testing.assert_allclose(np.diag(model.inverse), official, rtol=0.005)
    np.testing.assert_allclose(-model.accel_bias, [1.3037, 0.3920, -0.3800], atol=0.05)


def test_thermal_lags_beat_a_cubic_on_the_last_leg(data):
    options = undrift.ReadOptions(time_unit="us", gyro_unit="rad/s")
    recording = undrift.read_recording(data / "thermal/sweep.csv", options)
    log = recording.imu
    early = log.t < 3129
    calibration = undrift.fit([replace(recording, imu=log.between(0, 3129))], network=False)
    ours = undrift.apply(calibration, log, ["classical"]).log.accel
    cubic = np.vander(log.temp, 4) @ np.polyfit(log.temp[early], log.accel[early], 3)
    assert rms(ours[~early] - ours[early].mean(axis=0)) < 0.5 * rms((log.accel - cubic)[~early])


def test_poses_by_hand_give_the_published_accelerometer(data):
    options = undrift.ReadOptions(columns="ax,ay,az,gx,gy,gz", rate=100, gravity=9.81)
    recording = undrift.read_recording(data / "bench/mpu9150_unit0.log", options)
    model = undrift.fit([recording], network=False).model
    np.testing.assert_allclose(
        np.diag(model.accel_matrix), [1.00363, 1.00315, 1.00647], atol=0.0015
    )
    np.testing.assert_allclose(model.accel_bias, [0.103, 0.097, 0.344], atol=0.02)


def test_raw_counts_by_hand_give_imu_tks_scales(data):
    options = undrift.ReadOptions(gravity=9.81744)
    recording = undrift.read_recording(data / "bench/xsens_by_hand.csv", options)
    calibration, units = undrift.fit([recording], network=False), recording.format.units
    per_count = np.repeat([np.radians(1 / units.gyro_counts), 9.80665 / units.accel_counts], 3)
    theirs = [2.09295e-4, 2.09899e-4, 2.09483e-4, 0.00241278, 0.00242712, 0.00241168]
    np.testing.assert_allclose(np.diag(calibration.model.inverse) * per_count, theirs, rtol=0.002)
    assert np.degrees(calibration.validation.closure[1]) < 0.18


def test_labelled_faces_give_imucals_scales(data):
    options = undrift.ReadOptions(rate=204.8, gravity=9.81, gyro_counts=16.384)
    recording = undrift.read_recording(data / "bench/six_faces_labelled.csv", options)
    model = undrift.fit([recording], network=False).model
    gains = np.linalg.norm(
        [*model.gyro_matrix * 16.384, *model.accel_matrix * 2048 / 9.80665], axis=1
    )
    np.testing.assert_allclose(gains, [16.678, 16.188, 16.253, 208.55, 208.0, 214.78], rtol=0.002)


def test_a_ring_laser_keeps_the_earths_rate(data):
    paths = [data / f"bench/ring_laser_x_{way}.csv" for way in ("up", "down")]
    recordings = undrift.read_recordings(paths, undrift.ReadOptions(latitude=51.0784))
    calibration = undrift.fit(recordings, network=False)
    vertical = [undrift.apply(calibration, r).log.gyro[:, 0].mean() for r in recordings]
    np.testing.assert_allclose(np.degrees(vertical), [0.00325, -0.00325], rtol=0.01)


@pytest.mark.parametrize(
    ("name", "options", "samples", "rate", "first"),
    [
        ("betaflight.csv", {"accel_counts": 2048}, 733, 968, [0, 0, -0.017453, 0.28252]),
        ("corrupt_values.csv", {"rate": 15}, 6234, 15, [0.002061, -0.000316, 0.000255, -0.21599]),
        ("microstrain.csv", {}, 144, 100, [-0.003221, -0.003579, -0.000754, -0.19593]),
        ("sensor_logger", {}, 2705, 99.8, [0.062139, -0.168516, 0.000749]),
        ("serial_counts.txt", {"columns": "ax,ay,az,gx,gy,gz,_,_,_,t", "gyro_counts": 131},
         3653, 150, [0.039436, -0.055291, -0.045299, 9.8432]),
        ("spreadsheet_round_trip.csv", {}, 2000, 200, [-0.016057, 0.025831, 0.073304, 7.55112]),
        ("witmotion.csv", {}, 3685, 10, [0, 0, 0, 0, 0, 9.79684]),
        ("workbook.xlsx", {"rate": 15, "gyro_unit": "deg/s"},
         457, 15, [0.001489, -0.0115, 0.012073, -0.42092]),
        ("xio.csv", {}, 13514, 100, [0.000287, -0.002648, 0.001887, 0.009956]),
        ("xsens.txt", {"gyro_unit": "rad/s"}, 953, 50, [0.059158, -0.030138, 0.05086, 4.37424]),
        ("xsens_dot_nan_row.csv", {"gyro_unit": "deg/s"},
         14459, 120, [0.052873, -0.016643, 0.016378, -0.40846]),
    ],
)  # fmt: skip
def test_text_as_devices_save_it(data, name, options, samples, rate, first):
    recording = undrift.read_recording(data / "logs" / name, undrift.ReadOptions(**options))
    found = undrift.inspect(recording)
    assert (found.samples, found.rate_hz) == (samples, pytest.approx(rate, rel=0.01))
    np.testing.assert_allclose(recording.imu.samples[0, : len(first)], first, rtol=1e-4, atol=1e-6)


def test_a_log_without_gravity_is_refused(data):
    with pytest.raises(undrift.UndriftError, match="gravity was removed"):
        undrift.read_recording(data / "logs/phyphox")


def test_bags_agree_with_rosbags_and_each_other(data):
    with AnyReader([data / "logs/ros1_razor.bag"]) as bag:
        imus = [c for c in bag.connections if c.topic == "/imu/data_raw"]
        messages = [bag.deserialize(raw, c.msgtype) for c, _, raw in bag.messages(imus)]
    vectors = [v for m in messages for v in (m.angular_velocity, m.linear_acceleration)]
    logs = [r.imu for r in read(data / "logs", "ros1_razor.bag ros2_razor_mcap ros2_razor_sqlite3")]
    for log in logs:
        assert np.array_equal(log.samples.reshape(-1, 3), [(v.x, v.y, v.z) for v in vectors])
        assert np.array_equal(log.t, logs[0].t)


def test_a_ulog_agrees_with_pyulog(data):
    fields = ULog(str(data / "logs/px4.ulg")).get_dataset("sensor_combined").data
    options = undrift.ReadOptions(pose_topic="vehicle_local_position")
    recording = undrift.read_recording(data / "logs/px4.ulg", options)
    expected = [
        fields[f"{name}[{k}]"] for name in ("gyro_rad", "accelerometer_m_s2") for k in range(3)
    ]
    assert np.array_equal(recording.imu.samples.T, expected)
    assert "-z up" in " ".join(align(recording).notes)


@pytest.mark.parametrize(
    ("name", "topic"), [("ardupilot_new.BIN", "IMU"), ("ardupilot_old.bin", "IMU3")]
)
def test_dataflash_agrees_with_pymavlink(data, name, topic):
    with DFReader_binary(str(data / "logs" / name)) as log:
        messages = list(iter(lambda: log.recv_match(type=topic), None))
    recording = undrift.read_recording(data / "logs" / name, undrift.ReadOptions(topic=topic))
    expected = [(m.GyrX, m.GyrY, m.GyrZ, m.AccX, m.AccY, m.AccZ) for m in messages]
    assert np.array_equal(recording.imu.samples, expected)
    assert np.degrees(recording.latitude) == pytest.approx(-35.36, abs=0.01)
