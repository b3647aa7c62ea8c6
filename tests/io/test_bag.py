"""`apply` hands back a bag that differs from the user's in the IMU alone."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rosbags import rosbag2
from rosbags.highlevel import AnyReader

import undrift
from undrift.core.model.sensor import Noise
from undrift.io.output import write_log

from flight_logs import EPOCH, write_topics


@pytest.fixture
def log(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return runs[0].imu.between(0, 6)


def topics_of(log):
    return {
        "/imu/data": ("Imu", log.t, log.samples),
        "/imu/temp": ("Temperature", log.t, log.temp),
        "/other/mag": ("MagneticField", log.t[::7], 1e-6 * log.accel[::7]),
    }


def contents(path):
    """By topic: each message's time of arrival, its bytes, and what they mean."""
    found = {}
    with AnyReader([Path(path)]) as bag:
        for c, arrival, data in bag.messages():
            message = bag.deserialize(data, c.msgtype)
            found.setdefault(c.topic, []).append((arrival, bytes(data), message))
    return found


@pytest.mark.parametrize(
    ("raw", "out"), [("a.bag", "b.bag"), ("a", "b"), ("a", "b.mcap"), ("a", "b.db3")]
)
def test_only_the_imu_changes(cli, released, calibration, log, raw, out):
    write_topics(Path(raw), topics_of(log))
    for _ in range(2):
        assert not cli("apply", released, raw, "-o", out)[2]
    before, after = contents(raw), contents(out)
    for topic in ("/imu/temp", "/other/mag"):
        assert [row[:2] for row in after[topic]] == [row[:2] for row in before[topic]]
    headers = [[(row[0], repr(row[2].header)) for row in x["/imu/data"]] for x in (before, after)]
    assert headers[0] == headers[1]
    expected = undrift.apply(calibration, undrift.read_recording(raw)).log
    np.testing.assert_allclose(undrift.read_recording(out).imu.samples, expected.samples)
    attitude, last = (
        undrift.attitude(undrift.read_recording(raw), calibration),
        after["/imu/data"][-1][2],
    )
    q = last.orientation
    np.testing.assert_allclose([q.w, q.x, q.y, q.z], attitude.q_wb[-1])
    tilt, heading = last.orientation_covariance[[0, 4]].sum(), last.orientation_covariance[8]
    np.testing.assert_allclose(
        np.sqrt([tilt, heading]), [attitude.tilt_sigma[-1], attitude.heading_sigma[-1]]
    )
    assert 0 < tilt < heading < np.inf
    assert "corrected already" in cli("apply", released, out, "-o", "c.csv")[2]
    assert sorted(p.name for p in Path().iterdir()) == [raw, out]


def test_a_table_becomes_a_bag_with_covariances(cli, calibration, log):
    write_log(Path("a.csv"), replace(log, epoch_ns=EPOCH))
    stated = Noise(density=np.repeat([1e-4, 1e-3], 3), instability=np.ones(6), walk=np.ones(6))
    measured = np.diff(log.samples[:50], axis=0).var(axis=0) / 2
    for noise, variances, rtol in ((stated, 50 * stated.density**2, 1e-6), (None, measured, 0.7)):
        given = calibration.but(model=calibration.model.but(noise=noise))
        undrift.save_calibration(given, "imu.json")
        assert not cli("apply", "imu.json", "a.csv", "-o", "b.bag")[2]
        arrival, _, first = contents("b.bag")["/imu0"][0]
        found = [first.angular_velocity_covariance, first.linear_acceleration_covariance]
        np.testing.assert_allclose(np.array(found)[:, ::4].ravel(), variances, rtol=rtol)
        assert arrival == first.header.stamp.sec * 10**9 == EPOCH


def test_a_topic_for_each_triad_stays_so(cli, released, calibration, log):
    absent = np.full_like(log.gyro, np.nan)
    topics = {
        "/camera/gyro": ("Imu", log.t, np.c_[log.gyro, absent]),
        "/camera/accel": ("Imu", log.t, np.c_[absent, log.accel]),
        "/camera/temp": ("Temperature", log.t, log.temp),
    }
    write_topics(Path("a.bag"), topics)
    assert not cli("apply", released, "a.bag", "-o", "b.bag")[2]
    expected = undrift.apply(calibration, undrift.read_recording("a.bag")).log
    np.testing.assert_allclose(undrift.read_recording("b.bag").imu.samples, expected.samples)


@pytest.mark.parametrize("out", ["b", "b.mcap"])
def test_a_message_of_the_users_own_is_copied_from_a_bag_with_no_hashes(cli, released, log, out):
    write_topics(Path("first"), topics_of(log))
    with rosbag2.Reader("first") as bag, rosbag2.Writer("a", version=8) as new:
        own = new.add_connection("/own", "lab/msg/Own", msgdef="uint8 x", rihs01="RIHS01_1")
        new.write(own, EPOCH, b"\0\1\0\0\7")
        copies = {
            c.id: new.add_connection(c.topic, c.msgtype, msgdef=c.msgdef.data, rihs01=c.digest)
            for c in bag.connections
        }
        for c, arrival, data in bag.messages():
            new.write(copies[c.id], arrival, data)
    metadata = Path("a/metadata.yaml")
    metadata.write_text(re.sub(r"RIHS01_\w+", "''", metadata.read_text()))
    assert not cli("apply", released, "a", "-o", out)[2]
    assert contents(out)["/own"][0][2].x == 7


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o b.xlsx", "writes no .xlsx"),
        ("-o b.csv.gz", "writes no .gz"),
        ("-o b.bag --format csv", "that name is for --format ros1"),
        ("-o b.mcap", "rosbags-convert"),
        ("-o - --format ros1", "from a file to a file"),
        ("-o other.bag", "will not be overwritten"),
    ],
)
def test_refusals(cli, released, log, flags, cause):
    write_topics(Path("a.bag"), topics_of(log.between(0, 1)))
    Path("other.bag").write_bytes(Path("a.bag").read_bytes())
    assert cause in cli("apply", released, "a.bag", *flags.split())[2]
    assert len(list(Path().iterdir())) == 2
