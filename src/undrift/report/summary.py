"""A calibration and its evaluation, in sentences and tables."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from undrift.calibrate.inspection import Prospect
from undrift.core.model.calibration import REST_GATE, Calibration, Estimate, Source
from undrift.core.model.predictors import BLACKOUTS
from undrift.metrics.evaluation import LABELS, Evaluation, RecordingScore, StageScore
from undrift.report.text import DEGREES, SHOWN, Table, figure, shown_in


def _change(before: float, after: float) -> str:
    if figure(before) == figure(after):
        return f"stays at {figure(after)}"
    return f"{'falls' if after < before else 'rises'} from {figure(before)} to {figure(after)}"


def headline(calibration: Calibration, evaluation: Evaluation | None = None) -> str:
    """The gain on data that the fit never saw, from the best evidence at hand."""
    if evaluation and (mean := evaluation.held_out_attitude_rmse_deg):
        change = _change(mean["raw"], mean["network"])
        return f"On data that the fit never saw, attitude RMSE {change} degrees."
    if calibration.validation is None:
        return "No gain is proven: there was too little data to leave any out."
    changes = []
    for triad, score in calibration.validation.scores.items():
        name, factor, unit = SHOWN[triad]
        change = _change(score.raw * factor, score.final * factor)
        changes.append(f"{name.lower()} error {change} {unit}")
    return f"On {calibration.validation.split} left out of the fit, {', and '.join(changes)}."


def evidence(found: Sequence[Source | Prospect]) -> str:
    """What was done, as a list in words."""
    poses = sum(len(s.poses) for s in found)
    amounts = {
        f"s at rest in {poses} pose{'s' * (poses > 1)}": sum(s.rest_s for s in found),
        "turns": sum(s.turns for s in found),
        "s on a table": sum(s.table_s for s in found),
        "s with a reference": sum(s.reference_s for s in found),
    }
    return ", ".join(f"{amount:.0f} {what}" for what, amount in amounts.items() if amount)


def findings(calibration: Calibration) -> list[str]:
    """A sentence for each stage."""
    estimated = sum(e.sigma is not None for e in calibration.estimates)
    left = len(calibration.estimates) - estimated
    gate = ", ".join(f"{x:.2f}" for x in REST_GATE * DEGREES * calibration.rest.bias_spread)
    lines = [
        f"Classical stage: {estimated} parameters estimated"
        + (f", {left} unobservable and left alone." if left else "."),
        f"Rest stage: a steady rate beyond about ({gate}) °/s in x, y, z is kept as a rotation."
        + " Between rests, bias is tracked from gravity." * calibration.rest.levelling,
    ]
    if calibration.sees_earth:
        lines[1] = "Rest stage: off. This gyro resolves the Earth's rate, and the output keeps it."
    if sources := calibration.sources:
        lines.insert(0, f"Found {evidence(sources)}.")
    if noise := calibration.model.noise:
        gyro, accel = noise.density.reshape(2, 3).mean(axis=1) * 60
        lines.append(
            f"Noise: {figure(gyro * DEGREES)} °/√h and {figure(accel)} m/s/√h, stored in the file."
        )
    scores = calibration.validation.scores if calibration.validation else {}
    for triad, score in scores.items():
        if score.network is not None:
            gain = 1 - score.network / max(score.rest, 1e-300)
            change = f"held-out error {abs(gain):.0%} {'lower' if gain > 0 else 'higher'}"
            if score.network_kept:
                verdict = f"kept, with {change} than the stages before it"
            else:
                verdict = f"no gain, so left out ({change}{', but not reliably' * (gain > 0)})"
            lines.append(f"{SHOWN[triad][0]} network: {verdict}.")
    if all(score.network is None for score in scores.values()):
        lines.append("Network: not trained.")
    return lines


def validation_table(calibration: Calibration) -> Table | None:
    if (validation := calibration.validation) is None:
        return None
    rows = []
    for triad, score in validation.scores.items():
        name, factor, unit = SHOWN[triad]
        errors = score.raw, score.classical, score.rest, score.network
        rows.append([f"{name} ({unit})", *(figure(e and e * factor) for e in errors)])
    for name, pair, factor in (
        ("Gravity's norm at rest (m/s²)", validation.gravity, 1),
        ("Tilt after a turn (°)", validation.closure, DEGREES),
    ):
        if pair:
            rows.append([name, *(figure(factor * error) for error in pair), "-", "-"])
    title = f"RMS error on {validation.split} left out of the fit ({validation.folds} folds)"
    return Table(title, ["", *LABELS.values()], rows)


def trial_table(calibration: Calibration) -> Table | None:
    parts = {
        "Predicted bias": calibration.bias_predictor,
        "Learned velocity": calibration.velocity_model,
    }
    trials = {name: part.trial for name, part in parts.items() if part and part.trial}
    if not trials:
        return None
    rows = [["Holding the last bias", *map(figure, next(iter(trials.values())).held), ""]]
    rows += [
        [name, *map(figure, trial.aided), "on" if trial.on else "off: no gain"]
        for name, trial in trials.items()
    ]
    title = "RMS error (m) at the end of a blackout, on flights left out of their training"
    return Table(title, ["", *(f"{seconds:g} s" for seconds in BLACKOUTS), "by default"], rows)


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
    "Gyro residual mean (°/s)": lambda s: DEGREES * _size(s.gyro.mean),
    "Gyro residual spread (°/s)": lambda s: DEGREES * _size(s.gyro.spread),
    "Accel residual mean (m/s²)": lambda s: _size(s.accel.mean),
    "Accel residual spread (m/s²)": lambda s: _size(s.accel.spread),
}


def recording_table(score: RecordingScore) -> Table:
    rows = [
        [name, *(figure(measure(stage)) for stage in score.stages.values())]
        for name, measure in _MEASURES.items()
        if measure(score.stages["raw"]) is not None
    ]
    return Table(title(score), ["", *LABELS.values()], rows)


def attitude_table(evaluation: Evaluation) -> Table | None:
    """All recordings at a glance, if there are several with a reference."""
    rows = [
        [
            score.name + " (trained on)" * score.used_in_training,
            *(figure(stage.attitude_rmse_deg) for stage in score.stages.values()),
        ]
        for score in evaluation.recordings
        if score.stages["raw"].attitude_rmse_deg is not None
    ]
    if len(rows) < 2:
        return None
    if mean := evaluation.held_out_attitude_rmse_deg:
        rows.append(["Mean of the held out", *map(figure, mean.values())])
    return Table("Attitude RMSE, open loop (°)", ["", *LABELS.values()], rows)


def _estimate(estimate: Estimate) -> tuple[str, str]:
    """Its unit, and the value with its 95% interval."""
    factor, unit = shown_in(estimate.unit)
    if estimate.sigma is None:
        return unit, "unobservable"
    return unit, f"{figure(estimate.value * factor)} ± {1.96 * estimate.sigma * factor:.2g}"


def parameter_table(calibration: Calibration) -> Table:
    rows = []
    for group, estimates in groupby(calibration.estimates, lambda e: e.group):
        units, cells = zip(*map(_estimate, estimates), strict=True)
        rows.append([f"{group} ({units[0]})", *cells])
    return Table("Classical parameters, with 95% intervals", ["", "x", "y", "z"], rows)


def source_table(calibration: Calibration) -> Table:
    rows = [
        [
            s.name,
            *(
                f"{x:.0f}"
                for x in (s.duration_s, s.rest_s, len(s.poses), s.turns, s.table_s, s.reference_s)
            ),
        ]
        for s in calibration.sources
    ]
    return Table(
        "Fitted on",
        [
            "",
            "length (s)",
            "at rest (s)",
            "poses",
            "turns",
            "on a table (s)",
            "with a reference (s)",
        ],
        rows,
    )
