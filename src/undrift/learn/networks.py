"""Train the networks on each fold and on everything, and keep each for the uses that it earns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from undrift.calibrate.drift import Drifts
from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.folds import Fold
from undrift.calibrate.tracker.tracker_tuning import sigma_scales, tilt_error
from undrift.calibrate.trials import after_power_up
from undrift.chain.corrector import Corrector
from undrift.core.arrays import TRIADS
from undrift.core.model.calibration import WITHOUT_REST, Calibration, Use, Validation
from undrift.learn.bias import train_bias
from undrift.learn.contest import Contest, Judge
from undrift.learn.labels import Examples, bias_examples, velocity_examples
from undrift.learn.loop import Trainer
from undrift.learn.motion import train_motion
from undrift.learn.residual.training import Trained, train_residual
from undrift.learn.settings import MOTION_HIDDEN, Training

LEAST_GAIN = 0.01
"""A triad's network that lowers the held-out residuals by less could win a trial only by luck."""

LEAST_MOTION = 200  # blocks faster than LEAST_SPEED, in each fold, to learn a velocity from
LEAST_SPEED = 0.2  # m/s
TRACKER_PERSISTENCES = (0.2, 1.5, 10.0)  # s
PERSISTENCE_FACTORS = ((0.3, 0.3, 0.3), (1, 1, 100))
"""Factors on the persistence along each axis, from the most certain to the least. A filter finds
part of a lasting error itself. That of a car's speed lasts a whole drive, and never averages."""


def with_networks(
    calibration: Calibration,
    folds: list[Fold],
    whole: Fold,
    navigation: Mapping[Use, Judge],
    settings: Training,
    pretraining: int,
    trainer: Trainer,
    keep_motion: bool,
) -> Calibration:
    """With the residual and the motion network, if they win. `keep_motion` stores that one even
    if it does not. The first `pretraining` recordings of each fold are for that."""

    def applied(k: int, c: Calibration) -> Drifts:
        return after_power_up(folds[k].but(c))

    def tilted(k: int, c: Calibration) -> Drifts:
        return tilt_error(folds[k].but(c))

    judges: dict[Use, Judge] = {"apply": applied, **navigation}
    if any(s.recording.reference for fold in folds for s in fold.held_out):
        judges = {"apply": applied, "attitude": tilted, **navigation}
    contest = Contest([*(f.calibration for f in folds), calibration], judges, trainer.progress)
    before = contest.drifts("apply")

    trained = train_residual(folds, whole, pretraining, settings, trainer)
    for triad, share in zip(TRIADS, trained.shares, strict=True):
        if share < 1 - LEAST_GAIN:
            contest.enter(triad, "network", trained.networks)
    if settings.motion and len(judges) > 1:
        sets = [(f.calibration, f.training, f.held_out) for f in (*folds, whole)]
        _enter_motion(contest, sets, settings, trainer)

    found = _concluded(contest, keep_motion)
    if "attitude" in judges and any("attitude" in uses for uses in found.uses.values()):
        scales = sigma_scales([f.but(c) for f, c in zip(folds, contest.calibrations, strict=False)])
        found = found.but(tracker=found.tracker.but(**scales))
    assert found.validation is not None
    after = contest.drifts("apply")
    return found.but(validation=_validated(found.validation, found, trained, before, after))


def with_predictors(
    calibration: Calibration,
    surveys: list[Survey],
    held_out: list[list[Survey]],
    judges: Mapping[Use, Judge],
    recipe: str,
    velocity: bool,
    trainer: Trainer,
) -> Calibration:
    """With a new bias predictor, and a motion network if asked. Both are stored whatever their
    verdicts. The stages before them have seen what is `held_out`, which favours going without."""
    calibration = calibration.but(bias_predictor=None)
    if velocity:
        calibration = calibration.but(velocity_model=None)
    sets = [(calibration, [s for s in surveys if s not in out], out) for out in (*held_out, [])]
    contest = Contest([calibration] * len(sets), judges, trainer.progress)

    step = max(calibration.block_s / 2, 1.01 * max(s.recording.imu.step for s in surveys))
    examples = {s: _bias_examples(s, calibration.used_for("aided"), step) for s in surveys}
    training = [[examples[s] for s in seen] for _, seen, _ in sets]
    tests = [[examples[s] for s in out] for out in held_out]
    contest.enter("bias", "bias_predictor", train_bias(training, tests, step, recipe, trainer))
    if velocity:
        _enter_motion(contest, sets, Training(), trainer)
    return _concluded(contest, keep_motion=True)


def _enter_motion(
    contest: Contest,
    sets: Sequence[tuple[Calibration, list[Survey], list[Survey]]],
    settings: Training,
    trainer: Trainer,
) -> None:
    """Each set is a calibration, what to train on, and what is held out."""
    training = [_velocity_examples(surveys, c) for c, surveys, _ in sets]
    moving = [sum(np.sum(np.linalg.norm(e.y, axis=1) > LEAST_SPEED) for e in x) for x in training]
    if min(moving) < LEAST_MOTION:
        return
    tests = [_velocity_examples(surveys, c) for c, _, surveys in sets]
    period, steps = sets[0][0].block_s, settings.motion_steps
    models = train_motion(training, tests, period, MOTION_HIDDEN, steps, trainer)
    if contest.can_judge("dead reckoning"):
        options = [
            [m.but(persistence=m.persistence * x) for m in models] for x in PERSISTENCE_FACTORS
        ]
        models = contest.best("velocity", "velocity_model", options, "dead reckoning")
    if contest.can_judge("attitude"):
        options = [[m.but(tracker_persistence=s) for m in models] for s in TRACKER_PERSISTENCES]
        models = contest.best("velocity", "velocity_model", options, "attitude")
    contest.enter("velocity", "velocity_model", models)


def _velocity_examples(surveys: list[Survey], calibration: Calibration) -> list[Examples]:
    found = []
    for s in surveys:
        if s.track and s.recording.imu.has_accel:
            log = calibration.model.correct(s.recording.imu)
            examples = velocity_examples(log, s.track, calibration.block_s)
            found.append(replace(examples, y=np.where(s.usable[:-1, None], examples.y, np.nan)))
    return found


def _bias_examples(s: Survey, calibration: Calibration, step: float) -> Examples:
    log, path = s.recording.imu, s.recording.reference
    assert path is not None
    corrected = Corrector(calibration, WITHOUT_REST).run(log.t, log.gyro, log.accel, log.temp)[0]
    return bias_examples(log.with_samples(corrected), path, s.recording.gravity, step)


def _concluded(contest: Contest, keep_motion: bool) -> Calibration:
    """With the record of the trials, and without the networks that serve nothing."""
    c, names = contest.calibration, {trial.name for trial in contest.record}
    serving = np.repeat([bool(c.uses_of(triad)) for triad in TRIADS], 3)
    changes: dict[str, Any] = {
        "network": c.network.but(bound=c.network.bound * serving) if c.network else None,
        "trials": (*(t for t in c.trials if t.name not in names), *contest.record),
    }
    if not serving.any():
        changes["network"] = None
    if not (keep_motion or c.uses_of("velocity")):
        changes["velocity_model"] = None
    return c.but(**changes)


def _validated(
    validation: Validation, found: Calibration, trained: Trained, before: Drifts, after: Drifts
) -> Validation:
    """The networks may have had folds of their own, so their gains are carried over as ratios."""
    scores = {
        triad: score.but(network=share * score.rest, network_kept="apply" in found.uses_of(triad))
        for (triad, score), share in zip(validation.scores.items(), trained.shares, strict=False)
    }
    drift = dict(validation.drift)
    if after is not before:
        for measure, stages in validation.drift.items():
            ratio = np.nansum(after[measure]) / max(np.nansum(before[measure]), 1e-300)
            drift[measure] = stages | {"network": ratio * stages["rest"]}
    return validation.but(scores=scores, drift=drift, curves=trained.curves, steps=trained.steps)
