"""How far an estimated attitude is from a reference on the same clock."""

from dataclasses import dataclass

import numpy as np

from undrift.core.arrays import Floats, Ints
from undrift.core.recording.logs import GAP_STEPS, Trajectory
from undrift.core.rotations import compose, unit
from undrift.core.series import nearest


@dataclass(frozen=True, eq=False)
class AttitudeErrors:
    """In radians, at each of the reference's poses that lies between two samples."""

    t: Floats
    sample: Ints
    """The nearest."""
    inclination: Floats
    """The angle between the two up directions, in the body."""
    heading: Floats
    """Signed, about the vertical."""
    total: Floats

    @property
    def heading_drift(self) -> Floats:
        """Since the first pose, for when the two worlds need not face the same way."""
        return (self.heading - self.heading[:1] + np.pi) % (2 * np.pi) - np.pi


def attitude_errors(t: Floats, q_wb: Floats, reference: Trajectory) -> AttitudeErrors:
    after = np.clip(np.searchsorted(t, reference.t), 1, len(t) - 1)
    step = t[after] - t[after - 1]
    share = (reference.t - t[after - 1]) / step
    keep = (np.abs(share - 0.5) <= 0.5 + 1e-6) & (step <= GAP_STEPS * np.median(step))
    a, b, share = q_wb[after[keep] - 1], q_wb[after[keep]], share[keep, None]
    sign = np.sign(np.sum(a * b, axis=1, keepdims=True))
    q, truth = unit(a + share * (sign * b - a)), unit(reference.q_wb[keep])
    w, _, _, z = compose(q, truth, invert=True).T  # the error, in the world
    return AttitudeErrors(
        t=reference.t[keep],
        sample=nearest(t, reference.t[keep]),
        inclination=2 * np.arccos(np.minimum(np.hypot(w, z), 1)),
        heading=2 * np.arctan2(z * np.copysign(1, w), np.abs(w)),
        total=2 * np.arccos(np.minimum(np.abs(w), 1)),
    )
