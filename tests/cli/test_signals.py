"""Each long-running command, stopped at random moments by each signal."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import time
import tty
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from warm import PATIENCE, Launcher

import undrift
from undrift.io.output import log_table, write_log, write_recording

from makers import noisy, still, write_unit

STOPS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT]
STREAMS = [
    "attitude - -o live.csv",
    "apply imu.json - -o live.csv",
    "attitude PORT -o live.csv",
    "apply imu.json PORT -o live.csv",
    "record PORT -o live.csv",
]
JOBS = [
    "apply imu.json rest.csv -o out.csv",
    "apply imu.json rest.csv -o out.parquet",
    "apply imu.json rest.csv -o out.bag",
    "apply imu.json rest.csv -o out --format ros2",
    "attitude rest.csv -o out.csv",
    "navigate rest.csv -o out.tum --estimator ins",
    "simulate rest --duration 60 -o out",
    "fit line/unit/imu.csv -o out.json --no-network",
    "batch line -o out --no-network --workers 1",
    "drift rest --duration 5 --runs 2 --report out.html",
    "allan rest.csv -o out.yaml",
    "tracks flight --simulate -o out.csv",
    "evaluate imu.json rest.csv --report out.html",
    "inspect rest.csv --report out.html",
    "compare flight flight",
    "export imu.json --to c -o out",
    "export imu.json --to onnx -o out.onnx",
]
LONG_JOBS = {"demo -o out": 12, "fit flight -o out.json": 5}
"""They are never run to their end, so each has the count of changes at which it is stopped."""


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    yield (launcher := Launcher(tmp_path_factory.mktemp("launcher")))
    launcher.close()


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("stop", [*STOPS, signal.SIGKILL], ids=lambda stop: stop.name)
@pytest.mark.parametrize("command", STREAMS)
def test_a_stream_keeps_every_row(command, stop, process, released, runs, tmp_path):
    rng = np.random.default_rng([zlib.crc32(command.encode()), stop])
    shutil.copy(released, tmp_path / "imu.json")
    lines = log_table(runs[0].imu.between(0, 3)).write_csv().encode().splitlines(keepends=True)
    seen, sent = rng.integers(40, 80), rng.integers(80, 100)
    if "PORT" in command:
        ours, theirs = pty.openpty()
        tty.setraw(theirs)
        process.start(command.replace("PORT", os.ttyname(theirs)), tmp_path)
    else:
        os.mkfifo(pipe := tmp_path / "pipe")
        ours, theirs = os.open(pipe, os.O_RDWR), os.open(pipe, os.O_RDONLY)
        process.start(command, tmp_path, pipe)
    output, deadline = tmp_path / "live.csv", time.monotonic() + PATIENCE
    try:
        for line in lines[:seen]:
            os.write(ours, line)
        while not (output.exists() and output.read_bytes().count(b"\n") == seen):
            assert time.monotonic() < deadline
            assert not process.has_ended(0.005)
        os.write(ours, b"".join(lines[seen:sent]) + lines[sent][:-4])
        time.sleep(rng.uniform(0, 0.02))
    finally:
        err = process.finish(stop, 20)
        os.close(ours)
        os.close(theirs)

    t = np.loadtxt(output, delimiter=",", skiprows=1)[:, 0]
    np.testing.assert_allclose(t, runs[0].imu.t[: len(t)])
    if stop == signal.SIGKILL:
        assert seen - 1 <= len(t) < sent
    else:
        assert (len(t), process.returncode) == (sent - 1, 0), err
    assert {path.name for path in tmp_path.iterdir()} - {"pipe"} == {"imu.json", "live.csv"}


@pytest.fixture(scope="module")
def inputs(released, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    shutil.copy(released, folder / "imu.json")
    model, log = undrift.load_calibration(released).model, still(60, temp=lambda t: 25 + 0 * t)
    log = noisy(log.with_samples(model.distorted(log.t, log.samples, log.temp)))
    write_log(folder / "rest.csv", log)
    flight = undrift.simulate_scenario(
        undrift.load_scenario("drone", duration=45).but(rate=50.0), 0
    )
    write_recording(folder / "flight", replace(flight.recording, tracks=None))
    write_unit(folder / "line/unit", 0)
    (folder / "notes.txt").write_text("not undrift's")
    return folder


def stopped(process, command, folder, stop, changes=0, seconds=PATIENCE):
    """The files that are left, if it is stopped after so many changes to them, or seconds."""
    process.start(command, folder, stop_at=(stop, int(changes)))
    if changes:
        err = process.finish()
        assert process.returncode in (
            (-stop, 128 + stop) if process.changes >= changes else (0,)
        ), err
    else:
        process.has_ended(seconds)
        err = process.finish(stop, 20)
    assert "Traceback" not in err
    assert "error" not in err
    assert not list(folder.rglob("*.tmp"))
    return files(folder)


@pytest.mark.parametrize("command", JOBS)
def test_a_job_leaves_whole_files_or_none(command, process, inputs, tmp_path):
    rng = np.random.default_rng(zlib.crc32(command.encode()))
    shutil.copytree(inputs, finished := tmp_path / "finished")
    began = time.monotonic()
    process.start(command, finished)
    err = process.finish()
    assert process.returncode == 0, err
    duration, changes, whole = min(time.monotonic() - began, 1), process.changes, files(finished)

    # Over the jobs, each signal comes at each kind of moment.
    kinds = range(3) if command.startswith("apply") else (rng.integers(2), 2)
    for n, stop in zip(kinds, rng.permutation(STOPS).tolist(), strict=False):
        # As it writes; as it replaces an earlier output; and at any time.
        earlier = finished if n == 1 and not command.startswith("batch") else inputs
        shutil.copytree(earlier, folder := tmp_path / str(n))
        moment = rng.integers(1, changes + 1) if changes and n < 2 else 0
        left = stopped(process, command, folder, stop, moment, rng.uniform(0.02, duration))
        assert files(earlier).keys() <= left.keys()
        assert [name for name in left if left[name] != whole.get(name)] == []


@pytest.mark.parametrize("command", LONG_JOBS)
def test_a_long_job_leaves_whole_files_or_none(command, process, inputs, tmp_path):
    rng, before = np.random.default_rng(zlib.crc32(command.encode())), files(inputs)
    shutil.copytree(inputs, folder := tmp_path / "run")
    left = stopped(process, command, folder, int(rng.choice(STOPS)), LONG_JOBS[command])
    assert before.items() < left.items()
    for name in left.keys() - before.keys():
        if name.suffix == ".resume":
            assert zipfile.ZipFile(folder / name).testzip() is None
        elif name.suffix in (".csv", ".tum"):
            last = left[name].splitlines(keepends=True)[-1]
            assert last.endswith(b"\n")
            assert float(last.replace(b",", b" ").split()[0]) > 899


def test_a_streams_rows_survive_a_refusal_and_an_earlier_output_survives_no_rows(
    cli, runs, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    text = log_table(runs[0].imu.between(0, 2)).write_csv()
    for sent, cause in ((text + "9" * 3_000_000, "longer than the limit"), ("", "empty")):
        Path("sent").write_text(sent)
        with Path("sent").open() as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            assert cause in cli("attitude", "-", "-o", "live.csv")[2]
        assert Path("live.csv").read_text().count("\n") == 101


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_second_signal_ends_a_stream_whose_output_is_not_read(
    runs, tmp_path, monkeypatch, unbuffered
):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    write_log(tmp_path / "a.csv", runs[0].imu)
    ours, theirs = os.pipe()
    with (tmp_path / "a.csv").open() as stdin:
        command = [sys.executable, "-m", "undrift", "attitude", "-", "-o", "-"]
        process = subprocess.Popen(command, stdin=stdin, stdout=theirs, stderr=subprocess.PIPE)
    with process:
        assert os.read(ours, 2) == b"t,"
        process.send_signal(signal.SIGTERM)
        time.sleep(1.2)
        process.send_signal(signal.SIGTERM)
        try:
            assert b"Traceback" not in process.communicate(timeout=20)[1]
        finally:
            process.kill()
    assert process.returncode == 128 + signal.SIGTERM
    os.close(ours)
    os.close(theirs)
