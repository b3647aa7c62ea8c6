"""python benchmarks/navigation.py [consistency headings drives ranges flights speed]"""

import sys
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from time import process_time
from timeit import repeat, timeit
from unittest.mock import patch

import numpy as np
import pandas
import pyins
import pymap3d
from scipy.spatial.transform import Rotation
from scipy.stats import chi2

import undrift
from undrift.core.arrays import norms
from undrift.core.earth import east_north_up
from undrift.core.series import interpolate
from undrift.navigation.filter import navigator
from undrift.navigation.filter.problem import Problem
from undrift.navigation.filter.state import HEADING

from datasets import DATA, EUROC_TEST, EUROC_TRAIN
from harness import check, main, row

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import trips as made

RTK_BLACKOUTS = [(start, 15) for start in range(40, 215, 30)]


def consistency():
    """Simulated: 50 runs of two minutes, with the errors that the filter models and its noise."""
    t, (low, high) = np.arange(1.5, 120), chi2.ppf([0.025, 0.975], 50 * 15) / 50
    motions = [(motion, motion, True) for motion in ("car", "drone", "boat", "aircraft")]
    for (kind, motion, slips), lasting in product(
        [*motions, ("car that never slips", "car", False)], (0, 40)
    ):
        name = f"{kind}, {'lasting' if lasting else 'white'} errors"
        trips = (made.modelled(k, 120, motion, slips, correlation_time=lasting) for k in range(50))
        nees = np.mean([made.nees(trip, t) for trip in trips], 0)
        row(f"{name}: least, mean and most NEES", [nees.min(), nees.mean(), nees.max()])
        inside = 100 * np.mean((low < nees) & (nees < high))
        check(f"{name}: NEES within {low:.1f} to {high:.1f}", inside, 90, "%", True)


def headings():
    """Simulated: 100 drives from any heading, 60 s after setting off."""
    trips = [made.modelled(seed, 70) for seed in range(100)]
    for name, splits in (("the bank", True), ("one filter", False)):
        with patch.object(navigator, "Problem", partial(Problem, splits=splits)):
            found = [made.errors(undrift.fuse(x.recording), x, 66)[HEADING] for x in trips]
        check(f"{name}: within 2°", np.sum(np.abs(found) < np.radians(2)), 95, "%", True)


def _peer(recording, run, noise, spans, begin=0):
    """python-ins's filter on the same samples and fixes, from a run's state at `begin`, and
    with its latency and antenna."""
    path, fixes, log = run.trajectory, recording.gnss, recording.imu
    [latency], antenna = (run.estimates[name].value for name in ("gnss_latency", "antenna"))
    t = fixes.t + (fixes.epoch_ns - log.epoch_ns) / 1e9 - latency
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
    arrival = t + latency - log.t[0]
    dark = [(arrival >= since) & (arrival < since + length) for since, length in spans]
    seen, arm = ~np.any([t < 0, *dark], axis=0), flip.apply(antenna.copy())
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


def _scored(name, recording, *blackouts):
    """The errors at the ends of each list of blackouts, and whether each withheld fix lay within
    three horizontal sigmas."""
    ends, inside = [], []
    for spans in blackouts:
        run = undrift.fuse(recording, blackouts=spans)
        t, errors = run.fix_errors[:, 0], np.hypot(*run.fix_errors[:, 1:3].T)
        sigma = np.hypot(*run.sigma[np.searchsorted(run.t, t, "right") - 1, :2].T)
        for b in run.blackouts:
            ends.append(b.horizontal_m)
            inside += list((errors < 3 * sigma)[(t >= b.start) & (t < b.stop)])
    row(name, ends)
    return np.array(ends), inside


def drives():
    """Real, with no options and no calibration: horizontal metres at the ends of blackouts."""
    rtk = made.rtk(DATA)
    ends, inside = _scored("rtk", rtk, RTK_BLACKOUTS)
    check("rtk, RMS", np.sqrt(np.mean(ends**2)), 1.5, " m")
    check("rtk, within three sigma", 100 * np.mean(inside), 95, "%", True)
    ends, _ = _scored("rtk, with --no-wheels", made.fitted(rtk, no_side_slip=False), RTK_BLACKOUTS)
    run = undrift.fuse(rtk, blackouts=RTK_BLACKOUTS)
    noise = run.noise.but(density=run.noise.density * 30, walk=run.noise.walk * 30)
    theirs = _peer(rtk, run, noise, RTK_BLACKOUTS, 20)
    row("RMS of that, and of python-ins", [np.sqrt(np.mean(x**2)) for x in (ends, theirs)])

    highway = made.highway(DATA)
    [end], inside = _scored("highway", highway, [(35, 20)])
    check("highway", end, 3.4, " m")
    check("highway, within three sigma", 100 * np.mean(inside), 95, "%", True)
    _scored("highway, without its wheel speed", replace(highway, wheel_speed=None), [(35, 20)])

    _, inside = _scored(
        "fixed wing", undrift.read_recording(DATA / "drives/fixed_wing"), [(60, 10), (100, 10)]
    )
    check("fixed wing, within three sigma", 100 * np.mean(inside), 95, "%", True)

    for split in ("train", "test"):
        found = [
            _scored(f"car, {path.name}", undrift.read_recording(path), [(50, 20)], [(70, 20)])
            for path in sorted((DATA / "car" / split).iterdir())
        ]
        ends, inside = (np.concatenate(x) for x in zip(*found, strict=True))
        check(f"car, {split}, mean", ends.mean(), 3, " m")
        check(f"car, {split}, within three sigma", 100 * inside.mean(), 95, "%", True)


def _level(errors):
    metres = np.hypot(*errors.T[:2])
    return np.sqrt(np.mean(metres**2)), metres.max()


def ranges():
    """Real, with no options and no calibration: horizontal metres from RTK. Needs rnx2rtkp."""
    city, truth = made.city(DATA), made.city_truth(DATA)
    seen = city.ranges
    line = seen.position - pymap3d.geodetic2ecef(*truth[1][0], deg=False)
    order = np.lexsort((-line @ east_north_up(*truth[1][0, :2])[2] / norms(line), seen.epoch))
    rank = np.argsort(order) - seen.starts[seen.epoch]
    three = replace(city, ranges=seen.only((rank < 3) | (seen.t < 200)))
    for name, recording, since, limit in (
        ("city, from ranges", city, 0, 3.3),
        ("city, on three satellites", three, 200, 6),
        ("city, from fixes", made.city(DATA, ranges=False), 0, 6),
    ):
        errors, sigma = made.off_truth(undrift.fuse(recording), *truth, since)
        rms, worst = _level(errors)
        check(f"{name}, RMS", rms, limit, " m")
        check(f"{name}, worst", worst, 7 if recording is city else np.inf, " m")
        beyond = 100 * np.mean((np.abs(errors) > 3 * sigma)[:, :2].any(axis=1))
        check(f"{name}, beyond three sigmas", beyond, 5, "%")
    row(
        "city, smoothed: RMS and worst",
        _level(made.off_truth(undrift.fuse(city, smooth=True), *truth)[0]),
    )

    t, places = made.walk_truth(DATA)
    rinex, ubx = (undrift.fuse(made.walk(DATA, ubx)) for ubx in (False, True))
    apart = np.abs(rinex.trajectory.position - ubx.trajectory.position).max()
    check("walk, UBX from RINEX", apart, 0.01, " m")
    ours, (stamps, solution) = made.off_truth(rinex, t, places)[0], made.rtklib(DATA)
    theirs = pymap3d.geodetic2enu(*solution.T, *interpolate(stamps, t, places).T, deg=False)
    theirs = np.column_stack(theirs)
    check("walk, RMS against RTKLIB's", _level(ours)[0], _level(theirs)[0], " m")
    row(
        "walk, about the mean: ours and RTKLIB's",
        [_level(x - x.mean(0))[0] for x in (ours, theirs)],
    )
    seen = made.walk(DATA).ranges
    for system, name in enumerate(("GPS", "Galileo", "BeiDou")):
        fixes = seen.only(seen.system == system).single_point
        true = interpolate(fixes.t + fixes.epoch_ns / 1e9, t, places)
        offset = pymap3d.geodetic2enu(*fixes.position.T, *true.T, deg=False)
        row(f"walk, {name} alone: east and north of RTK", np.median(offset[:2], axis=1))


def flights():
    """Real IMU, with fixes made from the reference: RMS metres after blackouts of 10 s."""
    tests = [made.with_fixes(undrift.read_recording(path)) for path in EUROC_TEST]
    training = [undrift.read_recording(path) for path in EUROC_TRAIN]
    for name, calibration, limit in (
        ("raw", None, 4.0),
        ("calibrated", undrift.fit(training, network=False), 3.14),
    ):
        found = []
        for flight in tests:
            spans = [(start, 10) for start in range(30, int(flight.imu.duration) - 15, 20)]
            run = undrift.fuse(flight, calibration, blackouts=spans)
            assert "forward" not in run.estimates
            found.append(np.sqrt(np.mean([b.horizontal_m**2 for b in run.blackouts])))
        row(name, found)
        check(f"{name}, mean", np.mean(found), limit, " m")


def speed():
    """With the defaults, and python-ins on the same samples and fixes."""
    rtk = made.rtk(DATA)
    run = undrift.fuse(rtk)
    ours = min(repeat(lambda: undrift.fuse(rtk), timer=process_time, number=1, repeat=10))
    theirs = timeit(lambda: _peer(rtk, run, run.noise, [(100, 1)]), timer=process_time, number=1)
    check(f"rtk in {ours:.3f} s, against python-ins", theirs / ours, 300, "x", True)
    city = made.city(DATA)
    ours = min(repeat(lambda: undrift.fuse(city), timer=process_time, number=1, repeat=3))
    check(
        f"city's ranges in {ours:.2f} s, against real time",
        city.imu.duration / ours,
        500,
        "x",
        True,
    )


if __name__ == "__main__":
    main(__doc__, consistency, headings, drives, ranges, flights, speed)
