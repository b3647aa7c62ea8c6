"""ArduPilot's parameters for its IMUs and first compass, and what it does with them.

    sample = R (S (reading - p(T) + p(T_cal) - offsets))
    field = M scale (reading + offsets)

R is the board's orientation and S a diagonal scale, for the accelerometer alone. p is a cubic with
no constant, in `clamp(T) - 35 °C`. M is symmetric.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial
from pydantic import ValidationError

from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError
from undrift.core.model.sensor import Magnetometer, SensorModel, Thermal

REFERENCE_TEMPERATURE = 35.0  # °C
COEFFICIENT_SCALE = 1e6
MILLIGAUSS = 0.1  # µT
OFF_DIAGONAL = ([0, 0, 1], [1, 2, 2])
"""Where x, y and z of a compass's off-diagonal terms lie in its matrix, in PX4 too."""

_UNSET_TEMPERATURE = -300.0
_CUSTOM_ORIENTATIONS = {
    100: ("AHRS_CUSTOM_ROLL", "AHRS_CUSTOM_PIT", "AHRS_CUSTOM_YAW"),
    101: ("CUST_ROT1_ROLL", "CUST_ROT1_PITCH", "CUST_ROT1_YAW"),
    102: ("CUST_ROT2_ROLL", "CUST_ROT2_PITCH", "CUST_ROT2_YAW"),
}
_OTHER_ORIENTATIONS = {38: (90.0, 68.8, 293.3), 42: (45.0, 0.0, 0.0), 43: (315.0, 0.0, 0.0)}
"""Those that pymavlink lacks, or has wrong."""

Parameters = Mapping[str, float]


@dataclass(frozen=True)
class Names:
    """Of the parameters of one IMU, counted from 0. `triad` is GYR or ACC."""

    instance: int

    def _name(self, first_three: str, later: str) -> str:
        return f"INS_{first_three}" if self.instance < 3 else f"INS{self.instance + 1}_{later}"

    def vector(self, triad: str, what: str) -> list[str]:
        number = self.instance + 1 if self.instance else ""
        return xyz(self._name(f"{triad}{number}{what}", triad + what))

    def device(self, triad: str) -> str:
        return self.vector(triad, "_ID")[0].removesuffix("_X")

    def temperature(self, triad: str) -> str:
        return self._name(f"{triad}{self.instance + 1}_CALTEMP", f"{triad}_CALTEMP")

    def thermal(self, what: str) -> str:
        return self._name(f"TCAL{self.instance + 1}_{what}", f"TCAL_{what}")

    @property
    def cubic(self) -> list[list[str]]:
        """By power from 1 to 3, then gyro and accelerometer axes."""
        return [xyz(self.thermal(f"GYR{n}")) + xyz(self.thermal(f"ACC{n}")) for n in (1, 2, 3)]


def xyz(name: str) -> list[str]:
    return [f"{name}_{axis}" for axis in "XYZ"]


def instance_of(topic: str) -> int:
    """IMU and GYR are 0, IMU2 and GYR2 are 1, and so on."""
    return int(topic[3:] or 1) - 1


def orientation(parameters: Parameters) -> tuple[float, float, float] | None:
    """The board's roll, pitch and yaw in degrees; None if the setting is not a known one."""
    from pymavlink.rotmat import rotations

    known = {k: (r.roll, r.pitch, r.yaw) for k, r in enumerate(rotations)} | _OTHER_ORIENTATIONS
    for k, names in _CUSTOM_ORIENTATIONS.items():
        if all(name in parameters for name in names):
            roll, pitch, yaw = (parameters[name] for name in names)
            known[k] = roll, pitch, yaw
    return known.get(int(parameters.get("AHRS_ORIENTATION", 0)))


def board_to_vehicle(angles: tuple[float, float, float]) -> Floats:
    """(6, 6), for both triads."""
    from scipy.spatial.transform import Rotation  # slow to import

    R = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    return np.kron(np.eye(2), R).astype(float)


def onboard_model(parameters: Parameters, instance: int, has_temp: bool) -> SensorModel | None:
    """The model, in the vehicle's axes, whose correction ArduPilot makes under these parameters.
    None if they do not tell."""
    names = Names(instance)

    def values(wanted: list[str], default: float = 0.0) -> Floats:
        return np.array([parameters.get(name, default) for name in wanted])

    if (angles := orientation(parameters)) is None:
        return None
    R, thermal = board_to_vehicle(angles), None
    bias = values(names.vector("GYR", "OFFS") + names.vector("ACC", "OFFS"))
    scale = values(names.vector("ACC", "SCAL"))
    scale[scale == 0] = 1
    try:
        if parameters.get(names.thermal("ENABLE")) == 1:
            low, high = values([names.thermal("TMIN"), names.thermal("TMAX")], np.nan)
            cubic = np.array([values(row, np.nan) for row in names.cubic]) / COEFFICIENT_SCALE
            thermal = Thermal(
                low=low,
                high=high,
                reference=REFERENCE_TEMPERATURE,
                lags=np.zeros(0),
                coefficients=R @ cubic.T,
            )
            at = values([names.temperature(t) for t in ("GYR", "ACC")], _UNSET_TEMPERATURE)
            d = np.repeat(at.clip(low, high), 3) - REFERENCE_TEMPERATURE
            bias -= d * polynomial.polyval(d, cubic, tensor=False)
        bias, R_vb = R @ bias, R[:3, :3]
        model = SensorModel(
            gyro_bias=bias[:3],
            accel_bias=bias[3:],
            accel_matrix=R_vb / scale @ R_vb.T,
            thermal=thermal,
            magnetometer=_compass(parameters),
        )
    except (UndriftError, ValidationError, np.linalg.LinAlgError):
        return None
    return model if has_temp or thermal is None else None


def _compass(parameters: Parameters) -> Magnetometer:
    offsets, diagonal, off_diagonal = (
        np.array([parameters.get(name, 0.0) for name in xyz(f"COMPASS_{what}")])
        for what in ("OFS", "DIA", "ODI")
    )
    M = np.eye(3)
    if diagonal.any():
        M = np.diag(diagonal)
        M[OFF_DIAGONAL] = M.T[OFF_DIAGONAL] = off_diagonal
    if 0.5 < (scale := parameters.get("COMPASS_SCALE", 0.0)) < 1.5:  # 0 stands for none
        M *= scale
    return Magnetometer.of(matrix=np.linalg.inv(M), bias=-MILLIGAUSS * offsets, strength=1.0)
