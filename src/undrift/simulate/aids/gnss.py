"""Fixes along a trajectory."""

import numpy as np
import pymap3d

from undrift.core.earth import Earth, east_north_up
from undrift.core.recording.logs import Fixes, Trajectory
from undrift.core.series import interpolate
from undrift.simulate.noise import gauss_markov
from undrift.simulate.scenario import Receiver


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
