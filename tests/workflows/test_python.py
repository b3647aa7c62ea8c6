"""The Python interface: what it takes, and what its results offer."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import undrift
from undrift.io.output import log_table, write_recording

from makers import noisy, still


@pytest.fixture(scope="module")
def log(runs):
    return runs[0].imu


def test_a_path_a_frame_and_a_log_give_the_same(log, calibration, tmp_path):
    table = log_table(log)
    table.write_csv(tmp_path / "log.csv")
    frame = table.cast({"t [s]": pl.Float64})
    expected = undrift.apply(calibration, log).log.gyro
    for given in tmp_path / "log.csv", frame, pd.DataFrame(frame.to_dict(as_series=False)):
        found = undrift.apply(recording=given, calibration=calibration)
        assert found.log.gyro == pytest.approx(expected, abs=1e-9)


def test_arrays_and_reading_options(log):
    expected, rate = undrift.attitude(log).q_wb, 1 / log.step
    assert undrift.attitude(log.gyro, log.accel, rate=rate).q_wb == pytest.approx(
        expected, abs=1e-4
    )
    found = undrift.attitude(
        gyro=np.degrees(log.gyro), accel=log.accel, rate=rate, gyro_unit="deg/s"
    )
    assert found.q_wb == pytest.approx(expected, abs=1e-4)


def test_mistakes_are_named(log, calibration):
    for call, cause in [
        (lambda: undrift.apply(log, calibration), "Swap the two"),
        (lambda: undrift.attitude(calibration, log), "Swap the two"),
        (lambda: undrift.evaluate([log], calibration), "Swap the two"),
        (lambda: undrift.attitude(log, "imu.json"), "load_calibration"),
        (lambda: undrift.attitude(log.gyro, log.accel), "rate="),
        (lambda: undrift.attitude(log.gyro.T, log.accel.T, rate=50), r"\(n, 3\)"),
        (lambda: undrift.attitude(log, smoth=True), "smoth: unknown"),
        (lambda: undrift.attitude(log, rate=50), "read already"),
        (lambda: undrift.navigate(log, smooth=True), "nothing aids"),
        (lambda: undrift.inspect(3), "not a table|no .*column"),
    ]:
        with pytest.raises(undrift.UndriftError, match=cause):
            call()


@pytest.mark.parametrize("command", ["attitude", "navigate"])
def test_a_frame_is_the_commands_csv(command, runs, cli, tmp_path):
    write_recording(tmp_path / "run", runs[0])
    assert not cli(command, tmp_path / "run", "-o", tmp_path / "out.csv")[2]
    written, found = pl.read_csv(tmp_path / "out.csv"), getattr(undrift, command)(tmp_path / "run")
    assert found.to_frame().columns == written.columns
    assert found.to_frame().to_numpy() == pytest.approx(written.to_numpy(), abs=1e-6)


def test_every_result_has_a_frame_a_plot_and_a_short_repr(runs, log, calibration):
    track = undrift.navigate(log)
    results = {
        "gx": undrift.apply(calibration, log),
        "yaw": undrift.attitude(log),
        "east": track,
        "about_up": undrift.trajectory_error(track.trajectory, runs[0].reference),
        "stage": undrift.evaluate(calibration, runs[:2]),
        "sigma": calibration,
        "samples": undrift.inspect(log),
        "tau": undrift.allan(noisy(still(300, 50))),
    }
    for column, result in results.items():
        assert result.to_frame()[column].count()
        assert any(panel.has_data() for panel in result.plot().axes)
        assert len(repr(result)) == len(str(result)) < 500


def test_every_public_name_is_documented():
    own = {name: getattr(undrift, name) for name in undrift.__all__}
    assert not [
        name
        for name, x in own.items()
        if not x.__doc__ or (inspect.isclass(x) and x.__doc__.startswith(f"{name}("))
    ]
    assert undrift.__version__[0].isdigit()


def test_without_the_extras_it_fits_and_says_what_is_missing(runs, released, tmp_path):
    write_recording(tmp_path / "run", runs[0])
    (tmp_path / "log.bin").write_bytes(b"\xa3\x95" + bytes(99))
    program = f"""
from importlib.machinery import PathFinder
find, absent = PathFinder.find_spec, ("torch", "onnx", "pymavlink")
PathFinder.find_spec = lambda name, *more: None if name in absent else find(name, *more)
import undrift
print(undrift.fit("run").advice)
old = undrift.load_calibration({str(released)!r})
print(old.network is not None, len(undrift.apply(old, "run").status))
for call in (lambda: undrift.write_export(old, "onnx", "x"), lambda: undrift.inspect("log.bin")):
    try:
        call()
    except undrift.UndriftError as error:
        print(error)
"""
    out = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    advice, applied, onnx, dataflash = out.splitlines()
    assert ".[learn]" in advice
    assert applied == f"True {len(runs[0].imu.t)}"
    assert ".[learn]" in onnx
    assert ".[ardupilot]" in dataflash


def test_the_notebook_runs():
    notebook, names = Path(__file__).parents[2] / "docs" / "tour.ipynb", {}
    for cell in json.loads(notebook.read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["calibration"].estimates


def test_results_line_up_with_the_rows_that_were_kept(log, calibration):
    frame = pd.DataFrame(log_table(log).cast({"t [s]": pl.Float64}).to_dict(as_series=False))
    frame.iloc[[0, 7, 300], 2] = np.nan
    frame = frame.iloc[np.r_[:500, 501, 500, 501, 502 : len(frame)]]
    results = undrift.attitude(frame), undrift.apply(calibration, frame), undrift.navigate(frame)
    for result in results:
        t = frame["t [s]"].iloc[result.rows].to_numpy()
        assert result.to_frame()["t"].to_numpy() == pytest.approx(t, abs=1e-6)
    assert len(results[0].rows) == len(log.t) - 3
