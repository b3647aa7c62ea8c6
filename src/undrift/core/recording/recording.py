"""A log with whatever came with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np

from undrift.core.arrays import (
    Ints,
)
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import UndriftError
from undrift.core.logs import Fixes, ImuLog, Trajectory
from undrift.core.model.sensor import SensorModel
from undrift.core.recording.camera import Camera, Images, Tracks
from undrift.core.recording.labels import Encoder, Segment
from undrift.core.recording.ranges import Ranges
from undrift.core.recording.vehicle import Vehicle, WheelSpeed
from undrift.core.units import LogFormat, remembered_axes


@dataclass(frozen=True, eq=False)
class Recording:
    """One power-up of one IMU, with whatever came with it: the unit of every train/test split."""

    name: str
    imu: ImuLog
    reference: Trajectory | None = None
    gravity: float = STANDARD_GRAVITY
    """Local gravity in m/s²."""
    format: LogFormat | None = None
    """How the log's file was read, if it came from one."""
    notes: tuple[str, ...] = ()
    """Every repair and inference made on the way in."""
    latitude: float | None = None
    """Radians, where it is known."""
    segments: tuple[Segment, ...] = ()
    """Where there are none, rests and turns are found in the log."""
    encoder: Encoder | None = None
    table_rates: tuple[float, ...] = ()
    """rad/s: the steady rates that a table was commanded to turn at."""
    reference_imu: ImuLog | None = None
    """A better IMU on the same body, mounted in any way, on any clock."""
    gnss: Fixes | None = None
    pose: Trajectory | None = None
    """An aid to navigation, such as visual odometry."""
    wheel_speed: WheelSpeed | None = None
    camera: Camera | None = None
    tracks: Tracks | None = None
    images: Images | None = None
    vehicle: Vehicle = field(default_factory=Vehicle)
    onboard: SensorModel | None = None
    """The calibration that an autopilot had applied to the samples before it logged them."""
    partial_reference: Trajectory | None = None
    """One of positions or of attitudes alone. The classical stage is not fitted to it."""
    ranges: Ranges | None = None
    """A GNSS receiver's raw measurements, which a filter uses in place of `gnss`."""
    source_rows: Ints | None = None
    """As `rows`, where the reader dropped or moved any."""

    @property
    def rows(self) -> Ints:
        """(n,) each sample's place, from 0, among the rows of data that it was read from."""
        rows, n = self.source_rows, len(self.imu.t)
        return rows if rows is not None and len(rows) == n else np.arange(n)

    @property
    def fixes(self) -> Fixes | None:
        """Those that place it: the receiver's own, or else those that its ranges give."""
        if self.ranges and (self.gnss is None or self.gnss.local):
            return self.ranges.single_point
        return self.gnss

    def __post_init__(self) -> None:
        if not 9.6 < self.gravity < 10:
            raise UndriftError(f"gravity must be Earth's, in m/s², not {self.gravity}")
        for a, b in pairwise(sorted(self.segments, key=lambda s: s.start)):
            if b.start < a.stop - 1e-9:
                raise UndriftError(f"{a} overlaps {b}")

    def restored(self) -> Self:
        """With the sensor's own readings. An autopilot's offsets differ from boot to boot, and
        change when a calibration is loaded, so only these show the errors that repeat."""
        if not (self.onboard and self.format and self.format.autopilot):
            return self
        log, compass = self.imu, self.onboard.magnetometer
        log = log.with_samples(self.onboard.distorted(log.t, log.samples, log.temp))
        if compass and log.mag is not None:
            log = replace(log, mag=compass.distorted(log.mag))
        read_as = self.format.but(autopilot=self.format.autopilot.but(restored=True))
        return replace(self, imu=log, onboard=None, format=read_as)

    def as_in(self, formats: Sequence[LogFormat]) -> Self:
        """`restored` if the logs that a calibration was fitted to were, and in their axes."""
        if (own := self.format) and not (own.corrected or own.autopilot):
            lacking = remembered_axes(formats, own.columns).without(own.axes)
            if lacking.as_options:
                read_as = own.but(axes=own.axes.but(**lacking.stated))
                return replace(self, imu=self.imu.in_body(lacking), format=read_as)
        fitted_so = any(f.autopilot and f.autopilot.restored for f in formats)
        return self.restored() if fitted_so else self
