"""Tight coupling: one update with every satellite's pseudorange and range rate.

A satellite's slow error is a state. Its multipath is Student-t noise, with weights that come from
comparing each reading with the state and with all the other readings.
"""

import math
from typing import Any

import numpy as np

from undrift.core.algebra import add, dot, norm, scaled, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import compiled, kernel
from undrift.navigation.filter import state as s
from undrift.navigation.filter.kalman import noise
from undrift.navigation.filter.kalman.linalg import add_product, cholesky, multiply, solve_lower
from undrift.navigation.filter.kalman.linearise import linearise
from undrift.navigation.filter.kalman.monitors import (
    GATES,
    REJECTED,
    SLOWEST_ROLLING,
    USED,
    Monitor,
    add_cost,
    watch_anchor,
)
from undrift.navigation.filter.kalman.predict import disturb
from undrift.navigation.filter.kalman.update import ALL_FREE, BIASES_HELD, update, whiten
from undrift.navigation.filter.measurements import Event
from undrift.navigation.filter.tuning import Setup
from undrift.navigation.validity import student_cost, student_weight

ROUNDS = 3  # of reweighting
KNOWN_HEADING = 0.05  # rad
CLOCK_SIGMA = 100.0  # m or m/s, about the median residual, at the start and after a jump


@kernel
def _carry_errors(
    x: Floats, P: Floats, changes: Floats, aids: Any, seen: Any, setup: Setup
) -> None:
    """Each satellite's slow error, from its previous reading. The channels' monitors come last."""
    for satellite in seen:
        aid = aids[s.CHANNELS + satellite.channel - len(P)]
        decay = math.exp((aid.last_at - satellite.t) / setup.tuning.satellite_error_s)
        if aid.last_at < satellite.since:
            aid.lasting[0], decay = satellite.lasting, 0.0
        variances = aid.lasting[0], aid.lasting[0]
        noise.wander(x, P, changes, s.CHANNELS + satellite.channel, variances, decay)
        elapsed, aid.last_at = satellite.t - aid.last_at, satellite.t
        for j in range(2):
            satellite.oversampling[j] = max(satellite.correlation_s[j] / elapsed, 1.0)


@kernel
def _linearise(
    x: Floats, antenna: Floats, J: Floats, seen: Any, lag: float, H: Floats, innovation: Floats
) -> None:
    """Rows 2k and 2k + 1 are a satellite's range and range rate. `antenna` is its position and
    velocity, and `J` their Jacobian."""
    for k in range(len(seen)):
        satellite, row = seen[k], 2 * k
        line = add(vector(satellite.position, 0), -1.0, vector(antenna, 0))
        towards = scaled(1 / norm(line), line)
        innovation[row] = satellite.z[0] - norm(line)
        closing = add(vector(satellite.velocity, 0), -1.0, vector(antenna, 3))
        innovation[row + 1] = satellite.z[1] - dot(towards, closing)
        for j in range(s.ERRORS):
            for i in range(3):
                H[row, j] -= towards[i] * J[i, j]
                H[row + 1, j] -= towards[i] * J[3 + i, j]
        for i in range(2):
            H[row + i, s.CLOCK + i], H[row + i, s.CLOCK + i + 1] = 1.0, -lag
        if satellite.system:
            H[row, s.SYSTEM_OFFSETS + satellite.system - 1] = 1.0
        H[row, s.IONOSPHERE], H[row, s.CHANNELS + satellite.channel] = satellite.slant, 1.0
        for i in range(row, row + 2):
            for j in range(s.ERRORS, H.shape[1]):
                innovation[i] -= H[i, j] * s.value(x, j)


@kernel
def _follow_clock(
    x: Floats,
    P: Floats,
    changes: Floats,
    order: int,
    innovation: Floats,
    variances: Floats,
    predicted: Floats,
) -> None:
    """A step that most of the ranges share, or most of the rates, is the receiver's clock's."""
    least, median, m = np.inf, order, len(innovation)
    for i in range(order, m, 2):
        cost = 0.0
        for k in range(order, m, 2):
            cost += abs(innovation[k] - innovation[i]) / (variances[k] + predicted[k, k])
        if cost < least:
            least, median = cost, i
    step = innovation[median]
    if step * step > GATES[1] * (variances[median] + predicted[median, median]):
        variance = min(abs(step), CLOCK_SIGMA) ** 2
        x[s.CLOCK + order + 1] += step
        disturb(x, P, changes, s.CLOCK + order, 1.0, variance)
        for i in range(order, m, 2):
            innovation[i] -= step
            for k in range(order, m, 2):
                predicted[i, k] += variance


@compiled(error_model="numpy")
def _reweigh(
    predicted: Floats, innovation: Floats, variances: Floats, seen: Any
) -> tuple[Floats, float]:
    """The noise to update with, given the covariance of the `predicted` readings, and twice the
    negative log-likelihood. Each satellite is left with its residuals."""
    m = len(innovation)
    R, cost = np.zeros((m, m)), 0.0
    residuals, spreads = innovation.copy(), np.empty(m)
    for i in range(m):
        spreads[i] = predicted[i, i]
    for attempt in range(ROUNDS):
        for i in range(m):
            satellite, single = seen[i // 2], spreads[i] + variances[i]
            square = residuals[i] ** 2 / single
            satellite.residual[i % 2], satellite.square[i % 2] = residuals[i], square
            weight = student_weight(square, 1)
            if attempt == ROUNDS - 1 and square > GATES[1]:
                weight *= square
            R[i, i] = weight * (satellite.oversampling[i % 2] * variances[i] + spreads[i])
            R[i, i] -= spreads[i]
        inverse, S = np.zeros((m, m)), predicted.copy()
        for i in range(m):
            inverse[i, i], S[i, i] = 1.0, S[i, i] + R[i, i]
        lower = cholesky(S)
        solve_lower(lower, inverse)
        white = multiply(inverse, innovation.reshape(m, 1))
        if attempt == ROUNDS - 1:
            for i in range(m):
                own = seen[i // 2].oversampling[i % 2] * variances[i] + spreads[i]
                weight = (R[i, i] + spreads[i]) / own
                square = white[i, 0] ** 2 * weight
                cost += student_cost(square, 1) + math.log(lower[i, i] ** 2 / weight)
            break
        for i in range(m):  # each one's residual from all the others, and their variance
            information = total = 0.0
            for k in range(i, m):
                information += inverse[k, i] ** 2
                total += inverse[k, i] * white[k, 0]
            residuals[i], spreads[i] = total / information, max(1 / information - R[i, i], 0.0)
    return R, cost


@compiled(error_model="numpy")
def correct(
    x: Floats,
    P: Floats,
    changes: Floats,
    monitor: Monitor,
    aids: Any,
    event: Event,
    seen: Any,
    values: Floats,
    setup: Setup,
) -> Floats:
    """As `correction.correct`, with the `Satellite`s that were seen."""
    aid, m = aids[event.series], 2 * len(seen)
    elapsed, aid.last_at = event.t - aid.last_at, event.t
    _carry_errors(x, P, changes, aids, seen, setup)
    antenna, J, _ = linearise(values, P, event.kind, setup)
    H, innovation, variances = np.zeros((m, len(P))), np.empty(m), np.empty(m)
    _linearise(x, antenna, J, seen, event.lag, H, innovation)
    for i in range(m):
        variances[i] = math.exp(aid.scales[i % 2]) * seen[i // 2].variance[i % 2]
        if math.isnan(innovation[i]):
            innovation[i], variances[i] = 0.0, 1e12
    predicted = np.zeros((m, m))
    add_product(multiply(H, P), H, predicted)
    for order in range(2):
        _follow_clock(x, P, changes, order, innovation, variances, predicted)
    R, cost = _reweigh(predicted, innovation, variances, seen)
    add_cost(monitor, event, cost)

    event.outcome, event.square = USED, 0.0
    for order in range(2):
        score = information = agreeing = 0.0
        for i in range(order, m, 2):
            satellite = seen[i // 2]
            if math.isnan(satellite.z[order]):
                satellite.square[order] = np.nan
                continue
            square = satellite.square[order]
            share = variances[i] * square / max(satellite.residual[order] ** 2, 1e-300)
            share /= satellite.oversampling[order]
            score += share * (square / student_weight(square / 2, 1) - 1) / 2
            information += share / 2
            agreeing += (1 if square < GATES[1] else -1) / variances[i]
        step = noise.scoring_step(aid, order, score, information)
        aid.scales[order] = noise.stepped(aid.scales[order], step, 0.0)
        if agreeing < 0:
            event.outcome = REJECTED
    residual = add(vector(event.z, 0), -1.0, vector(antenna, 0))
    if event.R[0, 0] + event.R[1, 1] > norm(residual) ** 2:  # the ranges alone cannot tell
        event.outcome = USED
    watch_anchor(x, P, changes, monitor, aid, event, residual, 0.0)

    whitened = whiten(P, H, R, innovation)
    score = information = 0.0
    for i in range(3):
        change = variance = 0.0
        for k in range(m):
            change += whitened[0][0, k] * whitened[1][k, s.VELOCITY + i]
            variance += whitened[1][k, s.VELOCITY + i] ** 2
        gain = variance / P[s.VELOCITY + i, s.VELOCITY + i]
        score += noise.band_score(change / math.sqrt(variance + 1e-300), aid.means[0], i, gain)
        information += gain / 2
    noise.adapt_process(monitor, aid, score, information, elapsed, setup)
    free = BIASES_HELD if event.rough else ALL_FREE
    # A second gain costs as much as the first, and differs only while the heading is being found.
    finding = (
        P[s.HEADING, s.HEADING] > KNOWN_HEADING**2 and norm(vector(antenna, 3)) > SLOWEST_ROLLING
    )
    return update(x, P, (H, R, innovation), whitened, 1.0, free, finding, True)
