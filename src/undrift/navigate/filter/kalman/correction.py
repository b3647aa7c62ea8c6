"""What one filter does with one measurement: gate it, weigh it, and update."""

import math

import numpy as np

from undrift.core.algebra import norm, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import compiled
from undrift.navigate.filter import models
from undrift.navigate.filter import state as s
from undrift.navigate.filter.kalman.linearise import linearise
from undrift.navigate.filter.kalman.monitors import (
    GATES,
    REJECTED,
    REOPENED,
    USED,
    AidMonitor,
    Monitor,
    adapt_noise,
    watch_anchor,
    watch_assumption,
    watch_jumps,
)
from undrift.navigate.filter.kalman.setup import Setup
from undrift.navigate.filter.kalman.update import update, whiten
from undrift.navigate.filter.measurements import Event


def _held(*free: tuple[int, int]) -> list[bool]:
    return [not held for held in models.error_mask(*free)]


_ALL_FREE, _BIASES_HELD, _VEHICLE_FREE, _ALL_HELD = range(4)
_HELD = np.array(
    [
        _held((0, s.ERRORS)),
        _held((0, s.KINEMATIC)),
        _held((s.MOUNTING, 2), (s.AXLE, 3), (s.COMPLIANCE, 2)),
    ]
)


@compiled(error_model="numpy")
def correct(
    x: Floats,
    P: Floats,
    monitor: Monitor,
    aid: AidMonitor,
    event: Event,
    values: Floats,
    setup: Setup,
) -> Floats:
    """`values` are the model's at the `probes`. It fills in the event's outcome, and returns the
    error that was injected."""
    kind, size, tuning = event.kind, event.size, setup.tuning
    expected, H, R = linearise(values, P, kind, setup)
    innovation, scale = np.empty(size), math.exp(aid.noise_scale)
    if kind == models.SIDE_SLIP:
        scale = 1 + (norm(vector(x, s.VELOCITY)) / tuning.slip_speed) ** 2
    elif kind == models.LEARNED_VELOCITY and not aid.suspended:
        scale = max(aid.misfit, 1.0)
    for i in range(size):
        innovation[i] = event.z[i] - expected[i]
        for j in range(size):
            R[i, j] += scale * event.R[i, j] * (event.oversampling[i] if i == j else 1.0)
    elapsed, aid.last_at = abs(event.t - aid.last_at), event.t
    if setup.adaptive and models.is_anchor(kind):
        watch_jumps(P, monitor, aid, event, innovation, elapsed, tuning)
        for i in range(3):
            R[i, i] += aid.jump_variance
    white, _, lower = whitened = whiten(P, H, R, innovation)
    square = log_determinant = 0.0
    for i in range(size):
        event.white[i] = white[0, i]
        square += white[0, i] ** 2
        log_determinant += 2 * math.log(lower[i, i])
    event.square, event.outcome = square, USED if square < GATES[size] else REJECTED

    in_world = models.is_outside(kind) or kind == models.OTHER
    if in_world:
        # Past the gate the cost grows slowly: one outlier must not decide between hypotheses.
        cost = min(square, GATES[size] * (1 + math.log1p(square / GATES[size]) / 4))
        monitor.weight -= (cost + log_determinant) / 2
        monitor.likelihood -= (cost + log_determinant) / 2
    held = _BIASES_HELD if event.rough else _ALL_FREE
    if setup.adaptive and models.is_outside(kind):
        adapt_noise(monitor, aid, event, elapsed, tuning)
    if models.is_anchor(kind):
        watch_anchor(P, monitor, aid, event, innovation)
    elif models.is_assumption(kind):
        if aid.suspended:
            held = _VEHICLE_FREE if kind == models.SIDE_SLIP else _ALL_HELD
        watch_assumption(x, monitor, aid, event, innovation, lower, elapsed, tuning)

    if event.outcome == REJECTED or held == _ALL_HELD:
        return np.zeros(len(P))
    excess = square / size / tuning.outlier
    if event.outcome == REOPENED:
        whitened = whiten(P, H, R, innovation)
    elif setup.adaptive and excess > 1:
        for i in range(size):
            for j in range(size):
                R[i, j] *= excess
        whitened = whiten(P, H, R, innovation)
    error = update(x, P, (H, R, innovation), whitened, _HELD[held], in_world)
    if models.is_anchor(kind):
        for i in range(3):
            for j in range(len(error)):
                aid.last_residual[i] -= H[i, j] * error[j]
    return error
