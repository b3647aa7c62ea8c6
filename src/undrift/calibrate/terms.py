"""Cross-validate the shrinkage of the classical model.

Real errors are not those of the noise model, so the fit can be sure of a term that does not carry
over to the next recording, or doubt one that does.
"""

from functools import partial

import numpy as np

from undrift.calibrate.drift import MEASURES, Drifts
from undrift.calibrate.folds import Fold
from undrift.calibrate.selection import Selection
from undrift.calibrate.solver.posterior import TURN_ON_WEIGHT
from undrift.core.arrays import Mask


def select_terms(selection: Selection[Fold]) -> None:
    """Try each triad with no shrinkage. Then ablate each term, the most elaborate first."""
    whole, folds = selection.whole, selection.folds
    posterior, layout = whole.split.posterior, whole.split.posterior.layout
    # What only one recording reveals cannot be tried without that recording.
    testable = np.all([fold.split.posterior.observable for fold in (whole, *folds)], axis=0)
    metric = partial(_drifts, zeroed=False)
    if folds and len(whole.training) > 1 and not posterior.sees_earth:
        # Between power-ups, turn-on bias can mask every other term. In use it is then tracked.
        metrics = metric, partial(_drifts, zeroed=True)
        metric = min(metrics, key=lambda m: np.nansum(selection.drifts(m)["attitude"]))
    several = len(whole.training) >= TURN_ON_WEIGHT
    gyro_bias = partial(_bias_drifts, thermal=posterior.evident & layout.named("gyro thermal"))

    for triad, measure in MEASURES.items():
        if (terms := layout.named(triad) & posterior.observable & (posterior.scales < 1)).any():
            candidate = {f"{triad} terms unshrunk": partial(Fold.rescaled, term=terms, scale=1)}
            selection.select_best(candidate, metric, measure)

    for name, triad, term in reversed(layout.terms()):
        if selection.whole.solution.scales[term].any():
            supported = bool(posterior.scales[term].any())
            if several and name == f"{triad} bias":  # which may be turn-on bias alone
                supported = posterior.supports(term)
            removal = partial(Fold.rescaled, term=term & testable if supported else term, scale=0)
            own = gyro_bias if name == "gyro bias" else metric
            selection.ablate(name, removal, own, MEASURES[triad], supported=supported)

    # A gyro with no bias of its own was calibrated by its maker. Small terms that fit one day's
    # recordings then do harm on another's, and only references show all that they do.
    model, gyro = selection.calibration.model, layout.named("gyro") & testable
    referenced = all(s.recording.reference for s in whole.training)
    remaining = selection.whole.solution.scales[gyro].any()
    if several and folds and referenced and remaining and not model.gyro_bias.any():
        removal = partial(Fold.rescaled, term=gyro, scale=0)
        selection.ablate("gyro terms together", removal, metric, "attitude", supported=False)


def _drifts(fold: Fold, zeroed: bool) -> Drifts:
    return fold.split.trusted(fold.split.drifts_with(fold.calibration.model, zeroed))


def _bias_drifts(fold: Fold, thermal: Mask) -> Drifts:
    """In a fold that lacks these `thermal` terms, the gyro's bias stands in for them."""
    drifts = fold.split.drifts_with(fold.calibration.model, zeroed=False)
    lacking = not fold.split.posterior.observable[thermal].all()
    return {measure: x * np.nan if lacking else x for measure, x in drifts.items()}
