"""python benchmarks/navigation.py [consistency rivals drives flights speed]"""

import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas
import pyins
from scipy.spatial.transform import Rotation
from scipy.stats import chi2

import undrift
from undrift.core.series import interpolate

from datasets import DATA, EUROC_TEST, EUROC_TRAIN
from harness import best_time, check, main, row

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import trips as made

RTK_BLACKOUTS = [(start, 15) for start in range(40, 215, 30)]


def consistency():
    """Simulated: 50 drives of two minutes, with the true noise and no inflation."""
    trips = [made.drive(seed) for seed in range(50)]
    for estimator in ("eskf", "ukf"):
        scores = np.array([made.scores(trip, estimator) for trip in trips])
        for name, size, values in zip(("NEES", "NIS"), (15, 3), scores.T, strict=False):
            low, high = chi2.ppf([0.025, 0.975], 50 * size) / 50
            check(f"{estimator} {name}", values.mean(), high)
            check(f"{estimator} {name}", values.mean(), low, at_least=True)
        row("share of the bias left: gyro, accelerometer", np.mean(scores[:, 2:], axis=0))
        stopped = np.mean([made.scores(trip, estimator, 120)[0] for trip in trips])
        check("NEES at the end, just after a stop", stopped, chi2.ppf(0.025, 750) / 50, "", True)
        unrested = np.mean(
            [made.scores(trip, estimator, 45, zero_velocity=False)[0] for trip in trips]
        )
        check("NEES 45 s in, with no zero velocity", unrested, chi2.ppf(0.975, 750) / 50)


def rivals():
    """Simulated: the two filters over 20 drives."""
    trips = [made.drive(seed, 300) for seed in range(20)]
    print("       RMS metres at the end of a 120 s outage and 10 s later; degrees after 60 s")
    print("       from any heading, with one hypothesis in place of eight")
    for estimator in ("eskf", "ukf"):
        found = []
        for trip in trips:
            settings = {"estimator": estimator, "noise": trip.noise, "inflate": 1.0}
            run = undrift.fuse(trip.recording, blackouts=[(120, 120)], **settings)
            metres = [np.linalg.norm(made.errors(run, trip, t)[:2]) for t in (239.5, 250)]
            with patch("undrift.navigate.filter.start.HEADINGS", 1):
                run = undrift.fuse(trip.recording, **settings)
            found.append([*metres, np.degrees(made.errors(run, trip, 60)[8])])
        row(estimator, np.sqrt(np.mean(np.square(found), axis=0)))
        row("  the median", np.median(np.abs(found), axis=0))


def _peer(recording, run, noise, spans, begin=0):
    """python-ins's filter on the same samples and fixes, from a run's state at `begin`."""
    path, fixes, log = run.trajectory, recording.gnss, recording.imu
    t = fixes.t + (fixes.epoch_ns - log.epoch_ns) / 1e9 - recording.vehicle.gnss_latency
    places = pandas.DataFrame(fixes.position * [*np.degrees([1, 1]), 1], t, pyins.util.LLA_COLS)
    k = np.searchsorted(path.t, begin)
    to_ned = Rotation.from_matrix([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
    speeds = pandas.DataFrame(to_ned.apply(np.array(fixes.velocity)), t, pyins.util.VEL_COLS)
    flip = Rotation.from_rotvec([np.pi, 0, 0])  # its roll is near zero with z down
    start = [
        *pyins.transform.perturb_lla(places.iloc[0].values, to_ned.apply(path.position[k].copy())),
        *to_ned.apply(path.velocity[k].copy()),
        *(to_ned * path.R_wb[k] * flip).as_euler("xyz", degrees=True),
    ]
    samples = np.hstack([flip.apply(np.array(x)) for x in (log.gyro, log.accel)])
    frame = pandas.DataFrame(samples, log.t, pyins.util.GYRO_COLS + pyins.util.ACCEL_COLS)
    increments = pyins.strapdown.compute_increments_from_imu(frame.loc[path.t[k] :], "rate")
    arrival = t + recording.vehicle.gnss_latency - log.t[0]
    dark = [(arrival >= since) & (arrival < since + length) for since, length in spans]
    seen, arm = ~np.any([t < 0, *dark], axis=0), flip.apply(recording.vehicle.antenna)
    models = [
        pyins.inertial_sensor.EstimationModel(bias, noise.density[own], noise.walk[own])
        for bias, own in ((np.radians(1), slice(3)), (0.25, slice(3, 6)))
    ]
    found = pyins.filters.run_feedback_filter(
        *(pandas.Series(start, pyins.util.TRAJECTORY_COLS, name=path.t[k]), 1, 0.5, 2, 5),
        *(increments, *models),
        [
            pyins.measurements.Position(places[seen], 0.05, arm),
            pyins.measurements.NedVelocity(speeds[seen], 0.2, arm),
        ],
        time_step=0.1,
    ).trajectory
    ends = [np.flatnonzero(rows)[-1] for rows in dark]
    at = interpolate(t[ends], found.index.values, found[pyins.util.LLA_COLS].values)
    misses = pyins.transform.compute_lla_difference(at, places.values[ends])
    return np.hypot(*np.reshape(misses, (-1, 3)).T[:2])


def _ends(name, run):
    errors = np.array([b.horizontal_m for b in run.blackouts])
    row(name, [*errors, np.sqrt(np.mean(errors**2))])
    return np.sqrt(np.mean(errors**2))


def _timed(recording, blackouts):
    latency = undrift.fit_latency(recording, blackouts=blackouts)
    row("latency, from the fixes that are not withheld", [latency])
    return made.fitted(recording, gnss_latency=latency)


def drives():
    """Real: horizontal metres at the end of each blackout, and their RMS."""
    plain = made.rtk(DATA)
    _ends("rtk: defaults", undrift.fuse(plain, blackouts=RTK_BLACKOUTS))
    rtk = _timed(plain, RTK_BLACKOUTS)
    run = undrift.fuse(rtk, blackouts=RTK_BLACKOUTS)
    free = _ends("rtk: with its latency", run)
    wheeled = made.fitted(rtk, forward=made.RTK_FORWARD)
    held = _ends("rtk: and no side slip", undrift.fuse(wheeled, blackouts=RTK_BLACKOUTS))
    check("the constraint's gain", 100 * (1 - held / free), 30, "%", True)
    smoothed = undrift.fuse(rtk, blackouts=RTK_BLACKOUTS, smooth=True)
    for inflate in (3, 10, 30):
        run = undrift.fuse(rtk, blackouts=RTK_BLACKOUTS, inflate=inflate, zero_velocity=False)
        ours = _ends(f"rtk: noise fixed at {inflate:.1f} times", run)
        noise = run.noise.but(density=run.noise.density * inflate, walk=run.noise.walk * inflate)
        for name, lender, begin in (("the start", smoothed, 0), ("20 s", run, 20)):
            theirs = _peer(rtk, lender, noise, RTK_BLACKOUTS, begin)
            row(f"rtk: python-ins, the same, from {name}", [*theirs, np.sqrt(np.mean(theirs**2))])
            check("against python-ins", ours / np.sqrt(np.mean(theirs**2)), 1, "x")

    highway = _timed(made.highway(DATA), [(35, 20)])
    for name, recording in (
        ("GNSS", replace(highway, wheel_speed=None)),
        ("and wheel speed", highway),
        ("and no side slip", made.fitted(highway, forward=made.HIGHWAY_FORWARD)),
    ):
        _ends(f"highway: {name}", undrift.fuse(recording, blackouts=[(35, 20)]))


def flights():
    """Real IMU, with fixes made from the reference: RMS metres after blackouts of 10 s."""
    training = [undrift.read_recording(path) for path in EUROC_TRAIN]
    tests = [made.with_fixes(undrift.read_recording(path)) for path in EUROC_TEST]

    def score(name, calibration, stages):
        found = []
        for flight in tests:
            spans = [(start, 10) for start in range(30, int(flight.imu.duration) - 15, 20)]
            run = undrift.fuse(flight, calibration, blackouts=spans, stages=stages.split(","))
            found.append(np.sqrt(np.mean([b.horizontal_m**2 for b in run.blackouts])))
        row(name, [*found, np.mean(found)])

    score("raw", None, "classical")
    for seed in range(3):
        calibration = undrift.fit(training, seed=seed)
        for stages in ("classical", "classical,rest")[: 2 * (seed == 0)]:
            score(stages, calibration, stages)
        score(f"the default stages, seed {seed}", calibration, "classical,network")


def speed():
    rtk = made.fitted(made.rtk(DATA), gnss_latency=-0.1)
    settings = {"inflate": 10.0, "zero_velocity": False}
    run = undrift.fuse(rtk, **settings)
    ours = best_time(lambda: undrift.fuse(rtk, **settings), 5)
    theirs = best_time(lambda: _peer(rtk, run, run.noise, [(100, 1)]), 2)
    check(f"rtk in {ours:.3f} s, against python-ins", theirs / ours, 100, "x", True)
    short, long = (made.drive(0, seconds).recording for seconds in (720, 7200))
    ratio = best_time(lambda: undrift.fuse(long)) / best_time(lambda: undrift.fuse(short))
    check("two hours, against a tenth of that", ratio, 12, "x")


if __name__ == "__main__":
    main(__doc__, consistency, rivals, drives, flights, speed)
