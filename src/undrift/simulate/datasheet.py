"""Draw one unit from a datasheet."""

from collections.abc import Collection

import numpy as np
from scipy.spatial.transform import Rotation

from undrift.core.arrays import TRIADS, Floats
from undrift.core.model.sensor import DEGREE, Noise, SensorModel, Thermal
from undrift.simulate.scenario import Scenario
from undrift.simulate.sensor import ROOM, Sensor

_SETTINGS = {"markov_time", "thermal_lag", "carry"}
"""Fields that shape an error without being one."""


def sources(scenario: Scenario) -> list[str]:
    """The errors that are switched on, as in `gyro.bias`."""
    return [
        f"{part}.{name}"
        for part in (*TRIADS, "clock")
        for name, value in getattr(scenario, part)
        if name not in _SETTINGS and np.any(value)
    ]


def draw_sensor(
    scenario: Scenario, rng: np.random.Generator, only: Collection[str] | None = None
) -> Sensor:
    """With `only`, the same unit with just those of its `sources`."""

    def stated(part: str, name: str) -> Floats:
        on = name in _SETTINGS or only is None or f"{part}.{name}" in only
        return np.asarray(getattr(getattr(scenario, part), name), dtype=np.float64) * on

    def level(name: str) -> Floats:
        return np.repeat([stated(triad, name) for triad in TRIADS], 3)

    def drawn(name: str) -> Floats:
        # Drawn whether needed or not, so that switching one error off leaves the others alone.
        pairs = [(stated(triad, name), rng.standard_normal(3)) for triad in TRIADS]
        return np.concatenate([value if value.ndim else value * z for value, z in pairs])

    scale, skew, mounting = (
        drawn(n).reshape(2, 3) for n in ("scale", "non_orthogonality", "mounting")
    )
    gyro_matrix, accel_matrix = map(error_matrix, scale, skew, mounting)
    bias = drawn("bias")
    model = SensorModel(
        gyro_matrix=gyro_matrix,
        gyro_bias=bias[:3],
        g_sensitivity=stated("gyro", "g_sensitivity") * rng.standard_normal((3, 3)),
        accel_matrix=accel_matrix,
        accel_bias=bias[3:],
        thermal=_thermal(drawn("thermal_bias"), level("thermal_lag")),
        noise=Noise(
            density=level("white_noise"),
            instability=level("bias_instability"),
            walk=level("random_walk"),
        ),
    )
    full_scale = np.repeat([scenario.gyro.range or 1, scenario.accel.range or 1], 3)
    return Sensor(
        model=model,
        cubic=drawn("nonlinearity") / full_scale**2,
        jitter=float(stated("clock", "jitter")),
        dropped=float(stated("clock", "dropped")),
        **{
            n: drawn(n)
            for n in ("ramp", "asymmetry", "thermal_scale", "hysteresis", "rectification")
        },
        **{n: level(n) for n in ("turn_on", "markov", "markov_time")},
        **{n: level(n) for n in ("bandwidth", "resolution", "carry", "range")},
    )


def error_matrix(scale: Floats, skew: Floats, mounting: Floats) -> Floats:
    yz, xz, xy = skew / 2
    shape = np.diag(1 + scale) + np.array([[0, xy, xz], [xy, 0, yz], [xz, yz, 0]])
    return shape @ Rotation.from_rotvec(mounting).as_matrix()


def _thermal(slope: Floats, lag: Floats) -> Thermal | None:
    """A bias that follows the lagged temperature: `slope * (d - (T - lag(T)))`."""
    if not slope.any():
        return None
    lags = np.unique(lag[lag > 0])
    powers = np.outer(slope, np.eye(DEGREE)[0])
    coefficients = np.hstack([powers, -slope[:, None] * (lag[:, None] == lags)])
    return Thermal(low=-100, high=200, reference=ROOM, lags=lags, coefficients=coefficients)
