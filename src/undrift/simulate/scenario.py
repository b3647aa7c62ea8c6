"""What to simulate, in SI. In a file every quantity has a unit, which `undrift.io` converts."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from undrift.core.arrays import Checked
from undrift.core.recording.camera import MOST_FEATURES

MOST_SAMPLES = 20_000_000
LONGEST_MOTION = 86_400  # s


def _in_si(value: Any, unit: str, info: ValidationInfo) -> Any:
    """A reader passes `to_si` as context. From Python, values are SI already."""
    return info.context["to_si"](value, unit) if info.context else value


def _measured_in(unit: str) -> BeforeValidator:
    return BeforeValidator(lambda value, info: _in_si(value, unit, info))


_Small = Annotated[float, Field(ge=-1e3, le=1e3)]
Seconds = Annotated[float, _measured_in("s"), Field(ge=0, le=1e7)]
Angle = Annotated[float, _measured_in("rad"), Field(ge=-1e6, le=1e6)]
Rate = Annotated[float, _measured_in("rad/s"), Field(ge=-100, le=100)]
Length = Annotated[float, _measured_in("m"), Field(ge=-1e5, le=1e5)]
Speed = Annotated[float, _measured_in("m/s"), Field(gt=0, le=100)]
Force = Annotated[float, _measured_in("m/s2"), Field(ge=0, le=1000)]
Ratio = Annotated[float, _measured_in("1"), Field(ge=0, le=0.5)]
Celsius = Annotated[float, _measured_in("C"), Field(gt=-100, lt=200)]
Flux = Annotated[float, _measured_in("uT"), Field(ge=-1e5, le=1e5)]
Drawn = Annotated[_Small, Field(ge=0)] | tuple[_Small, _Small, _Small]
"""One sigma, from which each axis is drawn; or the three axes' own values."""
Level = Annotated[_Small, Field(ge=0)]


class TriadErrors(Checked):
    """One triad's datasheet. Zero switches an error off."""

    SIGNAL: ClassVar[str]
    UNITS: ClassVar[dict[str, str]] = {
        "white_noise": "{}/sqrt(Hz)",
        "random_walk": "{}/sqrt(s)",
        "ramp": "{}/s",
        "thermal_bias": "{}/C",
        "rectification": "{}/(m/s2)2",
        "g_sensitivity": "{}/(m/s2)",
        "thermal_scale": "1/C",
        "bandwidth": "Hz",
        **dict.fromkeys(["scale", "nonlinearity", "asymmetry"], "1"),
        **dict.fromkeys(["non_orthogonality", "mounting"], "rad"),
        **dict.fromkeys(["markov_time", "thermal_lag"], "s"),
    }
    """Of the fields that are not in the signal's own unit."""

    bias: Drawn = 0
    turn_on: Level = 0
    white_noise: Level = 0
    bias_instability: Level = 0
    random_walk: Level = 0
    markov: Level = 0
    markov_time: float = Field(default=100, gt=0)
    ramp: Drawn = 0
    scale: Drawn = 0
    non_orthogonality: Drawn = 0
    mounting: Drawn = 0
    nonlinearity: Drawn = 0
    asymmetry: Drawn = 0
    thermal_bias: Drawn = 0
    thermal_scale: Drawn = 0
    thermal_lag: float = Field(default=0, ge=0)
    hysteresis: Drawn = 0
    rectification: Drawn = 0
    bandwidth: float = Field(default=0, ge=0)
    resolution: Level = 0
    carry: bool = False
    """Whether what rounding drops is carried into the next sample, as by a pulse counter."""
    range: float = Field(default=0, ge=0)

    @field_validator("*", mode="before")
    @classmethod
    def _convert(cls, value: Any, info: ValidationInfo) -> Any:
        if (name := str(info.field_name)) == "carry":
            return value
        return _in_si(value, cls.UNITS.get(name, "{}").format(cls.SIGNAL), info)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.nonlinearity and not self.range:
            raise ValueError("nonlinearity is a share of the range, so it needs one")
        for name in ("scale", "non_orthogonality", "mounting"):
            value = getattr(self, name)
            if max(map(abs, value)) > 0.3 if isinstance(value, tuple) else value > 0.1:
                raise ValueError(f"{name} is too large: 10% at most as a sigma, 30% as a value")
        return self


class GyroErrors(TriadErrors):
    SIGNAL = "rad/s"
    g_sensitivity: Level = 0


class AccelErrors(TriadErrors):
    SIGNAL = "m/s2"


class ClockErrors(Checked):
    jitter: Seconds = 0
    dropped: Ratio = 0


class Receiver(Checked):
    """GNSS, whose errors are twice as large vertically."""

    rate: Annotated[float, _measured_in("Hz"), Field(gt=0, le=100)] = 1
    sigma: Length = Field(default=1, gt=0)
    velocity_sigma: Speed = 0.2
    correlation_time: Seconds = 0
    """Of the position's error, which is white if this is zero."""


class Magnet(Checked):
    start: Seconds
    length: Seconds
    field: tuple[Flux, Flux, Flux]
    """What it adds: east, north and up; or in the IMU's axes, if it is `attached`."""
    attached: bool = False


class Compass(Checked):
    """A magnetometer, in µT."""

    rate: Annotated[float, _measured_in("Hz"), Field(gt=0, le=20_000)] = 50
    field: tuple[Flux, Flux, Flux] = (0, 20, -44)
    """The Earth's: east, north and up."""
    noise: Flux = Field(default=0.4, ge=0)
    hard_iron: Annotated[Drawn, _measured_in("uT")] = 15
    soft_iron: Ratio = Field(default=0.03, le=0.1)
    mounting: Annotated[Drawn, _measured_in("rad")] = 0.02
    magnets: tuple[Magnet, ...] = Field(default=(), max_length=1000)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not any(self.field):
            raise ValueError("field must not be zero")
        return self


class Tracking(Checked):
    """A camera's feature tracks."""

    rate: Annotated[float, _measured_in("Hz"), Field(ge=1, le=200)] = 20
    features: int = Field(default=100, ge=1, le=MOST_FEATURES)
    pixel_noise: float = Field(default=1, ge=0, le=100)
    outliers: Ratio = 0.03
    depth: tuple[Length, Length] = (2, 8)
    life: Seconds = Field(default=3, gt=0)
    """Of a track that stays in view, on average."""
    thin: tuple[tuple[Seconds, Seconds], ...] = Field(default=(), max_length=1000)
    """Starts and lengths of the times with only `thin_features`."""
    thin_features: int = Field(default=4, ge=1, le=MOST_FEATURES)
    blackouts: tuple[tuple[Seconds, Seconds], ...] = Field(default=(), max_length=1000)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 0.3 <= self.depth[0] <= self.depth[1]:
            raise ValueError("depth must be the nearest and the farthest, from 0.3 m")
        return self


class Still(Checked):
    kind: Literal["rest"]


class Poses(Checked):
    kind: Literal["six-faces", "by-hand"]
    poses: int = Field(default=24, ge=1, le=1000)
    """By hand."""
    dwell: Seconds = 6


class Step(Checked):
    """One of: lie still; turn through an angle; be remounted with another axis up."""

    rest: Seconds | None = None
    turn: Angle | None = None
    rate: Rate = 0.5
    up: Literal["x", "y", "z", "-x", "-y", "-z"] | None = None
    tilt: Angle = 0
    """With `up`: of the table's axis from the vertical. That axis of the sensor lies along it."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(x is not None for x in (self.rest, self.turn, self.up)) != 1 or self.rate < 1e-6:
            raise ValueError("a step has one of rest, turn and up, and a rate above zero")
        return self


class Table(Checked):
    kind: Literal["table"]
    steps: tuple[Step, ...] = Field(min_length=1, max_length=1000)
    repeat: int = Field(default=1, ge=1, le=100)
    lever_arm: Length = 0
    mounting: Angle = 0
    """One sigma of the fixture's error, drawn at each mounting."""
    encoder_resolution: Angle = 0


class Circle(Checked):
    kind: Literal["circle"]
    rate: Rate = 0.5
    radius: Length = 10


class Vehicle(Checked):
    kind: Literal["car", "multirotor"]
    speed: Speed = 5


class Tumble(Checked):
    kind: Literal["tumble"]


class Replay(Checked):
    kind: Literal["replay"]
    reference: str = Field(min_length=1, pattern=r"^[^\x00]*$")
    smoothing: Seconds = Field(default=0.2, ge=0.01)


Motion = Still | Poses | Table | Circle | Vehicle | Tumble | Replay


class Scenario(Checked):
    """A simulated sensor, its motion and its aids: a scenario file's keys, in SI."""

    motion: Motion = Field(default=Still(kind="rest"), discriminator="kind")
    rate: Annotated[float, _measured_in("Hz"), Field(ge=0.1, le=20_000)] = 100
    duration: Seconds | None = None
    """None for a script's or a replay's own length, and otherwise a minute."""
    vibration: Force = 0
    """RMS on each axis, whenever the sensor is moving."""
    temperature: tuple[tuple[Seconds, Celsius], ...] = Field(default=(), max_length=10_000)
    """The corners of a ramp. Without any, 25 °C, and no temperature is logged."""
    latitude: Angle | None = Field(default=None, ge=-1.5708, le=1.5708)
    """Gives local gravity and the Earth's rate. Without it, the Earth is flat and still."""
    height: Length = 0
    gravity: Force | None = Field(default=None, gt=9.6, lt=10)
    unit: int = Field(default=0, ge=0)
    """Which sensor off the production line: it seeds the errors that repeat."""
    gyro: GyroErrors = GyroErrors()
    accel: AccelErrors = AccelErrors()
    clock: ClockErrors = ClockErrors()
    magnetometer: Compass | None = None
    gnss: Receiver | None = None
    camera: Tracking | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        times = [t for t, _ in self.temperature]
        if times != sorted(set(times)):
            raise ValueError("temperature: its times must increase")
        return self
