"""The rest stage: a Kalman filter on the gyro's bias, fed whenever the sensor is still."""

import numpy as np
from numba import njit

from undrift.core.arrays import Floats, Mask
from undrift.core.model.calibration import REST_GATE, WINDOW, RestModel

# A parabolic taper gives the slope of a line through the integrated angle. Vibration moves
# that far less than it moves a plain mean, which sees only the angle's two ends.
TAPER = np.arange(1.0, WINDOW + 1) * np.arange(WINDOW, 0.0, -1)
TAPER /= TAPER.sum()


@njit(cache=True)
def _track(
    t: Floats,
    means: Floats,
    longest: float,
    limits: Floats,
    tuning: Floats,
    window: Floats,
    state: Floats,
) -> tuple[Floats, Floats, Mask, Mask]:
    noise, prior, walk = tuning[0], tuning[1], tuning[2]
    bias, variance = state[0], state[1]
    biases, variances = np.empty((len(t), 3)), np.empty((len(t), 3))
    quiet, rests = np.zeros(len(t), np.bool_), np.zeros(len(t), np.bool_)
    mean, spread = np.empty(6), np.empty(6)
    for k in range(len(t)):
        for j in range(3):
            grown = variance[j] + walk[j] * (t[k] - window[-1, 6])
            variance[j] = min(grown, prior[j])
        for i in range(WINDOW - 1):
            for j in range(7):
                window[i, j] = window[i + 1, j]
        window[-1, :6], window[-1, 6] = means[k], t[k]
        for j in range(6):
            mean[j] = spread[j] = 0.0
            for i in range(WINDOW):
                mean[j] += TAPER[i] * window[i, j]
            for i in range(WINDOW):
                spread[j] += (window[i, j] - mean[j]) ** 2 / (WINDOW - 1)

        if (
            t[k] - window[0, 6] < longest
            and spread[:3].sum() < limits[0]
            and spread[3:].sum() < limits[1]
        ):
            quiet[k] = True
            # Shaking about one axis makes the others suspect too.
            error = np.maximum(spread[:3].mean(), noise) / WINDOW
            from_prior = np.sum(mean[:3] ** 2 / (prior + walk * t[k] + error))
            # Motion can shift a bias in ways that no random walk foresees: keep the gate ajar.
            from_estimate = np.sum((mean[:3] - bias) ** 2 / (variance + error + prior / 16))
            if max(from_prior, from_estimate) < REST_GATE**2:
                # Each block lies in WINDOW sliding windows, and must count only once.
                gain = variance / (variance + WINDOW * error)
                bias += gain * (mean[:3] - bias)
                variance *= 1 - gain
                rests[k] = True
        biases[k], variances[k] = bias, variance
    return biases, variances, quiet, rests


class RestTracker:
    """Takes block means as they close, and gives the bias, its variance, whether the sensor is
    quiet, and whether that was taken for rest."""

    def __init__(self, model: RestModel, period: float) -> None:
        self._longest = 1.5 * WINDOW * period
        self._limits = np.array([model.gyro_limit, model.accel_limit]) ** 2
        self._tuning = np.array([model.noise, model.bias_spread, model.bias_walk]) ** 2
        # The last blocks, with their times. They start too old to make a window.
        self._window = np.zeros((WINDOW, 7))
        self._window[:, 6] = -self._longest
        # The bias and its variance.
        self._state = np.array([np.zeros(3), model.bias_spread**2])
        self.state = [self._window, self._state]

    def __call__(self, t: Floats, means: Floats) -> tuple[Floats, Floats, Mask, Mask]:
        return _track(
            t, means, self._longest, self._limits, self._tuning, self._window, self._state
        )
