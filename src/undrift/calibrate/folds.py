"""Leave data out, fit the first two stages without it, and measure errors on it."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from undrift.calibrate.evidence.survey import SPANS, Survey
from undrift.calibrate.rest_model import measure_rest_model
from undrift.calibrate.solver.gauss_newton import Solution, solve
from undrift.chain.corrector import Corrector
from undrift.core.arrays import TRIADS, Floats
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import STAGES, WINDOW, Calibration
from undrift.core.model.network import Network
from undrift.core.progress import Progress

FOLDS = 3
SCARCE = 18_000
"""Blocks, half an hour's worth. With fewer, a fit on two thirds is a poor stand-in for one on
everything, so there are twice as many folds."""

GUARD = 0.03
"""The share of a lone recording that is left unused on each side of a held-out block."""


@dataclass(frozen=True, eq=False)
class Fold:
    training: list[Survey]
    held_out: list[Survey]
    solution: Solution
    calibration: Calibration
    _known: dict[Hashable, Floats] = field(default_factory=dict)
    """Errors without a network. A copy with levelling shares them."""

    def errors(self, stages: tuple[str, ...] = STAGES, network: Network | None = None) -> Floats:
        """(2, triads, spans and events) the sums of squared held-out residuals, and their counts.

        The chain runs as it would in use, knowing nothing of the recording's turn-on bias.
        """
        if network:
            return self._errors(self.calibration.but(network=network), stages)
        key = ("classical" in stages, "rest" in stages and 1 + self.calibration.rest.levelling)
        if key not in self._known:
            self._known[key] = self._errors(self.calibration, stages)
        return self._known[key]

    def _errors(self, calibration: Calibration, stages: tuple[str, ...]) -> Floats:
        totals = np.zeros((2, len(TRIADS), 1 + len(SPANS)))
        for s in self.held_out:
            log = s.recording.imu
            if stages:
                log = log.with_samples(
                    Corrector(calibration, stages).run(log.t, log.gyro, log.accel, log.temp)[0]
                )
            for r in s.errors(log):
                span = (*SPANS, 0).index(round(r.span / WINDOW / s.grid.period))
                totals[:, list(TRIADS).index(r.triad), span] += np.sum(r.values**2), r.values.size
        return totals


def score(errors: Floats) -> Floats:
    """(triads,) from `Fold.errors` or a sum of them: the geometric mean over spans of the RMS."""
    squares, counts = errors
    rms = np.sqrt(np.maximum(squares, 1e-24) / np.maximum(counts, 1))
    return np.exp(np.mean(np.log(rms), axis=1, where=counts > 0))


def with_levelling(calibration: Calibration) -> Calibration:
    return calibration.but(rest=calibration.rest.but(levelling=True))


def try_levelling(calibration: Calibration, folds: list[Fold]) -> tuple[Calibration, list[Fold]]:
    """Switch levelling on in both, if it lowers the held-out gyro error by a percent or more."""
    levelled = [replace(fold, calibration=with_levelling(fold.calibration)) for fold in folds]
    if len(folds) > 1:
        on, off = (score(np.sum([f.errors() for f in fs], axis=0))[0] for fs in (levelled, folds))
        if on < 0.99 * off:
            return with_levelling(calibration), levelled
    return calibration, folds


def first_stages(
    surveys: list[Survey], near: Solution | None = None
) -> tuple[Solution, Calibration]:
    solution = solve(surveys, near)
    return solution, Calibration(
        model=solution.model,
        block_s=surveys[0].grid.period,
        rest=measure_rest_model(surveys, solution),
        sees_earth=solution.sees_earth,
        gravity=surveys[0].recording.gravity,
        estimates=solution.estimates,
    )


def make_folds(
    surveys: list[Survey], always: list[Survey], near: Solution | None, progress: Progress
) -> list[Fold]:
    """Those splits in which both sides have enough evidence. `always` is never held out."""
    splits = _split_blocks(surveys[0]) if len(surveys) == 1 else _split_recordings(surveys)
    folds = []
    for n, (training, held_out) in enumerate(splits):
        progress("Leaving data out", n, len(splits))
        with suppress(UndriftError):
            fold = Fold(always + training, held_out, *first_stages(always + training, near))
            if fold.errors(())[1].any():
                folds.append(fold)
    progress("Leaving data out", len(splits), len(splits))
    return folds


def _split_recordings(surveys: list[Survey]) -> list[tuple[list[Survey], list[Survey]]]:
    scarce = sum(len(s.grid) for s in surveys) < SCARCE
    n = min(FOLDS * (1 + scarce), len(surveys))
    return [([s for s in surveys if s not in surveys[k::n]], surveys[k::n]) for k in range(n)]


def _split_blocks(survey: Survey) -> list[tuple[list[Survey], list[Survey]]]:
    place = np.cumsum(survey.covered) / survey.covered.sum()
    # A few dozen poses are scarce however long they took.
    poses_only = survey.turns > 0 and not survey.bench.spins
    splits, n = [], FOLDS * (1 + poses_only)
    for k in range(n):
        distance = np.abs(place - (k + 0.5) / n) - 0.5 / n
        splits.append(([survey.only(distance > GUARD)], [survey.only(distance <= 0)]))
    return splits
