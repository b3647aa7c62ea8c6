"""GNSS fixes as measurements in the local frame, once they are seen to be of this run."""

import numpy as np
import pymap3d
from scipy.ndimage import uniform_filter1d

from undrift.core.arrays import Floats
from undrift.core.earth import CEP_SIGMAS, USUAL_SPEED_SIGMA, east_north_up
from undrift.core.errors import UndriftError
from undrift.core.recording.logs import Fixes, ImuLog
from undrift.core.recording.vehicle import Vehicle
from undrift.core.rotations import unit
from undrift.core.series import integral, interpolate
from undrift.navigate.filter import models
from undrift.navigate.filter.measurements import Measurements

USUAL_CEP = 2.5  # m
LEAST_SIGMA, LEAST_SPEED_SIGMA = 0.05, 0.2
"""A receiver's own sigmas leave out its smoothing, and the errors of its timing and lever arm."""
_VERTICAL = np.diag([1.0, 1.0, 4.0])


def gnss_measurements(fixes: Fixes, log: ImuLog, vehicle: Vehicle) -> list[Measurements]:
    """The frame is east-north-up at the first fix."""
    t = fixes.t + (fixes.epoch_ns - log.epoch_ns) / 1e9
    position, turn = fixes.position, np.broadcast_to(np.eye(3), (len(t), 3, 3))
    if not fixes.local:
        origin = fixes.position[0]
        position = np.column_stack(pymap3d.geodetic2enu(*fixes.position.T, *origin, deg=False))
        turn = east_north_up(*origin[:2]) @ east_north_up(*fixes.position.T[:2]).mT

    def covariance(reported: Floats | None, sigma: float, least: float) -> Floats:
        """Where none is reported, the usual one."""
        usual = np.broadcast_to(sigma**2 * _VERTICAL, turn.shape)
        if reported is not None:
            sound = np.linalg.eigvalsh(reported)[:, :1, None] > 0
            usual = np.where(sound, reported, usual)
            usual += np.eye(3) * np.maximum(least**2 - usual, 0)
        return turn @ usual @ turn.mT

    sigma, arm = (vehicle.gnss_cep or USUAL_CEP) / CEP_SIGMAS, np.array(vehicle.antenna)
    R = covariance(None if vehicle.gnss_cep else fixes.covariance, sigma, LEAST_SIGMA)
    found = [
        Measurements("GNSS position", models.position, t, position, R, arm, vehicle.gnss_latency)
    ]
    velocity = None
    if fixes.velocity is not None:
        velocity = np.einsum("nij,nj->ni", turn, fixes.velocity)
        R = covariance(fixes.velocity_covariance, USUAL_SPEED_SIGMA, LEAST_SPEED_SIGMA)
        found.append(
            Measurements(
                "GNSS velocity", models.velocity, t, velocity, R, arm, vehicle.gnss_latency
            )
        )
    if not fixes.local:
        _check_not_mirrored(t, position, velocity, log)
    return found


def _check_not_mirrored(t: Floats, position: Floats, velocity: Floats | None, log: ImuLog) -> None:
    """Swapping latitude and longitude mirrors the track, so that left turns go right."""
    seconds = np.arange(max(t[0], log.t[0]), min(t[-1], log.t[-1]), 2.0)
    if len(seconds) < 6:
        return
    moves = np.diff(interpolate(seconds, t, position[:, :2]), axis=0)
    fast = np.linalg.norm(moves, axis=1) > 6
    if velocity is not None and fast.sum() > 3:
        said = unit(interpolate(seconds[1:] - 1, t, velocity[:, :2])[fast])
        straight, swapped = (
            np.median(np.sum(said * x, axis=1))
            for x in (unit(moves[fast]), unit(moves[fast, ::-1]))
        )
        mirrored = straight < 0.9 and swapped > max(straight, 0.9)
    else:
        up = unit(uniform_filter1d(log.accel, round(5 / log.step) + 1, axis=0))
        yaw = np.interp(
            seconds[1:] - 1, log.t, integral(log.t, np.sum(log.gyro * up, axis=1)[:, None])[:, 0]
        )
        both = fast[1:] & fast[:-1]
        felt, seen = np.diff(yaw)[both], np.diff(np.unwrap(np.arctan2(*moves.T[::-1])))[both]
        mirrored = (
            len(felt) > 20
            and min(felt.std(), seen.std()) > 0.05
            and np.corrcoef(felt, seen)[0, 1] < -0.5
        )
    if mirrored:
        raise UndriftError(
            "the GNSS track is a mirror image of the motion: latitude and longitude are swapped"
        )
