"""The residual-LSTM paper's own comparison, on real data.

    python benchmarks/paper.py [sweep] [shaft]

The published recipe learns what a plain polynomial leaves. Neither has lag terms, and the network
runs with no guard and no trial. The default chain is the third row.
"""

from dataclasses import replace

import numpy as np
from campaign import NOT_POLYNOMIAL, SEEDS

import undrift
from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.solver.gauss_newton import solve
from undrift.core.model.calibration import WINDOW, uncalibrated
from undrift.core.series import block_period
from undrift.learn.loop import Trainer
from undrift.learn.residual.dataset import build_dataset
from undrift.learn.residual.published import Published
from undrift.metrics.open_loop import rms

import datasets
from harness import main, row


def compared(training, residuals):
    """`residuals` takes a function that corrects a recording, and gives a (n, 6) for each test."""
    period = block_period(training[0].imu.step)
    surveys = [survey(r, period) for r in training]
    plain = solve(surveys, (*NOT_POLYNOMIAL, "thermal lag"))
    polynomial = uncalibrated(period).but(model=plain.model)
    data, settings = (
        build_dataset(surveys, plain.model, plain.turn_on),
        undrift.Training.preset("published"),
    )
    tasks = {seed: Published(data, settings, seed) for seed in SEEDS}
    networks = [
        t.network(*Trainer(seed).trained("", [t], settings.steps)) for seed, t in tasks.items()
    ]

    def by(calibration, stages, guard=True):
        found = residuals(
            lambda r: undrift.apply(calibration, r, stages, guard=guard).log if stages else r.imu
        )
        each = [[rms(x[k]) for x in (r.mean(0), r.std(0)) for k in np.s_[:3, 3:]] for r in found]
        return 1e3 * np.mean(each, axis=0)

    print("       mean (gyro mrad/s, accel mm/s²), then spread")
    row("raw", by(polynomial, []))
    row("polynomial", by(polynomial, ["classical"]))
    lstm = [by(polynomial.but(network=n), ["classical", "network"], False) for n in networks]
    chain = [by(undrift.fit(training, seed=s), ["classical", "rest", "network"]) for s in SEEDS]
    for name, found in ("LSTM", lstm), ("default chain", chain):
        row(f"{name}, the mean of three seeds", np.mean(found, axis=0))
        row("  their range", np.ptp(found, axis=0))


def sweep():
    """Fitted up to its hottest point, and scored on the cooling after that."""
    recording = undrift.read_recording(
        datasets.SWEEP, undrift.ReadOptions(time_unit="us", gyro_unit="rad/s")
    )
    early = recording.imu.t < datasets.SWEEP_HOTTEST

    def residuals(correct):
        samples = correct(recording).samples
        up = samples[early, 3:].mean(axis=0)
        late = samples[~early] - [0, 0, 0, *(recording.gravity * up / np.linalg.norm(up))]
        n = 2 * WINDOW
        return [late[: len(late) // n * n].reshape(-1, n, 6).mean(axis=1)]

    compared([replace(recording, imu=recording.imu.between(0, datasets.SWEEP_HOTTEST))], residuals)


def shaft():
    """Scored against the encoder, over 1 s, at a speed that was not trained on."""
    training, test = (
        undrift.read_recordings(datasets.recordings("shaft", x)) for x in ("train", "test")
    )
    surveys = [survey(r, block_period(r.imu.step)) for r in test]

    def residuals(correct):
        for s in surveys:
            found = s.errors(correct(s.recording), [1])
            yield np.hstack(
                [np.vstack([r.values for r in found if r.triad == t]) for t in ("gyro", "accel")]
            )

    compared(training, residuals)


if __name__ == "__main__":
    main(__doc__, sweep, shaft)
