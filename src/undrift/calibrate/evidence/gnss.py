"""On a vehicle that goes the way it points, GNSS alone gives an attitude.

The velocity lies along an axis that is fixed in the body, and the specific force along the
acceleration plus gravity. Both are smoothed alike, the IMU's in axes that its gyro holds still.
The rotation from those axes to the world is constant for a perfect gyro, so its change over a
span is the gyro's error. Of the accelerometer, only the norm is left to check.
"""

from dataclasses import replace

import numpy as np
import scipy  # which loads `ndimage` only if it is used
from scipy import sparse
from scipy.spatial.transform import Rotation
from scipy.special import ndtr

from undrift.calibrate.evidence.residuals import Residuals, cover, excited, no_nuisance, on_triad
from undrift.core.arrays import Floats, Ints, usual_step
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError
from undrift.core.logs import Fixes, ImuLog, Inference, Trajectory, times_on
from undrift.core.rotations import OpenLoop, best_rotation, cross_matrix, matrices, unit
from undrift.core.series import Grid, integral, interpolate
from undrift.preprocess.matching import Angles, match

UP = np.array([0.0, 0.0, 1.0])
STEP = 0.1  # s between the times at which the two are compared
SMOOTHING = 0.7  # s: the sigma of a Gaussian, enough to take an acceleration from fixes at 1 Hz
REACH = 3 * SMOOTHING
SLOWEST = 2.0  # m/s: below this, the course is mostly noise
SHORTEST = 20.0  # s of driving
CHECK = 8.0  # s: the span over which the course must follow the gyro
LARGEST_SLIP = np.radians(3)  # the median error of heading over that span, bias apart
JUMP = 4.0  # sigmas from its neighbours' median, beyond which a step is a jump
LEAST_VARIATION = 0.1  # m/s² RMS: a force that varies by less shows no direction

# Priors on what is not the sensor's
MOUNTING = 0.05  # rad: the accelerometer's own errors turn the attitude
DELAY = 0.1  # s that may be left
ANTENNA = 2.0  # m ahead of the axle that does not steer, so that it slips in a turn


def _smoothed(x: Floats) -> Floats:
    return np.asarray(scipy.ndimage.gaussian_filter1d(x, SMOOTHING / STEP, axis=0, mode="nearest"))


def _frame(first: Floats, second: Floats) -> Floats:
    """(n, 3, 3) whose columns lie along `first`, across both, and across those two."""
    across = unit(np.cross(first, second))
    return np.stack([unit(first), across, np.cross(unit(first), across)], axis=-1)


def _without_jumps(fixes: Fixes) -> Floats:
    """Multipath and a change of satellites make a fix jump, and only the track's shape matters.
    So a step that is far from its neighbours' median is replaced by it."""
    steps = np.diff(fixes.t)[:, None]
    size = 2 * max(2, round(SMOOTHING / usual_step(fixes.t))) + 1
    velocity = np.diff(fixes.metres, axis=0) / steps
    usual = scipy.ndimage.median_filter(velocity, (size, 1), mode="nearest")
    deviation = np.abs(velocity - usual)
    jumps = deviation > JUMP * np.quantile(deviation, 0.68, axis=0)
    return np.cumsum(np.vstack([fixes.metres[0], np.where(jumps, usual, velocity) * steps]), axis=0)


class _Track:
    """The fixes, smoothed, at times on the log's clock."""

    def __init__(self, t: Floats, stamps: Floats, fixes: Fixes, gravity: float) -> None:
        self.position = _smoothed(interpolate(t, stamps, _without_jumps(fixes)))
        self.velocity = np.gradient(self.position, STEP, axis=0)
        acceleration = np.gradient(self.velocity, STEP, axis=0)
        self.force = acceleration + gravity * UP
        self.speed = np.linalg.norm(self.velocity[:, :2], axis=1)
        self.curvature = np.cross(self.velocity, acceleration)[:, 2] / self.speed.clip(SLOWEST) ** 3
        self.known = Angles(stamps, fixes.metres).covers(t - REACH, t + REACH)
        self.known &= (self.speed > SLOWEST) & (t > t[0] + REACH) & (t < t[-1] - REACH)


def _mean_at(t: Floats, log: ImuLog, x: Floats) -> Floats:
    """Samples as their smoothed means about these times."""
    edges = np.append(t, t[-1] + STEP) - STEP / 2
    return _smoothed(np.diff(interpolate(edges, log.t, integral(log.t, x)), axis=0) / STEP)


def _offset_and_forward(t: Floats, track: _Track, force: Floats) -> tuple[float, Floats]:
    """The seconds to add to the fixes' stamps, and the body's forward axis: those at which the
    specific force along and across the track is most like the accelerometer's."""
    known = track.known
    axes = _frame(track.velocity[known], UP)
    expected = np.einsum("nij,ni->nj", axes, track.force[known])
    R_bt = best_rotation(force[known], expected).as_matrix()
    level, expected = force @ R_bt[:, :2], expected[:, :2] - expected[:, :2].mean(axis=0)
    found = match(Angles.of_signal(t, level), Angles.of_signal(t[known], expected))
    # A steady drive shows no delay.
    offset = found.offset if found and found.agrees and found.sigma < DELAY else 0.0
    x = interpolate(t[known] + offset, t, level)
    x -= x.mean(axis=0)
    ridge = len(x) * LEAST_VARIATION**2 * np.eye(2)  # towards the axes that fit as a whole
    gain = np.linalg.solve(x.T @ x + ridge, x.T @ expected + ridge)
    # The road's camber disturbs the force across the track, so that along it decides.
    return offset, R_bt[:, :2] @ unit(gain[:, 0])


class GnssEvidence:
    """Raises `UndriftError` with the reason, if the fixes say nothing about the IMU."""

    def __init__(self, log: ImuLog, grid: Grid, fixes: Fixes, earth: Earth, latency: float) -> None:
        self._grid, self._earth = grid, earth
        self._t = t = np.arange(log.t[0], log.t[-1], STEP)
        self._unbroken = Angles(log.t, log.gyro)
        stamps = times_on(log, fixes) - latency
        if not log.has_accel:
            raise UndriftError("the log has no accelerometer")
        too_short = UndriftError(f"it shows less than {SHORTEST:g} s of driving during the log")
        if log.duration < SHORTEST:
            raise too_short
        track = _Track(t, stamps, fixes, earth.gravity)
        if track.known.sum() * STEP < SHORTEST:
            raise too_short
        offset, self._forward = _offset_and_forward(t, track, _mean_at(t, log, log.accel))
        self._track = track = _Track(t, stamps + offset, fixes, earth.gravity)
        self._known = known = track.known & self._unbroken.covers(t - REACH, t + REACH)
        self.covered = np.interp(grid.edges[:-1], t, known) > 0.5

        loop = OpenLoop(log.t, log.gyro)
        R_w0 = self._to_world(log, matrices(loop.q))[0]
        a, c = self._knots(CHECK, stride=1.0)
        if not len(a):
            raise too_short
        slip = CHECK * self._drift(R_w0, a, c)[:, 2]
        if np.median(np.abs(slip - np.median(slip))) > LARGEST_SLIP:
            raise UndriftError("its course does not follow the gyro, as a wheeled vehicle's does")
        R_wb = Rotation.from_matrix(R_w0[known]) * loop.at(t[known])
        self.trajectory = Trajectory(
            t[known],
            track.position[known],
            R_wb.as_quat(scalar_first=True),
            track.velocity[known],
            log.epoch_ns,
        )
        """While it drives. The attitude is good to a degree or two, and does not drift."""
        clock = f"{offset * 1e3:+.0f} ms added to its stamps" if offset else "no delay shows"
        self.note = Inference(
            f"GNSS: {clock}; forward is about "
            f"{np.round(self._forward, 1).tolist()} in the IMU's axes"
        )

    def _to_world(self, log: ImuLog, R_0b: Floats) -> tuple[Floats, Floats]:
        """`R_w0` at each time, and by how much the specific force is too long there."""
        speed = np.interp(log.t, self._t, self._track.speed)[:, None]
        force = _mean_at(self._t, log, np.einsum("nij,nj->ni", R_0b, log.accel))
        forward = _mean_at(self._t, log, speed * (R_0b @ self._forward))
        R_w0 = _frame(self._track.force, self._track.velocity) @ _frame(force, forward).mT
        return R_w0, np.linalg.norm(force, axis=1) - np.linalg.norm(self._track.force, axis=1)

    def _knots(self, seconds: float, stride: float) -> tuple[Ints, Ints]:
        """Where spans start and stop, as indices of times. It may halt within one."""
        length = max(1, round(seconds / STEP))
        a = np.arange(self._known.argmax(), len(self._t) - length, max(1, round(stride / STEP)))
        c = a + length
        whole = self._known[a] & self._known[c] & self._unbroken.covers(self._t[a], self._t[c])
        return a[whole], c[whole]

    def _drift(self, R_w0: Floats, a: Ints, c: Ints) -> Floats:
        """The gyro's mean error over each span, in the world."""
        delta_theta = Rotation.from_matrix(R_w0[a] @ R_w0[c].mT, assume_valid=True).as_rotvec()
        return delta_theta / (self._t[c] - self._t[a])[:, None] - self._earth.rate * UP

    def residuals(self, corrected: ImuLog, spans: tuple[float, ...]) -> list[Residuals]:
        grid, t, curvature = self._grid, self._t, self._track.curvature
        R_0b = matrices(OpenLoop(corrected.t, corrected.gyro).q)
        R_w0, excess = self._to_world(corrected, R_0b)
        excess_total, rates = np.cumsum(excess) * STEP, _mean_at(t, corrected, corrected.gyro)
        angles = np.cumsum(rates, axis=0) * STEP
        R_blocks = grid.mean(R_0b)
        middles, lengths = (grid.edges[1:] + grid.edges[:-1]) / 2, np.diff(grid.edges)
        truth, found = excited(grid.means(corrected)), []
        # A vehicle stays so near one pose that the norm shows only the error in that pose.
        truth[:, 3:] = truth[:, 3:].mean(axis=0)
        up = unit(truth[0, 3:])
        for seconds in spans:
            a, c = self._knots(seconds, stride=seconds)
            if not (n := len(a)):
                continue
            first, last, middle = (
                np.searchsorted(middles, x).clip(max=len(grid) - 1)
                for x in (t[a] - REACH, t[c] + REACH, (t[a] + t[c]) / 2)
            )
            span, block = cover(first, last)
            since, until = (ndtr((middles[block] - t[k][span]) / SMOOTHING) for k in (a, c))
            weight = (since - until) * lengths[block] / seconds
            gains = weight[:, None, None] * (R_blocks[middle].mT[span] @ R_blocks[block])
            R_bw = (R_w0[a] @ R_blocks[middle]).mT
            unknowns = [
                MOUNTING * cross_matrix(angles[c] - angles[a]) / seconds,
                DELAY * (rates[c] - rates[a])[:, :, None] / seconds,
                ANTENNA * np.outer(curvature[c] - curvature[a], up)[:, :, None] / seconds,
            ]
            gyro = Residuals(
                kind="gnss",
                triad="gyro",
                span=seconds,
                values=np.einsum("nij,nj->ni", R_bw, self._drift(R_w0, a, c)),
                operator=on_triad("gyro", span, block, gains, n, len(grid)),
                first=first,
                last=last,
                truth=truth,
                nuisance=sparse.csr_array(np.concatenate(unknowns, axis=2).reshape(3 * n, -1)),
            )
            along = np.multiply.outer(weight, np.outer(up, up))
            accel = replace(
                gyro,
                triad="accel",
                values=up * (excess_total[c] - excess_total[a])[:, None] / seconds,
                operator=on_triad("accel", span, block, along, n, len(grid)),
                nuisance=no_nuisance(n),
                axes=np.tile(up, (n, 1, 1)),
            )
            found += [gyro, accel]
        return found
