"""The filter's tuning, in one place. It was chosen on training drives and flights."""

from typing import NamedTuple


class Tuning(NamedTuple):
    smoothing_s: float = 0.05
    """Of the samples that lever arms and latency are applied with, to keep vibration out."""
    force_products_s: float = 0.5
    heading_products_s: float = 5.0
    tilt_products_s: float = 12.0
    """How long errors of the second order are taken to last. Those of heading and force last
    until the next fix, of heading alone through a manoeuvre, and of tilt until a turn."""
    mounting_walk: float = 1e-4
    """rad/√s: load and road move the vehicle's axes."""
    learned_offset: float = 0.7
    """The part of a learned velocity's error that lasts, in its sigmas..."""
    learned_offset_s: float = 30.0
    """...and for how long."""

    process_gain: float = 0.12
    """What a second of correlation between innovations adds to the log of the process noise."""
    tolerated_correlation: float = 0.25
    measurement_gain: float = 0.05
    """What their uncorrelated excess adds to the log of an anchor's own noise."""
    outlier: float = 3.0
    """The mean square, in sigmas, beyond which a measurement's weight falls."""

    jump_ratio: float = 8.0
    """A fix has jumped if its residual's change, squared, is this many times the usual."""
    jump_lasts_s: float = 0.2
    """How long such an error lasts, so that faster fixes each count for less..."""
    jump_s: float = 2.0
    """...and the time constant with which that variance fades."""

    jump_blames_s: float = 5.0
    """For so long afterwards, innovations that are alike are no fault of the IMU's."""

    misfit_gain: float = 0.1
    """Of the running mean square of an aid that may stop being true: ten readings, or 2 s."""
    suspend_at: float = 4.0
    resume_at: float = 1.5
    """The values of that at which it is suspended, and resumed."""
    rolling_proof_s: float = 2.5
    """For this long at `ROLLING_SPEED`, or longer if slower, the motion must look wheeled."""
    slip_speed: float = 5.0
    """m/s: above it, side slip is an angle, and grows with the speed."""
    slip_angle: float = 0.1
    """rad: the most that counts as that."""


TUNING = Tuning()
