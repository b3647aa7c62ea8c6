"""GNSS fixes as measurements in the local frame."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from undrift.core.arrays import Floats, usual_step
from undrift.core.earth import CEP_SIGMAS, UNKNOWN_VARIANCE, USUAL_SPEED_SIGMA, east_north_up
from undrift.core.logs import Fixes, ImuLog, times_on
from undrift.core.recording.vehicle import Vehicle
from undrift.navigation.filter import models
from undrift.navigation.filter.measurements import Measurements

USUAL_CEP = 2.5  # m
LEAST_SIGMA, LEAST_SPEED_SIGMA = 0.02, 0.2
"""A receiver's own sigmas leave out its smoothing, and the errors of its timing and lever arm."""
JITTER_FIXES = 25  # over which the delay of their stamps is averaged
_VERTICAL = np.array([1.0, 1.0, 4.0])


def gnss_measurements(fixes: Fixes, log: ImuLog, vehicle: Vehicle) -> list[Measurements]:
    """The frame is east-north-up at the first fix."""
    t = _without_jitter(times_on(log, fixes), fixes.metres)
    R_enu = np.broadcast_to(np.eye(3), (len(t), 3, 3))
    if not fixes.local:
        R_enu = east_north_up(*fixes.position[0, :2]) @ east_north_up(*fixes.position.T[:2]).mT

    def covariance(reported: Floats | None, sigma: float, least: float) -> Floats:
        """On an axis for which none is reported, the usual one."""
        C = np.zeros(R_enu.shape) if reported is None else reported.copy()
        own = np.einsum("nii->ni", C)
        own[:] = np.where(own > 0, np.maximum(own, least**2), sigma**2 * _VERTICAL)
        C[np.linalg.det(C) <= 0] *= np.eye(3)
        return R_enu @ C @ R_enu.mT

    reported = fixes.covariance
    if vehicle.gnss_cep and reported is not None:
        reported = np.where(reported >= UNKNOWN_VARIANCE, reported, 0.0)
    R = covariance(reported, (vehicle.gnss_cep or USUAL_CEP) / CEP_SIGMAS, LEAST_SIGMA)
    found = [Measurements("GNSS position", models.gnss_position, t, fixes.metres, R)]
    if fixes.velocity is not None:
        velocity = np.einsum("nij,nj->ni", R_enu, fixes.velocity)
        R = covariance(fixes.velocity_covariance, USUAL_SPEED_SIGMA, LEAST_SPEED_SIGMA)
        found.append(Measurements("GNSS velocity", models.gnss_velocity, t, velocity, R))
    return found


def _without_jitter(t: Floats, position: Floats) -> Floats:
    """A receiver fixes at a steady rate, but a logger may stamp each fix as it arrives, and 50 ms
    is a metre on a road. The stamps are evened out if that makes the track smoother."""
    if len(t) < JITTER_FIXES:
        return t
    steps = np.diff(t)
    counts = np.maximum(np.round(steps / usual_step(t)), 1)
    steady = np.append(0, np.cumsum(counts)) * steps[counts == 1].mean()
    even = steady + uniform_filter1d(t - steady, JITTER_FIXES, mode="reflect")

    def roughness(stamps: Floats) -> float:
        velocity = np.diff(position[:, :2], axis=0) / np.diff(stamps)[:, None]
        return float(np.quantile(np.hypot(*np.diff(velocity, 2, axis=0).T), 0.7))

    return even if np.diff(even).min() > 0 and roughness(even) < 0.8 * roughness(t) else t
