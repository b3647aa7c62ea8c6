"""What one filter does with one measurement: gate it, weigh it, and update."""

import math

import numpy as np

from undrift.core.algebra import add, dot, norm, store, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import compiled, kernel
from undrift.navigation.filter import models
from undrift.navigation.filter import state as s
from undrift.navigation.filter.kalman import noise
from undrift.navigation.filter.kalman.linearise import linearise
from undrift.navigation.filter.kalman.monitors import (
    GATES,
    LOST_M,
    REJECTED,
    REOPENED,
    SUSPENDED,
    USED,
    AidMonitor,
    Monitor,
    add_cost,
    watch_anchor,
    watch_assumption,
)
from undrift.navigation.filter.kalman.predict import disturb
from undrift.navigation.filter.kalman.update import (
    ALL_FREE,
    BIASES_HELD,
    VEHICLE_FREE,
    update,
    whiten,
)
from undrift.navigation.filter.measurements import Event
from undrift.navigation.filter.tuning import Setup
from undrift.navigation.validity import student_cost, student_weight


@kernel
def carry_errors(
    x: Floats, P: Floats, changes: Floats, aid: AidMonitor, event: Event, setup: Setup
) -> None:
    """Those of an aid's own that last, from its previous reading to this one."""
    tuning, elapsed = setup.tuning, abs(event.t - aid.last_at)
    aid.readings += 1
    if event.kind == models.GNSS_POSITION:
        noise.carry_fix_error(x, P, changes, aid, event, elapsed, tuning)
    elif event.kind == models.LEARNED_VELOCITY:
        variance, decay = tuning.learned_offset**2, math.exp(-elapsed / tuning.learned_offset_s)
        for j in range(s.LEARNED_OFFSET, s.LEARNED_OFFSET + 3):
            noise.wander(x, P, changes, j, (variance, variance), decay)


@kernel
def _gate_fix(
    x: Floats,
    P: Floats,
    changes: Floats,
    monitor: Monitor,
    aid: AidMonitor,
    event: Event,
    innovation: Floats,
) -> bool:
    """A fix is judged by its whole error, the lasting part too. Within that it may jump, as with
    multipath. Beyond it, a short step that is unlike the last innovation is no drift of the IMU's
    either, as when RTK changes its ambiguities: the position follows. Returns whether it jumped."""
    square, jumped, step = 0.0, event.outcome == REJECTED, vector(innovation, 0)
    for i in range(3):
        own = aid.lasting[i] + math.exp(aid.scales[noise.WHITE]) * event.R[i, i]
        error = innovation[i] + s.value(x, s.FIX_ERROR + i)
        square += error**2 / (P[i, i] + max(own, event.R[i, i]))
    abrupt = 2 * dot(step, vector(aid.last_innovation, 0)) < dot(step, step) < LOST_M**2
    store(aid.last_innovation, 0, step)
    first = s.FIX_ERROR if square < GATES[3] else s.POSITION
    event.outcome = USED if first == s.FIX_ERROR or (jumped and abrupt) else REJECTED
    if not (jumped and event.outcome == USED):
        return False
    for j in range(first, first + 3):
        disturb(x, P, changes, j, 1.0, dot(step, step))
    if first == s.POSITION:
        monitor.stepped = max(monitor.stepped, dot(step, step) / 3)
    return True


@compiled(error_model="numpy")
def correct(
    x: Floats,
    P: Floats,
    changes: Floats,
    monitor: Monitor,
    aid: AidMonitor,
    event: Event,
    values: Floats,
    setup: Setup,
) -> Floats:
    """`values` are the model's at the `probes`. It fills in the event's outcome, and returns the
    error that was injected."""
    kind, size = event.kind, event.size
    expected, H, R = linearise(values, P, kind, setup)
    innovation, variances = np.empty(size), np.empty(size)
    scale = math.exp(aid.scales[noise.WHITE])
    if kind == models.SIDE_SLIP:
        scale = 1 + (norm(vector(x, s.VELOCITY)) / setup.tuning.slip_speed) ** 2
    for i in range(size):
        innovation[i] = event.z[i] - expected[i]
        for j in range(size):
            R[i, j] += scale * event.R[i, j] * (event.oversampling[i] if i == j else 1.0)
    elapsed, aid.last_at = abs(event.t - aid.last_at), event.t
    white, _, lower = whitened = whiten(P, H, R, innovation)
    square = log_determinant = share = 0.0
    for i in range(size):
        # Back to the variance of one reading.
        variances[i] = scale * (1 - event.oversampling[i]) * event.R[i, i]
        event.white[i] = white[0, i] / math.sqrt(1 + variances[i] / lower[i, i] ** 2)
        for j in range(i + 1):
            variances[i] += lower[i, j] ** 2
        square += event.white[i] ** 2
        share += R[i, i] / lower[i, i] ** 2 / size
        log_determinant += 2 * math.log(lower[i, i])
    event.square = square
    event.outcome = USED if square < GATES[size] else REJECTED
    if kind == models.STANCE:  # with a gate, a foot that was lost would never be found again
        event.outcome = USED
    # Only the measurement's own share of the innovation has heavy tails.
    weight = 1 + (student_weight(square, size) - 1) * share

    in_world = models.is_outside(kind) or kind == models.OTHER
    if in_world:
        add_cost(monitor, event, student_cost(square, size) + log_determinant)
    if kind == models.GNSS_POSITION:
        monitor.stepped *= math.exp(-elapsed / setup.tuning.fix_error_s)
    jumped = kind == models.GNSS_POSITION and _gate_fix(
        x, P, changes, monitor, aid, event, innovation
    )
    if models.is_outside(kind) and not aid.validity.suspended:
        noise.adapt(monitor, aid, event, R, whitened, elapsed, jumped, setup)
    if models.is_anchor(kind):
        residual = vector(innovation, 0)
        if kind == models.GNSS_POSITION:
            residual = add(residual, 1.0, s.triple(x, s.FIX_ERROR))
        angle = norm(vector(innovation, 3)) if kind == models.POSE else 0.0
        watch_anchor(x, P, changes, monitor, aid, event, residual, angle)
        if event.outcome == REOPENED and kind == models.GNSS_POSITION:
            for i in range(3):
                innovation[i] = residual[i]
                disturb(x, P, changes, s.FIX_ERROR + i, 0.0, aid.lasting[i])
    elif models.is_assumption(kind):
        watch_assumption(x, P, changes, monitor, aid, event, innovation, variances, elapsed)

    free = BIASES_HELD if event.rough else ALL_FREE
    if event.outcome == SUSPENDED and kind == models.SIDE_SLIP and not aid.rejections:
        free = VEHICLE_FREE
    elif event.outcome in (REJECTED, SUSPENDED):
        return np.zeros(len(P))
    if jumped or event.outcome == REOPENED:
        whitened, weight = whiten(P, H, R, innovation), 1.0
        if jumped:
            event.square = norm(vector(whitened[0][0], 0)) ** 2
    return update(x, P, (H, R, innovation), whitened, weight, free, in_world, kind != models.STANCE)
