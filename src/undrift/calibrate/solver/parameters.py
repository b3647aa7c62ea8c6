"""The classical model as a list of numbers, each with a name and a prior.

To first order a sensor reads `W @ [w, f, 1, thermal terms]`, and each axis adds its own reading
times more thermal terms, and powers of that reading. Each parameter adds a multiple of a fixed
pattern to a perfect sensor's W. A triad's matrix is the identity plus scale (its diagonal),
non-orthogonality (the rest of its symmetric part) and mounting (its antisymmetric part).
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from undrift.core.arrays import TRIADS, Floats, Mask, Triad
from undrift.core.errors import UndriftError
from undrift.core.model.sensor import DEGREE, Nonlinearity, SensorModel, Thermal

BIAS, THERMAL = 6, 7
"""Columns of W."""

NONLINEAR_TERMS = ("asymmetry", "quadratic", "cubic")

_POWER_SPAN = 50.0  # °C over which each power of temperature becomes as large as the last
_TABLE_SPAN = 5.0  # °C of slope: how far a table's entry may be from a straight line
_NONLINEARITY = (1e-3, 3e-3, 3e-3)  # of the range
_LEAST_RANGE = {"gyro": np.radians(250), "accel": 40.0}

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
    pattern: Floats

    @property
    def optional(self) -> bool:
        """Whether it is reported only where the data shows it."""
        return self.revealed_by in ("sweep", "range") and "thermal slope" not in self.group

    @property
    def term(self) -> str:
        """What it is shrunk with."""
        return re.sub(r" (to|at) .*", "", re.sub(r"(thermal.*) cubic", r"\1 curvature", self.group))


def _column(column: int) -> _Entries:
    return lambda i, j, k: {(i, column): 1}


def _scale(i: int, j: int, k: int) -> dict[tuple[int, int], float]:
    return {(i, i): 1}


def _skew(i: int, j: int, k: int) -> dict[tuple[int, int], float]:
    return {(j, k): 0.5, (k, j): 0.5}


def _mounting(i: int, j: int, k: int) -> dict[tuple[int, int], float]:
    return {(j, k): -1, (k, j): 1}


class Layout:
    """Every parameter of a model with these blank parts, three to a group.

    Columns of W from `scales` on multiply terms that are each axis's own.
    """

    def __init__(
        self,
        thermal: Thermal | None,
        nonlinearity: Nonlinearity | None,
        dead_zone: Floats | None = None,
    ) -> None:
        self.thermal, self.nonlinearity = thermal, nonlinearity
        self._dead_zone = np.zeros(6) if dead_zone is None else dead_zone
        terms = thermal.coefficients.shape[1] if thermal else 0
        self.scales, self.nonlinear = THERMAL + terms, THERMAL + 2 * terms
        self.width = self.nonlinear + len(NONLINEAR_TERMS)
        self.parameters: list[Parameter] = []

        self._add("gyro bias", "rad/s", 0.1, "rest", _column(BIAS))
        self._add("gyro scale", "1", 0.05, "turns", _scale)
        self._add("gyro non-orthogonality", "rad", 0.03, "turns", _skew)
        self._add("gyro mounting", "rad", 0.03, "turns", _mounting)
        for n, axis in enumerate("xyz"):
            name = f"gyro g-sensitivity to {axis}"
            self._add(name, "rad/s/(m/s²)", 3e-4, "poses", _column(3 + n))
        self._add("accel bias", "m/s²", 1.0, "poses", _column(BIAS))
        self._add("accel scale", "1", 0.02, "poses", _scale)
        self._add("accel non-orthogonality", "rad", 0.03, "poses", _skew)
        self._add("accel mounting", "rad", 0.03, "tumble", _mounting)
        for triad, unit, slope in zip(TRIADS, ("rad/s", "m/s²"), (1e-3, 1e-2), strict=True):
            if thermal:
                self._add_thermal(thermal, triad, "", unit, slope, THERMAL)
                self._add_thermal(thermal, triad, "scale ", "1", 3e-4, self.scales)
            if nonlinearity:
                reach = nonlinearity.reach[TRIADS[triad]].max(initial=_LEAST_RANGE[triad])
                for n, per in enumerate(["", f"/({unit})", f"/({unit})²"]):
                    name, prior = f"{triad} {NONLINEAR_TERMS[n]}", _NONLINEARITY[n] / reach**n
                    self._add(name, "1" + per, prior, "range", _column(self.nonlinear + n))

    def _add(
        self, group: str, unit: str, prior: float, revealed_by: str, entries: _Entries
    ) -> None:
        rows = np.arange(3) + (0 if group.startswith("gyro") else 3)
        for n, axis in enumerate("xyz"):
            pattern = np.zeros((6, self.width))
            for place, value in entries(*np.roll(rows, -n)).items():
                pattern[place] = value
            self.parameters.append(Parameter(group, axis, unit, prior, revealed_by, pattern))

    def _add_thermal(
        self, thermal: Thermal, triad: str, what: str, unit: str, slope: float, column: int
    ) -> None:
        """The terms of the bias, or with `what`, of the scale."""
        terms = [
            ("slope", "/°C", slope),
            ("curvature", "/°C²", slope / _POWER_SPAN),
            ("cubic", "/°C³", slope / _POWER_SPAN**2),
            *((f"lag of {lag:g} s", "/°C", slope) for lag in thermal.lags),
            *((f"table at {knot:.1f} °C", "", slope * _TABLE_SPAN) for knot in thermal.knots),
        ]
        for n, (name, per, prior) in enumerate(terms, column):
            if not (what and name.startswith("lag")):
                self._add(f"{triad} thermal {what}{name}", unit + per, prior, "sweep", _column(n))

    @cached_property
    def patterns(self) -> Floats:
        return np.array([q.pattern for q in self.parameters])

    def named(self, *starts: str) -> Mask:
        """The parameters whose group begins in one of these ways."""
        return np.array([q.group.startswith(starts) for q in self.parameters])

    def of_kind(self, *starts: str) -> Mask:
        """Likewise, in either triad."""
        return self.named(*(f"{triad} {start}" for triad in TRIADS for start in starts))

    def terms(self) -> list[tuple[str, Triad, Mask]]:
        names = np.array([q.term for q in self.parameters])
        return [
            (name, "gyro" if name.startswith("gyro") else "accel", names == name)
            for name in dict.fromkeys(names.tolist())
        ]

    def model(self, x: Floats) -> SensorModel:
        """With only those optional parts that are not zero."""
        W = np.tensordot(x, self.patterns, 1)
        if max(np.linalg.norm(W[axes, axes], 2) for axes in TRIADS.values()) > 0.5:
            raise UndriftError(
                "the evidence asks for a scale or an axis more than 50% from nominal. Check the "
                "units, the range setting, the order of the columns, and that no channel is dead."
            )
        W[:, :6] += np.eye(6)
        bias, scale, nonlinear = np.hsplit(W, [THERMAL, self.scales, self.nonlinear])[1:]
        nonlinearity = self.nonlinearity if nonlinear.any() else None
        return SensorModel(
            gyro_matrix=W[:3, :3],
            g_sensitivity=W[:3, 3:6],
            gyro_bias=W[:3, BIAS],
            accel_matrix=W[3:, 3:6],
            accel_bias=W[3:, BIAS],
            dead_zone=self._dead_zone,
            thermal=self.thermal and _filled(self.thermal, bias, scale),
            nonlinearity=nonlinearity and nonlinearity.but(coefficients=nonlinear),
        )


def _filled(thermal: Thermal, bias: Floats, scale: Floats) -> Thermal | None:
    used = np.count_nonzero(np.vstack([bias, scale]), axis=0) > 0
    if not used.any():
        return None
    lags, knots = slice(DEGREE, DEGREE + len(thermal.lags)), slice(DEGREE + len(thermal.lags), None)
    used[:DEGREE], used[knots] = True, used[knots].any()
    return thermal.but(
        lags=thermal.lags[used[lags]],
        knots=thermal.knots[used[knots]],
        coefficients=bias[:, used],
        scale=scale[:, used] if scale.any() else None,
    )
