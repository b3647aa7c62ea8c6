"""Tune the tracker to the sensor and its platform, by its inclination error on held-out data."""

from collections.abc import Callable
from functools import cache, partial

from undrift.calibrate.evidence.survey import in_ordinary_use
from undrift.calibrate.folds import Fold, after_power_up
from undrift.calibrate.selection import Change, Selection
from undrift.calibrate.solver.ordinary_motion import regression
from undrift.calibrate.tracker import platform
from undrift.calibrate.tracker.accel_lead import common_lead, lead_in
from undrift.calibrate.tracker.matrix_mode import fit_mode, matrix_evidence
from undrift.calibrate.tracker.tilt import TILT, sigma_scales, tilt_and_drift
from undrift.core.model.tracker import MotionModel

NOISES = {"agility_noise": (0.0, 0.01, 0.03, 0.1, 0.3), "scale_noise": (3e-4, 1e-3, 3e-3)}  # √s
FACTORS = (0.15, 0.4, 1.0, 2.5)
"""On a velocity model's sigmas, since its errors may last for any time."""
SPEEDS = (0.4, 15.0)  # m/s

Models = dict[str, Callable[[Fold], MotionModel]]


def tune_tracker(selection: Selection[Fold]) -> None:
    """Poses on a bench say nothing of the platform, and leave the tracker its priors."""
    if any(s.recording.reference for fold in selection.folds for s in fold.held_out):
        _track_matrix(selection)
        lead, models = _from_references(selection)
    elif in_ordinary_use(selection.whole.training) and selection.folds:
        lead, models = _from_motion(selection)
    else:
        return
    if lead(selection.whole):
        selection.adopt(lambda fold: fold.tuned(accel_lead=lead(fold)))
        removal = partial(Fold.tuned, accel_lead=0.0)
        selection.ablate("accelerometer's lead", removal, tilt_and_drift, TILT)
    _tune_noises(selection)
    candidates = {
        f"{name}, sigma times {x:g}": partial(_with_motion, model, x)
        for name, model in {"zero velocity": lambda _: MotionModel(), **models}.items()
        for x in FACTORS
        if name in models or x != 1
    }
    changed = selection.select_best(candidates, tilt_and_drift, TILT)
    speeds = {f"cruise of {x:g} m/s": partial(_with_speed, x) for x in SPEEDS}
    if selection.select_best(speeds, tilt_and_drift, TILT) or changed:
        _tune_noises(selection)
    selection.adopt(partial(Fold.tuned, **sigma_scales(selection.folds)))


def _tune_noises(selection: Selection[Fold]) -> None:
    for name, values in NOISES.items():
        words = name.replace("_", " ")
        selection.trials = [t for t in selection.trials if not t.name.startswith(words) or t.kept]
        candidates: dict[str, Change[Fold]] = {
            f"{words} of {x:g} √s": partial(Fold.tuned, **{name: x})
            for x in values
            if x != getattr(selection.calibration.tracker, name)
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
    def found(fold: Fold) -> platform.Platform:
        own = {s: r for s in fold.training if (r := regressions[s.recording])}
        return platform.from_motion(own, fold.calibration.model)

    return lambda fold: found(fold).accel_lead, {
        "lever arm and drag": lambda fold: found(fold).linear,
        "no side slip": lambda fold: found(fold).vehicle,
    }


def _with_speed(speed: float, fold: Fold) -> Fold:
    return fold.tuned(motion=fold.calibration.tracker.motion.but(speed=speed))


def _with_motion(model: Callable[[Fold], MotionModel], factor: float, fold: Fold) -> Fold:
    motion = model(fold)
    return fold.tuned(motion=motion.but(covariance=factor**2 * motion.covariance))
