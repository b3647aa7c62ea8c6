"""Motions made of rests and single turns: poses in a jig or by hand, and a rate table."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats
from undrift.simulate.motion import Kinematics
from undrift.simulate.scenario import Poses, Table

_UP = np.array([0.0, 0.0, 1.0])
_REMOUNT = 3.0  # s
_SPIN_UP = 1.0  # s
_HAND_ARM = np.array([0.1, 0.05, 0.02])  # m from the wrist to the IMU


@dataclass(frozen=True, eq=False)
class _Leg:
    seconds: float
    ramp: float
    """Seconds to reach full rate, and to stop."""
    rotation: Floats
    """A rotation vector in the world."""
    table_turn: float = 0.0


@dataclass(frozen=True, eq=False)
class Script:
    legs: list[_Leg]
    lever_arm: Floats
    """From the centre of every turn to the IMU, in body axes."""

    @property
    def duration(self) -> float:
        return sum(leg.seconds for leg in self.legs)

    def _progress(self, t: Floats) -> tuple[np.ndarray, Floats, Floats, Floats]:
        """Each time's leg, the share of its turn that is done, and two derivatives of that."""
        seconds, ramp = np.array([[leg.seconds, leg.ramp] for leg in self.legs]).T
        starts = np.cumsum(seconds) - seconds
        k = np.searchsorted(starts, t, "right") - 1
        seconds, ramp = seconds[k], ramp[k]
        elapsed = np.minimum(t - starts[k], seconds)
        # The rate rises as a raised cosine, and the same shape, delayed, takes it back to zero.
        share = np.zeros((3, len(t)))
        for sign, since in ((1, elapsed), (-1, np.maximum(elapsed - seconds + ramp, 0))):
            phase = np.pi * np.minimum(since / ramp, 1)
            angle = (phase - np.sin(phase)) * ramp / (2 * np.pi) + np.maximum(since - ramp, 0)
            share += sign * np.array(
                [angle, (1 - np.cos(phase)) / 2, np.sin(phase) * np.pi / (2 * ramp)]
            )
        done, speed, acceleration = share / (seconds - ramp)
        return k, done, speed, acceleration

    def kinematics(self, t: Floats) -> Kinematics:
        starts = [Rotation.identity()]
        for leg in self.legs[:-1]:
            starts.append(Rotation.from_rotvec(leg.rotation) * starts[-1])
        k, *shares = self._progress(t)
        rotation = np.array([leg.rotation for leg in self.legs])[k]
        angle, rate, angular_acceleration = (share[:, None] * rotation for share in shares)
        R_wb = Rotation.from_rotvec(angle) * Rotation.concatenate(starts)[k]
        arm = R_wb.apply(self.lever_arm)
        velocity = np.cross(rate, arm)
        acceleration = np.cross(angular_acceleration, arm) + np.cross(rate, velocity)
        return Kinematics(
            t, R_wb, R_wb.apply(rate, inverse=True), arm - arm[0], velocity, acceleration
        )

    def table_angle(self, t: Floats) -> Floats:
        """Radians, unwrapped."""
        turns = np.array([leg.table_turn for leg in self.legs])
        k, done, _, _ = self._progress(t)
        return (np.cumsum(turns) - turns)[k] + done * turns[k]


def _rest(seconds: float) -> _Leg:
    return _Leg(max(seconds, 1e-3), max(seconds, 1e-3) / 2, np.zeros(3))


def _facing(up: str) -> Rotation:
    """The attitude in which a named axis points up."""
    axis = np.eye(3)["xyz".index(up[-1])] * (-1 if up[0] == "-" else 1)
    return Rotation.align_vectors(_UP, axis)[0]


def _move(start: Rotation, end: Rotation) -> _Leg:
    return _Leg(_REMOUNT, _REMOUNT / 2, (end * start.inv()).as_rotvec())


def poses(motion: Poses, rng: np.random.Generator) -> Script:
    by_hand = motion.kind == "by-hand"
    attitudes = [_facing(up) for up in ("x", "-z", "-x", "y", "-y")]
    if by_hand:
        attitudes = [Rotation.random(rng=rng) for _ in range(motion.poses - 1)]
    legs = [_rest(motion.dwell)]
    for start, end in zip([Rotation.identity(), *attitudes], attitudes, strict=False):
        legs += [_move(start, end), _rest(motion.dwell)]
    return Script(legs, _HAND_ARM if by_hand else np.zeros(3))


def table(motion: Table, rng: np.random.Generator) -> Script:
    legs, attitude, angle = [], Rotation.identity(), 0.0
    axis = _UP
    for step in motion.steps * motion.repeat:
        if step.up is not None:
            error = Rotation.from_rotvec(rng.normal(0, abs(motion.mounting), 3))
            fixture = error * _facing(step.up)
            tilt = Rotation.from_rotvec([step.tilt, 0, 0])
            axis = tilt.apply(_UP)
            legs.append(_move(attitude, tilt * Rotation.from_rotvec(angle * _UP) * fixture))
        elif step.turn:
            steady = abs(step.turn) / step.rate
            ramp = min(_SPIN_UP, steady)
            legs.append(_Leg(steady + ramp, ramp, step.turn * axis, step.turn))
            angle += step.turn
        else:
            legs.append(_rest(step.rest or 0))
        attitude = Rotation.from_rotvec(legs[-1].rotation) * attitude
    # Equally far from the table's axis whichever way up it is mounted.
    return Script(legs, np.full(3, motion.lever_arm / np.sqrt(2)))
