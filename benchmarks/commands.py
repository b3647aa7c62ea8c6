"""Time the commands and their Python calls, beside release 0.3.0 in the same run.

    python benchmarks/commands.py [start] [hour] [every] [tenfold] [first]

Times are CPU seconds of a whole process, on simulated logs at 200 Hz. It needs this repository's
history, for the release. Exits with 1 if a target is missed.
"""

import atexit
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import undrift
from undrift.io.output import write_recording

from harness import check, main, row

RELEASE = "077c316"
FOLDER = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, FOLDER)

COMMANDS = {
    "inspect": "inspect {tumble}",
    "fit": "fit {tumble} -o {out}.json --no-network",
    "apply": "apply {calibration} {tumble} -o {out}.csv",
    "attitude": "attitude {tumble} -o {out}.csv --calibration {calibration}",
    "evaluate": "evaluate {calibration} {tumble}",
    "navigate": "navigate {car} -o {out}.tum --estimator eskf",
    "allan": "allan {rest}",
    "compare": "compare {tumble} {tumble}",
    "simulate": "simulate tumble --duration {seconds} -o {out}",
    "export": "export {calibration} --to c -o {out}",
}
HOUR = {"inspect": 3 / 16.5, "evaluate": 5 / 23, "fit": 10 / 33, "navigate": 4 / 12}
"""Targets, as shares of the release's time."""


@cache
def release():
    archive = subprocess.check_output(
        ["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[1]
    )
    subprocess.run(["tar", "x", "-C", FOLDER], input=archive, check=True)
    return {"PYTHONPATH": str(FOLDER / "src")}


@cache
def recording(motion, seconds):
    scenario = undrift.load_scenario(motion).but(rate=200.0, duration=float(seconds), unit=7)
    (path := FOLDER / f"{motion}-{seconds}").mkdir()
    write_recording(path, undrift.simulate_scenario(scenario, 11).recording)
    return path


@cache
def calibration():
    """By the release, so that both can read it."""
    path = FOLDER / "imu.json"
    cpu(["-m", "undrift", "fit", recording("tumble", 120), "-o", path, "--no-network"], release())
    return path


def cpu(arguments, environment=None):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, env = used(), os.environ | (environment or {})
    done = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)
    return float("nan") if done.returncode else used() - before


def command(name, seconds, environment=None):
    """NaN if it refuses, as some do a short log."""
    motions = [m for m in ("tumble", "car", "rest") if f"{{{m}}}" in COMMANDS[name]]
    with tempfile.TemporaryDirectory() as folder:
        words = COMMANDS[name].format(
            calibration=calibration(),
            out=f"{folder}/out",
            seconds=seconds,
            **{motion: recording(motion, seconds) for motion in motions},
        )
        return cpu(["-m", "undrift", *words.split()], environment)


def warm(name, seconds, environment=None):
    command(name, 120, environment)
    return command(name, seconds, environment)


def python_calls(seconds):
    """On recordings that are read already."""
    tumble, car, rest = (
        undrift.read_recording(recording(m, seconds)) for m in ("tumble", "car", "rest")
    )
    loaded = undrift.load_calibration(calibration())
    return {
        "inspect": lambda: undrift.inspect(tumble),
        "fit": lambda: undrift.fit([tumble], network=False),
        "apply": lambda: undrift.apply(loaded, tumble),
        "attitude": lambda: undrift.attitude(tumble, loaded),
        "evaluate": lambda: undrift.evaluate(loaded, [tumble]),
        "navigate": lambda: undrift.fuse(car),
        "allan": lambda: undrift.allan(rest),
        "compare": lambda: undrift.compare(tumble, tumble),
    }


def own_cpu(work):
    start = time.process_time()
    try:
        work()
    except undrift.UndriftError:
        return float("nan")
    return time.process_time() - start


def start():
    bare = min(cpu(["-c", "import numpy, numba, polars, typer"]) for _ in range(3))
    for name in ("apply", "inspect", "attitude"):
        ours = min(warm(name, 1), command(name, 1), command(name, 1))
        check(f"{name} on 1 s, {ours:.2f} s, over a bare import", ours / bare, 2, "x")


def hour():
    for name, share in HOUR.items():
        ours, before = warm(name, 3600), warm(name, 3600, release())
        check(
            f"{name}, {ours:.1f} s, over the release's {before:.1f} s",
            ours / before,
            round(share, 2),
        )


def every():
    print("       the command on 10 s and on an hour; then the Python call")
    calls = [python_calls(seconds) for seconds in (120, 10, 3600)]
    for name in COMMANDS:
        in_python = [own_cpu(x[name]) for x in calls if name in x][1:]
        row(name, [warm(name, 10), command(name, 3600), *in_python])


def tenfold():
    print("       the command on ten hours, and that over its time on one")
    for name in COMMANDS:
        ten = warm(name, 36_000)
        row(name, [ten, ten / command(name, 3600)])


def first():
    print("       the first run after an install, with nothing compiled")
    for name in ("inspect", "apply", "fit", "navigate"):
        with tempfile.TemporaryDirectory() as empty:
            row(name, [command(name, 120, {"NUMBA_CACHE_DIR": empty})])


if __name__ == "__main__":
    main(__doc__, start, hour, every, tenfold, first)
