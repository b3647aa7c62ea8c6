"""The rest stage between rests: gyro bias from where gravity lies.

A gyro bias tilts the integrated attitude, so that gravity leaks into horizontal velocity, which
then grows without end. The velocity of a hand, a robot or a hovering drone does not. A Kalman
filter that expects it to stay near zero therefore sees the bias about the horizontal axes.

Only the bias is used: the attitude is never fed back into the rates. If velocity does run
away, as in a car, the estimate is dropped until the next rest.

The error state is bias (3), tilt (2) and horizontal velocity (2).
"""

import numpy as np
from numba import njit

from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.model.calibration import REST_GATE, RestModel

SPEED = 1.0  # m/s: one sigma of true horizontal velocity, taken to last about a second
TILT_NOISE = 2e-4  # rad/√s
FORCE_NOISE = 0.03  # m/s/√s: covers what is left of the accelerometer's bias
FIRST_TILT = 0.3  # rad
LONGEST_STEP = 0.25  # s: attitude is lost over a longer one

_STATE = np.dtype(
    [
        ("t", "f8"),
        ("gyro", "f8", 3),
        ("bias", "f8", 3),
        ("velocity", "f8", 2),
        ("R_wb", "f8", (3, 3)),
        ("R_integral", "f8", (2, 3)),
        ("elapsed", "f8"),
        ("P", "f8", (7, 7)),
        ("lost", "?"),
    ],
    align=True,
)


@njit(cache=True)
def _turn(rows: Floats, x: float, y: float, z: float) -> None:
    """Multiply by the rotation (x, y, z) from the right, in place."""
    angle = np.sqrt(x * x + y * y + z * z) + 1e-30
    a, b = np.sin(angle) / angle, 2 * (np.sin(angle / 2) / angle) ** 2
    for row in rows:
        u, v, w = row[1] * z - row[2] * y, row[2] * x - row[0] * z, row[0] * y - row[1] * x
        row[0] += a * u + b * (v * z - w * y)
        row[1] += a * v + b * (w * x - u * z)
        row[2] += a * w + b * (u * y - v * x)


@njit(cache=True)
def _start(s: np.void, force: Floats) -> None:
    """Take the specific force as up, and forget everything but the bias."""
    up = force + np.array([0.0, 0.0, 1e-9])
    up /= np.sqrt(np.sum(up * up))
    across = np.cross(up, np.eye(3)[np.argmin(np.abs(up))])
    across /= np.sqrt(np.sum(across * across))
    s["R_wb"][0], s["R_wb"][1], s["R_wb"][2] = across, np.cross(up, across), up
    s["velocity"][:], s["R_integral"][:], s["elapsed"] = 0.0, 0.0, 0.0
    P = s["P"]
    P[3:], P[:, 3:] = 0.0, 0.0
    P[3, 3] = P[4, 4] = FIRST_TILT**2
    P[5, 5] = P[6, 6] = SPEED**2


@njit(cache=True)
def _update(s: np.void, walk: Floats) -> None:
    """Carry the covariance over the block that has closed, and measure zero velocity."""
    P, dt = s["P"], s["elapsed"]
    F = np.eye(7)
    F[3:5, :3] = s["R_integral"]
    F[5, 4], F[6, 3] = STANDARD_GRAVITY * dt, -STANDARD_GRAVITY * dt
    carried = F @ P @ F.T
    P[:] = (carried + carried.T) / 2
    for j in range(7):
        P[j, j] += dt * (walk[j] if j < 3 else TILT_NOISE if j < 5 else FORCE_NOISE) ** 2

    error = np.zeros(7)
    for j in (5, 6):
        innovation = s["velocity"][j - 5] - error[j]
        s["lost"] |= innovation**2 > REST_GATE**2 * (P[j, j] + SPEED**2)
        gain = P[j] / (P[j, j] + SPEED**2 / dt)
        error += gain * innovation
        P -= np.outer(gain, P[j])
    s["bias"] += error[:3]
    s["velocity"] -= error[5:]
    _turn(s["R_wb"].T, error[3], error[4], 0.0)
    s["R_integral"][:], s["elapsed"] = 0.0, 0.0


@njit(cache=True)
def _follow(
    t: Floats,
    samples: Floats,
    closed: Ints,
    at_rest: Mask,
    variance: Floats,
    spread: Floats,
    shift: float,
    walk: Floats,
    state: np.ndarray,
) -> Floats:
    s = state[0]
    R_wb, bias, last = s["R_wb"], s["bias"], s["gyro"]
    biases = np.zeros((len(t), 3))
    for k in range(len(t)):
        dt, gyro, force = t[k] - s["t"], samples[k, :3], samples[k, 3:]
        if dt > LONGEST_STEP + 5e-10:
            _start(s, force)
        elif not s["lost"]:
            _turn(
                R_wb,
                ((gyro[0] + last[0]) / 2 - bias[0]) * dt,
                ((gyro[1] + last[1]) / 2 - bias[1]) * dt,
                ((gyro[2] + last[2]) / 2 - bias[2]) * dt,
            )
            for i in range(2):
                for j in range(3):
                    s["velocity"][i] += R_wb[i, j] * force[j] * dt
                    s["R_integral"][i, j] += R_wb[i, j] * dt
            s["elapsed"] += dt
        s["t"], last[:] = t[k], gyro

        block = closed[k]
        if block > (closed[k - 1] if k else 0):
            if s["elapsed"] > 0 and not s["lost"]:
                _update(s, walk)
                s["lost"] |= np.sum((bias / spread) ** 2) > REST_GATE**2
            if at_rest[block]:  # which measures the bias far better
                if s["lost"]:
                    _start(s, force)
                s["lost"], bias[:], s["P"][:3], s["P"][:, :3] = False, 0.0, 0.0, 0.0
                for j in range(3):
                    s["P"][j, j] = variance[block - 1, j] + (shift * spread[j]) ** 2
        if not s["lost"]:
            biases[k] = bias
    return biases


class LevelTracker:
    """Gives, for each sample, the gyro bias that is left beyond the one measured at rest."""

    def __init__(self, model: RestModel) -> None:
        self._model = model
        self._state = np.zeros(1, _STATE)
        self._state["t"] = -np.inf
        self._state["P"][0, :3, :3] = np.diag(model.bias_spread**2)
        self.state = [self._state]

    def __call__(
        self, t: Floats, samples: Floats, closed: Ints, at_rest: Mask, variance: Floats
    ) -> Floats:
        """`closed` counts the blocks that have closed before each sample, and indexes `at_rest`.
        `variance` is that of the bias measured at rest, for each of those blocks."""
        m = self._model
        tuning = m.bias_spread, m.motion_shift, m.motion_walk * m.bias_walk
        return _follow(t, samples, closed, at_rest, variance, *tuning, self._state)
