"""Numbers, units and tables as people read them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from undrift.core.arrays import Triad

DEGREES = 180 / math.pi


class Shown(NamedTuple):
    """A triad's name, and the factor from SI to the unit in which people read it."""

    name: str
    factor: float
    unit: str


SHOWN: dict[Triad, Shown] = {
    "gyro": Shown("Gyro", DEGREES, "°/s"),
    "accel": Shown("Accelerometer", 1.0, "m/s²"),
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    prose: bool = False
    """Whether its cells are words, which wrap and start at the left."""


def number(value: float | None) -> str:
    """Three significant digits."""
    if not value:
        return "-" if value is None else "0"
    return f"{value:#.3g}".rstrip(".") if abs(value) < 999 else f"{value:.0f}"


def shown_in(unit: str) -> tuple[float, str]:
    """The factor from a parameter's SI unit to the one in which people read it, and that one."""
    if unit.startswith("1"):
        return 100.0, "%" + unit[1:]
    return (DEGREES, unit.replace("rad", "°")) if unit.startswith("rad") else (1.0, unit)
