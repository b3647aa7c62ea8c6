"""Cross-validate the shrinkage of the classical model.

Real errors are not those of the noise model, so the fit can be sure of a term that does not carry
over to the next recording, or doubt one that does.
"""

from functools import partial

import numpy as np

from undrift.calibrate.drift import MEASURES, Drifts
from undrift.calibrate.evidence.survey import in_ordinary_use
from undrift.calibrate.folds import Fold
from undrift.calibrate.selection import Metric, Selection
from undrift.calibrate.solver.posterior import TURN_ON_WEIGHT
from undrift.calibrate.tracker.tilt import TILT, tilt_error
from undrift.core.arrays import Mask
from undrift.core.errors import UndriftError


def select_terms(selection: Selection[Fold]) -> None:
    """Try each triad with no shrinkage. Then ablate each term, the most elaborate first."""
    whole, folds = selection.whole, selection.folds
    posterior, layout = whole.split.posterior, whole.split.posterior.layout
    # What only one recording reveals cannot be tried without that recording.
    testable = np.all([fold.split.posterior.observable for fold in (whole, *folds)], axis=0)
    several = len(whole.training) >= TURN_ON_WEIGHT
    drifts = partial(_trusted_drifts, zeroed=_is_tracked(selection))
    gyro_bias = partial(_bias_drifts, thermal=posterior.evident & layout.named("gyro thermal"))

    if ordinary := in_ordinary_use(whole.training):
        drifts, gyro_bias = (partial(_and_tilt, metric) for metric in (drifts, gyro_bias))

    for triad, measure in MEASURES.items():
        terms = layout.named(triad) & posterior.observable & (posterior.scales < 1)
        if terms.any() and not ordinary:
            candidate = {f"{triad} terms unshrunk": partial(Fold.rescaled, term=terms, scale=1)}
            selection.select_best(candidate, drifts, measure)

    for name, triad, term in reversed(layout.terms()):
        if not selection.whole.scales[term].any():
            continue
        supported = bool(posterior.scales[term].any())
        if several and name == f"{triad} bias":  # which may be turn-on bias alone
            supported = posterior.supports(term)
        elif ordinary:  # whose errors are systematic, and pass for evidence
            supported &= bool(posterior.evident[term].any())
        metric: Metric[Fold] = drifts
        # A log that starts at rest does without even a large bias, so its tilt cannot judge one.
        if not testable[term].any() or (ordinary and supported and name == "gyro bias"):
            metric = _untried
        elif name == "gyro bias":
            metric = gyro_bias
        removal = partial(Fold.rescaled, term=term & testable if supported else term, scale=0)
        measures = *[TILT] * ordinary, MEASURES[triad]
        try:
            selection.ablate(name, removal, metric, *measures, supported=supported)
        except UndriftError:  # the other terms diverge in making up for a large one
            selection.ablate(name, lambda fold: fold, _untried, *measures)

    # A gyro with no bias of its own was calibrated by its maker. Small terms that fit one day's
    # recordings then do harm on another's, and only references show all that they do.
    whole, gyro = selection.whole, layout.named("gyro") & testable
    referenced = several and folds and all(s.recording.reference for s in whole.training)
    if referenced and whole.scales[gyro].any() and not whole.calibration.model.gyro_bias.any():
        removal = partial(Fold.rescaled, term=gyro, scale=0)
        selection.ablate("gyro terms together", removal, drifts, "attitude", supported=False)
    selection.adopt(lambda fold: Fold.of(fold.split, fold.scales))


def _is_tracked(selection: Selection[Fold]) -> bool:
    """Whether turn-on bias would mask the other terms, unless the gyro is zeroed at each rest."""
    whole = selection.whole
    if len(whole.training) < 2 or whole.solution.sees_earth:
        return False
    on, off = (
        sum(np.nansum(_drifts(fold, zeroed)["attitude"]) for fold in selection.folds)
        for zeroed in (True, False)
    )
    return bool(on < off)


def _drifts(fold: Fold, zeroed: bool) -> Drifts:
    return fold.split.drifts_with(fold.calibration.model, zeroed)


def _trusted_drifts(fold: Fold, zeroed: bool) -> Drifts:
    return fold.split.trusted(_drifts(fold, zeroed))


def _bias_drifts(fold: Fold, thermal: Mask) -> Drifts:
    """In a fold that lacks these `thermal` terms, the gyro's bias stands in for them."""
    lacking = not fold.split.posterior.observable[thermal].all()
    return {m: x * np.nan if lacking else x for m, x in _drifts(fold, zeroed=False).items()}


def _and_tilt(metric: Metric[Fold], fold: Fold) -> Drifts:
    return metric(fold) | tilt_error(fold)


def _untried(fold: Fold) -> Drifts:
    return {}
