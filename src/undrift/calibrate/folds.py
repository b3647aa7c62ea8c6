"""Leave recordings or stretches out, and fit the classical stage without them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from undrift.calibrate.drift import MEASURES, DriftMeter, Drifts
from undrift.calibrate.evidence.survey import Survey, in_ordinary_use, survey
from undrift.calibrate.selection import Partition, joined
from undrift.calibrate.solver.gauss_newton import ClassicalFit
from undrift.calibrate.solver.posterior import Posterior, Solution
from undrift.calibrate.tracker.rest_model import measure_rest_model
from undrift.chain.corrector import Corrector
from undrift.core.arrays import Floats, Mask
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import STAGES, Calibration, narrowed_tracker
from undrift.core.model.sensor import SensorModel
from undrift.core.series import block_means, runs
from undrift.metrics.open_loop import rms

FOLDS = 3
SCARCE = 18_000
"""Blocks, half an hour's worth. With fewer, a fit on two thirds is a poor stand-in for one on
everything, so there are twice as many folds."""

GUARD = 0.09
"""The share of a held-out stretch's length that is left unused on each side of it."""

STRETCH = 200
MOST_STRETCHES = 4
"""A fold of a lone recording holds out up to this many stretches, of at least so many blocks."""

LONG, EXCERPT = 600.0, 150.0  # s: a recording that is abridged, and each excerpt of it


@dataclass(frozen=True, eq=False)
class Split:
    """The classical fit to some of the data. The final fit is the one that holds nothing out."""

    training: list[Survey]
    held_out: dict[DriftMeter, list[Mask]]
    """For each recording, the blocks of each piece of it that is held out."""
    posterior: Posterior
    blind: frozenset[str] = frozenset()
    """The measures for which the fit lacks a term that only the held-out data reveals. The other
    terms then stand in for it, and its drift says nothing about the final fit's."""

    def trusted(self, drifts: Drifts) -> Drifts:
        return {name: x * np.nan if name in self.blind else x for name, x in drifts.items()}

    def drifts(self, correct: Callable[[DriftMeter], Floats]) -> Drifts:
        """Over the held-out pieces, given the block means of each corrected recording."""
        return joined([m.drifts(correct(m), pieces) for m, pieces in self.held_out.items()])

    def drifts_with(self, model: SensorModel, zeroed: bool) -> Drifts:
        """After the classical stage alone, or with the gyro `zeroed` at each rest too."""
        return self.drifts(lambda m: m.zeroed(m.corrected(model)) if zeroed else m.corrected(model))

    @cached_property
    def abridged(self) -> "Split":
        """With excerpts in place of each long recording, for trials of many candidates."""
        held_out: dict[DriftMeter, list[Mask]] = {}
        for meter, pieces in self.held_out.items():
            excerpts = []
            if meter.survey.recording.imu.duration > LONG:
                excerpts = [e for piece in pieces[::2] if (e := _excerpt(meter, piece))]
            held_out |= {e: [e.survey.usable] for e in excerpts} or {meter: pieces}
        return self if held_out.keys() == self.held_out.keys() else replace(self, held_out=held_out)

    def pieces(self) -> Iterator[Survey]:
        for meter, pieces in self.held_out.items():
            yield from map(meter.survey.only, pieces)


def _excerpt(meter: DriftMeter, piece: Mask) -> DriftMeter | None:
    """From the middle of a piece with a reference or ordinary motion, as a recording of its own."""
    s = meter.survey
    stretches = runs(piece & s.informative)
    if not (s.recording.reference or s.motion) or not len(stretches):
        return None
    start, stop = s.grid.edges[stretches[np.argmax(np.diff(stretches))]]
    start = max(start, (start + stop - EXCERPT) / 2)
    stop = min(stop, start + EXCERPT)
    try:
        cut = replace(
            s.recording,
            imu=s.recording.imu.between(start, stop),
            reference=s.recording.reference and s.recording.reference.between(start, stop),
            segments=(),
        )
        return DriftMeter(survey(cut, s.grid.period), meter.base_model)
    except UndriftError:
        return None


@dataclass(frozen=True, eq=False)
class Fold(Partition[Survey]):
    """A split, with the calibration that its training data gives."""

    split: Split
    solution: Solution
    scales: Floats
    """The factor on the prior of each classical parameter. At zero, it is left out."""
    _runs: dict[tuple[DriftMeter, tuple[str, ...]], Floats] = field(
        default_factory=dict, init=False
    )

    @classmethod
    def of(cls, split: Split, scales: Floats | None = None) -> "Fold":
        scales = split.posterior.scales if scales is None else scales
        solution, first = split.posterior.solution(scales), split.training[0]
        calibration = Calibration(
            model=solution.model,
            block_s=first.grid.period,
            rest=measure_rest_model(split.training, solution),
            tracker=narrowed_tracker(solution.estimates),
            sees_earth=solution.sees_earth,
            gravity=first.recording.gravity,
            estimates=solution.estimates,
        )
        return cls(split.training, list(split.pieces()), calibration, split, solution, scales)

    def tuned(self, /, **changes: Any) -> "Fold":
        """With these settings of the tracker."""
        return self.but(self.calibration.but(tracker=self.calibration.tracker.but(**changes)))

    def rescaled(self, term: Mask, scale: float) -> "Fold":
        """With this factor on the priors of these parameters. Only the model follows, which is
        quick; `Fold.of` gives the rest."""
        scales = np.where(term, scale, self.scales)
        calibration = self.calibration.but(model=self.split.posterior.model(scales))
        return replace(self, calibration=calibration, scales=scales)

    @property
    def abridged(self) -> "Fold":
        if (split := self.split.abridged) is self.split:
            return self
        return replace(self, split=split, held_out=list(split.pieces()))

    def corrected(self, meter: DriftMeter, stages: tuple[str, ...] = STAGES) -> Floats:
        """The block means of a recording after these stages, which run as they would in use."""
        stages = tuple(stage for stage in stages if stage in self.calibration.stages)
        if stages in ((), ("classical",)):
            return meter.corrected(self.calibration.model) if stages else meter.raw
        if (meter, stages) not in self._runs:
            self._runs[meter, stages] = run_chain(self.calibration, meter.survey, stages)
        return self._runs[meter, stages]

    def drifts(self, stages: tuple[str, ...] = STAGES) -> Drifts:
        return self.split.drifts(lambda meter: self.corrected(meter, stages))

    def errors(self, stages: tuple[str, ...] = STAGES) -> Floats:
        """`DriftMeter.squares` over all that is held out."""
        squares = [
            meter.squares(self.corrected(meter, stages), np.logical_or.reduce(pieces))
            for meter, pieces in self.split.held_out.items()
        ]
        return np.sum(squares, axis=0)


def run_chain(
    calibration: Calibration, s: Survey, stages: tuple[str, ...], gyro_offset: Floats | float = 0.0
) -> Floats:
    """The block means of its output, which is not kept."""
    log, corrector, means = s.recording.imu, Corrector(calibration, stages), []
    for start, stop in pairwise([*s.grid.first[::SCARCE], len(log.t)]):
        k, temp = slice(start, stop), None if log.temp is None else log.temp[start:stop]
        samples = corrector.run(log.t[k], log.gyro[k] + gyro_offset, log.accel[k], temp)[0]
        first = s.grid.first[s.grid.index[start] :][:SCARCE] - start
        means.append(block_means(first, samples))
    return np.vstack(means)


def after_power_up(fold: Fold) -> Drifts:
    """A metric: the whole chain's drift. A stretch of a recording that was also trained on has no
    turn-on bias to find, so it is given the one that the next power-up may have."""
    recordings = [s.recording for s in fold.training]
    if all(meter.survey.recording not in recordings for meter in fold.split.held_out):
        return fold.drifts()
    # A gyro's bias varies by no more than its size.
    spread = np.minimum(fold.solution.turn_on_spread[:3], rms(fold.solution.model.gyro_bias))
    return fold.split.drifts(
        lambda meter: run_chain(fold.calibration, meter.survey, STAGES, spread)
    )


def score(errors: Floats) -> Floats:
    """(triads,) from `Fold.errors` or a sum of them: the geometric mean over spans of the RMS."""
    squares, counts = errors
    logs = np.log(np.maximum(squares, 1e-24) / np.maximum(counts, 1)) / 2
    spans = (counts > 0).sum(axis=1)
    return np.exp(np.sum(logs, axis=1, where=counts > 0) / np.where(spans, spans, np.nan))


def make_splits(
    fit: ClassicalFit, meters: list[DriftMeter], interleaved: bool = True
) -> tuple[list[Split], list[str]]:
    """Splits that hold out the recordings of these `meters`, and why any others failed.

    Stretches of a lone recording are `interleaved` so that each fold sees most of its poses and
    temperatures. A network could learn them from their neighbours, and needs whole thirds.
    """
    always = [s for s in fit.surveys if all(s is not meter.survey for meter in meters)]
    plans = _by_stretch(meters[0], interleaved) if len(meters) == 1 else _by_recording(meters)
    splits, failures = [], []
    for training, held_out in plans:
        try:
            posterior = fit.posterior(always + training)
            split = Split(always + training, held_out, posterior, _blind(fit, posterior))
            split.posterior.solution()
            unknown = np.isnan(list(split.drifts(lambda meter: meter.raw).values())).all()
            if unknown and not any(s.motion for s in split.pieces()):
                raise UndriftError("what it holds out has too little evidence")
            splits.append(split)
        except UndriftError as error:
            failures.append(str(error).split(". ")[0])
    return splits, failures


def _blind(fit: ClassicalFit, fold: Posterior) -> frozenset[str]:
    lacks = fit.whole.evident & ~fold.observable
    if lacks.any() and any(s.turns for s in fit.surveys):
        return frozenset(MEASURES.values())  # a turn's closure rests on both triads
    return frozenset(m for triad, m in MEASURES.items() if lacks[fit.layout.named(triad)].any())


_Plans = Iterator[tuple[list[Survey], dict[DriftMeter, list[Mask]]]]


def _by_recording(meters: list[DriftMeter]) -> _Plans:
    scarce = sum(len(meter.survey.grid) for meter in meters) < SCARCE
    n = min(FOLDS * (1 + scarce), len(meters))
    for k in range(n):
        held_out = {meter: [meter.survey.usable] for meter in meters[k::n]}
        yield [meter.survey for meter in meters if meter not in held_out], held_out


def _by_stretch(meter: DriftMeter, interleaved: bool) -> _Plans:
    s = meter.survey
    # A few dozen poses are scarce however long they took.
    poses_only = s.turns > 0 and not (s.bench.spins or in_ordinary_use([s]))
    n, each = FOLDS * (1 + poses_only), 1
    if interleaved and not poses_only:
        each = int(np.clip(s.informative.sum() // (n * STRETCH), 1, MOST_STRETCHES))
    place = n * each * np.cumsum(s.informative) / max(s.informative.sum(), 1)
    for k in range(n):
        distance = np.abs(place - np.arange(k + 0.5, n * each, n)[:, None]) - 0.5
        training = s.only(distance.min(axis=0) > GUARD)
        yield [training], {meter: list((distance <= 0) & s.usable)}
