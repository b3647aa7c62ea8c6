"""Sensors that do not share their axes: the check, the options, and what remembers them."""

import io
import json
import re
import sys
from dataclasses import replace

import numpy as np
import pytest

import undrift
from undrift import ReadOptions, UndriftError
from undrift.core.axes import Axes
from undrift.io.output import log_table, write_log
from undrift.preprocess.field_check import field_problems

import firmware
from makers import noisy, still, tumbling

FIELD, IRON = np.array([[0, 20.0, -40], [30, -20, 25]])
WIRING = Axes(gyro_axes="y,-x,-z", accel_axes="z,x,y", mag_axes="y,x,-z")


@pytest.fixture(scope="module")
def log():
    recording = tumbling(60, 50)
    field = recording.reference.R_wb.inv().apply(FIELD) + IRON
    return replace(noisy(recording.imu), mag=np.random.default_rng(0).normal(field, 0.3))


def wired(log, axes):
    """As a sensor that needs these axes logs it."""
    return replace(log, **{x: getattr(log, x) @ axes.matrix(x) for x in ("gyro", "accel", "mag")})


def test_the_option_lists_the_logged_axes_in_the_bodys_order():
    assert Axes(mag_axes=" Y, +z,-x").in_body("mag", np.array([[1.0, 2, 3]])).tolist() == [
        [2, 3, -1]
    ]


@pytest.mark.parametrize("text", ["x,y", "x,x,z", "x,y,--z", "", "1,2,3"])
def test_bad_axes_are_refused(text):
    with pytest.raises(UndriftError, match="gyro_axes: must name each"):
        ReadOptions.of(gyro_axes=text)


@pytest.mark.parametrize("command", ["inspect", "attitude", "fit"])
@pytest.mark.parametrize(
    "cure",
    [
        {"accel_axes": "x,y,-z"},
        {"gyro_axes": "x,y,-z"},
        {"gyro_axes": "y,-x,z"},
        {"gyro_axes": "-x,y,z", "accel_axes": "-x,y,z"},
    ],
)
def test_each_command_names_the_cure(log, cli, tmp_path, command, cure):
    write_log(path := tmp_path / "imu.csv", wired(log, Axes(**cure)))
    output = [] if command == "inspect" else ["-o", tmp_path / "out"]
    assert Axes(**cure).as_options in " ".join(cli(command, path, *output)[2].split())
    cured = undrift.read_recording(path, ReadOptions(**cure)).imu
    np.testing.assert_allclose(cured.samples, log.samples)


def test_the_cure_allows_for_the_axes_that_were_given(log, tmp_path):
    write_log(path := tmp_path / "imu.csv", wired(log, Axes(gyro_axes="y,z,-x")))
    with pytest.raises(UndriftError, match="--gyro-axes y,z,-x"):
        undrift.read_recording(path, ReadOptions(gyro_axes="y,x,z"))


def test_counts_are_reversed_about_their_zero(log):
    logged = wired(log, WIRING)
    counts = np.round(np.hstack([np.degrees(logged.gyro) * 16, logged.accel / 9.80665 * 4096]))
    options = ReadOptions(
        **WIRING.stated,
        columns="gx,gy,gz,ax,ay,az",
        rate=50,
        gyro_counts=16,
        accel_counts=4096,
        gyro_zero=32768,
        accel_zero=32768,
    )
    read = undrift.read_table(counts + 32768, options)
    np.testing.assert_allclose(read.imu.samples, log.samples, atol=2e-3)


@pytest.mark.parametrize("axes", ["y,x,-z", "x,y,-z", "-y,x,z"])
def test_a_magnetometers_axes_are_named(log, cli, tmp_path, axes):
    write_log(path := tmp_path / "imu.csv", wired(log, Axes(mag_axes=axes)))
    cure = f"give --mag-axes {axes} north"
    assert any(cure in x for x in json.loads(cli("inspect", path, "--json")[0])["problems"])
    attitude = "attitude", path, "-o", tmp_path / "out.csv"
    assert cure in " ".join(cli(*attitude)[1].split())
    assert "--mag-axes" not in cli(*attitude, "--mag-axes", axes)[1]


def test_a_field_that_shows_nothing_raises_no_alarm(log):
    rng, rest = np.random.default_rng(0), noisy(still(60))
    stuck = rng.normal(FIELD, 0.3, log.mag.shape)
    riding = log.mag + np.outer(log.t > 30, [200, 50, 0])
    southern = 2 * IRON - log.mag
    logs = [replace(log, mag=mag) for mag in (log.mag, stuck, riding, southern)]
    for x in (*logs, replace(rest, mag=stuck), log.between(0, 1)):
        assert not field_problems(undrift.Recording("", x))


@pytest.fixture(scope="module")
def fitted(log, tmp_path_factory):
    """A raw log, a calibration from it, and the attitude that they should give."""
    folder = tmp_path_factory.mktemp("wired")
    write_log(folder / "imu.csv", wired(log, WIRING))
    keys = {"imu": "imu.csv", **WIRING.stated}
    (folder / "recording.toml").write_text("".join(f'{k} = "{x}"\n' for k, x in keys.items()))
    calibration = undrift.fit([undrift.read_recording(folder)], network=False)
    undrift.save_calibration(calibration, folder / "imu.json")
    return folder / "imu.csv", folder / "imu.json", undrift.attitude(log, calibration).q_wb


def quaternions(text):
    return np.loadtxt(text.splitlines(), delimiter=",", skiprows=1)[:, 1:5]


def test_a_calibration_remembers_for_files_and_streams(fitted, cli, monkeypatch, tmp_path):
    path, calibration, expected = fitted
    (renamed := tmp_path / "other.csv").write_text(
        re.sub(r"\bg(?=[xyz])", "gyro_", path.read_text())
    )
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    for source in (path, renamed, "-"):
        text = cli("attitude", source, "-o", "-", "--calibration", calibration)[0]
        np.testing.assert_allclose(quaternions(text), expected, atol=1e-6)


def test_a_recording_that_was_read_without_the_calibration_gets_its_axes(log, fitted):
    calibration, rest = undrift.load_calibration(fitted[1]), log.between(0, 1)
    read = undrift.read_table(log_table(wired(rest, WIRING)))
    found, expected = (undrift.apply(calibration, x).log.samples for x in (read, rest))
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.skipif(bool(firmware.missing("gcc")), reason="gcc is not installed")
def test_the_c_applies_them(fitted, tmp_path):
    path, calibration, expected = fitted
    firmware.build(undrift.load_calibration(calibration), tmp_path)
    text = firmware.call(tmp_path, "./example", "attitude", input=path.read_bytes())
    np.testing.assert_allclose(quaternions(text), expected, atol=1e-3)
    text = firmware.call(tmp_path, "./example", input=(tmp_path / "test_input.csv").read_bytes())
    vectors = (tmp_path / "test_expected.csv").read_bytes()
    np.testing.assert_allclose(quaternions(text), quaternions(vectors), atol=1e-5)
