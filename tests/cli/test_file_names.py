"""A name may hold any character, and one from an old archive need not be UTF-8."""

import os
from pathlib import Path

import pytest

import undrift
from undrift.io.output import write_log

from flight_logs import write_dataflash, write_topics, write_ulog
from makers import write_unit

ODD = os.fsdecode(b"caf\xe9")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / ODD).mkdir()
    monkeypatch.chdir(tmp_path / ODD)


def test_fit_and_batch(cli):
    write_unit(unit := Path("line", ODD), 0)
    log = (unit / "imu.csv").rename(unit / f"{ODD}.csv")
    assert not cli("fit", log, "-o", f"{ODD}.json", "--no-network")[2]
    assert undrift.load_calibration(f"{ODD}.json").sources[0].name == "caf\ufffd.csv"
    assert not cli("export", f"{ODD}.json", "--to", "px4", "-o", f"{ODD}.params")[2]
    line = undrift.batch("line", "out", network=False, workers=0)
    assert [unit.verdict for unit in line.units] == ["pass"]
    assert not cli("batch", "line", "-o", "out", "--no-network")[2]
    assert Path("out", f"{ODD}.json").exists()


@pytest.mark.parametrize("name", [ODD, "run #2", "a%20b", "why?x=1&", "[*]{0}", "'a': \"b\"\n\\"])
@pytest.mark.parametrize("ending", [".csv", ".parquet", ".bag", ".mcap", ".db3", ""])
def test_apply(cli, released, runs, name, ending, tmp_path):
    (folder := tmp_path / "in" / name).mkdir(parents=True)
    write_log(raw := folder / f"{name}.raw", log := runs[0].imu.between(0, 3))
    output, flags = folder / (name + ending), ["--format", "ros2"] * (not ending)
    for _ in range(2):
        assert not cli("apply", released, raw, "-o", output, *flags)[2]
    assert len(undrift.read_recording(output).imu.t) == len(log.t)
    assert {*folder.parent.iterdir(), *folder.iterdir()} == {folder, raw, output}


def test_flight_logs(runs):
    log = runs[0].imu.between(0, 3)
    write_dataflash(Path(f"{ODD}.bin"), log)
    write_ulog(Path(f"{ODD}.ulg"), log)
    write_topics(Path("bag"), {"/imu": ("Imu", log.t, log.samples)})
    for name in (f"{ODD}.bin", f"{ODD}.ulg"):
        assert len(undrift.read_recording(name).imu.t) == len(log.t)
    assert len(undrift.read_recording(Path("bag").rename(ODD)).imu.t) == len(log.t)
