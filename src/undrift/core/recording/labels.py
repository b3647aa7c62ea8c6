"""What a user knows about a run on a bench: labelled segments, and a table's encoder."""

import math
import re
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self
from unicodedata import normalize

import numpy as np
from pydantic import Field, model_validator

from undrift.core.arrays import Checked, Floats, freeze_series
from undrift.core.errors import UndriftError

LABELS = "rest, a face such as 'x up' or '-z', 'turn 360', 'rate 25' or skip"

_NUMBER = r"[-+]?(\d{1,9}(?:\.\d+)?)"
_UP, _DOWN = r"\+([xyz])|([xyz]) ?(?:\+|up|p)", r"-([xyz])|([xyz]) ?(?:-|down|a)"
_TURN = rf"(?:[xyz] )?(?:turn|rot)(?: [xyz])?(?: {_NUMBER} ?(?:deg|°)?)?"
_RATE = rf"(?:[xyz] )?rate(?: [xyz])? {_NUMBER} ?(?:deg/s|°/s|dps)?"


class Meaning(NamedTuple):
    kind: Literal["rest", "turn", "rate", "skip"]
    amount: float = 0.0
    """Radians or rad/s. Only the size: the gyro shows the axis and the direction."""
    up: tuple[float, ...] | None = None
    """The direction in the body that points up."""


def meaning(label: str) -> Meaning | None:
    """None for a label that says nothing that undrift knows."""
    text = " ".join(
        normalize("NFKC", label).lower().replace("_", " ").replace(",", ".").split()
    ).rstrip(".")
    if text in ("rest", "static", "still"):
        return Meaning("rest")
    if text == "skip":
        return Meaning("skip")
    for sign, face in ((1.0, _UP), (-1.0, _DOWN)):
        if match := re.fullmatch(face, text):
            return Meaning("rest", up=tuple(sign * (a == (match[1] or match[2])) for a in "xyz"))
    if (match := re.fullmatch(_TURN, text)) and (degrees := float(match[1] or 360)):
        return Meaning("turn", math.radians(degrees))
    if match := re.fullmatch(_RATE, text):
        return Meaning("rate" if float(match[1]) else "rest", math.radians(float(match[1])))
    return None


class Segment(Checked):
    """What was done from `start` until `stop`, in seconds since the log's first sample."""

    start: float = Field(ge=0)
    stop: float
    label: str

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.stop <= self.start:
            raise ValueError("a segment must stop after it starts")
        if meaning(self.label) is None:
            raise ValueError(f"the label {self.label!r} is not one of: {LABELS}")
        return self

    @property
    def meaning(self) -> Meaning:
        return meaning(self.label) or Meaning("skip")

    def __str__(self) -> str:
        return f"the segment {self.label!r} from {self.start:.1f} to {self.stop:.1f} s"


@dataclass(frozen=True, eq=False)
class Encoder:
    """A table's angle, on any clock that counts seconds."""

    t: Floats
    angle: Floats
    """(n,) radians, unwrapped."""

    def __post_init__(self) -> None:
        freeze_series(self, angle=())
        if len(self.t) < 10 or np.diff(self.t).min() <= 0:
            raise UndriftError("an encoder needs ten readings or more, at increasing times")
