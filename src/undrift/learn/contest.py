"""Each learned part is tried for each use, and serves only where it does well."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

import numpy as np

from undrift.calibrate.drift import Drifts
from undrift.calibrate.folds import joined
from undrift.calibrate.trials import compare
from undrift.core.model.calibration import PART_NAMES, Calibration, Part, Use
from undrift.core.model.trial import Trial
from undrift.core.progress import Progress

Judge = Callable[[int, Calibration], Drifts]
"""The drift over the pieces that a fold holds out. The first measure is the one to win by."""

GREAT_GAIN, SMALL_LOSS = 0.8, 1.1
"""Ratios of drift: only such a gain by a part's own measure excuses such a loss by another."""
SLIGHT_GAIN = 0.95
"""A part that gains less must not raise the drift by another measure at all."""


class Contest:
    """Holds a calibration for each fold, and then the final one. A part is tried on top of those
    that entered before it and serve the same use."""

    def __init__(
        self, calibrations: Sequence[Calibration], judges: Mapping[Use, Judge], progress: Progress
    ) -> None:
        self.calibrations, self._judges, self._progress = list(calibrations), judges, progress
        self._known: dict[Use, Drifts] = {}
        self.record: list[Trial] = []

    @property
    def calibration(self) -> Calibration:
        return self.calibrations[-1]

    def can_judge(self, use: Use) -> bool:
        return use in self._judges

    def drifts(self, use: Use) -> Drifts:
        """With the parts that serve this use so far."""
        if use not in self._known:
            self._known[use] = self._judged(use, self.calibrations)
        return self._known[use]

    def enter(self, part: Part, field: str, models: Sequence[Any]) -> tuple[Use, ...]:
        """Try each fold's own model, in this field of its calibration. Gives the uses it earns.

        Those are the ones that it wins and, if there are any, those that cannot be judged. The
        motion network changes no sample by itself, so it also serves where it does no worse, and
        firmware then has it for its attitude.
        """
        entered, tried, trials = self._with(part, field, models), {}, {}
        for n, use in enumerate(self._judges):
            self._progress(f"Trying the {PART_NAMES[part]}", n, len(self._judges))
            tried[use] = self._judged(use, entered)
            if trial := _decisive(part, use, tried[use], self.drifts(use)):
                trials[use] = trial
        self._progress(f"Trying the {PART_NAMES[part]}", len(self._judges), len(self._judges))
        uses: tuple[Use, ...] = ()
        if any(t.verdict == "wins" for t in trials.values()):
            for use, t in trials.items():
                if part == "velocity" and t.verdict == "no gain" and _ratio(t) <= 1:
                    trials[use] = t.but(verdict="no harm")
            uses = tuple(use for use in get_args(Use) if use not in trials or trials[use].kept)
        self.record += trials.values()
        self._known |= {use: tried[use] for use in uses if use in tried}
        self.calibrations = [c.but(uses=c.uses | {part: uses}) for c in entered]
        return uses

    def best(self, part: Part, field: str, options: list[list[Any]], use: Use) -> list[Any]:
        """Of several settings of each fold's model, the one with the least drift in this use."""
        drifts = [self._judged(use, self._with(part, field, models)) for models in options]
        return options[int(np.argmin([np.nansum(next(iter(d.values()))) for d in drifts]))]

    def _with(self, part: Part, field: str, models: Sequence[Any]) -> list[Calibration]:
        """A triad of the residual network is off until it has entered."""
        found = []
        for c, model in zip(self.calibrations, models, strict=True):
            waiting = {"gyro": (), "accel": ()} if field == "network" else {}
            uses = waiting | c.uses | {part: get_args(Use)}
            found.append(c.but(**{field: model}, uses=uses))
        return found

    def _judged(self, use: Use, calibrations: Sequence[Calibration]) -> Drifts:
        judge = self._judges[use]
        return joined([judge(k, c.used_for(use)) for k, c in enumerate(calibrations[:-1])])


def _decisive(part: Part, use: Use, with_it: Drifts, without: Drifts) -> Trial | None:
    """The trial by the part's own measure, or a loss that outweighs it; None if none was held."""
    own = "velocity" if part == "accel" and "velocity" in without else next(iter(without))
    trials = {}
    for measure, before in without.items():
        # A run that fails only with the part is its loss, not a piece to pass over.
        after = np.where(np.isnan(with_it[measure]), 10 * before, with_it[measure])
        trials[measure] = compare(f"{PART_NAMES[part]}, for {use}", measure, after, before, False)
    if not (trial := trials[own]).pieces:
        return None
    for other in trials.values():
        excused = _ratio(trial) < GREAT_GAIN and _ratio(other) < SMALL_LOSS
        if other.verdict == "loses" and not excused:
            return other
        if trial.kept and _ratio(trial) > SLIGHT_GAIN and _ratio(other) > 1 + 1e-6:
            return other.but(verdict="no gain")
    return trial


def _ratio(trial: Trial) -> float:
    return (trial.with_it or 1) / (trial.without or 1)
