"""Try each term of the classical model, by fitting every fold again without it."""

from contextlib import suppress
from functools import cache

import numpy as np

from undrift.calibrate.drift import MEASURES
from undrift.calibrate.folds import Split
from undrift.calibrate.trials import compare
from undrift.core.arrays import Floats, Mask
from undrift.core.errors import UndriftError
from undrift.core.model.sensor import SensorModel
from undrift.core.model.trial import Trial

WORTHWHILE = 1.1
"""By which a gyro's model must beat its raw readings. A smaller gain is one day's luck, and on a
longer run of another day the same small terms do harm."""


def try_terms(whole: Split, splits: list[Split]) -> tuple[Mask, list[Trial]]:
    """The parameters to leave out, and the trials. The most elaborate terms are tried first."""
    posterior, layout = whole.posterior, whole.posterior.layout
    # What only one recording reveals cannot be tried without that recording.
    testable = np.all([s.posterior.observable for s in [whole, *splits]], axis=0)

    @cache
    def models(left_out: bytes) -> list[SensorModel]:
        return [split.posterior.model(np.frombuffer(left_out, dtype=bool)) for split in splits]

    def drift(left_out: Mask, measure: str, zeroed: bool) -> Floats:
        pairs = zip(splits, models(left_out.tobytes()), strict=True)
        return np.concatenate([[], *(s.drifts_with(model, zeroed)[measure] for s, model in pairs)])

    left_out, trials = np.zeros_like(testable), []
    # Between power-ups, turn-on bias can drown every other term. In use it is then tracked.
    tracked = len(whole.training) > 1 and not posterior.sees_earth
    if tracked:
        with_it, without = (np.nansum(drift(left_out, "attitude", x)) for x in (True, False))
        tracked = bool(with_it < without)
    for name, triad, term in reversed(layout.terms()):
        if not (term & posterior.observable).any():
            continue
        supported = posterior.is_significant(term, left_out)
        without = left_out | (term & testable if supported else term)
        measure, zeroed = MEASURES[triad], tracked and name != "gyro bias"
        before = after = np.zeros(0)
        if (term & testable).any():
            # The other terms may go wild in making up for a large one, which then stays untried.
            with suppress(UndriftError):
                before, after = (drift(x, measure, zeroed) for x in (left_out, without))
        trials.append(compare(name, measure, before, after, supported))
        if not trials[-1].kept:
            left_out = without

    # Only a reference, over several power-ups, shows all that a gyro's model does.
    gyro = layout.named("gyro")
    referenced = len(whole.training) > 1 and all(s.recording.reference for s in whole.training)
    if referenced and splits and (gyro & testable & ~left_out).any():
        for zeroed in sorted({tracked, False}):
            raw = np.concatenate([s.drifts_with(SensorModel(), zeroed)["attitude"] for s in splits])
            ours = drift(left_out, "attitude", zeroed)
            trial = compare("gyro terms together", "attitude", ours, raw, False, WORTHWHILE)
            if trial.kept:
                break
        trials.append(trial)
        if not trial.kept:
            left_out = left_out | gyro & testable
            kept = {
                name
                for name, _, x in layout.terms()
                if (x & posterior.observable & ~left_out).any()
            }
            trials = [
                t.but(verdict="no gain") if t.kept and t.name not in kept else t for t in trials
            ]
    return left_out, trials
