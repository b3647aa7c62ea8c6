"""What a production line's units have in common, and which of them stand out or fail. All is SI."""

from dataclasses import dataclass
from typing import Literal

from undrift.core.model.calibration import Estimate

Limits = dict[str, tuple[float, float]]
"""The least and the most, by a parameter's name, such as `gyro bias x`."""


@dataclass(frozen=True, eq=False)
class Unit:
    name: str
    verdict: Literal["pass", "fail", "error"]
    reasons: tuple[str, ...]
    outlying: tuple[str, ...]
    """The parameters in which it is far from the other units."""
    parameters: dict[str, Estimate]
    """Those that its recordings revealed."""


@dataclass(frozen=True)
class Spread:
    parameter: str
    unit: str
    units: int
    mean: float
    deviation: float | None
    least: float
    median: float
    most: float


@dataclass(frozen=True, eq=False)
class Line:
    units: tuple[Unit, ...]
    spreads: tuple[Spread, ...]
    limits: Limits
    fitted: int
    """How many units this run had to fit."""
