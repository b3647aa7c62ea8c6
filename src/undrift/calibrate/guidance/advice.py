"""What to record next."""

from itertools import product

import numpy as np

from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.solver.posterior import Solution
from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.rotations import unit
from undrift.core.units import Z_95

_REVEALS = {
    "turns": "Turn the sensor about each of its axes while that axis is level, with rests between",
    "poses": "Rest the sensor on its six faces and on several edges, a few seconds each",
    "tumble": "Rest the sensor on six labelled faces, or tumble it with a reference trajectory",
    "rest": "Leave the sensor still for a minute",
    "sweep": "Take the sensor through a wider temperature cycle, up and down, in several poses",
    "range": "Turn and tilt the sensor through more of its range",
}

_CORNERS = np.array([up for up in product((1.0, 0.0, -1.0), repeat=3) if any(up)])
"""A cube's faces, edges and corners."""


def next_pose(solution: Solution) -> tuple[Floats, float]:
    """The face, edge or corner that should be up next: the one in which gravity's norm is the
    least certain. Also that sigma, in m/s²."""
    up = unit(_CORNERS)
    reading = np.column_stack([0 * up, STANDARD_GRAVITY * up, np.ones(len(up))])
    covariance = solution.covariance[3:, :, 3:]
    variance = np.einsum("ni,nj,ijkl,nk,nl->n", up, reading, covariance, up, reading)
    return _CORNERS[np.argmax(variance)], float(np.sqrt(variance.max()))


def next_steps(solution: Solution) -> list[str]:
    """The one pose and the one turn that would help most."""
    corner, sigma = next_pose(solution)
    axes = [f"{'+' if x > 0 else '-'}{axis}" for x, axis in zip(corner, "xyz", strict=True) if x]
    pose = (
        f"{axes[0]} up" if len(axes) == 1 else f"{', '.join(axes[:-1])} and {axes[-1]} equally up"
    )
    scale_sigma = np.sqrt(np.einsum("ijij->j", solution.covariance[:3, :3, :3, :3]))
    return [
        f"Best next pose: {pose}, in which gravity is now uncertain by {Z_95 * sigma:.2g} m/s².",
        f"Best next turn: about {'xyz'[np.argmax(scale_sigma)]}, with that axis level. A half "
        f"turn is now uncertain by {Z_95 * 180 * scale_sigma.max():.2g}°.",
    ]


def reveals(solution: Solution) -> list[str]:
    """What would show each unobservable parameter."""
    return [
        f"{_REVEALS[motion]}, to reveal: {', '.join(groups)}."
        for motion, groups in solution.missing.items()
    ]


def motions(solution: Solution, has_accel: bool) -> list[str]:
    """What to do with the sensor next."""
    if has_accel:
        return next_steps(solution) + reveals(solution)
    return ["A gyro alone shows its scale only in labelled turns, on a table or with a reference."]


def advise(surveys: list[Survey], solution: Solution, validated: bool) -> tuple[str, ...]:
    advice = motions(solution, surveys[0].recording.imu.has_accel)
    if not validated:
        advice.append("Record for longer: too little could be left out to judge the result on.")
    if not any(s.rests for s in surveys):
        advice.append(
            "Begin each recording with the sensor lying still for a few seconds: that shows the "
            "turn-on gyro bias at once, and about every axis."
        )
    if len(surveys) < 3:
        advice.append(
            "Record three or more power-ups, so that the spread of turn-on bias is measured and "
            "not assumed."
        )
    if surveys[0].recording.imu.temp is None:
        advice.append("Log the sensor's temperature: bias follows it.")
    return tuple(advice)
