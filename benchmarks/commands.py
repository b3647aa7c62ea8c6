"""Time the commands and their Python calls, beside a bare import and a bare read in the same run.

    python benchmarks/commands.py [start] [every] [tenfold] [first] [demo]

Times are CPU seconds of a whole process, on simulated logs at 200 Hz; `nan` is a refusal, as of a
log that is too short. `record` is left out, since its port sets its pace. `tenfold` needs 8 GB of
memory and as much of disk. Exits with 1 if a target is missed.
"""

import atexit
import compileall
import math
import shutil
import tempfile
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import undrift
from undrift.io.output import write_recording

from harness import check, main, row, run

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
LONG = "inspect", "fit", "apply", "attitude", "evaluate", "navigate", "allan"


def scenario_file(seconds):
    path = FOLDER / f"{seconds}.toml"
    path.write_text(
        f'sensor = "consumer"\nrate = "200 Hz"\nduration = "{seconds} s"\nmotion.kind = "tumble"\n'
    )
    return path


@cache
def recording(motion, seconds, reference=True):
    """Alone in its folder, as the one unit of a `batch`."""
    (path := FOLDER / f"{motion}-{seconds}-{reference}" / "unit").mkdir(parents=True, exist_ok=True)
    scenario = undrift.load_scenario(motion).but(rate=200.0, duration=float(seconds), unit=7)
    whole = undrift.simulate_scenario(scenario, 11).recording
    write_recording(path, whole if reference else replace(whole, reference=None))
    return path


@cache
def calibration():
    path = FOLDER / "imu.json"
    words = ["fit", recording("tumble", WARM_UP), "-o", path, "--no-network"]
    run("-m", "undrift", *words)
    return path


def command(name, seconds, environment=None, reference=True):
    motions = [m for m in ("tumble", "car", "rest") if f"{{{m}}}" in COMMANDS[name]]
    with tempfile.TemporaryDirectory() as folder:
        words = COMMANDS[name].format(
            calibration=calibration(),
            out=f"{folder}/out",
            scenario=scenario_file(seconds),
            **{motion: recording(motion, seconds, reference) for motion in motions},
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


def bare_read(seconds):
    files = [str(path) for path in recording("tumble", seconds).glob("*.csv")]
    return run("-c", f"import polars; tables = [polars.read_csv(file) for file in {files}]")


def every():
    print("       the command on 10 s; on an hour, over a bare read, its GB, and the Python call")
    for name in COMMANDS:
        _, short, long = (command(name, seconds) for seconds in (WARM_UP, 10, HOUR))
        _, call = (python_call(name, seconds) for seconds in (WARM_UP, HOUR))
        row(name, [short.cpu, long.cpu, long.cpu / bare_read(HOUR).cpu, long.gigabytes, call])


def tenfold():
    for reference in (True, False):
        print(f"       ten hours, with{'' if reference else 'out'} a reference for every sample")
        for name in LONG:
            _, cost = (command(name, s, reference=reference) for s in (WARM_UP, 10 * HOUR))
            check(f"{name}, in {cost.cpu:.0f} s", cost.gigabytes, 2, " GB")


def first():
    print("       the first run after an install, with nothing compiled")
    for name, limit in ("attitude", 8), ("navigate", 15):
        command(name, WARM_UP)
        with tempfile.TemporaryDirectory() as empty:
            cold = command(name, WARM_UP, {"NUMBA_CACHE_DIR": empty})
        check(f"{name}, compiling", cold.cpu - command(name, WARM_UP).cpu, limit, " s")


def demo():
    command("fit", WARM_UP)
    cost = run("-m", "undrift", "demo", "-o", FOLDER / "demo")
    check(f"demo, in {cost.cpu:.0f} s of CPU, by the clock", cost.wall, 40, " s")


if __name__ == "__main__":
    # As an install does, where Python is told to write no bytecode itself.
    compileall.compile_dir(Path(undrift.__file__).parent, quiet=1)
    main(__doc__, start, every, tenfold, first, demo)
