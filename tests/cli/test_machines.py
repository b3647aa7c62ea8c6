"""Full disks, read-only homes and Windows."""

import gzip
import io
import json
import os
import resource
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest

import undrift
from undrift.io.live.port import is_live
from undrift.io.output import write_log
from undrift.parallel import jobs

from makers import noisy, still


@pytest.fixture(autouse=True)
def folder(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_log(Path("a.csv"), runs[0].imu.between(0, 60))


def run(command, room=resource.RLIM_INFINITY, **options):
    """No file can grow beyond `room` bytes."""
    return subprocess.run(
        [sys.executable, "-m", "undrift", *command.split()],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        **options,
    )


def assert_one_error(done, subject):
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith(f"error: {subject}: ")


@pytest.mark.parametrize("name", ["o.csv", "o.parquet", "o.bag", "o.mcap", "o.db3"])
def test_a_full_disk_is_named_and_leaves_no_file(released, name):
    assert_one_error(run(f"apply {released} a.csv -o {name}", 50_000), name)
    assert os.listdir() == ["a.csv"]  # noqa: PTH208


def test_a_full_disk_leaves_a_stream_its_whole_rows():
    done = run("attitude - -o o.csv", 100_000, input=Path("a.csv").read_text())
    assert_one_error(done, "o.csv")
    assert len(np.loadtxt("o.csv", delimiter=",", skiprows=1)) > 100


@pytest.mark.parametrize(
    "command", ["attitude a.csv -o -", "inspect a.csv", "inspect a.csv --json"]
)
def test_a_full_stdout_is_named(command):
    with Path("/dev/full").open("w") as full:
        assert_one_error(run(command, stdout=full), "stdout")


def test_a_gzip_that_unpacks_past_the_limit_is_refused_early():
    member = gzip.compress(b"0.01,0.02,0.03,0.1,0.2,9.8\n" * 400_000)
    Path("bomb.gz").write_bytes(gzip.compress(b"gx,gy,gz,ax,ay,az\n") + member * 800)
    chunks = []
    with pytest.raises(undrift.UndriftError, match="limit of 4 GiB"):
        undrift.read_recording(
            "bomb.gz", undrift.ReadOptions(rate=50), progress=lambda *x: chunks.append(x)
        )
    assert len(chunks) < 16  # of 8 MiB


def test_windows_ports():
    class Name(PureWindowsPath):
        is_char_device = staticmethod(lambda: False)

    assert all(is_live(Name(name)) for name in ("COM3", "com3:", r"\\.\COM10"))
    assert not is_live(Name("COM3.csv"))


def test_windows_gets_no_more_workers_than_it_can_wait_for(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(jobs, "_locally", lambda calls, workers: workers)
    assert jobs.run_all(abs, [1], 128, None) == 61


def test_a_console_that_lacks_a_symbol_gets_it_spelled_out(cli, monkeypatch):
    def printed(*arguments):
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
        assert not cli(*arguments)[2]
        sys.stdout.flush()
        return sys.stdout.buffer.getvalue().decode("cp1252")

    write_log(Path(name := "\N{ROCKET}.csv"), noisy(still(120)))
    assert "rad/s/sqrt Hz" in " ".join(printed("allan", name).split())
    assert json.loads(printed("inspect", name, "--json"))["name"] == name
