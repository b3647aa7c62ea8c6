"""The classical stage: one robust Gauss-Newton fit to all the evidence.

The unknowns are the model's parameters, then six turn-on biases for each recording.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from undrift.calibrate.evidence import SPANS, Survey
from undrift.calibrate.least_squares import Equations, Problem
from undrift.calibrate.parameters import BIAS, Parameter, build_model, parameters
from undrift.calibrate.thermal import LAGS, blank_thermal, pruned
from undrift.core.arrays import TRIADS, Floats, Mask
from undrift.core.calibration import WINDOW, Estimate
from undrift.core.errors import UndriftError
from undrift.core.sensor import SensorModel, Thermal

TURN_ON = np.repeat([np.radians(0.05), 0.02], 3)
"""The spread of turn-on bias that is assumed until recordings show it."""

TURN_ON_WEIGHT = 3
"""How many recordings that assumption is worth."""

FEWEST_SPANS = 8
"""Of one kind and length: fewer cannot show their own noise."""

_NOISE_FLOOR = {"gyro": 1e-5, "accel": 1e-4}


@dataclass(frozen=True, eq=False)
class Solution:
    model: SensorModel
    estimates: tuple[Estimate, ...]
    missing: dict[str, list[str]]
    """The groups with unobservable parameters, by the motion that would reveal them."""
    turn_on: Floats
    """(recordings, 6) each recording's own bias, in measured axes."""
    turn_on_spread: Floats
    """(6,) one sigma of that."""


def solve(surveys: list[Survey]) -> Solution:
    thermal = blank_thermal(surveys)
    table = parameters(thermal)
    p = len(table)
    # Turn-on biases start almost free: held tight, they would pass for correlated noise.
    prior = np.concatenate([[q.prior for q in table], np.tile(100 * TURN_ON, len(surveys))])
    u = np.zeros(len(prior))
    for _ in range(10):
        problem, spans = _linearise(surveys, table, thermal, u)
        before = u
        u, covariance, prior = _settle(problem, u, prior, p)
        if (moved := np.abs((u - before) / np.sqrt(np.diag(covariance))).max()) < 1:
            break
    # The noise estimates move in steps, so a sound fit can go on trembling by a sigma or two.
    if moved > 5:
        raise UndriftError(
            "the fit does not settle: the recordings contradict each other or their references. "
            "Check that all are of one sensor, with one range setting."
        )

    offered = np.append(_best_lags(problem, table, prior), np.ones(len(u) - p, dtype=bool))
    u, covariance, prior = _settle(problem, u, prior * offered, p)
    free = offered.copy()
    free[:p] &= _observable(table, np.sqrt(np.diag(covariance))[:p], spans)
    unknown = np.sqrt(u**2 + np.diag(covariance)) * ~free
    u, covariance, prior = _settle(problem, u, prior * free, p)
    # What was left at zero may not be zero, and whatever resembles it inherits that doubt.
    leak = covariance @ problem.information * unknown
    sigma = np.sqrt(np.diag(covariance) + np.sum(leak**2, axis=1))

    if not free[:p].any():
        raise UndriftError("too little data: no parameter is observable. Record for longer.")
    shown = np.flatnonzero(offered[:p])
    missing: dict[str, list[str]] = {}
    for motion, group in dict.fromkeys(
        (table[k].revealed_by, table[k].group) for k in shown if not free[k]
    ):
        missing.setdefault(motion, []).append(group)
    model = build_model(table, u[:p], thermal)
    return Solution(
        model=model.but(thermal=pruned(model.thermal)),
        estimates=tuple(
            Estimate(
                group=table[k].group,
                axis=table[k].axis,
                unit=table[k].unit,
                value=u[k] if free[k] else 0.0,
                sigma=sigma[k] if free[k] else None,
            )
            for k in shown
        ),
        missing=missing,
        turn_on=u[p:].reshape(-1, 6),
        turn_on_spread=prior[p : p + 6],
    )


def _linearise(
    surveys: list[Survey], table: list[Parameter], thermal: Thermal | None, u: Floats
) -> tuple[Problem, int]:
    """The problem around u, and how many of its spans come from motion."""
    p = len(table)
    model = build_model(table, u[:p], thermal)
    turn_on = np.zeros((6, *table[0].pattern.shape))
    turn_on[:, :, BIAS] = np.eye(6)
    # corrected = inverse @ (measured - offset), so d corrected = -inverse @ dW @ [truth, 1, terms]
    effect = -model.inverse @ np.concatenate([[q.pattern for q in table], turn_on])

    equations = []
    counts: Counter[Hashable] = Counter()
    for n, s in enumerate(surveys):
        log = s.recording.imu
        columns = np.append(np.arange(p), p + 6 * n + np.arange(6))
        corrected = model.correct(log.with_samples(log.samples - u[columns[p:]]))
        terms = np.ones((len(s.grid), 1))
        if thermal is not None:
            terms = np.hstack([terms, s.grid.mean(thermal.terms(log.t, log.temp))])
        for r in s.best_residuals(corrected):
            regressors = np.hstack([r.truth, terms])
            jacobian = np.sum(
                [
                    (r.operator[:, axis::3] @ regressors)
                    @ effect[:, TRIADS[r.triad].start + axis].T
                    for axis in range(3)
                ],
                axis=0,
            )
            offset = r.values.ravel() - jacobian @ u[columns]
            floor = _NOISE_FLOOR[r.triad]
            equations.append(Equations(r.group, floor, offset, jacobian, columns, r.nuisance))
            counts[r.group] += len(r.values)
    equations = [e for e in equations if counts[e.group] >= FEWEST_SPANS]
    shortest = SPANS[0] * WINDOW * surveys[0].grid.period
    if not equations:
        seconds = (FEWEST_SPANS + 2) * shortest
        raise UndriftError(
            f"too little data: a fit needs {seconds:g} s at rest or with a reference, and a good "
            "one needs minutes."
        )
    return Problem(equations, len(u), len(SPANS)), counts["reference", "gyro", shortest]


def _settle(problem: Problem, u: Floats, prior: Floats, p: int) -> tuple[Floats, Floats, Floats]:
    """Iterate the weights and the turn-on spread. Returns the mean, covariance and prior."""
    prior = prior.copy()
    for _ in range(30):
        problem.reweigh(u)
        before = u
        u, covariance = problem.solve(prior)
        variance = np.diag(covariance)
        squares = (u[p:] ** 2 + variance[p:]).reshape(-1, 6)
        spread = np.sqrt(
            (TURN_ON_WEIGHT * TURN_ON**2 + squares.sum(axis=0)) / (TURN_ON_WEIGHT + len(squares))
        )
        prior[p:] = np.tile(spread, len(squares))
        if (np.abs(u - before) <= 0.02 * np.sqrt(variance)).all():
            break
    return u, covariance, prior


def _best_lags(problem: Problem, table: list[Parameter], prior: Floats) -> Mask:
    """The parameters that remain with the likeliest choice of up to two thermal lags."""
    choices = [
        np.array([q.lag in (None, *lags) for q in table])
        for count in range(3)
        for lags in combinations(LAGS, count)
    ]
    nuisance = np.ones(len(prior) - len(table))
    return max(choices, key=lambda keep: problem.log_evidence(prior * np.append(keep, nuisance)))


def _observable(table: list[Parameter], sigma: Floats, moving_spans: int) -> Mask:
    """Parameters that the data pins down to half of their prior or better."""
    limit = np.array([q.prior for q in table]) / 2
    # Motion no larger than the residuals gives a sigma of 1/sqrt(spans) around a biased answer.
    # Real excitation must do ten times better.
    in_matrix = np.array([q.unit in ("1", "rad") for q in table])
    limit[in_matrix] = np.minimum(limit[in_matrix], 0.1 / np.sqrt(max(moving_spans, 1)))
    return sigma < limit
