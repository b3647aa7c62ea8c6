import io
import json
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl

import undrift
from undrift.io.output import log_table
from undrift.report.figures.evaluation import before_and_after

from makers import noisy, still

SLOPE = np.array([2e-4, -3e-4, 1e-4])


def test_a_thermal_log_of_a_gyro_is_calibrated_and_corrected(cli, tmp_path, monkeypatch):
    log = noisy(still(400, 10, temp=lambda t: 10 + t / 10), gyro=3e-4)
    log = replace(log, gyro=log.gyro + 0.004 + np.outer(log.temp - 30, SLOPE))
    log_table(log).drop("^a.*$").write_csv(raw := tmp_path / "gyro.csv")
    assert json.loads(cli("inspect", raw, "--json")[0])["accel_mean"] is None

    summary, _, code = cli("fit", raw, "-o", tmp_path / "a.json", "--no-network")
    assert not code
    assert "m/s" not in summary
    calibration = undrift.load_calibration(tmp_path / "a.json")
    assert not calibration.has_accel
    assert not any(e.sigma for e in calibration.estimates if e.group.startswith("accel"))

    scores = cli("evaluate", tmp_path / "a.json", raw)[0]
    assert "Gyro residual" in scores
    assert "m/s" not in scores
    [score] = undrift.evaluate(calibration, [undrift.read_recording(raw)]).recordings
    assert len(before_and_after(score).axes) == 1

    _, notes, code = cli("apply", tmp_path / "a.json", raw, "-o", tmp_path / "a.csv")
    assert not code
    assert notes == "gyro.csv: the log has no accelerometer: only the gyro was read\n"
    corrected = pl.read_csv(tmp_path / "a.csv").drop("t", "temp", "status").to_numpy()
    assert corrected.shape == log.gyro.shape
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(raw.read_bytes())))
    assert cli("apply", tmp_path / "a.json", "-", "-o", "-")[0] == (tmp_path / "a.csv").read_text()
    assert (
        "corrected already" in cli("apply", tmp_path / "a.json", tmp_path / "a.csv", "-o", "-")[2]
    )
    for estimator in ("ins", "eskf", "vio"):
        refusal = cli("navigate", raw, "-o", tmp_path / "a.tum", "--estimator", estimator)[2]
        assert "needs an accelerometer" in refusal
    assert np.abs(corrected.reshape(4, -1, 3).mean(axis=1)).max() < 1e-4


def test_a_full_calibration_adds_no_accelerometer(calibration, runs):
    log = runs[0].imu.between(0, 20)
    alone = undrift.apply(calibration, replace(log, accel=0 * log.accel), ["classical"]).log
    assert not alone.has_accel
    full = undrift.apply(calibration, log, ["classical"]).log
    np.testing.assert_allclose(alone.gyro, full.gyro, atol=3e-3)
