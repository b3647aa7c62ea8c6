"""From estimates at keyframes to a pose at every sample."""

import numpy as np
from scipy.spatial.transform import Rotation

from undrift.core.algebra import quaternion, vector
from undrift.core.earth import Earth
from undrift.core.recording.logs import ImuLog, Trajectory
from undrift.navigate.strapdown import integrate
from undrift.navigate.vio.odometry import Estimate


def through(estimates: list[Estimate], log: ImuLog, earth: Earth, smooth: bool) -> Trajectory:
    """Each is carried on by the IMU until the next. With `smooth`, the jump to that is spread over
    the time before it."""
    first = estimates[0].row
    path = np.empty((len(log.t) - first, 10))
    for here, there in zip(estimates, [*estimates[1:], None], strict=True):
        rows = slice(here.row, there.row + 1 if there else len(log.t))
        t, x = log.t[rows], here.state
        gyro, accel = log.gyro[rows] - here.bias[:3], log.accel[rows] - here.bias[3:]
        start = quaternion(x, 6), vector(x, 0), vector(x, 3)
        q, p, v = integrate(t, gyro, accel, *start, (0.0, 0.0, 0.0), earth.place)
        if smooth and there:
            share = (t[:, None] - t[0]) / (t[-1] - t[0])
            R_wb, end = (Rotation.from_quat(y, scalar_first=True) for y in (q, there.state[6:]))
            turn = Rotation.from_rotvec(share * (end * R_wb[-1].inv()).as_rotvec())
            q = (turn * R_wb).as_quat(scalar_first=True)
            p, v = p + share * (there.state[:3] - p[-1]), v + share * (there.state[3:6] - v[-1])
        path[rows.start - first : rows.stop - first] = np.hstack([p, v, q])
    return Trajectory(log.t[first:], path[:, :3], path[:, 6:], path[:, 3:6], log.epoch_ns)
