from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

import undrift
from undrift import Calibration, ImuLog, Recording, SensorModel, UndriftError
from undrift.core.rotations import cross_matrix
from undrift.preprocess.gyro_check import Response

from makers import circling, noisy, still, tumbling


def chirp(t):
    return np.sin(0.3 * t**1.5) + np.tanh(3 * np.sin(t))


@given(st.floats(-0.24, 0.24))
def test_a_delay_is_found_to_a_fraction_of_a_sample_with_its_sign(delay):
    a, b, rng = np.arange(1, 30, 0.005), np.arange(1.003, 30, 0.01), np.random.default_rng(0)
    late = 5 - 3 * chirp(b - delay) + rng.normal(0, 0.02, len(b))
    found = undrift.estimate_delay(a, chirp(a) + rng.normal(0, 0.02, len(a)), b, late)
    assert found == pytest.approx(delay, abs=1e-3)


@pytest.mark.parametrize(
    "other",
    [
        lambda t: chirp(t - 0.6),
        lambda t: 0 * t,
        lambda t: np.random.default_rng(0).normal(size=len(t)),
    ],
)
def test_no_delay_is_made_up(other):
    t = np.arange(1, 30, 0.01)
    with pytest.raises(UndriftError, match="no delay"):
        undrift.estimate_delay(t, chirp(t), t, other(t))


def test_resampling_is_exact_on_a_steady_turn_and_leaves_gaps_empty():
    coarse, fine = circling(rate=2).reference, circling(rate=50).reference
    found = undrift.resample(coarse, fine.t)
    assert found.t[-1] == coarse.t[-1]
    assert (found.R_wb * fine.R_wb[: len(found.t)].inv()).magnitude().max() < 1e-9
    t = np.r_[0:100, 200:300] / 100
    log = undrift.resample(
        ImuLog(t, np.outer(t, [1, 2, 3]), np.ones((200, 3)), t), np.arange(0, 3, 0.007)
    )
    np.testing.assert_allclose(log.gyro[:, 1], 2 * log.t)
    assert not ((log.t > 0.99) & (log.t < 2)).any()


def test_spikes_are_flagged_and_motion_is_not():
    samples = noisy(tumbling().imu).samples
    samples[[700, 3000, 3001], [0, 5, 5]] += [0.3, 2, 2]
    flags = undrift.flag_outliers(tumbling().imu.with_samples(samples))
    assert np.argwhere(flags).tolist() == [[700, 0], [3000, 5], [3001, 5]]
    coarse = noisy(still(), gyro=2e-4)
    assert not undrift.flag_outliers(coarse.with_samples(np.round(coarse.samples, 3))).any()


def test_spikes_are_those_that_scipys_filters_find():
    samples = np.random.default_rng(0).standard_t(1.5, (3000, 6))
    flags = undrift.flag_outliers(ImuLog(np.arange(3000) / 100, samples[:, :3], samples[:, 3:]))
    deviation = np.abs(samples - ndimage.median_filter(samples, (5, 1), mode="mirror"))
    steps = np.abs(np.diff(samples, axis=0, prepend=samples[1:2]))
    sigma = ndimage.percentile_filter(steps, 75, (51, 1), mode="mirror") / 1.63
    assert flags.sum() > 100
    assert np.array_equal(flags, deviation > 8 * sigma)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_a_low_pass_delays_by_what_it_says(order):
    log = still(20, 200)
    ramp = replace(
        log, gyro=np.outer(log.t, [1, 0, 0]) + np.outer(np.sin(120 * np.pi * log.t), [0, 1, 0])
    )
    filtered = undrift.low_pass(ramp, 5, order)
    np.testing.assert_allclose(filtered.log.gyro[1000:, 0], log.t[1000:] - filtered.delay)
    assert filtered.log.gyro[1000:, 1].std() < 0.05
    with pytest.raises(UndriftError, match="100 Hz"):
        undrift.low_pass(log, 100)


def test_pulses_put_a_drifting_clock_right():
    def own(true):
        return 0.37 + true * 1.0003 + 0.002 * np.sin(true / 100)

    true = np.arange(0, 600, 0.01)
    pulses = np.r_[own(np.r_[1:200, 230:599].astype(float)), 77.77]
    log = undrift.align_to_pps(replace(still(600, 100), t=own(true)), pulses, first_second=1001)
    np.testing.assert_allclose(log.epoch_ns / 1e9 + log.t, 1000 + true, atol=2e-4)
    with pytest.raises(UndriftError, match="one second apart"):
        undrift.align_to_pps(log, np.arange(10) * 1000)


def test_two_imus_are_placed_and_agree_after_correction(calibration):
    truth = tumbling(60, 200).imu
    turn, arm = Rotation.from_rotvec([0.3, -2, 1]), np.array([0.1, 0, -0.05])
    spin = cross_matrix(truth.gyro)
    force = truth.accel + (np.gradient(spin, truth.t, axis=0) + spin @ spin) @ arm
    other = ImuLog(
        truth.t + 100.0123, turn.inv().apply(np.array(truth.gyro)), turn.inv().apply(force)
    )
    models = [
        SensorModel(gyro_matrix=np.eye(3) * 1.02, gyro_bias=[0.01, 0, 0]),
        SensorModel(accel_matrix=np.eye(3) * 0.98, accel_bias=[0, 0.2, 0]),
    ]
    a, b = (Recording(str(k), noisy(models[k].distort(x), k)) for k, x in enumerate((truth, other)))
    found = undrift.compare(
        a, b, [Calibration(model=m, block_s=0.1, rest=calibration.rest) for m in models]
    )
    assert found.delay_s == pytest.approx(100.0123, abs=2e-4)
    np.testing.assert_allclose(found.R_ab, turn.as_matrix(), atol=2e-4)
    np.testing.assert_allclose(found.lever_arm, arm, atol=2e-3)
    assert found.corrected.gyro < found.raw.gyro / 20
    assert found.corrected.accel < found.raw.accel / 20
    with pytest.raises(UndriftError, match="no rotation"):
        undrift.compare(a, replace(b, imu=replace(b.imu, gyro=-b.imu.gyro)))


def test_resampling_keeps_each_magnetometer_reading_once():
    t = np.arange(400) / 200
    mag = np.where(np.arange(400)[:, None] % 8 == 2, t[:, None] + np.ones(3), np.nan)
    log = ImuLog(t, np.zeros((400, 3)), np.ones((400, 3)), mag=mag)
    for rate in (50, 800):
        found = undrift.resample(log, np.arange(2 * rate) / rate).mag
        np.testing.assert_array_equal(found[np.isfinite(found[:, 0])], mag[2::8])


@pytest.mark.parametrize(
    ("gain", "cause"), [(2, "2 times"), (0.5, "0.5 times"), (-1, "wrong sign")]
)
def test_a_gyro_against_known_rates(gain, cause):
    true, noise = np.random.default_rng(0).normal(size=(2, 500))
    with pytest.raises(UndriftError, match=cause):
        Response.between(gain * true, true).check("the fixes show")
    assert Response.between(1.1 * true + 0.1 * noise, true).gain == pytest.approx(1.1, abs=0.02)
    assert Response.between(gain * true + 5 * noise, true).gain is None
