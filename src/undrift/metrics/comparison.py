"""What a comparison of two IMUs on one body finds."""

from undrift.core.arrays import Checked, Matrix3, Vector3


class Disagreement(Checked):
    """The RMS over time of the norm of their difference, averaged over each window."""

    gyro: float
    """rad/s."""
    accel: float
    """m/s²."""


class Comparison(Checked):
    names: tuple[str, str]
    delay_s: float
    """By which the second is late."""
    R_ab: Matrix3
    """Takes the second's axes to the first's."""
    lever_arm: Vector3
    """m: from the first to the second, in the first's axes."""
    window_s: float
    raw: Disagreement
    corrected: Disagreement | None
    """After each one's own calibration, where they were given."""
    matched: Disagreement
    """On each half of the run, after the matrix and bias that best match the two on the other
    half. No classical calibration of either can do much better."""
