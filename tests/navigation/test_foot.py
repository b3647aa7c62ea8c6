"""Zero-velocity updates on a foot."""

from dataclasses import replace

import numpy as np
import pytest

import undrift
from undrift.chain.monitors.screen import screened
from undrift.core.model.calibration import uncalibrated
from undrift.io.output import write_recording
from undrift.navigation.foot.clipping import Clipping
from undrift.navigation.foot.stance import is_on_foot

from gaits import level_error, walk
from makers import tumbling

GAITS = {
    "walking": {},
    "running": {"length": 2.4, "period": 0.7, "swing": 0.8},
    "stairs": {"length": 0.56, "rise": 0.34},
    "no rest": {"start": -0.3},
    "slow log": {"rate": 100},
}


@pytest.mark.parametrize("gait", GAITS)
def test_any_gait_is_tracked_with_no_option(gait):
    recording = walk(**GAITS[gait])
    run, truth = undrift.navigate(recording), recording.reference.position
    strides = np.diff(run.footprints[3:-1], axis=0)
    settings = {"length": 1.3, "period": 1.1, "rise": 0} | GAITS[gait]
    assert np.linalg.norm(strides[:, 1:3], axis=1) == pytest.approx(settings["length"], abs=0.05)
    assert strides[:, 3] == pytest.approx(settings["rise"], abs=0.03)
    assert strides[:, 0] == pytest.approx(settings["period"], abs=0.05)
    distance = np.linalg.norm(np.diff(truth[:, :2], axis=0), axis=1).sum()
    assert level_error(run.trajectory, recording.reference.between(run.t[0], 99)) < 0.015 * distance


def without(log, start, seconds):
    kept = (log.t < start) | (log.t > start + seconds)
    return undrift.ImuLog(log.t[kept], log.gyro[kept], log.accel[kept])


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("start, seconds", [(10.0, 0.3), (10.1, 1.0), (11.2, 3.5)])
def test_a_gap_is_bridged_by_earlier_strides_and_widens_the_sigma(start, seconds, smooth):
    recording = walk()
    log = without(recording.imu, start, seconds)
    whole, run = (undrift.navigate(x, smooth=smooth) for x in (recording, log))
    assert np.isin(run.trajectory.t, log.t).all()
    assert np.linalg.norm(run.trajectory.position[-1] - whole.trajectory.position[-1]) < 0.3
    assert run.sigma[-1, 8] == pytest.approx(np.hypot(whole.sigma[-1, 8], 0.4 * seconds), rel=0.1)
    assert np.hypot(*run.sigma[-1, :2]) > 2 * seconds


def test_a_gap_before_any_stride_or_of_most_of_the_log_is_no_crash():
    log = walk().imu
    assert len(undrift.navigate(without(log, 0.001, 0.5)).footprints) > 15
    with pytest.raises(undrift.UndriftError, match="lasts 3600 s from 12 s"):
        undrift.navigate(replace(log, t=log.t + 3600 * (log.t > 12)))


def test_a_track_that_begins_in_a_swing_starts_level():
    recording = walk(start=-0.1)
    path = undrift.navigate(recording).trajectory
    true = recording.reference.between(path.t[0], 99).R_wb[0]
    up = [R_wb.inv().apply([0, 0, 1]) for R_wb in (path.R_wb[0], true)]
    assert np.degrees(np.arccos(up[0] @ up[1])) < 2


def test_no_pose_rests_on_a_later_sample():
    recording = walk()
    whole = undrift.navigate(recording).trajectory
    part = undrift.navigate(recording.imu.between(0, 15.2)).trajectory
    assert part.position[:-30] == pytest.approx(whole.position[: len(part.t) - 30], abs=1e-6)


def test_the_smoother_removes_the_jump_at_each_stance():
    recording = walk()
    shocked = recording.imu.accel + np.outer(np.arange(5000) % 220 == 20, [40, 0, 0])
    log = replace(recording.imu, accel=shocked)
    filtered, smoothed = (undrift.navigate(log, smooth=x).trajectory for x in (False, True))
    jumps = [
        np.abs(np.diff(x.position, axis=0) - (x.velocity[1:] + x.velocity[:-1]) / 400).max()
        for x in (filtered, smoothed)
    ]
    assert jumps[1] < jumps[0] / 5


@pytest.mark.parametrize("place", ["shin", "pocket"])
def test_elsewhere_on_a_leg_it_claims_no_more_than_it_knows(place):
    recording = walk(place=place, start=-0.3)
    if is_on_foot(recording.imu):
        run = undrift.navigate(recording)
        truth = recording.reference.between(run.t[0], 99)
        assert level_error(run.trajectory, truth) < 2 * np.hypot(*run.sigma[-1, :2])
    else:
        assert undrift.choose_estimator(recording) == ("ins", "the IMU alone")


def test_a_hand_is_no_foot():
    assert not is_on_foot(tumbling(30).imu)


def test_the_command_says_so_and_reports_the_strides(cli, tmp_path):
    write_recording(tmp_path / "walk", walk())
    out, notes, refusal = cli(
        "navigate", tmp_path / "walk", "-o", tmp_path / "t.csv", "--report", tmp_path / "r.html"
    )
    assert not refusal
    assert "foot" in notes
    assert "1.30 m" in out
    assert "Footprints" in (tmp_path / "r.html").read_text()


def test_real_feet_and_nothing_else_are_found(data):
    for pattern, expected in ("foot_*/train/*5", True), ("phones/*/train/r*", False):
        logs = [undrift.read_recording(path, reference=False).imu for path in data.glob(pattern)]
        assert {is_on_foot(log) for log in logs} == {expected}


@pytest.mark.parametrize(
    ("name", "metres"), [("foot_room/train/trial33", 0.35), ("foot_outdoors/train/exp61", 3.5)]
)
def test_real_runs_that_clip(data, name, metres):
    recording = undrift.read_recording(data / name)
    run = undrift.navigate(recording)
    assert level_error(run.trajectory, recording.partial_reference) < metres


def test_a_spline_is_closer_than_the_clipped_swing_and_the_sigma_covers_the_rest():
    recording = walk(length=2.4, period=0.7, swing=0.7)
    true = recording.imu.gyro
    log = replace(recording.imu, gyro=true.clip(-3, 3))
    excess = Clipping(log, np.abs(log.gyro).max(axis=1) == 3, restored=False).excess
    # It overshoots here, since it allows for a low-pass filter that this sensor lacks.
    assert 1 < np.sum(excess * np.sign(true)) / np.abs(true - log.gyro).sum() < 2
    assert not Clipping(recording.imu, np.zeros(len(true), bool), restored=False).excess.any()
    clipped = undrift.navigate(log)
    assert level_error(clipped.trajectory, recording.reference) < np.hypot(*clipped.sigma[-1, :2])


def test_dead_reckoning_uses_the_stances_so_that_a_network_must_beat_them():
    recording = walk(0)
    recording = replace(recording, imu=replace(recording.imu, accel=recording.imu.accel + 0.1))
    aided, alone = (
        undrift.dead_reckon(recording, from_reference=True, aided=x) for x in (True, False)
    )
    assert level_error(aided, recording.reference) < 0.3 < level_error(alone, recording.reference)


def test_the_screen_alone_flags_what_the_chain_does():
    log = walk(**GAITS["running"]).imu
    log = replace(log, gyro=log.gyro.clip(-2.8, 2.8), accel=log.accel + 50 * (log.t > 20)[:, None])
    chain = undrift.Corrector(uncalibrated()).run(log.t, log.gyro, log.accel)[1]
    both = int(undrift.Status.CLIPPED | undrift.Status.SHOCK)
    assert np.array_equal(screened(log), chain & both)
    assert np.bitwise_or.reduce(screened(log)) == both
