"""The guard, the health monitor, and a corrector's state."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undrift import Corrector, Status, UndriftError, apply
from undrift.chain.networks.guard import FADE, RECOVERY, WARM_UP

import faults
from makers import noisy, still

PLAIN = ["classical", "rest"]


def resting(calibration, seconds=30, rate=50):
    return noisy(calibration.model.distort(still(seconds, rate, temp=lambda t: 25 + t / 100)))


def run(calibration, log, samples=None, **options):
    samples = log.samples if samples is None else samples
    return Corrector(calibration, **options).run(log.t, samples[:, :3], samples[:, 3:], log.temp)


def times(log, status, bit):
    return log.t[status & bit > 0]


@pytest.mark.parametrize(("fault", "span"), faults.FAULTS.items())
def test_a_fault_leaves_it_no_worse_than_without_the_network(calibration, fault, span):
    assert faults.error_ratio(calibration, fault, 0).max() < 1.05
    guarded, bare = (
        faults.error_ratio(faults.misled(calibration), fault, 0, guard, span).max()
        for guard in (True, False)
    )
    assert guarded < 1.05 < bare


def test_in_health_the_guard_keeps_the_networks_gain(calibration):
    guarded, bare = (
        np.mean([faults.error_ratio(calibration, "none", seed, guard) for seed in range(3)], axis=0)
        for guard in (True, False)
    )
    assert (guarded < 0.9).all()
    assert (guarded < 1.03 * bare).all()


def test_it_warms_up_and_falls_back_to_exactly_the_chain_without_the_network(calibration):
    log = resting(calibration)
    log = replace(log, temp=log.temp + 30 * (log.t >= 20))
    found, status = run(calibration, log, stages=["classical", "network"])
    plain = run(calibration, log, stages=["classical"])[0]
    assert times(log, status, Status.WARMING_UP).max() == pytest.approx(WARM_UP, abs=0.03)
    off = (log.t < WARM_UP) | (log.t > 20.2 + FADE)
    np.testing.assert_allclose(found[off], plain[off], atol=1e-14)
    assert (status[off] & Status.FALLBACK).all()
    on = (log.t > WARM_UP + FADE) & (log.t < 20)
    assert not (status[on] & Status.FALLBACK).any()
    assert np.abs(found - plain)[on].mean() > 1e-4


def test_a_bias_found_at_rest_is_removed_once_as_the_network_fades_in_and_out(calibration):
    network = calibration.network
    constant = network.but(head_weights=0 * network.head_weights, head_bias=np.full(6, 0.5))
    log = resting(calibration, 40)
    samples = log.samples
    samples[:, 5] += np.sin(7 * log.t) * (log.t > 2.9) + 60 * (log.t == 30)  # never at rest again
    found = run(calibration.but(network=constant), log, samples)[0]
    for start in (10, 31.2):
        left = found[(log.t > start) & (log.t < start + 1.8), :3].mean(axis=0)
        assert (np.abs(left) < 0.3 * np.tanh(0.5) * network.bound[:3]).all()


def test_fading_has_no_step_and_no_chatter(calibration):
    log = resting(calibration, 60)
    samples = log.samples
    samples[[500, 560, 640, 700, 790], 5] += 60
    found, status = run(calibration, log, samples)
    with_it, plain = (
        run(calibration, log, samples, **o)[0] for o in ({"guard": False}, {"stages": PLAIN})
    )
    faded = times(log, status, Status.FALLBACK)
    faded = faded[faded > 5]
    assert np.diff(faded).max() < 0.03
    assert (faded[0], faded[-1]) == pytest.approx((10, 15.9 + RECOVERY + FADE), abs=0.15)
    assert len(times(log, status, Status.SHOCK)) == 10
    back = (log.t > 17) & (log.t < 22)
    assert (
        np.abs(np.diff((found - plain)[back, 3:], axis=0)).max()
        < 0.1 * np.abs(with_it - plain)[back].max()
    )


@pytest.mark.parametrize("cause", ["rate", "vibration", "sample rate"])
def test_conditions_outside_training_are_flagged(calibration, cause):
    log = resting(calibration, 20, 200 if cause == "sample rate" else 50)
    late, samples = log.t >= 10, log.samples
    samples[late, 2] += 15 * (cause == "rate")
    samples[late, 3:] += (cause == "vibration") * np.random.default_rng(0).normal(
        0, 4, (late.sum(), 3)
    )
    flagged = run(calibration, log, samples)[1] & Status.OUTSIDE_TRAINING > 0
    assert flagged[log.t > 10.2].mean() > 0.95
    assert flagged[~late].any() == (cause == "sample rate")


def test_clipping_under_one_sided_vibration_is_flagged(calibration):
    log = resting(calibration)
    samples = log.samples
    samples[:, 5] = (samples[:, 5] + 12 * np.sin(log.t * 37)).clip(max=19.6)
    clipped = run(calibration, log, samples, stages=PLAIN)[1] & Status.CLIPPED > 0
    assert np.array_equal(np.flatnonzero(clipped), np.flatnonzero(samples[:, 5] == 19.6)[3:])


@pytest.mark.parametrize("noise", [0, 0.02, 0.05, 0.1, 1])
@pytest.mark.parametrize("ramp", [1e-3, 2])
def test_a_steady_turn_is_clipped_only_beyond_the_range(calibration, noise, ramp):
    t, rng = np.arange(20_000) / 100, np.random.default_rng(0)
    turn = np.outer(np.clip((t - 5) / ramp, 0, 1), [0, 0, 300])
    counts = np.round(16.4 * rng.normal(turn, noise))
    for limit in (32767, 4100)[: 1 + (noise > 0.02)]:
        gyro = np.radians(counts.clip(max=limit) / 16.4)
        status = Corrector(calibration).run(t, gyro, 0 * gyro + [0, 0, 9.8], 25 + 0 * t)[1]
        assert set(status[t > 8] & Status.CLIPPED) == {Status.CLIPPED * (limit == 4100)}
        assert not (status & Status.CLIPPED)[counts[:, 2] < limit].any()


@given(
    st.lists(
        st.tuples(st.integers(0, 399), st.integers(0, 6), st.sampled_from([np.nan, np.inf, -1e29])),
        max_size=20,
    ),
    st.integers(1, 60),
)
def test_invalid_input_gives_finite_output_in_chunks_of_any_size(calibration, damage, chunk):
    log = resting(calibration, 8)
    x = np.column_stack([log.samples, log.temp])
    for row, column, value in damage:
        x[row, column] = value
    columns = log.t, x[:, :3], x[:, 3:6], x[:, 6]
    whole, status = Corrector(calibration).run(*columns)
    assert np.abs(whole).max() < 11
    assert set(np.flatnonzero(status & Status.INVALID)) == {row for row, _, _ in damage}
    corrector = Corrector(calibration)
    parts = [corrector.run(*(c[k : k + chunk] for c in columns)) for k in range(0, 400, chunk)]
    assert np.array_equal(np.concatenate([samples for samples, _ in parts]), whole)
    assert np.array_equal(np.concatenate([status for _, status in parts]), status)


@pytest.mark.parametrize("axis", [1, 5])
@pytest.mark.parametrize("start", [101, 150, 199])
def test_a_shifted_bias_is_reported_within_200_s(calibration, axis, start):
    calibration = calibration.but(gravity=9.80665, rest=calibration.rest.but(gravity_limit=0.12))
    log = resting(calibration, 500)
    shift = np.outer(log.t >= start, np.eye(6)[axis] * np.repeat([np.radians(0.5), 0.2], 3))
    result = apply(calibration, log.with_samples(log.samples + shift))
    stale = times(log, result.status, Status.STALE)
    assert start < stale[0] < start + 200
    assert (result.status[log.t > stale[0]] & Status.FALLBACK).all()
    assert "calibrate again" in result.notes[-1]
    assert 100 < times(log, result.status, Status.HEALTHY)[0] < 101


def test_with_no_rest_health_is_unverified(calibration):
    truth, samples = faults.faulty("none", 0)
    moving = truth.t > 20
    samples[:, 2] += 0.2 * np.sin(truth.t * 3)
    corrector = Corrector(calibration)
    corrector.run(truth.t[moving], samples[moving, :3], samples[moving, 3:], truth.temp[moving])
    assert corrector.health == "unverified"


@pytest.mark.parametrize(
    ("extra", "verdict"), [(0, "healthy"), (2, "stale"), (2 * np.sin(np.arange(101) / 4), "stale")]
)
def test_innovations_are_judged_by_mean_and_autocorrelation(calibration, extra, verdict):
    log, corrector = resting(calibration, 101), Corrector(calibration, ["classical"])
    innovations = np.random.default_rng(0).normal(size=(3, 101)) + extra
    for second, innovation in enumerate(innovations.T):
        part = log.between(second, second + 1)
        corrector.observe(innovation)
        corrector.run(part.t, part.gyro, part.accel, part.temp)
    assert corrector.health == verdict


def test_state_is_saved_restored_and_reset(calibration, runs):
    calibration = calibration.but(rest=calibration.rest.but(levelling=True))
    log = runs[0].imu
    early, late = (
        [x[k] for x in (log.t, log.gyro, log.accel, log.temp)] for k in np.s_[:2503, 2503:]
    )
    first, second = Corrector(calibration), Corrector(calibration)
    before = first.run(*early)[0]
    second.restore(saved := first.save())
    assert np.array_equal(second.run(*late)[0], apply(calibration, log).log.samples[2503:])
    second.reset()
    assert np.array_equal(second.run(*early)[0], before)
    for corrector, state in ((Corrector(calibration, PLAIN), saved), (second, saved[:-1] + b"x")):
        with pytest.raises(UndriftError, match="damaged, or of another"):
            corrector.restore(state)
