"""A camera on the IMU's body, and what it saw: images, or features tracked through them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from undrift.core.arrays import Checked, Floats, Ints, Matrix3, Vector3, freeze_series
from undrift.core.errors import UndriftError

MOST_FEATURES = 2000  # in one frame

_Pixels = Annotated[float, Field(gt=0, lt=1e6)]
_Side = Annotated[int, Field(ge=16, le=16384)]


class Camera(Checked):
    """A pinhole with a lens. Its z axis looks out, x to the right and y down."""

    R_bc: Matrix3
    p_bc: Vector3
    """m: where it is, in the IMU's axes."""
    intrinsics: tuple[_Pixels, _Pixels, _Pixels, _Pixels]
    """The focal lengths and the centre: fu, fv, cu, cv."""
    resolution: tuple[_Side, _Side]
    lens: Literal["radtan", "equidistant"] = "radtan"
    distortion: tuple[float, ...] = Field(default=(0, 0, 0, 0), min_length=4, max_length=5)
    time_offset: float = Field(default=0.0, gt=-4e9, lt=4e9)
    """Seconds to add to its stamps, to put them on the IMU's clock."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        R = self.R_bc
        if np.abs(R @ R.T - np.eye(3)).max() > 0.01 or np.linalg.det(R) < 0:
            raise ValueError("the camera-IMU transform does not hold a rotation")
        if np.linalg.norm(self.p_bc) > 10:
            raise ValueError("the camera is over 10 m from the IMU. Give the transform in metres.")
        if self.lens == "equidistant" and len(self.distortion) != 4:
            raise ValueError("an equidistant lens has four coefficients")
        return self

    @property
    def pixel(self) -> float:
        """Its size on the plane z = 1."""
        return 2 / (self.intrinsics[0] + self.intrinsics[1])


class Frame(NamedTuple):
    t: float
    ids: Ints
    xy: Floats
    """(n, 2) undistorted, on the plane z = 1."""


@dataclass(frozen=True, eq=False)
class Tracks:
    """A row for each observation of a feature."""

    t: Floats
    """(n,) seconds since `epoch_ns`, never decreasing."""
    ids: Ints
    xy: Floats
    """(n, 2) undistorted, on the plane z = 1; or, if `pixels`, as the image has them."""
    epoch_ns: int = 0
    pixels: bool = False

    def __post_init__(self) -> None:
        freeze_series(self, ids=(), xy=(2,))
        object.__setattr__(self, "ids", self.ids.astype(np.int64))
        if not len(t := self.t) or t[0] == t[-1] or np.diff(t).min() < 0:
            raise UndriftError("tracks need two frames or more, in order of time")
        if (most := np.diff(self._edges()).max()) > MOST_FEATURES:
            raise UndriftError(f"{most} features in a frame is over the limit of {MOST_FEATURES}")

    def _edges(self) -> Ints:
        return np.flatnonzero(np.diff(self.t, prepend=-np.inf, append=np.inf))

    def frames(self) -> Iterator[Frame]:
        for start, stop in pairwise(self._edges()):
            yield Frame(self.t[start], self.ids[start:stop], self.xy[start:stop])


@dataclass(frozen=True, eq=False)
class Images:
    t: Floats
    """(n,) seconds since `epoch_ns`, increasing."""
    paths: tuple[Path, ...]
    epoch_ns: int = 0
