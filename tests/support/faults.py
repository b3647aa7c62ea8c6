"""Power-ups of the demo's sensor that go wrong after a minute. The fault `none` does not."""

from dataclasses import replace

import numpy as np

import undrift
from undrift.core.earth import Earth
from undrift.simulate.motion import tumble
from undrift.simulate.rig import consumer_sensor

FAULTS = {
    "heat": (75, 100),
    "shock": (61, 62),
    "another unit": (110, 150),
    "NaN burst": (64, 65),
    "vibration": (62, 100),
    "spin": (62, 100),
}
"""The seconds in which each must have turned the network off."""
START = 60.0


def faulty(fault, seed, seconds=300, rate=50):
    """The true log, and the samples that are read."""
    rng, t = np.random.default_rng(seed), np.arange(seconds * rate) / rate
    temp = 25 + 12 * np.sin(t / 50) * rng.choice([-1, 1])
    if fault == "heat":
        temp = np.interp(t, [0, START, START + 60], [30, 40, 60])
    truth = replace(tumble(t, rng).readings(Earth()), temp=temp)
    late = (t >= START)[:, None]
    if fault == "vibration":
        truth = replace(truth, accel=truth.accel + late * 4 * np.cos(np.pi * rate * t)[:, None])
    if fault == "spin":
        truth = replace(truth, gyro=truth.gyro + late * [0, 0, 8])
    sensor = consumer_sensor(np.random.default_rng(1 + seed if fault == "another unit" else 0))
    samples = sensor.measure(truth, rng)[0].samples
    if fault == "shock":
        samples[int(START * rate), 3:] += [80, -40, 100]
        samples[t >= START] += rng.choice([-1, 1], 6) * np.repeat([np.radians(0.5), 0.1], 3)
    if fault == "NaN burst":
        samples[(t >= START) & (t < START + 3)] = np.nan
    return truth, samples


def misled(calibration):
    """With a network whose every answer is far too large, as it may be where it was not trained,
    and no rest stage to remember them."""
    network = calibration.network.but(bound=50 * calibration.network.bound)
    return calibration.but(network=network, rest=calibration.rest.but(enabled=False))


def error_ratio(calibration, fault, seed, guard=True, span=(START, 300)):
    """Gyro and accelerometer: the RMS error of 1 s means over a span, over that without the
    network."""
    truth, samples = faulty(fault, seed, span[1])
    errors = []
    for stages in (["classical", "rest", "network"], ["classical", "rest"]):
        corrector = undrift.Corrector(calibration, stages, guard=guard)
        found, _ = corrector.run(truth.t, samples[:, :3], samples[:, 3:], truth.temp)
        counted = (truth.t >= span[0]) & np.isfinite(samples[:, 0])
        means = (found - truth.samples)[counted].reshape(-1, 50, 2, 3).mean(axis=1)
        errors.append(np.sqrt(np.mean(means**2, axis=(0, 2))))
    return errors[0] / errors[1]
