"""What stays the same through a filter's run. Its noise was chosen on training recordings."""

from typing import NamedTuple

from undrift.core.algebra import Vector
from undrift.core.earth import Place


class Tuning(NamedTuple):
    epoch_s: float = 0.1
    """Between the covariance's steps, at most."""
    smoothing_s: float = 0.05
    """Of the samples that lever arms and latency are applied with, to keep vibration out."""
    force_products_s: float = 0.5
    heading_products_s: float = 5.0
    tilt_products_s: float = 12.0
    """How long errors of the second order are taken to last. Those of heading and force last
    until the next fix, of heading alone through a manoeuvre, and of tilt until a turn."""
    longest_step_s: float = 1.0
    """For which the readings at a gap's ends are trusted. The filter coasts through the rest..."""
    coasting_acceleration: float = 1.0
    coasting_turn_rate: float = 0.2
    coasting_tilt: float = 0.15
    """...with these sigmas, in m/s², rad/s and rad."""
    mounting_walk: float = 1e-4
    """rad/√s: load and road move the vehicle's axes."""
    slip_speed: float = 5.0
    """m/s: above it, side slip is an angle, and grows with the speed."""
    learned_offset: float = 0.7
    """The part of a learned velocity's error that lasts, in its sigmas..."""
    learned_offset_s: float = 30.0
    """...and for how long."""
    fix_error_s: float = 40.0
    """For how long a fix's error lasts, until the innovations show otherwise."""
    satellite_error_s: float = 1000.0
    """The same of the errors in a satellite's orbit and clock, and of the atmosphere's."""
    clock_walk: tuple[float, float, float] = (0.3, 0.2, 0.02)
    """m, m/s and m/s² per √s: of a receiver's clock, its drift, and that one's rate."""


TUNING = Tuning()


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
