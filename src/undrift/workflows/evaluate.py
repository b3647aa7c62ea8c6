"""Measure what each stage gains on recordings."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from undrift.calibrate.evidence.residuals import Residuals
from undrift.calibrate.evidence.survey import SPANS, Survey, survey
from undrift.chain.two_filter import disagreement
from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError
from undrift.core.logs import ImuLog, Trajectory
from undrift.core.model.calibration import STAGES, WINDOW, Calibration, uncalibrated
from undrift.core.progress import Progress, silent
from undrift.core.recording.recording import Recording
from undrift.core.series import block_period, thinned
from undrift.metrics.attitude import attitude_errors
from undrift.metrics.evaluation import (
    LABELS,
    AttitudeScore,
    Evaluation,
    RecordingScore,
    Residual,
    StageScore,
    TiltScore,
)
from undrift.metrics.open_loop import after_one_second, attitude_error, rms
from undrift.preprocess import fingerprint
from undrift.preprocess.alignment import align
from undrift.workflows.apply import apply
from undrift.workflows.attitude import attitude
from undrift.workflows.inputs import Input, as_recordings

PLOTTED = 2000  # points in a curve, at most


def evaluate(
    calibration: Calibration,
    recordings: Input | Sequence[Input],
    *,
    progress: Progress = silent,
    **reading: Any,
) -> Evaluation:
    """Score the raw log and the chain after each stage. The chain never sees the reference."""
    scores, recordings = [], as_recordings(recordings, calibration, reading)
    for n, recording in enumerate(recordings):
        progress("Evaluating", n, len(recordings))
        scores.append(_score_recording(calibration, recording))
    progress("Evaluating", len(recordings), len(recordings))

    held_out = [
        [stage.attitude_rmse_deg for stage in score.stages.values()]
        for score in scores
        if not score.used_in_training and score.stages["raw"].attitude_rmse_deg is not None
    ]
    mean = dict(zip(LABELS, np.array(held_out).mean(axis=0), strict=True)) if held_out else None
    aided = [s.attitude for s in scores if s.attitude and not s.used_in_training]
    tilts = [s.tilt for s in scores if s.tilt and not s.used_in_training]
    return Evaluation(
        held_out_tilt=_mean_tilt(tilts) if tilts else None,
        recordings=tuple(scores),
        held_out_attitude_rmse_deg=mean,
        held_out_inclination_rmse_deg=fmean(a.inclination_rmse_deg for a in aided)
        if aided
        else None,
        held_out_heading_rmse_deg=fmean(a.heading_rmse_deg for a in aided) if aided else None,
    )


def _score_recording(calibration: Calibration, recording: Recording) -> RecordingScore:
    log = recording.imu
    s = survey(recording, max(calibration.block_s, block_period(log.step)))
    aligned = s.recording.reference
    if (partial := recording.partial_reference) and partial.holds == "attitudes":
        aligned = align(replace(recording, reference=partial)).reference
        s = replace(s, track=aligned)
    # The shortest span that the evidence allows: a slow reference has none of one window.
    for windows in SPANS:
        if errors := _errors(s, log, windows):
            break
    if not (errors or s.motion):
        raise UndriftError(f"{recording.name}: too little data: no rest, and too few poses")
    stages = {"raw": _score_stage(s, log, errors)}
    for n, stage in enumerate(STAGES, 1):
        if stage == "network" and stage not in calibration.used_for("apply").stages:
            stages[stage] = stages["rest"]
            continue
        corrected = apply(calibration, recording, STAGES[:n])
        stages[stage] = _score_stage(s, corrected.log, _errors(s, corrected.log, windows))
        notes = corrected.notes
        del corrected  # the arrays of a long log are large
    sources = calibration.sources
    tilt, scored = (
        _score_tilt(calibration, s, recording, aligned) if log.has_accel else (None, None)
    )
    return RecordingScore(
        name=recording.name,
        used_in_training=any(fingerprint.shares(log, [source.sketch for source in sources]))
        or fingerprint.sha256(log) in [source.sha256 for source in sources],
        duration_s=log.duration,
        window_s=windows * WINDOW * s.grid.period,
        notes=s.recording.notes + notes,
        stages=stages,
        shipped=calibration.used_for("apply").stages,
        temperature=None
        if log.temp is None
        else s.grid.mean(np.column_stack([log.t - log.t[0], log.temp])),
        attitude=scored,
        tilt=tilt,
    )


def _score_tilt(
    calibration: Calibration, s: Survey, recording: Recording, aligned: Trajectory | None
) -> tuple[TiltScore | None, AttitudeScore | None]:
    if not (aligned or s.motion or s.guide):
        return None, None
    log, errors, traces, scored = recording.imu, [], [], None
    for c in (uncalibrated(s.grid.period), calibration):
        if aligned:  # which has made up any delay
            given = recording if c is calibration else replace(log, mag=None)
            scored = _score_attitude(given, c.but(delay_s=0.0), aligned)
            errors.append(scored.inclination_rmse_deg)
            traces.append(scored.trace)
        else:
            sample, error = disagreement(c, log)
            errors.append(float(np.degrees(rms(error))))
            traces.append(_trace(log.t[sample] - log.t[0], np.degrees(error)))
    tilt = TiltScore(
        uncalibrated_deg=errors[0],
        calibrated_deg=errors[1],
        measured=aligned is not None,
        trace=np.column_stack([traces[0][:, :2], traces[1][:, 1]]),
    )
    return tilt, scored


def _mean_tilt(tilts: list[TiltScore]) -> TiltScore:
    return TiltScore(
        uncalibrated_deg=fmean(x.uncalibrated_deg for x in tilts),
        calibrated_deg=fmean(x.calibrated_deg for x in tilts),
        measured=all(x.measured for x in tilts),
    )


def _score_attitude(given: Input, calibration: Calibration, aligned: Trajectory) -> AttitudeScore:
    found = attitude(given, calibration)
    e, start = attitude_errors(found.t, found.q_wb, aligned), found.t[0]
    tilt_sigma, heading_sigma = found.tilt_sigma[e.sample], found.heading_sigma[e.sample]
    del found
    curves = np.degrees([e.inclination, tilt_sigma, np.abs(e.heading_drift), heading_sigma])
    return AttitudeScore(
        inclination_rmse_deg=rms(curves[0]),
        heading_rmse_deg=rms(curves[2]),
        within_two_sigma=float(np.mean(e.inclination <= 2 * tilt_sigma)),
        trace=_trace(e.t - start, *curves),
    )


def _trace(*columns: Floats) -> Floats:
    return np.column_stack([thinned(x, PLOTTED) for x in columns])


def _errors(s: Survey, log: ImuLog, windows: int) -> list[Residuals]:
    return [r for r in s.errors(log, [windows]) if r.span]


def _score_stage(s: Survey, log: ImuLog, found: list[Residuals]) -> StageScore:
    # A reference covers the rests too, and knows more about them. So does a table, on its own.
    found = [r for r in found if r.kind in ("reference", "gnss")] or [
        r.within(~s.on_table) if r.kind == "rest" else r for r in found
    ]
    gravity, closures = s.gravity_errors(log), s.closures(log)
    score = StageScore(
        gravity_mps2=rms(gravity) if len(gravity) and log.has_accel else None,
        closure_deg=float(np.degrees(rms(closures))) if len(closures) else None,
        gyro=_residual(s, [r for r in found if r.triad == "gyro"]),
        accel=_residual(s, [r for r in found if r.triad == "accel"]),
    )
    if s.attitude is None:
        return score
    t, error = attitude_error(log, s.attitude)
    trace = _trace(t - log.t[0], np.degrees(error))
    update = {"attitude_rmse_deg": float(np.degrees(rms(error))), "attitude_trace": trace}
    reference = s.recording.reference if log.has_accel else None
    if short := reference and after_one_second(log, reference, s.recording.gravity):
        update |= {
            "attitude_1s_deg": float(np.degrees(short.attitude)),
            "velocity_1s_mps": short.velocity,
            "position_1s_m": short.position,
        }
    return score.but(**update)


def _residual(s: Survey, found: list[Residuals]) -> Residual | None:
    if not found:
        return None
    first = np.concatenate([r.first for r in found])
    values = np.concatenate([r.values for r in found])[np.argsort(first)]
    t = s.grid.edges[np.sort(first)] - s.grid.edges[0]
    return Residual(mean=values.mean(axis=0), spread=values.std(axis=0), t=t, values=values)
