"""Measure `navigate` on a foot, with no calibration.

    python benchmarks/feet.py [accuracy] [loops] [others]

Exits with 1 if a target is missed.
"""

import sys
from pathlib import Path

import numpy as np

import undrift
from undrift.navigation.foot.stance import is_on_foot

import datasets
from attitude import cpu_seconds
from harness import check, main, row

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from gaits import level_errors


def accuracy(part="test"):
    for name, target in ("foot_room", 0.13), ("foot_outdoors", 3.5):
        found = []
        for recording in undrift.read_recordings(datasets.recordings(name, part)):
            found.append([])
            for smooth in (False, True):
                run = undrift.navigate(recording, smooth=smooth)
                t, errors = level_errors(run.trajectory, recording.partial_reference)
                sigma = np.interp(t, run.t, np.hypot(*run.sigma[:, :2].T))
                found[-1] += [np.sqrt(np.mean(errors**2)), 100 * np.mean(errors <= 2 * sigma)]
        row(f"{name}: m, % within two sigmas; smoothed", mean := np.mean(found, axis=0))
        row("the medians", np.median(found, axis=0))
        check("level error", mean[0], target, " m")
        check("within two sigmas, from 94.5%", abs(mean[1] - 94.5), 4.5)
    seconds = cpu_seconds(lambda: undrift.navigate(recording))
    check("over real time", recording.imu.duration / seconds, 1000, "x", True)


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
    main(__doc__, accuracy, loops, others)
