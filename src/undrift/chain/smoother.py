"""The tracker's attitude with the whole log in view: a Rauch-Tung-Striebel pass over its blocks."""

from typing import Any, Self

import numpy as np

from undrift.chain import pipeline
from undrift.chain.attitude import Attitude, AttitudeFilter
from undrift.chain.corrector import Corrector, stamp
from undrift.chain.status import BIT
from undrift.chain.tracker import heading, kalman, tracker
from undrift.chain.tracker.kalman import ATTITUDE, HEADING, SIZE
from undrift.chain.two_filter import time_reversed
from undrift.core.algebra import add, exp, norm, product, quaternion, rotate, store, vector
from undrift.core.arrays import Floats, Ints
from undrift.core.compiled import compiled
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import WITHOUT_REST, Calibration
from undrift.core.rotations import matrices

_FIRST_TILT = 0.15  # rad: one sigma, where another pass has given it
_TURN_NOISE = 0.01  # √s
"""The heading's variance is mostly the iron's and the place's, and its drift is scaled to match."""

_EPOCH = np.dtype(
    [
        ("sample", "i8"),
        ("gain", "f8", (SIZE, SIZE)),
        ("P_given_next", "f8", (SIZE, SIZE)),
        ("update", "f8", SIZE),
        ("tilt_variance", "f8"),
        ("offset", "f8"),
        ("aligned", "?"),
        ("heading_gain", "f8"),
        ("heading_given_next", "f8"),
        ("heading_update", "f8"),
    ],
    align=True,
)
"""From one block's close to the next: the error then is `gain @ (the next one's + update)`."""


@compiled
def _smoother_gain(P_cross: Floats, P_prior: Floats) -> Floats:
    """The errors differ in size by many orders, so it is solved on their correlations."""
    scale = 1 / np.sqrt(np.maximum(np.diag(P_prior), 1e-30))
    correlation = P_prior * np.outer(scale, scale) + 1e-12 * np.eye(SIZE)
    return np.linalg.solve(correlation, (P_cross * scale).T).T * scale


@compiled
def _forward(
    states: Any,
    parameters: Any,
    t: Floats,
    samples: Floats,
    temp: Floats,
    mag: Floats,
    out: Floats,
    status: Ints,
    epochs: Any,
) -> int:
    s, p, n = states[0], parameters[0], -1
    f, field, P_prior = s.tracker.filter, s.tracker.heading, np.empty((SIZE, SIZE))
    for k in range(len(t)):
        status[k] = pipeline.step(s, p, stamp(t[k]), samples[k], temp[k])
        if len(mag):
            pipeline.sense_field(s, p, mag[k])
        status[k] |= pipeline.attitude(s, p, out[k])
        closed = s.tracker.closed and not status[k] & BIT.INVALID and n + 1 < len(epochs)
        if closed:
            e = epochs[n]
            if not s.tracker.restarted:
                kalman.unpack(f.P_prior, P_prior)
                P = np.ascontiguousarray(e.P_given_next)
                P_cross = P + P @ np.ascontiguousarray(f.F.T)
                gain = np.ascontiguousarray(_smoother_gain(P_cross, P_prior))
                e.gain[:], e.update[:] = gain, f.error
                e.P_given_next[:] -= gain @ np.ascontiguousarray(P_cross.T)
                rate = norm(add(vector(s.residual, 0), -1.0, vector(f.gyro_bias, 0)))
                drift = field.added + (_TURN_NOISE * rate) ** 2 * (t[k] - t[e.sample])
                e.heading_gain = 1 / (1 + drift / e.heading_given_next)
                e.heading_given_next *= 1 - e.heading_gain
                e.heading_update = field.step
        if closed or k == 0:
            n += 1
            e = epochs[n]
            e.sample, e.offset, e.aligned = k, field.offset, field.aligned
            e.tilt_variance = kalman.tilt_variance(f)
            e.heading_given_next = field.variance
            kalman.unpack(f.P, e.P_given_next)
    return n + 1


@compiled
def _backward(epochs: Any, parameters: Any, out: Floats) -> None:
    p, magnetic = parameters[0].tracker, epochs[-1].aligned
    error, P = np.zeros(SIZE), np.zeros((SIZE, SIZE))
    heading_error, heading_variance, stop = 0.0, 0.0, len(out)
    for n in range(len(epochs) - 1, -1, -1):
        e = epochs[n]
        gain, at_end = np.ascontiguousarray(e.gain), (error + e.update) * e.gain.any()
        error, P = gain @ at_end, e.P_given_next + gain @ P @ gain.T
        heading_at_end = heading_error + e.heading_update
        drifted = at_end[HEADING] - error[HEADING]  # by the gyro's errors, as they are now known
        heading_error = e.heading_gain * (heading_at_end - drifted)
        heading_variance = e.heading_given_next + e.heading_gain**2 * heading_variance
        first, last = error[ATTITUDE : HEADING + 1].copy(), at_end[ATTITUDE : HEADING + 1].copy()
        if magnetic:
            first[2], last[2] = heading_error, heading_at_end
        left = max(P[ATTITUDE, ATTITUDE] + P[ATTITUDE + 1, ATTITUDE + 1], 0.0) / e.tilt_variance
        floor = p.tilt_sigma_floor**2
        tilt_sigma = np.sqrt(floor + left * (out[e.sample, pipeline.TILT_SIGMA] ** 2 - floor))
        to_world = exp((0.0, 0.0, e.offset))
        for k in range(e.sample, stop):
            theta = first + (last - first) * ((k - e.sample) / (stop - e.sample))
            correction = exp(rotate(to_world, vector(theta, 0)))
            store(out[k], 0, product(correction, quaternion(out[k], 0)))
            out[k, pipeline.TILT_SIGMA] = tilt_sigma
            if magnetic:
                out[k, pipeline.HEADING_SIGMA] = heading.sigma(
                    heading_variance + 2 * (tilt_sigma**2 - floor)
                )
        stop = e.sample


@compiled
def _start(states: Any, parameters: Any, up: Floats) -> None:
    tracker.start(states[0].tracker, parameters[0].tracker, vector(up, 0))


class _Pass(AttitudeFilter):
    def start_where(self, ended: "_Pass") -> Self:
        """A pass in the other direction. Its priors stay wide, so that no data counts twice. The
        scales and the accelerometer's bias keep theirs, which hold what the motion cannot show."""
        last, s, p = ended._state.tracker, self._state.tracker, self._parameters.tracker
        R_wb, f = matrices(last.filter.q_wb[None])[0], s.filter
        _start(self._state.array, self._parameters.array, R_wb[2].copy())
        f.velocity = -matrices(f.q_wb[None])[0] @ R_wb.T @ last.filter.velocity
        f.cruise, f.gyro_bias = -last.filter.cruise, -last.filter.gyro_bias
        f.P[kalman.PLACE.diagonal()[ATTITUDE:HEADING]] = _FIRST_TILT**2
        if last.heading.aligned and not last.heading.changed:
            iron = np.s_[heading.IRON : heading.SIZE]
            s.heading.x[iron], p.heading.calibrated = last.heading.x[iron], True
            p.heading.iron_covariance = last.heading.P[kalman.PLACE[iron, iron]]
        return self

    def smooth(self, log: ImuLog, mag: Floats) -> tuple[Floats, Ints]:
        """`pipeline.attitude`'s output and status for each sample."""
        s, p = self._state, self._parameters
        p.tracker.smoothing = True
        n, temp = len(log.t), log.t if log.temp is None else log.temp
        out, status = np.empty((n, pipeline.ATTITUDE_WIDTH)), np.empty(n, np.int64)
        epochs = np.zeros(min(n, int(log.duration * 1e9 / p.block_ns) + 3), _EPOCH)
        count = _forward(s.array, p.array, log.t, log.samples, temp, mag, out, status, epochs)
        _backward(epochs[:count], p.array, out)
        return out, status


def smoothed(calibration: Calibration, log: ImuLog, mag: Floats | None) -> Attitude:
    """A forward and a backward pass find the first state, about which the smoother linearises."""
    samples, calibration = (log.t, log.gyro, log.accel, log.temp), calibration.used_for("attitude")
    forward = _Pass(calibration)
    online, x = forward.run(*samples, mag), Corrector(calibration, WITHOUT_REST).run(*samples)[0]
    backward = _Pass(time_reversed(calibration)).start_where(forward)
    backward.run(-log.t[::-1], -x[::-1, :3], x[::-1, 3:], mag=None if mag is None else mag[::-1])
    last = _Pass(calibration).start_where(backward)
    return online.revised(*last.smooth(log, np.zeros((0, 3)) if mag is None else mag))
