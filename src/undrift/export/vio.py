"""Settings for Kalibr and for visual-inertial odometry. All of these estimate bias themselves."""

import re
from collections.abc import Iterable

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import Calibration
from undrift.core.units import LogFormat
from undrift.export.losses import losses, observed
from undrift.export.result import Export, ExportOptions

_Values = dict[str, float | str | Floats]

_SIGNATURE = "# Written by undrift.\n"
_OPENCV = f"%YAML:1.0\n---\n{_SIGNATURE}"
_CORRECT_FIRST = "To keep all of that, give it a bag or a EuRoC log from `undrift apply`"


def _number(x: float) -> str:
    """With a point before the exponent, without which PyYAML reads a string."""
    return f"{x:.9e}"


def _lines(values: _Values, indent: str = "") -> str:
    text = ""
    for key, value in values.items():
        if isinstance(value, np.ndarray):
            rows = (f"{indent}  - [{', '.join(map(_number, row))}]\n" for row in value)
            text += f"{indent}{key}:\n{''.join(rows)}"
        else:
            shown = f'"{value}"' if isinstance(value, str) else _number(value)
            text += f"{indent}{key}: {shown}\n"
    return text


def ros_topic(formats: Iterable[LogFormat | None]) -> str:
    """That of the first log that was a bag, or else Kalibr's usual one."""
    topics = (f.topic for f in formats if f and f.topic)
    return next((t for t in topics if re.fullmatch(r"/[\w/]{1,199}", t)), "/imu0")


class _Settings:
    """One continuous density and one random walk for each triad: those of its worst axis."""

    def __init__(self, calibration: Calibration | None, options: ExportOptions) -> None:
        noise = options.noise or (calibration and calibration.model.noise)
        if not noise:
            raise UndriftError(
                "the calibration holds no noise. Measure it with `undrift allan LOG --calibration "
                "FILE --store`, or give --noise a datasheet or a Kalibr imu.yaml."
            )
        if not (rate := options.rate or (calibration and calibration.rate_hz)):
            raise UndriftError("the IMU's rate is not known. Give --rate in Hz.")
        terms = np.reshape([noise.density, noise.walk], (2, 2, 3))
        if not (worst := terms.max(axis=2)).all():
            raise UndriftError("a noise density or a random walk is zero, which no filter can take")
        self.rate = rate
        (self.gyro, self.accel), (self.gyro_walk, self.accel_walk) = options.inflate * worst
        self.notes = []
        if (spread := 1 - (terms.min(axis=2) / worst).min(axis=1)).max() > 0.005:
            self.notes.append(
                "Each triad takes its noisiest axis. The quietest are up to "
                f"{spread[0]:.0%} lower in density, and {spread[1]:.0%} in random walk."
            )
        if options.inflate == 1:
            self.notes.append(
                "These hold on a bench. On a vehicle, `undrift export --inflate` 5 or 10 is usual."
            )
        self.kalibr: _Values = {
            "rostopic": options.topic or ros_topic(calibration.formats if calibration else []),
            "update_rate": rate,
            "gyroscope_noise_density": self.gyro,
            "gyroscope_random_walk": self.gyro_walk,
            "accelerometer_noise_density": self.accel,
            "accelerometer_random_walk": self.accel_walk,
        }
        self._calibration = calibration

    def export(self, text: str, matrices: bool = False) -> Export:
        lost = []
        if calibration := self._calibration:
            lost = losses(calibration, calibration.model.matrix if matrices else np.eye(6), False)
        if lost:
            also = (
                ", and set Tw, Ta and the rotations to identity and Tg to zero" if matrices else ""
            )
            lost.append(f"{_CORRECT_FIRST}{also}.")
        return Export(text.encode(), self.notes + lost)


def kalibr(calibration: Calibration | None, options: ExportOptions) -> Export:
    settings = _Settings(calibration, options)
    return settings.export(_SIGNATURE + _lines(settings.kalibr))


def _triangle_and_rotation(matrix: Floats) -> tuple[Floats, Floats]:
    """`matrix = lower @ rotation`. OpenVINS silently drops what lies above the diagonal."""
    lower = np.linalg.cholesky(matrix @ matrix.T)
    return lower.astype(float), np.linalg.solve(lower, matrix).astype(float)


def openvins(calibration: Calibration | None, options: ExportOptions) -> Export:
    """The model's axes may be those of a reference that the IMU was mounted on. OpenVINS gets the
    accelerometer's instead, as Kalibr defines them, which a camera's calibration refers to."""
    settings = _Settings(calibration, options)
    matrix = calibration.model.matrix if calibration else np.eye(6)
    Tw, R_gyro = _triangle_and_rotation(matrix[:3, :3])
    Ta, R_accel = _triangle_and_rotation(matrix[3:, 3:])
    referenced = calibration and any(source.reference_s for source in calibration.sources)
    if calibration and referenced and not observed(calibration, "accel mounting"):
        R_accel = R_gyro  # only the gyro showed the mounting, which both triads share
    values: _Values = {
        **settings.kalibr,
        "T_i_b": np.eye(4),
        "time_offset": 0.0,
        "model": "kalibr",
        "Tw": Tw,
        "R_IMUtoGYRO": R_gyro @ R_accel.T,
        "Ta": Ta,
        "R_IMUtoACC": np.eye(3),
        "Tg": matrix[:3, 3:] @ R_accel.T,
    }
    return settings.export(f"{_OPENCV}imu0:\n{_lines(values, '  ')}", matrices=True)


def vins(calibration: Calibration | None, options: ExportOptions) -> Export:
    """VINS takes sigmas per step, and counts each step's noise at both of its ends by halves."""
    s = _Settings(calibration, options)
    white, walk = np.sqrt(2 * s.rate), np.sqrt(s.rate)
    values: _Values = {
        "acc_n": s.accel * white,
        "gyr_n": s.gyro * white,
        "acc_w": s.accel_walk * walk,
        "gyr_w": s.gyro_walk * walk,
        "g_norm": (calibration and calibration.gravity) or STANDARD_GRAVITY,
    }
    return s.export(f"{_OPENCV}# For an IMU at {s.rate:.4g} Hz.\n{_lines(values)}")


def orbslam3(calibration: Calibration | None, options: ExportOptions) -> Export:
    s = _Settings(calibration, options)
    values: _Values = {
        "IMU.NoiseGyro": s.gyro,
        "IMU.NoiseAcc": s.accel,
        "IMU.GyroWalk": s.gyro_walk,
        "IMU.AccWalk": s.accel_walk,
        "IMU.Frequency": s.rate,
    }
    return s.export(_OPENCV + _lines(values))
