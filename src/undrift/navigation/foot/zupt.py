"""The navigation filter on a foot: its measurement, its process noise and its priors."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from undrift.chain.status import Status
from undrift.core.arrays import Floats, Ints
from undrift.core.logs import ImuLog
from undrift.core.rotations import unit
from undrift.core.series import nearest, paced
from undrift.navigation.filter import models
from undrift.navigation.filter import state as s
from undrift.navigation.filter.measurements import Measurements
from undrift.navigation.filter.problem import Problem
from undrift.navigation.foot.clipping import Clipping
from undrift.navigation.foot.gaps import Bridged
from undrift.navigation.foot.stance import LEAST_SPEED, STRIDE, WINDOW, Stance
from undrift.navigation.inertial import Inertial, VehicleNoise
from undrift.navigation.result import Navigation

DENSITY = np.repeat([4e-4, 0.03], 3)  # rad/√s and m/s/√s
BY_SIZE = np.repeat([2e-4, 1.5e-3], 3)  # √s: what each rad/s and m/s² adds
BY_IMPACT = 4e-3  # √s, for each m/s² of the force's second difference
REPEATED = 0.04  # of the lost angle's sigma: what turns the heading the same way in every stride
PLANTED, SWAY = 0.1, 0.003  # s for which a foot is flat; rad/s at which a standing one turns
STEADY = 0.01  # rad/s by which the rate of a standing foot varies, with a cheap gyro's noise
MISFIT_S = 0.1  # for which the errors of a bridged gap last
UNSEEN_TURN, UNSEEN_SPEED = 0.4, 0.8  # rad/s and m/s: one sigma of a change of course in a gap
PIVOT = 0.1  # m: one sigma of the way from the IMU to the point on which the foot rolls


def _rises(x: Floats) -> Floats:
    return np.maximum(np.diff(x, axis=0, prepend=0), 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class _OnFoot(Inertial):
    clipping: Clipping
    misfit: Floats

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
        variance = (variance + MISFIT_S * self.misfit) * dt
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


class Foot:
    """What the filter needs of a log that is of a foot."""

    def __init__(self, raw: ImuLog, imu: Inertial, restored: bool) -> None:
        self.bridged = bridged = Bridged.of(raw)
        self.imu = replace(imu, log=bridged.log(imu.log), status=imu.status[bridged.source])
        self.stance = Stance(self.imu.log)
        self.clipping = Clipping(bridged.log(raw), self.imu.status & Status.CLIPPED > 0, restored)

    def problem(self, problem: Problem) -> Problem:
        """With a zero-velocity update at each stance, and none of a vehicle's constraints."""
        imu, stance = self.imu, self.stance
        tuning = problem.tuning._replace(epoch_s=WINDOW, tilt_products_s=0.0)
        if not problem.outside:  # a heading that nothing measures does no harm by being wrong
            tuning = tuning._replace(force_products_s=0.0, heading_products_s=0.0)
        kept = (m for m in problem.own if m.kind != models.SIDE_SLIP)
        own = (*kept, _zero_velocity(imu, stance), _zero_rate(imu, stance))
        # Shocks and clipping are in every stride, and have their own noise here.
        imu = replace(imu, status=imu.status & ~int(Status.CLIPPED | Status.SHOCK))
        imu = _OnFoot(**_own_fields(imu), clipping=self.clipping, misfit=self.bridged.misfit)
        problem = replace(problem, imu=imu, own=own, tuning=tuning)
        return _FootProblem(**_own_fields(problem), stance=stance)

    def result(self, run: Navigation) -> Navigation:
        """With each stance's first time and last position, and no pose in a gap."""
        path, t, filled = run.trajectory, self.imu.log.t, self.bridged.filled
        first, _, last = self.stance.footfalls.T
        kept = (t[last] >= path.t[0]) & ~(filled[first] & filled[last])
        footprints = np.column_stack([t[first], path.position[nearest(path.t, t[last])]])[kept]
        if run.origin is None and not len(run.fix_errors):
            run = self._widened(run)
        return replace(run, trajectory=path.only(~filled[-len(path.t) :]), footprints=footprints)

    def _widened(self, run: Navigation) -> Navigation:
        """By errors that no stance shows. Every stride clips alike, so those do not average out,
        and the course may have changed in a gap."""
        path, t = run.trajectory, self.imu.log.t
        rows, position = nearest(t, run.t), path.position[nearest(path.t, run.t)]
        across = np.diff(position, axis=0, prepend=position[:1])[:, [1, 0]] * [-1, 1]
        heading = REPEATED * np.cumsum(_rises(self.clipping.sigma).sum(axis=1))[rows]
        lasting = np.zeros_like(run.sigma)
        lasting[:, :2], lasting[:, s.HEADING] = np.cumsum(heading[:, None] * across, 0), heading

        since = t - np.maximum.accumulate(np.where(self.bridged.filled, -np.inf, t))
        unseen = np.cumsum(_rises(since**2))[rows, None]  # s²
        # The heading is a random walk over the gaps, and the position its integral along the way.
        turned = UNSEEN_TURN**2 * unseen
        covariance = np.cumsum(turned * across, axis=0)
        variance = np.zeros_like(run.sigma)
        variance[:, :2] = np.cumsum((2 * covariance - turned * across) * across, axis=0)
        variance[:, :2] += UNSEEN_SPEED**2 * unseen
        variance[:, [s.HEADING]] = turned

        whole = run.covariance
        if whole is not None:
            whole = (
                whole
                + lasting[:, :, None] * lasting[:, None]
                + variance[:, :, None] * np.eye(s.CORE)
            )
        return replace(run, sigma=np.sqrt(run.sigma**2 + lasting**2 + variance), covariance=whole)
