"""The stages before the network, each part of them kept or left out by its trial."""

from collections.abc import Callable
from functools import partial
from statistics import fmean

import numpy as np

from undrift.calibrate.drift import Drifts
from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.folds import Fold, joined, score
from undrift.calibrate.tracker.tracker_tuning import tune_tracker
from undrift.calibrate.trials import Trials
from undrift.core.arrays import TRIADS, Floats, Triad
from undrift.core.model.calibration import STAGES, Calibration, Score, Validation
from undrift.core.recording.logs import ImuLog
from undrift.metrics.open_loop import rms


def try_stages(trials: Trials, levelling: bool) -> None:
    calibration = trials.calibration
    if calibration.model.dead_zone.any():
        trials.defend("gyro dead zone", _without_dead_zone, judge=_zeroed_at_rests)
    has_accel = trials.whole.training[0].recording.imu.has_accel
    levelling &= has_accel
    if not calibration.sees_earth:
        resting = trials.defend("rest stage", partial(_with_rest, enabled=False))
        # On a bench, levelling would only be judged by the gravity that it feeds on.
        if resting and levelling and any(s.recording.reference for s in trials.whole.training):
            trials.contest({"levelling": partial(_with_rest, levelling=True)})
    if has_accel:
        tune_tracker(trials)
    trials.defend("whole gyro chain", partial(_raw, "gyro"), judge=_chain)
    if has_accel:
        trials.defend("whole accel chain", partial(_raw, "accel"), "velocity", _classical)


def _classical(fold: Fold) -> Drifts:
    return fold.split.trusted(fold.drifts(("classical",)))


def _chain(fold: Fold) -> Drifts:
    return fold.split.trusted(fold.drifts())


def _zeroed_at_rests(fold: Fold) -> Drifts:
    return fold.split.drifts_with(fold.calibration.model, zeroed=True)


def _with_rest(fold: Fold, **changes: bool) -> Calibration:
    return fold.calibration.but(rest=fold.calibration.rest.but(**changes))


def _without_dead_zone(fold: Fold) -> Calibration:
    return fold.calibration.but(model=fold.calibration.model.but(dead_zone=np.zeros(6)))


def _raw(triad: Triad, fold: Fold) -> Calibration:
    """With one triad passed through as it is read."""
    calibration = fold.calibration
    estimates = tuple(
        e.but(value=0.0, sigma=e.sigma and np.hypot(e.sigma, e.value))
        if e.group.startswith(triad)
        else e
        for e in calibration.estimates
    )
    return calibration.but(
        model=calibration.model.without(triad),
        estimates=estimates,
        rest=calibration.rest.but(enabled=calibration.rest.enabled and triad != "gyro"),
    )


def validate(folds: list[Fold], recordings: int, failures: list[str]) -> Validation | None:
    if not folds:
        return None
    ladder = {name: STAGES[:n] for n, name in enumerate(("raw", "classical", "rest"))}
    errors = {
        name: score(np.sum([fold.errors(stages) for fold in folds], axis=0))
        for name, stages in ladder.items()
    }
    drifts = {name: joined([f.drifts(stages) for f in folds]) for name, stages in ladder.items()}
    pieces = [s for fold in folds for s in fold.held_out]
    return Validation(
        split="blocks" if recordings == 1 else "recordings",
        folds=len(folds),
        failures=tuple(failures),
        blind=sum(bool(fold.split.blind) for fold in folds),
        scores={
            triad: Score(**{name: errors[name][k] for name in ladder})
            for k, triad in enumerate(TRIADS)
        },
        drift={
            measure: {name: float(np.nanmean(drifts[name][measure])) for name in ladder}
            for measure, raw in drifts["raw"].items()
            if np.isfinite(raw).any()
        },
        piece_s=fmean(np.sum(s.usable & s.covered) * s.grid.period for s in pieces),
        gravity=_before_and_after(folds, Survey.gravity_errors),
        closure=_before_and_after(folds, Survey.closures),
    )


def _before_and_after(
    folds: list[Fold], errors: Callable[[Survey, ImuLog], Floats]
) -> tuple[float, float] | None:
    """The RMS of some held-out errors, raw and after the classical stage, if there are several."""
    pieces = [(s, fold.calibration.model) for fold in folds for s in fold.held_out]
    raw = [errors(s, s.recording.imu) for s, _ in pieces]
    if sum(map(len, raw)) < 3:
        return None
    after = [
        errors(s, model.correct(s.recording.imu))
        for (s, model), before in zip(pieces, raw, strict=True)
        if len(before)
    ]
    return rms(np.concatenate(raw)), rms(np.concatenate(after))
