"""Which of the many things in a bag or a flight log are taken."""

from dataclasses import replace
from itertools import repeat

import numpy as np
import pytest

import undrift
from undrift import ReadOptions, UndriftError, read_recording

from flight_logs import PLACE, write_dataflash, write_topics, write_ulog, write_ulog_topics
from makers import noisy, still

LOG = noisy(still(4, 50))
FIELD = np.array([20.0, 1.0, -44.0]) + np.random.default_rng(0).normal(size=(len(LOG.t), 3))
IMU = "Imu", LOG.t, LOG.samples


def bag(tmp_path, topics):
    write_topics(tmp_path / "a.bag", topics)
    return read_recording(tmp_path / "a.bag")


def test_mavros_gives_the_raw_fix_and_the_imus_thermometer(tmp_path):
    topics = {
        "/mavros/imu/data_raw": IMU,
        "/mavros/global_position/global": ("NavSatFix", LOG.t[::10], repeat((48.5, 11.6, 520))),
        "/mavros/global_position/raw/fix": ("NavSatFix", LOG.t[::10], repeat(PLACE)),
        "/mavros/imu/temperature_baro": ("Temperature", LOG.t[::10], repeat(30.0)),
    }
    read = bag(tmp_path, topics)
    assert np.degrees(read.gnss.position[0, 0]) == pytest.approx(PLACE[0])
    assert read.imu.temp is None
    (tmp_path / "a.bag").unlink()
    topics["/mavros/imu/temperature_imu"] = "Temperature", LOG.t[::10], repeat(45.0)
    assert set(bag(tmp_path, topics).imu.temp) == {45}


def test_a_topic_for_each_triad(tmp_path):
    absent = np.full_like(LOG.gyro, np.nan)
    topics = {
        "/camera/gyro/sample": ("Imu", LOG.t, np.c_[LOG.gyro, absent]),
        "/camera/accel/sample": ("Imu", LOG.t, np.c_[absent, LOG.accel]),
    }
    np.testing.assert_allclose(bag(tmp_path, topics).imu.samples, LOG.samples)


@pytest.mark.parametrize("unit", [1e-6, 1e-2, 1])
def test_a_bags_magnetometer_keeps_its_own_rate(tmp_path, unit):
    read = bag(tmp_path, {"/imu": IMU, "/mag": ("MagneticField", LOG.t[::5], unit * FIELD[::5])})
    np.testing.assert_allclose(read.imu.mag[::5], FIELD[::5])
    assert np.isnan(read.imu.mag[1::5]).all()


def test_dataflash_raw_messages_accuracies_and_magnetometer(tmp_path):
    field = np.where(np.arange(len(FIELD))[:, None] % 5, np.nan, FIELD)
    write_dataflash(tmp_path / "a.bin", replace(LOG, mag=field), raw=True)
    read = read_recording(tmp_path / "a.bin")
    np.testing.assert_allclose(read.imu.samples, LOG.samples, atol=1e-6)
    np.testing.assert_allclose(read.imu.mag, field, atol=1e-5)
    np.testing.assert_allclose(read.gnss.covariance[0].diagonal() ** 0.5, [0.02, 0.02, 0.03])


def test_a_dataflash_log_as_text(tmp_path):
    lines = [
        "FMT, 128, 89, FMT, BBnNZ, Type,Length,Name,Format,Columns",
        "FMT, 1, 31, PARM, QNf, TimeUS,Name,Value",
        "FMT, 2, 36, IMU, QBffffff, TimeUS,I,GyrX,GyrY,GyrZ,AccX,AccY,AccZ",
        "PARM, 1, INS_GYROFFS_X, 0.5",
        *(f"IMU, {20_000 * k}, 0, {str(x)[1:-1]}" for k, x in enumerate(LOG.samples.tolist())),
    ]
    (tmp_path / "a.log").write_text("\n".join(lines) + "\n")
    log = read_recording(tmp_path / "a.log").restored().imu
    np.testing.assert_allclose(log.gyro[:190], LOG.gyro[:190] + np.array([0.5, 0, 0]), atol=1e-9)


def test_px4s_newer_fixes(tmp_path):
    fix = dict(zip(["latitude", "longitude", "altitude_msl"], PLACE, strict=True), fix_type=3)
    combined = {"gyro_rad": LOG.gyro, "accelerometer_m_s2": LOG.accel}
    write_ulog_topics(tmp_path / "a.ulg", LOG.t, {"sensor_combined": combined, "sensor_gnss": fix})
    assert np.degrees(read_recording(tmp_path / "a.ulg").latitude) == pytest.approx(PLACE[0])


@pytest.mark.parametrize(("ellipsoidal", "sea_level"), [(PLACE[2] + 47, 47), (0, 0)])
def test_px4s_heights_are_ellipsoidal_where_it_logs_those(tmp_path, ellipsoidal, sea_level):
    fix = dict(zip(["latitude_deg", "longitude_deg", "altitude_msl_m"], PLACE, strict=True))
    fix |= {"altitude_ellipsoid_m": ellipsoidal, "fix_type": 3}
    combined = {"gyro_rad": LOG.gyro, "accelerometer_m_s2": LOG.accel}
    write_ulog_topics(tmp_path / "a.ulg", LOG.t, {"sensor_combined": combined, "sensor_gps": fix})
    fixes = read_recording(tmp_path / "a.ulg").gnss
    assert (fixes.position[0, 2], fixes.sea_level) == pytest.approx(
        (PLACE[2] + sea_level, sea_level)
    )


@pytest.mark.parametrize(("name", "value"), [("Und", -47), ("AEl", 547)])
def test_ardupilots_heights_dates_and_vertical_speed(tmp_path, name, value):
    lines = [
        "FMT, 128, 89, FMT, BBnNZ, Type,Length,Name,Format,Columns",
        "FMT, 1, 36, IMU, QBffffff, TimeUS,I,GyrX,GyrY,GyrZ,AccX,AccY,AccZ",
        "FMT, 2, 42, GPS, QBIHLLefff, TimeUS,Status,GMS,GWk,Lat,Lng,Alt,Spd,GCrs,VZ",
        f"FMT, 3, 16, GPA, QBf, TimeUS,VV,{name}",
    ]
    for k, x in enumerate(LOG.samples.tolist()):
        lines.append(f"IMU, {20_000 * k}, 0, {str(x)[1:-1]}")
        if k % 50 == 0:
            time, valid = f"{20_000 * k}, 3, {172_818_000 + 20 * k}, 2295", k >= 100
            lines.append(f"GPS, {time}, {48 + k / 1e6}, 11, 500, 5, 0, {-2 * valid}")
            lines.append(f"GPA, {20_000 * k}, {valid:d}, {value}")
    (tmp_path / "a.log").write_text("\n".join(lines) + "\n")
    fixes = read_recording(tmp_path / "a.log").gnss
    assert (fixes.position[0, 2], fixes.sea_level) == (547, 47)
    assert fixes.utc_ns == 1_704_153_600 * 10**9
    assert (fixes.velocity_covariance[:3, 2, 2] > 1e3).tolist() == [True, True, False]
    assert fixes.velocity[2] == pytest.approx([0, 5, 2])


def test_a_thinned_log_gives_no_noise_density(tmp_path):
    write_ulog(tmp_path / "a.ulg", LOG)
    write_dataflash(tmp_path / "a.bin", LOG, {"INS_GYRO_FILTER": 80})
    for name, topic in (("a.ulg", "sensor_gyro:0"), ("a.bin", "IMU")):
        with pytest.raises(UndriftError, match="thinned"):
            undrift.allan(read_recording(tmp_path / name, ReadOptions(topic=topic)))
    for span_us, thinned in ((20_000, False), (2_500, True)):
        fields = {
            "gyro_rad": LOG.gyro,
            "accelerometer_m_s2": LOG.accel,
            "gyro_integral_dt": span_us,
        }
        write_ulog_topics(tmp_path / "b.ulg", LOG.t, {"sensor_combined": fields})
        assert bool(read_recording(tmp_path / "b.ulg").format.autopilot.thinned) == thinned


def test_a_fit_takes_no_noise_from_a_thinned_log(tmp_path):
    write_dataflash(
        tmp_path / "a.bin",
        noisy(still(320, 10, temp=lambda t: 30 + 0 * t)),
        {"INS_GYRO_FILTER": 20},
    )
    calibration = undrift.fit([read_recording(tmp_path / "a.bin")], network=False)
    assert calibration.model.noise is None
    assert any("thinned" in line for line in calibration.advice)


def test_fixes_with_no_altitude_are_horizontal(tmp_path):
    fixes = "NavSatFix", LOG.t[::10], repeat((*PLACE[:2], np.nan))
    gnss = bag(tmp_path, {"/imu": IMU, "/fix": fixes}).gnss
    np.testing.assert_allclose(np.degrees(gnss.position[:, :2]), [PLACE[:2]] * 20)
    assert gnss.covariance[:, 2, 2].min() >= 100**2
