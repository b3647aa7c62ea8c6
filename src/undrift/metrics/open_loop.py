"""How far integrating a log drifts from its aligned reference."""

from dataclasses import dataclass

import numpy as np

from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.recording.logs import ImuLog, Trajectory
from undrift.core.rotations import OpenLoop, compose, rotation
from undrift.core.series import integral, interpolate, nearest, paced


def rms(x: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(x))))


def stretch_at(log: ImuLog, t: Floats) -> Ints:
    """Which unbroken stretch of the log each time lies in; -1 inside a gap."""
    after = np.clip(np.searchsorted(log.t, t), 1, len(log.t) - 1)
    return np.where(log.stretch[after - 1] == log.stretch[after], log.stretch[after], -1)


def spans(log: ImuLog, t: Floats, wanted: Floats, slack: float) -> Ints:
    """For each row of wanted times, the indices of the nearest reference stamps `t`.

    Rows are dropped that are off by more than `slack` or cross a gap in the log, so the
    reference is never interpolated and its gaps are masked.
    """
    index = nearest(t, wanted)
    stretch = stretch_at(log, t)[index]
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
    t = reference.t[inside]
    q_w0 = compose(reference.q_wb[inside], OpenLoop(log.t, log.gyro).q_at(t), invert=True)
    start = np.searchsorted(stretch[inside], stretch[inside])
    error = compose(q_w0[start], q_w0, invert=True)
    return t, 2 * np.arctan2(np.linalg.norm(error[:, 1:], axis=1), np.abs(error[:, 0]))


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
    velocity, known = reference_velocity(reference)
    starts = reference.t[paced(reference.t, 0.2)]
    pairs = spans(log, reference.t, starts[:, None] + [0, 1.0], 0.05)
    a, b = pairs[known[pairs].all(axis=1)].T
    if not len(a):
        return None
    loop = OpenLoop(log.t, log.gyro)
    v_0 = integral(log.t, loop.at_samples.apply(np.array(log.accel)))
    # From here on, only the poses at which a span starts or stops.
    used, (a, b) = np.unique([a, b], return_inverse=True)
    reference, velocity = reference.only(used), velocity[used]
    v, p = (interpolate(reference.t, log.t, x) for x in (v_0, integral(log.t, v_0)))
    R_w0 = rotation(compose(reference.q_wb, loop.q_at(reference.t), invert=True))
    dt = (reference.t[b] - reference.t[a])[:, None]
    g = np.array([0, 0, -gravity])
    dv = R_w0[a].apply(v[b] - v[a]) + g * dt
    dp = R_w0[a].apply(p[b] - p[a] - v[a] * dt) + g * dt**2 / 2 + velocity[a] * dt
    return ShortTerm(
        attitude=rms(np.asarray((R_w0[a] * R_w0[b].inv()).magnitude())),
        velocity=rms(np.linalg.norm(velocity[a] + dv - velocity[b], axis=1)),
        position=rms(np.linalg.norm(reference.position[a] + dp - reference.position[b], axis=1)),
    )


def reference_velocity(reference: Trajectory) -> tuple[Floats, Mask]:
    """The reference's velocity, or else central differences over about ±30 ms, and where valid."""
    t, n = reference.t, len(reference.t)
    if reference.velocity is not None:
        return reference.velocity, np.ones(n, dtype=bool)
    step = np.median(np.diff(t))
    hop = max(1, round(0.03 / step))
    a, b = np.maximum(np.arange(n) - hop, 0), np.minimum(np.arange(n) + hop, n - 1)
    velocity = (reference.position[b] - reference.position[a]) / (t[b] - t[a])[:, None]
    return velocity, np.abs(t[b] - t[a] - 2 * hop * step) < step / 2
