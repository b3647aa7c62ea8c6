"""What the networks add on real test recordings, beside the same calibration without them.

    python benchmarks/networks.py [--one-seed] [euroc] [crazyflie] [kitti] [tumvi] [broad] [car]
        [foreign]

Exits with 1 if a target is missed.
"""

import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
from odometry import translation_errors

import undrift
from undrift.calibrate.evidence.survey import survey
from undrift.core.series import interpolate
from undrift.metrics.attitude import attitude_errors
from undrift.metrics.open_loop import attitude_error, rms

import datasets
from attitude import scored_reference, test_recordings
from harness import check, main, row

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from trips import with_fixes

SEEDS = (0,) if "--one-seed" in sys.argv else (0, 1, 2)


@cache
def fitted(name, seed):
    training = undrift.read_recordings(datasets.recordings(name, "train"))
    wall, cpu = time.perf_counter(), time.process_time()
    calibration = undrift.fit(training, seed=seed)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    uses = {part: ", ".join(uses) for part, uses in calibration.uses.items() if uses}
    print(f"       {name}, seed {seed}: {wall:.0f} s, {cpu:.0f} s of CPU; kept {uses}", flush=True)
    return calibration, wall


def residual_alone(calibration):
    return calibration.but(velocity_model=None)


def no_networks(calibration):
    return calibration.but(network=None, velocity_model=None)


@cache
def _surveys(name):
    return [survey(recording, 0.1) for recording in test_recordings(name)]


def open_loop(name, calibration):
    logs = [(undrift.apply(calibration, s.recording).log, s.attitude) for s in _surveys(name)]
    return np.degrees(np.mean([rms(attitude_error(*pair)[1]) for pair in logs]))


def inclination(name, calibration):
    errors = []
    for recording, path in zip(
        test_recordings(name), datasets.recordings(name, "test"), strict=True
    ):
        found = undrift.attitude(recording, calibration, magnetometer=False)
        reference = scored_reference(recording, path)
        errors.append(rms(attitude_errors(found.t, found.q_wb, reference).inclination))
    return np.degrees(np.mean(errors))


def blackouts(name, calibration):
    """Fixes are made from the reference, at 1 Hz and with 0.1 m of noise."""
    errors = []
    for flight in map(with_fixes, test_recordings(name)):
        spans = [(start, 10) for start in range(30, int(flight.imu.duration) - 15, 20)]
        run = undrift.fuse(flight, calibration, blackouts=spans)
        errors.append(rms(np.array([b.horizontal_m for b in run.blackouts])))
    return np.mean(errors)


def translation(name, calibration):
    """By the filter, which finds a car's lack of side slip with or without a network."""
    errors = [
        translation_errors(
            undrift.fuse(r, calibration, from_reference=True).trajectory, r.reference
        )
        for r in test_recordings(name)
    ]
    return 100 * np.mean([e.mean() for e in errors])


def compare(name, measure, unit):
    """The means over seeds: with no network, with the residual one, and as fitted."""
    calibrations, means = [fitted(name, seed)[0] for seed in SEEDS], []
    for label, part in (("none", no_networks), ("residual", residual_alone), ("all", lambda c: c)):
        values = [measure(name, part(c)) for c in calibrations]
        means.append(np.mean(values))
        row(f"{measure.__name__} ({unit}), {label}", [*values, means[-1]])
    check(f"{measure.__name__}, over that with none", means[2] / means[0], 1.02)
    return means


def euroc():
    none, residual, both = compare("euroc", open_loop, "°")
    check("open loop", both, 1.35, "°")
    check("the residual network's share", 100 * (1 - residual / none), 15, "%", True)
    compare("euroc", inclination, "°")
    _, residual, both = compare("euroc", blackouts, "m")
    check("blackouts, with the residual network", residual, 2.6, " m")
    check("blackouts, with both", both, 1.5, " m")
    check("fit", max(fitted("euroc", seed)[1] for seed in SEEDS), 180, " s")


def crazyflie():
    compare("crazyflie", open_loop, "°")
    check("inclination", compare("crazyflie", inclination, "°")[2], 2.0, "°")


def kitti():
    compare("kitti", open_loop, "°")
    check("inclination", compare("kitti", inclination, "°")[2], 1.0, "°")
    check("dead reckoning", compare("kitti", translation, "%")[2], 1.1, "%")
    check("fit", max(fitted("kitti", seed)[1] for seed in SEEDS), 180, " s")


def tumvi():
    compare("tumvi", open_loop, "°")
    compare("tumvi", inclination, "°")


def broad():
    compare("broad", open_loop, "°")
    compare("broad", inclination, "°")


def car():
    compare("car", open_loop, "°")


def foreign():
    """One platform's calibration, on a sensor like its own that another platform carries. The
    motion is that platform's corrected log, resampled so that its rate cannot give it away."""
    for name, other in (("crazyflie", "tumvi"), ("euroc", "tumvi"), ("kitti", "crazyflie")):
        calibration, errors = fitted(name, 0)[0].but(delay_s=0.0), []
        own = undrift.fit(
            undrift.read_recordings(datasets.recordings(other, "train")), network=False
        )
        for s in _surveys(other):
            truth = undrift.apply(own, s.recording).log
            t = np.arange(truth.t[0], truth.t[-1], 1 / calibration.rate_hz)
            gyro, accel = np.hsplit(interpolate(t, truth.t, truth.samples), 2)
            raw = calibration.model.distort(undrift.ImuLog(t, gyro, accel, epoch_ns=truth.epoch_ns))
            errors.append(
                [_drifts(c, raw, s.attitude) for c in (no_networks(calibration), calibration)]
            )
        for measure, pair in zip(
            ("open loop", "inclination"), np.mean(errors, axis=0).T, strict=True
        ):
            row(f"{name}'s on {other}: {measure} (°)", pair)
            check("over that with no networks", pair[1] / pair[0], 1.02)


def _drifts(calibration, raw, reference):
    corrected = undrift.Corrector(calibration).run(raw.t, raw.gyro, raw.accel)[0]
    q_wb = undrift.AttitudeFilter(calibration).run(raw.t, raw.gyro, raw.accel).q_wb
    tilt = attitude_errors(raw.t, q_wb, reference).inclination
    return np.degrees([rms(attitude_error(raw.with_samples(corrected), reference)[1]), rms(tilt)])


if __name__ == "__main__":
    sys.argv = [word for word in sys.argv if word != "--one-seed"]
    main(__doc__, euroc, crazyflie, kitti, tumvi, broad, car, foreign)
