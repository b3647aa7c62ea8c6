"""Measure reading against each library's bare read, and `allan` and `inspect` on long logs.

    python benchmarks/reading.py [large_csv] [formats] [long_logs]

Each figure is CPU time in a new process, after its imports. SHARE=0.1 makes the logs a tenth as
long; the targets for memory are for whole ones.
Exits with 1 if a target is missed.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import polars as pl
from scipy.io import savemat

import undrift
from undrift.io.output import log_table

from harness import check, main

SHARE = float(os.environ.get("SHARE", 1))
CLOCKS = {
    "seconds": ("s", 0.005, 0),
    "Unix seconds": ("s", 0.005, 1.7e9),
    "nanoseconds": ("ns", 5_000_000, 14 * 10**17),
}

# Imports and compiled loops are loaded on a small file first.
METER = """
import re, sys, time, h5py, numpy as np, polars as pl, scipy.io, undrift
options = undrift.ReadOptions(gyro_unit="rad/s")
read = lambda path: undrift.read_recording(path, options)
work = eval("lambda path: " + sys.argv[1])
work(sys.argv[2])
start = time.process_time()
work(sys.argv[3])
peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(time.process_time() - start, 1024 * int(peak))
"""
OURS, POLARS = "read(path)", "pl.read_csv(path)"


def at_rest(rows, clock="seconds"):
    rows, (unit, step, start), rng = round(rows * SHARE), CLOCKS[clock], np.random.default_rng(0)
    columns = {f"t [{unit}]": start + step * np.arange(rows)}
    columns |= {f"g{a} [rad/s]": rng.normal(0, 0.002, rows) for a in "xyz"}
    columns |= {f"a{a} [m/s2]": rng.normal(9.8 * (a == "z"), 0.02, rows) for a in "xyz"}
    return pl.DataFrame(columns)


def costs(table, write, *expressions, repeats=3):
    """For each expression, the median seconds and peak bytes on the file that is written."""
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder) / "small", Path(folder) / "large"
        for path, rows in ((small, table.head(20_000)), (large, table)):
            with path.open("w+b") as file:
                write(rows, file)
        runs = [
            [
                subprocess.check_output([sys.executable, "-c", METER, x, small, large]).split()
                for x in expressions
            ]
            for _ in range(repeats)
        ]
        return large.stat().st_size, np.median(np.array(runs).astype(float), axis=0)


def csv(table, file):
    table.write_csv(file, float_precision=7)


def large_csv():
    for clock in CLOCKS:
        table = at_rest(13_000_000, clock)
        size, ((ours, memory), (bare, _)) = costs(table, csv, OURS, POLARS)
        check(
            f"{clock}, {size / 1e9:.2f} GB in {ours:.1f} s, against Polars", ours / bare, 1.5, "x"
        )
        check(
            "  the process's memory, against the arrays'", memory / table.estimated_size(), 3, "x"
        )


def _arrays(table):
    x = table.to_numpy(order="c")
    return {"t": x[:, 0], "gyro": x[:, 1:4], "accel": x[:, 4:]}


def _hdf5(table, file, **options):
    with h5py.File(file, "w") as hdf5:
        for name, x in _arrays(table).items():
            hdf5.create_dataset(name, data=x, **options)


def _short_names(table):
    return table.rename(lambda name: name.split()[0]).with_columns(pl.all().round(6))


def _labelled(table, file):
    table = _short_names(table)
    line = pl.format(" | ".join(f"{name} = {{}}" for name in table.columns), *table.columns)
    table.select(line).write_csv(file, include_header=False)


def _npy(table, file):
    np.save(file, _short_names(table).to_numpy(structured=True))


NPZ, MAT = "dict(np.load(path))", "scipy.io.loadmat(path)"
HDF5 = "[x[()] for x in h5py.File(path).values()]"
FORMATS = {
    "JSON Lines": (lambda x, f: _short_names(x).write_ndjson(f), "pl.read_ndjson(path)"),
    "labelled lines": (
        _labelled,
        "np.array(re.findall(rb'= (\\S+)', open(path, 'rb').read()), float)",
    ),
    ".npy": (_npy, "np.load(path)"),
    ".npz": (lambda x, f: np.savez(f, **_arrays(x)), NPZ),
    ".npz, compressed": (lambda x, f: np.savez_compressed(f, **_arrays(x)), NPZ),
    "MATLAB": (lambda x, f: savemat(f, _arrays(x)), MAT),
    "MATLAB, compressed": (lambda x, f: savemat(f, _arrays(x), do_compression=True), MAT),
    "HDF5": (_hdf5, HDF5),
    "HDF5, compressed": (lambda x, f: _hdf5(x, f, compression="gzip"), HDF5),
}


def formats():
    table = at_rest(10_000_000)
    for name, (write, bare) in FORMATS.items():
        size, ((ours, _), (theirs, _)) = costs(table, write, OURS, bare, repeats=1)
        check(f"{name}, {size / 1e6:.0f} MB in {ours:.2f} s", ours / theirs, 2, "x")


def long_logs():
    table, allan = at_rest(24 * 3600 * 200), "undrift.allan(read(path))"
    _, ((ours, memory), (bare, _)) = costs(table, csv, allan, POLARS, repeats=1)
    check(f"allan on a day at 200 Hz in {ours:.1f} s, against Polars", ours / bare, 6, "x")
    check("  its memory", memory / 1e9, 1.5, " GB")
    for name in ("rest", "tumble"):
        scenario = undrift.load_scenario(name, "consumer", 3600).but(rate=200.0)
        table = log_table(undrift.simulate_scenario(scenario, 0).recording.imu)
        _, [(ours, _)] = costs(table, csv, "undrift.inspect(read(path))", repeats=1)
        check(f"inspect on an hour at 200 Hz: {name}", ours, 3, " s")


if __name__ == "__main__":
    main(__doc__, large_csv, formats, long_logs)
