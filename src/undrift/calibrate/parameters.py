"""The classical model as a list of numbers, each with a name and a prior.

A sensor reads `W @ [w, f, 1, thermal terms]`. Each parameter adds a multiple of a
fixed pattern to a perfect sensor's W. A triad's matrix is the identity plus scale (its
diagonal), non-orthogonality (the rest of its symmetric part) and mounting (its antisymmetric
part).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from undrift.core.arrays import TRIADS, Floats
from undrift.core.errors import UndriftError
from undrift.core.sensor import DEGREE, SensorModel, Thermal

BIAS, THERMAL = 6, 7
"""Columns of W."""

_BEND = 50.0  # °C over which each power of temperature becomes as large as the last

_Entries = Callable[[int, int, int], dict[tuple[int, int], float]]
"""A pattern's entries, from the row of its axis and the rows of the next two."""


@dataclass(frozen=True, eq=False)
class Parameter:
    group: str
    axis: str
    unit: str
    prior: float
    """One sigma of what cheap sensors show. It regularises, and sets the bar for "observed"."""
    revealed_by: str
    """The motion that would make it observable."""
    lag: float | None
    """The thermal lag that it belongs to, if any."""
    pattern: Floats


def _column(column: int) -> _Entries:
    return lambda i, j, k: {(i, column): 1}


def _scale(i: int, j: int, k: int) -> dict[tuple[int, int], float]:
    return {(i, i): 1}


def _skew(i: int, j: int, k: int) -> dict[tuple[int, int], float]:
    return {(j, k): 0.5, (k, j): 0.5}


def _turn(i: int, j: int, k: int) -> dict[tuple[int, int], float]:
    return {(j, k): -1, (k, j): 1}


def parameters(thermal: Thermal | None) -> list[Parameter]:
    """Every parameter of a model with these thermal terms, three to a group."""
    width = THERMAL + (thermal.coefficients.shape[1] if thermal else 0)
    found = []

    def add(
        group: str,
        unit: str,
        prior: float,
        revealed_by: str,
        entries: _Entries,
        lag: float | None = None,
    ) -> None:
        rows = np.arange(3) + (0 if group.startswith("gyro") else 3)
        for n, axis in enumerate("xyz"):
            pattern = np.zeros((6, width))
            for place, value in entries(*np.roll(rows, -n)).items():
                pattern[place] = value
            found.append(Parameter(group, axis, unit, prior, revealed_by, lag, pattern))

    add("gyro bias", "rad/s", 0.1, "rest", _column(BIAS))
    add("gyro scale", "1", 0.05, "turns", _scale)
    add("gyro non-orthogonality", "rad", 0.03, "turns", _skew)
    add("gyro mounting", "rad", 0.03, "turns", _turn)
    for n, axis in enumerate("xyz"):
        add(f"gyro g-sensitivity to {axis}", "rad/s/(m/s²)", 3e-4, "poses", _column(3 + n))
    add("accel bias", "m/s²", 1.0, "poses", _column(BIAS))
    add("accel scale", "1", 0.02, "poses", _scale)
    add("accel non-orthogonality", "rad", 0.03, "poses", _skew)
    add("accel mounting", "rad", 0.03, "tumble", _turn)
    if thermal is None:
        return found

    for triad, unit, slope in (("gyro", "rad/s/°C", 1e-3), ("accel", "m/s²/°C", 1e-2)):
        for n, (name, power) in enumerate([("slope", ""), ("curvature", "²"), ("cubic", "³")]):
            prior = slope / _BEND**n
            add(f"{triad} thermal {name}", unit + power, prior, "sweep", _column(THERMAL + n))
        for n, lag in enumerate(thermal.lags.tolist(), THERMAL + DEGREE):
            add(f"{triad} thermal lag of {lag:g} s", unit, slope, "sweep", _column(n), lag)
    return found


def build_model(parameters: list[Parameter], x: Floats, thermal: Thermal | None) -> SensorModel:
    W = np.tensordot(x, [p.pattern for p in parameters], 1)
    if max(np.linalg.norm(W[axes, axes], 2) for axes in TRIADS.values()) > 0.5:
        raise UndriftError(
            "the evidence asks for a scale or an axis more than 50% from nominal. Check the "
            "units, the range setting, the order of the columns, and that no channel is dead."
        )
    W[:, :6] += np.eye(6)
    return SensorModel(
        gyro_matrix=W[:3, :3],
        g_sensitivity=W[:3, 3:6],
        gyro_bias=W[:3, BIAS],
        accel_matrix=W[3:, 3:6],
        accel_bias=W[3:, BIAS],
        thermal=thermal and thermal.but(coefficients=W[:, THERMAL:]),
    )
