"""The vehicle's geometry as it was given, against what the data show."""

import numpy as np

from undrift.core.rotations import angle_between
from undrift.navigation.filter import start
from undrift.navigation.filter.problem import Problem
from undrift.navigation.result import Estimate

CONTRADICTED = 4.0  # sigmas between an option and what the data show without it


def contradicted_options(
    problem: Problem, options: list[str], estimates: dict[str, Estimate]
) -> dict[str, str]:
    """The options that lie far from what a filter found without them, and how far."""
    wrong = {}
    for name in options:
        if (found := estimates.get(name)) is None:
            continue
        given = np.atleast_1d(getattr(problem.vehicle, name))
        if name == "forward":
            angle = min(angle_between(sign * given, found.value) for sign in (1, -1))
            if angle > CONTRADICTED * np.hypot(start.GIVEN_FORWARD, found.sigma.max()):
                wrong[name] = f"the vehicle rolls {np.degrees(angle):.0f}° from that direction"
            continue
        residual = np.abs(given - found.value)
        if (residual > CONTRADICTED * np.hypot(start.PRIORS[name].given, found.sigma)).any():
            wrong[name] = f"the data put it {np.linalg.norm(residual):.2f} {found.unit} away"
    return wrong
