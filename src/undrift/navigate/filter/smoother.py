"""The Rauch-Tung-Striebel smoother: a backward pass that gives every moment the whole log."""

import numpy as np
from numba import njit

from undrift.core.arrays import Floats, Ints
from undrift.navigate.filter.engine import History
from undrift.navigate.filter.manifold import BIAS, ERRORS, SIZE, retract


@njit(cache=True)
def smooth(t: Floats, ends: Ints, h: History) -> None:
    """In place, on a history that was kept whole."""
    error, state = np.zeros(ERRORS), np.zeros(SIZE)
    for k in range(len(ends) - 2, -1, -1):
        # The error of the state as it was predicted, before the measurements moved it.
        late = error + h.shifts[k + 1]
        sizes = np.sqrt(np.diag(h.before[k + 1])).reshape(-1, 1)
        scaled = h.before[k + 1] / sizes / sizes.T
        gain = (np.linalg.solve(scaled, h.transitions[k + 1] @ h.after[k] / sizes) / sizes).T
        error = gain @ late
        h.after[k] += gain @ (h.after[k + 1] - h.before[k + 1]) @ gain.T
        h.variances[k] = np.maximum(np.diag(h.after[k]), 0)
        retract(h.states[k], error, h.states[k])
        for row in range(ends[k], ends[k + 1]):
            share = (t[row] - t[ends[k]]) / (t[ends[k + 1]] - t[ends[k]])
            state[:BIAS] = h.path[row]
            retract(state, error + share * (late - error), state)
            h.path[row] = state[:BIAS]
