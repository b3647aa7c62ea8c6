"""Print figures beside their targets."""

import subprocess
import sys
import time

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


def run(*arguments):
    """Seconds and peak gigabytes of a Python process."""
    # Through a small parent, since a child's peak starts at its parent's size.
    meter = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    kilobytes = subprocess.check_output([sys.executable, "-c", meter, sys.executable, *arguments])
    return time.perf_counter() - start, int(kilobytes) * 1024 / 1e9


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
