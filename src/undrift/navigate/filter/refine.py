"""Find the scale and cross-axis errors that a whole log's innovations show.

A smoother follows its IMU between fixes. With those errors left in, its output would hand them
on, and a calibration fitted to it would find the IMU almost perfect.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import approx_fprime, least_squares

from undrift.core.arrays import Floats
from undrift.core.progress import Progress
from undrift.navigate.filter.engine import USED, Schedule, advance, begin
from undrift.navigate.filter.hypotheses import Outcome
from undrift.navigate.filter.manifold import BIAS, SAMPLE
from undrift.navigate.filter.measurements import WIDEST, Measurements

SPREAD = 0.02  # the prior's sigma on each entry
_UPPER = np.triu_indices(3)  # the accelerometer's axes define the body's
_UNKNOWNS, _ROUNDS = 15, 5


def refined(
    s: Schedule,
    series: Sequence[Measurements],
    first: Outcome,
    P: Floats,
    progress: Progress,
) -> Schedule:
    """With its samples corrected by the matrices that make a first run's innovations least."""
    # The noise is held where that run had it, or more of it would pass for a better fit.
    x, bias, runs = first.start, first.states[-1, BIAS:SAMPLE], 0
    noise = s.noise * np.exp(first.winner.totals[:, 1].max())
    used = (np.arange(WIDEST) < s.due[:, 3:]) & (first.winner.outcomes[:, 1:] == USED)

    def corrected(entries: Floats) -> Schedule:
        accel = np.zeros((3, 3))
        accel[_UPPER] = entries[9:]
        errors = SPREAD * block_diag(entries[:9].reshape(3, 3), accel)
        samples = s.samples + (s.samples - bias) @ errors.T
        samples.flags.writeable = s.samples.flags.writeable  # or the loops would compile again
        return s._replace(samples=samples)

    def residuals(entries: Floats) -> Floats:
        nonlocal runs
        progress("Refining", runs := runs + 1, max(runs, _ROUNDS * (_UNKNOWNS + 2)))
        trial = corrected(entries)._replace(unscented=False, adaptive=False, noise=noise)
        advance(trial, series, run := begin(trial, len(series), x, P, False), len(s.ends))
        return np.append(run.whitened[used], entries)

    found = least_squares(
        residuals,
        np.zeros(_UNKNOWNS),
        partial(approx_fprime, f=residuals, epsilon=1e-3),
        loss="soft_l1",
        f_scale=3,
        ftol=1e-3,
        max_nfev=_ROUNDS,
    )
    return corrected(found.x)
