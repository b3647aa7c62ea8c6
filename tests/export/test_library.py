"""The general C library: its blobs, its saved states and its packages."""

import configparser
import json
import re
import struct
import subprocess
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

import undrift
from undrift.chain import footprint
from undrift.core.axes import SIGNED_PERMUTATIONS, Axes, named
from undrift.core.model.calibration import uncalibrated
from undrift.core.model.sensor import LAGS, Magnetometer, Nonlinearity, Thermal
from undrift.core.units import LogFormat, Units
from undrift.export.firmware import vectors
from undrift.io.output import log_table

import firmware
from firmware import needs_board, needs_gcc
from makers import noisy, still, tumbling

SUPPORT = Path(firmware.__file__).parent
TOLERANCES = 1e-5, 1e-4, 2e-3  # of samples, quaternions and accelerations
ARDUINO = Path("/usr/share/arduino")


def unit(calibration, n):
    """A sensor with errors of its own. Between them, the first twenty have every kind of term."""
    rng, model = np.random.default_rng(n), calibration.model
    lags, knots = LAGS[: n % 6], np.linspace(10, 40, 2 + n * 7 % 12)[1:-1]
    sizes = np.r_[1e-4, 1e-6, 1e-8, np.full(len(lags) + len(knots), 1e-4)]
    bias, scale = rng.normal(0, sizes, (2, 6, len(sizes)))
    thermal = Thermal(
        low=10,
        high=40,
        reference=25,
        lags=lags,
        knots=knots,
        coefficients=bias,
        scale=scale if n % 2 else None,
    )
    nonlinearity = Nonlinearity(
        reach=np.full(6, 9), coefficients=rng.normal(0, [1e-3, 1e-4, 1e-5], (6, 3))
    )
    iron = Magnetometer(
        matrix=rng.normal(np.eye(3), 0.05),
        bias=rng.normal(0, 20, 3),
        strength=48,
        bias_covariance=np.eye(3),
    )
    model = model.with_offset(rng.normal(0, 0.02, 6)).but(
        gyro_matrix=rng.normal(np.eye(3), 0.01),
        accel_matrix=rng.normal(np.eye(3), 0.01),
        thermal=thermal if n % 5 else None,
        nonlinearity=nonlinearity if n % 4 == 1 else None,
        dead_zone=np.full(6, 1e-4 * (n % 3 == 2)),
        magnetometer=iron if n % 3 else None,
    )
    turns = (named(SIGNED_PERMUTATIONS[k]) for k in rng.integers(48, size=3) * (n % 2))
    axes = Axes(**dict(zip(Axes.model_fields, turns, strict=True)))
    source = calibration.sources[0].but(format=LogFormat(columns=(), units=Units(), axes=axes))
    return calibration.but(
        model=model,
        sources=[source],
        network=None,
        delay_s=0.001 * n,
        sees_earth=n == 6,
        tracker=calibration.tracker.but(matrix_mode=rng.normal(0, 1e-3, (3, 3)) * (n % 7 == 3)),
    )


@pytest.fixture(scope="module")
def units(calibration):
    made = [unit(calibration, n) for n in range(20)]
    return [(x, noisy(vectors.turning(x, np.arange(1600) / 200))) for x in made]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """With its example built under the sanitizers."""
    firmware.build(None, folder := tmp_path_factory.mktemp("library"), flags=firmware.SANITIZERS)
    return folder


@needs_gcc
def test_each_units_blob_gives_apply_and_attitude(library, units):
    for calibration, log in units:
        undrift.write_export(calibration, "blob", library / "unit.bin")
        rows = vectors.as_logged(calibration, log)
        corrected, found = (
            firmware.example(library, rows, "--load", "unit.bin", *x) for x in ([], ["attitude"])
        )
        errors = firmware.differences(
            calibration, log, corrected[:, 1:7], found[:, 1:5], found[:, 11:]
        )
        assert (errors < TOLERANCES).all()
        assert np.array_equal(corrected[:, -1], undrift.apply(calibration, log).status)


@needs_board
def test_so_it_does_on_a_cortex_m4_within_its_budget(calibration, units, tmp_path):
    board, costs, fitted = firmware.Board(None, tmp_path), [], calibration.but(network=None)
    for calibration, log in [(fitted, noisy(vectors.turning(fitted, units[0][1].t))), *units]:
        undrift.write_export(calibration, "blob", tmp_path / "unit.bin")
        logged = vectors.as_logged(calibration, log).to_numpy().astype(float)
        rows, cost = board.run(log.t, logged[:, 1:7], log.temp, logged[:, -3:])
        errors = firmware.differences(
            calibration, log, rows["sample"], rows["q_wb"], rows["acceleration"]
        )
        assert (errors < TOLERANCES).all()
        costs.append(cost)
    assert 0.95 * footprint.GENERAL_FLASH < cost.flash <= footprint.GENERAL_FLASH <= 24 * 1024
    assert max(x.state + x.stack for x in costs) <= 3 * 1024
    # The made-up units have more thermal terms than a fit keeps.
    assert costs[0].per_second <= 0.5e6 and max(x.per_second for x in costs) < 0.7e6


@needs_gcc
@pytest.mark.parametrize("magnetometer", [False, True])
def test_with_no_blob_it_gives_the_attitude_at_once(library, magnetometer):
    recording = tumbling(60)
    magnet = np.outer(recording.imu.t > 40, [30, 0, 0])
    field = recording.reference.R_wb.inv().apply([0, 20, -40]) + magnet
    log = replace(noisy(recording.imu), mag=field if magnetometer else None)
    found, expected = firmware.example(library, log_table(log), "attitude"), undrift.attitude(log)
    np.testing.assert_allclose(found[:, 1:5], expected.q_wb, atol=2e-5)
    np.testing.assert_allclose(np.radians(found[:, 6]), expected.euler[:, 1], atol=5e-5)
    sigmas = np.column_stack([expected.tilt_sigma, expected.heading_sigma])
    np.testing.assert_allclose(np.radians(found[:, 8:10]), sigmas, rtol=5e-3, atol=1e-6)
    assert np.array_equal(found[:, 10], expected.status)
    np.testing.assert_allclose(found[:, 14:], expected.world_acceleration, atol=1e-3)
    assert firmware.passes_its_vectors(library)


def resealed(blob, word, value):
    body = bytearray(blob[8:])
    struct.pack_into("<I", body, 4 * word - 8, value)
    return blob[:4] + struct.pack("<I", zlib.crc32(body)) + body


@needs_gcc
@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda blob: b"\xff" * 4096, "erased"),
        (lambda blob: bytes(len(blob)), "erased"),
        (lambda blob: b"", "cut short"),
        (lambda blob: blob[:-1], "cut short"),
        (lambda blob: blob[:99] + bytes([blob[99] ^ 4]) + blob[100:], "damaged"),
        (lambda blob: b'{"format": "undrift calibration"}', "damaged"),
        (lambda blob: resealed(blob, 3, 2), "another release"),
        (lambda blob: resealed(blob, 4, 0), "another release"),
    ],
)
def test_a_bad_blob_is_refused_and_the_filter_runs_uncalibrated(library, units, spoil, reason):
    undrift.write_export(units[1][0], "blob", library / "unit.bin")
    (library / "bad.bin").write_bytes(spoil((library / "unit.bin").read_bytes()))
    log = noisy(still(3))
    done = subprocess.run(
        ["./example", "--load", "bad.bin"],
        cwd=library,
        input=log_table(log).write_csv().encode(),
        capture_output=True,
    )
    assert done.returncode == 1 and reason in done.stderr.decode()
    expected = undrift.apply(uncalibrated(), log).log.samples
    np.testing.assert_allclose(firmware.table(done.stdout)[:, 1:7], expected, atol=1e-5)


@needs_gcc
def test_the_loader_survives_fuzzing(library, units):
    flags = [*firmware.STRICT, *firmware.SANITIZERS, "-I."]
    firmware.call(library, "gcc", *flags, SUPPORT / "fuzz.c", "-lm", "-o", "fuzz")
    undrift.write_export(units[17][0], "blob", library / "unit.bin")
    counts = firmware.call(library, "./fuzz", "6000", input=(library / "unit.bin").read_bytes())
    loaded, *refusals = map(int, counts.split())
    assert loaded > 1000 and len(refusals) == 6 and all(refusals)


def power_up(seed, seconds, moving):
    """Of one sensor with large biases and hard iron, in a steady turn unless it is `moving`."""
    rng = np.random.default_rng(seed)
    if moving:
        recording = tumbling(seconds, seed=seed)
        log, R_wb = recording.imu, recording.reference.R_wb
    else:
        log = still(seconds, 100)
        log, R_wb = (
            replace(log, gyro=log.gyro + np.array([0, 0, 0.2])),
            Rotation.from_rotvec(np.outer(0.2 * log.t + 1, [0, 0, 1])),
        )
    bias = np.array([0.04, -0.05, 0.06]) + rng.normal(0, 0.002, 3)
    mag = rng.normal(R_wb.inv().apply([0, 20, -40]) + np.array([15, -12, 8]), 0.2)
    return replace(noisy(replace(log, gyro=log.gyro + bias), seed), mag=mag), R_wb


@needs_gcc
def test_a_saved_state_gives_a_better_start_with_honest_sigmas(library, units):
    firmware.example(
        library, log_table(power_up(0, 90, True)[0]), "attitude", "--save", "saved.bin"
    )
    log, R_wb = power_up(1, 3, False)

    def errors(*arguments):
        found = firmware.example(library, log_table(log), "attitude", *arguments)
        turn = Rotation.from_quat(found[:, 1:5], scalar_first=True) * R_wb.inv()
        rate = firmware.example(library, log_table(log), *arguments)[:, 1:4] - [0, 0, 0.2]
        return (
            np.abs(turn.as_rotvec()[-1, 2]),
            np.radians(found[-1, 9]),
            np.abs(rate.mean(axis=0)).max(),
        )

    cold, (heading, sigma, rate) = errors(), errors("--load", "saved.bin")
    assert heading < cold[0] / 4 and heading < sigma < cold[1]
    assert rate < 0.01 < cold[2] / 4

    # It is for the calibration that it was learned on, and is never written over one.
    undrift.write_export(units[0][0], "blob", library / "unit.bin")
    for arguments, reason in (
        (["--load", "saved.bin"], "another calibration"),
        (["--save", "unit.bin"], "left as it is"),
    ):
        with pytest.raises(AssertionError, match=reason):
            firmware.example(library, log_table(log), "--load", "unit.bin", *arguments)


@needs_gcc
@pytest.mark.parametrize("blob", [[], ["--load", "unit.bin"]])
def test_a_state_that_has_learned_nothing_changes_nothing(library, units, blob):
    calibration, log = units[10]
    undrift.write_export(calibration, "blob", library / "unit.bin")
    rows = log_table(log)
    firmware.example(library, rows[:1], *blob, "--save", "blank.bin")
    cold, warm = (
        firmware.example(library, rows, "attitude", *blob, *x)
        for x in ([], ["--load", "blank.bin"])
    )
    np.testing.assert_allclose(warm[:, 1:5], cold[:, 1:5], atol=1e-5)


def test_a_blob_says_what_it_loses(cli, released, tmp_path):
    out = cli("export", released, "--to", "blob", "-o", tmp_path / "unit.bin")[0]
    assert "Not held: the gyro network" in out and "% higher" in " ".join(out.split())
    assert (tmp_path / "unit.bin").stat().st_size < 2048
    assert "needs a calibration" in cli("export", "--to", "blob", "-o", tmp_path / "a.bin")[2]
    (tmp_path / "log.bin").write_bytes(b"\xa3\x95")
    assert (
        "not be overwritten"
        in cli("export", released, "--to", "blob", "-o", tmp_path / "log.bin")[2]
    )


@pytest.mark.parametrize("prefix", ["pipeline", "stdint", "1st", "a*/b", "Left"])
def test_a_prefix_that_would_break_the_c_is_refused(cli, tmp_path, prefix):
    assert "prefix" in cli("export", "--to", "c", "--prefix", prefix, "-o", tmp_path / "a")[2]
    assert not (tmp_path / "a").exists()


@firmware.needs("cmake", "gcc", "g++")
def test_cmake_links_the_library_beside_a_prefixed_export(units, tmp_path):
    undrift.write_export(None, "c", tmp_path / "general")
    undrift.write_export(units[0][0], "c", tmp_path / "own", prefix="left")
    undrift.write_export(units[0][0], "blob", tmp_path / "unit.bin")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(app C CXX)\nadd_subdirectory(general)\n"
        "add_subdirectory(own)\nadd_executable(app app.cpp)\n"
        "target_link_libraries(app PRIVATE undrift::undrift left::left)\n"
    )
    (tmp_path / "app.cpp").write_text("""
        #include <stdio.h>
        #include "left.h"
        #include "undrift.h"
        int main() {
            static undrift_state a, b; static left_state c; static undrift_blob blob;
            float raw[6] = {0, 0, 0, 0, 0, LEFT_M_S2_PER_G}, out[3][6];
            undrift_reset(&a), undrift_reset(&b), left_reset(&c);
            if (undrift_load(&b, &blob, fread(&blob, 1, sizeof blob, stdin))) return 1;
            undrift_step(&a, 0, raw, 0, out[0]), undrift_step(&b, 0, raw, 0, out[1]);
            left_step(&c, 0, raw, 0, out[2]);
            printf("%f %f %f", out[0][0], out[1][0], out[2][0]);
        }""")
    firmware.call(tmp_path, "cmake", "-S", ".", "-B", "build")
    firmware.call(tmp_path, "cmake", "--build", "build")
    plain, loaded, own = firmware.call(
        tmp_path, "build/app", input=(tmp_path / "unit.bin").read_bytes()
    ).split()
    assert float(plain) == 0 and loaded == own and float(own) != 0


@needs_gcc
def test_the_manifests_name_the_one_source(library):
    properties = configparser.ConfigParser()
    properties.read_string("[all]\n" + (library / "library.properties").read_text())
    assert {"name", "author", "maintainer", "sentence", "paragraph", "url"} <= set(
        properties["all"]
    )
    platformio = json.loads((library / "library.json").read_text())
    assert platformio["build"]["srcFilter"] == ["-<*>", "+<undrift.c>"]
    idf = yaml.safe_load((library / "idf_component.yml").read_text())
    assert idf["version"] == platformio["version"] == properties["all"]["version"]


@firmware.needs("arduino-builder")
def test_arduino_builds_the_sketches_for_a_mega(tmp_path):
    """Debian has no driver for the LSM6DS3, so that sketch is built against its declarations."""
    undrift.write_export(None, "c", tmp_path / "libraries/undrift")
    (driver := tmp_path / "libraries/Arduino_LSM6DS3").mkdir()
    (driver / "Arduino_LSM6DS3.h").write_text(
        "struct LSM6DS3Class { virtual int begin() = 0, gyroscopeAvailable() = 0,\n"
        "accelerationAvailable() = 0, readGyroscope(float &, float &, float &) = 0,\n"
        "readAcceleration(float &, float &, float &) = 0; };\n"
        "static LSM6DS3Class *volatile driver;\n#define IMU (*driver)\n"
    )
    (tmp_path / "build").mkdir()
    for sketch in sorted(tmp_path.glob("libraries/undrift/examples/*/*.ino")):
        said = firmware.call(
            tmp_path,
            *("arduino-builder", "-compile", "-fqbn", "arduino:avr:mega:cpu=atmega2560"),
            *("-hardware", ARDUINO / "hardware", "-hardware", "/usr/share/arduino-builder"),
            *("-tools", "/usr/bin", "-libraries", "libraries", "-build-path", tmp_path / "build"),
            # Debian 12's core needs a macro that its compiler defines only for C.
            *("-prefs", "compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__"),
            sketch,
        )
        flash, ram = map(int, re.findall(rb"uses? (\d+) bytes", said))
        assert 30_000 < flash < 253_952 and ram < 6 * 1024  # which leaves a stack


@firmware.needs("avr-gcc", "simavr")
def test_an_emulated_mega_gives_pythons_attitude(tmp_path):
    t = np.arange(300) / 50
    samples = 0.3 * np.sin(np.outer(t, np.arange(1, 7))) + [0, 0, 0, 0, 0, 9.8]
    mag = np.column_stack([20 + 0 * t, 5 * np.sin(t), -40 + 0 * t])
    expected = undrift.AttitudeFilter().run(t, samples[:, :3], samples[:, 3:], mag=mag)
    np.testing.assert_allclose(firmware.on_a_mega(tmp_path)[1], expected.q_wb[-1], atol=1e-4)


@needs_gcc
def test_a_reviewer_can_read_it(library):
    sources = {
        path.name: path.read_bytes().decode("ascii") for path in library.glob("undrift*.[ch]")
    }
    code = "".join(sources.values())
    assert not re.findall(r"\b\w+_\d+\b", code)
    assert max(text.count("\n") for text in sources.values()) < 450
    assert re.search(r"#define MISMATCH_STILL_FORCE 0.25f /\* m/s\^2 \*/", code)
    for bit in undrift.Status:
        assert f"UNDRIFT_{bit.name} = {bit.value}" in sources["undrift.h"]
