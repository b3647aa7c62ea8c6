"""Try each term of the classical model, by fitting every fold again without it."""

from contextlib import suppress
from functools import cache

import numpy as np

from undrift.calibrate.drift import MEASURES
from undrift.calibrate.folds import Split, joined
from undrift.calibrate.trials import compare
from undrift.core.arrays import Floats, Mask, Triad
from undrift.core.errors import UndriftError
from undrift.core.model.sensor import SensorModel
from undrift.core.model.trial import Trial

WORTHWHILE = 1.1
"""By which a gyro's model must beat its raw readings. A smaller gain may be chance, and on a
longer run of another day the same small terms do harm."""


def try_terms(whole: Split, splits: list[Split]) -> tuple[Mask, list[Trial]]:
    """The parameters to leave out, and the trials. The most elaborate terms are tried first."""
    terms = _Terms(whole, splits)
    for name, triad, term in reversed(whole.posterior.layout.terms()):
        if (term & whole.posterior.observable).any():
            terms.try_one(name, triad, term)
    # Only a reference, over several power-ups, shows all that a gyro's model does.
    if len(whole.training) > 1 and splits and all(s.recording.reference for s in whole.training):
        terms.try_gyro_together()
    return terms.left_out, terms.trials


class _Terms:
    def __init__(self, whole: Split, splits: list[Split]) -> None:
        self._posterior, self._splits = whole.posterior, splits
        # What only one recording reveals cannot be tried without that recording.
        self._testable = np.all([s.posterior.observable for s in [whole, *splits]], axis=0)
        self._model = cache(lambda s, mask: s.posterior.model(np.frombuffer(mask, dtype=bool)))
        self.left_out: Mask = np.zeros_like(self._testable)
        self.trials: list[Trial] = []
        # Between power-ups, turn-on bias can mask every other term. In use it is then tracked.
        self._tracked = False
        if len(whole.training) > 1 and not whole.posterior.sees_earth:
            on, off = (self._drift(splits, self.left_out, "attitude", x) for x in (True, False))
            self._tracked = bool(np.nansum(on) < np.nansum(off))

    def try_one(self, name: str, triad: Triad, term: Mask) -> None:
        measure, is_bias = MEASURES[triad], name == f"{triad} bias"
        supported = self._posterior.is_significant(term, self.left_out)
        without = self.left_out | (term & self._testable if supported else term)
        splits = self._splits
        if name == "gyro bias":  # only its thermal terms can stand in for it
            thermal = self._posterior.evident & self._posterior.layout.named("gyro thermal")
            splits = [s for s in splits if s.posterior.observable[thermal].all()]
        elif supported or is_bias:
            splits = [s for s in splits if measure not in s.blind]
        zeroed = self._tracked and name != "gyro bias"
        before = after = np.zeros(0)
        if (term & self._testable).any():
            # The other terms may diverge in making up for a large one, which then stays untried.
            with suppress(UndriftError):
                before, after = (
                    self._drift(splits, x, measure, zeroed) for x in (self.left_out, without)
                )
        # A bias may be turn-on bias alone. Until a trial says so, it is the best guess there is.
        supported |= is_bias and len(before[np.isfinite(before)]) < 2
        self.trials.append(compare(name, measure, before, after, supported))
        if not self.trials[-1].kept:
            self.left_out = without

    def try_gyro_together(self) -> None:
        layout = self._posterior.layout
        gyro = layout.named("gyro") & self._testable
        if not (gyro & ~self.left_out).any():
            return
        for zeroed in sorted({self._tracked, False}):
            ours = self._drift(self._splits, self.left_out, "attitude", zeroed)
            raw = joined([s.drifts_with(SensorModel(), zeroed) for s in self._splits])["attitude"]
            trial = compare("gyro terms together", "attitude", ours, raw, False, WORTHWHILE)
            if trial.kept:
                break
        else:
            self.left_out = self.left_out | gyro
            kept = self._posterior.observable & ~self.left_out
            gone = {name for name, _, term in layout.terms() if not (term & kept).any()}
            self.trials = [
                t.but(verdict="no gain") if t.kept and t.name in gone else t for t in self.trials
            ]
        self.trials.append(trial)

    def _drift(self, splits: list[Split], left_out: Mask, measure: str, zeroed: bool) -> Floats:
        found = (s.drifts_with(self._model(s, left_out.tobytes()), zeroed) for s in splits)
        return np.concatenate([[], *(drifts[measure] for drifts in found)])
