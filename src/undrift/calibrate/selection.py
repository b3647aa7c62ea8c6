"""Cross-validated selection: one driver over folds, and one decision rule."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, repeat
from typing import Any, Generic, Self, TypeVar

import numpy as np
from scipy.special import stdtrit

from undrift.calibrate.drift import Drifts
from undrift.core.arrays import Floats
from undrift.core.model.calibration import Calibration
from undrift.core.model.trial import Trial, Verdict

GAIN_CONFIDENCE, HARM_CONFIDENCE = 0.9, 0.75
"""Of the one-sided bounds that show a win and a loss. A harm needs less proof than a gain."""

MARGIN = 1.02
"""A smaller ratio of mean drifts is a tie, however consistent it is."""

NEGLIGIBLE = {"attitude": np.radians(0.005), "velocity": 0.002, "position": 0.01}
"""In rad, m/s and m: so small a change is a tie too. Other measures are taken for angles."""

LEAST_DRIFT = 1e-9
FAILURE = 10.0  # the ratio of drifts on a piece that fails only with the candidate

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Partition(Generic[T]):
    """Data of any kind in two parts, and the calibration that the training part gives."""

    training: list[T]
    held_out: list[T]
    calibration: Calibration

    def but(self, calibration: Calibration) -> Self:
        return replace(self, calibration=calibration)


F = TypeVar("F", bound=Partition[Any])

Change = Callable[[F], F]
"""A candidate: the fold with its calibration changed, by its training data alone."""

Metric = Callable[[F], Drifts]
"""The drift of a fold's calibration over each held-out piece, by one or more measures."""


def joined(drifts: Sequence[Drifts]) -> Drifts:
    return {m: np.concatenate([d[m] for d in drifts]) for m in (drifts[0] if drifts else ())}


def compare(
    name: str,
    measure: str,
    with_it: Floats,
    without: Floats,
    supported: bool,
    harm: float = HARM_CONFIDENCE,
) -> Trial:
    """The decision rule, given the drift over each piece, or NaN where a piece does not show it.

    A candidate wins or loses if it moves the mean drift by the margin, and a one-sided Student-t
    bound on the paired log ratios agrees. A tie keeps only what is `supported` on other grounds.
    """
    with_it = np.where(np.isfinite(with_it), with_it, FAILURE * without)
    with_it, without = (
        np.maximum(x[np.isfinite(without)], LEAST_DRIFT) for x in (with_it, without)
    )
    if (n := len(without)) < 2:
        return Trial(
            name=name, measure=measure, verdict="supported" if supported else "unsupported"
        )
    ratio, logs = with_it.mean() / without.mean(), np.log(with_it / without)
    reach = stdtrit(n - 1, (harm, GAIN_CONFIDENCE)) * logs.std(ddof=1) / np.sqrt(n)
    low, high = np.exp(logs.mean() + reach * [-1, 1])
    verdict: Verdict = "no harm" if supported else "no gain"
    if abs(with_it.mean() - without.mean()) > NEGLIGIBLE.get(measure, NEGLIGIBLE["attitude"]):
        if ratio < 1 / MARGIN and high < 1:
            verdict = "wins"
        elif ratio > MARGIN and low > 1:
            verdict = "loses"
    return Trial(
        name=name,
        measure=measure,
        verdict=verdict,
        pieces=n,
        without=without.mean(),
        with_it=with_it.mean(),
        interval=(low, high),
    )


class Selection(Generic[F]):
    """Tries changes on the folds, and makes those that pass in them and in the final fit.

    Of a trial's `measures`, the first decides it, and a larger loss by another overrules it if
    it is as sure as a win must be.
    """

    def __init__(self, whole: F, folds: Sequence[F]) -> None:
        self.whole, self.folds = whole, list(folds)
        self.trials: list[Trial] = []
        self._adopted: list[Change[F]] = []
        self._measured: Callable[[Metric[F], F], Drifts] = cache(lambda metric, f: metric(f))

    @property
    def calibration(self) -> Calibration:
        """The final fit's, with the trials added to its record."""
        calibration = self.whole.calibration
        return calibration.but(trials=(*calibration.trials, *self.trials))

    def select_best(
        self, candidates: Mapping[str, Change[F]], metric: Metric[F], *measures: str
    ) -> str | None:
        """Of the candidates that win against the present chain, adopt the best, and name it."""
        tried = {name: list(map(change, self.folds)) for name, change in candidates.items()}
        trials = [
            self._trial(name, folds, self.folds, metric, measures, supported=False)
            for name, folds in tried.items()
        ]
        best = min((t for t in trials if t.kept), key=lambda t: t.with_it or 0, default=None)
        self.trials += [t.but(verdict="outdone") if t.kept and t is not best else t for t in trials]
        if best is None:
            return None
        self._adopt(candidates[best.name], tried[best.name])
        return best.name

    def ablate(
        self,
        name: str,
        removal: Change[F],
        metric: Metric[F],
        *measures: str,
        supported: bool = True,
    ) -> bool:
        """Keep a part of the present chain unless it loses to the chain without it; or, if it is
        not `supported` on other grounds, only if it wins."""
        folds = list(map(removal, self.folds))
        trial = self._trial(name, self.folds, folds, metric, measures, supported)
        self.trials.append(trial)
        if not trial.kept:
            self._adopt(removal, folds)
        return trial.kept

    def adopt(self, change: Change[F]) -> None:
        """Make a change with no trial."""
        self._adopt(change, list(map(change, self.folds)))

    def replayed(self, fold: F) -> F:
        """Another fold, with all that has been adopted."""
        for change in self._adopted:
            fold = change(fold)
        return fold

    def drifts(self, metric: Metric[F]) -> Drifts:
        """Of the present chain, over every fold's pieces."""
        return self._drifts(self.folds, metric)

    def _drifts(self, folds: list[F], metric: Metric[F]) -> Drifts:
        return joined([self._measured(metric, fold) for fold in folds])

    def _trial(
        self,
        name: str,
        with_it: list[F],
        without: list[F],
        metric: Metric[F],
        measures: Sequence[str],
        supported: bool,
    ) -> Trial:
        after, before = (self._drifts(folds, metric) for folds in (with_it, without))
        none = np.zeros(0)
        own, *others = (
            compare(name, m, after.get(m, none), before.get(m, none), supported, harm)
            for m, harm in zip(
                measures, chain([HARM_CONFIDENCE], repeat(GAIN_CONFIDENCE)), strict=False
            )
        )
        gain = own.without / own.with_it if own.without and own.with_it else 1.0
        losses = [t for t in others if t.verdict == "loses"]
        return next((t for t in losses if (t.with_it or 0) > gain * (t.without or 0)), own)

    def _adopt(self, change: Change[F], folds: list[F]) -> None:
        self._adopted.append(change)
        self.whole, self.folds = change(self.whole), folds
