"""A magnetometer in a steady field, with magnets that come and go."""

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.model.sensor import Magnetometer
from undrift.core.recording.logs import Trajectory
from undrift.core.series import paced
from undrift.simulate.datasheet import error_matrix
from undrift.simulate.scenario import Compass

RISE = 0.5  # s that a magnet takes to come near, and to leave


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
