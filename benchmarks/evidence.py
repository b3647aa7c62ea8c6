"""Measure what `fit` makes of each kind of evidence, on real recordings, with default settings.

    python benchmarks/evidence.py [matching] [rests] [shaft] [delay] [magnetometer] [car]

Exits with 1 if a target is missed.
"""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

import undrift
from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.same_unit import sensor_delay
from undrift.core.rotations import body_increments
from undrift.core.series import Grid, integral, nearest
from undrift.metrics.open_loop import rms
from undrift.preprocess.rests import find_rests

from datasets import DATA
from harness import check, main, row

SHAFT_CORRECTIONS = [1.011, 1.016, 0.995]  # the encoder's rate over the gyro's, on x, y and z


@cache
def read(name, part="*"):
    return undrift.read_recordings(sorted(DATA.glob(f"{name}/{part}/*")))


def refused(recording):
    try:
        survey(recording, 0.1)
    except undrift.UndriftError:
        return True
    return False


def matching():
    """Each recording with its own evidence, and with the next one's."""
    for name in ("broad", "crazyflie", "kitti", "shaft", "car"):
        recordings = with_better_imus("*") if name == "car" else read(name)
        check(f"{name}: refused, of {len(recordings)}", sum(map(refused, recordings)), 0)
        if name != "shaft":  # its runs at one speed are the same motion
            accepted = sum(not refused(_swapped(a, b)) for a, b in pairwise(recordings))
            check("  accepted with another run's reference", accepted, 0)


def _swapped(a, b):
    key = "reference" if a.reference else "reference_imu"
    return replace(a, **{key: replace(getattr(b, key), epoch_ns=getattr(a, key).epoch_ns)})


def rests():
    """From the log alone, judged by the reference's speed."""
    seconds = np.zeros(2)
    for recording in read("kitti"):
        grid, reference = Grid(recording.imu.t, 0.1), recording.reference
        for rest in find_rests(replace(recording, reference=None), grid):
            k = nearest(reference.t, grid.edges[rest.first : rest.stop + 1 : 10])
            moving = np.linalg.norm(np.diff(reference.position[k], axis=0), axis=1) > 1
            seconds += len(moving), moving.sum()
    check(f"kitti: driving among {seconds[0]:.0f} s taken for rest", seconds[1], 0, " s")


def shaft():
    slow = [r for r in read("shaft", "train") if r.name.endswith("slow")]
    corrections = np.diag(undrift.fit(slow, network=False).model.inverse)[:3]
    row("corrections of x, y and z", corrections)
    check("off the known ones", 100 * np.abs(corrections - SHAFT_CORRECTIONS).max(), 0.3, " points")


def delay():
    print(f"{'ms':>51}     least      most    stored")
    for name in ("broad", "crazyflie", "kitti", "shaft"):
        delays = [survey(r, 0.1).delay_s for r in read(name, "train")]
        row(name, 1e3 * np.array([min(delays), max(delays), sensor_delay(delays)]))


def magnetometer():
    """The compass alone, levelled by the reference, whose north is magnetic."""
    fitted = undrift.fit(read("broad", "train"), network=False).model.magnetometer
    errors = np.array(
        [[_compass_error(survey(r, 0.1), m) for m in (None, fitted)] for r in read("broad", "test")]
    )
    row("median heading error (°), raw", errors[:, 0])
    row("calibrated", errors[:, 1])
    raw, calibrated = np.median(errors, axis=0)
    check("the median over recordings, against raw", calibrated, raw, "°")


def _compass_error(s, model):
    """Over means of a second, in motion."""
    log, reference = s.recording.imu, s.recording.reference
    k = np.flatnonzero(np.isfinite(log.mag[:, 0]) & ~s.resting[s.grid.index])
    field = (
        log.mag[k] if model is None else (log.mag[k] - model.bias) @ np.linalg.inv(model.matrix).T
    )
    world = reference.R_wb[nearest(reference.t, log.t[k])].apply(field)
    east, north, _ = Grid(log.t[k], 1.0).mean(world).T
    return np.degrees(np.median(np.abs(np.arctan2(east, north))))


@cache
def with_better_imus(part):
    return [
        replace(r, reference_imu=undrift.read_recording(path).imu)
        for r, path in zip(
            read("car", part), sorted(DATA.glob(f"car/{part}/*/better_imu.parquet")), strict=True
        )
    ]


def car():
    """The classical stage alone, so that no rest in a test drive helps."""
    tests = [survey(r, 0.1) for r in with_better_imus("test")]
    raw = [_heading_drift(s, s.recording.imu) for s in tests]
    row("heading drift (° RMS), raw", raw)
    for name, share, training in (
        ("the better IMU", 1 / 5, with_better_imus("train")),
        ("GNSS", 1 / 3, read("car", "train")),
    ):
        # With their rests cut off, the drives have no other evidence.
        for cut, drives in (("", training), (", with no rests", map(_under_way, training))):
            model = undrift.fit(list(drives), network=False).model
            drift = [_heading_drift(s, model.correct(s.recording.imu)) for s in tests]
            row(f"from {name}{cut}", drift)
            check("  as a share of raw", np.mean(drift) / np.mean(raw), round(share, 2))
    model = undrift.fit([replace(r, gnss=None) for r in read("car", "train")], network=False).model
    row("from the rests alone", [_heading_drift(s, model.correct(s.recording.imu)) for s in tests])


def _under_way(recording):
    track = survey(recording, 0.1).track
    return replace(recording, imu=recording.imu.between(track.t[0], track.t[-1]))


def _heading_drift(s, log):
    """The integral of the z gyro, less that of the better IMU's rate about the same axis."""
    steps = body_increments(s.attitude.q_wb)[:, 2]
    own = np.interp(s.attitude.t, log.t, integral(log.t, log.gyro)[:, 2])
    return np.degrees(rms(own[1:] - own[0] - np.cumsum(steps)))


if __name__ == "__main__":
    main(__doc__, matching, rests, shaft, delay, magnetometer, car)
