"""The classical model as a list of numbers, each with a name and a prior.

A sensor reads `W @ [w, f, 1, thermal terms]`. Each parameter adds a multiple of a fixed
pattern to a perfect sensor's W. A triad's matrix is the identity plus scale (its diagonal),
non-orthogonality (the rest of its symmetric part) and mounting (its antisymmetric part).
"""

from dataclasses import dataclass

import numpy as np

from undrift.core.arrays import TRIADS, Floats
from undrift.core.sensor import DEGREE, SensorModel, Thermal

BIAS = 6
"""The column of W that holds the bias; thermal terms follow it."""

# One sigma of what cheap MEMS sensors show. The priors only regularise, and set the bar for
# calling a parameter observed.
_PRIORS = {
    "gyro": {"bias": 0.1, "scale": 0.05, "angle": 0.03, "thermal": 1e-3},
    "accel": {"bias": 1.0, "scale": 0.02, "angle": 0.03, "thermal": 1e-2},
}
_G_SENSITIVITY = 3e-4  # rad/s per m/s², 0.17 °/s per g
_BEND = 50.0  # °C over which each power of temperature becomes as large as the last
_UNITS = {"gyro": "rad/s", "accel": "m/s²"}


@dataclass(frozen=True, eq=False)
class Parameter:
    group: str
    axis: str
    unit: str
    prior: float
    pattern: Floats
    revealed_by: str
    """The motion that would make it observable."""
    lag: float | None = None


def parameters(thermal: Thermal | None) -> list[Parameter]:
    """Every parameter of a model with these thermal terms."""
    width = BIAS + 1 + (0 if thermal is None else thermal.coefficients.shape[1])

    def pattern(*entries: tuple[int, int, float]) -> Floats:
        W = np.zeros((6, width))
        for row, column, value in entries:
            W[row, column] = value
        return W

    found = []
    for triad, axes in TRIADS.items():
        prior, unit, o = _PRIORS[triad], _UNITS[triad], axes.start
        still, shape, frame = {
            "gyro": ("rest", "turns", "turns"),
            "accel": ("poses", "poses", "tumble"),
        }[triad]
        for n, axis in enumerate("xyz"):
            i, j, k = o + n, o + (n + 1) % 3, o + (n + 2) % 3
            others = "xyz".replace(axis, "")
            rows = [
                ("bias", axis, unit, prior["bias"], pattern((i, BIAS, 1)), still),
                ("scale", axis, "1", prior["scale"], pattern((i, i, 1)), shape),
                (
                    "non-orthogonality",
                    others,
                    "rad",
                    prior["angle"],
                    pattern((j, k, 0.5), (k, j, 0.5)),
                    shape,
                ),
                ("mounting", axis, "rad", prior["angle"], pattern((j, k, -1), (k, j, 1)), frame),
            ]
            if triad == "gyro":
                rows += [
                    (
                        f"g-sensitivity to {force}",
                        axis,
                        "rad/s/(m/s²)",
                        _G_SENSITIVITY,
                        pattern((i, 3 + m, 1)),
                        "poses",
                    )
                    for m, force in enumerate("xyz")
                ]
            if thermal is not None:
                rows += [
                    (
                        f"thermal {name}",
                        axis,
                        f"{unit}/°C{power}",
                        prior["thermal"] / _BEND**m,
                        pattern((i, BIAS + 1 + m, 1)),
                        "sweep",
                    )
                    for m, (name, power) in enumerate(
                        [("slope", ""), ("curvature", "²"), ("cubic", "³")]
                    )
                ]
            found += [Parameter(f"{triad} {row[0]}", *row[1:]) for row in rows]
            found += [
                Parameter(
                    f"{triad} thermal lag of {lag:g} s",
                    axis,
                    f"{unit}/°C",
                    prior["thermal"],
                    pattern((i, BIAS + 1 + DEGREE + m, 1)),
                    "sweep",
                    lag,
                )
                for m, lag in enumerate([] if thermal is None else thermal.lags.tolist())
            ]
    groups = list(dict.fromkeys(p.group for p in found))
    return sorted(found, key=lambda p: groups.index(p.group))


def build_model(
    parameters: list[Parameter], x: Floats, thermal: Thermal | None
) -> SensorModel | None:
    """None if no working sensor is that far from nominal."""
    W = np.tensordot(x, [p.pattern for p in parameters], 1)
    if max(np.linalg.norm(W[axes, axes], 2) for axes in TRIADS.values()) > 0.5:
        return None
    W[:, :6] += np.eye(6)
    return SensorModel(
        gyro_matrix=W[:3, :3],
        g_sensitivity=W[:3, 3:6],
        gyro_bias=W[:3, BIAS],
        accel_matrix=W[3:, 3:6],
        accel_bias=W[3:, BIAS],
        thermal=thermal and thermal.but(coefficients=W[:, BIAS + 1 :]),
    )
