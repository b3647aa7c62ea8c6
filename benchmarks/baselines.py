"""Simple rivals to the learned results."""

import time
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

import undrift
from undrift.calibrate.evidence.survey import survey
from undrift.core.rotations import OpenLoop
from undrift.metrics.open_loop import attitude_error, rms


def attitude_rmse(calibration, recordings, adjust=lambda log: log):
    """The mean over recordings, in degrees, of classical + rest on the adjusted logs."""
    errors = []
    for recording in recordings:
        corrected = undrift.apply(calibration, adjust(recording.imu), ["classical", "rest"]).log
        reference = survey(recording, calibration.block_s).recording.reference
        errors.append(np.degrees(rms(attitude_error(corrected, reference)[1])))
    return np.mean(errors)


def given_bias(calibration, recording, seconds):
    """Attitude RMSE with help: the constant gyro bias that best fits the first seconds of the
    reference is taken off the log. The rest stage runs only if that is not all of it."""
    reference = survey(recording, calibration.block_s).recording.reference
    known = reference.between(0, reference.t[0] + seconds)
    log = undrift.apply(calibration, recording, ["classical", "network"]).log

    def errors(bias):
        R_w0 = known.R_wb[::10] * OpenLoop(log.t, log.gyro - bias / 1e3).at(known.t[::10]).inv()
        return (R_w0[0] * R_w0.inv()).as_rotvec().ravel()

    bias = least_squares(errors, np.zeros(3)).x / 1e3
    raw = replace(recording.imu, gyro=recording.imu.gyro - calibration.model.gyro_matrix @ bias)
    stages = ["classical", "network", *["rest"] * bool(np.isfinite(seconds))]
    corrected = undrift.apply(calibration, raw, stages).log
    return np.degrees(rms(attitude_error(corrected, reference)[1]))


def _vibration(log):
    """The network's own vibration signal, with knocks cut off."""
    steps = np.diff(log.accel, axis=0, prepend=log.accel[:1])
    return np.minimum(np.sum(steps**2, axis=1), 100)


def vibration_line(calibration, training):
    """An adjustment for `attitude_rmse` that subtracts gyro bias in proportion to vibration.

    Its three slopes come from each training recording's difference between motion and rest.
    It is the strongest simple rival to the network that leaving flights out has found.
    """
    rises, changes, still = [], [], []
    for recording in training:
        s = survey(recording, calibration.block_s)
        found = s.best_residuals(calibration.model.correct(recording.imu), [2])
        gyro = {r.kind: r.values.mean(axis=0) for r in found if r.triad == "gyro"}
        if "rest" in gyro:
            vibration, resting = _vibration(recording.imu), s.resting[s.grid.index]
            still.append(vibration[resting].mean())
            rises.append([vibration[~resting].mean() - still[-1]])
            changes.append(gyro["reference"] - gyro["rest"])
    if not rises:
        return lambda log: log
    slopes = np.linalg.lstsq(rises, changes)[0]
    return lambda log: replace(
        log, gyro=log.gyro - (_vibration(log) - np.mean(still))[:, None] * slopes
    )


def cubic_error(log, training):
    """(n, 6) what a least-squares cubic in temperature, fitted on a mask of samples, leaves."""
    terms = np.vander(log.temp, 4)
    return log.samples - terms @ np.linalg.lstsq(terms[training], log.samples[training])[0]


def bare_lstm_seconds(runs):
    """The time that PyTorch alone takes for this many training runs of the default length."""
    import torch

    torch.set_num_threads(1)
    settings = undrift.Training()
    lstm = torch.nn.LSTM(13, settings.hidden, settings.layers, batch_first=True)
    optimiser = torch.optim.AdamW(lstm.parameters())
    x = torch.randn(settings.streams, 320, 13)
    timed = 200
    for step in range(-10, timed):
        if step == 0:
            start = time.perf_counter()
        optimiser.zero_grad()
        lstm(x)[0].square().mean().backward()
        optimiser.step()
    return (time.perf_counter() - start) * runs * settings.steps / timed
