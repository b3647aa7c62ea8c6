"""Correct a recording's log for an aided estimator."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from undrift.chain.monitors.screen import screened
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import Calibration
from undrift.core.model.sensor import Noise
from undrift.core.recording.recording import Recording
from undrift.core.series import nearest
from undrift.io.settings.scenario import load_noise
from undrift.navigation.inertial import Inertial
from undrift.navigation.result import Navigation
from undrift.workflows.apply import apply, status_notes


def prepare(
    recording: Recording,
    calibration: Calibration | None,
    noise: Noise | None,
    stages: Iterable[str],
    inflate: float | None,
) -> Inertial:
    """The calibration holds only the learned parts that are to be used."""
    recording.imu.require_accel()
    if inflate is not None and not 1e-3 <= inflate <= 1e3:
        raise UndriftError("the inflation must lie between 0.001 and 1000")
    if calibration:
        corrected = apply(calibration, recording, stages)
        log, status = corrected.log, corrected.status
    else:  # any bias is the estimator's to find, and the whole chain is slow to compile
        log, status = recording.imu, screened(recording.imu)
    notes = status_notes(status)
    if (noise := noise or (calibration.model.noise if calibration else None)) is None:
        noise = _consumer_noise()
        notes += ("no noise was measured or given, so a consumer-grade IMU's is assumed",)
    return Inertial(log, status, calibration, noise, inflate, notes)


def learned_parts(
    calibration: Calibration | None, aided: bool, learned: Iterable[str] | None
) -> Calibration | None:
    """With only those that are named; or, given None, those that won their trials for this use."""
    if calibration is None and learned:
        raise UndriftError("learned parts need --calibration, from `fit --bias-predictor`")
    return calibration and calibration.used_for("aided" if aided else "dead reckoning", learned)


def on_true_time(recording: Recording, calibration: Calibration | None) -> Recording:
    """With the sensor's delay taken off the log's stamps."""
    if not (calibration and calibration.delay_s):
        return recording
    return replace(recording, imu=replace(recording.imu, t=recording.imu.t - calibration.delay_s))


def with_rows(run: Navigation, recording: Recording) -> Navigation:
    """The recording must be on the run's clock."""
    return replace(run, rows=recording.rows[nearest(recording.imu.t, run.trajectory.t)])


@cache
def _consumer_noise() -> Noise:
    return load_noise("consumer")[0]
