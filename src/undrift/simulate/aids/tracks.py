"""Feature tracks along a trajectory, as a camera and a good tracker would give them."""

import numpy as np

from undrift.core.errors import UndriftError
from undrift.core.recording.camera import Camera, Tracks
from undrift.core.recording.logs import Trajectory
from undrift.core.series import nearest, start_stop, within
from undrift.simulate.scenario import MOST_SAMPLES, Tracking

NEAREST = 0.2  # m: a landmark that is nearer is lost
OUTLIER_PIXELS = 5, 200  # the least and the most

FORWARD_CAMERA = Camera(
    R_bc=np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]),
    p_bc=np.array([0.05, 0.0, 0.02]),
    intrinsics=(460, 460, 376, 240),
    resolution=(752, 480),
)
"""It looks along the IMU's x axis."""


def observe(path: Trajectory, camera: Camera, spec: Tracking, rng: np.random.Generator) -> Tracks:
    """Frames are taken at the trajectory's own poses, so none is interpolated. Landmarks are
    made as they are needed, and a track ends when it leaves the image, or by chance."""
    due = np.arange(path.t[0], path.t[-1], 1 / spec.rate)
    if len(due) * spec.features > MOST_SAMPLES:
        raise UndriftError(f"camera: that is over the limit of {MOST_SAMPLES:,} observations")
    rows = np.unique(nearest(path.t, due))
    since = path.t[rows] - path.t[0]
    wanted = np.where(within(since, start_stop(spec.thin)), spec.thin_features, spec.features)
    wanted[within(since, start_stop(spec.blackouts))] = 0

    R_wb = path.R_wb[rows].as_matrix()
    R_wc, p_wc = R_wb @ camera.R_bc, path.position[rows] + R_wb @ camera.p_bc
    focal, centre = np.reshape(camera.intrinsics, (2, 2))
    low, high = -centre / focal, (camera.resolution - centre) / focal
    points, ids, made, seen = np.zeros((0, 3)), np.zeros(0, np.int64), 0, []
    for R, p, n in zip(R_wc, p_wc, wanted, strict=True):
        view = (points - p) @ R
        depth = np.maximum(view[:, 2:], 1e-9)
        xy = view[:, :2] / depth
        kept = ((xy > low) & (xy < high) & (depth > NEAREST)).all(axis=1)
        kept = np.flatnonzero(kept & (rng.random(len(ids)) * spec.rate * spec.life > 1))[:n]
        new = rng.uniform(low, high, (n - len(kept), 2))
        ahead = np.column_stack([new, np.ones(len(new))]) * rng.uniform(*spec.depth, (len(new), 1))
        points = np.vstack([points[kept], p + ahead @ R.T])
        ids = np.append(ids[kept], np.arange(made, made := made + len(new)))
        seen.append((ids, np.vstack([xy[kept], new])))

    ids, xy = (np.concatenate(x) for x in zip(*seen, strict=True))
    noise = rng.normal(0, spec.pixel_noise, xy.shape)
    outliers = np.flatnonzero(rng.random(len(xy)) < spec.outliers)
    angle = rng.uniform(0, 2 * np.pi, len(outliers))
    least, most = np.log(OUTLIER_PIXELS)
    size = np.exp(rng.uniform(least, most, len(outliers)))
    noise[outliers] = (size * [np.cos(angle), np.sin(angle)]).T
    t = np.repeat(path.t[rows], wanted) - camera.time_offset
    return Tracks(t, ids, xy + noise / focal, path.epoch_ns)
