import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from undrift import ImuLog, SensorModel, Trajectory, UndriftError
from undrift.core.earth import normal_gravity
from undrift.core.rotations import OpenLoop
from undrift.core.series import Blocks, Grid, following, leads, within
from undrift.simulate.rig import consumer_sensor
from undrift.simulate.sensor import loop_state

from makers import still, tumbling

seeds = st.integers(0, 2**32 - 1)


@given(seeds)
def test_correct_undoes_distort(seed):
    rng = np.random.default_rng(seed)
    model = consumer_sensor(rng).model
    log = ImuLog(np.arange(50.0), *rng.normal(0, 5, (2, 50, 3)), rng.uniform(-60, 100, 50))
    assert np.abs(model.distort(log).samples - log.samples).max() > 0.01
    np.testing.assert_allclose(model.correct(model.distort(log)).samples, log.samples, atol=1e-12)


def test_distortion_follows_the_stated_equation():
    model = SensorModel(
        gyro_matrix=[[1.1, 0.2, 0], [0, 1, 0], [0, 0, 1]],
        g_sensitivity=[[0, 0, 0.01], [0, 0, 0], [0, 0, 0]],
        gyro_bias=[0.5, 0, 0],
    )
    log = ImuLog([0, 1], [[1, 2, 3]] * 2, [[0, 0, 10]] * 2)
    np.testing.assert_allclose(model.distort(log).gyro[0], [1.1 + 0.4 + 0.1 + 0.5, 2, 3])


@pytest.mark.parametrize("angle", [1e-9, 1.0, np.pi - 1e-6, 20.0])
def test_a_constant_rate_integrates_to_its_angle(angle):
    t, axis = np.linspace(0, 1, 101), np.array([2, -1, 2]) / 3
    found = OpenLoop(t, np.tile(angle * axis, (101, 1))).at(np.array([0.505, 1]))
    expected = Rotation.from_rotvec(np.outer([0.505, 1], angle * axis))
    assert (found.inv() * expected).magnitude().max() < 1e-12


def test_turns_compose_in_the_body_frame():
    gyro = np.repeat([[np.pi / 2, 0, 0], [0, np.pi / 2, 0]], 1000, axis=0)
    found = OpenLoop(np.arange(2000) / 1000, gyro).at_samples[-1]
    assert (found.inv() * Rotation.from_euler("XY", [90, 90], degrees=True)).magnitude() < 3e-3


def test_a_lag_trails_a_ramp_by_its_time_constant():
    t = np.arange(0, 100, 0.01)
    lead = leads(t, 0.5 * t, np.array([2.0, 10.0]))
    np.testing.assert_allclose(
        lead, 0.5 * np.array([2, 10]) * -np.expm1(-t[:, None] / [2, 10]), atol=3e-3
    )


@given(seeds, st.integers(1, 40))
def test_streamed_blocks_are_the_grid(seed, chunk):
    rng = np.random.default_rng(seed)
    t, x = np.cumsum(rng.exponential(0.04, 200)), rng.normal(size=(200, 2))
    blocks = Blocks(0.1, 2)
    means = [blocks(t[k : k + chunk], x[k : k + chunk])[0] for k in range(0, 200, chunk)]
    np.testing.assert_allclose(np.concatenate(means), Grid(t, 0.1).mean(x)[:-1], atol=1e-12)


def test_gravity_at_the_equator_and_the_pole():
    assert normal_gravity(0) == pytest.approx(9.78033, abs=1e-5)
    assert normal_gravity(np.pi / 2) == pytest.approx(9.83218, abs=1e-5)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ImuLog([0, 0], np.ones((2, 3)), np.ones((2, 3))), "must increase"),
        (lambda: ImuLog([0, 1], np.ones((2, 2)), np.ones((2, 3))), "gyro must have shape"),
        (lambda: ImuLog([0, 1], np.ones((2, 3)), np.full((2, 3), np.nan)), "accel must be finite"),
        (lambda: Trajectory([0, 1], np.ones((2, 3)), np.ones((2, 4))), "unit quaternions"),
    ],
)
def test_types_are_checked(make, cause):
    with pytest.raises(UndriftError, match=cause):
        make()


def test_types_are_frozen():
    with pytest.raises(ValueError, match="read-only"):
        still().gyro[0] = 1


def test_simulated_readings_are_derivatives_of_the_trajectory():
    recording = tumbling(20, 1000)
    log, truth = recording.imu, recording.reference
    rate = (truth.R_wb[:-2].inv() * truth.R_wb[2:]).as_rotvec() / 0.002
    force = truth.R_wb[1:-1].inv().apply(np.diff(truth.position, 2, axis=0) * 1e6 + [0, 0, 9.80665])
    np.testing.assert_allclose(log.gyro[1:-1], rate, atol=1e-4)
    np.testing.assert_allclose(log.accel[1:-1], force, atol=1e-2)


def test_hysteresis_depends_on_the_path_and_not_the_pace():
    fast, slow = (
        loop_state(np.r_[np.linspace(0, 30, n), np.linspace(30, 28, n)], 2) for n in (9, 999)
    )
    assert fast[-1] == pytest.approx(slow[-1])
    assert slow[-1] == pytest.approx(-1 + 2 / np.e, abs=1e-5)


@given(seeds, st.integers(2, 300), st.booleans())
def test_following_is_a_binary_search_for_times_in_any_order(seed, n, ordered):
    rng = np.random.default_rng(seed)
    t = np.cumsum(rng.exponential(1, n))
    at = np.append(rng.uniform(-1, t[-1] + 1, rng.integers(400)), rng.choice(t, 20))
    at = np.sort(at) if ordered else at
    assert following(t, at).tolist() == np.searchsorted(t, at).clip(1, n - 1).tolist()


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9))))
def test_a_time_is_within_spans_that_may_overlap_or_be_empty(spans):
    found = within(np.arange(10.0), np.array(spans, float).reshape(-1, 2))
    assert list(found) == [any(a <= t < b for a, b in spans) for t in range(10)]
