"""A corrected bag differs from the user's in the IMU alone. A trajectory's holds odometry."""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from rosbags import rosbag2
from rosbags.highlevel import AnyReader

import undrift
from undrift.core.model.sensor import Noise
from undrift.export.odometry import write_odometry
from undrift.io.destination import check_outputs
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


@pytest.mark.parametrize(("raw", "out"), [("a.bag", "b.bag"), ("a.csv", "b.mcap")])
def test_attitude_writes_a_bag_with_no_calibration(cli, log, raw, out):
    write_log(Path(raw), log) if raw == "a.csv" else write_topics(Path(raw), topics_of(log))
    for _ in range(2):
        assert not cli("attitude", raw, "-o", out, "--frame", "ned")[2]
    expected, after = undrift.attitude(undrift.read_recording(raw), frame="ned"), contents(out)
    turns = [x.orientation for *_, x in after["/imu0" if raw == "a.csv" else "/imu/data"]]
    np.testing.assert_allclose([[q.w, q.x, q.y, q.z] for q in turns], expected.q_wb)
    np.testing.assert_allclose(undrift.read_recording(out).imu.samples, expected.samples)
    assert raw == "a.csv" or len(after["/other/mag"]) == len(log.t[::7])
    assert "from a file" in cli("attitude", "-", "-o", "c.bag")[2]


@pytest.mark.parametrize("out", ["a.bag", "a.mcap", "a.db3"])
def test_odometry_has_its_twist_in_the_bodys_axes(log, out):
    t = np.arange(50) / 10
    yaw = 0.5 * t  # on a circle of 4 m, at 2 m/s, nose first
    position = 4 * np.column_stack([np.sin(yaw), -np.cos(yaw), 0 * t])
    velocity = 2 * np.column_stack([np.cos(yaw), np.sin(yaw), 0 * t])
    q_wb = np.column_stack([np.cos(yaw / 2), 0 * t, 0 * t, np.sin(yaw / 2)])
    noise = Noise(density=np.full(6, 0.1), instability=np.ones(6), walk=np.ones(6))
    run = SimpleNamespace(t=t[::5], sigma=np.tile(np.arange(1.0, 16), (10, 1)), noise=noise)
    write_odometry(Path(out), undrift.Trajectory(t, position, q_wb, velocity, EPOCH), run)
    found = contents(out)
    (arrival, _, odometry), tf = found["/undrift/odometry"][31], found["/tf"][31][2].transforms[0]
    stamp, pose, twist = odometry.header.stamp, odometry.pose.pose, odometry.twist.twist
    assert arrival == 10**9 * stamp.sec + stamp.nanosec == EPOCH + 3_100_000_000
    assert (tf.header, tf.child_frame_id) == (odometry.header, odometry.child_frame_id)
    assert (tf.header.frame_id, tf.child_frame_id) == ("map", "imu")
    assert tf.transform.rotation == pose.orientation
    assert (pose.orientation.w, pose.orientation.z) == pytest.approx(q_wb[31, ::3])
    assert (pose.position.x, tf.transform.translation.y) == pytest.approx(position[31, :2])
    assert (twist.linear.x, twist.linear.y, twist.angular.z) == pytest.approx((2, 0, 0.5))
    assert odometry.pose.covariance[::7] == pytest.approx([1, 4, 9, 49, 64, 81])
    # Heading north, the body's x has the variance of the north velocity.
    assert odometry.twist.covariance[::7] == pytest.approx([25, 16, 36, 100.1, 121.1, 144.1], 1e-3)
    if out == "a.bag":
        with AnyReader([Path(out)]) as bag:
            assert "94810edda583a504dfda3829e70d7eec" in {c.digest for c in bag.connections}

    check_outputs([], trajectory=Path(out))
    write_topics(Path("raw.bag"), topics_of(log.between(0, 1)))
    with pytest.raises(undrift.UndriftError, match="will not be overwritten"):
        check_outputs([], trajectory=Path("raw.bag"))


def test_navigate_writes_the_trajectory_that_it_would_as_text(cli, log):
    write_log(Path("a.csv"), log)
    for out in ("b.tum", "b.mcap", "b.mcap"):
        assert not cli("navigate", "a.csv", "--estimator", "ins", "-o", out)[2]
    last, text = contents("b.mcap")["/undrift/odometry"][-1][2], np.loadtxt("b.tum")[-1]
    position, q = last.pose.pose.position, last.pose.pose.orientation
    assert [position.x, position.y, position.z, q.x, q.y, q.z, q.w] == pytest.approx(
        text[1:], abs=1e-8
    )
    assert last.header.frame_id == "odom"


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
