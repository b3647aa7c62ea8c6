"""From recordings to a calibration."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from undrift.calibrate.compass import with_magnetometer
from undrift.calibrate.drift import DriftMeter
from undrift.calibrate.evidence.survey import Survey, in_ordinary_use, survey
from undrift.calibrate.folds import Fold, Split, make_splits
from undrift.calibrate.guidance.advice import advise
from undrift.calibrate.repair import repaired
from undrift.calibrate.same_unit import check_one_unit, sensor_delay
from undrift.calibrate.selection import Selection
from undrift.calibrate.solver.gauss_newton import ClassicalFit
from undrift.calibrate.solver.posterior import Solution
from undrift.calibrate.stages import select_stages, validate
from undrift.calibrate.terms import select_terms
from undrift.core.errors import UndriftError, needs_extra
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import (
    Calibration,
    Source,
)
from undrift.core.progress import Progress, silent
from undrift.core.recording.recording import Recording
from undrift.core.series import block_period
from undrift.learn.metrics import navigation_metrics
from undrift.learn.settings import Training
from undrift.parallel.threads import one_thread
from undrift.preprocess import fingerprint
from undrift.workflows.allan import corrected_noise, with_noise
from undrift.workflows.feet import clipped_feet, with_saturation_network
from undrift.workflows.fuse import fuse
from undrift.workflows.inputs import Input, as_recordings
from undrift.workflows.navigate import dead_reckon
from undrift.workflows.predictors import fit_predictors, usable_flights

WITHOUT_TORCH = "To try the networks too, install undrift again with pip install '.[learn]'."
LONG_REST = 300.0  # s
WIDEST_SPAN = 10.0  # °C: over a wider span, the thermal model's error would pass for noise


@one_thread()
def fit(
    recordings: Input | Sequence[Input],
    *,
    pretrain: Input | Sequence[Input] = (),
    network: bool = True,
    levelling: bool = True,
    bias_predictor: bool = False,
    seed: int = 0,
    device: str = "cpu",
    training: Training | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
    **reading: Any,
) -> Calibration:
    """Learn one IMU's errors from recordings of it, each a power-up of its own.

    Each term and stage is tried on data that is left out. `network` and `levelling` say whether
    those are tried at all.
    `bias_predictor` adds what carries an estimator through a blackout.
    Recordings to `pretrain` on join the classical fit, and the network learns from them first;
    they are never left out.
    With a `checkpoint` path, an interrupted call resumes when it is repeated, with the same
    result. The file is removed at the end.
    """
    if seed < 0:
        raise UndriftError("the seed must not be negative")
    recordings, pretrain = (as_recordings(x, None, reading) for x in (recordings, pretrain))
    if not recordings:
        raise UndriftError("too little data: no recordings")
    if bias_predictor:
        usable_flights(recordings)
    recordings, n = [r.restored() for r in (*pretrain, *recordings)], len(pretrain)
    _check_together(recordings)

    period = block_period(max(r.imu.step for r in recordings))
    surveys = []
    for k, recording in enumerate(recordings):
        progress("Classical fit", k, len(recordings) + 1)
        surveys.append(survey(repaired(recording, period), period))
    settings = training or Training()
    feet = clipped_feet(recordings) if network and settings.saturation else []
    # A network would learn to shrink the motion, where only that could label it.
    network &= not in_ordinary_use(surveys)
    missing = (WITHOUT_TORCH,) * bool((network or feet) and find_spec("torch") is None)
    if missing:
        network, feet = False, []
    if network or feet or bias_predictor:
        with needs_extra("learn"):  # torch is slow to import
            from undrift.learn.loop import Trainer
            from undrift.learn.networks import with_networks
    if network or feet:
        trainer = Trainer(seed, device, None if checkpoint is None else Path(checkpoint), progress)

    classical = ClassicalFit(surveys)
    check_one_unit(classical)
    whole = Split(surveys, {}, classical.whole)
    progress("Classical fit", len(recordings) + 1, len(recordings) + 1)

    progress("Held-out trials", 0, 2)
    base = whole.posterior.solution(scales=1)
    meters = [
        DriftMeter(s, base.model.with_offset(turn_on))
        for s, turn_on in zip(surveys[n:], base.turn_on[n:], strict=True)
    ]
    splits, failures = make_splits(classical, meters)
    selection = Selection(Fold.of(whole), [Fold.of(split) for split in splits])
    select_terms(selection)
    progress("Held-out trials", 1, 2)
    select_stages(selection, levelling)
    calibration, solution, folds = selection.calibration, selection.whole.solution, selection.folds
    validation = validate(selection, len(meters), failures)
    progress("Held-out trials", 2, 2)
    if network and len(meters) == 1:
        thirds = make_splits(classical, meters, interleaved=False)[0]
        folds = [selection.replayed(Fold.of(split)) for split in thirds]
    calibration = calibration.but(
        advice=(*advise(surveys, solution, len(folds) > 1), *missing),
        validation=validation,
        sources=tuple(_source(recordings[k].imu, s, base, k) for k, s in enumerate(surveys)),
        seed=seed,
        delay_s=sensor_delay(s.delay_s for s in surveys),
        rate_hz=float(f"{1 / recordings[n].imu.step:.4g}"),
    )
    if network and validation and len(folds) > 1:
        folds = folds[-settings.folds :]
        metrics = navigation_metrics(folds, fuse, dead_reckon)
        calibration = with_networks(
            selection.whole.but(calibration), folds, metrics, settings, n, trainer, bias_predictor
        )
    if feet:
        calibration = with_saturation_network(calibration, feet, settings, trainer)
    if network or feet:
        trainer.checkpoint.discard()
    calibration = with_magnetometer(calibration, surveys, solution.corrected)
    calibration = _with_measured_noise(calibration, surveys, progress)
    if not bias_predictor:
        return calibration
    velocity = calibration.velocity_model is None
    return fit_predictors(
        calibration, recordings[n:], velocity=velocity, seed=seed, device=device, progress=progress
    )


def _with_measured_noise(
    calibration: Calibration, surveys: list[Survey], progress: Progress
) -> Calibration:
    """From the longest rest at a steady temperature, if there is a long one."""
    rests = [
        (s.recording.imu.between(*s.grid.edges[[rest.first, rest.stop]]), s.recording.format)
        for s in surveys
        for rest in s.rests
        if (rest.stop - rest.first) * s.grid.period >= LONG_REST
    ]
    advice = (
        f"Leave the sensor still for {LONG_REST / 60:g} minutes or more, at a steady temperature, "
        "to measure its noise."
    )
    for log, read_as in sorted(rests, key=lambda rest: -rest[0].duration):
        if log.temp is None or np.ptp(log.temp) < WIDEST_SPAN:
            try:
                still = Recording("Its noise", log, format=read_as)
                noise = corrected_noise(still, calibration, progress)
                return with_noise(calibration, noise)
            except UndriftError as error:
                advice = str(error)
    return calibration.but(advice=(*calibration.advice, advice))


def _check_together(recordings: Sequence[Recording]) -> None:
    without = [r.name for r in recordings if r.imu.temp is None]
    if 0 < len(without) < len(recordings):
        raise UndriftError(
            f"{without[0]} has no temperature, and other recordings have. Leave it out, or skip "
            "their temperature with --columns."
        )
    alone = [r.name for r in recordings if not r.imu.has_accel]
    if 0 < len(alone) < len(recordings):
        raise UndriftError(
            f"{alone[0]} has no accelerometer, and other recordings have. Fit it on its own."
        )
    sizes = {r.name: r.format.units.but(time_unit=None) for r in recordings if r.format}
    sizes = {name: u for name, u in sizes.items() if "counts" in (u.gyro_unit, u.accel_unit)}
    guessed = any("counts" in name for r in recordings if r.format for name in r.format.decided)
    if guessed and len(set(sizes.values())) > 1:
        raise UndriftError(
            f"the counts of {', '.join(sizes)} were given different sizes. Read them together, "
            "or give --gyro-counts and --accel-counts."
        )
    sketches = [fingerprint.sketch(r.imu) for r in recordings]
    for recording in recordings:
        found = np.flatnonzero(fingerprint.shares(recording.imu, sketches))
        if len(found) > 1:
            a, b = (recordings[k].name for k in found[:2])
            raise UndriftError(
                f"{a} and {b} share samples, so neither could be held out from the other. "
                "Give each recording once."
            )


def _source(log: ImuLog, s: Survey, solution: Solution, k: int) -> Source:
    """Of the log as it was given, which is how it will be met again."""
    recording = s.recording
    corrected = solution.corrected(k, recording.imu) if s.rests or s.table_s else log
    return Source(
        name=recording.name,
        sha256=fingerprint.sha256(log),
        sketch=fingerprint.sketch(log),
        duration_s=recording.imu.duration,
        rest_s=s.rest_s,
        reference_s=s.reference_s,
        table_s=s.table_s,
        motion_s=s.motion_s,
        turns=s.turns,
        poses=s.poses(corrected),
        mountings=tuple(s.mountings(corrected)),
        format=recording.format,
        notes=recording.notes,
    )
