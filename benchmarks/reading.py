"""Measure reading a 1 GB CSV against a bare Polars call, each in a new process.

    python benchmarks/reading.py

Exits with 1 if a target is missed.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from harness import check, main

ROWS = 13_000_000
CLOCKS = {
    "seconds": ("s", 0.005, 0),
    "Unix seconds": ("s", 0.005, 1.7e9),
    "nanoseconds": ("ns", 5_000_000, 14 * 10**17),
}

# Imports and compiled loops are loaded on a small file first.
METER = """
import sys, time, polars, undrift
def peak():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
read = {"ours": undrift.read_recording, "bare": polars.read_csv}[sys.argv[1]]
read(sys.argv[2])
start = time.perf_counter()
read(sys.argv[3])
print(time.perf_counter() - start, peak())
"""


def large_csv():
    rng = np.random.default_rng(0)
    samples = {f"g{a} [rad/s]": rng.normal(0, 0.01, ROWS) for a in "xyz"}
    samples |= {f"a{a} [m/s2]": rng.normal(9.8 * (a == "z"), 0.05, ROWS) for a in "xyz"}
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder) / "small.csv", Path(folder) / "large.csv"
        for name, (unit, step, start) in CLOCKS.items():
            table = pl.DataFrame({f"t [{unit}]": start + step * np.arange(ROWS), **samples})
            table.head(5000).write_csv(small, float_precision=7)
            table.write_csv(large, float_precision=7)
            costs = [
                [
                    subprocess.check_output(
                        [sys.executable, "-c", METER, who, small, large]
                    ).split()
                    for who in ("ours", "bare")
                ]
                for _ in range(5)
            ]
            (ours, memory), (bare, _) = np.median(np.array(costs).astype(float), axis=0)
            check(
                f"{name}, {large.stat().st_size / 1e9:.2f} GB in {ours:.1f} s, against Polars",
                ours / bare,
                1.5,
                "x",
            )
            check(
                "  the whole process's memory, against the arrays'", memory / (ROWS * 7 * 8), 3, "x"
            )


if __name__ == "__main__":
    main(__doc__, large_csv)
