"""How far integrating a log drifts from its aligned reference."""

from dataclasses import dataclass

import numpy as np

from undrift.core.arrays import Floats, Ints, Mask, norms, usual_step
from undrift.core.logs import ImuLog, Trajectory
from undrift.core.rotations import OpenLoop, compose, rotation
from undrift.core.series import following, integral, interpolate, nearest, paced


def rms(x: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(x))))


def stretch_at(log: ImuLog, t: Floats) -> Ints:
    """Which unbroken stretch of the log each time lies in; -1 inside a gap."""
    after = following(log.t, t)
    return np.where(log.stretch[after - 1] == log.stretch[after], log.stretch[after], -1)


def spans(log: ImuLog, t: Floats, wanted: Floats, slack: float) -> Ints:
    """For each row of wanted times, the indices of the nearest reference stamps `t`.

    Rows are dropped that are off by more than `slack` or cross a gap in the log, so the
    reference is never interpolated and its gaps are masked.
    """
    index = nearest(t, wanted)
    stretch = stretch_at(log, t[index])
    usable: Mask = (
        (np.abs(t[index] - wanted) <= slack).all(axis=1)
        & (np.diff(index, axis=1) > 0).all(axis=1)
        & (stretch == stretch[:, :1]).all(axis=1)
        & (stretch[:, 0] >= 0)
    )
    return index[usable]


def attitude_error(log: ImuLog, reference: Trajectory) -> tuple[Floats, Floats]:
    """Reference times, and the error in radians there of the gyro integrated open loop.

    Integration starts from the true attitude, and again after each gap in the log.
    """
    stretch = stretch_at(log, reference.t)
    inside = np.flatnonzero(stretch >= 0)
    t, stretch = reference.t[inside], stretch[inside]
    q_w0 = OpenLoop(log.t, log.gyro).q_w0(t, reference.q_wb.take(inside, axis=0))
    errors = [
        compose(part[:1], part, invert=True)
        for part in np.split(q_w0, np.flatnonzero(np.diff(stretch)) + 1)
    ]
    return t, np.concatenate([2 * np.arctan2(norms(e[:, 1:]), np.abs(e[:, 0])) for e in errors])


@dataclass(frozen=True)
class ShortTerm:
    """RMS errors after integrating for one second from the true state."""

    attitude: float
    """rad."""
    velocity: float
    """m/s."""
    position: float
    """m."""


def after_one_second(log: ImuLog, reference: Trajectory, gravity: float) -> ShortTerm | None:
    """Over starts a fifth of a second apart; None if the reference has no such spans."""
    starts = reference.t[paced(reference.t, 0.2)]
    pairs = spans(log, reference.t, starts[:, None] + [0, 1.0], 0.05)
    a, b = pairs[reference_velocity(reference, pairs)[1].all(axis=1)].T
    if not len(a):
        return None
    loop = OpenLoop(log.t, log.gyro)
    v_0 = integral(log.t, loop.rotated(log.accel))
    # From here on, only the poses at which a span starts or stops.
    used, (a, b) = np.unique([a, b], return_inverse=True)
    reference, velocity = reference.only(used), reference_velocity(reference, used)[0]
    v, p = (interpolate(reference.t, log.t, x) for x in (v_0, integral(log.t, v_0)))
    R_w0 = rotation(loop.q_w0(reference.t, reference.q_wb))
    dt = (reference.t[b] - reference.t[a])[:, None]
    g = np.array([0, 0, -gravity])
    dv = R_w0[a].apply(v[b] - v[a]) + g * dt
    dp = R_w0[a].apply(p[b] - p[a] - v[a] * dt) + g * dt**2 / 2 + velocity[a] * dt
    return ShortTerm(
        attitude=rms(np.asarray((R_w0[a] * R_w0[b].inv()).magnitude())),
        velocity=rms(np.linalg.norm(velocity[a] + dv - velocity[b], axis=1)),
        position=rms(np.linalg.norm(reference.position[a] + dp - reference.position[b], axis=1)),
    )


def reference_velocity(reference: Trajectory, poses: Ints | None = None) -> tuple[Floats, Mask]:
    """The reference's velocity, or else central differences over about ±30 ms, and where valid.
    At these poses, or at all."""
    t, n = reference.t, len(reference.t)
    poses = np.arange(n) if poses is None else poses
    if reference.velocity is not None:
        return reference.velocity[poses], np.ones(poses.shape, dtype=bool)
    step = usual_step(t)
    hop = max(1, round(0.03 / step))
    a, b = np.maximum(poses - hop, 0), np.minimum(poses + hop, n - 1)
    velocity = (reference.position[b] - reference.position[a]) / (t[b] - t[a])[..., None]
    return velocity, np.abs(t[b] - t[a] - 2 * hop * step) < step / 2
