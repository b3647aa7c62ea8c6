"""The Rauch-Tung-Striebel smoother: a backward pass that gives every moment the whole log."""

from collections.abc import Iterable

import numpy as np

from undrift.core.arrays import Floats
from undrift.navigation.filter.kalman.engine import History
from undrift.navigation.filter.kalman.monitors import heading_inflation
from undrift.navigation.filter.state import (
    CLOCK,
    CORE,
    ERRORS,
    HEADING,
    KINEMATIC,
    VARYING,
    retract,
)


def smooth(t: Floats, history: History, stretches: Iterable[range]) -> None:
    """In place. `t` is the epochs' times. The stretches come last first, as `engine.replay` gives
    them, and the history holds the matrices of each while it is the current one."""
    errors = history.updated.shape[1]
    varying = np.flatnonzero((np.arange(errors) < VARYING) | (np.arange(errors) >= ERRORS))
    n, diagonal = len(varying), np.arange(len(varying))
    clock = CLOCK - ERRORS + VARYING
    error, whole, smoothed = np.zeros(n), np.zeros(errors), None
    for stretch in stretches:
        epochs = np.array(stretch)
        rows = epochs % len(history.updated)
        P, predicted = (
            x[np.ix_(rows, varying, varying)] for x in (history.updated, history.predicted)
        )
        F = np.tile(np.eye(n), (len(rows), 1, 1))
        F[:, :KINEMATIC] = history.transitions[rows][:, :, varying]
        if n > VARYING:
            dt = t[epochs] - t[epochs - 1]
            F[:, clock, clock + 1] = F[:, clock + 1, clock + 2] = dt
            F[:, clock, clock + 2] = dt * dt / 2
        decays, added = history.changes[rows][:, :, varying].transpose(1, 0, 2)
        F *= decays[:, :, None]
        predicted *= decays[:, :, None] * decays[:, None, :]
        predicted[:, diagonal, diagonal] += added
        sigma = np.sqrt(predicted[1:, diagonal, diagonal])[:, :, None]
        correlation = predicted[1:] / sigma / sigma.mT
        gains = (np.linalg.solve(correlation, F[1:] @ P[:-1] / sigma) / sigma).mT
        injected = history.injected[rows][:, varying]
        if smoothed is not None:
            P[-1], history.states[epochs[-1]] = smoothed
        for k in range(len(rows) - 1, 0, -1):
            # The error of the state as it was predicted, before the measurements moved it.
            whole[varying] = error = gains[k - 1] @ (error + injected[k])
            P[k - 1] += gains[k - 1] @ (P[k] - predicted[k]) @ gains[k - 1].T
            retract(history.states[epochs[k - 1]], whole)
        smoothed = P[0], history.states[epochs[0]].copy()
        history.variances[epochs] = np.maximum(P[:, diagonal, diagonal][:, :CORE], 0)
        if len(history.covariances):
            history.covariances[epochs] = P[:, :CORE, :CORE]
    for variances, spurious in zip(history.variances, history.monitors["spurious"], strict=True):
        variances[HEADING] *= heading_inflation(variances[HEADING], spurious)
    history.variances[:, :3] += (
        history.monitors["unexplained"] ** 2 + history.monitors["stepped"]
    )[:, None]
