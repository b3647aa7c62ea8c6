"""Pseudoranges and range rates as measurements in the local frame, with their noise."""

import numpy as np
from pymap3d import geodetic2ecef

from undrift.core.arrays import Floats, Ints, norms, usual_step
from undrift.core.earth import UNKNOWN_VARIANCE, east_north_up
from undrift.core.logs import ImuLog, times_on
from undrift.core.recording.ranges import Ranges
from undrift.core.series import paced
from undrift.navigation.filter import models
from undrift.navigation.filter.measurements import PERIOD, Measurements, Satellite
from undrift.navigation.filter.state import MOST_CHANNELS

LOWEST = np.radians(5)  # below it, no model of the atmosphere holds
SIGMAS = np.array([0.5, 0.03])  # m and m/s, of the strongest signals from the zenith
TENFOLD_DB = np.array([11.0, 14.0])  # the fade at which each is ten times that
CORRELATION_S = np.array([40.0, 1.0])  # for which multipath lasts, in a range and in a rate
SLOW_SIGMA = 1.5  # m, of a broadcast orbit and clock, and the atmosphere's uneven part
SHELL = 6371 / (6371 + 350)  # the Earth's radius, over the ionosphere's
GONE_S = 60.0  # after which a satellite's channel is free for another


def range_measurements(ranges: Ranges, log: ImuLog, origin: Floats) -> Measurements:
    """The frame is east-north-up at `origin`. Each epoch's reading is the last single-point
    position, which serves only to start from."""
    fixes, R_le = ranges.single_point, east_north_up(*origin[:2])
    centre = np.array(geodetic2ecef(*origin, deg=False))
    antenna = (np.column_stack(geodetic2ecef(*fixes.position.T, deg=False)) - centre) @ R_le.T
    last = np.searchsorted(fixes.t, ranges.t, "right") - 1
    position = (ranges.position - centre) @ R_le.T
    up = east_north_up(*fixes.position.T[:2])[:, 2] @ R_le.T
    line = position - antenna[last]
    sine = np.sum(line * up[last], axis=1) / norms(line)

    epochs = ranges.t[ranges.starts]
    due = paced(epochs, PERIOD) if usual_step(epochs) < PERIOD / 1.5 else np.arange(len(epochs))
    rows = np.flatnonzero((last >= 0) & (sine > np.sin(LOWEST)) & np.isin(ranges.epoch, due))
    channel, since = _channels(ranges.t[rows], ranges.satellite[rows])
    tracked = channel < MOST_CHANNELS
    rows, channel, since = rows[tracked], channel[tracked], since[tracked]

    seen, sine = np.zeros(len(rows), Satellite.dtype), sine[rows]
    seen["t"], seen["channel"], seen["since"] = ranges.t[rows], channel, since
    seen["system"], seen["position"] = ranges.system[rows], position[rows]
    seen["velocity"] = ranges.velocity[rows] @ R_le.T
    seen["z"] = np.column_stack([ranges.pseudorange[rows], ranges.rate[rows]])
    seen["slant"] = 1 / np.sqrt(1 - SHELL**2 * (1 - sine**2))
    seen["lasting"] = SLOW_SIGMA**2 * seen["slant"]
    seen["variance"] = SIGMAS**2 * 100 ** (ranges.fade[rows, None] / TENFOLD_DB) / sine[:, None]
    seen["correlation_s"], seen["square"] = CORRELATION_S, np.nan

    starts = np.flatnonzero(np.diff(seen["t"], prepend=-np.inf))
    fix, n = last[rows[starts]], len(starts)
    z, covariance = np.zeros((n, 6)), np.tile(UNKNOWN_VARIANCE * np.eye(6), (n, 1, 1))
    assert fixes.covariance is not None
    z[:, :3], covariance[:, :3, :3] = antenna[fix], fixes.covariance[fix]
    covariance[fixes.t[fix] < seen["t"][starts]] *= UNKNOWN_VARIANCE**2
    spans = np.column_stack([starts, np.append(starts[1:], len(rows))])
    t = times_on(log, ranges)[rows[starts]]
    return Measurements("GNSS ranges", models.antenna, t, z, covariance, spans, satellites=seen)


def _channels(t: Floats, satellite: Ints) -> tuple[Ints, Floats]:
    """For each row, the first channel that was free as its satellite came into view, and when."""
    order = np.argsort(satellite, kind="stable")
    new = (np.diff(satellite[order]) != 0) | (np.diff(t[order]) > GONE_S)
    channel, since = np.zeros(len(t), np.int64), np.zeros(len(t))
    free_at = np.full(MOST_CHANNELS + 1, -np.inf)
    for rows in sorted(np.split(order, np.flatnonzero(new) + 1) if len(t) else [], key=min):
        k = int(np.argmax(free_at < t[rows[0]]))
        channel[rows], since[rows] = k, t[rows[0]]
        free_at[k] = t[rows[-1]] + GONE_S if k < MOST_CHANNELS else -np.inf
    return channel, since
