import json
import re
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import undrift
from undrift.io.output import write_log, write_recording

from makers import noisy, still


@pytest.fixture
def folder(runs, released, tmp_path, monkeypatch):
    """The working folder, with recordings good and bad."""
    monkeypatch.chdir(tmp_path)
    for run in runs[:3]:
        write_recording(Path(run.name), run)
    write_recording(
        Path("apart"), replace(runs[0], reference=replace(runs[0].reference, epoch_ns=10**12))
    )
    write_log(Path("short.csv"), runs[0].imu.between(0, 4))
    write_log(Path("moving.csv"), runs[0].imu.between(10, 80))
    write_log(Path("glimpse.csv"), runs[0].imu.between(10, 18))
    write_log(Path("cold.csv"), noisy(still()))
    Path("bare.csv").write_text(re.sub(r" \[.*?\]", "", Path("cold.csv").read_text()))
    Path("empty.csv").touch()
    Path("imu.json").write_text(released.read_text())
    Path("cut.json").write_text(released.read_text()[:5000])
    Path("newer.json").write_text(released.read_text().replace('"version": 1', '"version": 9'))
    return tmp_path


def test_fit_apply_evaluate(cli, folder, runs):
    out, err, refusal = cli(
        "fit", "run-0", "run-1", "-o", "new.json", "--no-network", "--report", "r.html"
    )
    assert not refusal
    assert "On recordings left out of the fit, the attitude's tilt error falls" in out
    assert "attitude drift over 120 s falls" in " ".join(out.split())
    assert "run-1: clock offset" in err
    assert "used in training" in Path("r.html").read_text()

    assert not cli("apply", "new.json", "run-2", "-o", "out.csv")[2]
    assert Path("out.csv").read_text().startswith("t,gx,gy,gz,ax,ay,az,temp,status\n")
    expected = undrift.apply(undrift.load_calibration("new.json"), runs[2])
    table = np.c_[expected.log.t, expected.log.samples, expected.log.temp, expected.status]
    assert np.array_equal(np.loadtxt("out.csv", delimiter=",", skiprows=1), table)
    assert "corrected already" in cli("apply", "new.json", "out.csv", "-o", "twice.csv")[2]

    result = json.loads(cli("evaluate", "new.json", "run-1", "run-2", "--json")[0])
    assert [r["used_in_training"] for r in result["recordings"]] == [True, False]
    stages = result["recordings"][1]["stages"]
    assert list(stages) == ["raw", "classical", "rest", "network"]
    assert result["held_out_attitude_rmse_deg"]["rest"] == stages["rest"]["attitude_rmse_deg"]
    assert stages["rest"]["attitude_rmse_deg"] < stages["raw"]["attitude_rmse_deg"] / 5
    assert "short.csv (used in training" in cli("evaluate", "new.json", "short.csv")[0]


def test_compare(cli, folder, runs):
    log = runs[0].imu
    write_log(Path("late.csv"), replace(log, t=log.t + 0.03))
    out, _, stop = cli("compare", "run-0", "late.csv", "--json")
    assert not stop
    assert json.loads(out)["delay_s"] == pytest.approx(0.03, abs=0.002)
    assert " ms behind run-0" in cli("compare", "run-0", "late.csv")[0]
    assert " ms ahead of late.csv" in cli("compare", "late.csv", "run-0")[0]


def test_apply_does_not_open_the_reference(cli, folder):
    Path("run-0/reference.tum").unlink()
    assert not cli("apply", "imu.json", "run-0", "-o", "out.csv")[2]
    assert Path("out.csv").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit absent.csv -o out", "absent.csv: no such file"),
        ("fit empty.csv -o out", "empty.csv: the file is empty"),
        ("fit bare.csv -o out", "--gyro-unit"),
        ("fit apart -o out --report out.html", "does not overlap"),
        ("fit short.csv -o out", "too little data"),
        ("fit glimpse.csv -o out", "no rest.*no reference.*10 s of motion"),
        ("fit run-0 short.csv -o out", "share samples"),
        ("fit run-0 cold.csv -o out", "cold.csv has no temperature"),
        ("fit run-0 -o out --device abacus", "--device cpu"),
        ("fit run-0 -o out --max-flash 1", "smallest network needs"),
        ("navigate moving.csv -o out --estimator eskf --no-zero-velocity", "nothing aids"),
        ("fit run-0 -o run-0/imu.csv", "is an input"),
        ("fit run-0 -o out --report out", "two outputs"),
        ("fit run-0 -o absent/out", "folder does not exist"),
        ("apply cut.json run-0 -o out", "damaged calibration"),
        ("apply newer.json run-0 -o out", "newer undrift"),
        ("apply absent.json run-0 -o out", "absent.json: No such file"),
        ("apply imu.json cold.csv -o out", "depends on temperature"),
        ("apply imu.json run-0 -o out --stages rest", "must be classical"),
        ("apply imu.json run-0 -o imu.json --format csv", "is an input"),
        ("evaluate imu.json apart --report out.html", "does not overlap"),
        ("allan run-0 --report out.html", "moves, at 6-86 s"),
        ("allan cold.csv --store", "needs --calibration"),
        ("navigate moving.csv -o out", "cannot be levelled"),
        ("navigate cold.csv -o out --earth wgs84", "--latitude"),
        ("simulate boat -o out", "presets are"),
        ("simulate rest -o run-0 --duration 1", "holds other files"),
        ("drift rest --runs 9000 --report out.html", "more than the limit"),
        ("demo -o run-0", "holds other files"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(cli, folder, command, cause):
    def files():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = files()
    out, _, refusal = cli(*command.split())
    assert re.fullmatch(rf"error: .*{cause}.*(\nThe log's data bear out.*\n.*)?", refusal)
    assert not out
    assert files() == before


def test_the_report_is_self_contained_and_keeps_names_as_text(calibration, runs, tmp_path):
    name = '"><script>alert(1)</script>$\\x{{7*7}}'
    evaluation = undrift.evaluate(calibration, [replace(runs[0], name=name)])
    undrift.write_report(calibration, evaluation, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt;$\\x{{7*7}}" in page
    assert (
        re.findall(r'(?:src|href)="(\w+)', page) == ["data"] * 5
    )  # drift, tilt, attitude, heat, loss
    parts = ["never saw", "Before and after", "record next", "gyro scale", "held-out error against"]
    assert sorted(parts, key=page.index) == parts


def test_help_loads_nothing_heavy():
    program = "import sys, undrift.cli; print({'numpy', 'torch', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_the_demo_gains_on_a_run_that_it_never_saw(cli, tmp_path):
    out, _, refusal = cli("demo", "-o", tmp_path)
    assert not refusal
    assert "Gyro network: kept" in out
    assert "Accelerometer network: kept" in out
    assert "simulated-test (held out)" in (tmp_path / "report.html").read_text(encoding="utf-8")
    held_out = undrift.read_recording(tmp_path / "simulated-test")
    stages = (
        undrift.evaluate(undrift.load_calibration(tmp_path / "imu.json"), [held_out])
        .recordings[0]
        .stages
    )
    assert stages["network"].attitude_rmse_deg < stages["raw"].attitude_rmse_deg / 20
    assert stages["network"].accel.spread.sum() < 0.85 * stages["rest"].accel.spread.sum()


def test_simulate_allan_navigate_drift(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not cli("simulate", "industrial", "--duration", 120, "-o", "still")[2]
    arguments = ["--calibration", "still/truth.json", "--store", "--report", "noise.html", "--json"]
    result = json.loads(cli("allan", "still", *arguments)[0])
    densities = [axis["value"] for axis in result["gyro"]["noise_density"]]
    assert densities == pytest.approx([np.radians(0.2) / 60] * 3, rel=0.05)
    stored = undrift.load_calibration("still/truth.json").model.noise.density[0]
    assert stored == result["corrected"]["gyro"]["noise_density"][0]["value"]
    assert "Gyro noise, corrected" in Path("noise.html").read_text(encoding="utf-8")
    assert "N (rad/s/√Hz)" in cli("allan", "still")[0]

    assert not cli(
        "simulate", "rate-table", "--sensor", "perfect", "--duration", 60, "-o", "table"
    )[2]
    assert not cli("navigate", "table", "-o", "out.tum", "--estimator", "ins", "--from-reference")[
        2
    ]
    found, true = np.loadtxt("out.tum"), np.loadtxt("table/reference.tum")
    np.testing.assert_allclose(found[-5990:, :4], true[-5990:, :4], atol=0.05)
    assert np.loadtxt("table/encoder.csv", delimiter=",", skiprows=1)[-1, 1] > 4

    out, _, _ = cli("drift", "car", "--duration", 20, "--runs", 2, "--report", "drift.html")
    assert "gyro.bias" in out
    assert Path("drift.html").read_text(encoding="utf-8").count("<img") == 2


def test_the_version_is_the_installed_one(cli):
    assert cli("--version") == (f"undrift {version('undrift')}\n", "", 0)


def test_dead_reckoning_says_how_little_a_short_reference_scores(cli, runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole = runs[0].reference
    write_recording(Path("long"), runs[0])
    write_recording(Path("short"), replace(runs[0], reference=whole.between(0, 0.9)))
    out, notes, stop = cli("navigate", "short", "--from-reference")
    assert not stop and "will not be saved" in notes
    assert re.search(r"covers 0\.9 s of 120", out) and "ATE" in out and "RPE" not in out
    out = cli("navigate", "long", "--from-reference")[0]
    assert "covers" not in out and "RPE over 1 s" in out
    # It starts in the reference's frame, so a fitted heading would only hide its drift.
    assert "ATE, with no alignment" in out
    assert sorted(path.name for path in Path().iterdir()) == ["long", "short"]
