"""Print figures beside their targets."""

import math
import os
import subprocess
import sys
import time
from typing import NamedTuple

missed = []


def check(name, value, limit, unit="", at_least=False):
    met = value >= limit if at_least else value <= limit
    target = f"{'≥' if at_least else '≤'} {limit:g}{unit}"
    print(
        f"{'met   ' if met else 'MISSED'} {name}: {value:.3g}{unit} (target {target})", flush=True
    )
    if not met:
        missed.append(name)


def row(name, values):
    print(f"       {name:<44}" + "".join(f"{v:10.3f}" for v in values), flush=True)


class Cost(NamedTuple):
    wall: float
    cpu: float
    gigabytes: float
    """At the peak."""


# Through a small parent, since a child's peak starts at its parent's size.
_METER = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss, status)
"""


def run(*arguments, environment=None):
    """The cost of a Python process; NaN if it is undrift, and refuses."""
    start, command = time.perf_counter(), [sys.executable, "-c", _METER, sys.executable, *arguments]
    env = os.environ | (environment or {})
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    cpu, kilobytes, status = map(float, done.stdout.split())
    if status < 0 or "Traceback" in done.stderr:
        sys.exit(f"{arguments} crashed: {done.stderr}")
    if status:
        return Cost(math.nan, math.nan, math.nan)
    return Cost(time.perf_counter() - start, cpu, kilobytes * 1024 / 1e9)


def best_time(work, repeats=3):
    """The least of several timings, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def main(usage, *parts):
    """Run the parts named on the command line, or all. Exits with 1 if a target is missed."""
    by_name = {part.__name__: part for part in parts}
    if not set(sys.argv[1:]) <= set(by_name):
        sys.exit(usage)
    for name in sys.argv[1:] or by_name:
        print(f"\n{name}", flush=True)
        by_name[name]()
    sys.exit(bool(missed))
