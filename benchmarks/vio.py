"""python benchmarks/vio.py [--one-seed] [real car eleven blackouts degraded simulated speed]"""

import sys
import time
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import cv2
import gtsam
import numpy as np
import psutil
from scipy.ndimage import maximum_filter1d

import undrift
from undrift.core.logs import times_on
from undrift.metrics.open_loop import reference_velocity
from undrift.navigation.vio import factors
from undrift.navigation.vio.bootstrap import FEWEST_TRACKS
from undrift.navigation.vio.odometry import Odometry

from datasets import DATA, EUROC_TEST, EUROC_TRAIN
from harness import best_time, check, main, row

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from cameras import ate, euroc, level_error

SEEDS = (0,) if "--one-seed" in sys.argv else (0, 1, 2)
BLACKOUTS = (5.0, 10.0, 20.0)  # s
RECIPES = {"plain LSTM": "lstm", "no teacher forcing": "free-running", "Seq2Seq": "seq2seq"}


def _real(name):
    path = DATA / "euroc" / name
    return undrift.with_vision(undrift.read_recording(path), path)


def real():
    """Real vision, with no calibration. Nothing in it is random."""
    for name in ("V1_01_easy", "MH_01_easy"):
        recording = _real(name)
        check(f"ATE on {name}", ate(undrift.vio(recording), recording), 0.1, " m")


def car():
    """Real tracks from KITTI, with no calibration: the start, the level error in metres and as a
    share of the distance, and the path's length over the true one. Then 10 s blackouts."""
    found, drifts = [], {True: [], False: []}
    for path in sorted((DATA / "kitti_tracks").glob("*/")):
        r = undrift.with_vision(undrift.read_recording(path), path)
        error, distance, length = level_error(run := undrift.vio(r), r)
        start = run.t[0] - max(times_on(r.imu, r.tracks)[0], 0)
        found.append([start, error, 100 * error / distance, length / distance])
        row(path.name, found[-1])
        spans = [(t, 10) for t in np.arange(25, r.imu.duration - 11, 20)]
        for wheels, each in drifts.items() if spans else ():
            dark = undrift.vio(
                replace(r, vehicle=r.vehicle.but(no_side_slip=wheels)), blackouts=spans
            )
            each += [
                undrift.drift_through(dark.trajectory, r.reference, t, t + 10)[1][-1]
                for t, _ in spans
            ]
    check("the latest start", np.max(found, axis=0)[0], 5, " s")
    check("mean level error", np.mean(found, axis=0)[2], 1, "%")
    for wheels, each in drifts.items():
        row(
            f"{len(each)} blackouts, no_side_slip={wheels}",
            [*each, np.sqrt(np.mean(np.square(each)))],
        )


def eleven():
    """Real IMU and simulated tracks, with no calibration."""
    found, failures = [], 0
    for path in sorted(EUROC_TRAIN + EUROC_TEST):
        runs = [(undrift.vio(r), r) for r in (euroc(path, seed) for seed in SEEDS)]
        found.append([ate(*run) for run in runs])
        failures += sum(run.diverged or ate(run, r) > 1 for run, r in runs)
        row(path.name + " (test)" * (path in EUROC_TEST), [*found[-1], np.mean(found[-1])])
    check("failures", failures, 0)
    check("mean ATE", np.mean(found), 0.1, " m")


@cache
def _fitted(seed):
    training = [undrift.read_recording(path) for path in EUROC_TRAIN]
    calibration = undrift.fit(training, seed=seed)
    print(f"       seed {seed}: {calibration.uses}")
    return calibration, training


def _aloft(recording):
    """Seconds from the first sample to eight after taking off, and at least twenty."""
    path = recording.reference
    speed = np.linalg.norm(reference_velocity(path)[0], axis=1)
    still = maximum_filter1d(speed, round(2 / np.median(np.diff(path.t)))) < 0.05
    last = path.t[still & (path.t < path.t[-1] / 2)].max(initial=0)
    return max(20, last + 1 + 8 + (path.epoch_ns - recording.imu.epoch_ns) / 1e9)


def _ends(recording, calibration, learned, phases=(0, 15)):
    """(blackouts, lengths). The estimator is causal, so the longest holds the shorter ones."""
    found = []
    for phase in phases:
        starts = np.arange(_aloft(recording) + phase, recording.imu.duration - 25, 35)
        spans = [(start, max(BLACKOUTS)) for start in starts]
        path = undrift.vio(recording, calibration, blackouts=spans, learned=learned).trajectory
        for start, length in spans:
            drift = undrift.drift_through(path, recording.reference, start, start + length)
            found.append(np.interp(BLACKOUTS, *drift))
    return np.array(found)


def _rms(parts):
    return np.sqrt(np.mean(np.vstack(parts) ** 2, axis=0))


def blackouts():
    """Real IMU and simulated tracks: RMS metres at the ends of blackouts, on the test flights."""
    held, default = [], []
    for seed in SEEDS:
        calibration, flights = _fitted(seed)[0], [euroc(path, seed) for path in EUROC_TEST]
        for name, found, learned in (("hold-last", held, []), ("default", default, None)):
            found.append(np.vstack([_ends(r, calibration, learned) for r in flights]))
            row(f"seed {seed}, {name}, {len(found[-1])} blackouts", _rms(found[-1:]))
    row("hold-last", _rms(held))
    row("default", _rms(default))
    gains = 100 * (1 - _rms(default) / _rms(held))
    for seconds, gain, target in zip(BLACKOUTS, gains, (0, 25, 60), strict=True):
        check(f"below hold-last after {seconds:g} s", gain, target, "%", True)


def _unpredicted(odometry, start, stop):
    """With no prediction, nothing carries the biases: without vision they are taken as zero."""
    blind = len(odometry._views[-1].ids) < FEWEST_TRACKS
    return -factors.swap_triads(odometry.window.bias().vector()) * blind


def _rivals(calibration, training, seed, score):
    """Each way of predicting the bias, by `score(calibration, learned)`."""
    found = {}
    for name, change in (("no prediction", _unpredicted), ("hold-last", None)):
        with patch.object(Odometry, "_bias_change", change) if change else nullcontext():
            found[name] = score(calibration, [])
    for name, recipe in RECIPES.items():
        trained = undrift.fit_predictors(
            calibration, training, recipe=recipe, velocity=False, seed=seed
        )
        found[name] = score(trained, ["bias"])
    return found


def _claim(by_seed, target):
    means = {name: np.mean([found[name] for found in by_seed]) for name in by_seed[0]}
    for name, mean in means.items():
        row(name, [*(found[name] for found in by_seed), mean])
    gain = 100 * (1 - means["Seq2Seq"] / means["plain LSTM"])
    check("Seq2Seq below the plain LSTM", gain, target, "%", True)


def _labelled_by_the_vio(calibration, path, seed):
    """As the paper has it, the VIO's own solution stands in for the reference."""
    flight = euroc(path, seed)
    solution = undrift.vio(flight, calibration, learned=[], smooth=True).trajectory
    log = flight.imu.between(0, solution.t[-1] + (solution.epoch_ns - flight.imu.epoch_ns) / 1e9)
    return undrift.Recording(flight.name, log, solution, flight.gravity)


def degraded():
    """Real IMU: mean ATE on the test flights, with a single feature for 15 s in every 25."""
    by_seed = []
    for seed in SEEDS:
        flights = []
        for path in EUROC_TEST:
            whole = undrift.read_recording(path)
            starts = np.arange(_aloft(whole), whole.imu.duration - 20, 25)
            flights.append(euroc(path, seed, thin=[(t, 15) for t in starts], thin_features=1))

        def score(calibration, learned, flights=flights):
            return np.mean([ate(undrift.vio(r, calibration, learned=learned), r) for r in flights])

        calibration = _fitted(seed)[0]
        training = [_labelled_by_the_vio(calibration, path, seed) for path in EUROC_TRAIN]
        by_seed.append(_rivals(calibration, training, seed, score))
        by_seed[-1]["learned velocity"] = score(calibration, ["velocity"])
    _claim(by_seed, 15)


def simulated():
    """Simulated, as the paper has it: scale errors are left in, for the predictor to follow. RMS
    metres after 20 s on the IMU alone, from the VIO's state."""
    by_seed = []
    for seed in SEEDS:
        scenario = undrift.load_scenario("drone", duration=120)
        scenario = scenario.but(unit=seed, motion=scenario.motion.but(speed=2.0))
        runs = [undrift.simulate_scenario(scenario, 10 * seed + n) for n in range(8)]
        training, flights = [r.recording for r in runs[:6]], [r.recording for r in runs[6:]]
        true = runs[0].calibration
        matrices = {name: getattr(true.model, name) for name in ("gyro_matrix", "accel_matrix")}
        unscaled = {name: m / np.diag(m) for name, m in matrices.items()}

        def score(calibration, learned, flights=flights):
            return _rms([_ends(r, calibration, learned) for r in flights])[-1]

        by_seed.append(_rivals(true.but(model=true.model.but(**unscaled)), training, seed, score))
        by_seed[-1]["a classical fit, and hold-last"] = score(
            undrift.fit(training, network=False), []
        )
    _claim(by_seed, 6.5)


def _bare_tracking(images):
    last, points = None, np.random.default_rng(0).uniform(50, 400, (150, 2)).astype(np.float32)
    for path in images.paths:
        image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        cv2.calcOpticalFlowPyrLK(image if last is None else last, image, points, None)
        last = image


def _bare_adjustment(cameras=16, landmarks=100):
    """GTSAM's own optimiser on as many sights, with no IMU and no marginalising."""
    rng, graph, values = np.random.default_rng(0), gtsam.NonlinearFactorGraph(), gtsam.Values()
    noise, lens = gtsam.noiseModel.Isotropic.Sigma(2, 1 / 460), gtsam.Cal3_S2(1, 1, 0, 0, 0)
    for k in range(cameras):
        values.insert(k, pose := gtsam.Pose3(gtsam.Rot3(), [0.1 * k, 0, 0]))
        if k < 2:
            graph.addPriorPose3(k, pose, gtsam.noiseModel.Isotropic.Sigma(6, 1e-3))
    for j, point in enumerate(rng.uniform([-2, -2, 3], [2, 2, 8], (landmarks, 3)), cameras):
        values.insert(j, point)
        for k in range(cameras):
            sight = (point[:2] - [0.1 * k, 0]) / point[2] + rng.normal(0, 1 / 460, 2)
            graph.add(gtsam.GenericProjectionFactorCal3_S2(sight, noise, k, j, lens))
    return best_time(lambda: gtsam.LevenbergMarquardtOptimizer(graph, values).optimize())


def speed():
    film = _real("MH_01_easy")
    ours, peer = (
        best_time(lambda: undrift.vio(film)),
        best_time(lambda: _bare_tracking(film.images)),
    )
    name = f"images to poses, {ours / peer:.1f}x bare decoding and tracking, against real time"
    check(name, np.ptp(film.images.t) / ours, 1, "x", True)

    flight, sizes = replace(euroc(EUROC_TRAIN[0]), reference=None), []
    start = time.perf_counter()
    keyframes = len(undrift.vio(flight).t)
    each = (time.perf_counter() - start) / keyframes
    check(f"a keyframe, {each / _bare_adjustment():.2f}x GTSAM's own", 1e3 * each, 15, " ms")
    undrift.vio(flight, progress=lambda *_: sizes.append(psutil.Process().memory_info().rss))
    check(
        "memory, from a tenth of a flight to its end",
        sizes[-1] / sizes[len(sizes) // 10],
        1.02,
        "x",
    )


if __name__ == "__main__":
    sys.argv = [word for word in sys.argv if word != "--one-seed"]
    main(__doc__, real, car, eleven, blackouts, degraded, simulated, speed)
