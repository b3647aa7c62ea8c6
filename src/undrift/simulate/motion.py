"""Smooth motions. Rates and accelerations are exact derivatives of the poses."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.interpolate import CubicHermiteSpline, make_interp_spline, make_lsq_spline
from scipy.spatial.transform import Rotation, RotationSpline

from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY, Earth
from undrift.core.logs import ImuLog, Trajectory
from undrift.core.rotations import unit
from undrift.core.series import nearest

_TONES = 12
_FULLY_MOVING = 0.05  # rad/s or m/s, from which vibration has its full size
FEWEST_REPLAYED = 12  # poses, for a spline of the fifth degree
_WAIT = 6.0  # s at rest before setting off
_TUMBLING = 80.0  # s between rests
_UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Kinematics:
    """Relative to the ground. The rate is in body axes; the other vectors are east-north-up."""

    t: Floats
    R_wb: Rotation
    rate: Floats
    position: Floats
    velocity: Floats
    acceleration: Floats

    @property
    def trajectory(self) -> Trajectory:
        q_wb = self.R_wb.as_quat(scalar_first=True)
        return Trajectory(self.t, self.position, q_wb, self.velocity)

    def readings(self, earth: Earth) -> ImuLog:
        force, rate = self.acceleration - earth.field(self.position), self.rate
        if earth.latitude is not None:
            force = force + 2 * np.cross(earth.rate, self.velocity)
            rate = rate + self.R_wb.apply(earth.rate, inverse=True)
        return ImuLog(self.t, rate, self.R_wb.apply(force, inverse=True))

    def shaken(self, rms: float, rng: np.random.Generator) -> Self:
        """With tones between a tenth and a third of the sample rate, while it is moving."""
        t = self.t
        moving = np.linalg.norm(np.hstack([self.rate, self.velocity]), axis=1)
        level = (
            np.minimum(moving / _FULLY_MOVING, 1)[:, None] if moving.any() else np.ones((len(t), 1))
        )
        # The envelope is slow beside the tones, so its first derivative is enough.
        slope = np.gradient(level, t, axis=0)
        p, v, a = self.position.copy(), self.velocity.copy(), self.acceleration.copy()
        for _ in range(_TONES):
            omega = 2 * np.pi * rng.uniform(0.1, 1 / 3, 3) / (t[1] - t[0])
            phase = np.outer(t, omega) + rng.uniform(0, 2 * np.pi, 3)
            size = rms * np.sqrt(2 / _TONES) / omega
            sin, cos = size * np.sin(phase), size * np.cos(phase)
            p += level * sin / omega
            v += level * cos
            a += slope * cos - level * sin * omega
        return replace(self, position=p, velocity=v, acceleration=a)


def rest(t: Floats) -> Kinematics:
    zero = np.zeros((len(t), 3))
    return Kinematics(t, Rotation.identity(len(t)), zero, zero, zero, zero)


def _on_the_level(
    t: Floats,
    heading: Floats,
    yaw_rate: Floats,
    speed: Floats,
    acceleration_x: Floats,
    position: Floats,
) -> Kinematics:
    """Moving along the body's x axis."""
    R_wb = Rotation.from_rotvec(np.outer(heading, _UP))
    velocity = R_wb.apply(np.column_stack([speed, 0 * t, 0 * t]))
    acceleration = R_wb.apply(np.column_stack([acceleration_x, speed * yaw_rate, 0 * t]))
    return Kinematics(t, R_wb, np.outer(yaw_rate, _UP), position, velocity, acceleration)


def circle(t: Floats, rate: float, radius: float) -> Kinematics:
    """Already under way at the start, heading east."""
    heading, one = rate * t, np.ones_like(t)
    signed_radius = np.copysign(radius, rate)
    position = signed_radius * np.column_stack([np.sin(heading), 1 - np.cos(heading), 0 * t])
    return _on_the_level(t, heading, rate * one, rate * signed_radius * one, 0 * t, position)


def _eased(times: Floats, levels: Floats) -> CubicHermiteSpline:
    return CubicHermiteSpline(times, levels, np.zeros_like(levels))


def car(t: Floats, speed: float, rng: np.random.Generator) -> Kinematics:
    """From rest, with turns, changes of speed about `speed`, and a stop every two minutes."""
    leg = max(8.0, 0.8 * speed)  # s, which keeps acceleration under about 3 m/s²
    times = np.r_[0, _WAIT + leg * np.arange(t[-1] // leg + 3)]
    going = np.arange(len(times)) % max(5, round(120 / leg)) >= 2
    speeds = _eased(times, going * speed * rng.uniform(0.6, 1.4, len(times)))
    yaw_rates = _eased(times, going * rng.normal(0, min(0.15, 1 / speed), len(times)))
    headings = yaw_rates.antiderivative()

    fine = np.linspace(0, t[-1], int(t[-1] * 10) + 10)
    velocity = speeds(fine)[:, None] * np.column_stack(
        [np.cos(headings(fine)), np.sin(headings(fine)), 0 * fine]
    )
    position = make_interp_spline(fine, velocity, k=3).antiderivative()(t)
    return _on_the_level(t, headings(t), yaw_rates(t), speeds(t), speeds(t, 1), position)


def multirotor(t: Floats, speed: float, rng: np.random.Generator) -> Kinematics:
    """From rest through random waypoints, with its z axis along the thrust."""
    leg = max(3.0, speed)
    times = np.arange(0, max(t[-1], 1) + 7 * leg, leg)
    points = rng.normal(0, [speed * leg / 2.5, speed * leg / 2.5, 0.4, 0.8], (len(times), 4))
    points[1:, 2] += 3
    points[0] = 0
    still = [(order, np.zeros(4)) for order in (1, 2, 3)]
    path = make_interp_spline(times, points, k=7, bc_type=(still, still))  # type: ignore[arg-type]

    def at(time: Floats, order: int) -> Floats:
        return path(np.maximum(time - _WAIT, 0), order)

    keys = np.linspace(0, t[-1], int(t[-1] * 10) + 10)
    thrust = unit(at(keys, 2)[:, :3] + STANDARD_GRAVITY * _UP)
    tilt = Rotation.from_quat(np.column_stack([np.cross(_UP, thrust), 1 + thrust[:, 2]]))
    attitude = RotationSpline(keys, tilt * Rotation.from_rotvec(np.outer(at(keys, 0)[:, 3], _UP)))
    return Kinematics(t, attitude(t), attitude(t, 1), *(at(t, order)[:, :3] for order in range(3)))


def tumble(t: Floats, rng: np.random.Generator) -> Kinematics:
    """By turns still and moving through random poses, as if waved about in motion capture.

    A smooth path is followed at a speed that eases between 0 and 1.
    """
    period = _WAIT + _TUMBLING
    cycles = np.arange(t[-1] // period + 2)[:, None] * period
    corners = (cycles + np.array([0, _WAIT, _WAIT + 1, period - 1])).ravel()
    speed = _eased(corners, np.tile([0.0, 0.0, 1.0, 1.0], len(cycles)))
    s, ds, dds = speed.antiderivative()(t), speed(t)[:, None], speed(t, 1)[:, None]

    keys = np.arange(0, s[-1] + 12, 2.0)
    poses = [Rotation.identity()]
    for delta_theta in rng.normal(0, 0.7, (len(keys) - 1, 3)):
        poses.append(poses[-1] * Rotation.from_rotvec(delta_theta))
    attitude = RotationSpline(keys, Rotation.concatenate(poses))
    path = make_interp_spline(keys, rng.normal(0, 0.5, (len(keys), 3)), k=5)
    acceleration = path(s, 2) * ds**2 + path(s, 1) * dds
    return Kinematics(t, attitude(s), attitude(s, 1) * ds, path(s), path(s, 1) * ds, acceleration)


def replay(t: Floats, reference: Trajectory, smoothing: float) -> Kinematics:
    """Splines through a reference, with knots `smoothing` seconds apart to smooth its noise."""
    times = reference.t - reference.t[0]
    spacing = max(smoothing, 2 * np.median(np.diff(times)))
    keys = np.unique(nearest(times, np.linspace(0, times[-1], int(times[-1] / spacing) + 2)))
    attitude = RotationSpline(times[keys], reference.R_wb[keys])
    # A knot at every other pose at most, so that the data determines the spline.
    inner = np.unique(keys[(keys > 3) & (keys < len(times) - 4)] // 2 * 2)
    knots = np.r_[[0] * 6, times[inner], [times[-1]] * 6]
    path = make_lsq_spline(times, reference.position, knots, k=5)
    return Kinematics(t, attitude(t), attitude(t, 1), path(t), path(t, 1), path(t, 2))
