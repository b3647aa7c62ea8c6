"""What stays the same through a filter's run."""

from typing import NamedTuple

from undrift.core.algebra import Vector
from undrift.core.earth import Place
from undrift.navigation.filter.tuning import Tuning


class Setup(NamedTuple):
    earth_rate: Vector
    place: Place
    gravity: float
    unscented: bool
    adaptive: bool
    """Whether the noise follows the innovations."""
    splits: bool
    """Whether an unknown heading is split into hypotheses."""
    knows_speed: bool
    """Whether its own speed can tell rest from smooth cruising."""
    tuning: Tuning
