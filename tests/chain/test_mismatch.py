"""Logs that a calibration is not for, and odd ones that it is for."""

from dataclasses import replace

import numpy as np
import pytest

from undrift import Corrector, Status, UndriftError, apply
from undrift.simulate.rig import consumer_sensor

from makers import noisy, still, tumbling


@pytest.fixture
def fitted(calibration):
    rest = calibration.rest.but(gravity_limit=0.1)
    return calibration.but(network=None, gravity=9.80665, rest=rest)


def read(model, truth, temp=25.0):
    return noisy(model.distort(replace(truth, temp=np.full(len(truth.t), temp))))


@pytest.mark.parametrize(
    ("factors", "cause"),
    [
        ((1, 2), "accelerometer has another range"),
        ((1, 0.5), "accelerometer has another range"),
        ((1, 1 / 9.8), "accelerometer has another range"),
        ((2, 1), "gyro does not turn"),
        ((0.5, 1), "gyro does not turn"),
        ((-1, 1), "gyro does not turn"),
        ((1, -1), "sign is reversed"),
    ],
)
def test_another_range_or_sign_is_refused_and_flagged(fitted, factors, cause):
    fitted = fitted.but(model=fitted.model.but(accel_bias=[0.1, -0.1, 0.15]))
    log = read(fitted.model, tumbling(120).imu)
    assert not (apply(fitted, log).status & Status.MISMATCH).any()
    log = log.with_samples(log.samples * np.repeat(factors, 3))
    with pytest.raises(UndriftError, match=cause):
        apply(fitted, log)
    status = Corrector(fitted).run(log.t, log.gyro, log.accel, log.temp)[1]
    assert status[-1] & (Status.MISMATCH | Status.HEALTHY) == Status.MISMATCH


def test_a_corrected_log_is_refused(fitted):
    with pytest.raises(UndriftError, match="corrected already"):
        apply(fitted, apply(fitted, read(fitted.model, still(5))).log)


@pytest.mark.parametrize("unit", [1, 2, 3])
def test_another_sensor_is_refused(fitted, unit):
    model = consumer_sensor(np.random.default_rng(unit)).model
    with pytest.raises(UndriftError, match="another sensor"):
        apply(fitted, read(model, tumbling(120).imu))


@pytest.mark.parametrize("thermal", [True, False])
@pytest.mark.parametrize("temp", [-10, 42, 60])
def test_a_hot_or_cold_day_is_not(fitted, thermal, temp):
    log = read(consumer_sensor(np.random.default_rng(0)).model, tumbling(60).imu, temp)
    fitted = fitted if thermal else fitted.but(model=fitted.model.but(thermal=None))
    assert not (apply(fitted, log).status & Status.MISMATCH).any()


@pytest.mark.parametrize(("rate", "speed"), [(0.03, 0), (0.05, 100), (0.3, 20), (5, 5)])
def test_a_steady_turn_is_not(fitted, rate, speed):
    log = still(30)
    log = log.with_samples(log.samples + np.array([0, 0, rate, 0, rate * speed, 0]))
    assert not (apply(fitted, read(fitted.model, log)).status & Status.MISMATCH).any()
