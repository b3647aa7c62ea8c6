"""What every aided estimator starts from: a corrected log, how far to trust it, and what the
calibration's networks make of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from undrift.chain.predictors import Biases, Velocities, predict_biases, predict_velocities
from undrift.chain.status import Status
from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.compiled import compiled
from undrift.core.logs import GAP_STEPS, ImuLog
from undrift.core.model.calibration import WINDOW, Calibration
from undrift.core.model.sensor import Noise
from undrift.core.series import Grid, block_period
from undrift.navigation.turn_on import USUAL_SIGMA, gyro_bias_prior
from undrift.preprocess.rests import is_quiet, window_statistics

RAW_BIAS = np.repeat([USUAL_SIGMA, 0.25], 3)
"""One sigma of an uncalibrated sensor's usual biases."""
CALIBRATED_ACCEL_BIAS = 0.1  # m/s²: the same after a calibration, at worst
LOST_MOTION_VARIANCE = np.repeat([0.3, 3.0], 3) ** 2
"""The variance of the motion that is lost in a shock or clipping..."""
LOST_MOTION_S = 0.1
"""...and for how long that lasts."""
GAP_SHARE, GAP_MEMORY_S = 0.5, 10.0
"""What is lost in a gap is this share of the spread that the samples had in the time before it."""
LEAST_GAP_VARIANCE = np.repeat([0.01, 0.2], 3) ** 2
VIBRATION_S = 0.5  # the time constant with which it is measured
MOST_WALK_RATIO = 40.0  # times the bench's: the limit on a good IMU's walk in a vehicle
WANDERING_S = 60.0  # the least time in which a bias wanders by its turn-on spread
FALLBACK_S = 10.0  # in which what a faded network had removed comes back, to an estimator
NETWORK_SHARE = 0.2  # of its bound: one sigma of that
LOSSY_AGILITY_NOISE = 0.1  # √s: with this much, the fit has found a gyro that loses samples
LOSSY_RATE = 0.2  # rad/s, past which that noise grows no further
STILL, IDLING = 0.12, np.repeat([0.25, 0.7], 3)
"""The shares of the limits on a rest's spreads that a still sensor stays within, and an idling
car. A car that moves can be within the whole of them."""
CONFIRMING_WINDOWS = 2  # after which a steady force shows rest too: no ride stays so smooth
LARGEST_CREEP, CREEP_WINDOWS = 0.02, 30  # m/s² by which the force at rest may change in so many


class VehicleNoise(NamedTuple):
    """What a vehicle adds to a bench's noise, as an estimator is tuned for it."""

    aliased: Floats
    """(6,) the share of vibration's amplitude that acts as white noise."""
    walk: Floats
    """(6,) how fast a cheap IMU's biases wander."""


class QuietWindows(NamedTuple):
    t: Floats
    """Each one's end."""
    mean: Floats
    spread: Floats
    """Of its blocks' means."""
    idling: Mask
    """Whether it shakes too much for rest to be sure."""
    creep: Floats
    """m/s² by which the force has lately changed."""
    block_s: float


@dataclass(frozen=True, eq=False)
class Inertial:
    log: ImuLog
    status: Ints
    calibration: Calibration | None
    """With only the learned parts that are to be used."""
    noise: Noise
    inflate: float | None
    """Fixes the noise at this many times the bench's, with nothing added for the vehicle."""
    notes: tuple[str, ...] = ()

    @cached_property
    def biases(self) -> Biases:
        """As predicted."""
        if not (self.calibration and self.calibration.bias_predictor):
            return Biases(np.array([-np.inf]), np.zeros((1, 6)))
        return predict_biases(self.calibration.bias_predictor, self.log, self.status)

    @cached_property
    def velocity(self) -> tuple[Velocities, Floats] | None:
        """The learned one in the body's axes, and the seconds for which its errors last."""
        if not (self.calibration and (model := self.calibration.velocity_model)):
            return None
        found = predict_velocities(model, self.log, self.status, self.calibration.block_s)
        return found, model.persistence

    @cached_property
    def samples(self) -> Floats:
        """Less the predicted biases."""
        samples = self.log.samples
        if self.biases.values.any():
            samples -= self.biases.at(self.log.t)
        return samples

    @cached_property
    def rough(self) -> Mask:
        return self.status & int(Status.CLIPPED | Status.SHOCK) > 0

    @cached_property
    def gyro_bias(self) -> Floats:
        """The mean of what is left in the samples at power-up."""
        return np.zeros(3) if self.calibration else gyro_bias_prior(self.log)[0]

    @cached_property
    def bias_spread(self) -> Floats:
        """One sigma of that, and of the accelerometer's."""
        if self.calibration is None:
            return np.append(gyro_bias_prior(self.log)[1], RAW_BIAS[3:])
        rest = self.calibration.rest
        return np.append(
            rest.bias_spread, [min((rest.gravity_limit or 0.2) / 4, CALIBRATED_ACCEL_BIAS)] * 3
        )

    @cached_property
    def quiet_windows(self) -> QuietWindows:
        grid = Grid(self.log.t, block_period(self.log.step))
        mean, spread = window_statistics(grid.mean(self.samples)[:-1])
        quiet = is_quiet(mean, spread / IDLING)
        t, number = grid.edges[WINDOW::WINDOW][: len(mean)], np.arange(len(mean))
        # A smooth, slow acceleration is quiet too, and shows as a trend in the force.
        since = np.maximum.accumulate(np.where(quiet, 0, number + 2))  # once it has settled
        earlier = np.clip(number - CREEP_WINDOWS, np.minimum(since, number), None)
        creep = np.linalg.norm(mean[:, 3:] - mean[earlier, 3:], axis=1)
        quiet &= creep < LARGEST_CREEP + np.linalg.norm(spread[:, 3:], axis=1)
        idling = ~is_quiet(mean, spread, STILL) & (number < since + CONFIRMING_WINDOWS)
        found = t, mean, spread, idling, creep
        return QuietWindows._make((*(x[quiet] for x in found), grid.period))

    def process_noise(self, rows: Ints, vehicle: VehicleNoise) -> Floats:
        """(rows, 2, 2, 6) on the way to each of these samples from the one before: the sensor's
        in its vehicle, and what faults add, each as squared densities and squared walks."""
        log, noise = self.log, np.zeros((len(rows), 2, 2, 6))
        bench = np.square([self.noise.density, self.noise.walk]) * (self.inflate or 1) ** 2
        noise[:, 0] = bench
        densities, walks = noise[:, 1, 0], noise[:, 1, 1]
        vibration, lost_motion = _disturbances(log.t, self.samples, self.rough, rows, log.step)
        densities += lost_motion
        if self.inflate is None:
            noise[:, 0, 0] = np.maximum(vehicle.aliased**2 * vibration, bench[0])
            moving = np.minimum(vehicle.walk, MOST_WALK_RATIO * self.noise.walk)
            # A gyro's bias wanders no further than it differs between power-ups.
            moving[:3] = np.minimum(moving[:3], self.bias_spread[:3] / np.sqrt(WANDERING_S))
            noise[:, 0, 1] = np.maximum(moving**2, bench[1])
            if (
                self.calibration
                and (lossy := self.calibration.tracker.agility_noise) >= LOSSY_AGILITY_NOISE
            ):
                rates = np.linalg.norm(self.samples[rows, :3], axis=1, keepdims=True)
                densities[:, :3] += (lossy * np.minimum(rates, LOSSY_RATE)) ** 2
        if self.calibration and (network := self.calibration.network):
            faded = self.status[rows] & Status.FALLBACK > 0
            walks[faded] += (NETWORK_SHARE * network.bound) ** 2 / FALLBACK_S
        if self.calibration and (predictor := self.calibration.bias_predictor):
            walks += predictor.walk**2
        return noise


@compiled(error_model="numpy")
def _disturbances(
    t: Floats, samples: Floats, rough: Mask, rows: Ints, step: float
) -> tuple[Floats, Floats]:
    """Squared densities at these samples: of the white noise that would give the samples' recent
    second differences, and of the motion that was lost since the row before."""
    vibration, lost_motion, level = np.zeros((len(rows), 6)), np.zeros((len(rows), 6)), np.zeros(6)
    start = max(rows[0] - int(4 * VIBRATION_S / step), 0)
    opening = start
    for n, row in enumerate(rows):
        for k in range(start + 1, row + 1):
            dt = t[k] - t[k - 1]
            if dt > GAP_STEPS * step or rough[k]:
                before = samples[max(k - int(GAP_MEMORY_S / step), 0) : k + 1]
                for j in range(6):
                    lost = LOST_MOTION_VARIANCE[j] * LOST_MOTION_S
                    if not rough[k]:
                        variance = GAP_SHARE**2 * before[:, j].var() + LEAST_GAP_VARIANCE[j]
                        lost = variance * max(dt, LOST_MOTION_S)
                    lost_motion[n, j] += lost * dt / (t[row] - t[start])
            gain = min(max(step / VIBRATION_S, 1 / max(k - opening - 1, 1)), 1.0)
            if k < opening + 2:
                continue
            for j in range(6):
                second = samples[k, j] - 2 * samples[k - 1, j] + samples[k - 2, j]
                level[j] += gain * (second * second * step / 6 - level[j])
        for j in range(6):
            vibration[n, j] = level[j]
        start = row
    return vibration, lost_motion
