"""Measure `fit` on logs with no reference, by the attitude that it gives on the test recordings.

    python benchmarks/imu_alone.py [sets] [few] [by_hand] [speed]

Exits with 1 if a target is missed.
"""

import time
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np

import undrift
from undrift.core.series import paced
from undrift.metrics.attitude import attitude_errors
from undrift.metrics.open_loop import rms

import datasets
from attitude import scored_reference
from harness import check, main, row

TARGETS = {
    "tumvi": 0.7,
    "euroc": 0.75,
    "broad": 0.65,
    "phones": 1.3,
    "crazyflie": 3.4,
    "kitti": 1.5,
}
CHOICES = 5  # of one log, and of two


def sensors(name):
    return datasets.PHONES if name == "phones" else [name]


def bare(recording):
    return undrift.Recording(recording.name, replace(recording.imu, mag=None))


@cache
def recordings(sensor, part):
    return undrift.read_recordings(datasets.recordings(sensor, part))


@cache
def references(sensor):
    pairs = zip(recordings(sensor, "test"), datasets.recordings(sensor, "test"), strict=True)
    found = [scored_reference(*pair) for pair in pairs]
    return [reference.only(paced(reference.t, 0.02)) for reference in found]


@cache
def fitted(sensor):
    return undrift.fit([bare(r) for r in recordings(sensor, "train")])


def scores(sensor, calibration):
    """For each test recording, the inclination's RMSE in degrees, and the share within two sigmas.

    The phones' references hide the true delay, so each is scored at its best shift.
    """
    shifts, found = np.arange(-6, 7, 2) / 1e3 if sensor in datasets.PHONES else [0], []
    for recording, reference in zip(recordings(sensor, "test"), references(sensor), strict=True):
        x = undrift.attitude(bare(recording), calibration)
        errors = (attitude_errors(x.t + shift, x.q_wb, reference) for shift in shifts)
        e = min(errors, key=lambda e: rms(e.inclination))
        covered = np.mean(e.inclination <= 2 * x.tilt_sigma[e.sample])
        found.append([np.degrees(rms(e.inclination)), 100 * covered])
    return np.array(found)


@cache
def uncalibrated(sensor):
    return scores(sensor, None)


def ratio(sensor, calibration):
    return scores(sensor, calibration)[:, 0].mean() / uncalibrated(sensor)[:, 0].mean()


def sets():
    for name, target in TARGETS.items():
        without = np.vstack([uncalibrated(s) for s in sensors(name)])
        with_it = np.vstack([scores(s, fitted(s)) for s in sensors(name)])
        evaluations = [
            undrift.evaluate(fitted(s), [bare(r) for r in recordings(s, "test")])
            for s in sensors(name)
        ]
        tilts = [score.tilt for e in evaluations for score in e.recordings]
        estimated = np.array([(x.uncalibrated_deg, x.calibrated_deg) for x in tilts])
        row(
            f"{name}: true; estimated (none, fitted)",
            [without[:, 0].mean(), with_it[:, 0].mean(), *estimated.mean(axis=0)],
        )
        right = (estimated[:, 1] < estimated[:, 0]) == (with_it[:, 0] < without[:, 0])
        print(f"       `evaluate` names the better one in {right.sum()} of {len(right)} recordings")
        check("fitted", with_it[:, 0].mean(), target, "°")
        for what, found in (("no calibration", without), ("fitted", with_it)):
            share = found[:, 1].mean()
            check(f"within two sigmas ({share:.1f}%), from 94.5%: {what}", abs(share - 94.5), 4.5)
    scales = np.diag(fitted("tumvi").model.inverse)[:3] - datasets.TUMVI_OFFICIAL_SCALES
    check("TUM-VI's gyro scales, off the official ones", 100 * np.abs(scales).max(), 0.3, " points")


def few():
    """Whether one or two logs can do harm, and whether the fit's own verdict then shows it."""
    for sensor in (s for name in TARGETS for s in sensors(name)):
        logs, found, refused = [bare(r) for r in recordings(sensor, "train")], [], 0
        for n in (1, 2):
            choices = list(combinations(logs, n))
            for k in np.random.default_rng(0).permutation(len(choices))[:CHOICES]:
                try:
                    found.append(ratio(sensor, undrift.fit(choices[k])))
                except undrift.UndriftError as error:
                    print(f"       {error}")
                    refused += 1
        row(f"{sensor}: over no calibration", np.quantile(found, [0, 0.5, 1]))
        check(f"the worst of {len(found)}, with {refused} refused", max(found), 1.05)


def by_hand():
    """The README's procedure, simulated with each set's sensor, and then run on its real motion."""
    for sensor in (s for name in TARGETS for s in sensors(name)):
        like = undrift.fit(recordings(sensor, "train"), network=False)
        scenario = undrift.load_scenario("by-hand").but(rate=like.rate_hz)
        runs = [undrift.simulate_scenario(scenario, seed, like).recording for seed in range(3)]
        found = [ratio(sensor, undrift.fit([bare(run)], network=False)) for run in runs]
        check(f"{sensor}: the worst of three, over no calibration", max(found), 1.05)


def speed():
    fitted("tumvi")  # which compiles
    for sensor in ("tumvi", "euroc", "broad", "crazyflie", "kitti"):
        logs, start = [bare(r) for r in recordings(sensor, "train")], time.process_time()
        undrift.fit(logs)
        minutes = sum(r.imu.duration for r in logs) / 60
        seconds = 10 * (time.process_time() - start) / minutes
        check(f"{sensor}, {minutes:.0f} minutes: CPU seconds for each ten", seconds, 10)


if __name__ == "__main__":
    main(__doc__, sets, few, by_hand, speed)
