"""Bags, flight logs, workbooks, Parquet, tables in memory, and a file for each triad."""

from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import undrift
from undrift import ReadOptions, UndriftError, read_recording
from undrift.io.output import log_table

from flight_logs import EPOCH, PLACE, write_bag, write_dataflash, write_ulog
from makers import noisy, tumbling

RUN = tumbling(20, 50)
LOG = noisy(RUN.imu)
WRITERS = {
    "a.bag": lambda path: write_bag(path, RUN),
    "a.ulg": lambda path: write_ulog(path, RUN.imu),
    "a.BIN": lambda path: write_dataflash(path, RUN.imu),
    "a.parquet": lambda path: log_table(RUN.imu).write_parquet(path),
    "a.xlsx": lambda path: log_table(RUN.imu).cast(pl.Float64).write_excel(path),
}


def assert_same(found, expected=RUN.imu, tolerance=2e-6):
    np.testing.assert_allclose(found.t, expected.t, atol=1e-6)
    np.testing.assert_allclose(found.samples, expected.samples, atol=tolerance)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_samples(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_same(read_recording(tmp_path / name).imu)


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_file_gives_what_is_whole_and_says_so_or_is_refused(tmp_path, name, capfd, caplog):
    caplog.set_level("WARNING", "undrift")  # a first run says that it is compiling
    WRITERS[name](path := tmp_path / name)
    whole = path.read_bytes()
    for share in (0.001, 0.31, 0.72, 0.997):
        path.write_bytes(whole[: int(share * len(whole)) | 1])
        with suppress(UndriftError):
            recording = read_recording(path)
            assert_same(recording.imu, RUN.imu.between(0, recording.imu.t[-1] + 0.001))
            assert any(
                "cut short" in p or "ends inside" in p for p in undrift.inspect(recording).problems
            )
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", WRITERS)
def test_random_damage_never_crashes(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    whole, rng = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0)
    for reach in (400, 6000, len(whole)) * 3:
        damaged = whole.copy()
        damaged[rng.integers(8, min(reach, len(whole)), 5)] = rng.integers(0, 256, 5)
        path.write_bytes(damaged.tobytes())
        with suppress(UndriftError):
            assert np.isfinite(read_recording(path).imu.samples).all()


@pytest.mark.parametrize("name", ["a.bag", "second"])
def test_a_bag_gives_temperature_fixes_and_motion_capture(tmp_path, name):
    write_bag(tmp_path / name, RUN, poses="/vicon/body")
    recording = read_recording(tmp_path / name)
    assert recording.imu.epoch_ns == EPOCH
    np.testing.assert_allclose(recording.imu.temp, 30 + np.floor(RUN.imu.t))
    assert np.degrees(recording.latitude) == pytest.approx(PLACE[0])
    assert recording.gravity == pytest.approx(9.8074, abs=1e-4)
    np.testing.assert_allclose(recording.reference.position, RUN.reference.position)
    assert (recording.reference.R_wb * RUN.reference.R_wb.inv()).magnitude().max() < 1e-9


def test_topics_are_chosen_listed_and_remembered(tmp_path):
    write_bag(path := tmp_path / "a.bag", RUN, ["/imu/a", "/imu/b"], poses="/ekf/pose")
    with pytest.raises(UndriftError, match=r"/imu/a, /imu/b\. Give --topic"):
        read_recording(path)
    with pytest.raises(UndriftError, match="not one of its IMUs: /imu/a, /imu/b"):
        read_recording(path, ReadOptions(topic="/imu"))
    second = read_recording(path, ReadOptions(topic="imu/b"))
    np.testing.assert_allclose(second.imu.gyro, RUN.imu.gyro + 0.01)
    assert second.reference is None
    again = read_recording(path, ReadOptions(pose_topic="/ekf/pose"), known=[second.format])
    assert np.array_equal(again.imu.gyro, second.imu.gyro)
    assert len(again.reference.t) == len(RUN.reference.t)


def test_a_ulogs_raw_sensors_are_paired_by_device(tmp_path):
    write_ulog(tmp_path / "a.ulg", RUN.imu)
    recording = read_recording(tmp_path / "a.ulg", ReadOptions(topic="sensor_gyro:1"))
    np.testing.assert_allclose(
        recording.imu.samples - RUN.imu.samples,
        np.tile(np.repeat([0.01, 0.1], 3), (1000, 1)),
        atol=2e-6,
    )
    np.testing.assert_allclose(recording.imu.temp, 40 + RUN.imu.t, atol=1e-5)
    assert (recording.format.device_ids, recording.format.processed) == ((22, 22), None)
    assert np.degrees(recording.gnss.position[0, 1]) == pytest.approx(PLACE[1])


def test_dataflash_instances(tmp_path):
    write_dataflash(tmp_path / "a.bin", RUN.imu)
    recording = read_recording(tmp_path / "a.bin", ReadOptions(topic="imu2"))
    np.testing.assert_allclose(recording.imu.gyro, RUN.imu.gyro + 0.01, atol=1e-6)


def test_a_workbook_with_a_title_dates_and_another_sheet(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "hh:mm:ss.000"}) as book:
        book.add_worksheet("Notes").write(0, 0, "Bench run")
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "Day 2")
        sheet.write_row(2, 1, ["Time", "gx", "gy", "gz", "ax", "ay", "az"])
        for k, t in enumerate(LOG.t):
            sheet.write_row(
                4 + k, 1, [datetime(2024, 3, 1) + timedelta(seconds=t), *LOG.samples[k]]
            )
    assert_same(read_recording(tmp_path / "a.xlsx").imu, LOG)


def test_arrays_and_data_frames():
    names = ["gx", "gy", "gz", "ax", "ay", "az"]
    timed = pd.DataFrame(LOG.samples, pd.to_datetime(np.round(LOG.t * 1e3), unit="ms"), names)
    for table, options in [
        (LOG.samples, ReadOptions(columns=names, rate=50)),
        (timed, None),
        (log_table(LOG), None),
        ({"t": LOG.t, **dict(zip(names, LOG.samples.T, strict=True))}, None),
    ]:
        assert_same(undrift.read_table(table, options).imu, LOG)
    with pytest.raises(UndriftError, match="--columns"):
        undrift.read_table(LOG.samples)


def test_a_file_for_each_triad_on_clocks_of_their_own(tmp_path):
    fine = tumbling(20, 400).imu
    gyro, accel = (
        np.c_[fine.t, fine.gyro][8::8],
        np.c_[(fine.t + 100) * 1e3, fine.accel[:, ::-1] / 9.80665][1::3],
    )
    np.savetxt(
        tmp_path / "Gyroscope.csv",
        gyro,
        header="Time (s);X (rad/s);Y (rad/s);Z (rad/s)",
        delimiter=";",
    )
    np.savetxt(tmp_path / "Accelerometer.csv", accel, header="time_ms,z,y,x", delimiter=",")
    with pytest.raises(UndriftError, match=r"begins \+99.98.*accel_offset"):
        read_recording(tmp_path)
    manifest = 'gyro = "Gyroscope.csv"\naccel = "Accelerometer.csv"\naccel_offset = -100'
    (tmp_path / "recording.toml").write_text(manifest)
    log = read_recording(tmp_path).imu
    assert log.epoch_ns == 20_000_000
    assert np.quantile(np.abs(log.samples - fine.samples[8::8]), 0.99) < 1e-3


@pytest.mark.parametrize(
    ("name", "limit"),
    [("a.parquet", "formats.parquet.MOST_CELLS"), ("a.xlsx", "formats.workbook.LARGEST"),
     ("a.ulg", "formats.ulog.LARGEST_FLIGHT_LOG"), ("a.bag", "formats.ros.MOST_MESSAGES")],
)  # fmt: skip
def test_limits(tmp_path, monkeypatch, name, limit):
    WRITERS[name](tmp_path / name)
    monkeypatch.setattr(f"undrift.io.logs.{limit}", 100)
    with pytest.raises(UndriftError, match="than the limit"):
        read_recording(tmp_path / name)
