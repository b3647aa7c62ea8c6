"""Measure fit, apply and evaluate against their targets, with default settings.

    python benchmarks/main_job.py [--no-network] [euroc] [tumvi] [broad] [crazyflie] [kitti]
        [shaft] [car] [thermal] [simulated] [speed]

Exits with 1 if a target is missed.
"""

import os
import sys
import tempfile
from dataclasses import replace

import numpy as np

import undrift
from undrift.metrics.open_loop import rms
from undrift.workflows.demo import simulated_runs

import baselines
import datasets
from harness import check, main, row, run

NETWORK = "--no-network" not in sys.argv
SEEDS = (0, 1, 2) if NETWORK else (0,)


def fit(recordings, seed=0):
    return undrift.fit(recordings, network=NETWORK, seed=seed)


def validation_gains(calibration):
    """The network's gain in percent for each triad, and whether it was kept."""
    scores = calibration.validation.scores.values()
    return [(100 * (1 - s.network / s.rest), s.network_kept) for s in scores if s.network]


def show_verdicts(calibrations):
    if not NETWORK:
        return
    for triad, gains in zip(
        ("gyro", "accel"), zip(*map(validation_gains, calibrations), strict=True), strict=True
    ):
        words = ", ".join(f"{gain:+.0f}% {'kept' if kept else 'no gain'}" for gain, kept in gains)
        print(f"       {triad} network in validation, by seed: {words}")


def measure(evaluations, name):
    """(seeds, stages, recordings)."""
    values = [
        [[getattr(s, name) for s in r.stages.values()] for r in e.recordings] for e in evaluations
    ]
    return np.transpose(values, (0, 2, 1))


def check_no_harm(attitude):
    """From (stages, recordings): the chain against the raw log, and against classical alone."""
    raw, classical, *_, chain = attitude
    check("mean, over raw's", chain.mean() / raw.mean(), 1.05)
    check("mean, over classical's", chain.mean() / classical.mean(), 1.05)
    harmed = chain > 1.5 * np.minimum(raw, classical) + 0.2
    check("recordings past 1.5 times the better of those, plus 0.2°", harmed.sum(), 0)
    return harmed


def on_set(name):
    """Fit on a set's training recordings, and score the others. Gives the mean error too."""
    training, test = (
        undrift.read_recordings(datasets.recordings(name, part)) for part in ("train", "test")
    )
    calibration = fit(training)
    print(f"       kept: {', '.join(t.name for t in calibration.trials if t.kept)}")
    evaluation = undrift.evaluate(calibration, test)
    if evaluation.held_out_attitude_rmse_deg:
        print("       attitude RMSE (°): raw, classical, +rest, +network")
        [attitude] = measure([evaluation], "attitude_rmse_deg")
    else:
        print("       the drift (°) that the mean gyro residual gives in 100 s, by stage")
        [residuals] = measure([evaluation], "gyro")
        attitude = np.vectorize(lambda r: 100 * np.degrees(np.linalg.norm(r.mean)))(residuals)
    for recording, values in zip(test, attitude.T, strict=True):
        row(recording.name, values)
    row("mean", attitude.mean(axis=1))
    for k in np.flatnonzero(check_no_harm(attitude)):
        print(f"       harmed: {test[k].name}")
    return training, attitude[-1].mean()


def broad():
    check("mean attitude RMSE", on_set("broad")[1], 3.5, "°")
    print("       with help: fitted on itself. Attitude RMSE (°), then gyro scale and skew (%)")
    for path in datasets.recordings("broad", "test"):
        if path.name[:2] in ("08", "29", "35"):
            recording = undrift.read_recording(path)
            own = undrift.fit([recording], network=False)
            [score] = undrift.evaluate(own, [recording]).recordings
            error = 100 * (own.model.gyro_matrix - np.eye(3))
            skew = (error + error.T)[[1, 0, 0], [2, 2, 1]]
            row(path.name, [score.stages["rest"].attitude_rmse_deg, *np.diag(error), *skew])


def crazyflie():
    on_set("crazyflie")


def kitti():
    on_set("kitti")


def shaft():
    training, _ = on_set("shaft")
    slow = undrift.fit([r for r in training if "slow" in r.name], network=False)
    row("gyro corrections, from the slow runs", scales := np.diag(slow.model.inverse)[:3])
    worst = np.abs(scales - datasets.SHAFT_CORRECTIONS).max()
    check("against the known ones", 100 * worst, 0.3, " points")


def car():
    on_set("car")


def in_motion(train_paths, test_paths, limit, least_share):
    training, test = (
        [undrift.read_recording(p) for p in paths] for paths in (train_paths, test_paths)
    )
    calibrations = [fit(training, seed) for seed in SEEDS]
    evaluations = [undrift.evaluate(c, test) for c in calibrations]
    attitude = measure(evaluations, "attitude_rmse_deg")
    print(f"       attitude RMSE (°) on {', '.join(r.name for r in test)}, and their mean")
    for stage, values in zip(("raw", "classical", "+rest"), attitude[0], strict=False):
        row(stage, [*values, values.mean()])
    for seed, values in zip(SEEDS, attitude[:, 3], strict=True):
        row(f"+network, seed {seed}", [*values, values.mean()])
    first = calibrations[0]
    line = baselines.vibration_line(first, training)
    row("mean, +rest and a line in vibration", [baselines.attitude_rmse(first, test, line)])
    for name, seconds in (("the first 10 s", 10), ("the whole run", np.inf)):
        helped = [[baselines.given_bias(c, r, seconds) for r in test] for c in calibrations]
        row(f"with help: the bias of {name}", [*np.mean(helped, axis=0), np.mean(helped)])
    short = {}
    for name in ("attitude_1s_deg", "position_1s_m"):
        row(f"{name}, by stage", by_stage := measure(evaluations, name).mean(axis=(0, 2)))
        short[name] = by_stage[-1]
    show_verdicts(calibrations)
    final = attitude[:, 3].mean()
    share = 100 * (1 - final / attitude[:, 2].mean())
    check_no_harm(attitude.mean(axis=0))
    check("the network's share", share, least_share, "%", True)
    check("mean attitude RMSE", final, limit, "°")
    return calibrations[0], attitude, short


def euroc():
    _, attitude, short = in_motion(datasets.EUROC_TRAIN, datasets.EUROC_TEST, 1.1, 15)
    raw = attitude[0, 0]
    row("mean without V1_01, by stage", np.delete(attitude, 2, axis=2).mean(axis=(0, 2)))
    check("attitude after 1 s", short["attitude_1s_deg"], 0.14, "°")
    check("position after 1 s", short["position_1s_m"], 0.05, " m")
    for path, ours, published in zip(
        datasets.EUROC_TEST, raw, datasets.EUROC_PUBLISHED_RAW, strict=True
    ):
        limit = 1 if path.name.startswith("V1_01") else 0.1
        check(f"raw {path.name} against the published figure", abs(ours - published), limit, "°")


def tumvi():
    calibration, *_ = in_motion(datasets.TUMVI_TRAIN, datasets.TUMVI_TEST, 1.2, 0)
    scales = np.diag(calibration.model.inverse)[:3]
    worst = np.abs(scales / datasets.TUMVI_OFFICIAL_SCALES - 1).max()
    check("gyro scales against the official ones", 100 * worst, 0.5, "%")


def thermal():
    options = undrift.ReadOptions(time_unit="us", gyro_unit="rad/s")
    recording = undrift.read_recording(datasets.SWEEP, options)
    log = recording.imu
    early = log.t < datasets.SWEEP_HOTTEST
    training = replace(recording, imu=log.between(0, datasets.SWEEP_HOTTEST))
    calibrations = [fit([training], seed) for seed in SEEDS]

    def late_error(calibration, stages):
        """The true force is gravity, in the direction that the training part gives."""
        samples = undrift.apply(calibration, recording, stages).log.samples
        up = samples[early, 3:].mean(axis=0)
        return samples[~early] - [0, 0, 0, *(recording.gravity * up / np.linalg.norm(up))]

    errors = {
        "cubic": baselines.cubic_error(log, early)[~early],
        "classical": late_error(calibrations[0], ["classical"]),
    }
    for seed, calibration in zip(SEEDS, calibrations, strict=True):
        errors[f"+network, seed {seed}"] = late_error(calibration, ["classical", "network"])
    print("       RMS after the hottest point: gyro x y z (mrad/s), accel x y z (mm/s²)")
    for name, error in errors.items():
        row(name, [1e3 * rms(axis) for axis in error.T])
    show_verdicts(calibrations)
    cubic, classical, *final = (rms(error[:, 3:]) for error in errors.values())
    print(f"       the network's share on the test part: {1 - np.mean(final) / classical:.0%}")
    check(
        "accelerometer RMS below the cubic's", 100 * (1 - np.mean(final) / cubic), 69.6, "%", True
    )


def simulated():
    for hysteresis in (True, False):
        print(f"       simulated, with {'hysteresis' if hysteresis else 'white noise only'}")
        calibrations, evaluations = [], []
        for seed in SEEDS:
            *training, test = simulated_runs(seed, hysteresis)
            calibrations.append(fit(training, seed))
            evaluations.append(undrift.evaluate(calibrations[-1], [test]))
        for seed, attitude in zip(SEEDS, measure(evaluations, "attitude_rmse_deg"), strict=True):
            row(f"attitude RMSE (°) by stage, sensor {seed}", attitude[:, 0])
        for seed, residuals in zip(SEEDS, measure(evaluations, "accel"), strict=True):
            spread = [1e3 * np.linalg.norm(r.spread) for r in residuals[:, 0]]
            row(f"accel spread (mm/s²) by stage, sensor {seed}", spread)
        show_verdicts(calibrations)
        kept = sum(kept for c in calibrations for _, kept in validation_gains(c))
        check("networks kept", kept, 2 * len(SEEDS) * hysteresis, at_least=hysteresis)


def speed():
    print(f"       on {os.cpu_count()} cores")
    peer = baselines.bare_lstm_seconds(runs=4)
    with tempfile.TemporaryDirectory() as folder:
        seconds, _, memory = run(
            "-m", "undrift", "fit", *datasets.EUROC_TRAIN, "-o", f"{folder}/imu.json"
        )
        check(f"fit on EuRoC, {seconds / peer:.1f}x a bare LSTM loop", seconds, 180, " s")
        check("its memory", memory, 2, " GB")
    seconds, peer = (
        np.median([run(*arguments).wall for _ in range(7)])
        for arguments in (["-m", "undrift", "--help"], ["-m", "typer", "--help"])
    )
    check(f"--help, {seconds / peer:.1f}x Typer's own", seconds, 0.5, " s")


if __name__ == "__main__":
    sys.argv = [word for word in sys.argv if word != "--no-network"]
    main(__doc__, euroc, tumvi, broad, crazyflie, kitti, shaft, car, thermal, simulated, speed)
