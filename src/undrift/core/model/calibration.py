"""Everything that `fit` learns about one IMU: the content of a calibration file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, Self, get_args

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from undrift.core.arrays import TRIADS, Checked, Floats, Triad, Vector3
from undrift.core.axes import Axes
from undrift.core.errors import UndriftError
from undrift.core.model.network import TEMPERATURE, Network
from undrift.core.model.noise import NoiseTerms
from undrift.core.model.predictors import BiasPredictor, VelocityModel
from undrift.core.model.sensor import SensorModel
from undrift.core.model.tracker import TrackerModel
from undrift.core.model.trial import Trial
from undrift.core.result import Result
from undrift.core.units import LogFormat, remembered_axes

STAGES = ("classical", "rest", "network")
WITHOUT_REST = ("classical", "network")
"""For whatever tracks or measures the gyro's bias itself."""

Use = Literal["apply", "attitude", "aided", "dead reckoning"]
"""What networks are tried for. `apply` is also the `Corrector` and the firmware, and `aided` is
the filters and the VIO."""

Part = Literal["gyro", "accel", "velocity", "bias", "saturation"]
PART_NAMES: dict[Part, str] = {
    "gyro": "gyro network",
    "accel": "accelerometer network",
    "velocity": "motion network",
    "bias": "bias predictor",
    "saturation": "saturation network",
}
"""The first two are the triads of the residual network."""
PART_FIELDS: dict[Part, str] = {
    "gyro": "network",
    "accel": "network",
    "velocity": "velocity_model",
    "bias": "bias_predictor",
    "saturation": "saturation_network",
}

WINDOW = 10
"""Blocks in the window over which stillness is judged: a second, on all but slow logs."""

USUAL_DELAY = 0.003
"""Seconds: of a sensor's low-pass filter, where nothing has shown it."""

LARGEST_SHIFT = 0.002  # rad/s

SCALE_CHANGE = 5e-4
"""One sigma of a gyro's scale error between power-ups."""

REST_GATE = 4.0
"""A still reading more than this many sigmas from the expected bias is a slow rotation."""


class RestModel(Checked):
    """What the rest stage needs to know. Spreads are standard deviations of block means."""

    gyro_limit: PositiveFloat
    """rad/s: the largest spread, as a norm over the axes, that counts as still."""
    accel_limit: PositiveFloat
    """m/s²: the same for specific force."""
    noise: Vector3
    """rad/s: the gyro's spread at its stillest."""
    bias_spread: Vector3
    """rad/s: one sigma of the bias that the classical stage leaves, which is the prior."""
    bias_walk: Vector3
    """rad/s/√s: how fast that bias wanders."""
    enabled: bool = True
    """False if the stage lost its trial."""
    levelling: bool = False
    """Whether to go on tracking the bias in motion, from where gravity lies."""
    motion_shift: PositiveFloat = 0.3
    """How far levelling allows the bias in motion to be from that at rest, in `bias_spread`s."""
    motion_walk: PositiveFloat = 1.0
    """And how fast it may wander then, in `bias_walk`s."""
    gravity_limit: PositiveFloat | None = None
    """m/s²: how far the corrected force's norm may be from gravity at rest, in good health."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if min(*self.noise, *self.bias_spread, *self.bias_walk) <= 0:
            raise ValueError("noise, bias_spread and bias_walk must be positive")
        return self

    @property
    def shift(self) -> Floats:
        """rad/s: one sigma of the bias's change as motion starts. A wide prior is ignorance of
        the bias, and does not make it move further."""
        return np.minimum(self.motion_shift * self.bias_spread, LARGEST_SHIFT)


class Estimate(Checked):
    """One classical parameter, as a departure from a perfect sensor."""

    group: str
    axis: str
    unit: str
    value: float
    sigma: float | None
    """One standard deviation; None where the parameter was unobservable and left at zero."""


def narrowed_tracker(
    estimates: Sequence[Estimate], tuning: TrackerModel | None = None
) -> TrackerModel:
    """With its priors set to what these estimates leave. Only the spread of the gyro's scales
    changes in a `tuning` that is given."""
    prior = TrackerModel()
    scale, bias = prior.scale_spread.max(), prior.accel_bias_spread
    sigmas = {(e.group, e.axis): e.sigma or np.inf for e in estimates}

    def left(group: str, least: float, usual: float) -> Floats:
        # A large error on one axis makes large ones likely on those that the data did not show.
        rms = np.sqrt(sum(e.value**2 for e in estimates if e.group == group) / 3)
        return np.clip([sigmas.get((group, a), np.inf) for a in "xyz"], least, max(usual, rms))

    scales, skews = (left(f"gyro {x}", SCALE_CHANGE, scale) for x in ("scale", "non-orthogonality"))
    # Half of the noise is for timing and nonlinearity, which no matrix removes.
    share = np.clip(max(*scales, *skews) / scale, 1 / 2, 1)
    own = prior.but(
        scale_noise=share * prior.scale_noise,
        accel_bias_spread=left("accel bias", bias, bias).max(),
    )
    return (tuning or own).but(scale_spread=scales)


class Score(Checked):
    """One triad's RMS error on data left out of the fit, in rad/s or m/s², stage by stage."""

    raw: float
    classical: float
    rest: float
    network: float | None = None
    """With the network as trained, whether or not it was kept."""
    network_kept: bool = False

    @property
    def final(self) -> float:
        """After the stages that are kept."""
        return self.network if self.network_kept and self.network is not None else self.rest


class Curve(Checked):
    """One triad's error during training, as a share of the error with no network."""

    steps: tuple[int, ...]
    training: tuple[float, ...]
    held_out: tuple[float, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not len(self.steps) == len(self.training) == len(self.held_out):
            raise ValueError("steps, training and held_out must be equally long")
        return self


class Validation(Checked):
    """How the chain did on data that was left out."""

    split: Literal["recordings", "blocks"]
    folds: int
    scores: dict[Triad, Score]
    drift: dict[str, dict[str, float]] = Field(default_factory=dict)
    """The mean drift by `Trial.measure`, raw and after each stage that is kept."""
    piece_s: float | None = None
    """The mean length of the recordings or stretches over which attitude drifted."""
    failures: tuple[str, ...] = ()
    """Why each of the folds that are not counted could not be used."""
    blind: int = 0
    """The folds that lacked a term which only their held-out data reveals."""
    curves: dict[Triad, Curve] = Field(default_factory=dict)
    steps: int = 0
    """The training steps after which the held-out error was least."""
    gravity: tuple[float, float] | None = None
    """m/s²: the RMS error of gravity's norm over rests, raw and after the classical stage."""
    closure: tuple[float, float] | None = None
    """rad: likewise, of the tilt that the gyro carries from one rest into the next."""


class Mounting(Checked):
    """How the sensor sat on a table, in its corrected axes."""

    start_s: float
    axis: Vector3
    """The table's, as a unit vector."""
    tilt: float
    """rad: of the table's axis from the vertical."""
    lever_arm: Vector3
    """m: from the table's axis to the accelerometer."""
    lever_arm_sigma: float


class Source(Checked):
    """A recording that went into the fit."""

    name: str
    sha256: str
    """Of its samples, as little-endian float64 in SI."""
    sketch: tuple[int, ...] = Field(max_length=1024)
    """Hashes of a few short runs of samples, by which a part or a copy is recognised."""
    duration_s: float
    rest_s: float
    reference_s: float
    table_s: float = 0.0
    motion_s: float = 0.0
    turns: int = 0
    poses: tuple[Vector3, ...] = ()
    """Which way was up at rest, as distinct unit vectors."""
    mountings: tuple[Mounting, ...] = ()
    format: LogFormat | None
    notes: tuple[str, ...]


class Calibration(Result, Checked):
    """The three stages, and what is known about their quality."""

    model: SensorModel
    block_s: PositiveFloat
    """The rest stage and the network advance once in this many seconds."""
    rest: RestModel
    tracker: TrackerModel = TrackerModel()
    rate_hz: PositiveFloat | None = None
    gravity: PositiveFloat | None = None
    """Of the first recording that it was fitted to."""
    sees_earth: bool = False
    """Whether the gyro resolves the Earth's rate, which corrected samples then keep."""
    delay_s: float = Field(default=0.0, ge=-1, le=1)
    """How late the sensor reports: a sample stamped t shows the motion at `t - delay_s`."""
    estimates: tuple[Estimate, ...] = ()
    noise_terms: dict[Triad, NoiseTerms] | None = None
    """The intervals behind `model.noise`, where that was measured."""
    advice: tuple[str, ...] = ()
    """What to record next."""
    validation: Validation | None = None
    trials: tuple[Trial, ...] = ()
    sources: tuple[Source, ...] = ()
    seed: int = 0
    network: Network | None = None
    bias_predictor: BiasPredictor | None = None
    velocity_model: VelocityModel | None = None
    saturation_network: Network | None = None
    uses: dict[Part, tuple[Use, ...]] = Field(default_factory=dict)
    """The uses that each learned part won. One that is not listed serves them all."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(n != 3 for n in Counter(e.group for e in self.estimates).values()):
            raise ValueError("estimates must come in threes, one for each axis")
        if (n := self.saturation_network) and (n.thermal or n.inputs.high[0] <= 0):
            raise ValueError("the saturation network needs a positive range, and no temperature")
        return self

    def uses_of(self, part: Part) -> tuple[Use, ...]:
        if part in TRIADS:
            present = bool(self.network and self.network.bound[TRIADS[part]].any())
        else:
            present = getattr(self, PART_FIELDS[part]) is not None
        return self.uses.get(part, get_args(Use)) if present else ()

    def used_for(self, use: Use, learned: Iterable[str] | None = None) -> Self:
        """With only the learned parts that won this use, which then serve any.

        `learned` names those to keep of `bias` and `velocity`, whatever their verdicts.
        """
        parts = {part for part in get_args(Part) if use in self.uses_of(part)}
        predictors = {"bias": self.bias_predictor, "velocity": self.velocity_model}
        if learned is not None:
            if not (names := set(learned)) <= set(predictors):
                raise UndriftError("the learned parts are bias and velocity")
            if absent := [name for name in sorted(names) if not predictors[name]]:
                raise UndriftError(
                    f"no learned {absent[0]} to use. Give a calibration from "
                    "`fit --bias-predictor`."
                )
            parts = parts - set(predictors) | names
        network, triads = self.network, np.repeat([triad in parts for triad in TRIADS], 3)
        return self.but(
            network=network.but(bound=network.bound * triads) if network and triads.any() else None,
            bias_predictor=self.bias_predictor if "bias" in parts else None,
            velocity_model=self.velocity_model if "velocity" in parts else None,
            saturation_network=self.saturation_network if "saturation" in parts else None,
            uses=dict.fromkeys(sorted(parts), get_args(Use)),
        )

    @property
    def stages(self) -> tuple[str, ...]:
        """Those that change the samples."""
        resting = self.rest.enabled and not self.sees_earth
        learned = bool(self.network or self.saturation_network or (self.velocity_model and resting))
        return ("classical", *["rest"] * resting, *["network"] * learned)

    @property
    def temperatures(self) -> tuple[float, float] | None:
        """The range that it was fitted over, if it depends on temperature."""
        if thermal := self.model.thermal:
            return thermal.low, thermal.high
        if self.network and self.network.thermal:
            return self.network.inputs.low[TEMPERATURE], self.network.inputs.high[TEMPERATURE]
        return None

    @property
    def has_accel(self) -> bool:
        """False if it was fitted to logs of a gyro alone."""
        return not self.formats or any(f.units.accel_unit for f in self.formats)

    @property
    def axes(self) -> Axes:
        """From the sensor's logged axes to those that the model is in."""
        return remembered_axes(self.formats)

    @property
    def formats(self) -> list[LogFormat]:
        """How the training logs were read."""
        return [source.format for source in self.sources if source.format]


@lru_cache
def uncalibrated(block_s: float = 0.1) -> Calibration:
    """What a consumer-grade IMU is like, on a platform of which nothing is known."""
    return Calibration(
        model=SensorModel(),
        block_s=block_s,
        delay_s=USUAL_DELAY,
        rest=RestModel(
            gyro_limit=0.006,
            accel_limit=0.1,
            noise=np.full(3, 3e-4),
            bias_spread=np.full(3, 0.06),
            bias_walk=np.full(3, 3e-5),
            levelling=True,
            motion_shift=1.0,
            motion_walk=2.0,
            gravity_limit=2.0,
        ),
    )
