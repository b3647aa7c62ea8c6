"""Tune the tracker to the sensor and its platform, by its inclination error on held-out data."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from undrift.calibrate.evidence.survey import Survey, in_ordinary_use
from undrift.calibrate.folds import Fold, after_power_up
from undrift.calibrate.selection import Change, Selection
from undrift.calibrate.solver.ordinary_motion import regression
from undrift.calibrate.tracker import platform
from undrift.calibrate.tracker.matrix_mode import fit_mode, matrix_evidence
from undrift.calibrate.tracker.tilt import TILT, sigma_scales, tilt_and_drift
from undrift.core.model.sensor import SensorModel
from undrift.core.model.tracker import MotionModel, TrackerModel

NOISES = {"agility_noise": (0.0, 0.01, 0.03, 0.1, 0.3), "scale_noise": (3e-4, 1e-3, 2e-3)}  # √s
FACTORS = (0.15, 0.4, 1.0, 2.5, 6.0)
"""On a velocity model's sigmas, since its errors may last for any time."""
SPEEDS = (0.3, 15.0)  # m/s
TRIMMED = 0.005
"""One sigma of the scales of a gyro that its maker has calibrated."""
VARIED = 600.0  # s of motion
POOR_TILT = np.radians(1)  # more than a good gyro leaves

Models = dict[str, Callable[[Fold], MotionModel]]
LONGEST = 0.02  # s
SIGNIFICANCE = 4.0  # standard errors


def tune_tracker(selection: Selection[Fold]) -> None:
    """Poses on a bench say nothing of the platform, and leave the tracker its priors."""
    surveys = selection.whole.training
    if any(s.recording.reference for fold in selection.folds for s in fold.held_out):
        _track_matrix(selection)
        referenced, (lead, models) = True, _from_references(selection)
    elif in_ordinary_use(surveys) and selection.folds and _are_varied(surveys):
        referenced, (lead, models) = False, _from_motion(selection)
    else:
        return
    if lead(selection.whole):
        selection.adopt(lambda fold: fold.tuned(accel_lead=lead(fold)))
        removal = partial(Fold.tuned, accel_lead=0.0)
        selection.ablate(
            "accelerometer's lead", removal, tilt_and_drift, TILT, supported=referenced
        )
    if (spread := selection.calibration.tracker.scale_spread).max() > TRIMMED:
        trimmed = partial(Fold.tuned, scale_spread=spread.clip(max=TRIMMED))
        selection.select_best({f"scales within {TRIMMED:.1%}": trimmed}, tilt_and_drift, TILT)
    _tune_noises(selection, referenced)
    models["no side slip"] = cache(
        lambda f: platform.non_holonomic(f.training, f.calibration.model)
    )
    candidates = {
        f"{name}, sigma times {x:g}": partial(_with_motion, model, x)
        for name, model in {"zero velocity": lambda _: MotionModel(), **models}.items()
        for x in FACTORS[: None if name == "fitted velocity" else -1]
        if name in models or x != 1
    }
    changed = selection.select_best(candidates, tilt_and_drift, TILT)
    speeds = {f"cruise of {x:g} m/s": partial(_with_speed, x) for x in SPEEDS}
    if selection.select_best(speeds, tilt_and_drift, TILT) or changed:
        _tune_noises(selection, referenced)
    selection.adopt(partial(Fold.tuned, **sigma_scales(selection.folds)))


def _are_varied(surveys: list[Survey]) -> bool:
    """Stretches of one or two short logs agree with each other more than with the next log."""
    return len(surveys) > 2 or sum(s.motion_s for s in surveys) > VARIED


def _tune_noises(selection: Selection[Fold], referenced: bool) -> None:
    # Two filters that distrust a good gyro agree because both follow the force, right or wrong.
    suspect = referenced or np.nanmean(selection.drifts(tilt_and_drift)[TILT]) > POOR_TILT
    for name, values in NOISES.items():
        words = name.replace("_", " ")
        selection.trials = [t for t in selection.trials if not t.name.startswith(words) or t.kept]
        candidates: dict[str, Change[Fold]] = {
            f"{words} of {x:g} √s": partial(Fold.tuned, **{name: x})
            for x in values
            if x != getattr(selection.calibration.tracker, name)
            and (suspect or x <= getattr(TrackerModel(), name))
        }
        selection.select_best(candidates, tilt_and_drift, TILT)


def _track_matrix(selection: Selection[Fold]) -> None:
    matrices = cache(partial(matrix_evidence, model=selection.calibration.model))

    def with_mode(fold: Fold) -> Fold:
        mode = fit_mode([matrices(s) for s in fold.training], fold.calibration.model)
        return fold.tuned(matrix_mode=mode)

    levelling = selection.calibration.rest.levelling
    if levelling and (mode := with_mode(selection.whole).calibration.tracker.matrix_mode).any():
        selection.adopt(with_mode)
        removal = partial(Fold.tuned, matrix_mode=0 * mode)
        selection.ablate("tracking the gyro's matrix", removal, after_power_up, "attitude")


def _from_references(selection: Selection[Fold]) -> tuple[Callable[[Fold], float], Models]:
    examples = cache(platform.examples)
    lead = cache(partial(lead_in, model=selection.calibration.model))

    def fitted(fold: Fold) -> MotionModel:
        found = [examples(s) for s in fold.training if s.recording.reference]
        return platform.from_reference(found, fold.calibration.model)

    return lambda fold: common_lead([lead(s) for s in fold.training]), {"fitted velocity": fitted}


def _from_motion(selection: Selection[Fold]) -> tuple[Callable[[Fold], float], Models]:
    whole, solution = selection.whole, selection.whole.solution
    layout = whole.split.posterior.layout
    regressions = {
        s.recording: regression(s, layout, solution.model.with_offset(turn_on))
        for s, turn_on in zip(whole.training, solution.turn_on, strict=True)
    }

    @cache
    def found(fold: Fold) -> tuple[float, MotionModel]:
        own = {s: r for s in fold.training if (r := regressions[s.recording])}
        return platform.from_motion(own, fold.calibration.model)

    return lambda fold: found(fold)[0], {"lever arm and drag": lambda fold: found(fold)[1]}


def _with_speed(speed: float, fold: Fold) -> Fold:
    return fold.tuned(motion=fold.calibration.tracker.motion.but(speed=speed))


def _with_motion(model: Callable[[Fold], MotionModel], factor: float, fold: Fold) -> Fold:
    motion = model(fold)
    return fold.tuned(motion=motion.but(covariance=factor**2 * motion.covariance))


def lead_in(s: Survey, model: SensorModel) -> tuple[float, float] | None:
    """Seconds, and their variance, by regression of a recording's residuals of velocity."""
    log = model.correct(s.recording.imu)
    found = [r for r in s.residuals(log, [1]) if (r.kind, r.triad) == ("reference", "accel")]
    if not found or len(found[0].values) < 20:
        return None
    r, means = found[0], np.zeros((len(s.grid), 6))
    means[:, 3:] = s.grid.mean(np.cross(log.gyro, log.accel))
    bias = np.tile(np.eye(3), (len(r.values), 1))
    x = np.column_stack([r.operator @ means.ravel(), r.nuisance.toarray(), bias])
    covariance = np.linalg.inv(x.T @ x + 1e-9 * np.eye(x.shape[1]))
    weights = covariance @ x.T @ r.values.ravel()
    return -weights[0], covariance[0, 0] * np.mean((r.values.ravel() - x @ weights) ** 2) + 1e-14


def common_lead(leads: list[tuple[float, float] | None]) -> float:
    """Zero unless the recordings agree on one."""
    if len(found := [lead for lead in leads if lead]) < 2:
        return 0.0
    values, variances = np.transpose(found)
    mean = float(np.average(values, weights=1 / variances))
    misfit = max(np.sum((values - mean) ** 2 / variances) / (len(found) - 1), 1.0)
    significant = mean**2 * np.sum(1 / variances) > SIGNIFICANCE**2 * misfit
    return mean if significant and abs(mean) < LONGEST else 0.0
