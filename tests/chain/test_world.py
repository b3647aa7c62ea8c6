"""Acceleration with gravity removed, north-east-down, and true north."""

import io
import sys
from dataclasses import replace

import numpy as np
import pytest

from undrift import AttitudeFilter, UndriftError, attitude
from undrift.io.output import write_log
from undrift.metrics.open_loop import rms

from makers import G, noisy, still, tumbling


def facing_north(up=(0, 0, 1), mag=(20.0, 0, -40)):
    log = noisy(still(5, up=up))
    return replace(log, mag=np.random.default_rng(0).normal(mag, 0.01, log.gyro.shape))


@pytest.mark.parametrize("smooth", [False, True])
def test_gravity_is_removed_in_both_frames(smooth):
    recording = tumbling(60)
    log, R_wb = recording.imu, recording.reference.R_wb
    true = R_wb.apply(np.array(log.accel)) - [0, 0, G]
    mag = np.random.default_rng(0).normal(R_wb.inv().apply([0, 20, -40]), 0.1)
    log = replace(noisy(log), t=log.t + 0.003, mag=mag)
    enu, ned = (attitude(log, smooth=smooth, frame=x) for x in ("enu", "ned"))
    assert rms(enu.world_acceleration - true) < 0.05 < rms(true) / 4
    assert rms(enu.body_acceleration - R_wb.inv().apply(true)) < 0.05
    np.testing.assert_allclose(ned.body_acceleration, enu.body_acceleration, atol=1e-9)
    swapped = enu.world_acceleration[:, [1, 0, 2]] * [1, 1, -1]
    np.testing.assert_allclose(ned.world_acceleration, swapped, atol=1e-9)


def test_a_step_gives_the_batchs_acceleration():
    log, chain = noisy(tumbling(20).imu), AttitudeFilter()
    last = [chain.step(*row) for row in zip(log.t, log.gyro, log.accel, strict=True)][-1]
    assert np.array_equal(last.body_acceleration, attitude(log).body_acceleration[-1])
    assert np.array_equal(last.world_acceleration, attitude(log).world_acceleration[-1])


@pytest.mark.parametrize(
    ("log", "options", "angles"),
    [
        (facing_north(), {}, (0, 0, 90)),
        (facing_north(), {"declination": np.radians(10)}, (0, 0, 80)),
        (facing_north((0, 0, -1), (20, 0, 40)), {"frame": "ned"}, (0, 0, 0)),
        (
            facing_north((0, 0, -1), (0, -20, 40)),
            {"frame": "ned", "declination": 0.2},
            (0, 0, 101.5),
        ),
        (facing_north((1, 0, -1)), {"frame": "ned", "magnetometer": False}, (0, 45, 0)),
    ],
)
def test_known_poses_have_the_textbooks_angles(log, options, angles):
    np.testing.assert_allclose(np.degrees(attitude(log, **options).euler[-1]), angles, atol=0.3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"frame": "nwu"}, "enu or ned"),
        ({"declination": np.nan}, "between"),
        ({"declination": 0.1, "magnetometer": False}, "needs a magnetometer"),
    ],
)
def test_a_world_that_cannot_be_is_refused(options, cause):
    with pytest.raises(UndriftError, match=cause):
        attitude(facing_north(), **options)


def test_the_command_turns_files_and_streams_alike(cli, tmp_path, monkeypatch):
    write_log(path := tmp_path / "imu.csv", facing_north((0, 0, -1), (20, 0, 40)))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    options = "-o", "-", "--frame", "ned", "--declination", "-7"
    text = cli("attitude", path, *options)[0]
    assert cli("attitude", "-", *options)[0] == text
    last = np.array(text.splitlines()[-1].split(","), float)
    np.testing.assert_allclose(last[[5, 6, 7, *range(11, 17)]], [0, 0, -7, *[0] * 6], atol=0.2)
