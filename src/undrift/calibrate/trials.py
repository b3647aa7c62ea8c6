"""Nothing ships on trust: a candidate is kept or left out by its drift on held-out data."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from undrift.calibrate.drift import Drifts
from undrift.calibrate.folds import Fold, Split, joined, run_chain
from undrift.core.arrays import Floats, Mask
from undrift.core.model.calibration import STAGES, Calibration
from undrift.core.model.trial import Trial, Verdict
from undrift.metrics.open_loop import rms

MARGIN = 1.02
"""A smaller ratio of mean drifts is a tie, however consistent it is."""

CLEAR_LOSS, MANY_PIECES = 1.05, 5
"""Over so many pieces, a candidate that raises the mean drift by this ratio loses even where they
disagree, unless it helps the typical one."""

NEGLIGIBLE = {"attitude": np.radians(0.005), "velocity": 0.002, "position": 0.01}
"""In rad, m/s and m: so small a change is a tie too. Other measures are taken for angles."""

LEAST_DRIFT = 1e-9

Change = Callable[[Fold], Calibration]
"""A candidate: the fold's calibration, changed with the help of its training data alone."""

Judge = Callable[[Fold], Drifts]
"""The drift of a fold's calibration over its held-out pieces."""


def compare(
    name: str,
    measure: str,
    with_it: Floats,
    without: Floats,
    supported: bool,
    margin: float = MARGIN,
) -> Trial:
    """The one rule, given the drift over each held-out piece.

    A candidate wins or loses if it moves the mean drift by the margin, and the pieces agree by a
    standard error. A tie keeps only what is `supported`: what the data shows on other grounds.
    """
    known = np.isfinite(with_it + without)
    with_it, without = (np.maximum(x[known], LEAST_DRIFT) for x in (with_it, without))
    if len(with_it) < 2:
        return Trial(
            name=name, measure=measure, verdict="supported" if supported else "unsupported"
        )
    ratio, logs = with_it.mean() / without.mean(), np.log(with_it / without)
    low, high = np.exp(logs.mean() + np.array([-1, 1]) * logs.std(ddof=1) / np.sqrt(len(logs)))
    verdict: Verdict = "no harm" if supported else "no gain"
    if abs(with_it.mean() - without.mean()) > NEGLIGIBLE.get(measure, NEGLIGIBLE["attitude"]):
        if ratio < 1 / margin and high < 1:
            verdict = "wins"
        elif (ratio > CLEAR_LOSS and logs.mean() > 0 and len(logs) >= MANY_PIECES) or (
            ratio > MARGIN and low > 1
        ):
            verdict = "loses"
    return Trial(
        name=name,
        measure=measure,
        verdict=verdict,
        pieces=len(logs),
        without=without.mean(),
        with_it=with_it.mean(),
        interval=(low, high),
    )


def after_power_up(fold: Fold) -> Drifts:
    """The whole chain's drift. A stretch of a recording that was also trained on has no turn-on
    bias to find, so it is given the one that the next power-up may have."""
    recordings = [s.recording for s in fold.training]
    if all(meter.survey.recording not in recordings for meter in fold.split.held_out):
        return fold.drifts()
    # A gyro's bias varies by no more than its size.
    spread = np.minimum(fold.solution.turn_on_spread[:3], rms(fold.solution.model.gyro_bias))
    return fold.split.drifts(
        lambda meter: run_chain(fold.calibration, meter.survey, STAGES, spread)
    )


class Trials:
    """Adopts changes in every fold, and in the final fit, as they pass their trials."""

    def __init__(self, whole: Split, splits: list[Split], left_out: Mask, record: list[Trial]):
        self.whole = Fold.of(whole, left_out)
        self.folds = [Fold.of(split, left_out) for split in splits]
        self.record = record
        self._left_out, self._adopted = left_out, list[Change]()
        self._judged: Callable[[Judge, Fold], Drifts] = cache(lambda judge, fold: judge(fold))

    @property
    def calibration(self) -> Calibration:
        return self.whole.calibration.but(trials=tuple(self.record))

    def contest(
        self, candidates: Mapping[str, Change], by: str = "attitude", judge: Judge = after_power_up
    ) -> str | None:
        """Of the candidates that beat the present chain, adopt the best, and give its name."""
        without = self._drift(self.folds, by, judge)
        tried = {name: self._changed(change) for name, change in candidates.items()}
        trials = [
            compare(name, by, self._drift(folds, by, judge), without, supported=False)
            for name, folds in tried.items()
        ]
        best = min((t for t in trials if t.kept), key=lambda t: t.with_it or 0, default=None)
        self.record += [t.but(verdict="outdone") if t.kept and t is not best else t for t in trials]
        if best is None:
            return None
        self._adopt(candidates[best.name], tried[best.name])
        return best.name

    def defend(
        self, name: str, removal: Change, by: str = "attitude", judge: Judge = after_power_up
    ) -> bool:
        """Keep a part of the present chain, unless it loses to the chain without it."""
        folds = self._changed(removal)
        with_it, without = (self._drift(x, by, judge) for x in (self.folds, folds))
        self.record.append(trial := compare(name, by, with_it, without, supported=True))
        if not trial.kept:
            self._adopt(removal, folds)
        return trial.kept

    def adopt(self, change: Change) -> None:
        """A change that alters no correction, and so needs no trial."""
        self._adopt(change, self._changed(change))

    def replayed(self, splits: list[Split]) -> list[Fold]:
        """Other folds, with all that has been adopted."""
        folds = [Fold.of(split, self._left_out) for split in splits]
        for change in self._adopted:
            folds = [fold.but(change(fold)) for fold in folds]
        return folds

    def _changed(self, change: Change) -> list[Fold]:
        return [fold.but(change(fold)) for fold in self.folds]

    def _drift(self, folds: list[Fold], by: str, judge: Judge) -> Floats:
        return joined([self._judged(judge, fold) for fold in folds])[by] if folds else np.zeros(0)

    def _adopt(self, change: Change, folds: list[Fold]) -> None:
        self._adopted.append(change)
        self.whole, self.folds = self.whole.but(change(self.whole)), folds
