"""Thermal compensation for PX4 and ArduPilot: a cubic in temperature for each axis's bias.

Offsets and scales are left to the autopilot's own calibration, which sits on top of this.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import Calibration
from undrift.export.losses import losses, settled, sizes
from undrift.export.result import Export, ExportOptions


@dataclass(frozen=True, eq=False)
class _Cubic:
    low: float
    high: float
    coefficients: Floats
    """(4, 6) by power of the temperature less the middle of the range."""
    notes: list[str]


def _cubic(calibration: Calibration) -> _Cubic:
    if (thermal := calibration.model.thermal) is None:
        raise UndriftError(
            "an autopilot takes only thermal bias, and this calibration has none. Fit a log at "
            "rest through a wide temperature cycle."
        )
    if processed := next((f.processed for f in calibration.formats if f.processed), None):
        raise UndriftError(
            f"the fit was not to the sensor's own readings: {processed}. Fit PX4's --topic "
            "sensor_gyro:0, or an ArduPilot log made with those settings at 0."
        )
    temps, bias, _ = settled(calibration.model)
    d = temps - (thermal.low + thermal.high) / 2
    coefficients = polynomial.polyfit(d, bias, 3)
    notes = losses(calibration, False, True)
    if len(thermal.knots):
        miss = bias - polynomial.polyval(d, coefficients).T
        notes.insert(0, f"Not held: the look-up table, by up to {sizes(miss)}.")
    notes.append("Load it, reboot, and calibrate the gyro and the accelerometer again as usual.")
    return _Cubic(thermal.low, thermal.high, np.asarray(coefficients, float), notes)


def _instance(calibration: Calibration, options: ExportOptions) -> int:
    """As given, or as the fitted log's topic shows."""
    topics = {"IMU2": 1, "IMU3": 2} | {f"sensor_gyro:{n}": n for n in range(4)}
    logged = next((topics[f.topic] for f in calibration.formats if f.topic in topics), 0)
    return logged if options.instance is None else options.instance


def px4(calibration: Calibration, options: ExportOptions) -> Export:
    cubic, n = _cubic(calibration), _instance(calibration, options)
    logged = next((f.device_ids for f in calibration.formats if f.device_ids), (None, None))
    values: dict[str, float] = {}
    for letter, triad, device, coefficients in (
        ("G", "gyro", options.gyro_id or logged[0], cubic.coefficients[:, :3]),
        ("A", "accel", options.accel_id or logged[1], cubic.coefficients[:, 3:]),
    ):
        name = f"TC_{letter}{n}"
        values[f"TC_{letter}_ENABLE"] = 1
        if device:
            values[f"{name}_ID"] = device
        else:
            cubic.notes.append(
                f"PX4 applies nothing until {name}_ID is the device's ID, which "
                f"CAL_{'GYRO' if letter == 'G' else 'ACC'}{n}_ID shows. Set it, or give "
                f"--{triad}-id."
            )
        middle = (cubic.low + cubic.high) / 2
        values |= {f"{name}_TMIN": cubic.low, f"{name}_TMAX": cubic.high, f"{name}_TREF": middle}
        values |= {
            f"{name}_X{power}_{axis}": x for (power, axis), x in np.ndenumerate(coefficients)
        }
    lines = (
        f"1\t1\t{name}\t{x}\t6\n"
        if name.endswith(("ID", "ENABLE"))
        else f"1\t1\t{name}\t{x:.9g}\t9\n"
        for name, x in values.items()
    )
    header = "# Vehicle-Id Component-Id Name Value Type\n"
    return Export((header + "".join(lines)).encode(), cubic.notes)


def ardupilot(calibration: Calibration, options: ExportOptions) -> Export:
    """ArduPilot holds no constant term: it corrects from the temperature of its own calibration."""
    cubic, n = _cubic(calibration), _instance(calibration, options) + 1
    if cubic.low + cubic.high <= 0:
        raise UndriftError("ArduPilot ignores a range whose middle is at or below 0 °C")
    values = {"ENABLE": 1.0, "TMIN": cubic.low, "TMAX": cubic.high}
    for (power, axis), x in np.ndenumerate(cubic.coefficients[1:]):
        values[f"{'GYR' if axis < 3 else 'ACC'}{power + 1}_{'XYZ'[axis % 3]}"] = 1e6 * x
    lines = (
        f"INS_TCAL{n}_{name},{np.format_float_positional(x, 9, trim='-')}\n"
        for name, x in sorted(values.items())
    )
    return Export("".join(lines).encode(), cubic.notes)
