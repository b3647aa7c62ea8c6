"""A log and its measurements, and the filter's or the smoother's answer to them."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError
from undrift.core.progress import Progress, silent
from undrift.core.recording.vehicle import Vehicle
from undrift.core.rotations import rotation
from undrift.core.series import within
from undrift.navigation.filter import models, start
from undrift.navigation.filter import state as s
from undrift.navigation.filter.kalman import engine
from undrift.navigation.filter.kalman.bank import HYPOTHESES, SPLIT_AT, new_bank
from undrift.navigation.filter.kalman.smoother import smooth
from undrift.navigation.filter.measurements import Measurements
from undrift.navigation.filter.tuning import TUNING, Setup, Tuning
from undrift.navigation.inertial import Inertial
from undrift.navigation.strapdown import State, frame_of
from undrift.navigation.validity import SURE
from undrift.parallel.threads import one_thread

EXCURSION_S, EXCURSION_SIGMAS = 30.0, 5.0


@dataclass(frozen=True, eq=False)
class Solution:
    problem: "Problem"
    t: Floats
    """The epochs."""
    history: engine.History
    events: Any
    """Of `Event`, with their outcomes."""
    satellites: Any
    x: Floats
    P: Floats
    """The last state and covariance, with all that was estimated."""
    aids: Any
    """Each series' last `AidMonitor`."""

    @property
    def inflation(self) -> Floats:
        """(epochs,) of the process noise."""
        return np.exp(self.history.monitors["process_scale"] / 2)

    @property
    def likelihood(self) -> float:
        return float(self.history.monitors["likelihood"][-1])

    @cached_property
    def bias_excursion(self) -> Floats:
        """(epochs,) rad/s by which the gyro's bias has lately moved, beyond what its sigma allowed.
        It is where the misfit ends up if the IMU's axes, units or clock are wrong."""
        bias = self.history.states[:, s.entries(s.GYRO_BIAS)]
        before = np.searchsorted(self.t, self.t - EXCURSION_S)
        sigma = np.sqrt(self.history.variances[before, s.GYRO_BIAS : s.ACCEL_BIAS])
        return np.max(np.abs(bias - bias[before]) - EXCURSION_SIGMAS * sigma, axis=1)

    @property
    def fixes(self) -> Any:
        """The events of GNSS positions, or of ranges."""
        return self.events[self.events["kind"] <= models.RANGES]

    def of_kind(self, kind: int) -> Any:
        return self.events[self.events["kind"] == kind]


@dataclass(frozen=True, eq=False)
class Problem:
    imu: Inertial
    earth: Earth
    outside: tuple[Measurements, ...]
    """GNSS and poses, which `blackouts` withhold."""
    own: tuple[Measurements, ...]
    blackouts: Floats
    """(n, 2) starts and stops."""
    vehicle: Vehicle
    heading: float | None = None
    known_start: tuple[float, State] | None = None
    """A time, and the state then."""
    until: float = np.inf
    unscented: bool = False
    splits: bool = True
    tuning: Tuning = TUNING
    scored: Measurements | None = None
    """Fixes to compare the track with, in place of the first of `outside`."""

    @cached_property
    def _available(self) -> list[Measurements]:
        """Nothing can be compared with the state in a long gap, or levelled on before its end."""
        t = self.imu.log.t
        k = np.flatnonzero(np.diff(t) > self.tuning.longest_step_s)
        gaps = np.column_stack([t[k] + 1e-6, t[np.minimum(k + 2, len(t) - 1)]])
        given = (*(m.only(~within(m.t, self.blackouts)) for m in self.outside), *self.own)
        return [m.only(~within(m.t, gaps)) if len(k) else m for m in given]

    @cached_property
    def first(self) -> int:
        """The first sample that has enough before it to level on, and a position if any comes."""
        log = self.imu.log
        moment = log.t[0] + max(start.LEVELLING_S, 2 * log.step)
        if self.known_start:
            moment = self.known_start[0] - log.step / 2
        elif anchors := [m for m in self._available if m.is_anchor]:
            moment = min(m.t[m.t >= moment].min(initial=np.inf) for m in anchors)
        if (first := int(np.searchsorted(log.t, moment - 1e-9))) > len(log.t) - 2:
            raise UndriftError("too little data: the log ends before the filter can start")
        return first

    @property
    def last(self) -> int:
        return min(int(np.searchsorted(self.imu.log.t, self.until)), len(self.imu.log.t) - 1)

    @cached_property
    def series(self) -> list[Measurements]:
        t = self.imu.log.t[: self.last + 1]
        found = (
            m.only((m.t > t[max(self.first - 1, 0)]) & (m.t <= t[-1])) for m in self._available
        )
        return [m for m in found if len(m.t)]

    @cached_property
    def schedule(self) -> engine.Schedule:
        return engine.plan(self.imu, self.first, self.last, self.series, self.tuning)

    @property
    def _levelling_s(self) -> float:
        return 2 * start.LEVELLING_S

    def _prior(self) -> tuple[Floats, Floats]:
        """The first state, and the sigmas of all its errors."""
        imu, log, first = self.imu, self.imu.log, self.first
        if self.known_start:
            state, sigma = self.known_start[1], start.FROM_REFERENCE
        else:
            since = log.t[first] - self._levelling_s - log.step
            before = log.between(since, log.t[first] + 1e-9)
            before = replace(before, gyro=before.gyro - imu.gyro_bias)
            state, sigma = start.first_state(before, self.series, self.heading)
        x = start.packed(state, imu.samples[max(first - 4, 0) : first + 1].mean(axis=0))
        x[s.entries(s.GYRO_BIAS)] = imu.gyro_bias
        left = imu.calibration.tracker.scale_spread.max() if imu.calibration else np.inf
        scale = float(np.clip(left, start.CALIBRATED_SCALE, start.RAW_SCALE))
        core = np.append(sigma, imu.bias_spread)
        sigma = start.with_vehicle(x, core, self.vehicle, scale, self.tuning.learned_offset)
        satellites = self.schedule.satellites
        return (x, sigma) if satellites is None else start.with_receiver(x, sigma, satellites)

    def _run(
        self,
        x: Floats,
        sigma: Floats,
        progress: Progress,
        covariances: bool = False,
        first: Solution | None = None,
    ) -> Solution:
        """After a `first` pass, it starts from the noise which that one found, and smooths."""
        imu, schedule = self.imu, self.schedule
        schedule = schedule._replace(
            events=schedule.events.copy(), satellites=copy(schedule.satellites)
        )
        bank = new_bank(x, np.diag(sigma**2), len(self.series))
        anchored = any(m.is_anchor for m in self.series)
        for k, m in enumerate(self.series):
            aid = bank.aids[0, k]
            unmounted = m.kind == models.SIDE_SLIP and not self.vehicle.forward
            if unmounted or (m.kind == models.LEARNED_VELOCITY and anchored):
                aid["validity"]["suspended"], aid["validity"]["odds"] = True, -SURE
                aid["rejections"] = unmounted
            if first:
                aid["scales"], aid["information"] = first.aids[k][["scales", "information"]]
        setup = Setup(
            *frame_of(self.earth),
            gravity=float(self.earth.gravity),
            unscented=self.unscented,
            adaptive=imu.inflate is None,
            splits=self.splits and not first,
            knows_speed=anchored or self.known_start is not None,
            tuning=self.tuning,
        )
        t = imu.log.t[schedule.rows]
        history = engine.new_history(len(t), bank, covariances, first is not None)
        run = engine.Run(schedule, self.series, bank, history, setup)
        if first:
            with one_thread():
                smooth(t, history, run.replay(progress))
        else:
            run.forward(progress)
        last = (first.x, first.P, first.aids) if first else (bank.x[0], bank.P[0], bank.aids[0])
        return Solution(self, t, history, schedule.events, schedule.satellites, *last)

    def filtered(self, progress: Progress = silent, covariances: bool = False) -> Solution:
        x, sigma = self._prior()
        return self._run(
            x, sigma if len(sigma) > s.ERRORS else sigma[: s.USUAL], progress, covariances
        )

    def smoothed(self, progress: Progress = silent, covariances: bool = False) -> Solution:
        """A first pass finds the heading and every constant, the IMU's cross-axis errors too.

        A smoother follows its IMU between fixes. With those errors left in, its output would hand
        them on, and a calibration fitted to it would find the IMU almost perfect.
        """
        x, sigma = self._prior()
        first = self._run(x, sigma, progress)
        constants = s.entries(s.VARYING, s.ERRORS - s.VARYING)
        x[constants], error = first.x[constants], np.zeros(s.KINEMATIC)
        if sigma[s.HEADING] > SPLIT_AT:
            error[s.HEADING] = np.nan_to_num(first.history.monitors["heading_offset"][-1])
            sigma[s.HEADING] = np.pi / HYPOTHESES
            s.retract(x, error)
        sigma[s.VARYING : s.ERRORS] = start.HELD
        varying = sigma if len(sigma) > s.ERRORS else sigma[: s.VARYING]
        second = self._run(x, varying, progress, covariances, first)
        second.history.variances[:, :3] += _variance_of_constants(first, second.history.states)
        return second


def _variance_of_constants(first: Solution, states: Floats) -> Floats:
    """(epochs, 3) the variance in position that the antenna and the latency leave."""
    if not len(first.fixes):
        return np.zeros(3)
    q_wb, velocity = states[:, s.ATTITUDE : s.ATTITUDE + 4], states[:, s.VELOCITY : s.ATTITUDE]
    R_wb = rotation(q_wb).as_matrix()
    H = np.concatenate([-velocity[:, :, None], R_wb], axis=2)
    errors = [s.LATENCY, *range(s.ANTENNA, s.ANTENNA + 3)]
    return np.sum(H @ first.P[np.ix_(errors, errors)] * H, axis=2)
