"""Absolute and relative error of a trajectory against a reference."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats, norms, usual_step
from undrift.core.errors import UndriftError
from undrift.core.logs import Trajectory, times_on
from undrift.core.result import Result
from undrift.core.rotations import best_rotation, compose, rotation, rotation_vectors
from undrift.core.series import interpolate, nearest
from undrift.metrics.open_loop import rms

MOST_POSES = 1_000_000  # of a longer reference, evenly spaced ones are scored
ALIGNMENTS = {
    "none": "with no alignment",
    "start": "from the first pose's position and heading",
    "yaw": "after the best heading and offset",
    "se3": "after the best rotation and offset, with no scale",
}


@dataclass(frozen=True, eq=False, repr=False)
class TrajectoryError(Result):
    """The absolute (ATE) and relative (RPE) errors of an estimate against a reference."""

    alignment: str
    ate_m: float | None
    ate_deg: float | None
    rpe_m: float | None
    rpe_deg: float | None
    """Each an RMS, or None if the reference lacks that. The relative ones are over `span_s`."""
    span_s: float
    t: Floats
    """In the estimate's seconds."""
    position: Floats
    attitude: Floats
    """(n, 3) estimate less reference, in the estimate's world; the second as a rotation vector."""
    estimate: Trajectory
    reference: Trajectory
    """Both as they were given."""


def trajectory_error(
    estimate: Trajectory, reference: Trajectory, alignment: str = "se3", span_s: float = 1.0
) -> TrajectoryError:
    """At those of the reference's poses that the estimate has a sample beside."""
    if alignment not in ALIGNMENTS:
        raise UndriftError(f"the alignment must be one of {', '.join(ALIGNMENTS)}")
    some = reference.only(np.s_[:: len(reference.t) // MOST_POSES + 1])
    t = times_on(estimate, some)
    beside = nearest(estimate.t, t)
    kept = np.abs(estimate.t[beside] - t) <= 0.51 * usual_step(estimate.t)
    if kept.sum() < 3:
        raise UndriftError("the reference does not overlap the trajectory. Give reference_offset.")
    t, q_est = t[kept], estimate.q_wb.take(beside[kept], axis=0)
    q_ref, true = (x.compress(kept, axis=0) for x in (some.q_wb, some.position))
    position = interpolate(t, estimate.t, estimate.position)
    R_align = Rotation.identity()
    placed, turned = reference.holds != "attitudes", "positions" not in reference.holds
    if reference.holds == "level positions":
        position[:, 2] = 0
    if alignment == "start" and not turned:
        raise UndriftError("the reference has no attitude to start from")
    if alignment == "start" or (alignment != "none" and not placed):
        _, _, z, w = (rotation(q_est[0]) * rotation(q_ref[0]).inv()).as_quat()
        R_align = Rotation.from_quat([0, 0, z, w])
        true = R_align.apply(true - true[0]) + position[0]
    elif alignment != "none":
        centre = position.mean(axis=0)
        a, b = position - centre, true - true.mean(axis=0)
        R_align = best_rotation(a, b)
        if alignment == "yaw":
            (xx, xy), (yx, yy) = (a.T @ b)[:2, :2]
            R_align = Rotation.from_rotvec([0, 0, np.arctan2(yx - xy, xx + yy)])
        true = R_align.apply(b) + centre
    q_ref = compose(R_align.as_quat(scalar_first=True), q_ref)
    attitude = rotation_vectors(compose(q_est, q_ref, invert=True))

    if not placed:
        true = position.copy()
    if not turned:
        q_ref, attitude = q_est, 0 * attitude

    k = np.arange(0, len(t), max(1, round(span_s / usual_step(t))))
    rpe_m = rpe_deg = None
    if len(k) > 1:
        R_est, R_ref = rotation(q_est[k]), rotation(q_ref[k])
        translations = [
            R[:-1].apply(np.diff(p[k], axis=0), inverse=True)
            for R, p in ((R_est, position), (R_ref, true))
        ]
        rotations = [R[:-1].inv() * R[1:] for R in (R_est, R_ref)]
        rpe_m = rms(np.linalg.norm(translations[0] - translations[1], axis=1))
        rpe_deg = float(
            np.degrees(rms(np.asarray((rotations[1].inv() * rotations[0]).magnitude())))
        )
    position -= true
    ate_m, ate = rms(norms(position)), rms(norms(attitude))
    return TrajectoryError(
        alignment,
        ate_m if placed else None,
        float(np.degrees(ate)) if turned else None,
        rpe_m if placed else None,
        rpe_deg if turned else None,
        span_s,
        t,
        position,
        attitude,
        estimate,
        reference,
    )


def drift_through(
    estimate: Trajectory, reference: Trajectory, start: float, stop: float
) -> tuple[Floats, Floats]:
    """Seconds since `start`, in the estimate's, and the position error that it has gained since."""
    error = trajectory_error(estimate.between(start, stop), reference, "start")
    return error.t - start, np.linalg.norm(error.position, axis=1)
