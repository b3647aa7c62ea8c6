"""The Rauch-Tung-Striebel smoother: a backward pass that gives every moment the whole log."""

import numpy as np

from undrift.core.arrays import Floats
from undrift.navigate.filter.kalman.engine import History
from undrift.navigate.filter.state import CORE, KINEMATIC, LEARNED_OFFSET, retract

_CHUNK = 2000  # epochs whose gains are found at once


def smooth(t: Floats, history: History, learned_offset_s: float) -> None:
    """In place, on a history that was kept for it. `t` is the epochs' times."""
    P, n = history.updated, history.updated.shape[1]
    diagonal, error = np.arange(n), np.zeros(n)
    offsets = diagonal[LEARNED_OFFSET : LEARNED_OFFSET + 3]
    history.predicted[:, diagonal, diagonal] += history.monitors["inflated"]
    for stop in range(len(t), 1, -_CHUNK):
        later = np.arange(max(stop - _CHUNK, 1), stop)
        F = np.tile(np.eye(n), (len(later), 1, 1))
        F[:, :KINEMATIC] = history.transitions[later]
        F[:, offsets, offsets] = np.exp((t[later - 1] - t[later]) / learned_offset_s)[:, None]
        sigma = np.sqrt(history.predicted[later][:, diagonal, diagonal])[:, :, None]
        correlation = history.predicted[later] / sigma / sigma.mT
        gains = (np.linalg.solve(correlation, F @ P[later - 1] / sigma) / sigma).mT
        for k, gain in zip(later[::-1], gains[::-1], strict=True):
            # The error of the state as it was predicted, before the measurements moved it.
            error = gain @ (error + history.injected[k])
            P[k - 1] += gain @ (P[k] - history.predicted[k]) @ gain.T
            retract(history.states[k - 1], error)
    history.variances[:] = np.maximum(P.diagonal(axis1=1, axis2=2)[:, :CORE], 0)
    history.variances[:, :3] += history.monitors["unexplained"][:, None] ** 2
    history.covariances[:] = P[: len(history.covariances), :CORE, :CORE]
