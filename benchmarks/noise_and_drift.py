"""Measure allan, the simulator and the strapdown integrator against their targets and peers.

    python benchmarks/noise_and_drift.py [coverage] [faults] [adis] [peers]

Exits with 1 if a target is missed.
"""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
from scipy import signal

import undrift
from undrift.core.earth import Earth
from undrift.core.model.noise import TERMS
from undrift.navigation.strapdown import State, strapdown
from undrift.noise.allan import allan_deviation
from undrift.simulate.datasheet import draw_sensor

import datasets
from harness import best_time, check, main, row

SEEDS = 200

# Q, N, B, K and ramp. The gyro has the usual three of a phone-grade part; the accelerometer has
# all five, Q coming from a pulse counter as its resolution * step / sqrt(12).
GYRO = [0, 1.2e-4, 5e-5, 8e-6, 0]
ACCEL = [0.02 * 0.01 / 12**0.5, 1.5e-3, 6e-4, 8e-5, 1e-5]


def _at_rest(seed, seconds=7200, rate=100):
    gyro, accel = (
        {"white_noise": n, "bias_instability": b, "random_walk": k, "ramp": (r, -r, r)}
        for _, n, b, k, r in (GYRO, ACCEL)
    )
    accel |= {"resolution": 0.02, "carry": True}
    scenario = undrift.Scenario(duration=seconds, rate=rate, gyro=gyro, accel=accel)
    return undrift.simulate_scenario(scenario, seed).recording


def _intervals(seed):
    """(triads, terms, axes, 3): value or NaN, low, high."""
    found = undrift.allan(_at_rest(seed))
    cells = [
        [[(i.value, i.low, i.high) for i in getattr(triad, term)] for term in TERMS]
        for triad in (found.gyro, found.accel)
    ]
    return np.array(cells, dtype=float)


def coverage():
    with ProcessPoolExecutor() as pool:
        value, low, high = np.moveaxis(list(pool.map(_intervals, range(SEEDS))), -1, 0)
    truth = np.array([GYRO, ACCEL])[:, :, None]
    covered = 100 * ((low <= truth) & (truth <= high)).mean(axis=(0, 3))
    print(f"       simulated: {SEEDS} seeds of 2 h at 100 Hz, three axes each")
    for name, terms, shares in zip(("gyro", "accel"), (GYRO, ACCEL), covered, strict=True):
        for term, size, share in zip(TERMS, terms, shares, strict=True):
            label = f"{name} {term}{'' if size else ', truly zero'}: covers {share:.1f}%"
            check(f"{label}, from 95% by", abs(share - 95), 3, " points")
    for name, error in zip(
        ("gyro", "accel"), np.moveaxis(value[:, :, 1] / truth[:, 1] - 1, 1, 0), strict=True
    ):
        check(f"{name} N, RMS error", 100 * np.sqrt(np.mean(error**2)), 0.5, "%")


def faults():
    recording = _at_rest(0)
    log, t = recording.imu, recording.imu.t
    sizes = np.repeat([0.01, 0.1], 3)

    def only(keep):
        return undrift.ImuLog(t[keep], log.gyro[keep], log.accel[keep])

    def filtered(order):
        sections = signal.butter(order, 10, fs=100, output="sos")
        return log.with_samples(
            log.samples[0] + signal.sosfilt(sections, log.samples - log.samples[0], axis=0)
        )

    spoiled = {
        "first-order low-pass at 10 Hz": filtered(1),
        "fourth-order low-pass at 10 Hz": filtered(4),
        "a 1 s bump": log.with_samples(
            log.samples + np.outer((np.abs(t - 3000) < 0.5) * np.cos(9 * t), 30 * sizes)
        ),
        "a 10 s hole": only(np.abs(t - 3000) > 5),
        "1% of rows dropped": only(np.random.default_rng(0).random(len(t)) > 0.01),
        "a warm-up": log.with_samples(log.samples + np.outer(np.exp(-t / 200), sizes)),
    }
    for name, bad in spoiled.items():
        found = undrift.allan(replace(recording, imu=bad))
        error = np.abs(found.noise.density / np.repeat([GYRO[1], ACCEL[1]], 3) - 1).max()
        check(f"N on the worst axis with {name}", 100 * error, 5, "%")
        print(f"       {'; '.join(found.notes)}")


def adis():
    found = undrift.allan(undrift.read_recording(datasets.ADIS, undrift.ReadOptions(rate=100)))
    curve = found.curve
    within = (curve.tau[:, None] >= 0.45 / found.band_hz) & (curve.tau[:, None] < found.used_s / 30)
    misfit = np.where(within, 100 * np.abs(curve.fitted / curve.deviation - 1), np.nan)
    print(
        "       real: gyro x y z, accel x y z, from the top of the band to a thirtieth of the log"
    )
    row("top of the fitted band (Hz)", found.band_hz)
    row("median misfit of the curve (%)", np.nanmedian(misfit, axis=0))
    row("largest misfit (%)", np.nanmax(misfit, axis=0))


def peers():
    import allantools
    import imu_error_model
    import pandas
    import pyins

    x = np.random.default_rng(0).standard_normal((6, 10_000_000))
    factors = np.unique(np.geomspace(1, 2_500_000, 109).astype(int))
    ours = best_time(lambda: [allan_deviation(channel, factors) for channel in x])
    theirs = best_time(lambda: [allantools.oadev(c, 1, "freq", factors) for c in x], 1)
    check(f"Allan in {ours:.2f} s, against allantools", theirs / ours, 30, "x", True)

    run_ = undrift.simulate_scenario(undrift.load_scenario("car", "perfect", 10_000))
    log, start = run_.recording.imu, State.of(run_.recording.reference)
    ours = best_time(lambda: strapdown(log, start, Earth(9.806, 0.8)), 5)
    frame = pandas.DataFrame(log.samples, log.t, pyins.util.GYRO_COLS + pyins.util.ACCEL_COLS)
    pva = pandas.Series([45.0] + [0] * 5 + [180, 0, 0], pyins.util.TRAJECTORY_COLS, name=0.0)

    def integrate():
        increments = pyins.strapdown.compute_increments_from_imu(frame, "rate")
        pyins.strapdown.Integrator(pva).integrate(increments)

    name = f"strapdown at {len(log.t) / ours / 1e6:.1f} million samples/s, against python-ins"
    check(name, best_time(integrate) / ours, 15, "x", True)

    # Both apply errors to a given truth: the consumer preset here, and fewer of them in the peer.
    sensor = draw_sensor(undrift.load_scenario("consumer"), np.random.default_rng(0))
    ours = best_time(lambda: sensor.measure(log, np.random.default_rng(0))) / len(log.t)
    axis = imu_error_model.AxisConfig(
        white_noise_density=1e-4,
        turn_on_bias_std=1e-3,
        bias_std=1e-4,
        bias_correlation_time=100,
        flicker_bias_std=1e-4,
        flicker_min_correlation_time=0.01,
        flicker_max_correlation_time=1e4,
        scale_factor=0.01,
        misalignment_std=0.01,
    )
    model = imu_error_model.ImuModel(imu_error_model.ImuConfig(accelerometer=axis, gyroscope=axis))
    truth, n = run_.recording.reference, 10_000
    states = list(zip(truth.t[:n], truth.velocity, truth.R_wb[:n].as_matrix(), strict=False))

    def measure():
        model.reset()
        for state in states:
            model.measure(*state)

    name = f"simulation at {1e-6 / ours:.1f} million samples/s, against imu-error-model"
    check(name, best_time(measure) / n / ours, 100, "x", True)


if __name__ == "__main__":
    main(__doc__, coverage, faults, adis, peers)
