"""Ordinary motion: the velocity stays bounded, and follows the platform's model.

The tracker runs over the corrected log, and its innovations are the residuals. With its gains held
fixed they are linear in the sensor's errors, so their sensitivities pass through the same filter.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from undrift.chain.monitors import screen
from undrift.chain.tracker import motion, state, tracker
from undrift.chain.tracker.kalman import ATTITUDE, CRUISE, PLACE, SIZE, VELOCITY
from undrift.core.algebra import add, cross, matrix, quaternion, rotate, store, vector
from undrift.core.arrays import Floats, Ints, Mask, read_only
from undrift.core.compiled import compiled
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import WINDOW, uncalibrated
from undrift.core.model.tracker import TrackerModel
from undrift.core.series import Grid, all_within

SHORTEST = 10  # windows
SPAN = 3 * WINDOW
"""Blocks. Quicker motion says little about the sensor, and much about the platform."""
LEAST_RESIDUAL = 0.02
"""Of the sigma that the tracker expects: about 1 cm/s."""
WANDER = 5e-4, 0.02
"""rad/s and m/s²: one sigma of a bias's change within a recording."""
INPUTS = 7
"""What a sensor's error is linear in: rate, force and 1. Thermal terms follow."""
LEAD, GAIN, PLATFORM = 0, 1, 19
"""Columns: the accelerometer's lead, then the (3, 6) gain of the platform's velocity."""
PLATFORM_PRIOR = np.array([0.005, *[0.3, 0.3, 0.3, 1.0, 1.0, 1.0] * 3])
"""One sigma of those: seconds; a lever arm in metres; and seconds, as of a multirotor's drag."""


@dataclass(frozen=True, eq=False)
class Innovations:
    """Over n spans: their sums in the world's axes, over their RMS."""

    first: Ints
    values: Floats
    """(n, 3)."""
    by_error: Floats
    """(n, 3, 6, inputs) their change if an input is added to an axis of the samples."""
    by_platform: Floats
    """(n, 3, PLATFORM)."""
    clipped: Floats
    """(3,) the share of each accelerometer's samples that may be."""

    @property
    def last(self) -> Ints:
        return self.first + SPAN - 1


@dataclass(frozen=True, eq=False)
class MotionEvidence:
    raw: ImuLog
    grid: Grid
    gravity: float
    covered: Mask
    """The blocks about which nothing better is known."""

    def innovations(
        self,
        corrected: ImuLog,
        usable: Mask,
        tuning: TrackerModel,
        terms: Floats | None = None,
        rough: bool = False,
    ) -> Innovations:
        """With (blocks, m) thermal `terms`. A `rough` correction may leave any bias."""
        prior = uncalibrated(self.grid.period).but(tracker=tuning)
        p, limits = state.TrackerParameters(), screen.ScreenParameters()
        state.configure(p, prior)
        screen.configure(limits, prior)
        p.smoothing, p.rest.gyro_limit = True, 0.0  # rests are evidence of their own
        p.scale_spread = np.zeros(3)
        if not rough:  # the fit has its own unknowns for the turn-on biases, but not their wander
            p.rest.prior, p.accel_bias_spread = np.full(3, WANDER[0] ** 2), WANDER[1] ** 2
        terms = np.zeros((len(self.grid), 0)) if terms is None else terms
        t, samples = read_only(corrected.t), corrected.samples
        samples[:, 3:] *= STANDARD_GRAVITY / self.gravity
        del corrected  # a long log's is large
        width, n = INPUTS + terms.shape[1], (len(self.grid) - 1) // SPAN
        sums = np.zeros((n, 3, 6 * width + PLATFORM + 1))
        clipped = np.zeros((n, 6))
        records = state.TrackerState().array, p.array, screen.ScreenState().array, limits.array
        raw, means = read_only(self.raw.samples), self.grid.mean(samples)
        _filter(*records, t, raw, samples, means, terms, self.grid.first, sums, clipped)
        first = SPAN * np.arange(n)
        keep = all_within(self.covered & usable, first, first + SPAN - 1)
        keep &= np.isfinite(sums).all(axis=(1, 2)) & ~clipped[:, :3].any(axis=1)
        sums = sums[keep]
        squares = np.sum(sums[:, :, -1] ** 2, axis=0) / max(len(sums), 1)
        squares[:2] = squares[:2].mean()
        sums /= np.sqrt(squares + LEAST_RESIDUAL**2)[:, None]
        by_error = sums[:, :, : 6 * width].reshape(-1, 3, 6, width)
        share = clipped[:, 3:].sum(axis=0) / len(samples)
        return Innovations(first[keep], sums[:, :, -1], by_error, sums[:, :, 6 * width : -1], share)


@compiled(error_model="numpy")
def _filter(
    states: Any,
    parameters: Any,
    screens: Any,
    limits: Any,
    t: Floats,
    raw: Floats,
    x: Floats,
    means: Floats,
    terms: Floats,
    first: Ints,
    sums: Floats,
    clipped: Floats,
) -> None:
    """`X` is the sensitivity of the filter's state, a column for each of `sums`."""
    s, p, f = states[0], parameters[0], states[0].filter
    columns, width = sums.shape[2], INPUTS + terms.shape[1]
    X, change = np.zeros((SIZE, columns)), np.zeros((3, columns))
    integrals, by_lead, H = np.zeros((3, 3, width)), np.zeros(3), np.zeros((3, SIZE))
    screen.inspect(screens[0], limits[0], raw[0], 0.0, 0.0, True)
    tracker.start(s, p, vector(x[0], 3))
    tracker.integrate(s, p, x[0], 0.0, screens[0])
    for block in range(len(sums) * SPAN):
        for k in range(first[block] + 1, first[block + 1] + 1):
            before = f.elapsed
            screen.inspect(screens[0], limits[0], raw[k], 0.0, t[k] - t[k - 1], False)
            tracker.integrate(s, p, x[k], t[k] - t[k - 1], screens[0])
            for j in range(6):
                clipped[block // SPAN, j] += screens[0].saturated >> j & 1
            _accumulate(f, x[k], f.elapsed - before, integrals, by_lead)
        if not tracker.observe(s, p, means[block]):
            continue
        for i in range(3):
            for j in range(3):
                integrals[i, j, 6] = f.R_integral[i, j]
                for m in range(INPUTS, width):
                    integrals[i, j, m] = f.R_integral[i, j] * terms[block, m - INPUTS]

        tracker.predict(s, p, means[block])
        _propagate(f, integrals, by_lead, X)
        integrals[:], by_lead[:] = 0.0, 0.0
        q_wb = quaternion(f.q_wb, 0)
        for i in range(3):
            motion.jacobian(p.motion.linear, f, i, True)
            for j in range(SIZE):
                H[i, j], f.H[j] = f.H[j], 0.0
        tracker.correct(s, p, means[block])
        _update(s, p.motion.linear, H, means[block], X, change)

        variance = 0.0
        for i in range(3):
            variance += (s.motion.noise[i] + f.P_prior[PLACE[VELOCITY + i, VELOCITY + i]]) / 3
            variance -= f.P_prior[PLACE[CRUISE + i, CRUISE + i]] / 3
        scale = 1 / np.sqrt(SPAN * max(variance, s.motion.noise.min()))
        for i in range(3):
            axis = rotate(q_wb, vector(p.motion.linear.axes[i], 0))
            for j in range(3):
                for c in range(columns):
                    sums[block // SPAN, j, c] += scale * axis[j] * change[i, c]
        if s.restarted:
            X[:] = 0.0


@compiled
def _accumulate(f: Any, x: Floats, dt: float, integrals: Floats, by_lead: Floats) -> None:
    """What a unit of each input, added to each axis, integrates to in the world."""
    q_wb = quaternion(f.q_wb, 0)
    for i, row in enumerate(matrix(q_wb)):
        for j in range(3):
            for m in range(6):
                integrals[i, j, m] += dt * row[j] * x[m]
    store(by_lead, 0, add(vector(by_lead, 0), dt, rotate(q_wb, cross(vector(x, 0), vector(x, 3)))))


@compiled
def _propagate(f: Any, integrals: Floats, by_lead: Floats, X: Floats) -> None:
    """X = F X + B, where the gyro's errors act from the middle of the block."""
    width = integrals.shape[2]
    for half in range(2):
        if half:
            for i in range(SIZE - 1, -1, -1):  # a row depends only on earlier ones
                for j in range(i):
                    if f.F[i, j] != 0:
                        for c in range(X.shape[1]):
                            X[i, c] += f.F[i, j] * X[j, c]
        for j in range(3):
            for m in range(width):
                turn = integrals[0, j, m], integrals[1, j, m], integrals[2, j, m]
                coupled = cross(vector(f.velocity, 0), turn)
                for i in range(3):
                    X[ATTITUDE + i, j * width + m] += turn[i] / 2
                    X[VELOCITY + i, j * width + m] += coupled[i] / 2
                    X[VELOCITY + i, (3 + j) * width + m] += turn[i] / 2
    for i in range(3):
        X[VELOCITY + i, 6 * width + LEAD] += by_lead[i]


@compiled(error_model="numpy")
def _update(s: Any, model: Any, H: Floats, means: Floats, X: Floats, change: Floats) -> None:
    """The innovations' `change` for each column, with the innovations themselves in the last."""
    columns = X.shape[1]
    width = (columns - 1 - PLATFORM) // 6
    change[:] = 0.0
    for i in range(3):
        for j in range(SIZE):
            if H[i, j] != 0:
                for c in range(columns):
                    change[i, c] -= H[i, j] * X[j, c]
        for j in range(3):
            for m in range(6):
                change[i, 6 * width + GAIN + 6 * j + m] += model.axes[i, j] * means[m]
    # The gain is P Hᵀ / R with the updated P, but for the share that the gyro's bias forgoes.
    for i in range(3):
        for j in range(SIZE):
            gain = 0.0
            for m in range(CRUISE, SIZE):
                gain += s.filter.P[PLACE[j, m]] * H[i, m] / s.motion.noise[i]
            gain *= motion.trust(s.motion) if j < ATTITUDE else 1.0
            for c in range(columns):
                X[j, c] += gain * change[i, c]
    for i in range(3):
        change[i, -1] = s.motion.innovation[i]
