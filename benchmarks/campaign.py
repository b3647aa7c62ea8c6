"""The published residual-LSTM experiment, simulated: a rate table in a thermal chamber.

    python benchmarks/campaign.py [ours] [published]

Three cycles are fitted and a fourth, with other rates, angles and order, is scored against the
true signal. `ours` also draws docs/campaign.png. Exits with 1 if a target is missed.
"""

import time
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from scipy.linalg import polar

import undrift
from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.solver.gauss_newton import solve
from undrift.core.rotations import unit
from undrift.metrics.open_loop import rms
from undrift.noise.allan import allan_deviation, averaging_factors
from undrift.report.figures.style import panels

from harness import check, main, row

SEEDS = (0, 1, 2)
RATE = 200
AVERAGING = 1  # s

# The consumer preset's datasheet sizes, but for these. They are the RMS over axes of a fit to the
# real sweep by a cubic in lagged temperature and the simulator's hysteresis loop.
SWEEP = {
    "gyro": {"thermal_bias": 3.7e-4, "hysteresis": 2.0e-3, "thermal_lag": 10},
    "accel": {"thermal_bias": 2.2e-3, "hysteresis": 0.027, "thermal_lag": 10},
}
NOT_POLYNOMIAL = ("thermal table", "thermal scale table", "asymmetry")


def steps(rng, rates, angle):
    """On each axis, laid level: a circle of poses, and three turns each way at each rate."""
    found = [{"rest": 100}]
    for axis in rng.permutation(["x", "y", "z"]):
        moves = [[{"turn": np.radians(angle), "rate": 0.35}, {"rest": 40}]] * 8 + [
            [{"turn": way * 6 * np.pi, "rate": np.radians(rate)}, {"rest": 5}]
            for rate in rates
            for way in (1, -1)
        ]
        found += [{"up": str(axis), "tilt": np.pi / 2}, {"rest": 10}]
        found += [step for k in rng.permutation(len(moves)) for step in moves[k]]
    return found


def cycle(seed, n, rates=(10, 30, 60), angle=45):
    """One power-up, from 25 °C through both ends and back, with an encoder 15 ms late."""
    rng = np.random.default_rng([seed, n])
    preset = undrift.load_scenario("rate-table")
    turns = np.array([0, rng.uniform(500, 700), rng.uniform(1500, 1800), 2300])
    scenario = preset.but(
        motion=preset.motion.but(steps=steps(rng, rates, angle), repeat=1),
        rate=RATE,
        vibration=1.0,
        temperature=list(zip(turns, [25, *rng.permutation([-20, 60]), 25], strict=True)),
        unit=seed,
        **{triad: getattr(preset, triad).but(**sizes) for triad, sizes in SWEEP.items()},
    )
    run = undrift.simulate_scenario(scenario, 10 * seed + n)
    encoder = undrift.Encoder(run.truth.log.t[::2] + 0.015, run.truth.encoder[::2])
    recording = replace(run.recording, name=f"cycle {n}", reference=None, encoder=encoder)
    # With nothing else to define them, the body's axes are the accelerometer's.
    turn = polar(run.calibration.model.accel_matrix, "left")[0]
    return recording, run.truth.log.samples @ np.kron(np.eye(2), turn).T


@cache
def data(seed):
    return [cycle(seed, n)[0] for n in range(3)], *cycle(seed, 3, (15, 25, 45), 50)


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def polynomial(seed, without):
    training, test, _ = data(seed)
    model, seconds = timed(lambda: solve([survey(r, 0.1) for r in training], without).model)
    return model.correct(test.imu), seconds


def residual(seed, log):
    error = log.samples - data(seed)[2]
    n = RATE * AVERAGING
    return error[: len(error) // n * n].reshape(-1, n, 6).mean(axis=1)


def measures(seed, log):
    """Gyro then accelerometer, each the RMS over axes: of the mean, then of the spread."""
    r = residual(seed, log)
    return [rms(x[axes]) for x in (r.mean(axis=0), r.std(axis=0)) for axes in np.s_[:3, 3:]]


def show(results):
    """From each method's (log, seconds) by seed. Returns the mean of its measures over seeds."""
    print("       mean (gyro mrad/s, accel mm/s²), spread (the same), seconds to fit")
    means = {}
    for name, runs in results.items():
        found = 1e3 * np.array([measures(s, log) for s, (log, _) in zip(SEEDS, runs, strict=True)])
        means[name] = found.mean(axis=0)
        row(name, [*means[name], np.mean([seconds for _, seconds in runs])])
        if "network" in name:
            for seed, values in zip(SEEDS, found, strict=True):
                row(f"  seed {seed}", values)
    return means


def fitted(preset, stages):
    """Each stage's (log, seconds) by seed, and the calibrations."""
    training = undrift.Training.preset(preset)
    fits = [timed(lambda s=s: undrift.fit(data(s)[0], seed=s, training=training)) for s in SEEDS]
    for calibration, _ in fits:
        kept = [t for t, score in calibration.validation.scores.items() if score.network_kept]
        print(f"       {preset} network kept for: {', '.join(kept) or 'neither triad'}", flush=True)
    results = {
        f"{preset}: {names}": [
            (undrift.apply(c, data(s)[1], names.split(",")).log, seconds)
            for s, (c, seconds) in zip(SEEDS, fits, strict=True)
        ]
        for names in stages
    }
    return results, [calibration for calibration, _ in fits]


def gains(seed, calibration):
    """How much of a small rate, added to the test cycle's gyro, comes out of the whole chain.

    Only about the vertical is it a true rotation: about z, gravity would mostly have to turn too.
    """
    log, up = data(seed)[1].imu, unit(data(seed)[2][:, 3:])
    plain = undrift.apply(calibration, log).log.gyro
    since = (log.t - 60) % 97
    shapes = {
        "0.3 °/s for 20 s": 0.3 * (since < 20),
        "1° in 2 s": 0.5 * (since < 2),
        "0.1 °/s at 0.5 Hz": 0.1 * np.sin(np.pi * log.t),
    }
    found = {}
    for (about, axis), (name, shape) in product({"z": [0, 0, 1], "up": up}.items(), shapes.items()):
        extra = (np.radians(shape) * (log.t > 60))[:, None] * axis
        sensed = replace(log, gyro=log.gyro + extra @ calibration.model.gyro_matrix.T)
        change = undrift.apply(calibration, sensed).log.gyro - plain
        found[f"{name} about {about}"] = np.sum(change * extra) / np.sum(extra**2)
    return found


def draw_allan(results):
    """Of the residual over the whole test cycle, motion included, so that it cannot be gamed."""
    figure, axes = panels(2)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    for name, runs in results.items():
        error = runs[0][0].samples - data(SEEDS[0])[2]
        factors = averaging_factors(len(error))[10:]
        curves = np.array([allan_deviation(x, factors) for x in error.T]).reshape(2, 3, -1)
        gyro, accel = np.sqrt(np.mean(curves**2, axis=1))
        axes[0].loglog(factors / RATE, np.degrees(gyro) * 3600, label=name)
        axes[1].loglog(factors / RATE, accel * 1e3)
        at = [
            np.interp(tau, factors / RATE, x)
            for x in (np.degrees(gyro) * 3600, accel * 1e3)
            for tau in (1, 100)
        ]
        row(f"Allan, {name}", at)
    for panel, title in zip(axes, ("gyro (°/h)", "accelerometer (mm/s²)"), strict=True):
        panel.set_title(
            f"Allan deviation of the residual, simulated {title}", loc="left", fontsize=11
        )
        panel.set_xlabel("averaging time (s)")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs/campaign.png", dpi=90)


def ours():
    chain = "classical,rest,network"
    stages, calibrations = fitted(
        "default", ["classical", "classical,rest", "classical,network", chain]
    )
    results = {
        "raw": [(data(s)[1].imu, 0) for s in SEEDS],
        "polynomial": [polynomial(s, (*NOT_POLYNOMIAL, "thermal lag")) for s in SEEDS],
        "polynomial with lags": [polynomial(s, NOT_POLYNOMIAL) for s in SEEDS],
    } | stages
    means = show(results)
    lower = 100 * (1 - means[f"default: {chain}"] / means["polynomial"])
    names = "gyro mean", "accelerometer mean", "gyro spread", "accelerometer spread"
    for name, value, target in zip(names, lower, (70, 70, 64, 39), strict=True):
        check(f"{name}, below the polynomial's", value, target, "%", at_least=True)
    passed = [gains(*pair) for pair in zip(SEEDS, calibrations, strict=True)]
    for name in passed[0]:
        worst = max(abs(found[name] - 1) for found in passed)
        check(f"gain on {name}, off unity in the worst seed", 100 * worst, 5, "%")
    print("       at 1 and 100 s: gyro (°/h), then accelerometer (mm/s²)")
    draw_allan(
        {
            k: results[k]
            for k in ("raw", "polynomial", "polynomial with lags", "default: classical,network")
        }
    )


def published():
    show(fitted("published", ["classical,network", "classical,rest,network"])[0])


if __name__ == "__main__":
    main(__doc__, ours, published)
