"""Time the commands and their Python calls, beside release 0.3.0 in the same run.

    python benchmarks/commands.py [start] [hour] [every] [tenfold] [first] [demo]

Times are CPU seconds of a whole process, on simulated logs at 200 Hz; `nan` is a refusal, as of a
log that is too short. `record` is left out, since its port sets its pace. It needs this
repository's history, for the release, and `tenfold` needs 8 GB of memory and as much of disk.
Exits with 1 if a target is missed.
"""

import atexit
import compileall
import math
import shutil
import statistics
import subprocess
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import undrift
from undrift.io.output import write_recording

from harness import check, main, row, run

RELEASE = "077c316"
FOLDER = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, FOLDER)
WARM_UP, HOUR = 120, 3600  # s

COMMANDS = {
    "inspect": "inspect {tumble}",
    "fit": "fit {tumble} -o {out}.json --no-network",
    "apply": "apply {calibration} {tumble} -o {out}.csv",
    "attitude": "attitude {tumble} -o {out}.csv --calibration {calibration}",
    "evaluate": "evaluate {calibration} {tumble}",
    "navigate": "navigate {car} -o {out}.tum --estimator eskf",
    "allan": "allan {rest}",
    "compare": "compare {tumble} {tumble}",
    "simulate": "simulate {scenario} -o {out}",
    "tracks": "tracks {tumble} -o {out}.csv --simulate --features 10",
    "drift": "drift {scenario} --runs 1",
    "batch": "batch {tumble}/.. -o {out} --no-network --workers 1",
    "export": "export {calibration} --to c -o {out}",
}
SHARES = {"inspect": 3 / 16.5, "evaluate": 5 / 23, "fit": 10 / 33, "navigate": 4 / 12}
"""Targets on an hour, of the release's time."""


@cache
def release():
    archive = subprocess.check_output(
        ["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[1]
    )
    subprocess.run(["tar", "x", "-C", FOLDER], input=archive, check=True)
    compileall.compile_dir(FOLDER / "src", quiet=1)
    return {"PYTHONPATH": str(FOLDER / "src")}


def scenario_file(seconds):
    path = FOLDER / f"{seconds}.toml"
    path.write_text(
        f'sensor = "consumer"\nrate = "200 Hz"\nduration = "{seconds} s"\nmotion.kind = "tumble"\n'
    )
    return path


@cache
def recording(motion, seconds):
    """Alone in its folder, as the one unit of a `batch`."""
    (path := FOLDER / f"{motion}-{seconds}" / "unit").mkdir(parents=True)
    scenario = undrift.load_scenario(motion).but(rate=200.0, duration=float(seconds), unit=7)
    write_recording(path, undrift.simulate_scenario(scenario, 11).recording)
    return path


@cache
def calibration():
    """By the release, so that both can read it."""
    path = FOLDER / "imu.json"
    words = ["fit", recording("tumble", WARM_UP), "-o", path, "--no-network"]
    run("-m", "undrift", *words, environment=release())
    return path


def command(name, seconds, environment=None):
    motions = [m for m in ("tumble", "car", "rest") if f"{{{m}}}" in COMMANDS[name]]
    with tempfile.TemporaryDirectory() as folder:
        words = COMMANDS[name].format(
            calibration=calibration(),
            out=f"{folder}/out",
            scenario=scenario_file(seconds),
            **{motion: recording(motion, seconds) for motion in motions},
        )
        return run("-m", "undrift", *words.split(), environment=environment)


def python_call(name, seconds):
    """CPU seconds, on recordings that are read already. `batch` reads its own."""

    def read(motion):
        return undrift.read_recording(recording(motion, seconds))

    loaded = undrift.load_calibration(calibration())
    tumble = undrift.load_scenario(scenario_file(seconds))
    with tempfile.TemporaryDirectory() as folder:
        prepared = {
            "inspect": lambda: partial(undrift.inspect, read("tumble")),
            "fit": lambda: partial(undrift.fit, [read("tumble")], network=False),
            "apply": lambda: partial(undrift.apply, loaded, read("tumble")),
            "attitude": lambda: partial(undrift.attitude, read("tumble"), loaded),
            "evaluate": lambda: partial(undrift.evaluate, loaded, [read("tumble")]),
            "navigate": lambda: partial(undrift.fuse, read("car")),
            "allan": lambda: partial(undrift.allan, read("rest")),
            "compare": lambda: partial(undrift.compare, *[read("tumble")] * 2),
            "simulate": lambda: partial(undrift.simulate_scenario, tumble),
            "tracks": lambda: partial(
                undrift.simulate_tracks, read("tumble"), undrift.Tracking(features=10)
            ),
            "drift": lambda: partial(undrift.drift_budget, tumble, runs=1),
            "batch": lambda: partial(
                undrift.batch, recording("tumble", seconds).parent, folder, network=False, workers=0
            ),
            "export": lambda: partial(undrift.write_export, loaded, "c", f"{folder}/out"),
        }
        work, start = prepared[name](), time.process_time()
        try:
            work()
        except undrift.UndriftError:
            return math.nan
        return time.process_time() - start


def start():
    bare, ours = [], {name: [] for name in ("apply", "inspect", "attitude")}
    for _ in range(6):
        bare.append(run("-c", "import numpy, numba, polars, typer"))
        for name, costs in ours.items():
            costs.append(command(name, 1))
    for name, costs in ours.items():
        for clock in ("cpu", "wall"):
            least, theirs = (min(getattr(c, clock) for c in x) for x in (costs, bare))
            label = f"{name} on 1 s, {least:.2f} s {clock}, over a bare import"
            check(label, least / theirs, 2, "x")


def hour():
    for name, share in SHARES.items():
        sides = None, release()
        for side in sides:
            command(name, WARM_UP, side)
        rounds = [[command(name, HOUR, side).cpu for side in sides] for _ in range(3)]
        ours, before = map(statistics.median, zip(*rounds, strict=True))
        label = f"{name}, {ours:.1f} s, over the release's {before:.1f} s"
        check(label, ours / before, round(share, 2))


def every():
    print("       the command on 10 s, on an hour, and its GB; the Python call on 10 s and an hour")
    for name in COMMANDS:
        _, short, long = (command(name, seconds) for seconds in (WARM_UP, 10, HOUR))
        calls = [python_call(name, seconds) for seconds in (WARM_UP, 10, HOUR)]
        row(name, [short.cpu, long.cpu, long.gigabytes, *calls[1:]])


def tenfold():
    print("       on ten hours: the command, its GB and the Python call, each also over an hour's")
    for name in COMMANDS:
        lengths = WARM_UP, HOUR, 10 * HOUR
        _, one, ten = (
            [*command(name, seconds)[1:], python_call(name, seconds)] for seconds in lengths
        )
        row(name, [x for a, b in zip(ten, one, strict=True) for x in (a, a / b)])


def first():
    print("       the first run after an install, with nothing compiled")
    for name in ("inspect", "apply", "fit", "navigate"):
        with tempfile.TemporaryDirectory() as empty:
            row(name, [command(name, WARM_UP, {"NUMBA_CACHE_DIR": empty}).cpu])


def demo():
    command("fit", WARM_UP)
    cost = run("-m", "undrift", "demo", "-o", FOLDER / "demo")
    check(f"demo, in {cost.cpu:.0f} s of CPU, by the clock", cost.wall, 40, " s")
    command("fit", WARM_UP, release())
    before = run("-m", "undrift", "demo", "-o", FOLDER / "demo-before", environment=release())
    check(f"over the release's {before.wall:.0f} s", cost.wall / before.wall, 0.5)


if __name__ == "__main__":
    # As an install does, where Python is told to write no bytecode itself.
    compileall.compile_dir(Path(undrift.__file__).parent, quiet=1)
    main(__doc__, start, hour, every, tenfold, first, demo)
