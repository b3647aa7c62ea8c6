"""From the node's messages to the filter and back, with nothing of ROS in it."""

import math
from collections import Counter, deque
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from undrift.chain import pipeline
from undrift.chain.attitude import AttitudeFilter, AttitudeSample, World
from undrift.chain.monitors.screen import LARGEST
from undrift.chain.status import Status
from undrift.chain.tracker.process_noise import FORCE_NOISE
from undrift.core.algebra import Quaternion, Vector, exp, product
from undrift.core.arrays import Checked, Floats
from undrift.core.axes import AS_LOGGED
from undrift.core.compiled import kernel
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import Calibration
from undrift.core.model.tracker import TrackerModel
from undrift.io.logs.formats.ros import microtesla_per_unit
from undrift.workflows.apply import WARNINGS

SILENCE = 2.0  # s without a message, after which a topic is reported
QUEUE = 1000  # messages: a second's at the highest usual rate
_FURTHEST_AHEAD = 10**9  # ns: a field that is stamped later still is on another clock
_NO_FIELD = math.nan, math.nan, math.nan

_NOT_FINITE = "messages dropped as not finite"
_NO_FIELD_IN_IT = "magnetometer messages dropped as zero or not finite"
_OUT_OF_ORDER = "messages dropped, as their stamps did not increase (if none does, set constant_dt)"
_CLOCK_RESET = "jumps back of the clock, which the filter carried on through"
_RESTARTED = "jumps back of simulated time, at which the filter started afresh"


class Settings(Checked):
    """The node's parameters. All but the first are imu_filter_madgwick's, with its defaults."""

    calibration: str = ""
    use_mag: bool = True
    publish_tf: bool = True
    reverse_tf: bool = False
    fixed_frame: str = Field(default="odom", min_length=1)
    world_frame: Literal["enu", "ned", "nwu"] = "enu"
    constant_dt: float = Field(default=0.0, ge=0, le=1)
    remove_gravity_vector: bool = False
    publish_debug_topics: bool = False
    yaw_offset: float = 0.0
    declination: float = 0.0
    mag_bias_x: float = 0.0
    mag_bias_y: float = 0.0
    mag_bias_z: float = 0.0
    orientation_stddev: float = Field(default=0.0, ge=0, le=10)

    @property
    def rotation(self) -> Quaternion:
        """From the filter's world to that of the output."""
        world = World("ned" if self.world_frame == "ned" else "enu", self.declination)
        yaw = self.yaw_offset - math.pi / 2 * (self.world_frame == "nwu" and self.use_mag)
        return product(exp((0.0, 0.0, yaw)), world.rotation(self.use_mag))


class Output(NamedTuple):
    q_wb: Quaternion
    gyro: list[float]
    accel: list[float]
    attitude_variance: Vector
    """About the world's axes."""
    noise_variance: list[float]
    """Of the three rates, and the three forces."""


class Level(IntEnum):
    """As in diagnostic_msgs."""

    OK, WARN, ERROR = range(3)


class Report(NamedTuple):
    level: Level
    problems: list[str]
    """Since the last report."""
    values: dict[str, str]


@kernel
def _sense_field(states: Any, parameters: Any, mag: Floats) -> None:
    pipeline.sense_field(states[0], parameters[0], mag)


class _LiveFilter(AttitudeFilter):
    """For a magnetometer whose readings come in messages of their own."""

    @property
    def needs_temperature(self) -> bool:
        return self._needs_temperature

    def sense_field(self, mag: ArrayLike) -> None:
        """As if it had come with the last sample."""
        _sense_field(self._state.array, self._parameters.array, np.array(mag, float))


class Relay:
    def __init__(
        self, settings: Settings, calibration: Calibration | None, simulated: bool = False
    ) -> None:
        """If time is `simulated`, a jump back is a new run. On a robot it is only the clock."""
        self._settings, self._simulated, self._rotation = settings, simulated, settings.rotation
        self._filter = _LiveFilter(calibration)
        self._axes = calibration.axes if calibration else AS_LOGGED
        self._mag_bias = np.array([settings.mag_bias_x, settings.mag_bias_y, settings.mag_bias_z])
        if calibration and calibration.model.magnetometer and self._mag_bias.any():
            raise UndriftError("the calibration holds the hard iron already. Unset mag_bias_*.")
        self.noise = calibration.model.noise if calibration else None
        usual = np.repeat([TrackerModel().gyro_noise, FORCE_NOISE], 3)
        self._densities = (self.noise.density if self.noise else usual).tolist()
        self._step_s = settings.constant_dt or 1 / ((calibration and calibration.rate_hz) or 100)
        self.topics = ["imu/data_raw", *["imu/mag"] * settings.use_mag]
        self.topics += ["imu/temperature"] * self._filter.needs_temperature

        self._temp, self._microtesla = math.nan, 0.0
        self._counts, self._reported = Counter[str](), Counter[str]()
        self._silent_s = dict.fromkeys(self.topics, 0.0)
        # Loading the compiled loops now keeps that delay from the first sample.
        self._filter.step(0.0, (0.0, 0.0, 0.0), (0.0, 0.0, 1.0), 0.0, _NO_FIELD)
        self._filter.sense_field(_NO_FIELD)
        self._restart()

    def _restart(self) -> None:
        self._filter.reset()
        self._fields: deque[tuple[int, Any]] = deque(maxlen=QUEUE)
        self._epoch_ns: int | None = None
        self._last_ns: int | None = None
        self._last: AttitudeSample | None = None
        self._refused = False

    @property
    def holds_a_field(self) -> bool:
        """For a sample that is yet to come."""
        return bool(self._fields)

    def temperature(self, celsius: float) -> None:
        if math.isfinite(celsius):
            self._counts["imu/temperature"] += 1
            self._temp = celsius

    def field(self, stamp_ns: int, reading: Vector) -> None:
        """It belongs to the first sample that is stamped no earlier, which may be yet to come."""
        self._counts["imu/mag"] += 1
        if not all(abs(x) < LARGEST for x in reading) or not any(reading):
            self._counts[_NO_FIELD_IN_IT] += 1
            return
        field = reading - self._mag_bias
        self._microtesla = self._microtesla or microtesla_per_unit(field[None])
        mag = self._in_body("mag", self._microtesla * field)
        if self._last_ns is None or 0 < stamp_ns - self._last_ns < _FURTHEST_AHEAD:
            self._fields.append((stamp_ns, mag))
        else:
            self._filter.sense_field(mag)

    def sample(self, stamp_ns: int, gyro: Vector, accel: Vector) -> Output | None:
        """None for one that is dropped."""
        self._counts["imu/data_raw"] += 1
        if not all(abs(x) < LARGEST for x in (*gyro, *accel)):
            self._counts[_NOT_FINITE] += 1
            return None
        try:
            found = self._step(stamp_ns, gyro, accel)
        except UndriftError:
            self._counts[_OUT_OF_ORDER] += 1
            self._refused = True
            return None
        step_s = 0.0 if self._last_ns is None else (stamp_ns - self._last_ns) / 1e9
        if self._refused and step_s < 0:
            self._counts[_RESTARTED if self._simulated else _CLOCK_RESET] += 1
            if self._simulated:
                self._restart()
                found = self._step(stamp_ns, gyro, accel)
        elif step_s > 0 and not self._settings.constant_dt:
            self._step_s += 0.1 * (min(step_s, 2 * self._step_s) - self._step_s)
        self._last_ns, self._last, self._refused = stamp_ns, found, False
        self._counts.update(text for bit, text in WARNINGS.items() if bit in found.status)
        return self._output(found)

    def _in_body(self, sensor: str, logged: Any) -> Any:
        return self._axes.in_body(sensor, np.array([logged]))[0]

    def _step(self, stamp_ns: int, gyro: Vector, accel: Vector) -> AttitudeSample:
        self._epoch_ns = stamp_ns if self._epoch_ns is None else self._epoch_ns
        t = self._settings.constant_dt * self._counts["imu/data_raw"]
        mag = _NO_FIELD if self._settings.use_mag else None
        while self._fields and not 0 < self._fields[0][0] - stamp_ns < _FURTHEST_AHEAD:
            mag = self._fields.popleft()[1]
        rate, force = self._in_body("gyro", gyro), self._in_body("accel", accel)
        return self._filter.step(
            t or (stamp_ns - self._epoch_ns) / 1e9, rate, force, self._temp, mag
        )

    def _output(self, found: AttitudeSample) -> Output:
        settings, tilt = self._settings, found.tilt_sigma**2 / 2
        fixed = settings.orientation_stddev**2
        return Output(
            product(self._rotation, tuple(found.q_wb.tolist())),
            found.gyro.tolist(),
            (found.body_acceleration if settings.remove_gravity_vector else found.accel).tolist(),
            (fixed, fixed, fixed) if fixed else (tilt, tilt, found.heading_sigma**2),
            [x * x / self._step_s for x in self._densities],
        )

    def report(self, elapsed_s: float) -> Report:
        """Of the time since the last one."""
        news, self._reported = self._counts - self._reported, self._counts.copy()
        for topic in self.topics:
            self._silent_s[topic] = 0.0 if news[topic] else self._silent_s[topic] + elapsed_s
        silent = [topic for topic in self.topics if self._silent_s[topic] >= SILENCE]
        problems = [f"nothing comes on {topic}" for topic in silent]
        problems += [text for text in news if text not in self.topics]
        values = {text: str(count) for text, count in self._counts.items()}
        values |= {"rate (Hz)": f"{news['imu/data_raw'] / elapsed_s:.1f}"}
        values["calibration"] = self._filter.health
        if last := self._last:
            problems += ["the attitude is converging"] * (Status.UNSETTLED in last.status)
            values |= {
                "status": last.status.name or "",
                "gyro bias (rad/s)": " ".join(f"{x:.6f}" for x in self._filter.gyro_bias),
                "tilt sigma (rad)": f"{last.tilt_sigma:.5f}",
                "heading sigma (rad)": f"{last.heading_sigma:.5f}",
            }
        all_dropped = 0 < news["imu/data_raw"] == news[_NOT_FINITE] + news[_OUT_OF_ORDER]
        failed = "imu/data_raw" in silent or all_dropped or self._filter.health == "stale"
        return Report(Level.ERROR if failed else Level(bool(problems)), problems, values)
