"""C with a calibration compiled in, and ONNX, against the Python chain."""

import numpy as np
import onnx
import onnxruntime
import pytest

import undrift
from undrift import Corrector, UndriftError
from undrift.chain.footprint import STACK, flash_bytes, state_bytes
from undrift.chain.networks.network import NetworkRunner
from undrift.core.model.sensor import Nonlinearity
from undrift.simulate.rig import consumer_sensor, record

import faults
import firmware
from firmware import needs_board, needs_gcc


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
    sensor = consumer_sensor(np.random.default_rng(0))
    part = record("", sensor, np.random.default_rng(5), 1000).imu
    rows = np.arange(1_000_000) % len(part.t)
    log = undrift.ImuLog(
        np.arange(len(rows)) / 50, part.gyro[rows], part.accel[rows], part.temp[rows]
    )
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

    assert firmware.passes_its_vectors(tmp_path)
    status = firmware.table((tmp_path / "test_expected.csv").read_bytes())[:, -1].astype(int)
    assert np.mean(status & undrift.Status.FALLBACK == 0) > 0.5  # so that they test the network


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
        *("floorf", "sqrtf"),
        *("memset", "memmove", "memcpy"),
    }


@needs_board
@pytest.mark.parametrize(("precision", "tolerance"), [("int16", 2e-4), ("float32", 1e-5)])
def test_two_layers_of_64_on_a_cortex_m4(calibration, tmp_path, precision, tolerance):
    large = firmware.enlarged(calibration)
    truth, samples = faults.faulty("none", 0, 20, 200)
    samples[[0, 2000, 2001]] = np.nan
    rows, cost = firmware.Board(large, tmp_path, precision).run(truth.t, samples, truth.temp)
    expected = Corrector(large).run(truth.t, samples[:, :3], samples[:, 3:], truth.temp)
    np.testing.assert_allclose(rows["sample"], expected[0], atol=tolerance, rtol=0)
    assert np.array_equal(rows["status"], expected[1])

    bits = 16 if precision == "int16" else 32
    assert 0.95 < cost.flash / flash_bytes(13, 64, 2, bits) <= 1
    assert 0.9 < cost.state / state_bytes(64, 2, bits) <= 1
    assert cost.stack <= STACK
    # It leaves half of an STM32F411, with 512 KB of flash and 128 of RAM, to the application.
    assert cost.flash <= 256 * 1024 and cost.state + cost.stack <= 64 * 1024
    assert cost.longest < 0.6 * cost.per_second / 10


@needs_board
def test_with_no_network_it_fits_3_kb_of_ram_and_survives_bad_stamps(calibration, tmp_path):
    """A corrupt stamp and a wrap cost one sample."""
    truth, samples = faults.faulty("none", 0, 20)
    plain, t = calibration.but(network=None), (truth.t + 4290) % 4294.967296
    t[[400, 600]] = 3e9, -3e9
    rows, cost = firmware.Board(plain, tmp_path).run(t, samples, truth.temp)
    samples[600] = np.nan
    expected = Corrector(plain).run(truth.t, samples[:, :3], samples[:, 3:], truth.temp)
    np.testing.assert_allclose(rows["sample"], expected[0], atol=1e-5, rtol=0)
    assert np.array_equal(rows["status"], expected[1])
    assert cost.state + cost.stack <= 3 * 1024
    assert 0.95 < cost.flash / flash_bytes(6, 0, 0, 32) <= 1
    assert 0.9 < cost.state / state_bytes(0, 0, 32) <= 1


@firmware.needs("avr-gcc")
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_it_compiles_clean_for_an_8_bit_avr(calibration, tmp_path, precision):
    small = firmware.enlarged(variants(calibration)["every term"], 8, 1)
    flash, ram = firmware.avr_size(small, tmp_path, precision)
    assert flash < 248 * 1024 and ram < 8 * 1024  # a Mega's, less its bootloader


@needs_board
def test_a_size_budget_is_kept(calibration, tmp_path):
    hidden = undrift.Training().within(32).hidden
    small = firmware.enlarged(calibration, hidden, 1)
    truth, samples = faults.faulty("none", 0, 8, 200)
    cost = firmware.Board(small, tmp_path, "int16").run(truth.t, samples, truth.temp)[1]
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
