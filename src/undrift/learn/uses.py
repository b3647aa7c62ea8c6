"""Each learned part is tried for each use, and serves those in which it wins."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, get_args

from undrift.calibrate.drift import Drifts
from undrift.calibrate.selection import Change, F, Metric, Selection
from undrift.core.model.calibration import PART_FIELDS, PART_NAMES, Calibration, Part, Use
from undrift.core.model.trial import Trial
from undrift.core.progress import Progress


class Uses(Generic[F]):
    """A selection for each use that has a metric, whose chain has the parts that won that use.

    A part's `models` are one for each fold, and then the final one.
    """

    def __init__(
        self, whole: F, folds: Sequence[F], metrics: Mapping[Use, Metric[F]], progress: Progress
    ) -> None:
        self.calibration, self.metrics, self._progress = whole.calibration, metrics, progress
        self.trials: list[Trial] = []
        self.selections = {use: Selection(whole, folds) for use in metrics}
        for use, selection in self.selections.items():
            selection.adopt(_used_for(use))

    def drifts(self, use: Use) -> Drifts:
        return self.selections[use].drifts(self.metrics[use])

    def add(self, part: Part, models: Sequence[Any]) -> tuple[Use, ...]:
        """Gives the uses that the part wins and, if there are any, those that cannot be tried.

        The motion network then also serves in a tie that does not raise the mean drift: its gain
        grows with the length of a blackout, and the trials have only short ones.
        """
        trials: dict[Use, Trial] = {}
        for n, (use, selection) in enumerate(self.selections.items()):
            self._progress(f"Trying the {PART_NAMES[part]}", n, len(self.metrics))
            candidate = {f"{PART_NAMES[part]}, for {use}": _each(selection, part, models, use)}
            selection.select_best(candidate, self.metrics[use], *self._measures(part, use))
            if selection.trials[-1].pieces:
                trials[use] = selection.trials[-1]
        self._progress(f"Trying the {PART_NAMES[part]}", len(self.metrics), len(self.metrics))
        uses: tuple[Use, ...] = ()
        if any(trial.kept for trial in trials.values()):
            for use, t in trials.items():
                no_worse = (t.with_it or 0) <= (t.without or 0)
                if part == "velocity" and t.verdict == "no gain" and no_worse:
                    trials[use] = t.but(verdict="no harm")
                    self.selections[use].adopt(_each(self.selections[use], part, models, use))
            uses = tuple(use for use in get_args(Use) if use not in trials or trials[use].kept)
        self.trials += trials.values()
        self.calibration = _with_part(self.calibration, part, models[-1], uses)
        return uses

    def tuned(self, part: Part, settings: list[list[Any]], use: Use) -> list[Any]:
        """The models in their first setting, unless another wins against it in this use."""
        if use not in self.metrics:
            return settings[0]
        present = self.selections[use]
        selection = Selection(present.whole, present.folds)
        selection.adopt(_each(selection, part, settings[0], use))
        others = {str(n): _each(selection, part, x, use) for n, x in enumerate(settings) if n}
        best = selection.select_best(others, self.metrics[use], *self._measures(part, use))
        return settings[int(best or 0)]

    def _measures(self, part: Part, use: Use) -> list[str]:
        """The metric's, with the part's own first."""
        return sorted(self.drifts(use), key=lambda m: (part, m) != ("accel", "velocity"))


def _each(selection: Selection[F], part: Part, models: Sequence[Any], use: Use) -> Change[F]:
    """The change that gives each present fold its own model."""
    own = dict(zip([*selection.folds, selection.whole], models, strict=True))
    return lambda f: f.but(_with_part(f.calibration, part, own[f], (use,)).used_for(use))


def _used_for(use: Use) -> Change[F]:
    return lambda fold: fold.but(fold.calibration.used_for(use))


def _with_part(c: Calibration, part: Part, model: Any, uses: tuple[Use, ...]) -> Calibration:
    # The residual network's other triad is off until it has had its own trial.
    waiting = {"gyro": (), "accel": ()} if PART_FIELDS[part] == "network" else {}
    return c.but(**{PART_FIELDS[part]: model}, uses=waiting | c.uses | {part: uses})
