"""The navigation filter on a foot: its measurement, its process noise and its priors."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from undrift.chain.status import Status
from undrift.core.arrays import Floats, Ints
from undrift.core.model.sensor import SMALLEST_RANGE
from undrift.core.recording.logs import Trajectory
from undrift.core.rotations import unit
from undrift.core.series import nearest, paced
from undrift.navigation.filter import models
from undrift.navigation.filter import state as s
from undrift.navigation.filter.measurements import Measurements
from undrift.navigation.filter.problem import Problem
from undrift.navigation.foot.stance import WINDOW, Stance
from undrift.navigation.inertial import Inertial, VehicleNoise

DENSITY = np.repeat([4e-4, 0.03], 3)  # rad/√s and m/s/√s
BY_SIZE = np.repeat([2e-4, 1.5e-3], 3)  # √s: what each rad/s and m/s² adds
BY_IMPACT = 4e-3  # √s, for each m/s² of the force's second difference
NEAR_LIMIT = 0.9  # of the fastest rate so far: a sensor's axes differ so much in their range
LOST_RATE = 3.0  # of the limit, a second: one sigma of a clipped rate's mean excess
PLANTED, SWAY = 0.1, 0.003  # s for which a foot is flat; rad/s at which a standing one turns
PIVOT = 0.1  # m: one sigma of the way from the IMU to the point on which the foot rolls
SCALE = 0.002  # one sigma of a scale error that is estimated: strides show them poorly


@dataclass(frozen=True, eq=False)
class _OnFoot(Inertial):
    def process_noise(self, rows: Ints, vehicle: VehicleNoise) -> Floats:
        """An impact or a clipped swing lasts a few samples, and harms only its own axes."""
        noise, x, t = super().process_noise(rows, vehicle), self.samples, self.log.t
        if self.inflate is not None:
            return noise
        dt, sizes = np.diff(t, prepend=t[0])[:, None], np.sum(x.reshape(-1, 2, 3) ** 2, axis=2)
        variance = DENSITY**2 + BY_SIZE**2 * np.repeat(sizes, 3, axis=1)
        variance[2:, 3:] += BY_IMPACT**2 * np.sum(np.diff(x[:, 3:], 2, axis=0) ** 2, 1)[:, None]
        variance *= dt
        variance[:, :3] += _clipping_variance(np.abs(x[:, :3]), t)
        total = np.cumsum(variance, axis=0)[rows]
        noise[1:, 0, 0] = np.diff(total, axis=0) / np.diff(t[rows])[:, None]
        return noise


def _clipping_variance(rates: Floats, t: Floats) -> Floats:
    """(n, 3) rad² that each sample adds. The lost angle grows as the square of a span's length."""
    limit = np.maximum.accumulate(rates.max(axis=1))[:, None]
    clipped = rates > np.maximum(NEAR_LIMIT * limit, SMALLEST_RANGE[0])
    seconds = t[:, None] - np.maximum.accumulate(np.where(clipped, t[0], t[:, None]), axis=0)
    return np.maximum(np.diff((LOST_RATE * limit * seconds**2) ** 2, axis=0, prepend=0), 0)


@dataclass(frozen=True, eq=False)
class _FootProblem(Problem):
    def _prior(self) -> tuple[Floats, Floats]:
        x, sigma = super()._prior()
        sigma[s.AXLE : s.AXLE + 3], sigma[s.GYRO_SCALE : s.ERRORS] = PIVOT, SCALE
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
    variance = SWAY**2 + np.sum(np.cross(rate, up) ** 2 + rates.var(axis=1), axis=1)
    covariance = np.tile(np.eye(6), (len(k), 1, 1))  # which says nothing of the rest
    covariance[:, 3:, 3:] += up[:, :, None] * up[:, None] * (variance - 1)[:, None, None]
    z = np.hstack([0 * rate, rate])
    return Measurements("no turn in stance", models.resting, t[k], z, covariance, np.zeros(4))


def on_foot(problem: Problem, stance: Stance) -> Problem:
    """With a zero-velocity update at each stance, and none of a vehicle's constraints."""
    imu, tuning = problem.imu, problem.tuning._replace(epoch_s=WINDOW, tilt_products_s=0.0)
    if not problem.outside:  # a heading that nothing measures does no harm by being wrong
        tuning = tuning._replace(force_products_s=0.0, heading_products_s=0.0)
    kept = (m for m in problem.own if m.kind != models.SIDE_SLIP)
    own = (*kept, _zero_velocity(imu, stance), _zero_rate(imu, stance))
    # Shocks and clipping are in every stride, and have their own noise here.
    imu = _OnFoot(
        **_own_fields(replace(imu, status=imu.status & ~int(Status.CLIPPED | Status.SHOCK)))
    )
    return _FootProblem(**_own_fields(replace(problem, imu=imu, own=own, tuning=tuning)))


def footprints(stance: Stance, trajectory: Trajectory) -> Floats:
    """(stances, 4) the time at which each one begins, and the position as it ends."""
    first, _, last = stance.log.t[stance.footfalls.T]
    kept = last >= trajectory.t[0]
    return np.column_stack([first[kept], trajectory.position[nearest(trajectory.t, last[kept])]])
