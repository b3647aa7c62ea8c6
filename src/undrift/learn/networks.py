"""Train the networks on each fold and on everything, and keep each for the uses that it wins."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from undrift.calibrate.drift import Drifts
from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.folds import Fold, after_power_up
from undrift.calibrate.selection import F, Metric, Partition
from undrift.calibrate.tracker.tilt import sigma_scales, tilt_error
from undrift.chain.corrector import Corrector
from undrift.core.arrays import TRIADS
from undrift.core.model.calibration import WITHOUT_REST, Calibration, Use, Validation
from undrift.learn.bias import train_bias
from undrift.learn.labels import Examples, bias_examples, velocity_examples
from undrift.learn.loop import Trainer
from undrift.learn.motion import train_motion
from undrift.learn.residual.training import Trained, train_residual
from undrift.learn.settings import MOTION_HIDDEN, Training
from undrift.learn.uses import Uses

LEAST_GAIN = 0.01
"""A triad's network that lowers the held-out residuals by less is not worth running in trials."""

LEAST_MOTION = 200  # blocks faster than LEAST_SPEED, in each fold, to learn a velocity from
LEAST_SPEED = 0.2  # m/s
TRACKER_PERSISTENCES = (1.5, 0.2, 10.0)  # s; of each setting, the first is the default
PERSISTENCE_FACTORS = ((0.3, 0.3, 0.3), (1, 1, 100))
"""Factors on the persistence along each axis, from the most certain to the least. A filter finds
part of a lasting error itself. That of a car's speed lasts a whole drive, and never averages."""


def with_networks(
    whole: Fold,
    folds: list[Fold],
    navigation: Mapping[Use, Metric[Fold]],
    settings: Training,
    pretraining: int,
    trainer: Trainer,
    keep_motion: bool,
) -> Calibration:
    """With the residual and the motion network, if they win. `keep_motion` stores that one even
    if it does not. The first `pretraining` recordings of each fold are for that."""
    metrics: dict[Use, Metric[Fold]] = {"apply": after_power_up}
    if any(s.recording.reference for fold in folds for s in fold.held_out):
        metrics["attitude"] = tilt_error
    uses = Uses(whole, folds, {**metrics, **navigation}, trainer.progress)
    before = uses.drifts("apply")

    trained = train_residual(folds, whole, pretraining, settings, trainer)
    for triad, share in zip(TRIADS, trained.shares, strict=True):
        if share < 1 - LEAST_GAIN:
            uses.add(triad, trained.networks)
    if settings.motion and len(uses.metrics) > 1:
        _add_motion(uses, [*folds, whole], settings, trainer)

    found = _concluded(uses, keep_motion)
    if "attitude" in metrics and any("attitude" in served for served in found.uses.values()):
        scales = sigma_scales(uses.selections["attitude"].folds)
        found = found.but(tracker=found.tracker.but(**scales))
    assert found.validation is not None
    after = uses.drifts("apply")
    return found.but(validation=_validated(found.validation, found, trained, before, after))


def with_predictors(
    whole: Partition[Survey],
    folds: list[Partition[Survey]],
    metrics: Mapping[Use, Metric[Partition[Survey]]],
    recipe: str,
    velocity: bool,
    trainer: Trainer,
) -> Calibration:
    """With a new bias predictor, and a motion network if asked. Both are stored whatever their
    verdicts. The stages before them have seen what is held out, which favours going without."""
    calibration = whole.calibration.but(bias_predictor=None)
    if velocity:
        calibration = calibration.but(velocity_model=None)
    *folds, whole = every = [fold.but(calibration) for fold in (*folds, whole)]
    uses = Uses(whole, folds, metrics, trainer.progress)

    step = max(calibration.block_s / 2, 1.01 * max(s.recording.imu.step for s in whole.training))
    examples = {s: _bias_examples(s, calibration.used_for("aided"), step) for s in whole.training}
    training = [[examples[s] for s in fold.training] for fold in every]
    tests = [[examples[s] for s in fold.held_out] for fold in folds]
    uses.add("bias", train_bias(training, tests, step, recipe, trainer))
    if velocity:
        _add_motion(uses, every, Training(), trainer)
    return _concluded(uses, keep_motion=True)


def _add_motion(
    uses: Uses[F], folds: Sequence[Partition[Survey]], settings: Training, trainer: Trainer
) -> None:
    """The last of the `folds` is the final fit."""
    training = [_velocity_examples(f.training, f.calibration) for f in folds]
    moving = [sum(np.sum(np.linalg.norm(e.y, axis=1) > LEAST_SPEED) for e in x) for x in training]
    if min(moving) < LEAST_MOTION:
        return
    tests = [_velocity_examples(f.held_out, f.calibration) for f in folds]
    period, steps = folds[0].calibration.block_s, settings.motion_steps
    models = train_motion(training, tests, period, MOTION_HIDDEN, steps, trainer)
    options = [[m.but(persistence=m.persistence * x) for m in models] for x in PERSISTENCE_FACTORS]
    models = uses.tuned("velocity", options, "dead reckoning")
    options = [[m.but(tracker_persistence=s) for m in models] for s in TRACKER_PERSISTENCES]
    uses.add("velocity", uses.tuned("velocity", options, "attitude"))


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


def _concluded(uses: Uses[F], keep_motion: bool) -> Calibration:
    """With the record of the trials, and without the networks that serve nothing."""
    c, names = uses.calibration, {trial.name for trial in uses.trials}
    serving = np.repeat([bool(c.uses_of(triad)) for triad in TRIADS], 3)
    changes: dict[str, Any] = {
        "network": c.network.but(bound=c.network.bound * serving) if c.network else None,
        "trials": (*(t for t in c.trials if t.name not in names), *uses.trials),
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
    if any("apply" in served for served in found.uses.values()):
        for measure in validation.drift.keys() & after.keys():
            stages = validation.drift[measure]
            ratio = np.nansum(after[measure]) / max(np.nansum(before[measure]), 1e-300)
            drift[measure] = stages | {"network": ratio * stages["rest"]}
    return validation.but(scores=scores, drift=drift, curves=trained.curves, steps=trained.steps)
