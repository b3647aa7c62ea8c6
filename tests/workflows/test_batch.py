import csv
import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
from distributed import Client

import undrift
from undrift.core.model.calibration import Estimate
from undrift.metrics.line import judge
from undrift.parallel.jobs import KILLED, run_all

from fragile import fragile
from makers import write_unit


@pytest.fixture
def line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for n in range(4):
        write_unit(Path("line", f"unit-{n}"), n)
    return Path("line")


def summary():
    with Path("out/summary.csv").open(encoding="utf-8") as file:
        return {row["unit"]: row for row in csv.DictReader(file)}


def to_ten_digits(calibration):
    return json.loads(calibration.model_dump_json(), parse_float=lambda x: f"{float(x):.9e}")


def test_a_bad_unit_loses_nothing_and_a_rerun_does_what_is_missing(cli, line):
    (line / "=1+1<b>").mkdir()
    (line / "=1+1<b>/log.csv").write_text("not a log")
    (line / "empty").mkdir()
    write_unit(line / "tilted", 9, gyro_bias=0.2)
    Path("limits.toml").write_text('gyro_bias = "8 deg/s"\n"Accel Scale z" = ["-9 %", "9 %"]')
    out, _, status = cli("batch", line, "-o", "out", "--no-network", "--limits", "limits.toml")
    assert status == 3
    assert "Of 7 units: 4 pass, 1 fail, 2 could not be fitted" in out
    rows = summary()
    assert re.fullmatch(
        r"gyro bias x is 0.(19|20)\d rad/s, outside -0.14 to 0.14", rows["tilted"]["reasons"]
    )
    assert rows["'=1+1<b>"]["verdict"] == rows["empty"]["verdict"] == "error"
    assert str(line.absolute()) not in Path("out/summary.csv").read_text(encoding="utf-8")
    assert "=1+1&lt;b&gt;" in Path("out/summary.html").read_text(encoding="utf-8")
    alone = undrift.fit(undrift.read_recordings([line / "unit-1/imu.csv"]), network=False)
    stored, scores = undrift.load_calibration("out/unit-1.json"), {"trials", "validation"}
    assert stored.model_dump(exclude=scores) == alone.model_dump(exclude=scores)
    # NumPy's vector and scalar loops may differ in the last bit of an angle.
    assert to_ten_digits(stored) == to_ten_digits(alone)
    assert float(rows["unit-1"]["gyro bias y [rad/s]"]) == pytest.approx(alone.model.gyro_bias[1])

    def rerun():
        return undrift.batch(line, "out", network=False, workers=0).fitted

    assert rerun() == 1  # the one with a bad log
    Path("out/unit-0.json").unlink()
    Path("out/unit-1.json").write_text("{")
    (line / "unit-2/imu.csv").write_text("cut")
    assert rerun() == 4
    assert [row["verdict"] for row in summary().values()][3:] == ["pass", "pass", "error", "pass"]
    assert not Path("out/unit-2.json").exists() and not Path("out/unit-2.bin").exists()
    assert not cli("export", "out/unit-3.json", "--to", "blob", "-o", "alone.bin")[2]
    assert Path("alone.bin").read_bytes() == Path("out/unit-3.bin").read_bytes()


def test_a_units_log_may_be_in_a_general_container(line):
    table = pl.read_csv(line / "unit-0/imu.csv")
    (line / "unit-0/imu.csv").unlink()
    table.write_ndjson(line / "unit-0/imu.jsonl")
    (line / "unit-1/details.json").write_text('{"serial": 1}')
    found = undrift.batch(line, "out", network=False, workers=0)
    assert [unit.verdict for unit in found.units] == ["pass"] * 4


def test_a_killed_process_loses_no_other_job(tmp_path):
    found = dict(run_all(fragile, [1, tmp_path / "once", "always", 0, 4], 2, None))
    assert [found[k] for k in (0, 1, 4)] == [1, "done", 0.25]
    assert str(found[2]) == KILLED
    assert "ZeroDivisionError" in str(found[3])


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, each a process of its own, on loopback."""
    dask, file = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    local += ["--scheduler-file", file]
    worker = [
        *dask,
        "worker",
        *local,
        "--no-nanny",
        "--nthreads",
        "1",
        "--local-directory",
        tmp_path,
    ]
    commands = [[*dask, "scheduler", *local, "--port", "0"], worker, worker]
    processes = [psutil.Popen(c, stderr=subprocess.DEVNULL) for c in commands]
    try:
        with Client(scheduler_file=file, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield client
    finally:
        for process in processes:
            if process.poll() is None:
                process.kill()
            process.wait()


def test_a_cluster_outlives_one_worker_and_stops_without_any(line, cluster, monkeypatch):
    pids, killed = cluster.run(os.getpid), []

    def kill_a_busy_worker(task, done, total):
        if task == "Fitting" and not killed:
            busy = next(worker for worker, jobs in cluster.processing().items() if jobs)
            os.kill(pids[busy], signal.SIGKILL)
            killed.append(busy)

    for n in range(4, 8):
        write_unit(line / f"unit-{n}", n)
    address = cluster.scheduler.address
    found = undrift.batch(
        line, "out", network=False, scheduler=address, progress=kill_a_busy_worker
    )
    assert [unit.verdict for unit in found.units] == ["pass"] * 8
    assert set(cluster.run(os.getpid)) == set(pids) - set(killed) != set(pids)

    scenario = undrift.load_scenario("circle", duration=5)
    here, there = (undrift.drift_budget(scenario, 3, scheduler=s) for s in (None, address))
    np.testing.assert_allclose(there.raw.position_m, here.raw.position_m)

    def kill_the_last_worker(task, done, total):
        if task == "Fitting" and done == 1:
            os.kill(*cluster.run(os.getpid).values(), signal.SIGKILL)

    monkeypatch.setattr("undrift.parallel.jobs.WITHOUT_WORKERS", 0.5)
    with pytest.raises(undrift.UndriftError, match="has no workers"):
        undrift.batch(
            line, "again", network=False, scheduler=address, progress=kill_the_last_worker
        )
    assert undrift.batch(line, "again", network=False, workers=0).fitted < 8


def test_outliers_are_found_and_a_normal_line_has_none():
    values = np.random.default_rng(0).normal(size=(300, 20))
    values[7, 3] = 8

    def unit(row):
        return {
            f"p{k}": Estimate(group="p", axis="x", unit="1", value=x, sigma=0.01)
            for k, x in enumerate(row)
        }

    found = judge({str(n): unit(row) for n, row in enumerate(values)}, {"absent": (0, 1)}, 0)
    assert {u.name: u.outlying for u in found.units if u.outlying} == {"7": ("p3",)}
    assert found.spreads[0].deviation == pytest.approx(values[:, 0].std(ddof=1))
    assert {u.reasons for u in found.units} == {("absent was not measured",)}


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ('gyro_colour = "1 %"', "unknown key"),
        ("gyro_bias = 2", "number and its unit"),
        ('gyro_bias = "2 g"', "wrong kind of unit"),
        ('accel_scale = ["1 %", "-1 %"]', "least must be below"),
        ("", "no limits"),
    ],
)
def test_bad_limits_are_refused_before_any_work(cli, line, limits, cause):
    Path("limits.toml").write_text(limits)
    assert cause in cli("batch", line, "-o", "out", "--limits", "limits.toml")[2]
    assert not Path("out").exists()


def test_a_scheduler_that_does_not_answer_is_named(cli, line, monkeypatch):
    monkeypatch.setattr("undrift.parallel.jobs.CONNECTING", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert (
            "no Dask scheduler answers"
            in cli("batch", line, "-o", "out", "--scheduler", address)[2]
        )
