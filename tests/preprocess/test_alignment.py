import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from undrift import ImuLog, Recording, Trajectory, UndriftError
from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.same_unit import sensor_delay
from undrift.core.logs import Fixes
from undrift.core.rotations import OpenLoop
from undrift.core.series import Grid
from undrift.metrics.open_loop import after_one_second, attitude_error, spans
from undrift.preprocess import fingerprint
from undrift.preprocess.alignment import align, clock_offset
from undrift.preprocess.rests import find_rests
from undrift.simulate.rig import consumer_sensor

from makers import circling, noisy, still, tumbling


def rests_of(log, reference=None):
    found = find_rests(Recording("", log, reference), Grid(log.t, 0.1))
    return [(rest.first / 10, rest.stop / 10) for rest in found]


@pytest.mark.parametrize("offset", [-1.5, -0.0137, 0, 0.0021, 0.4])
def test_clock_offset_to_a_twentieth_of_a_sample(offset):
    recording = tumbling()
    model = consumer_sensor(np.random.default_rng(0)).model.but(thermal=None)
    late = replace(recording.reference, t=recording.reference.t - offset)
    assert clock_offset(noisy(model.distort(recording.imu)), late) == pytest.approx(
        offset, abs=5e-4
    )


def test_an_offset_that_cannot_be_found_is_reported():
    assert "too little rotation" in align(circling()).notes[0]


def test_a_world_with_y_up_is_turned():
    recording = tumbling()
    sideways = recording.reference.turned(Rotation.from_euler("x", -90, degrees=True))
    aligned = align(replace(recording, reference=sideways))
    assert "+y up" in aligned.notes[1]
    assert after_one_second(aligned.imu, aligned.reference, aligned.gravity).position < 1e-3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: replace(r, reference=replace(r.reference, epoch_ns=10**12)), "does not overlap"),
        (lambda r: replace(r, reference=tumbling(seed=1).reference), "does not match"),
        (lambda r: replace(r, imu=replace(r.imu, gyro=np.degrees(r.imu.gyro))), "degrees against"),
        (lambda r: replace(r, imu=replace(r.imu, gyro=r.imu.gyro * [1, 1, -1])), "wrong sign"),
        (lambda r: replace(r, imu=replace(r.imu, t=r.imu.t / 2)), "rate"),
    ],
)
def test_a_reference_that_is_not_of_this_motion_is_refused(change, cause):
    with pytest.raises(UndriftError, match=cause):
        align(change(tumbling()))


def jittered(reference, degrees, seed=0):
    noise = np.random.default_rng(seed).normal(0, np.radians(degrees), (len(reference.t), 3))
    R_wb = reference.R_wb * Rotation.from_rotvec(noise)
    return replace(reference, q_wb=R_wb.as_quat(scalar_first=True))


def test_a_noisy_reference_is_accepted_and_an_equally_noisy_wrong_one_is_not():
    recording = tumbling()
    late = replace(recording.reference, t=recording.reference.t - 0.3)
    assert clock_offset(recording.imu, jittered(late, 3)) == pytest.approx(0.3, abs=0.02)
    with pytest.raises(UndriftError, match="does not match"):
        clock_offset(recording.imu, jittered(tumbling(seed=1).reference, 3))
    with pytest.raises(UndriftError, match="range setting"):
        clock_offset(replace(recording.imu, gyro=2 * recording.imu.gyro), jittered(late, 3))


def test_a_clock_that_wanders_is_accepted():
    t = np.arange(4000) / 100
    wobble = gaussian_filter1d(np.random.default_rng(0).normal(0, 1, (len(t), 3)), 5, axis=0)
    q_wb = OpenLoop(t, wobble).q
    stamps = t + np.interp(t, [0, 12, 14, 26, 28, 40], [-0.15, -0.15, 0, 0, 0.15, 0.15])
    log = ImuLog(stamps, wobble, np.zeros_like(wobble))
    assert abs(clock_offset(log, Trajectory(t, 0 * wobble, q_wb))) < 0.16


def test_a_gentle_motion_of_another_run_is_refused_and_a_rest_is_not():
    t = np.arange(3000) / 50
    logs = [
        ImuLog(t, np.outer(0.02 * np.sin(t * k), [0, 0, 1]), still(60).accel) for k in (0.5, 0.9)
    ]
    other, resting = (
        Trajectory(t, 0 * g, OpenLoop(t, g).q) for g in (logs[1].gyro, 0 * logs[1].gyro)
    )
    with pytest.raises(UndriftError, match="does not match"):
        clock_offset(noisy(logs[0]), other)
    assert clock_offset(noisy(still(60)), jittered(resting, 0.5)) is None


def test_turned_body_axes_are_refused_with_the_rotation_that_cures_them():
    recording, R_mb = tumbling(), Rotation.from_euler("zx", [90, 30], degrees=True)
    q_wm = (recording.reference.R_wb * R_mb.inv()).as_quat(scalar_first=True)
    with pytest.raises(UndriftError, match="reference_rotation") as refusal:
        align(replace(recording, reference=replace(recording.reference, q_wb=q_wm)))
    cure = Rotation.from_quat(json.loads(str(refusal.value).split("= ")[1]), scalar_first=True)
    assert (cure.inv() * R_mb).magnitude() < 1e-3


def test_metrics_of_a_known_bias():
    log = still(20)
    n = len(log.t)
    reference = Trajectory(log.t, np.zeros((n, 3)), np.tile([1, 0, 0, 0], (n, 1)))
    biased = log.with_samples(log.samples + np.array([0, 0, 0.01, 0, 0, 0.1]))
    t, error = attitude_error(biased, reference)
    np.testing.assert_allclose(error, 0.01 * t, atol=1e-12)
    short = after_one_second(biased, reference, 9.80665)
    assert (short.attitude, short.velocity, short.position) == pytest.approx(
        (0.01, 0.1, 0.05), rel=5e-3
    )


def test_a_perfect_imu_follows_a_circle():
    recording = circling()
    assert after_one_second(recording.imu, recording.reference, recording.gravity).position < 1e-4


def test_no_span_ends_in_a_gap_of_the_reference_or_crosses_one_in_the_log():
    full = still(20)
    keep = (full.t < 12.2) | (full.t > 12.8)
    log = ImuLog(full.t[keep], full.gyro[keep], full.accel[keep])
    t = full.t[(full.t < 4.5) | (full.t > 6.5)]
    found = t[spans(log, t, np.arange(15.0)[:, None] + [0, 1], 0.1)][:, 0]
    assert found.tolist() == [0, 1, 2, 3, 7, 8, 9, 10, 11, 13, 14]


def test_rests_are_found_where_the_motion_pauses():
    assert rests_of(noisy(tumbling(100).imu)) == [(0, 6), (86, 92)]


@pytest.mark.parametrize("degrees", [0.3, 5, 30])
def test_a_table_turning_between_rests_is_no_rest(degrees):
    log = noisy(still(100))
    turning = (log.t > 10.4) & (log.t < 90.4)
    found = rests_of(replace(log, gyro=log.gyro + np.outer(turning, [0, 0, np.radians(degrees)])))
    assert len(found) == 2
    assert found[0][1] <= 11
    assert found[1][0] >= 90


def test_a_slow_turn_that_the_reference_sees_is_no_rest():
    recording = circling(turn=0.005)
    assert rests_of(noisy(recording.imu), recording.reference) == []


def test_a_part_of_a_log_is_recognised_and_another_log_is_not():
    log = noisy(still(100))
    sketch = [fingerprint.sketch(log)]
    assert fingerprint.shares(log.between(20, 70), sketch)[0] == pytest.approx(0.5, abs=0.15)
    assert fingerprint.shares(noisy(still(100), seed=1), sketch) == [0]


def test_a_reference_in_millimetres_is_refused():
    recording = tumbling()
    far = replace(recording.reference, position=1000 * recording.reference.position)
    with pytest.raises(UndriftError, match="in metres"):
        align(replace(recording, reference=far))


def smooth_ride(log, riding):
    """Sway at 1 Hz, within what a rest may show."""
    sway = (riding * np.sin(2 * np.pi * log.t))[:, None] * [0, 0.008, 0, 0, 0, 0.1]
    return log.with_samples(log.samples + sway)


def test_a_smooth_ride_is_no_rest():
    log = noisy(still(60))
    assert rests_of(smooth_ride(log, log.t >= 10)) == [(0, 10)]
    assert rests_of(smooth_ride(log, log.t >= 0)) == []


def test_gnss_tells_a_perfectly_smooth_ride_from_a_rest():
    log, t = noisy(still(60)), np.arange(61.0)
    fixes = Fixes(t, np.outer((t - 10).clip(0), [14, 0, 0]), local=True)
    [rest] = find_rests(Recording("", log, gnss=fixes), Grid(log.t, 0.1))
    assert (rest.first, rest.stop) == (0, 100)


@pytest.mark.parametrize(
    ("milliseconds", "stored"),
    [
        ([4.1, 4.2], 4.15),
        ([4.1, 4.2, None, 4.2, 4.3, 900], 4.2),
        ([4.2], 3),
        ([None, None], 3),
        ([4.2, 6], 0),
        ([9, -7, 11, 3, 5, 6, -5], 0),
        ([-4.1, -4.2, -4.2], 0),
        ([1500, 1500, 1500], 0),
    ],
)
def test_only_a_delay_that_repeats_is_the_sensors(milliseconds, stored):
    assert sensor_delay(x and x / 1e3 for x in milliseconds) == pytest.approx(stored / 1e3)


def test_the_delay_is_that_of_the_integrated_attitude():
    recording = tumbling(30)
    late = replace(recording.imu, t=recording.imu.t + 0.0042)
    delay = survey(replace(recording, imu=late), 0.1).delay_s
    assert delay == pytest.approx(0.0042, abs=5e-5)
    made_up = replace(late, t=late.t - delay)
    errors = [attitude_error(log, recording.reference)[1].max() for log in (made_up, late)]
    assert errors[0] < errors[1] / 10
