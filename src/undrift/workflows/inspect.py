"""What is in a recording, what is wrong with it, and what it can calibrate."""

from typing import Any

import numpy as np

from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.guidance.advice import motions
from undrift.calibrate.guidance.inspection import Inspection, Prospect
from undrift.calibrate.solver.gauss_newton import solve
from undrift.core.errors import UndriftError
from undrift.core.logs import GAP_STEPS, Inference
from undrift.core.progress import Progress, silent
from undrift.core.recording.recording import Recording
from undrift.core.series import block_period
from undrift.parallel.threads import one_thread
from undrift.preprocess.conditioning import flag_clipping, flag_outliers
from undrift.preprocess.field_check import field_problems
from undrift.workflows.inputs import Input, as_recording


@one_thread()
def inspect(recording: Input, *, progress: Progress = silent, **reading: Any) -> Inspection:
    """How it was read, its faults, and what `fit` could learn from it."""
    recording = as_recording(recording, None, reading)
    log, notes = recording.imu, recording.notes
    reference = recording.reference or recording.partial_reference
    progress("Inspecting", 0, 2)
    steps = np.diff(log.t)
    gap = steps > GAP_STEPS * log.step
    clipped = int(flag_clipping(log).any(axis=1).sum())
    spikes = int(flag_outliers(log).any(axis=1).sum())
    progress("Inspecting", 1, 2)
    prospect = refusal = None
    try:
        prospect, notes = _prospect(recording)
    except UndriftError as error:
        refusal = str(error).removeprefix(f"{recording.name}: ")
    progress("Inspecting", 2, 2)
    notes += field_problems(recording)
    problems = [note for note in notes if not isinstance(note, Inference)]
    if clipped:
        problems.append(f"samples clipped at the end of the sensor's range: {clipped}")
    return Inspection(
        name=recording.name,
        samples=len(log.t),
        rate_hz=1 / steps[~gap].mean(),
        duration_s=log.duration,
        jitter_s=steps[~gap].std(),
        gaps=int(gap.sum()),
        gap_s=steps[gap].sum(),
        gyro_mean=log.gyro.mean(axis=0),
        accel_mean=log.accel.mean(axis=0) if log.has_accel else None,
        temperature=None if log.temp is None else (log.temp.min(), log.temp.max()),
        poses=len(reference.t) if reference else 0,
        fixes=len(recording.gnss.t) if recording.gnss else 0,
        clipped=clipped,
        spikes=spikes,
        format=recording.format,
        notes=notes,
        problems=tuple(problems),
        calibrates=prospect,
        refusal=refusal,
    )


def _prospect(recording: Recording) -> tuple[Prospect, tuple[str, ...]]:
    """From a classical fit that is then thrown away. Also the notes, with those of that fit."""
    s = survey(recording, block_period(recording.imu.step))
    solution = solve([s])
    observable: dict[str, str] = {}
    for estimate in solution.estimates:
        if estimate.sigma is not None:
            observable[estimate.group] = observable.get(estimate.group, "") + estimate.axis
    prospect = Prospect(
        rests=len(s.rests),
        rest_s=s.rest_s,
        poses=s.poses(solution.model.correct(recording.imu)) * recording.imu.has_accel,
        turns=s.turns,
        table_s=s.table_s,
        reference_s=s.reference_s,
        motion_s=s.motion_s,
        observable=observable,
        advice=tuple(motions(solution, recording.imu.has_accel)),
    )
    return prospect, s.recording.notes
