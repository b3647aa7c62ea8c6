"""Measure calibration with no reference against its targets, with default settings.

    python benchmarks/bench.py [by_hand] [faces] [table] [earth] [thermal] [pair] [coverage] [speed]

Exits with 1 if a target is missed.
"""

import json
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

import undrift
from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.solver.gauss_newton import solve
from undrift.core.earth import EARTH_RATE, STANDARD_GRAVITY
from undrift.metrics.open_loop import rms
from undrift.parallel.threads import one_thread

import datasets
from harness import best_time, check, main, row

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import benches


def fitted(*names, **options):
    paths = [datasets.DATA / name for name in names]
    recordings = undrift.read_recordings(paths, undrift.ReadOptions(**options))
    return undrift.fit(recordings, network=False), recordings


def counts_per_si(recording):
    units = recording.format.units
    return np.repeat([np.degrees(units.gyro_counts), units.accel_counts / STANDARD_GRAVITY], 3)


def percent_off(ours, theirs):
    return 100 * np.abs(np.divide(ours, theirs) - 1).max()


def by_hand():
    calibration, [recording] = fitted("bench/xsens_by_hand.csv", gravity=9.81744)
    scales = np.diag(calibration.model.inverse) / counts_per_si(recording)
    check("Xsens scales against imu_tk's", percent_off(scales, datasets.IMU_TK_SCALES), 0.2, "%")
    stages = undrift.evaluate(calibration, [recording]).recordings[0].stages
    check("gravity's norm, RMS over rests", 1e3 * stages["classical"].gravity_mps2, 1.1, " mm/s²")
    print(f"       the same, held out: {1e3 * calibration.validation.gravity[1]:.2f} mm/s²")
    check("tilt closure, held out", np.degrees(calibration.validation.closure[1]), 0.17, "°")
    for unit, (scale, bias) in enumerate(datasets.MPU9150):
        options = {"columns": "ax,ay,az,gx,gy,gz", "rate": 100, "gravity": 9.81}
        model = fitted(f"bench/mpu9150_unit{unit}.log", **options)[0].model
        off = np.abs(100 * (np.diag(model.accel_matrix) - 1) - scale).max()
        check(f"MPU-9150 {unit} accelerometer scale against the paper", off, 0.15, " points")
        check("  and bias", np.abs(model.accel_bias - bias).max(), 0.02, " m/s²")


def faces():
    calibration, [recording] = fitted("bench/six_faces_labelled.csv", rate=204.8, gravity=9.81)
    model = calibration.model
    gains = np.linalg.norm([*model.gyro_matrix, *model.accel_matrix], axis=1)
    theirs = json.loads((datasets.DATA / "bench/six_faces_labelled.imucal.json").read_text())
    expected = [*np.degrees(np.diag(theirs["K_g"])), *np.diag(theirs["K_a"])]
    off = percent_off(gains * counts_per_si(recording), expected)
    check("labelled scales against imucal's", off, 0.2, "%")
    calibration, recordings = fitted("bench/six_faces_unlabelled.csv", rate=102.4, gravity=9.81)
    seen = [e.sigma is not None for e in calibration.estimates if e.group.endswith(" scale")]
    check("unlabelled: scales that are estimated", sum(seen), 6, at_least=True)
    stages = list(undrift.evaluate(calibration, recordings).recordings[0].stages.values())[:2]
    row("gravity's norm (m/s²), raw and after", [s.gravity_mps2 for s in stages])
    row("tilt closure (°), raw and after", [s.closure_deg for s in stages])


def table():
    names = "bench/table_bmi160_faces.csv", "bench/table_bmi160_rates.csv"
    calibration, (resting, turning) = fitted(*names, rate=15, table_rates=25)
    stages = undrift.evaluate(calibration, [resting]).recordings[0].stages
    raw, after = (100 * stages[s].gravity_mps2 / STANDARD_GRAVITY for s in ("raw", "classical"))
    check(f"the faces off 1 g, RMS (raw {raw:.2f}%)", after, 0.5, "%")
    gyro = undrift.apply(calibration, turning, ["classical"]).log.gyro
    for name, rates in (("raw", turning.imu.gyro), ("corrected", gyro)):
        steady = [np.degrees(rates[rows].mean(axis=0)) for rows in datasets.BMI160_TURNS]
        row(f"{name} °/s, each turn", np.linalg.norm(steady, axis=1))
        half = np.linalg.norm(np.diff(np.reshape(steady, (3, 2, 3)), axis=1)[:, 0], axis=1) / 2
        row(f"{name} °/s, half of one way less the other", half)
    check("those off 25 °/s", percent_off(half, 25), 0.5, "%")


def earth():
    names = "bench/ring_laser_x_up.csv", "bench/ring_laser_x_down.csv"
    calibration, recordings = fitted(*names, latitude=51.0784)
    expected = EARTH_RATE * np.sin(recordings[0].latitude) * np.array([1, -1])
    raw = percent_off([r.imu.gyro[:, 0].mean() for r in recordings], expected)
    after = [undrift.apply(calibration, r).log.gyro[:, 0].mean() for r in recordings]
    check(f"the vertical Earth's rate (raw {raw:.1f}%)", percent_off(after, expected), 5, "%")


def thermal():
    options = {"columns": "temp,ax,ay,az,gx,gy,gz", "accel_unit": "counts", "gyro_unit": "deg/s"}
    calibration, _ = fitted(
        "thermal/bmi270_cold.csv", "thermal/bmi270_hot.csv", rate=100, **options
    )
    slopes = 1e3 * np.degrees(calibration.model.thermal.coefficients[:3, 0])
    row("gyro slopes (m°/s/°C)", slopes)
    check("off the published", np.abs(slopes - datasets.BMI270_SLOPES).max(), 0.5, " m°/s/°C")


def pair():
    a, b = (undrift.read_recording(datasets.DATA / f"bench/pair_imu{n}.csv") for n in (1, 2))
    found = undrift.compare(a, b)
    angle = np.degrees(np.arccos((np.trace(found.R_ab) - 1) / 2))
    row(
        "delay (ms), angle (°), distance (mm)",
        [1e3 * found.delay_s, angle, 1e3 * np.linalg.norm(found.lever_arm)],
    )
    for name, x in (("raw", found.raw), ("matched", found.matched)):
        row(f"{name}: gyro (°/s), accelerometer (m/s²)", [np.degrees(x.gyro), x.accel])


def _warm_table(unit):
    """With no hysteresis, which no parameter stands for."""
    s = benches.scenario("rate-table", unit, steps=benches.table_steps(np.pi / 2), repeat=3)
    ramp = [(0, 25), (200, 60), (550, -10), (700, 25)]
    return s.but(temperature=ramp, gyro=s.gyro.but(hysteresis=0), accel=s.accel.but(hysteresis=0))


@one_thread()
def coverage():
    level = benches.table_steps(np.pi / 2)
    for name, make in {
        "by hand": lambda unit: benches.scenario("by-hand", unit),
        "six labelled faces": lambda unit: benches.scenario("six-faces", unit),
        "table": lambda unit: benches.scenario("rate-table", unit, steps=level),
        "table in a chamber": _warm_table,
    }.items():
        held = defaultdict(list)
        for seed in range(100):
            scenario = make(seed)
            solution = solve([survey(benches.run(scenario, seed), 0.1)])
            for (group, _), error in benches.normalised_errors(scenario, solution).items():
                held[group].append(abs(error) < 1.96)
        share = 100 * np.mean(np.concatenate(list(held.values())))
        check(f"{name}: 95% intervals that hold the truth", share, 90, "%", at_least=True)
        check("  and at most", share, 99, "%")
        row(
            "  the least and most of any group",
            100 * np.quantile([np.mean(x) for x in held.values()], [0, 1]),
        )


def speed():
    for name in ("by-hand", "rate-table", "tumble"):
        scenario = undrift.load_scenario(name, "consumer", 600)
        scenario = scenario.but(rate=200, temperature=[(0, 20), (600, 45)])
        if name == "by-hand":
            scenario = scenario.but(motion=scenario.motion.but(poses=67))
        recording = undrift.simulate_scenario(scenario).recording
        if name != "tumble":
            recording = replace(recording, reference=None)
        seconds = best_time(lambda r=recording: undrift.fit([r], network=False))
        check(f"10 minutes of {name} at 200 Hz, folds included", seconds, 5, " s")
        if name == "by-hand":
            peer = best_time(lambda r=recording: _ellipsoid(r))
            print(f"       {seconds / peer:.1f}x one SciPy fit of the accelerometer alone")


def _ellipsoid(recording):
    """The textbook multi-position fit, to every sample at rest."""
    s = survey(recording, 0.1)
    force = recording.imu.accel[s.resting[s.grid.index]]

    def errors(x):
        matrix = np.eye(3)
        matrix[np.triu_indices(3)] += x[3:]
        return np.linalg.norm((force - x[:3]) @ matrix.T, axis=1) - recording.gravity

    return rms(least_squares(errors, np.zeros(9)).fun)


if __name__ == "__main__":
    main(__doc__, by_hand, faces, table, earth, thermal, pair, coverage, speed)
