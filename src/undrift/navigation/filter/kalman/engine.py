"""A run through a log: cut it into epochs, and predict and correct the bank at each."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from undrift.core.arrays import Floats, Ints
from undrift.core.compiled import compiled, kernel
from undrift.core.progress import Progress
from undrift.navigation.filter import models
from undrift.navigation.filter.kalman import bank as banks
from undrift.navigation.filter.kalman.bank import Bank
from undrift.navigation.filter.kalman.linearise import probes
from undrift.navigation.filter.measurements import Measurements
from undrift.navigation.filter.state import CORE, KINEMATIC, copy
from undrift.navigation.filter.tuning import Setup, Tuning
from undrift.navigation.inertial import Inertial, VehicleNoise

ROUGH_S = 1.0  # after a shock or clipping, in which the sensor's errors are not learned
VEHICLE = VehicleNoise(aliased=np.repeat([0.35, 0.3], 3), walk=np.repeat([1e-4, 2e-3], 3))
_STRIDE = 1000  # epochs between reports of progress, and between checkpoints
_NOT_GIVEN = np.zeros((0, 0, 0))


class Schedule(NamedTuple):
    """The log, cut into epochs, and the measurements that are due at each."""

    t: Floats
    samples: Floats
    rows: Ints
    """Each epoch's sample."""
    noise: Floats
    """(epochs, 2, 2, 6) on the way to each, as `bank.predict` takes it."""
    events: Any
    """Of `measurements.Event`, in order. A run fills in their outcomes..."""
    satellites: Any
    """...and those of the `Satellite`s, if there are any."""


class History(NamedTuple):
    """The likeliest filter at each epoch. The covariances are kept only if they have the rows.
    The last five are for the smoother, and hold one stretch of epochs at a time."""

    cursor: Ints
    """The last epoch that was predicted, and the next event."""
    states: Floats
    variances: Floats
    monitors: Any
    covariances: Floats
    transitions: Floats
    predicted: Floats
    updated: Floats
    injected: Floats
    changes: Floats


def plan(
    imu: Inertial, first: int, last: int, series: Sequence[Measurements], tuning: Tuning
) -> Schedule:
    """From one sample of the log to another. Measurements must lie between them."""
    t = imu.log.t
    due = [np.searchsorted(t, m.t - 1e-9) for m in series]
    regular = np.searchsorted(t, np.arange(t[first], t[last], tuning.epoch_s) - 1e-7)
    rows = np.unique(np.concatenate([regular, [last], *due]))
    at = np.concatenate(due)
    events = np.concatenate([m.events(k) for k, m in enumerate(series)])
    events["epoch"] = np.searchsorted(rows, at)
    events["lag"] += t[at] - events["t"]
    shocks = np.append(-np.inf, t[imu.rough])
    events["rough"] = t[at] - shocks[np.searchsorted(shocks, t[at], "right") - 1] < ROUGH_S
    noise = imu.process_noise(rows, VEHICLE)
    # What a gap loses grows with its length only for as long as it is integrated.
    noise[:, 1, 0] /= np.maximum(np.diff(t, prepend=t[0])[rows, None] / tuning.longest_step_s, 1)
    return Schedule(
        t,
        imu.samples,
        rows,
        noise,
        events.take(np.argsort(at, kind="stable")),
        next((m.satellites for m in series if m.kind == models.RANGES), None),
    )


def new_history(epochs: int, bank: Bank, covariances: bool, for_smoother: bool) -> History:
    n, kept = bank.P.shape[1], min(epochs, _STRIDE + 1) * for_smoother
    return History(
        cursor=np.zeros(2, np.int64),
        states=np.empty((epochs, bank.x.shape[1])),
        variances=np.empty((epochs, CORE)),
        monitors=np.empty(epochs, bank.monitors.dtype),
        covariances=np.empty((epochs * covariances, CORE, CORE)),
        transitions=np.zeros((kept, KINEMATIC, n)),
        predicted=np.zeros((kept, n, n)),
        updated=np.empty((kept, n, n)),
        injected=np.zeros((kept, n)),
        changes=np.empty((kept, 2, n)),
    )


class Run(NamedTuple):
    schedule: Schedule
    series: Sequence[Measurements]
    bank: Bank
    history: History
    setup: Setup

    def _stretches(self) -> list[range]:
        """Of epochs. Each begins with the last of the one before."""
        epochs = len(self.schedule.rows)
        return [range(k, min(k + _STRIDE + 1, epochs)) for k in range(0, epochs - 1, _STRIDE)]

    def _through(self, stretch: range) -> None:
        schedule, series, bank, history, setup = self
        given, satellites = _NOT_GIVEN, schedule.satellites
        schedule = schedule._replace(satellites=None)
        while (k := _advance(schedule, bank, history, stretch.stop, given, satellites, setup)) >= 0:
            event = schedule.events[k]
            given = evaluate(series[event["series"]], event, bank, setup)

    def forward(self, progress: Progress) -> None:
        for stretch in self._stretches():
            progress("Navigating", stretch.start, len(self.schedule.rows))
            self._through(stretch)

    def replay(self, progress: Progress) -> Iterator[range]:
        """Run forward, and then each stretch again from its checkpoint, last first. A whole log's
        covariances would not fit in memory."""
        stretches, live, checkpoints = self._stretches(), (*self.bank, self.history.cursor), []
        for stretch in stretches:
            progress("Navigating", stretch.start, len(self.schedule.rows))
            checkpoints.append([x.copy() for x in live])
            self._through(stretch)
        for done, stretch in enumerate(reversed(stretches)):
            progress("Smoothing", done, len(stretches))
            if done:
                for x, saved in zip(live, checkpoints[-1 - done], strict=True):
                    x[...] = saved
                self._through(stretch)
            yield stretch


def evaluate(measurements: Measurements, event: Any, bank: Bank, setup: Setup) -> Floats:
    """A user's own model at each hypothesis's probes, as `bank.correct` takes it."""
    if measurements.kind != models.OTHER:
        return _NOT_GIVEN
    states = (
        probes(bank.x[k], bank.P[k], models.OTHER, event["lag"], setup)
        for k in range(bank.alive[0])
    )
    return np.array([measurements.expected(x, event["settings"]) for x in states])


@kernel
def _store(matrix: Floats, history: Floats, epoch: int) -> None:
    if len(history):
        for j in range(len(matrix)):
            copy(matrix[j], history[epoch % len(history), j])


@compiled(error_model="numpy")
def _advance(
    schedule: Schedule,
    bank: Bank,
    history: History,
    until: int,
    given: Floats,
    satellites: Any,
    setup: Setup,
) -> int:
    """Through the epochs before `until`, and returns -1. At an event whose model is not built in
    it returns early with its index, and is called again with its values as `given`."""
    epoch, k, events, is_given = history.cursor[0], history.cursor[1], schedule.events, len(given)
    while True:
        while k < len(events) and events[k].epoch == epoch:
            if events[k].kind == models.OTHER and not is_given:
                history.cursor[0], history.cursor[1] = epoch, k
                return int(k)
            error = banks.correct(bank, events[k], given, satellites, setup)
            for j in range(len(error) if len(history.injected) else 0):
                history.injected[epoch % len(history.injected), j] += error[j]
            k, is_given = k + 1, 0
        P = banks.covariance(bank)
        copy(bank.x[0], history.states[epoch])
        for j in range(CORE):
            history.variances[epoch, j] = P[j, j]
        history.monitors[epoch] = bank.monitors[0]
        _store(P, history.covariances, epoch)
        _store(bank.P[0], history.updated, epoch)
        _store(bank.changes[0], history.changes, epoch)
        if epoch + 1 >= until:
            history.cursor[0], history.cursor[1] = epoch, k
            return -1
        start, stop = schedule.rows[epoch], schedule.rows[epoch + 1] + 1
        epoch += 1
        t, samples = schedule.t[start:stop], schedule.samples[start:stop]
        F = banks.predict(bank, t, samples, schedule.noise[epoch], setup)
        _store(F, history.transitions, epoch)
        _store(bank.P[0], history.predicted, epoch)
        for j in range(history.injected.shape[1] if len(history.injected) else 0):
            history.injected[epoch % len(history.injected), j] = 0.0
