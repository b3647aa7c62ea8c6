"""Parameters for PX4 and ArduPilot: offsets, the accelerometer's scales, the magnetometer's hard
and soft iron, and a cubic in temperature for each axis's bias. Each error is removed once."""

from collections.abc import Iterable

import numpy as np
from numpy.polynomial import polynomial

from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import Calibration
from undrift.core.units import GAUSS, Autopilot
from undrift.export.losses import losses, observed, settled, sizes
from undrift.export.result import Export, ExportOptions
from undrift.io import ardupilot as ap

_EARTH_FIELD = (15.0, 100.0)  # µT: the Earth's, with room for a poor scale
_PX4_SLOTS = 4
_PX4_DEAD_BAND = (
    0.01  # the norm by which a vector must change for `set_scale` or the like to take it
)
_PX4_EFFECTS = {
    ("CAL_GYRO", True): (np.degrees(1), "°/s"),
    ("CAL_ACC", True): (1.0, "m/s²"),
    ("CAL_ACC", False): (STANDARD_GRAVITY, "m/s²"),
    ("CAL_MAG", True): (GAUSS, "µT"),
    ("CAL_MAG", False): (100.0, "% of the field"),
}
"""Of a change of one in an offset, or else in a scale."""
_INT32, _REAL32 = 6, 9  # MAVLink's types of parameter


class _BoardErrors:
    """What an autopilot can hold of a calibration, in its board's axes."""

    def __init__(self, calibration: Calibration, reference: float | None = None) -> None:
        """The bias is a polynomial about the `reference` temperature, by default mid-range."""
        model, formats = calibration.model, calibration.formats
        if processed := next((f.processed for f in formats if f.processed), None):
            raise UndriftError(
                f"the fit was not to the sensor's own readings: {processed}. Fit PX4's --topic "
                "sensor_gyro:0, or an ArduPilot log made with those settings at 0."
            )
        autopilots = [f.autopilot for f in formats if f.autopilot]
        if len({autopilot.orientation for autopilot in autopilots}) > 1:
            raise UndriftError("its logs differ in AHRS_ORIENTATION. Fit logs that share one.")
        self.autopilot = autopilots[0] if autopilots else Autopilot()
        self.notes: list[str] = []
        R = ap.board_to_vehicle(self.autopilot.orientation)

        # Earlier releases fitted DataFlash logs with ArduPilot's own offsets still applied.
        relative = any(_is_dataflash(f.topic) and not f.autopilot for f in formats)
        self.has_gyro = not relative and observed(calibration, "gyro bias")
        self.has_accel = not relative and observed(calibration, "accel bias", "accel scale")
        # A row's norm is its axis's gain, however the reference's axes were turned.
        self.accel_gain = np.linalg.norm(R[:3, :3].T @ model.accel_matrix, axis=1)
        held = np.diag([1, 1, 1, *(self.accel_gain if self.has_accel else np.ones(3))])

        self.range, self.reference, bias = None, 0.0, model.bias[None]
        if thermal := model.thermal:
            self.range = thermal.low, thermal.high
            self.reference = sum(self.range) / 2 if reference is None else reference
            temps, exact, _ = settled(model)
            bias = np.asarray(polynomial.polyfit(temps - self.reference, exact, 3), float)
            if len(thermal.knots):
                error = exact - polynomial.polyval(temps - self.reference, bias).T
                self.notes.append(f"Not held: the look-up table, by up to {sizes(error)}.")
        self.bias: Floats = bias @ R
        """(powers, 6)"""
        self.notes += losses(calibration, R @ held @ R.T, thermal_bias=True)
        self.compass = self._compass(calibration)

        if not (self.has_gyro or self.has_accel or self.range or self.compass):
            raise UndriftError(
                "it holds nothing that an autopilot takes. Fit a log with rests in many attitudes, "
                "or at rest through a wide temperature cycle."
            )
        if not self.range:
            self.notes.append(
                "It has no thermal terms, so it turns off this IMU's temperature compensation."
            )
        if self.has_accel:
            self.notes.append("Load it, reboot, and level the horizon again.")
        else:
            self.notes.append(
                "It leaves the accelerometer's offsets and scales, which the fit did not find. "
                "Load it, reboot, and calibrate the accelerometer as usual."
            )

    def _compass(self, calibration: Calibration) -> tuple[Floats, Floats] | None:
        """Hard iron in µT, and the symmetric matrix that removes soft iron."""
        if (compass := calibration.model.magnetometer) is None:
            return None
        if not _EARTH_FIELD[0] < compass.strength < _EARTH_FIELD[1]:
            self.notes.append("Not held: the magnetometer, whose log was not in a known unit.")
            return None
        U, gains, Vt = np.linalg.svd(compass.matrix)
        angle = np.degrees(np.arccos(np.clip((np.trace(U @ Vt) - 1) / 2, -1, 1)))
        self.notes.append(
            f"Not held: the magnetometer's rotation from the IMU, of {angle:.3g}°, beyond what "
            "the autopilot's own setting for that gives."
        )
        return compass.bias, U / gains @ U.T


def _is_dataflash(topic: str | None) -> bool:
    return topic is not None and topic.rstrip("2345") in ("IMU", "GYR")


def _instance(calibration: Calibration, options: ExportOptions) -> int:
    """As given, or as the fitted log's topic shows."""
    if options.instance is not None:
        return options.instance
    for topic in filter(None, (f.topic for f in calibration.formats)):
        if _is_dataflash(topic):
            return ap.instance_of(topic)
        if topic[:-1] == "sensor_gyro:":
            return int(topic[-1])
    return 0


def _logged_ids(calibration: Calibration, dataflash: bool) -> tuple[int | None, int | None]:
    """The gyro's and the accelerometer's. Each autopilot numbers its devices in its own way."""
    own = (f.device_ids for f in calibration.formats if _is_dataflash(f.topic) == dataflash)
    return next(filter(None, own), (None, None))


def _named(names: Iterable[str], values: Iterable[float]) -> dict[str, float]:
    return dict(zip(names, map(float, values), strict=True))


def px4(calibration: Calibration, options: ExportOptions) -> Export:
    """PX4 gives `scale * (reading - cubic(clamp(T) - TREF) - offset)`, and finds each set of
    parameters by its device's ID. With a cubic, its constant term takes the offset's place."""
    errors, instance = _BoardErrors(calibration), _instance(calibration, options)
    if instance >= _PX4_SLOTS:
        raise UndriftError(f"--instance must be below {_PX4_SLOTS} for PX4")
    logged = _logged_ids(calibration, dataflash=False)
    slots = dict(errors.autopilot.slots)
    if options.instance is not None:  # which counts IMUs, and not compasses
        slots = {group: n for group, n in slots.items() if group == "CAL_MAG"}
    if options.mag_id not in (None, errors.autopilot.mag_id):
        slots.pop("CAL_MAG", None)
    values: dict[str, float] = {}
    unnamed: dict[str, list[str]] = {}

    def claim(group: str, option: str, device: int | None, default: int = instance) -> str:
        name = f"{group}{slots.get(group, default)}"
        if device:
            values[f"{name}_ID"] = device
        else:
            unnamed.setdefault(option, []).append(f"{name}_ID")
        return name

    def vector(name: str, what: str, numbers: Floats) -> None:
        values.update(_named((f"{name}_{axis}{what}" for axis in "XYZ"), numbers))
        change = np.abs(numbers - (what == "SCALE"))
        if 1e-6 < np.linalg.norm(change) <= _PX4_DEAD_BAND:
            size, unit = _PX4_EFFECTS[name[:-1], what == "OFF"]
            errors.notes.append(
                f"Not held: {name}_?{what}, by up to {size * change.max():.2g} {unit}. PX4 ignores "
                f"values within {_PX4_DEAD_BAND} of its defaults"
                + (", in some versions." if what == "OFF" and "ACC" not in name else ".")
            )

    gyro_bias, accel_bias = np.hsplit(errors.bias, 2)
    for triad, thermal, static, device, known, bias in (
        ("gyro", "TC_G", "CAL_GYRO", options.gyro_id or logged[0], errors.has_gyro, gyro_bias),
        ("accel", "TC_A", "CAL_ACC", options.accel_id or logged[1], errors.has_accel, accel_bias),
    ):
        if errors.range:
            values[f"{thermal}_ENABLE"] = 1
            name = claim(thermal, triad, device)
            temperatures = [*errors.range, errors.reference]
            values |= _named((f"{name}_{x}" for x in ("TMIN", "TMAX", "TREF")), temperatures)
            for (power, axis), x in np.ndenumerate(bias):
                values[f"{name}_X{power}_{axis}"] = float(x) if power or known else 0.0
        if known:
            name = claim(static, triad, device)
            vector(name, "OFF", np.zeros(3) if errors.range else bias[0])
            if triad == "accel":
                vector(name, "SCALE", 1 / errors.accel_gain)
            if not errors.range and (thermal in slots or static not in slots):
                values[f"{thermal}{slots.get(thermal, instance)}_ID"] = 0
    if errors.compass:
        offset, scale = errors.compass
        name = claim("CAL_MAG", "mag", options.mag_id or errors.autopilot.mag_id, 0)
        if "CAL_MAG" not in slots:
            errors.notes.append(
                "The compass is written as CAL_MAG0. If `param show CAL_MAG*_ID` lists it under "
                "another number, or another compass under 0, renumber those lines first."
            )
        vector(name, "OFF", offset / GAUSS)
        vector(name, "SCALE", scale.diagonal())
        vector(name, "ODIAG", scale[ap.OFF_DIAGONAL])
    errors.notes += [
        f"PX4 applies nothing unless the device's ID is in {' and '.join(names)}. "
        f"`listener sensor_{option}` shows it: give it as --{option}-id."
        for option, names in unnamed.items()
    ]
    lines = (
        f"1\t1\t{name}\t{x}\t{_INT32}\n"
        if isinstance(x, int)
        else f"1\t1\t{name}\t{x:.9g}\t{_REAL32}\n"
        for name, x in values.items()
    )
    header = "# Vehicle-Id Component-Id Name Value Type\n"
    return Export((header + "".join(lines)).encode(), errors.notes)


def ardupilot(calibration: Calibration, options: ExportOptions) -> Export:
    """Its cubic has no constant term, so the offsets are the bias at one stated temperature."""
    errors = _BoardErrors(calibration, ap.REFERENCE_TEMPERATURE)
    names, offsets = ap.Names(_instance(calibration, options)), errors.bias[0]
    values = {names.thermal("ENABLE"): float(errors.range is not None)}
    if errors.range:
        values |= _named(map(names.thermal, ("TMIN", "TMAX")), errors.range)
        for row, coefficients in zip(names.cubic, errors.bias[1:], strict=True):
            values |= _named(row, ap.COEFFICIENT_SCALE * coefficients)
        temperature = float(np.clip(errors.reference, *errors.range))
        offsets = polynomial.polyval(temperature - errors.reference, errors.bias)
    for triad, known, offset in (
        ("GYR", errors.has_gyro, offsets[:3]),
        ("ACC", errors.has_accel, offsets[3:]),
    ):
        if known:
            values |= _named(names.vector(triad, "OFFS"), offset)
            if errors.range:
                values[names.temperature(triad)] = temperature
    if errors.has_accel:
        values |= _named(names.vector("ACC", "SCAL"), 1 / errors.accel_gain)
        fitted = names.instance == _instance(calibration, ExportOptions())
        if device := options.accel_id or (fitted and _logged_ids(calibration, dataflash=True)[1]):
            values[names.device("ACC")] = device
    if errors.compass:
        offset, scale = errors.compass
        values |= _named(ap.xyz("COMPASS_OFS"), -offset / ap.MILLIGAUSS)
        values |= _named(ap.xyz("COMPASS_DIA"), scale.diagonal())
        values |= _named(ap.xyz("COMPASS_ODI"), scale[ap.OFF_DIAGONAL])
        values["COMPASS_SCALE"] = 1
    if errors.range:
        errors.notes.append(
            "Load it with MAVProxy's `param forceload`. Other loaders skip the thermal terms, "
            f"which are hidden until {names.thermal('ENABLE')} is 1: with those, load it, "
            "reboot, and load it again."
        )
    if errors.has_accel or errors.compass:
        errors.notes.append(
            "A board that was never calibrated fails its pre-arm check until the ID of each sensor "
            f"is saved, as {names.device('ACC')} or COMPASS_DEV_ID. Once each has its offsets, "
            "MAVProxy's `forcecal both` saves them."
        )
    lines = (f"{name},{np.format_float_positional(x, 9, trim='-')}\n" for name, x in values.items())
    return Export("".join(lines).encode(), errors.notes)
