"""What a drift budget finds."""

from pydantic import Field

from undrift.core.arrays import Checked, Matrix, Vector
from undrift.core.result import Result


class Drift(Checked):
    """RMS over the runs, at each of the budget's times."""

    attitude_deg: Vector
    velocity_mps: Vector
    position_m: Vector


class Budget(Result, Checked):
    """How unaided navigation drifts over the times `t`, in all and for each source of error."""

    runs: int
    t: Vector
    raw: Drift
    compensated: Drift
    """With the errors that repeat and are linear removed exactly: the best of classical fits."""
    sources: dict[str, Drift]
    """Each alone and uncompensated, the largest final position error first."""
    paths: dict[str, list[Matrix]] = Field(exclude=True)
    """The true positions, and those of a few raw and compensated runs."""
