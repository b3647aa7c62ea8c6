"""The navigation filter on a foot: its measurement, its process noise and its priors."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from undrift.chain.networks.saturation_network import OPEN, OPENS
from undrift.chain.status import Status
from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.logs import ImuLog
from undrift.core.model.sensor import SMALLEST_RANGE
from undrift.core.rotations import unit
from undrift.core.series import nearest, paced
from undrift.navigation.filter import models
from undrift.navigation.filter import state as s
from undrift.navigation.filter.measurements import Measurements
from undrift.navigation.filter.problem import Problem
from undrift.navigation.foot.stance import LEAST_SPEED, STRIDE, WINDOW, Stance
from undrift.navigation.inertial import Inertial, VehicleNoise
from undrift.navigation.result import Navigation

DENSITY = np.repeat([4e-4, 0.03], 3)  # rad/√s and m/s/√s
BY_SIZE = np.repeat([2e-4, 1.5e-3], 3)  # √s: what each rad/s and m/s² adds
BY_IMPACT = 4e-3  # √s, for each m/s² of the force's second difference
LOST_RATE = 3.0  # of the limit, a second: one sigma of a clipped rate's mean excess
REPEATED = 0.04  # of the lost angle's sigma: what turns the heading the same way in every stride
PLANTED, SWAY = 0.1, 0.003  # s for which a foot is flat; rad/s at which a standing one turns
STEADY = 0.01  # rad/s by which the rate of a standing foot varies, with a cheap gyro's noise
PIVOT = 0.1  # m: one sigma of the way from the IMU to the point on which the foot rolls


@dataclass(frozen=True, eq=False)
class Clipping:
    """The spans in which a gyro's axis may be at the end of its range, by the samples so far."""

    raw: ImuLog
    flagged: Mask
    """The samples in which the chain saw readings pile up."""
    restored: bool
    """Whether the saturation network has run, which halves what is lost."""

    @cached_property
    def _limit(self) -> Floats:
        return np.maximum.accumulate(np.abs(self.raw.gyro).max(axis=1))[:, None]

    @cached_property
    def _began(self) -> Ints:
        """(n, 3) the last sample that was short of the limit."""
        near = np.abs(self.raw.gyro) > np.maximum(OPENS * self._limit, SMALLEST_RANGE[0])
        return np.maximum.accumulate(np.where(near, 0, np.arange(len(near))[:, None]), axis=0)

    @cached_property
    def _seconds(self) -> Floats:
        return self.raw.t[:, None] - self.raw.t[self._began]

    @cached_property
    def sigma(self) -> Floats:
        """(n, 3) rad that the present span has lost, which grows as the square of its length."""
        return LOST_RATE / (1 + self.restored) * self._limit * self._seconds**2

    @cached_property
    def excess(self) -> Floats:
        """(n, 3) rad/s that add up to a cubic spline's `s T² / 6`, for the slope s before a span.
        The sensor's low-pass filter flattens the slope at the limit itself."""
        if self.restored:
            return np.zeros_like(self.raw.gyro)
        gyro, limit, k = self.raw.gyro, self._limit, np.maximum(self._began - 2, 0)
        rise = np.take_along_axis(gyro, self._began, 0) - np.take_along_axis(gyro, k, 0)
        slope = rise * np.sign(gyro) / (2 * self.raw.step)
        at_limit = self.flagged[:, None] & (np.abs(gyro).max(axis=1)[:, None] > OPENS * limit)
        seen = np.maximum.accumulate(at_limit * limit) > OPEN * limit
        return np.where(seen, np.sign(gyro) * np.clip(slope * self._seconds / 3, 0, limit), 0.0)


def _rises(x: Floats) -> Floats:
    return np.maximum(np.diff(x, axis=0, prepend=0), 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class _OnFoot(Inertial):
    clipping: Clipping

    @cached_property
    def samples(self) -> Floats:
        return super().samples + np.pad(self.clipping.excess, ((0, 0), (0, 3)))

    def process_noise(self, rows: Ints, vehicle: VehicleNoise) -> Floats:
        """An impact or a clipped swing lasts a few samples, and harms only its own axes."""
        noise, x, t = super().process_noise(rows, vehicle), self.samples, self.log.t
        if self.inflate is not None:
            return noise
        dt, sizes = np.diff(t, prepend=t[0])[:, None], np.sum(x.reshape(-1, 2, 3) ** 2, axis=2)
        variance = DENSITY**2 + BY_SIZE**2 * np.repeat(sizes, 3, axis=1)
        variance[2:, 3:] += BY_IMPACT**2 * np.sum(np.diff(x[:, 3:], 2, axis=0) ** 2, 1)[:, None]
        variance *= dt
        variance[:, :3] += _rises(self.clipping.sigma**2)
        total = np.cumsum(variance, axis=0)[rows]
        noise[1:, 0, 0] = np.diff(total, axis=0) / np.diff(t[rows])[:, None]
        return noise


@dataclass(frozen=True, eq=False, kw_only=True)
class _FootProblem(Problem):
    stance: Stance

    @cached_property
    def first(self) -> int:
        """A swing shows no tilt, so it starts where the first stride is stillest."""
        if self.outside or self.known_start:
            return super().first
        t = self.imu.log.t
        begin, end = np.searchsorted(t, t[0] + np.array([2 * WINDOW, STRIDE]))
        return int(begin + np.maximum(self.stance.speed[begin : end + 1], LEAST_SPEED).argmin())

    @property
    def _levelling_s(self) -> float:
        return super()._levelling_s if self.outside else WINDOW

    def _prior(self) -> tuple[Floats, Floats]:
        x, sigma = super()._prior()
        sigma[s.AXLE : s.AXLE + 3] = PIVOT
        if not self.outside and self.heading is None:  # the first heading defines the frame
            sigma[s.HEADING] = 1e-3
        return x, sigma


def _own_fields(x: Any) -> dict[str, Any]:
    return {field.name: getattr(x, field.name) for field in fields(x)}


def _zero_velocity(imu: Inertial, stance: Stance) -> Measurements:
    t, k = imu.log.t, stance.down
    k = k[paced(t[k], WINDOW)]
    zero, covariance = np.zeros((len(k), 3)), stance.sigma[k, None, None] ** 2 * np.eye(3)
    return Measurements("stance", models.stance, t[k], zero, covariance, imu.samples[k, :3])


def _zero_rate(imu: Inertial, stance: Stance) -> Measurements:
    """A planted foot rolls, but turns about the vertical by less: nothing else shows that bias."""
    t, n = imu.log.t, max(round(PLANTED / imu.log.step), 2)
    k = stance.down[n:][stance.down[n:] - stance.down[:-n] == n]
    k = k[paced(t[k], PLANTED)]
    rates, forces = np.dsplit(imu.samples[k[:, None] - np.arange(n)], 2)
    rate, up = rates.mean(axis=1), unit(forces.mean(axis=1))
    variance = SWAY**2 + rates.var(axis=1).sum(axis=1)
    # The gyro's bias is no roll. It shows while the rate is steadier than in any stride.
    weight = (STEADY**2 / variance[:, None]) ** 2
    bias = np.cumsum(weight * rate, axis=0) / (1 + np.cumsum(weight, axis=0))
    variance += np.sum(np.cross(rate - bias, up) ** 2, axis=1)
    covariance = np.tile(np.eye(6), (len(k), 1, 1))  # which says nothing of the rest
    covariance[:, 3:, 3:] += up[:, :, None] * up[:, None] * (variance - 1)[:, None, None]
    z = np.hstack([0 * rate, rate])
    return Measurements("no turn in stance", models.resting, t[k], z, covariance, np.zeros(4))


def on_foot(problem: Problem, stance: Stance, clipping: Clipping) -> Problem:
    """With a zero-velocity update at each stance, and none of a vehicle's constraints."""
    imu, tuning = problem.imu, problem.tuning._replace(epoch_s=WINDOW, tilt_products_s=0.0)
    if not problem.outside:  # a heading that nothing measures does no harm by being wrong
        tuning = tuning._replace(force_products_s=0.0, heading_products_s=0.0)
    kept = (m for m in problem.own if m.kind != models.SIDE_SLIP)
    own = (*kept, _zero_velocity(imu, stance), _zero_rate(imu, stance))
    # Shocks and clipping are in every stride, and have their own noise here.
    imu = replace(imu, status=imu.status & ~int(Status.CLIPPED | Status.SHOCK))
    imu = _OnFoot(**_own_fields(imu), clipping=clipping)
    return _FootProblem(
        **_own_fields(replace(problem, imu=imu, own=own, tuning=tuning)), stance=stance
    )


def with_footprints(run: Navigation, stance: Stance, clipping: Clipping) -> Navigation:
    """Each stance's time as it begins, and the position as it ends. With nothing else to give the
    heading, the sigmas also grow: every stride clips alike, so those errors do not average out."""
    path, t = run.trajectory, stance.log.t
    first, _, last = t[stance.footfalls.T]
    kept = last >= path.t[0]
    footprints = np.column_stack([first[kept], path.position[nearest(path.t, last[kept])]])
    if run.origin is not None or len(run.fix_errors):
        return replace(run, footprints=footprints)
    heading = REPEATED * np.cumsum(_rises(clipping.sigma).sum(axis=1))[nearest(t, run.t)]
    steps = np.diff(path.position[nearest(path.t, run.t)], axis=0, prepend=path.position[:1])
    added = np.zeros_like(run.sigma)
    added[:, :2], added[:, s.HEADING] = np.cumsum(heading[:, None] * steps[:, [1, 0]], 0), heading
    added[:, 0] *= -1
    covariance = run.covariance
    if covariance is not None:
        covariance = covariance + added[:, :, None] * added[:, None]
    return replace(
        run, footprints=footprints, sigma=np.hypot(run.sigma, added), covariance=covariance
    )
