"""Stamps that are corrupt, wrap or reset."""

import contextlib
import copy

import numpy as np
import pytest

from undrift import Corrector, UndriftError

WRAP = 2**32 / 1e6


def stepped(calibration, log, t):
    """With NaN for each sample that is refused."""
    corrector, found = Corrector(calibration), np.full((len(t), 6), np.nan)
    for k, row in enumerate(zip(t, log.gyro, log.accel, log.temp, strict=True)):
        with contextlib.suppress(UndriftError):
            sample = corrector.step(*row)
            found[k] = *sample.gyro, *sample.accel
    return found


@pytest.fixture
def log(runs):
    return runs[0].imu.between(0, 20)


@pytest.mark.parametrize("at", [0, 1, 500])
@pytest.mark.parametrize("jump", [0.5, 3, 1e9, 1e300, np.nan, -3, -1e9])
def test_one_corrupt_stamp_costs_one_sample_at_most(calibration, log, at, jump):
    t = np.where(np.arange(len(log.t)) == at, log.t + jump, log.t)
    error = np.abs(stepped(calibration, log, t) - stepped(calibration, log, log.t))
    assert np.isnan(error[:, 0]).sum() <= 1
    assert error[-250:, :3].max() < 3e-4


def test_a_stamp_far_ahead_and_a_wrap_change_nothing(calibration, log):
    t = (log.t + WRAP - 7.01) % WRAP
    t[700] += 1000
    expected = stepped(calibration, log, log.t)
    np.testing.assert_allclose(stepped(calibration, log, t), expected, atol=1e-12)


def test_a_reset_costs_one_sample_and_a_step_back_those_that_are_old(calibration, log):
    for back, lost in [(10, [500]), (0.05, [500, 501])]:
        found = stepped(calibration, log, log.t - back * (log.t >= 10))
        assert np.flatnonzero(np.isnan(found[:, 0])).tolist() == lost


def test_a_true_gap_is_believed_from_its_second_sample(calibration, log):
    t, temp = log.t + 300 * (log.t >= 10), 25 + 5 * (log.t >= 5)
    found = Corrector(calibration, ["classical"]).run(t, log.gyro, log.accel, temp)[0]
    error = np.abs(found - calibration.model.corrected(t, log.samples, temp)).max(axis=1)
    assert np.flatnonzero(error > 1e-12).tolist() == [500]


def test_a_copy_goes_on_by_itself(calibration, log):
    first = Corrector(calibration)
    first.run(log.t[:-1], log.gyro[:-1], log.accel[:-1], log.temp[:-1])
    a, b = (
        x.step(log.t[-1], log.gyro[-1], log.accel[-1], 25) for x in (copy.deepcopy(first), first)
    )
    assert np.array_equal(a.gyro, b.gyro)
