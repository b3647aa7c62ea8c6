"""How a filter did: its distance from the fixes, and whether it lost them."""

from dataclasses import replace

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.recording.logs import Trajectory
from undrift.core.series import interpolate, nearest
from undrift.navigate.filter import models
from undrift.navigate.filter.engine import STEP
from undrift.navigate.filter.measurements import Measurements
from undrift.navigate.result import Blackout

REOPENINGS, WITHIN = 3, 30.0  # so many in so many seconds are a divergence
_LOST_SPEED, _LOST_ANGLE = 3.0, 0.5  # m/s, rad


def divergences(reopened: Floats) -> Floats:
    latest, earliest = reopened[REOPENINGS - 1 :], reopened[: 1 - REOPENINGS]
    return latest[latest - earliest < WITHIN]


def doubted(t: Floats, sigma: Floats, misses: Floats, lost: Floats) -> Floats:
    """A covariance that has been shown wrong gives way to the worst recent miss."""
    sigma = sigma.copy()
    for moment in lost:
        before, now, after = np.searchsorted(t, [moment - WITHIN, moment, moment + WITHIN])
        least = np.repeat([misses[before : now + 1].max(), _LOST_SPEED, _LOST_ANGLE], 3)
        sigma[now:after, :9] = np.maximum(sigma[now:after, :9], least)
    return sigma


def fix_errors(trajectory: Trajectory, fixes: Measurements) -> Floats:
    """(n, 4) each one's arrival, and the trajectory's distance from it."""
    m = replace(fixes, t=fixes.t - fixes.latency)
    m = m.only((m.t >= trajectory.t[0]) & (m.t <= trajectory.t[-1]))
    position = interpolate(m.t, trajectory.t, trajectory.position)
    if m.model is models.position and len(m.t):
        position += trajectory.R_wb[nearest(trajectory.t, m.t)].apply(np.array(m.settings))
    return np.column_stack([m.t + m.latency, position - m.z[:, :3]])


def blackout(span: Floats, errors: Floats, t: Floats, sigma: Floats) -> Blackout:
    withheld = errors[slice(*np.searchsorted(errors[:, 0], span))]
    end = withheld[-1, 0] if len(withheld) else span[1] - STEP
    error = float(np.hypot(*withheld[-1, 1:3])) if len(withheld) else None
    epoch = max(int(np.searchsorted(t, end, "right")) - 1, 0)
    return Blackout(span[0], span[1], error, float(np.hypot(*sigma[epoch, :2])))
