"""Where a filter begins, and how unsure it is of that."""

import numpy as np
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats
from undrift.core.recording.logs import ImuLog
from undrift.core.rotations import OpenLoop
from undrift.navigate.alignment import levelled
from undrift.navigate.filter import models
from undrift.navigate.filter.measurements import Measurements
from undrift.navigate.filter.stepwise import packed
from undrift.navigate.strapdown import State

HEADINGS = 8
MOVING_TILT = 0.15  # rad: what a vehicle's acceleration does to levelling
UNKNOWN_SPEED = 30.0  # m/s


def first_states(
    before: ImuLog, series: list[Measurements], bias: Floats, heading: float | None
) -> tuple[list[Floats], Floats]:
    """The states to try at the last sample of `before`, and their errors' covariance. `bias` is a
    sigma. Position and velocity are left wide, for the first measurements to settle."""
    R_0b = OpenLoop(before.t, before.gyro).at_samples
    force = R_0b[-1].apply(R_0b.apply(np.array(before.accel)).mean(axis=0), inverse=True)
    now, first = before.t[-1], {m.model: m for m in reversed(series) if len(m.t)}

    def current(model: object) -> Measurements | None:
        m = first.get(model)  # type: ignore[call-overload]
        return m if m and m.t[0] <= now + before.step else None

    anchor, moving = current(models.pose) or current(models.position), current(models.velocity)
    velocity = np.zeros(3) if moving is None else moving.z[0]
    position, reach = np.zeros(3), 1e-3
    if anchor:
        position, reach = anchor.z[0, :3], 10 + 10 * np.sqrt(anchor.covariance[0, 0, 0])
    if anchor and anchor.model is models.pose:
        attitudes, doubt = (
            [Rotation.from_quat(np.array(anchor.settings[0]), scalar_first=True)],
            0.3,
        )
    elif heading is not None or not anchor:
        attitudes, doubt = [levelled(force, np.pi / 2 if heading is None else heading)], 0.1
    else:
        attitudes = [levelled(force, 2 * np.pi * k / HEADINGS) for k in range(HEADINGS)]
        doubt = np.pi / HEADINGS
    sigmas = [*[reach] * 3, *[UNKNOWN_SPEED] * 3, MOVING_TILT, MOVING_TILT, doubt, *bias]
    sample = before.samples[-5:].mean(axis=0)
    return [packed(State(R, position, velocity), sample) for R in attitudes], np.diag(
        np.square(sigmas)
    )
