"""On public recordings. The test flights and rooms are kept for the benchmark's final figures."""

from dataclasses import replace

import numpy as np
import pytest

import undrift
from undrift.analyze.alignment import align
from undrift.analyze.metrics import attitude_error, rms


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
