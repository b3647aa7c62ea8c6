"""Measure `navigate` on a foot, with no calibration and fitted.

    python benchmarks/feet.py [accuracy] [fitted] [loops] [others]

Exits with 1 if a target is missed.
"""

import sys
import time
from pathlib import Path

import numpy as np

import undrift
from undrift.navigation.foot.stance import is_on_foot

import datasets
from attitude import cpu_seconds
from harness import check, main, row

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from gaits import level_errors


def _scored(recording, calibration=None, smooth=False):
    """The level error in metres, and the percentage of errors within two sigmas."""
    run = undrift.navigate(recording, calibration, smooth=smooth)
    t, errors = level_errors(run.trajectory, recording.partial_reference)
    sigma = np.interp(t, run.t, np.hypot(*run.sigma[:, :2].T))
    return [np.sqrt(np.mean(errors**2)), 100 * np.mean(errors <= 2 * sigma)]


def accuracy():
    for name, target in ("foot_room", 0.13), ("foot_outdoors", 3.5):
        recordings = undrift.read_recordings(datasets.recordings(name, "test"))
        found = [_scored(r) + _scored(r, smooth=True) for r in recordings]
        row(f"{name}: m, % within two sigmas; smoothed", mean := np.mean(found, axis=0))
        row("the medians", np.median(found, axis=0))
        check("level error", mean[0], target, " m")
        check("within two sigmas, from 94.5%", abs(mean[1] - 94.5), 4.5)
    recording = recordings[-1]
    seconds = cpu_seconds(lambda: undrift.navigate(recording))
    check("over real time", recording.imu.duration / seconds, 1000, "x", True)


def fitted():
    """Each beside the same calibration with no network, which leaves clipping to the spline."""
    for name, target in ("foot_room", 0.09), ("foot_outdoors", 1.5):
        training, test = (
            undrift.read_recordings(datasets.recordings(name, part)) for part in ("train", "test")
        )
        for label, logs in ("references", training), ("bare logs", [r.imu for r in training]):
            start = time.process_time()
            fits = [undrift.fit(logs, seed=seed) for seed in range(3)]
            seconds = (time.process_time() - start) / 3
            print(f"       {name}, {label}, {seconds:.0f} s:", *(c.uses for c in fits))
            without = np.mean([_scored(r, fits[0].but(saturation_network=None)) for r in test], 0)
            found = np.array([[_scored(r, c) for r in test] for c in fits])
            row("no network: m, % within two sigmas", without)
            row("as fitted: m, %; m by seed", [*found.mean((0, 1)), *found[..., 0].mean(1)])
            row("as fitted, by recording", found[..., 0].mean(0))
            check("level error", found[..., 0].mean(), target, " m")
            if name == "foot_outdoors":
                check(
                    "the network's share",
                    100 * (1 - found[..., 0].mean() / without[0]),
                    20,
                    "%",
                    True,
                )


def loops():
    for name, published in ("short_walk", 0.082), ("long_walk", 0.42):
        path = undrift.navigate(datasets.DATA / "foot_loops" / name, smooth=True).trajectory
        closure = path.position[-1] - path.position[0]
        row(f"{name}: east, north, up", closure)
        check("closure", np.linalg.norm(closure), published / 2, " m")


def others():
    names = ("broad", "euroc", "tumvi", "crazyflie", "kitti", "car", *datasets.PHONES)
    paths = [x for n in names for part in ("train", "test") for x in datasets.recordings(n, part)]
    paths += (datasets.DATA / "wand").iterdir()
    taken = sum(is_on_foot(undrift.read_recording(x, reference=False).imu) for x in paths)
    check(f"of {len(paths)} other recordings, taken for a foot", taken, 0)


if __name__ == "__main__":
    main(__doc__, accuracy, fitted, loops, others)
