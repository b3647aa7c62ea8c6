import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import undrift
from undrift.noise.allan import allan_deviation, interval_factors
from undrift.noise.likelihood import fit_terms, spectrum
from undrift.simulate import noise

from makers import still, tumbling

N = np.repeat([1.2e-4, 1.5e-3], 3)


def at_rest(seconds=1800, rate=100, seed=0, coloured=True):
    gyro = {
        "white_noise": N[0],
        "bias_instability": 5e-5 * coloured,
        "random_walk": 1e-5 * coloured,
    }
    scenario = undrift.Scenario(duration=seconds, rate=rate, gyro=gyro, accel={"white_noise": N[3]})
    return undrift.simulate_scenario(scenario, seed).recording.imu


def analysed(log):
    return undrift.allan(undrift.Recording("log", log))


@pytest.fixture(scope="module")
def clean():
    return at_rest()


def test_stable32s_table_to_its_printed_digits(data):
    folder = data / "static" / "stable32"
    rates = np.diff(np.loadtxt(folder / "PHASE.DAT"))
    table = np.loadtxt(folder / "phase_dat_oadev_octave.txt")
    factors = table[:, 0].astype(int)
    found = allan_deviation(rates, factors)
    assert [f"{x:.4e}" for x in found] == [f"{x:.4e}" for x in table[:, 5]]
    white = np.tile([0, 1, 0, 0], (len(factors), 1))
    ends = found * interval_factors(len(rates), factors, white, 0.683)
    np.testing.assert_allclose(ends.T, table[:, [4, 6]], rtol=0.02)


def test_the_deviation_is_its_definition():
    x = 1e4 + np.random.default_rng(0).normal(size=700_000)
    for m in (1, 7, 9000, 210_001):
        means = signal.fftconvolve(x - 1e4, np.ones(m) / m, "valid")
        expected = np.sqrt(np.mean((means[m:] - means[:-m]) ** 2) / 2)
        assert allan_deviation(x, [m])[0] == pytest.approx(expected, rel=1e-8)


def test_a_long_drifting_log_keeps_its_precision_and_its_terms():
    rng, n = np.random.default_rng(0), 1_100_000
    x = rng.normal(0, 1e-3, n) + np.cumsum(rng.normal(0, 1e-6, n)) + 1e-8 * np.arange(n)
    factors, phase = np.array([1, 100, 10_000, 250_000]), np.cumsum(np.append(0, x - x.mean()))
    expected = [
        np.sqrt(np.mean((phase[2 * m :] - 2 * phase[m:-m] + phase[: -2 * m]) ** 2) / 2) / m
        for m in factors
    ]
    np.testing.assert_allclose(allan_deviation(x, factors), expected, rtol=1e-7)
    _, density, _, walk, ramp = fit_terms(spectrum(x, 0.01))[1]
    for interval, truth, width in ((density, 1e-4, 0.005), (walk, 1e-5, 0.25), (ramp, 1e-6, 0.5)):
        assert interval.low < truth < interval.high < interval.low + width * truth


def test_intervals_cover_the_truth_and_are_not_too_wide():
    rng, n, step = np.random.default_rng(0), 6000, 0.5
    truth = np.array([1e-4, 1e-4, 5e-5, 8e-6, 5e-7])
    q, density, instability, walk, ramp = truth[:, None] * np.ones(150)
    x = np.diff(rng.normal(0, q, (n + 1, 150)), axis=0) / step + np.outer(np.arange(n) * step, ramp)
    x += noise.white(density, n, step, rng) + noise.flicker(instability, n, rng)
    x += noise.random_walk(walk, n, step, rng)
    fits = [fit_terms(spectrum(column, step))[1] for column in x.T]
    covered = np.array(
        [[i.low <= t <= i.high for i, t in zip(f, truth, strict=True)] for f in fits]
    )
    assert covered.mean(axis=0).min() > 0.89
    assert 0.925 < covered.mean() < 0.975


@pytest.mark.parametrize("rate", [1, 100, 400])
def test_the_density_does_not_depend_on_the_rate(rate):
    found = analysed(at_rest(30_000 / rate, rate, coloured=False))
    np.testing.assert_allclose(found.noise.density, N, rtol=0.025)


def test_three_terms_are_kept_apart_and_an_absent_one_is_bounded():
    found = analysed(at_rest(20_000, 5))
    np.testing.assert_allclose(found.noise.instability[:3], 5e-5, rtol=0.3)
    np.testing.assert_allclose(found.noise.walk[:3], 1e-5, rtol=0.2)
    assert [axis.value for axis in found.accel.random_walk] == [None] * 3
    assert found.noise.walk[3:].tolist() == [axis.high for axis in found.accel.random_walk]
    assert found.record_s > found.used_s


def test_three_seconds_give_bounds_and_a_length_to_record():
    found = analysed(at_rest(3))
    np.testing.assert_allclose(found.noise.density, N, rtol=0.25)
    assert found.noise.walk.min() > 0
    assert found.record_s >= 3600


def only(log, keep):
    return undrift.ImuLog(log.t[keep], log.gyro[keep], log.accel[keep])


def plus(log, shape):
    return log.with_samples(log.samples + np.outer(shape, 100 * N))


def low_passed(log):
    sections = signal.butter(2, 10, fs=100, output="sos")
    return log.with_samples(
        log.samples[0] + signal.sosfilt(sections, log.samples - log.samples[0], axis=0)
    )


FAULTS = {
    "fitted only up to": low_passed,
    "bumps left out, at 898-902 s": lambda log: plus(
        log, 30 * (np.abs(log.t - 900) < 0.5) * np.cos(9 * log.t)
    ),
    "bumps left out": lambda log: plus(log, 30 * (np.abs(log.t - 900) < 0.3) + 0.2 * (log.t > 900)),
    "holes closed up, at 894-905 s": lambda log: only(log, np.abs(log.t - 900) > 5),
    "dropped rows": lambda log: only(log, np.random.default_rng(0).random(len(log.t)) > 0.01),
    "warm-up": lambda log: plus(log, np.exp(-log.t / 60)),
    "tones left out of the fit, near 3": lambda log: plus(
        log, 0.1 * np.sin(2 * np.pi * 3.1 * log.t)
    ),
}


@pytest.mark.parametrize("note", FAULTS)
def test_faults_are_left_out_and_reported(clean, note):
    found = analysed(FAULTS[note](clean))
    assert note in " ".join(found.notes)
    np.testing.assert_allclose(found.noise.density, N, rtol=0.05)
    np.testing.assert_allclose(found.noise.walk[:3], 1e-5, rtol=0.7)


def test_a_clean_log_loses_nothing(clean):
    found = analysed(clean)
    assert (found.notes, found.used_s) == ((), pytest.approx(1800))


def test_a_moving_sensor_is_refused_with_the_times():
    with pytest.raises(undrift.UndriftError, match="moves, at 6-86 s, 92-120 s"):
        analysed(tumbling(120).imu)


def test_a_sensor_with_no_noise_is_refused():
    with pytest.raises(undrift.UndriftError, match="gyro reads a constant"):
        analysed(still(60))


@pytest.mark.parametrize(
    ("gyro", "cause"),
    [
        (lambda w: 0 * w, "reads a constant in x, y, z"),
        (lambda w: np.round(w + np.array([0.004, 0.005, 0.003]), 2), "digits, or its counts, hide"),
        (lambda w: w * [1, 0, 1], "constant in y:"),
    ],
)
def test_noise_that_cannot_be_seen_has_no_value_and_is_not_stored(clean, calibration, gyro, cause):
    log = clean.between(0, 60)
    found = analysed(replace(log, gyro=gyro(log.gyro)))
    assert cause in " ".join(found.notes)
    assert found.gyro.noise_density[1].model_dump() == {"value": None, "low": 0, "high": None}
    assert found.accel.noise_density[0].value == pytest.approx(N[3], rel=0.05)
    with pytest.raises(undrift.UndriftError, match=cause):
        undrift.with_noise(calibration, found)


def test_rounding_that_only_adds_to_the_noise_is_measured_and_noted(clean):
    log = clean.between(0, 60)
    found = analysed(replace(log, gyro=np.round(log.gyro / 0.002) * 0.002))
    assert re.match(r"rounding to 0.002 rad/s adds 1[0-3]% to the gyro", found.notes[0])
    np.testing.assert_allclose(found.noise.density[:3], 1.11 * N[0], rtol=0.04)


def test_fit_stores_the_noise_of_a_long_rest(clean):
    calibration = undrift.fit([undrift.Recording("", clean.between(0, 400))], network=False)
    np.testing.assert_allclose(calibration.model.noise.density, N, rtol=0.02)
    assert calibration.noise_terms["gyro"].noise_density[0].low < calibration.model.noise.density[0]


def test_the_fitted_curve_lies_on_a_real_sensors(data):
    log = undrift.read_recording(
        data / "static/adis16405_100hz.csv.gz", undrift.ReadOptions(rate=100)
    )
    curve = undrift.allan(log).curve
    within = (curve.tau > 0.5) & (curve.tau < 50)
    np.testing.assert_allclose(curve.fitted[within], curve.deviation[within], rtol=0.15)
