"""Which of a log's columns lie along the body's axes."""

from itertools import permutations, product
from typing import Any, Self

import numpy as np
from pydantic import field_validator

from undrift.core.arrays import Checked, Floats

IDENTITY = np.eye(3)
SENSORS = ("gyro", "accel", "mag")
SIGNED_PERMUTATIONS = np.array(
    sorted(
        (
            np.diag(signs) @ IDENTITY[list(order)]
            for order, signs in product(permutations(range(3)), product((1.0, -1.0), repeat=3))
        ),
        key=lambda axes: np.count_nonzero(axes - IDENTITY),
    )
)
"""Every order and sign, the fewest changes first."""
ROTATIONS = SIGNED_PERMUTATIONS[np.linalg.det(SIGNED_PERMUTATIONS) > 0]
"""Those that mirror nothing."""


def named(matrix: Floats) -> str:
    return ",".join("-" * int(row.sum() < 0) + "xyz"[np.abs(row).argmax()] for row in matrix)


class Axes(Checked):
    """Each is like `y,x,-z`: the body's x, y and z are the logged y, x, and z negated."""

    gyro_axes: str | None = None
    accel_axes: str | None = None
    mag_axes: str | None = None

    @field_validator("gyro_axes", "accel_axes", "mag_axes", mode="before")
    @classmethod
    def _each_once(cls, axes: Any) -> Any:
        if axes is None:
            return None
        text = ",".join(map(str, axes)) if isinstance(axes, list | tuple) else str(axes)
        items = [item.strip().removeprefix("+") for item in text.lower().split(",")]
        if sorted(item.removeprefix("-") for item in items) != ["x", "y", "z"]:
            raise ValueError("must name each of x, y and z once, as in y,x,-z")
        return ",".join(items)

    @property
    def stated(self) -> dict[str, str]:
        return {name: axes for name in Axes.model_fields if (axes := getattr(self, name))}

    @property
    def as_options(self) -> str:
        """Those that change anything, as they are typed."""
        changed = ((name, axes) for name, axes in self.stated.items() if axes != "x,y,z")
        return " ".join(f"--{name.replace('_', '-')} {axes}" for name, axes in changed)

    def without(self, other: "Axes") -> Self:
        """Only those that the other does not state."""
        return self.but(**dict.fromkeys(other.stated))

    def matrix(self, sensor: str) -> Floats:
        """From the logged axes to the body's."""
        items = (getattr(self, f"{sensor}_axes") or "x,y,z").split(",")
        return np.array([IDENTITY["xyz".index(x[-1])] * (-1 if "-" in x else 1) for x in items])

    def in_body(self, sensor: str, logged: Floats) -> Floats:
        """(n, 3) readings: the same array, if nothing changes."""
        if getattr(self, f"{sensor}_axes") in (None, "x,y,z"):
            return logged
        matrix = self.matrix(sensor)
        return logged.take(np.abs(matrix).argmax(axis=1), axis=1) * matrix.sum(axis=1)

    def option(self, sensor: str, change: Floats) -> str:
        """The one to type, for this change to readings that are in these axes already."""
        return f"--{sensor}-axes {named(change @ self.matrix(sensor))}"


AS_LOGGED = Axes()
