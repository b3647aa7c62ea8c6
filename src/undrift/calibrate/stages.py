"""Cross-validation of the stages before the network."""

from collections.abc import Callable
from functools import partial
from statistics import fmean

import numpy as np

from undrift.calibrate.drift import Drifts
from undrift.calibrate.evidence.survey import Survey, in_ordinary_use
from undrift.calibrate.folds import Fold, after_power_up, score
from undrift.calibrate.selection import Selection, joined
from undrift.calibrate.tracker.tilt import TILT, tilt_error
from undrift.calibrate.tracker.tracker_tuning import tune_tracker
from undrift.core.arrays import TRIADS, Floats, Triad
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import STAGES, Score, Validation, uncalibrated
from undrift.metrics.open_loop import rms


def select_stages(selection: Selection[Fold], levelling: bool) -> None:
    calibration, surveys = selection.calibration, selection.whole.training
    if calibration.model.dead_zone.any():
        selection.ablate("gyro dead zone", _without_dead_zone, _zeroed_at_rests, "attitude")
    has_accel, ordinary = surveys[0].recording.imu.has_accel, in_ordinary_use(surveys)
    if not levelling:
        selection.adopt(partial(_with_rest, levelling=False))
    # Without a reference, the drift between a few rests says little of ordinary use.
    if not (calibration.sees_earth or ordinary):
        removal = partial(_with_rest, enabled=False)
        selection.ablate("rest stage", removal, after_power_up, "attitude")
    if has_accel:
        tune_tracker(selection)
    if ordinary:
        selection.ablate("whole calibration", _uncalibrated, tilt_error, TILT)
        return
    selection.ablate("whole gyro chain", partial(_raw, "gyro"), _chain, "attitude")
    if has_accel:
        selection.ablate("whole accel chain", partial(_raw, "accel"), _classical, "velocity")


def _uncalibrated(fold: Fold) -> Fold:
    raw = _raw("accel", _raw("gyro", fold)).calibration
    prior = uncalibrated(raw.block_s)
    return fold.but(raw.but(rest=prior.rest, tracker=prior.tracker))


def _classical(fold: Fold) -> Drifts:
    return fold.split.trusted(fold.drifts(("classical",)))


def _chain(fold: Fold) -> Drifts:
    return fold.split.trusted(fold.drifts())


def _zeroed_at_rests(fold: Fold) -> Drifts:
    return fold.split.drifts_with(fold.calibration.model, zeroed=True)


def _with_rest(fold: Fold, **changes: bool) -> Fold:
    return fold.but(fold.calibration.but(rest=fold.calibration.rest.but(**changes)))


def _without_dead_zone(fold: Fold) -> Fold:
    return fold.but(fold.calibration.but(model=fold.calibration.model.but(dead_zone=np.zeros(6))))


def _raw(triad: Triad, fold: Fold) -> Fold:
    """With one triad passed through as it is read."""
    calibration = fold.calibration
    estimates = tuple(
        e.but(value=0.0, sigma=e.sigma and np.hypot(e.sigma, e.value))
        if e.group.startswith(triad)
        else e
        for e in calibration.estimates
    )
    rest = calibration.rest.but(enabled=calibration.rest.enabled and triad != "gyro")
    model = calibration.model.without(triad)
    return fold.but(calibration.but(model=model, estimates=estimates, rest=rest))


def validate(selection: Selection[Fold], recordings: int, failures: list[str]) -> Validation | None:
    if not (folds := selection.folds):
        return None
    ladder = {name: STAGES[:n] for n, name in enumerate(("raw", "classical", "rest"))}
    errors = {
        name: score(np.sum([fold.errors(stages) for fold in folds], axis=0))
        for name, stages in ladder.items()
    }
    drifts = {name: joined([f.drifts(stages) for f in folds]) for name, stages in ladder.items()}
    pieces = [s for fold in folds for s in fold.held_out]
    tilt = {}
    if pieces[0].recording.imu.has_accel:
        before = joined([tilt_error(_uncalibrated(fold)) for fold in folds])[TILT]
        if np.isfinite(before).any():
            after = selection.drifts(tilt_error)[TILT]
            tilt[TILT] = {"raw": float(np.nanmean(before)), "rest": float(np.nanmean(after))}
    return Validation(
        split="blocks" if recordings == 1 else "recordings",
        folds=len(folds),
        failures=tuple(failures),
        blind=sum(bool(fold.split.blind) for fold in folds),
        scores={
            triad: Score(**{name: errors[name][k] for name in ladder})
            for k, triad in enumerate(TRIADS)
            if np.isfinite(errors["raw"][k])
        },
        drift=tilt
        | {
            measure: {name: float(np.nanmean(drifts[name][measure])) for name in ladder}
            for measure, raw in drifts["raw"].items()
            if np.isfinite(raw).any()
        },
        piece_s=fmean(np.sum(s.informative) * s.grid.period for s in pieces),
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
