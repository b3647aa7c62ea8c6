"""Numbers, units, colours and tables as people read them."""

import math
from dataclasses import dataclass

from undrift.core.arrays import Triad

DEGREES = 180 / math.pi
GREY, GREEN, RED = "#8a8f98", "#00734f", "#d55e00"
ORANGE, SKY, BLUE = "#e69f00", "#56b4e9", "#0072b2"
SHOWN: dict[Triad, tuple[str, float, str]] = {
    "gyro": ("Gyro", DEGREES, "°/s"),
    "accel": ("Accelerometer", 1.0, "m/s²"),
}
"""Each triad's name, and the factor and unit in which people read it."""


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    prose: bool = False
    """Whether its cells are words, which wrap and start at the left."""


def figure(value: float | None) -> str:
    """Three significant digits."""
    if not value:
        return "-" if value is None else "0"
    return f"{value:#.3g}".rstrip(".") if abs(value) < 999 else f"{value:.0f}"


def shown_in(unit: str) -> tuple[float, str]:
    """The factor from a parameter's SI unit to the one in which people read it, and that one."""
    if unit.startswith("1"):
        return 100.0, "%" + unit[1:]
    return (DEGREES, unit.replace("rad", "°")) if unit.startswith("rad") else (1.0, unit)
