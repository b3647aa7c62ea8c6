"""Run filters from several first states side by side, until the measurements have chosen one.

That is how the heading is found: whether the log begins at rest or in motion, and whichever way
the IMU faces in its vehicle. The output is always the likeliest so far, so it stays causal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.special import softmax

from undrift.core.arrays import Floats
from undrift.core.progress import Progress
from undrift.navigate.filter.engine import History, Schedule, advance, begin
from undrift.navigate.filter.manifold import BIAS, HEADING, difference
from undrift.navigate.filter.measurements import Measurements

HOPELESS = 30.0  # in log-likelihood
_STRIDE, _LONG_STRIDE = 20, 5000  # epochs


@dataclass(frozen=True, eq=False)
class Outcome:
    winner: History
    start: Floats
    """The winner's."""
    path: Floats
    states: Floats
    variances: Floats
    """The likeliest run's at each moment. The variances include the doubt between runs."""


def contest(
    s: Schedule,
    series: Sequence[Measurements],
    starts: Sequence[Floats],
    P: Floats,
    keep: bool,
    progress: Progress,
) -> Outcome:
    alive = [begin(s, len(series), x, P, keep) for x in starts]
    start_of = {id(run): x for run, x in zip(alive, starts, strict=True)}
    path, states, variances = (
        np.empty_like(x) for x in (alive[0].path, alive[0].states, alive[0].variances)
    )
    done, n = 0, len(s.ends)
    while done < n:
        progress("Navigating", done, n)
        part = slice(done, done := min(done + (_STRIDE if len(alive) > 1 else _LONG_STRIDE), n))
        for run in alive:
            advance(s, series, run, done)
        likelihoods = np.nan_to_num([run.totals[part, 0] for run in alive], nan=-1e300)
        best = np.argmax(likelihoods, axis=0)
        each = np.array([run.states[part] for run in alive])
        states[part] = each[best, np.arange(len(best))]
        variances[part] = np.array([run.variances[part] for run in alive])[
            best, np.arange(len(best))
        ]
        variances[part, :3] += (
            np.array([run.totals[part, 2] for run in alive])[best, np.arange(len(best)), None] ** 2
        )
        if len(alive) > 1:
            variances[part] += _spread(each, states[part], softmax(likelihoods, axis=0))
        # Each sample goes with the epoch that it leads up to.
        counts = np.diff(s.ends[part], prepend=s.ends[part.start - 1] if part.start else -1)
        rows = np.arange(s.ends[done - 1] + 1 - counts.sum(), s.ends[done - 1] + 1)
        owner = np.repeat(np.append(best[0] if not part.start else 0, best[:-1]), counts)
        for k, run in enumerate(alive):
            path[rows[owner == k]] = run.path[rows[owner == k]]
        path[s.ends[part]] = states[part, :BIAS]
        alive = _survivors([alive[k] for k in np.argsort(-likelihoods[:, -1], kind="stable")])
    return Outcome(alive[0], start_of[id(alive[0])], path, states, variances)


@njit(cache=True)
def _spread(each: Floats, chosen: Floats, weights: Floats) -> Floats:
    spread = np.zeros((len(chosen), 15))
    for run in range(len(each)):
        for k in range(len(chosen)):
            if weights[run, k] > 0:
                spread[k] += weights[run, k] * difference(each[run, k], chosen[k]) ** 2
    return spread


def _survivors(runs: list[History]) -> list[History]:
    """From the likeliest down: those that have a chance, and have not met a likelier one."""
    kept = runs[:1]
    for run in runs[1:]:
        apart = (
            difference(run.x, other.x)[HEADING] ** 2 > other.P[HEADING, HEADING] for other in kept
        )
        if run.tallies[0] > runs[0].tallies[0] - HOPELESS and all(apart):
            kept.append(run)
    return kept
