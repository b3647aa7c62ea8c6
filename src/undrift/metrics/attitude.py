"""How far an estimated attitude is from a reference on the same clock."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from undrift.core.arrays import Floats, Ints, norms, usual_step
from undrift.core.logs import GAP_STEPS, Trajectory
from undrift.core.rotations import compose
from undrift.core.series import chunks, following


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
    longest, n = GAP_STEPS * usual_step(t), 0
    sample, errors = np.empty(len(reference.t), np.int64), np.empty((4, len(reference.t)))
    for k in chunks(len(reference.t)):
        nearest, *found = _errors(t, q_wb, reference.t[k], reference.q_wb[k], longest)
        kept, n = slice(n, n + len(nearest)), n + len(nearest)
        sample[kept], errors[:, kept] = nearest, found
    return AttitudeErrors(errors[0, :n], sample[:n], *errors[1:, :n])


def _errors(t: Floats, q_wb: Floats, at: Floats, true: Floats, longest: float) -> tuple[Any, ...]:
    after = following(t, at)
    step = t[after] - t[after - 1]
    share = (at - t[after - 1]) / step
    keep = (np.abs(share - 0.5) <= 0.5 + 1e-6) & (step <= longest)
    after, share = after[keep], share[keep]
    a, b = q_wb.take(after - 1, axis=0), q_wb.take(after, axis=0)
    b *= (share * np.sign(np.einsum("ni,ni->n", a, b)))[:, None]
    a *= (1 - share)[:, None]
    a += b
    error = compose(a, true.compress(keep, axis=0), invert=True)  # in the world
    w, z = error[:, ::3].T / norms(error)
    return (
        after - (share < 0.5),
        at[keep],
        2 * np.arccos(np.minimum(np.hypot(w, z), 1)),
        2 * np.arctan2(z * np.copysign(1, w), np.abs(w)),
        2 * np.arccos(np.minimum(np.abs(w), 1)),
    )
