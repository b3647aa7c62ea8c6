"""A navigation result as nav_msgs/Odometry and TF."""

from pathlib import Path

import numpy as np

from undrift.core.arrays import whole_nanoseconds
from undrift.core.logs import Trajectory
from undrift.io.bag import Odometry, write_odometry_bag
from undrift.navigation.result import Navigation


def write_odometry(path: Path, trajectory: Trajectory, run: Navigation | None) -> None:
    """Only a filter or the VIO has covariances. Aids make a pose jump, so its frame is `map`."""
    run = run if run and len(run.t) else None
    t, R_wb = trajectory.t, trajectory.R_wb
    velocity, rate = trajectory.velocity, np.zeros((len(t), 3))
    steps = np.diff(t, prepend=-np.inf)
    if len(t) > 1:
        steps[0] = steps[1]
        turns = (R_wb[:-1].inv() * R_wb[1:]).as_rotvec()
        rate = np.vstack([turns[:1], turns]) / steps[:, None]
        velocity = np.gradient(trajectory.position, t, axis=0) if velocity is None else velocity
    twist = np.hstack(
        [R_wb.inv().apply(rate * 0 if velocity is None else np.array(velocity)), rate]
    )
    pose_variance = twist_variance = np.zeros((len(t), 6))
    if run:
        variance = run.sigma[np.maximum(np.searchsorted(run.t, t, "right") - 1, 0)] ** 2
        pose_variance = np.hstack([variance[:, :3], variance[:, 6:9]])
        along_body = np.einsum("nij,ni->nj", R_wb.as_matrix() ** 2, variance[:, 3:6])
        of_rate = variance[:, 9:12] + run.noise.density[:3] ** 2 / steps[:, None]
        twist_variance = np.hstack([along_body, of_rate])
    pose = np.hstack([trajectory.position, R_wb.as_quat()])
    stamps, frame = whole_nanoseconds(trajectory.epoch_ns, t), "map" if run else "odom"
    write_odometry_bag(path, Odometry(frame, stamps, pose, pose_variance, twist, twist_variance))
