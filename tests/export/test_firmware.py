"""The exported C and ONNX, against the Python chain."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

import undrift
from undrift import Corrector, UndriftError
from undrift.chain.footprint import STACK, flash_bytes, state_bytes
from undrift.chain.networks.network import NetworkRunner
from undrift.core.model.calibration import uncalibrated
from undrift.core.model.sensor import Nonlinearity
from undrift.io.output import log_table
from undrift.simulate.rig import consumer_sensor, record

import faults
import firmware
from makers import noisy, tumbling

needs_gcc = pytest.mark.skipif(bool(firmware.missing("gcc")), reason="gcc is not installed")
needs_board = pytest.mark.skipif(
    bool(firmware.missing("arm-none-eabi-gcc", "qemu-system-arm")),
    reason="gcc-arm-none-eabi or qemu-system-arm is not installed",
)


def variants(calibration):
    rng, model = np.random.default_rng(0), calibration.model
    terms = model.thermal.coefficients.shape[1] + 2
    thermal = model.thermal.but(
        knots=[20, 30],
        coefficients=np.hstack([model.thermal.coefficients, rng.normal(0, 1e-3, (6, 2))]),
        scale=rng.normal(0, 1e-7, (6, terms)),
    )
    nonlinearity = Nonlinearity(
        reach=np.full(6, 9), coefficients=rng.normal(0, [1e-3, 1e-4, 1e-5], (6, 3))
    )
    return {
        "every term": calibration.but(
            model=model.but(thermal=thermal, nonlinearity=nonlinearity), gravity=9.8
        ),
        "no network": calibration.but(network=None),
        "bare": calibration.but(network=None, model=model.but(thermal=None), sees_earth=True),
    }


@needs_gcc
@pytest.mark.parametrize("variant", ["every term", "no network", "bare"])
def test_c_agrees_under_the_sanitizers(calibration, tmp_path, variant):
    calibration = variants(calibration)[variant]
    run = firmware.build(calibration, tmp_path, flags=firmware.SANITIZERS)
    for fault in ("heat", "shock", "another unit"):
        truth, samples = faults.faulty(fault, 0)
        log = truth.with_samples(samples)
        found, status = run(log)
        expected = Corrector(calibration).run(log.t, log.gyro, log.accel, log.temp)
        np.testing.assert_allclose(found, expected[0], atol=1e-5, rtol=0)
        assert np.array_equal(status, expected[1])


@needs_gcc
def test_c_agrees_over_a_million_samples(calibration, tmp_path):
    calibration = calibration.but(
        rest=calibration.rest.but(levelling=True, motion_shift=1, motion_walk=3)
    )
    log = record(
        "", consumer_sensor(np.random.default_rng(0)), np.random.default_rng(5), 20_000
    ).imu
    found, status = firmware.build(calibration, tmp_path)(log)
    expected = undrift.apply(calibration, log)
    assert np.abs(found - expected.log.samples).max() < 1e-5
    assert np.array_equal(status, expected.status)


@needs_gcc
@pytest.mark.parametrize(
    ("precision", "share"), [("float32", 1e-3), ("int16", 0.01), ("int8", 0.1)]
)
def test_each_precision_keeps_the_network_and_passes_its_vectors(
    calibration, runs, tmp_path, precision, share
):
    log = runs[0].imu
    found, _ = firmware.build(calibration, tmp_path, precision, firmware.SANITIZERS)(log)
    expected, plain = (
        undrift.apply(calibration, log, s).log.samples
        for s in (["classical", "rest", "network"], ["classical", "rest"])
    )
    assert ((found - expected).std(axis=0) < share * (expected - plain).std(axis=0)).all()

    output = firmware.call(tmp_path, "./example", input=(tmp_path / "test_input.csv").read_bytes())
    found, expected = (
        np.loadtxt(x.splitlines(), delimiter=",", skiprows=1)
        for x in (output, (tmp_path / "test_expected.csv").read_bytes())
    )
    tolerance = float((tmp_path / "README.md").read_text().split("within\n")[1].split()[0])
    assert np.abs(found - expected).max() < tolerance


@needs_gcc
def test_c_has_no_globals_and_calls_only_libm(calibration, tmp_path):
    undrift.write_export(calibration, "c", tmp_path, precision="int16")
    firmware.call(
        tmp_path,
        "gcc",
        *firmware.STRICT,
        "-fno-stack-protector",
        "-r",
        *tmp_path.glob("undrift*.c"),
        "-o",
        "all.o",
    )
    symbols = [
        line.split()[-2:] for line in firmware.call(tmp_path, "nm", "all.o").decode().splitlines()
    ]
    assert {kind for kind, _ in symbols} == set("TtrU")
    assert {name for kind, name in symbols if kind == "U"} <= {
        "atan2f",
        "expf",
        "floorf",
        "hypotf",
        "sqrtf",
        "memset",
        "memmove",
        "memcpy",
    }


@needs_board
@pytest.mark.parametrize(("precision", "tolerance"), [("int16", 2e-4), ("float32", 1e-5)])
def test_two_layers_of_64_on_a_cortex_m4(calibration, tmp_path, precision, tolerance):
    large = firmware.enlarged(calibration)
    truth, samples = faults.faulty("none", 0, 20, 200)
    samples[[0, 2000, 2001]] = np.nan
    found, status, cost = firmware.emulate(large, tmp_path, precision, truth.t, samples, truth.temp)
    expected = Corrector(large).run(truth.t, samples[:, :3], samples[:, 3:], truth.temp)
    np.testing.assert_allclose(found, expected[0], atol=tolerance, rtol=0)
    assert np.array_equal(status, expected[1])

    bits = 16 if precision == "int16" else 32
    assert 0.95 < cost.flash / flash_bytes(13, 64, 2, bits) <= 1
    assert 0.9 < cost.state / state_bytes(64, 2, bits) <= 1
    assert cost.stack <= STACK
    assert cost.longest < 0.6 * cost.per_second / 10


@needs_board
@pytest.mark.xfail(strict=True, raises=AssertionError, reason="missed: see docs/benchmarks.md")
def test_two_layers_of_64_fit_128_kb_of_flash_and_4_kb_of_ram(calibration, tmp_path):
    large = firmware.enlarged(calibration)
    truth, samples = faults.faulty("none", 0, 8, 200)
    cost = firmware.emulate(large, tmp_path, "int16", truth.t, samples, truth.temp)[2]
    assert cost.flash <= 128 * 1024
    assert cost.state + cost.stack <= 4096


@needs_board
def test_with_no_network_it_fits_3_kb_of_ram(calibration, tmp_path):
    truth, samples = faults.faulty("none", 0, 12)
    plain = calibration.but(network=None)
    cost = firmware.emulate(plain, tmp_path, "float32", truth.t, samples, truth.temp)[2]
    assert cost.state + cost.stack <= 3 * 1024
    assert 0.95 < cost.flash / flash_bytes(6, 0, 0, 32) <= 1
    assert 0.9 < cost.state / state_bytes(0, 0, 32) <= 1


@needs_gcc
@pytest.mark.parametrize("magnetometer", [False, True])
def test_c_gives_pythons_attitude(tmp_path, magnetometer):
    recording = tumbling(60)
    field = recording.reference.R_wb.inv().apply([0, 20, -40]) + np.outer(
        recording.imu.t > 40, [30, 0, 0]
    )
    log = replace(noisy(recording.imu), mag=field if magnetometer else None)
    calibration = uncalibrated().but(rate_hz=100)
    firmware.build(calibration, tmp_path, flags=firmware.SANITIZERS)
    text = firmware.call(
        tmp_path, "./example", "attitude", input=log_table(log).write_csv().encode()
    )
    found = np.loadtxt(text.splitlines(), delimiter=",", skiprows=1)
    expected = undrift.attitude(log, calibration)
    np.testing.assert_allclose(found[:, 1:5], expected.q_wb, atol=2e-5)
    np.testing.assert_allclose(np.radians(found[:, 6]), expected.euler[:, 1], atol=5e-5)
    sigmas = np.column_stack([expected.tilt_sigma, expected.heading_sigma])
    np.testing.assert_allclose(np.radians(found[:, 8:10]), sigmas, rtol=5e-3, atol=1e-6)
    assert np.array_equal(found[:, 10], expected.status)


@needs_board
def test_in_c_a_corrupt_stamp_and_a_wrap_cost_one_sample(calibration, tmp_path):
    truth, samples = faults.faulty("none", 0, 20)
    t = (truth.t + 4290) % 4294.967296
    t[[400, 600]] = 3e9, -3e9
    found, status, _ = firmware.emulate(calibration, tmp_path, "float32", t, samples, truth.temp)
    samples[600] = np.nan
    expected = Corrector(calibration).run(truth.t, samples[:, :3], samples[:, 3:], truth.temp)
    np.testing.assert_allclose(found, expected[0], atol=1e-5, rtol=0)
    assert np.array_equal(status, expected[1])


@pytest.mark.skipif(bool(firmware.missing("avr-gcc")), reason="gcc-avr is not installed")
@pytest.mark.parametrize("precision", [None, "float32", "int8"])
def test_it_compiles_clean_for_an_8_bit_avr(calibration, tmp_path, precision, capsys):
    small = firmware.enlarged(variants(calibration)["every term"], 8, 1)
    small = small if precision else small.but(network=None)
    flash, ram = firmware.avr_size(small, tmp_path, precision or "float32")
    with capsys.disabled():
        print(f"ATmega2560, network in {precision}: {flash} bytes of flash, {ram} of RAM")
    assert flash < 88 * 1024
    assert ram < 8 * 1024


def test_an_export_removes_only_an_earlier_releases_sources(tmp_path):
    for name in (".undrift-export", "undrift_rest.c", "undrift_guard.c", "undrift_mine.c"):
        (tmp_path / name).touch()
    undrift.write_export(uncalibrated(), "c", tmp_path)
    assert {p.name for p in tmp_path.glob("*.c")} == {"example.c", "undrift.c", "undrift_mine.c"}


@needs_board
def test_a_size_budget_is_kept(calibration, tmp_path):
    hidden = undrift.Training().within(32).hidden
    small = firmware.enlarged(calibration, hidden, 1)
    truth, samples = faults.faulty("none", 0, 8, 200)
    cost = firmware.emulate(small, tmp_path, "int16", truth.t, samples, truth.temp)[2]
    assert 30 * 1024 < cost.flash <= 32 * 1024
    with pytest.raises(UndriftError, match="--no-network"):
        undrift.Training().within(8)


@pytest.mark.parametrize("layers", [0, 2])
def test_onnx_agrees_whole_and_step_by_step(calibration, tmp_path, layers):
    calibration = firmware.enlarged(calibration, 16, layers) if layers else calibration
    undrift.write_export(calibration, "onnx", tmp_path / "a.onnx")
    onnx.checker.check_model(tmp_path / "a.onnx", full_check=True)
    session, network = onnxruntime.InferenceSession(tmp_path / "a.onnx"), calibration.network
    means = np.random.default_rng(0).normal(
        network.inputs.centre, 2 * network.inputs.scale, (500, 13)
    )
    h = c = np.zeros((len(network.layers), 1, network.hidden), np.float32)
    errors = []
    for part in np.split(means.astype(np.float32), [1, 2, 3, 100]):
        error, h, c = session.run(None, {"means": part, "h": h, "c": c})
        errors.append(error)
    np.testing.assert_allclose(np.concatenate(errors), NetworkRunner(network)(means), atol=1e-6)
    with pytest.raises(UndriftError, match="no network"):
        undrift.write_export(calibration.but(network=None), "onnx", tmp_path / "b.onnx")
