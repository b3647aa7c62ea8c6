"""One filter's run through a log: when to predict, what to believe, what noise to expect."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.stats import chi2

from undrift.core.algebra import Quaternion, Vector
from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.earth import Earth
from undrift.core.recording.logs import ImuLog
from undrift.navigate.filter.kalman import inject_and_reset, innovate, predict, probes, update
from undrift.navigate.filter.manifold import BIAS, ERRORS, SIZE
from undrift.navigate.filter.measurements import MOST_SETTINGS, WIDEST, Measurements
from undrift.navigate.filter.models import ANCHORS, RESTING, built_in
from undrift.navigate.process_noise import ROUGH, unseen, vibration

STEP = 0.1  # s between the covariance's steps, at most
GATES = np.append(0, chi2.ppf(0.9999, np.arange(1, WIDEST + 1)))
"""By a measurement's size: the largest squared innovation, in sigmas, that is believed."""
PATIENCE, PATIENCE_S = 3, 1.0
"""An anchor that has been rejected this often in a row, and for this long, reopens the gate."""
CRUISING = 3.0
"""m/s. A quiet IMU this fast is not believed to be at rest, even deep in a blackout."""
REJECTED, USED, REOPENED = 0, 1, 2

ADAPTATION = 0.03  # what each innovation's excess adds to the log of the noise's variance
TOLERATED = 1.25  # the mean squared innovation, in sigmas, at which that rests
MOST_INFLATION = 100.0
ALIASED = 0.5  # the share of vibration that is taken to act as noise


class Schedule(NamedTuple):
    """The log, cut into epochs, and the measurements that are due at each."""

    t: Floats
    samples: Floats
    ends: Ints
    """Each epoch's sample."""
    noise: Floats
    """(2, 6) squared densities and walks."""
    extra: Floats
    """(epochs, 2, 6) what faults add to those on the way to each epoch."""
    learn_bias: Mask
    due: Ints
    """(events, 4) each one's epoch, series, kind and size."""
    lag: Floats
    z: Floats
    R: Floats
    settings: Floats
    earth: Vector
    place: Quaternion
    gravity: float
    unscented: bool
    adaptive: bool
    fastest_rest: float


class History(NamedTuple):
    """What a run finds. It keeps the last three only if they have a row for each epoch."""

    x: Floats
    P: Floats
    progress: Ints
    """The last epoch that was predicted, and the next event."""
    tallies: Floats
    """The log-likelihood, the log of the inflation's square, and the unexplained distance."""
    streaks: Floats
    """(series, 2) how often each has been rejected in a row, and since when."""
    path: Floats
    """(samples, 10)."""
    states: Floats
    variances: Floats
    totals: Floats
    """(epochs, 3) the tallies."""
    shifts: Floats
    """(epochs, 15) the errors that were injected."""
    outcomes: Floats
    """(events, 2) the squared innovation in sigmas, and what became of it."""
    whitened: Floats
    """(events, 6) the innovation in sigmas."""
    transitions: Floats
    before: Floats
    after: Floats


def plan(
    log: ImuLog,
    series: Sequence[Measurements],
    noise: Floats,
    extra: Floats,
    rough: Mask,
    earth: Earth,
    unscented: bool,
    adaptive: bool,
) -> Schedule:
    """`extra` is (samples, 6) squared walks to add. Measurements must lie within the log."""
    t = log.t
    rows = [np.searchsorted(t, m.t - 1e-9) for m in series]
    regular = np.flatnonzero(np.diff(np.floor((t - t[0]) / STEP + 1e-6), prepend=-1))
    ends = np.unique(np.concatenate([regular, [len(t) - 1], *rows]))
    n = sum(map(len, rows))
    due, lag = np.zeros((n, 4), np.int64), np.zeros(n)
    z, R, settings = (
        np.zeros((n, WIDEST)),
        np.zeros((n, WIDEST, WIDEST)),
        np.zeros((n, MOST_SETTINGS)),
    )
    at = 0
    for number, (m, row) in enumerate(zip(series, rows, strict=True)):
        own, k = slice(at, at := at + len(row)), m.z.shape[1]
        due[own, 0], due[own, 1:] = np.searchsorted(ends, row), (number, m.kind, k)
        lag[own], z[own, :k], R[own, :k, :k] = t[row] - m.t + m.latency, m.z, m.covariance
        settings[own, : m.settings.shape[1]] = m.settings
    order = np.argsort(due[:, 0], kind="stable")

    seconds = np.diff(t[ends], prepend=-np.inf)[:, None]
    added = np.zeros((len(ends), 2, 6))
    added[:, 0] = np.diff(unseen(log, rough)[ends], prepend=0)[:, None] * ROUGH / seconds
    added[:, 1] = extra[ends]
    if adaptive:
        added[:, 0] += np.maximum(vibration(log, ends, ALIASED) - noise[0], 0)
    last_rough = np.maximum.accumulate(np.where(rough, t, -np.inf))
    east, north, up = map(float, earth.rate)
    return Schedule(
        t=t,
        samples=log.samples,
        ends=ends,
        noise=noise,
        extra=added,
        learn_bias=(t - last_rough)[ends] > 1.0,
        due=due[order],
        lag=lag[order],
        z=z[order],
        R=R[order],
        settings=settings[order],
        earth=(east, north, up),
        place=earth.place,
        gravity=float(earth.gravity),
        unscented=unscented,
        adaptive=adaptive,
        fastest_rest=CRUISING if any(m.is_anchor for m in series) else np.inf,
    )


def begin(s: Schedule, series: int, x: Floats, P: Floats, keep: bool) -> History:
    n, kept = len(s.ends), (len(s.ends) if keep else 1, ERRORS, ERRORS)
    history = History(
        *(x.copy(), P.copy(), np.zeros(2, np.int64), np.zeros(3), np.zeros((series, 2))),
        *(np.empty((len(s.t), BIAS)), np.empty((n, SIZE)), np.empty((n, ERRORS))),
        *(np.zeros((n, 3)), np.zeros((n, ERRORS)), np.zeros((len(s.due), 2))),
        np.zeros((len(s.due), WIDEST)),
        *(np.empty(kept), np.empty(kept), np.empty(kept)),
    )
    history.before[0] = P
    return history


def advance(s: Schedule, series: Sequence[Measurements], h: History, until: int) -> None:
    """Through the epochs before `until`. A user's own models are called from here."""
    while (event := _advance(s, h, until)) >= 0:
        states = probes(h.x, h.P, s.unscented, s.lag[event], s.gravity)
        _weigh(s, h, event, series[s.due[event, 1]].expected(states, s.settings[event]))


@njit(cache=True)
def _advance(s: Schedule, h: History, until: int) -> int:
    """Returns early with an event whose model is not built in, and otherwise -1."""
    while True:
        epoch, event = h.progress
        if event < len(s.due) and s.due[event, 0] == epoch:
            if s.due[event, 2] < 0:
                return int(event)
            _weigh(s, h, event, _expected(s, h, event))
            continue
        h.states[epoch], h.totals[epoch], h.path[s.ends[epoch]] = h.x, h.tallies, h.x[:BIAS]
        for j in range(ERRORS):
            h.variances[epoch, j] = h.P[j, j]
        if epoch < len(h.after):
            h.after[epoch] = h.P
        if epoch + 1 >= until:
            return -1
        k, noise = slice(s.ends[epoch], s.ends[epoch + 1] + 1), s.noise * np.exp(h.tallies[1])
        noise += s.extra[epoch + 1]
        F = predict(h.x, h.P, s.t[k], s.samples[k], noise, s.earth, s.place, s.unscented, h.path[k])
        h.progress[0] += 1
        if epoch + 1 < len(h.before):
            h.transitions[epoch + 1], h.before[epoch + 1] = F, h.P


@njit(cache=True)
def _expected(s: Schedule, h: History, event: int) -> Floats:
    states = probes(h.x, h.P, s.unscented, s.lag[event], s.gravity)
    found, settings = np.empty((len(states), s.due[event, 3])), s.settings[event]
    for j in range(len(states)):
        built_in(s.due[event, 2], states[j], settings, found[j])
    return found


@njit(cache=True)
def _weigh(s: Schedule, h: History, event: int, found: Floats) -> None:
    """Use a measurement, or reject it."""
    epoch, series, kind, k = s.due[event]
    z, R, now = s.z[event, :k], s.R[event, :k, :k], s.t[s.ends[epoch]]
    white, shared, innovation, scale = innovate(h.P, found, z, R)
    square, streak, anchor = np.sum(white**2), h.streaks[series], 0 <= kind < ANCHORS
    h.whitened[event, :k] = white
    outcome = USED if square < GATES[k] else REJECTED
    if kind == RESTING and np.sum(innovation[:3] ** 2) > s.fastest_rest**2:
        square, outcome = max(square, GATES[k]), REJECTED
    # Past the gate the cost grows slowly: one outlier must not decide between hypotheses.
    cost = square if outcome else GATES[k] * (1 + np.log1p(square / GATES[k]) / 4)
    h.tallies[0] -= cost / 2 + scale
    if s.adaptive and anchor and (outcome or streak[0]):
        change = ADAPTATION * (min(square, GATES[k]) / k - TOLERATED)
        h.tallies[1] = min(max(h.tallies[1] + change, 0.0), 2 * np.log(MOST_INFLATION))

    if outcome == REJECTED:
        streak[0], streak[1] = streak[0] + 1, streak[1] if streak[0] else now
        if anchor and streak[0] > 1:
            h.tallies[2] = np.sqrt(np.sum(innovation[:3] ** 2))
        if anchor and streak[0] >= PATIENCE and now - streak[1] >= PATIENCE_S:
            _reopen(h, epoch, innovation)
            white, shared, _, _ = innovate(h.P, _expected(s, h, event), z, R)
            outcome = REOPENED
    if outcome:
        error = update(h.P, white, shared, s.learn_bias[epoch])
        inject_and_reset(h.x, h.P, error)
        h.shifts[epoch] += error
        streak[0] = 0
        if anchor and outcome == USED:
            h.tallies[2] = 0.0
    h.outcomes[event, 0], h.outcomes[event, 1] = square, outcome
    h.progress[1] += 1


@njit(cache=True)
def _reopen(h: History, epoch: int, innovation: Floats) -> None:
    """Either the world has jumped or the filter has strayed: doubt all that could be wrong."""
    metres, radians = np.sqrt(np.sum(innovation[:3] ** 2)), np.sqrt(np.sum(innovation[3:] ** 2))
    tilt = max(radians, min(0.01 * metres, 0.05))
    doubts = np.array([3 * metres] * 3 + [min(metres, 10.0)] * 3 + [tilt, tilt, 3 * tilt])
    for j, doubt in enumerate(doubts):
        h.P[j, j] += doubt**2
        if epoch < len(h.before):
            h.before[epoch, j, j] += doubt**2
