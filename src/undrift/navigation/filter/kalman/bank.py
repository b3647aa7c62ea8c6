"""A Gaussian sum: filters with different headings, side by side until the anchors have chosen.

No single Gaussian describes a heading that could be anything. So whenever it is that uncertain, at
the start or after being lost, the filter is split. The likeliest is always the first.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from undrift.core.arrays import Floats, Ints
from undrift.core.compiled import compiled
from undrift.navigation.filter import models
from undrift.navigation.filter.kalman import correction, ranging
from undrift.navigation.filter.kalman.linearise import probes
from undrift.navigation.filter.kalman.monitors import (
    SUSPENDED,
    AidMonitor,
    Monitor,
    applies,
    heading_inflation,
    watch_heading,
)
from undrift.navigation.filter.kalman.predict import LARGEST_HEADING_SIGMA
from undrift.navigation.filter.kalman.predict import predict as predict_one
from undrift.navigation.filter.kalman.update import inject
from undrift.navigation.filter.measurements import Event
from undrift.navigation.filter.state import CHANNELS, CORE, HEADING, copy, difference
from undrift.navigation.filter.tuning import Setup
from undrift.navigation.validity import SURE

HYPOTHESES = 8
SPLIT_AT = 0.6  # rad: the heading's sigma
UNLIKELY = 15.0  # in the log of the weight: how far behind a hypothesis is dropped
CLEAR_LEAD = 0.5  # likewise, to take the first place: the output must not switch between equals


class Bank(NamedTuple):
    x: Floats
    P: Floats
    changes: Floats
    """(hypotheses, 2, errors) as `disturb` keeps them."""
    monitors: Any
    """Of `Monitor`."""
    aids: Any
    """(hypotheses, series and channels) of `AidMonitor`."""
    alive: Ints
    """(1,) how many."""


def new_aids(count: int) -> Any:
    aids = np.zeros((HYPOTHESES + 1, count), AidMonitor.dtype)
    aids["last_at"], aids["resumed_at"], aids["validity"]["odds"] = -1e18, -1e18, 2 * SURE
    return aids


def new_bank(x: Floats, P: Floats, series: int) -> Bank:
    slots = HYPOTHESES + 1  # the last is for swapping two
    monitors = np.zeros(slots, Monitor.dtype)
    for name in ("anchored_at", "lost_at", "rolled_at", "rested_at"):
        monitors[name] = -np.inf
    monitors["heading_offset"] = np.nan
    aids = new_aids(series + max(len(P) - CHANNELS, 0))
    changes = np.tile([[1.0], [0.0]], (slots, 1, len(P)))
    each = np.tile(x, (slots, 1)), np.tile(P, (slots, 1, 1)), changes
    return Bank(*each, monitors, aids, np.ones(1, np.int64))


@compiled(error_model="numpy")
def _assign(bank: Bank, source: int, target: int) -> None:
    copy(bank.x[source], bank.x[target])
    for j in range(bank.P.shape[1]):
        copy(bank.P[source, j], bank.P[target, j])
    bank.monitors[target] = bank.monitors[source]
    for j in range(bank.aids.shape[1]):
        bank.aids[target, j] = bank.aids[source, j]


@compiled(error_model="numpy")
def _split(bank: Bank, setup: Setup) -> None:
    """Before an anchor: if the likeliest has lost its heading, spread it evenly round. The errors
    that go with the heading's, such as the gyro's bias, are spread with it."""
    P, spacing = bank.P[0], 2 * math.pi / HYPOTHESES
    own = P[HEADING, HEADING]
    inflation = heading_inflation(own, bank.monitors[0].spurious) if bank.alive[0] == 1 else 1.0
    if not setup.splits or own * inflation < SPLIT_AT**2:
        return
    variance, bank.monitors[0].spurious = covariance(bank)[HEADING, HEADING], 0.0
    concentration = max(1 / variance - 1 / LARGEST_HEADING_SIGMA**2, 0.0)  # von Mises's
    slopes, error = np.empty(len(P)), np.empty(len(P))
    for j in range(len(P)):
        slopes[j] = P[HEADING, j] / own
    between = own - (spacing / 2) ** 2
    for i in range(len(P)):
        for j in range(len(P)):
            P[i, j] -= between * slopes[i] * slopes[j]
    bank.alive[0] = HYPOTHESES
    for k in range(HYPOTHESES - 1, -1, -1):
        _assign(bank, 0, k)
        rotation = spacing * (k if 2 * k <= HYPOTHESES else k - HYPOTHESES)
        for j in range(len(P)):
            error[j] = rotation * slopes[j]
        inject(bank.x[k], bank.P[k], error)
        bank.monitors[k].weight += concentration * math.cos(rotation)
        if math.isnan(bank.monitors[k].heading_offset):
            bank.monitors[k].heading_offset = rotation


@compiled(error_model="numpy")
def predict(bank: Bank, t: Floats, samples: Floats, noise: Floats, setup: Setup) -> Floats:
    """`noise` is (2, 2, 6): the squared densities and walks that the innovations may inflate, and
    those that they may not. Returns the likeliest's transition."""
    total = np.empty((2, 6))
    for k in range(bank.alive[0] - 1, -1, -1):
        scale = math.exp(bank.monitors[k].process_scale)
        for i in range(2):
            for j in range(6):
                total[i, j] = scale * noise[0, i, j] + noise[1, i, j]
        for j in range(bank.P.shape[1]):
            bank.changes[k, 0, j], bank.changes[k, 1, j] = 1.0, 0.0
        F = predict_one(bank.x[k], bank.P[k], t, samples, total, setup)
    return F


@compiled(error_model="numpy")
def correct(bank: Bank, event: Event, given: Floats, satellites: Any, setup: Setup) -> Floats:
    """`given` is (hypotheses, probes, size), the values of a model that is not built in. The event
    is left with its outcome in the likeliest, whose injected error is returned. With
    `satellites` of None, the update with ranges is not compiled."""
    if models.is_anchor(event.kind):
        _split(bank, setup)
    for k in range(bank.alive[0] - 1, -1, -1):
        x, P, monitor, aid = bank.x[k], bank.P[k], bank.monitors[k], bank.aids[k, event.series]
        changes = bank.changes[k]
        if not applies(x, P, changes, monitor, aid, event, setup):
            event.outcome, event.square, error = SUSPENDED, np.nan, np.zeros(len(P))
            continue
        correction.carry_errors(x, P, changes, aid, event, setup)
        before = P[HEADING, HEADING]
        if event.kind == models.OTHER:
            values = given[k]
        else:
            states = probes(x, P, event.kind, event.lag, setup)
            values = np.empty((len(states), event.size))
            settings = np.empty(len(event.settings))
            copy(event.settings, settings)
            for j in range(len(states)):
                models.built_in(event.kind, states[j], settings, values[j])
        if satellites is not None and event.kind == models.RANGES:
            seen, aids = satellites[int(event.settings[0]) : int(event.settings[1])], bank.aids[k]
            error = ranging.correct(x, P, changes, monitor, aids, event, seen, values, setup)
        else:
            error = correction.correct(x, P, changes, monitor, aid, event, values, setup)
        watch_heading(P, monitor, before, error, models.is_outside(event.kind))
    if bank.alive[0] > 1 and models.is_outside(event.kind):
        _prune(bank)
    return error


@compiled(error_model="numpy")
def _prune(bank: Bank) -> None:
    """Drop the unlikely, merge those that have met, and put the likeliest first."""
    monitors, error, best = bank.monitors, np.empty(CORE), -np.inf
    for k in range(bank.alive[0]):
        best = max(best, monitors[k].weight)
    for k in range(bank.alive[0] - 1, -1, -1):
        dropped = not monitors[k].weight > best - UNLIKELY
        for other in range(bank.alive[0]):
            if not dropped and other != k and monitors[other].weight >= monitors[k].weight:
                difference(bank.x[k], bank.x[other], error)
                dropped = error[HEADING] ** 2 < bank.P[other, HEADING, HEADING] / 4
                if dropped:
                    share = math.exp(monitors[k].weight - monitors[other].weight)
                    monitors[other].weight += math.log1p(share)
        if dropped and bank.alive[0] > 1:
            bank.alive[0] -= 1
            _assign(bank, bank.alive[0], k)
    first = 0
    for k in range(1, bank.alive[0]):
        if monitors[k].weight > monitors[first].weight + (CLEAR_LEAD if first == 0 else 0.0):
            first = k
    if first:
        _assign(bank, 0, HYPOTHESES)
        _assign(bank, first, 0)
        _assign(bank, HYPOTHESES, first)


@compiled(error_model="numpy")
def covariance(bank: Bank) -> Floats:
    """(15, 15) about the likeliest's state, with the spread between hypotheses."""
    out, error, total = np.zeros((CORE, CORE)), np.zeros(CORE), 0.0
    for k in range(bank.alive[0]):
        total += math.exp(bank.monitors[k].weight - bank.monitors[0].weight)
    for k in range(bank.alive[0]):
        weight = math.exp(bank.monitors[k].weight - bank.monitors[0].weight) / total
        P = bank.P[k]
        if k:
            # Its tilt's error is turned back to the likeliest's heading.
            x, P, rotation = np.empty(bank.x.shape[1]), P.copy(), np.zeros(CORE)
            copy(bank.x[k], x)
            difference(x, bank.x[0], error)
            rotation[HEADING] = -error[HEADING]
            inject(x, P, rotation)
        own = P[HEADING, HEADING]
        excess = (heading_inflation(own, bank.monitors[k].spurious) - 1) / own
        for i in range(CORE):
            for j in range(CORE):
                by_heading = excess * P[HEADING, i] * P[HEADING, j]
                out[i, j] += weight * (P[i, j] + by_heading + error[i] * error[j])
    for j in range(3):
        out[j, j] += bank.monitors[0].unexplained ** 2 + bank.monitors[0].stepped
    return out
