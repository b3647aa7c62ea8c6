"""Each long-running command, stopped at random moments by each signal."""

import os
import pty
import resource
import shutil
import signal
import subprocess
import sys
import time
import tty
import zlib
from pathlib import Path

import numpy as np
import pytest

import undrift
from undrift.io.output import log_table, write_log

from makers import noisy, still, write_unit

STOPS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT]
PATIENCE = 200  # s, which allows for compiling
STREAMS = [
    "attitude - -o live.csv",
    "apply imu.json - -o live.csv",
    "attitude PORT -o live.csv",
    "apply imu.json PORT -o live.csv",
    "record PORT -o live.csv",
]
JOBS = [
    "apply imu.json long.csv -o out.csv",
    "apply imu.json long.csv -o out.parquet",
    "apply imu.json short.csv -o out.bag",
    "apply imu.json short.csv -o out --format ros2",
    "attitude long.csv -o out.csv",
    "navigate long.csv -o out.tum --estimator ins",
    "simulate rest --duration 400 -o out",
    "fit line/unit/imu.csv -o out.json --no-network",
    "batch line -o out --no-network --workers 1",
]


def start(command, folder, stdout=subprocess.DEVNULL, **options):
    def as_from_a_terminal():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for stop in STOPS:
            signal.signal(stop, signal.SIG_DFL)

    return subprocess.Popen(
        [sys.executable, "-m", "undrift", *command.split()],
        cwd=folder,
        stdout=stdout,
        stderr=subprocess.PIPE,
        preexec_fn=as_from_a_terminal,
        **options,
    )


def wait_for(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition() and process.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.001)


def stopped(process, stop):
    process.send_signal(stop)
    try:
        process.wait(20)
    finally:
        process.kill()
    return process.stderr.read().decode()


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("stop", [*STOPS, signal.SIGKILL], ids=lambda stop: stop.name)
@pytest.mark.parametrize("command", STREAMS)
def test_a_stream_keeps_every_row(command, stop, released, runs, tmp_path):
    rng = np.random.default_rng([zlib.crc32(command.encode()), stop])
    shutil.copy(released, tmp_path / "imu.json")
    lines = log_table(runs[0].imu.between(0, 3)).write_csv().encode().splitlines(keepends=True)
    seen, sent = rng.integers(40, 80), rng.integers(80, 100)
    if "PORT" in command:
        ours, theirs = pty.openpty()
        tty.setraw(theirs)
    else:
        theirs, ours = os.pipe()
    output = tmp_path / "live.csv"
    port = os.ttyname(theirs) if "PORT" in command else ""
    with start(command.replace("PORT", port), tmp_path, stdin=theirs) as process:
        for line in lines[:seen]:
            os.write(ours, line)
        try:
            wait_for(lambda: output.exists() and output.read_bytes().count(b"\n") == seen, process)
            os.write(ours, b"".join(lines[seen:sent]) + lines[sent][:-4])
            time.sleep(rng.uniform(0, 0.02))
        finally:
            err = stopped(process, stop)
    os.close(ours)
    os.close(theirs)

    t = np.loadtxt(output, delimiter=",", skiprows=1)[:, 0]
    np.testing.assert_allclose(t, runs[0].imu.t[: len(t)])
    if stop == signal.SIGKILL:
        assert seen - 1 <= len(t) < sent
    else:
        assert (len(t), process.returncode) == (sent - 1, 0), err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["imu.json", "live.csv"]


@pytest.fixture(scope="module")
def inputs(released, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    shutil.copy(released, folder / "imu.json")
    model, log = undrift.load_calibration(released).model, still(1500, temp=lambda t: 25 + 0 * t)
    log = noisy(log.with_samples(model.distorted(log.t, log.samples, log.temp)))
    write_log(folder / "long.csv", log)
    write_log(folder / "short.csv", log.between(0, 60))
    write_unit(folder / "line/unit", 0)
    (folder / "notes.txt").write_text("not undrift's")
    return folder


@pytest.mark.parametrize("command", JOBS)
def test_a_job_leaves_whole_files_or_none(command, inputs, tmp_path):
    rng = np.random.default_rng(zlib.crc32(command.encode()))
    before = files(inputs)

    def is_writing(folder):
        return any(x.endswith(".tmp") for _, *both in os.walk(folder) for x in both[0] + both[1])

    shutil.copytree(inputs, finished := tmp_path / "finished")
    began = time.monotonic()
    with start(command, finished) as process:
        assert process.wait() == 0, process.stderr.read()
    duration, whole = min(time.monotonic() - began, 3), files(finished)

    # Over the jobs, each signal comes at each kind of moment.
    for n, stop in enumerate(rng.permutation(STOPS)[:3].tolist()):
        # Every other run replaces an earlier output. All but the last are stopped as they write.
        again = n % 2 and not command.startswith("batch")
        shutil.copytree(finished if again else inputs, folder := tmp_path / str(n))
        with start(command, folder) as process:
            if n < 2:
                wait_for(lambda folder=folder: is_writing(folder), process)
            time.sleep(rng.uniform(0, 0.01) if n < 2 else rng.uniform(0.3, duration))
            err = stopped(process, stop)
        assert "Traceback" not in err
        assert "overwritten" not in err
        left = files(folder)
        assert (whole if again else before).keys() <= left.keys()
        assert not is_writing(folder)
        assert [name for name in left if left[name] != whole.get(name)] == []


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
        process = start("attitude - -o -", tmp_path, stdin=stdin, stdout=theirs)
    with process:
        assert os.read(ours, 2) == b"t,"
        process.send_signal(signal.SIGTERM)
        time.sleep(1.2)
        assert "Traceback" not in stopped(process, signal.SIGTERM)
    assert process.returncode == 128 + signal.SIGTERM
    os.close(ours)
    os.close(theirs)
