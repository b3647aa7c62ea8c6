"""What `evaluate` finds. Angles are in degrees here, as their names say; the rest is SI."""

from pydantic import Field

from undrift.core.arrays import TRIADS, Checked, Matrix, Triad, Vector, Vector3
from undrift.core.model.calibration import STAGES
from undrift.core.result import Result

LABELS = {"raw": "raw", "classical": "classical", "rest": "+rest", "network": "+network"}
"""The columns of an evaluation. Each includes the stages before it."""


class Residual(Checked):
    """One triad's errors against the evidence, each averaged over a window, in body axes."""

    mean: Vector3
    spread: Vector3
    t: Vector = Field(exclude=True)
    values: Matrix = Field(exclude=True)


class StageScore(Checked):
    """The first four need a reference."""

    attitude_rmse_deg: float | None = None
    attitude_1s_deg: float | None = None
    velocity_1s_mps: float | None = None
    position_1s_m: float | None = None
    gravity_mps2: float | None = None
    """The RMS over rests of the error in gravity's norm."""
    closure_deg: float | None = None
    """The RMS over turns between rests of the error in tilt."""
    gyro: Residual | None
    accel: Residual | None
    """None where the true motion is never known."""
    attitude_trace: Matrix | None = Field(default=None, exclude=True)
    """(n, 2) seconds and degrees."""


class AttitudeScore(Checked):
    """Of `attitude`, which is aided by gravity and any magnetometer."""

    inclination_rmse_deg: float
    heading_rmse_deg: float
    """Since the first pose: the reference's world may face any way."""
    within_two_sigma: float
    """The share of inclination errors that the stated sigma covers."""
    trace: Matrix = Field(exclude=True)
    """(n, 5) seconds; then in degrees, the error and sigma of inclination, and of heading."""


class TiltScore(Checked):
    """The RMS inclination error of `attitude`, with no calibration and with it."""

    uncalibrated_deg: float
    calibrated_deg: float
    measured: bool
    """Against a reference. If not, it is estimated from a pass in reverse."""
    trace: Matrix | None = Field(default=None, exclude=True)
    """(n, 3) seconds, and both errors in degrees."""


class RecordingScore(Checked):
    name: str
    used_in_training: bool
    """Whether any of its samples were."""
    duration_s: float
    window_s: float
    notes: tuple[str, ...]
    stages: dict[str, StageScore]
    attitude: AttitudeScore | None = None
    tilt: TiltScore | None = None
    """None for a gyro alone, and for a log that never moves."""
    shipped: tuple[str, ...] = Field(default=STAGES, exclude=True)
    """The stages that the calibration has. Each other one repeats the score before it."""
    temperature: Matrix | None = Field(default=None, exclude=True)
    """(n, 2) seconds and °C."""

    @property
    def triads(self) -> list[Triad]:
        """Those with residuals. An absent accelerometer's are zero."""
        if (accel := self.stages["raw"].accel) is None:
            return []
        return list(TRIADS) if accel.values.any() else ["gyro"]

    @property
    def shown(self) -> dict[str, StageScore]:
        return {stage: self.stages[stage] for stage in ("raw", *self.shipped)}


class Evaluation(Result, Checked):
    """Each recording's scores, stage by stage, and their means over those that `fit` never saw."""

    recordings: tuple[RecordingScore, ...]
    held_out_attitude_rmse_deg: dict[str, float] | None
    """By stage: the mean over the recordings that have a reference and were not trained on."""
    held_out_inclination_rmse_deg: float | None = None
    held_out_heading_rmse_deg: float | None = None
    held_out_tilt: TiltScore | None = None
