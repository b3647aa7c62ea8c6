"""A calibration and its evaluation, in sentences and tables."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby

import numpy as np

from undrift.calibrate.guidance.inspection import Prospect
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.model.calibration import (
    PART_NAMES,
    REST_GATE,
    USUAL_DELAY,
    Calibration,
    Estimate,
    Source,
)
from undrift.core.model.trial import Verdict
from undrift.core.units import Z_95
from undrift.metrics.evaluation import LABELS, Evaluation, RecordingScore, StageScore
from undrift.report.headline import HELD_OUT
from undrift.report.text import DEGREES, SHOWN, Table, number, shown_in

_DRIFTS = {
    "attitude": (DEGREES, "°"),
    "velocity": (1.0, "m/s"),
    "position": (1.0, "m"),
    "heading": (DEGREES, "°"),
    "tilt": (DEGREES, "°"),
}
_VERDICTS: dict[Verdict, str] = {
    "wins": "kept: helps",
    "no harm": "kept: no harm",
    "supported": "kept: untried",
    "no gain": "dropped: no gain",
    "outdone": "dropped: another scored better",
    "loses": "dropped: harms",
    "unsupported": "dropped: not shown",
}


def evidence(found: Sequence[Source | Prospect]) -> str:
    """What was done, as a list in words."""
    poses, turns = sum(len(s.poses) for s in found), sum(s.turns for s in found)
    amounts = {
        f"s at rest in {poses} pose{'s' * (poses > 1)}": sum(s.rest_s for s in found),
        f"turn{'s' * (turns > 1)}": turns,
        "s on a table": sum(s.table_s for s in found),
        "s with a reference": sum(s.reference_s for s in found),
        "s of ordinary motion": sum(s.motion_s for s in found),
    }
    return ", ".join(f"{amount:.0f} {what}" for what, amount in amounts.items() if amount)


def findings(calibration: Calibration) -> list[str]:
    """A sentence for each stage."""
    estimated = sum(e.sigma is not None for e in calibration.estimates)
    left = len(calibration.estimates) - estimated
    kept = sum(e.value != 0 for e in calibration.estimates)
    gate = ", ".join(f"{x:.2f}" for x in REST_GATE * DEGREES * calibration.rest.bias_spread)
    lines = [
        f"Classical stage: {estimated} parameters estimated, {kept} of them kept"
        + (f", {left} unobservable and left alone." if left else "."),
        f"Rest stage: at power-up, steady turns slower than ({gate}) °/s in x, y, z cannot be told "
        "from bias." + " Between rests, bias is tracked from gravity." * calibration.rest.levelling,
    ]
    if calibration.sees_earth:
        lines[1] = "Rest stage: off. This gyro resolves the Earth's rate, and the output keeps it."
    elif not calibration.rest.enabled:
        lines[1] = "Rest stage: off, as it raised the drift on data that was left out."
    if calibration.trials and not kept:
        lines[0] = "Classical stage: nothing beat the raw readings, so they pass unchanged."
    if calibration.delay_s:
        how = "is assumed to report" if calibration.delay_s == USUAL_DELAY else "reports"
        lines.append(f"Delay: the sensor {how} {1e3 * calibration.delay_s:.1f} ms late.")
    if compass := calibration.model.magnetometer:
        hard = ", ".join(number(x) if x else "unobservable" for x in compass.bias)
        lines.append(
            f"Magnetometer: hard iron of ({hard}) in a field of {number(compass.strength)}."
        )
    scaled = any(e.group == "accel scale" and e.value for e in calibration.estimates)
    if scaled and calibration.gravity == STANDARD_GRAVITY:
        lines.append(
            f"Gravity was assumed to be {STANDARD_GRAVITY} m/s². It varies by 0.5% over the Earth, "
            "and the accelerometer's scale with it: give --latitude or --gravity to do better."
        )
    if validation := calibration.validation:
        lines += [
            f"{n} of {validation.folds + len(validation.failures)} validation folds failed: {why}."
            for why, n in Counter(validation.failures).items()
        ]
        if validation.blind:
            lines.append(
                f"In {validation.blind} of {validation.folds} folds, what was left out was the "
                "only evidence of some term. Their figures understate the gain."
            )
    if sources := calibration.sources:
        lines.insert(0, f"Found {evidence(sources)}.")
    if noise := calibration.model.noise:
        gyro, accel = noise.density.reshape(2, 3).mean(axis=1) * 60
        lines.append(
            f"Noise: {number(gyro * DEGREES)} °/√h"
            + f" and {number(accel)} m/s/√h" * bool(accel)
            + ", stored in the file."
        )
    return lines + _networks(calibration)


def _networks(calibration: Calibration) -> list[str]:
    scores = calibration.validation.scores if calibration.validation else {}
    trained = {*calibration.uses, *(triad for triad, s in scores.items() if s.network is not None)}
    lines = [
        f"{name.capitalize()}: "
        + (f"kept for {', '.join(uses)}." if uses else "no gain, so left out.")
        for part, name in PART_NAMES.items()
        if (uses := calibration.uses_of(part)) or part in trained
    ]
    return lines or ["Network: not trained."]


def validation_table(calibration: Calibration) -> Table | None:
    if (validation := calibration.validation) is None:
        return None
    stages = ["raw", *calibration.used_for("apply").stages]
    rows: dict[str, tuple[float, Mapping[str, float | None]]] = {}
    for measure, drift in validation.drift.items():
        factor, unit = _DRIFTS[measure]
        name = "Tilt error of `attitude`" if measure == "tilt" else f"{measure.capitalize()} drift"
        rows[f"{name} ({unit})"] = factor, drift
    for triad, score in validation.scores.items():
        name, factor, unit = SHOWN[triad]
        if triad == "accel" and validation.drift and "velocity" not in validation.drift:
            continue  # a gyro alone
        rows[f"{name} ({unit})"] = factor, dict(score) | {"network": score.final}
    for name, pair, factor in (
        ("Gravity's norm at rest (m/s²)", validation.gravity, 1),
        ("Tilt after a turn (°)", validation.closure, DEGREES),
    ):
        if pair:
            rows[name] = factor, dict(zip(stages, pair, strict=False))
    return Table(
        f"RMS error on {HELD_OUT[validation.split]} left out of the fit ({validation.folds} folds)",
        ["", *(LABELS[stage] for stage in stages)],
        [
            [name, *(number((x := errors.get(stage)) and x * factor) for stage in stages)]
            for name, (factor, errors) in rows.items()
        ],
    )


def verdict_table(calibration: Calibration) -> Table | None:
    """What was kept, and why."""
    rows = []
    for trial in calibration.trials:
        factor, unit = _DRIFTS.get(trial.measure, (1.0, ""))
        drifts = [number(x and x * factor) for x in (trial.without, trial.with_it)]
        rows.append([trial.name, f"{trial.measure} ({unit})", *drifts, _VERDICTS[trial.verdict]])
    header = ["", "drift", "without", "with", "verdict"]
    return Table("Trials, on data left out of the fit", header, rows, prose=True) if rows else None


def title(score: RecordingScore) -> str:
    use = "used in training, so this is no proof" if score.used_in_training else "held out"
    return f"{score.name} ({use})"


def _size(vector: np.ndarray) -> float:
    return float(np.linalg.norm(vector))


_MEASURES: dict[str, Callable[[StageScore], float | None]] = {
    "Attitude RMSE, open loop (°)": lambda s: s.attitude_rmse_deg,
    "Attitude after 1 s (°)": lambda s: s.attitude_1s_deg,
    "Velocity after 1 s (m/s)": lambda s: s.velocity_1s_mps,
    "Position after 1 s (m)": lambda s: s.position_1s_m,
    "Gravity's norm at rest (m/s²)": lambda s: s.gravity_mps2,
    "Tilt after a turn (°)": lambda s: s.closure_deg,
    "Gyro residual mean (°/s)": lambda s: DEGREES * _size(s.gyro.mean) if s.gyro else None,
    "Gyro residual spread (°/s)": lambda s: DEGREES * _size(s.gyro.spread) if s.gyro else None,
    "Accel residual mean (m/s²)": lambda s: _size(s.accel.mean) if s.accel else None,
    "Accel residual spread (m/s²)": lambda s: _size(s.accel.spread) if s.accel else None,
}


def recording_table(score: RecordingScore) -> Table | None:
    rows = [
        [name, *(number(measure(stage)) for stage in score.shown.values())]
        for name, measure in _MEASURES.items()
        if any(measure(stage) for stage in score.stages.values())
    ]
    return Table(title(score), ["", *map(LABELS.__getitem__, score.shown)], rows) if rows else None


def attitude_table(evaluation: Evaluation) -> Table | None:
    """All recordings at a glance, if there are several with a reference."""
    rows = [
        [
            score.name + " (trained on)" * score.used_in_training,
            *(number(stage.attitude_rmse_deg) for stage in score.shown.values()),
        ]
        for score in evaluation.recordings
        if score.stages["raw"].attitude_rmse_deg is not None
    ]
    if len(rows) < 2:
        return None
    stages = evaluation.recordings[0].shown
    if mean := evaluation.held_out_attitude_rmse_deg:
        rows.append(["Mean of the held out", *(number(mean[stage]) for stage in stages)])
    return Table("Attitude RMSE, open loop (°)", ["", *map(LABELS.__getitem__, stages)], rows)


def tilt_table(evaluation: Evaluation) -> Table | None:
    scores = {s.name + " (trained on)" * s.used_in_training: s.tilt for s in evaluation.recordings}
    if len(scores) > 1:
        scores["Mean of the held out"] = evaluation.held_out_tilt
    rows = [
        [
            name,
            number(tilt.uncalibrated_deg),
            number(tilt.calibrated_deg),
            "the reference" if tilt.measured else "a pass in reverse",
        ]
        for name, tilt in scores.items()
        if tilt
    ]
    header = ["", "no calibration", "calibrated", "against"]
    return Table("Tilt error of `attitude`, RMS (°)", header, rows) if rows else None


def aided_table(evaluation: Evaluation) -> Table | None:
    rows = [
        [
            score.name + " (trained on)" * score.used_in_training,
            number(a.inclination_rmse_deg),
            f"{a.within_two_sigma:.0%}",
            number(a.heading_rmse_deg),
        ]
        for score in evaluation.recordings
        if (a := score.attitude)
    ]
    if len(rows) > 1 and (mean := evaluation.held_out_inclination_rmse_deg) is not None:
        rows.append(
            ["Mean of the held out", number(mean), "", number(evaluation.held_out_heading_rmse_deg)]
        )
    header = ["", "inclination", "within two sigmas", "heading"]
    return (
        Table("RMSE of `attitude`, with gravity and any magnetometer (°)", header, rows)
        if rows
        else None
    )


def _estimate(estimate: Estimate) -> tuple[str, str]:
    """Its unit, and the value with its 95% interval."""
    factor, unit = shown_in(estimate.unit)
    if estimate.sigma is None:
        return unit, "unobservable"
    if estimate.value == 0:
        return unit, f"left out (± {Z_95 * estimate.sigma * factor:.2g})"
    return unit, f"{number(estimate.value * factor)} ± {Z_95 * estimate.sigma * factor:.2g}"


def parameter_table(calibration: Calibration) -> Table:
    rows = []
    for group, estimates in groupby(calibration.estimates, lambda e: e.group):
        units, cells = zip(*map(_estimate, estimates), strict=True)
        rows.append([f"{group} ({units[0]})", *cells])
    return Table("Classical parameters, with 95% intervals", ["", "x", "y", "z"], rows)


def source_table(calibration: Calibration) -> Table:
    header = [
        "length (s)",
        "at rest (s)",
        "poses",
        "turns",
        "on a table (s)",
        "with a reference (s)",
    ]
    rows = []
    for s in calibration.sources:
        amounts = s.duration_s, s.rest_s, len(s.poses), s.turns, s.table_s, s.reference_s
        rows.append([s.name, *(f"{x:.0f}" for x in amounts)])
    return Table("Fitted on", ["", *header], rows)
