"""Simple rivals to the learned results."""

import time

import numpy as np

import undrift
from undrift.analyze.metrics import attitude_error, rms
from undrift.calibrate.evidence import survey


def motion_offset_rmse(calibration, training, test):
    """Mean attitude RMSE in degrees of classical + rest, less one constant whenever not at rest.

    The constant is the training recordings' mean difference between gyro error in motion and
    at rest: the simplest thing that a network could learn from them.
    """
    differences = []
    for recording in training:
        s = survey(recording, calibration.block_s)
        found = s.residuals(calibration.model.correct(recording.imu), [1])
        gyro = {r.kind: r for r in found if r.triad == "gyro"}
        if "rest" in gyro:
            moving = gyro["reference"].within(~s.resting)
            differences.append(moving.values.mean(axis=0) - gyro["rest"].values.mean(axis=0))
    offset = np.append(np.mean(differences or [np.zeros(3)], axis=0), np.zeros(3))

    errors = []
    for recording in test:
        corrected = undrift.apply(calibration, recording, ["classical", "rest"])
        moving = (corrected.status & undrift.Status.AT_REST) == 0
        log = corrected.log.with_samples(corrected.log.samples - moving[:, None] * offset)
        reference = survey(recording, calibration.block_s).recording.reference
        errors.append(np.degrees(rms(attitude_error(log, reference)[1])))
    return np.mean(errors)


def cubic_error(log, training):
    """(n, 6) what a least-squares cubic in temperature, fitted on a mask of samples, leaves."""
    terms = np.vander(log.temp, 4)
    return log.samples - terms @ np.linalg.lstsq(terms[training], log.samples[training])[0]


def bare_lstm_seconds():
    """The time that PyTorch alone takes for as many steps as a default fit can make."""
    import torch

    torch.set_num_threads(1)
    settings = undrift.Training()
    lstm = torch.nn.LSTM(14, settings.hidden, settings.layers, batch_first=True)
    optimiser = torch.optim.AdamW(lstm.parameters())
    x = torch.randn(settings.streams, 320, 14)
    timed = 200
    for step in range(-10, timed):
        if step == 0:
            start = time.perf_counter()
        optimiser.zero_grad()
        lstm(x)[0].square().mean().backward()
        optimiser.step()
    return (time.perf_counter() - start) * 4 * settings.steps / timed
