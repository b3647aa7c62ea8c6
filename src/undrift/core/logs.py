"""What was recorded: IMU samples, poses and GNSS fixes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

import numpy as np

from undrift.core.arrays import (
    Floats,
    Ints,
    Mask,
    freeze_series,
    frozen,
    norms,
    step_range,
    usual_step,
    whole_nanoseconds,
)
from undrift.core.axes import Axes
from undrift.core.errors import UndriftError
from undrift.core.result import Result

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation


GAP_STEPS = 5.5
"""A time step this many times the usual one is a gap: nothing is integrated across it."""

Holds = Literal["poses", "attitudes", "positions", "level positions"]


class Inference(str):
    """A note that tells how something was decided, and not of a fault."""


class Timed(Protocol):
    @property
    def t(self) -> Floats: ...
    @property
    def epoch_ns(self) -> int: ...


def times_on(clock: Timed, series: Timed) -> Floats:
    """The times of a series, in seconds since another's epoch."""
    return series.t + (series.epoch_ns - clock.epoch_ns) / 1e9


def _freeze(series: Any, **widths: tuple[int, ...]) -> None:
    """For a series that needs two samples or more, at increasing times."""
    freeze_series(series, **widths)
    if (n := len(series.t)) < 2:
        raise UndriftError(f"too little data: {n} samples")
    if step_range(series.t)[0] <= 0:
        raise UndriftError(f"{type(series).__name__}.t must increase at every sample")


def _rows(series: Any, keep: Mask | Ints | slice, *names: str) -> dict[str, Any]:
    """These rows of `t` and of the named fields, as arrays that need no further copy."""
    fields = {name: getattr(series, name) for name in ("t", *names)}
    if isinstance(keep, slice):
        return {name: x[keep] for name, x in fields.items() if x is not None}
    rows = np.arange(len(series.t))[keep]
    return {name: frozen(x.take(rows, axis=0)) for name, x in fields.items() if x is not None}


@dataclass(frozen=True, eq=False, repr=False)
class ImuLog(Result):
    """Samples in the IMU's own axes."""

    t: Floats
    """(n,) seconds since `epoch_ns`, increasing."""
    gyro: Floats
    """(n, 3) rad/s."""
    accel: Floats
    """(n, 3) specific force in m/s²: an axis that points up at rest reads +g."""
    temp: Floats | None = None
    """(n,) °C."""
    epoch_ns: int = 0
    mag: Floats | None = None
    """(n, 3) the magnetometer, in µT where its unit is known. NaN where it has no new reading."""

    def __post_init__(self) -> None:
        _freeze(self, gyro=(3,), accel=(3,), temp=())
        if self.mag is not None:
            object.__setattr__(self, "mag", np.ascontiguousarray(self.mag, dtype=np.float64))
            if self.mag.shape != self.gyro.shape:
                raise UndriftError(f"ImuLog.mag must have shape {self.gyro.shape}")

    @cached_property
    def has_accel(self) -> bool:
        """False for a gyro alone, whose `accel` is all zeros."""
        return bool(self.accel[0].any() or self.accel.any())

    def require_accel(self) -> None:
        if not self.has_accel:
            raise UndriftError("this needs an accelerometer, and the log has only a gyro")

    @property
    def samples(self) -> Floats:
        """(n, 6) gyro, then accelerometer."""
        return np.hstack([self.gyro, self.accel])

    @property
    def channels(self) -> list[Floats]:
        """The six columns of `samples`, with no copy."""
        return [*self.gyro.T, *self.accel.T]

    @property
    def stamps(self) -> Ints:
        """(n,) whole nanoseconds on the log's own clock."""
        return whole_nanoseconds(self.epoch_ns, self.t)

    @cached_property
    def step(self) -> float:
        """The usual time between samples, in seconds."""
        return usual_step(self.t)

    @property
    def duration(self) -> float:
        return float(self.t[-1] - self.t[0])

    @cached_property
    def stretch(self) -> Ints:
        """(n,) how many gaps lie before each sample."""
        return np.cumsum(np.diff(self.t, prepend=self.t[0]) > GAP_STEPS * self.step)

    @property
    def dead_channel(self) -> str | None:
        """One that never changes while the other two of its triad show noise."""
        for triad, values in (("gyro", self.gyro), ("accelerometer", self.accel)):
            steps = np.diff(values[:100_000], axis=0)
            steady = np.array(
                [not (d.any() or np.ptp(x)) for d, x in zip(steps.T, values.T, strict=True)]
            )
            noisy = np.count_nonzero(steps[1:] * steps[:-1] < 0, axis=0) > max(30, len(steps) / 10)
            if steady.sum() == 1 and noisy.sum() == 2:
                return f"{triad} {'xyz'[steady.argmax()]}"
        return None

    def with_samples(self, samples: Floats) -> Self:
        return replace(self, gyro=samples[:, :3], accel=samples[:, 3:])

    def in_body(self, axes: Axes) -> Self:
        mag = None if self.mag is None else axes.in_body("mag", self.mag)
        gyro, accel = axes.in_body("gyro", self.gyro), axes.in_body("accel", self.accel)
        return replace(self, gyro=gyro, accel=accel, mag=mag)

    def between(self, start: float, stop: float) -> Self:
        """The samples with `start <= t < stop`."""
        keep = slice(*np.searchsorted(self.t, [start, stop]))
        return replace(self, **_rows(self, keep, "gyro", "accel", "temp", "mag"))


@dataclass(frozen=True, eq=False, repr=False)
class Trajectory(Result):
    """Poses of the IMU in a world whose z axis points up."""

    t: Floats
    """(n,) seconds since `epoch_ns`, increasing."""
    position: Floats
    """(n, 3) m."""
    q_wb: Floats
    """(n, 4) Hamilton quaternions, wxyz, that take body to world."""
    velocity: Floats | None = None
    """(n, 3) m/s in the world."""
    epoch_ns: int = 0
    holds: Holds = "poses"
    """What it lacks is zero, or the identity."""

    def __post_init__(self) -> None:
        _freeze(self, position=(3,), q_wb=(4,), velocity=(3,))
        if np.abs(norms(self.q_wb) - 1).max() > 0.05:
            raise UndriftError("Trajectory.q_wb must hold unit quaternions")

    @cached_property
    def R_wb(self) -> "Rotation":
        from scipy.spatial.transform import Rotation  # slow to import, and `apply` needs none

        return Rotation.from_quat(np.array(self.q_wb), scalar_first=True)

    @cached_property
    def gaps(self) -> Floats:
        """The length of each, in seconds."""
        steps = np.diff(self.t)
        return steps[steps > GAP_STEPS * np.median(steps)]

    def turned(self, R_vw: "Rotation") -> Self:
        """The same motion in another world frame."""
        matrix = R_vw.as_matrix()
        return replace(
            self,
            position=self.position @ matrix.T,
            q_wb=(R_vw * self.R_wb).as_quat(scalar_first=True),
            velocity=None if self.velocity is None else self.velocity @ matrix.T,
        )

    def between(self, start: float, stop: float) -> Self:
        """The poses with `start <= t < stop`."""
        return self.only(slice(*np.searchsorted(self.t, [start, stop])))

    def only(self, keep: Mask | Ints | slice) -> Self:
        return replace(self, **_rows(self, keep, "position", "q_wb", "velocity"))


@dataclass(frozen=True, eq=False)
class Fixes:
    """GNSS positions."""

    t: Floats
    """(n,) seconds since `epoch_ns`, increasing."""
    position: Floats
    """(n, 3) latitude and longitude in radians, and height in metres."""
    epoch_ns: int = 0
    covariance: Floats | None = None
    """(n, 3, 3) m², east-north-up; zero where it is not known."""
    velocity: Floats | None = None
    velocity_covariance: Floats | None = None
    local: bool = False
    """Whether positions are east, north and up in metres instead."""
    sea_level: float | None = None
    """Its height, where the file tells. Heights are above the WGS-84 ellipsoid, unless the file
    has only those above sea level, and then this is zero."""
    utc_ns: int | None = None
    """UTC at `t = 0`, where the file tells."""

    def __post_init__(self) -> None:
        _freeze(self, position=(3,), covariance=(3, 3), velocity=(3,), velocity_covariance=(3, 3))

    def only(self, keep: Mask) -> Self:
        names = "position", "covariance", "velocity", "velocity_covariance"
        return replace(self, **_rows(self, keep, *names))

    def utc_offset(self, added: float = 0.0) -> float:
        """Seconds from the log's clock to UTC, if `added` put these stamps on that clock. A clock
        that nothing is known of is taken for UTC."""
        return 0.0 if self.utc_ns is None else (self.utc_ns - self.epoch_ns) / 1e9 - added

    @cached_property
    def metres(self) -> Floats:
        """(n, 3) east, north and up, from the first fix unless they are `local`."""
        if self.local:
            return self.position
        from pymap3d import geodetic2enu

        return np.column_stack(geodetic2enu(*self.position.T, *self.position[0], deg=False))
