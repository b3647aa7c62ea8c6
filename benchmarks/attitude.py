"""Measure `attitude` beside VQF and imufusion, and each calibration on the other platforms.

    python benchmarks/attitude.py [--no-network] [broad] [euroc] [tumvi] [crazyflie] [kitti]
        [platforms]

Exits with 1 if a target is missed.
"""

import sys
import time
from dataclasses import replace
from functools import cache

import imufusion
import numpy as np
import polars as pl
import vqf
from scipy.spatial.transform import Rotation

import undrift
from undrift.core.earth import STANDARD_GRAVITY
from undrift.metrics.attitude import attitude_errors
from undrift.metrics.open_loop import attitude_error, rms
from undrift.preprocess.alignment import align

import datasets
from harness import check, main, row

NETWORK = "--no-network" not in sys.argv
SETS = ("broad", "euroc", "tumvi", "crazyflie", "kitti")


@cache
def calibration_of(name):
    return undrift.fit(undrift.read_recordings(datasets.recordings(name, "train")), network=NETWORK)


@cache
def test_recordings(name):
    return undrift.read_recordings(datasets.recordings(name, "test"))


def scored_reference(recording, path):
    """As stamped. BROAD's authors score only the rows that they mark as movement."""
    log, reference = recording.imu, recording.reference
    t = reference.t + reference.epoch_ns / 1e9
    reference = replace(reference, t=t - log.epoch_ns / 1e9, epoch_ns=log.epoch_ns)
    if "broad" not in path.parts:
        return reference
    table = pl.read_parquet(path / "reference.parquet")
    return reference.only(np.interp(t, table[:, 0], table["movement"].cast(float)) > 0.5)


def by_vqf(log, delay=0.0, offline=False, magnetometer=False):
    """It holds each rate over the step before it, which already makes up half a step."""
    mag = (
        pl.DataFrame(log.mag).fill_nan(None).fill_null(strategy="forward") if magnetometer else None
    )
    inputs = [np.array(x) for x in (log.gyro, log.accel)]
    inputs.append(np.ascontiguousarray(mag.fill_null(0).to_numpy()) if magnetometer else None)
    found = vqf.offlineVQF(*inputs, log.step) if offline else vqf.VQF(log.step).updateBatch(*inputs)
    R_wb = Rotation.from_quat(found["quat9D" if magnetometer else "quat6D"], scalar_first=True)
    lead = delay and delay - log.step / 2
    return (R_wb * Rotation.from_rotvec(lead * (log.gyro - found["bias"]))).as_quat(
        scalar_first=True
    )


def by_imufusion(log):
    """With its own default settings, and its bias estimator."""
    ahrs, bias, q_wb = imufusion.Ahrs(), imufusion.Bias(), np.empty((len(log.t), 4))
    ahrs.set_settings(imufusion.AhrsSettings(sample_rate=1 / log.step))
    bias.set_settings(imufusion.BiasSettings(sample_rate=1 / log.step))
    for k, (gyro, accel) in enumerate(
        zip(np.degrees(log.gyro), log.accel / STANDARD_GRAVITY, strict=True)
    ):
        ahrs.update_no_magnetometer(bias.update(gyro), accel)
        q_wb[k] = ahrs.get_quaternion()
    return q_wb


def figures(recording, reference, calibration):
    """RMSE in degrees by method; then undrift's shares within two sigmas."""
    raw, delay = recording.imu, calibration.delay_s
    corrected = undrift.apply(calibration, recording).log
    ours = {
        "undrift": undrift.attitude(recording, calibration, magnetometer=False),
        "undrift, no calibration": undrift.attitude(recording, magnetometer=False),
        "undrift --smooth": undrift.attitude(
            recording, calibration, smooth=True, magnetometer=False
        ),
    }
    found = {name: x.q_wb for name, x in ours.items()} | {
        "VQF, raw": by_vqf(raw),
        "VQF, corrected": by_vqf(corrected),
        "VQF, corrected, given the delay": by_vqf(corrected, delay),
        "VQF offline, corrected": by_vqf(corrected, offline=True),
        "VQF offline, corrected, given the delay": by_vqf(corrected, delay, offline=True),
        "imufusion, raw": by_imufusion(raw),
        "imufusion, corrected": by_imufusion(corrected),
    }
    errors = {name: attitude_errors(raw.t, q, reference) for name, q in found.items()}
    rmse = {name: np.degrees(rms(e.inclination)) for name, e in errors.items()}
    covered = {
        f"tilt, {name}": np.mean(errors[name].inclination <= 2 * x.tilt_sigma[errors[name].sample])
        for name, x in ours.items()
    }
    e = errors["undrift"]
    covered["heading drift"] = np.mean(
        np.abs(e.heading_drift) <= 2 * ours["undrift"].heading_sigma[e.sample]
    )
    if raw.mag is not None:
        magnetic = undrift.attitude(recording, calibration)
        for name, q in {
            "undrift": magnetic.q_wb,
            "undrift, no calibration": undrift.attitude(recording).q_wb,
            "undrift --smooth": undrift.attitude(recording, calibration, smooth=True).q_wb,
            "VQF, raw": by_vqf(raw, magnetometer=True),
            "VQF, corrected, given the delay": by_vqf(corrected, delay, magnetometer=True),
            "VQF offline, raw": by_vqf(raw, offline=True, magnetometer=True),
        }.items():
            rmse[f"total: {name}"] = np.degrees(rms(attitude_errors(raw.t, q, reference).total))
        e = attitude_errors(raw.t, magnetic.q_wb, reference)
        covered["magnetic heading"] = np.mean(
            np.abs(e.heading) <= 2 * magnetic.heading_sigma[e.sample]
        )
    return rmse, covered


def on_set(name, limit):
    calibration = calibration_of(name)
    found = [
        figures(recording, scored_reference(recording, path), calibration)
        for recording, path in zip(
            test_recordings(name), datasets.recordings(name, "test"), strict=True
        )
    ]
    rmse, covered = (
        {key: np.mean([x[key] for x in part]) for key in part[0]}
        for part in zip(*found, strict=True)
    )
    print(f"       mean inclination RMSE (°), with a delay of {1e3 * calibration.delay_s:.1f} ms")
    for method, value in rmse.items():
        row(method, [value])
    check("inclination", rmse["undrift"], limit, "°")
    check("with no calibration, over VQF's", rmse["undrift, no calibration"] / rmse["VQF, raw"], 1)
    for what, share in covered.items():
        check(
            f"within two sigmas ({100 * share:.1f}%), from 94.5%: {what}",
            abs(100 * share - 94.5),
            4.5,
        )
    return rmse


def broad():
    rmse = on_set("broad", 0.5)
    check("smoothed inclination", rmse["undrift --smooth"], 0.32, "°")
    check("total error with the magnetometer", rmse["total: undrift"], 2.3, "°")


def euroc():
    on_set("euroc", 0.6)


def tumvi():
    on_set("tumvi", 0.9)


def crazyflie():
    on_set("crazyflie", 3.3)


def kitti():
    on_set("kitti", 2.0)


def platforms():
    """One sensor, with a turn-on bias and noise, is simulated on another's corrected motion."""
    print(
        "       simulated sensors on real motion. Open loop (°): classical, the chain; harmed runs"
    )
    motions = {
        name: [
            (undrift.apply(calibration_of(name), r).log, align(r).reference)
            for r in test_recordings(name)
        ]
        for name in SETS
    }
    for name, other in ((a, b) for a in SETS for b in SETS if a != b):
        calibration, rng, errors = calibration_of(name), np.random.default_rng(0), []
        for truth, reference in motions[other] * -(-20 // len(motions[other])):
            noise = calibration.rest.noise * np.sqrt(calibration.block_s / truth.step)
            turn_on = rng.normal(0, calibration.rest.bias_spread)
            raw = calibration.model.distort(
                replace(truth, gyro=rng.normal(truth.gyro + turn_on, noise))
            )
            chain = undrift.Corrector(calibration).run(raw.t, raw.gyro, raw.accel)[0]
            logs = calibration.model.correct(raw), raw.with_samples(chain)
            errors.append([np.degrees(rms(attitude_error(log, reference)[1])) for log in logs])
        classical, chain = np.transpose(errors)
        harmed = np.sum(chain > 1.5 * classical + 0.2)
        row(f"{name}'s on {other}, {len(errors)} runs", [classical.mean(), chain.mean(), harmed])
        check("over classical's", chain.mean() / classical.mean(), 1.05)


def cpu_seconds(work):
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    sys.argv = [word for word in sys.argv if word != "--no-network"]
    main(__doc__, broad, euroc, tumvi, crazyflie, kitti, platforms)
