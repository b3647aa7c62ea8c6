"""What other sensors read along a trajectory: GNSS, a magnetometer and a camera's tracker."""

import numpy as np
import pymap3d

from undrift.core.arrays import Floats
from undrift.core.earth import Earth, east_north_up
from undrift.core.errors import UndriftError
from undrift.core.logs import Fixes, Trajectory
from undrift.core.model.sensor import Magnetometer
from undrift.core.recording.camera import Camera, Tracks
from undrift.core.series import interpolate, nearest, paced, start_stop, within
from undrift.simulate.datasheet import error_matrix
from undrift.simulate.noise import gauss_markov
from undrift.simulate.scenario import MOST_SAMPLES, Compass, Receiver, Tracking

RISE = 0.5  # s that a magnet takes to come near, and to leave
NEAREST = 0.2  # m: a landmark that is nearer is lost
OUTLIER_PIXELS = 5, 200  # the least and the most

FORWARD_CAMERA = Camera(
    R_bc=np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]),
    p_bc=np.array([0.05, 0.0, 0.02]),
    intrinsics=(460, 460, 376, 240),
    resolution=(752, 480),
)
"""It looks along the IMU's x axis."""


def receive(truth: Trajectory, receiver: Receiver, earth: Earth, rng: np.random.Generator) -> Fixes:
    """At longitude zero; or east, north and up in metres, on an Earth that has no latitude."""
    assert truth.velocity is not None
    t = np.linspace(truth.t[0], truth.t[-1], 2)
    if np.ptp(t) * receiver.rate > 1:
        t = np.arange(t[0], t[1], 1 / receiver.rate)
    position, velocity = (interpolate(t, truth.t, x) for x in (truth.position, truth.velocity))
    sigma, speed_sigma = np.outer([receiver.sigma, receiver.velocity_sigma], [1, 1, 2])
    if receiver.correlation_time:
        time = np.full(3, receiver.correlation_time)
        position += gauss_markov(sigma, time, len(t), 1 / receiver.rate, rng)
    else:
        position += rng.normal(0, sigma, position.shape)
    if earth.latitude is not None:
        origin = earth.latitude, 0.0, earth.height
        position = np.column_stack(pymap3d.enu2geodetic(*position.T, *origin, deg=False))
        R_lw = east_north_up(*position.T[:2]) @ east_north_up(*origin[:2]).T
        velocity = np.einsum("nij,nj->ni", R_lw, velocity)
    velocity += rng.normal(0, speed_sigma, velocity.shape)
    C, C_velocity = (np.tile(np.diag(x**2), (len(t), 1, 1)) for x in (sigma, speed_sigma))
    return Fixes(t, position, truth.epoch_ns, C, velocity, C_velocity, local=earth.latitude is None)


def draw_magnetometer(compass: Compass, rng: np.random.Generator) -> Magnetometer:
    drawn = rng.standard_normal((4, 3))
    scale, skew = compass.soft_iron * drawn[:2]
    mounting, bias = (
        np.array(value) if isinstance(value, tuple) else value * z
        for value, z in zip((compass.mounting, compass.hard_iron), drawn[2:], strict=True)
    )
    return Magnetometer(
        matrix=error_matrix(scale, 2 * skew, mounting),
        bias=bias,
        strength=float(np.linalg.norm(compass.field)),
    )


def read_field(
    truth: Trajectory, compass: Compass, model: Magnetometer, rng: np.random.Generator
) -> Floats:
    """`ImuLog.mag` at the trajectory's times."""
    k = paced(truth.t + 1e-9, 1 / compass.rate)
    t, world, body = truth.t[k], np.full((len(k), 3), compass.field, float), np.zeros((len(k), 3))
    for magnet in compass.magnets:
        near = np.minimum(t - magnet.start, magnet.start + magnet.length - t) / RISE
        target = body if magnet.attached else world
        target += np.outer(near.clip(0, 1), magnet.field)
    field = truth.R_wb[k].apply(world, inverse=True) + body
    mag = np.full((len(truth.t), 3), np.nan)
    mag[k] = rng.normal(model.distorted(field), compass.noise)
    return mag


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
