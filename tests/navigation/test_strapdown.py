from dataclasses import replace

import numpy as np
import pandas
import pyins
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

import undrift
from undrift.core.earth import EARTH_RATE, Earth, normal_gravity
from undrift.navigation.strapdown import State, strapdown

from makers import circling, noisy, still

ORIGIN = State(Rotation.identity(), np.zeros(3), np.zeros(3))


def perfect(name, seconds=None, **changes):
    scenario = undrift.load_scenario(name, "perfect", seconds).but(vibration=0, **changes)
    return undrift.simulate_scenario(scenario)


def test_a_perfect_imu_stays_put_on_the_turning_earth():
    latitude, log = 0.9, still(3600, 10)
    gyro = np.tile([0, EARTH_RATE * np.cos(latitude), EARTH_RATE * np.sin(latitude)], (36000, 1))
    earth = Earth(9.80665, latitude)
    assert np.abs(strapdown(replace(log, gyro=gyro), ORIGIN, earth).position).max() < 0.01


def test_a_velocity_error_swings_with_the_schuler_period():
    run = perfect("rest", 3000, rate=10, latitude=0.0)
    path = strapdown(
        run.recording.imu, replace(ORIGIN, velocity=np.array([0, 0.01, 0])), run.truth.earth
    )
    assert path.t[path.position[:, 1].argmax()] == pytest.approx(84.3 * 60 / 4, rel=0.01)


def test_gravity_is_normal_to_the_ellipsoid_and_falls_with_height():
    earth = Earth(normal_gravity(0.8), 0.8)
    here, above, east = earth.field(np.array([[0, 0, 0], [0, 0, 1000], [10_000, 0, 0]]))
    np.testing.assert_allclose(here, [0, 0, -earth.gravity], atol=1e-12)
    assert above[2] - here[2] == pytest.approx(3.086e-3, rel=2e-3)
    assert east[0] / east[2] == pytest.approx(10_000 / 6_389_152, rel=1e-4)


def test_a_perfect_imu_closes_a_circle_on_uneven_stamps():
    recording = circling(2 * np.pi / 0.5 * 3)
    t = np.sort(
        np.r_[
            0, np.random.default_rng(0).uniform(0, 12 * np.pi, len(recording.imu.t) - 2), 12 * np.pi
        ]
    )
    path = strapdown(replace(recording.imu, t=t), State.of(recording.reference), Earth())
    np.testing.assert_allclose(path.position[-1], path.position[0], atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(path.position, axis=1), 2, atol=1e-4)


def test_one_step_has_the_coning_and_sculling_terms():
    dt, (w0, w1, f0, f1) = 0.02, np.random.default_rng(0).normal(0, [[1], [1], [10], [10]], (4, 3))

    def slope(t, y):
        R, w, f = y[:9].reshape(3, 3), w0 + (w1 - w0) * t / dt, f0 + (f1 - f0) * t / dt
        return np.r_[np.cross(R, w).ravel(), R @ f]

    exact = solve_ivp(slope, (0, dt), np.r_[np.eye(3).ravel(), 0, 0, 0], rtol=1e-12, atol=1e-14).y[
        :, -1
    ]
    path = strapdown(undrift.ImuLog([0, dt], [w0, w1], [f0, f1]), ORIGIN, Earth(0))
    coning, sculling = (
        dt**2 / 12 * np.linalg.norm(x)
        for x in (np.cross(w0, w1), np.cross(w0, f1) + np.cross(f0, w1))
    )
    assert np.linalg.norm(path.R_wb[1].as_matrix().ravel() - exact[:9]) < 0.03 * coning
    assert np.linalg.norm(path.velocity[1] - exact[9:]) < 0.05 * sculling


@pytest.mark.parametrize(
    "name", ["rest", "six-faces", "by-hand", "rate-table", "circle", "car", "multirotor", "tumble"]
)
def test_every_motion_is_consistent_with_its_readings(name):
    recording = perfect(name, 50, rate=500).recording
    path = undrift.dead_reckon(recording, from_reference=True)
    true = recording.reference.between(path.t[0], np.inf)
    assert (path.R_wb.inv() * true.R_wb).magnitude().max() < 2e-5
    assert np.abs(path.position - true.position).max() < 0.02


def test_it_agrees_with_python_ins():
    run = perfect("car", 300)
    log = noisy(run.recording.imu)
    ours = strapdown(log, ORIGIN, run.truth.earth)
    frame = pandas.DataFrame(log.samples, log.t, pyins.util.GYRO_COLS + pyins.util.ACCEL_COLS)
    # Its world is north-east-down, in which x east and z up is a roll of 180° and a heading of 90°.
    start = pandas.Series([45.0, 0, 0, 0, 0, 0, 180, 0, 90], pyins.util.TRAJECTORY_COLS, name=0.0)
    increments = pyins.strapdown.compute_increments_from_imu(frame, "rate")
    lla = pyins.strapdown.Integrator(start).integrate(increments)[["lat", "lon", "alt"]].to_numpy()
    theirs = pyins.transform.lla_to_ned(lla, [45, 0, 0])[:, [1, 0, 2]] * [1, 1, -1]
    drift = np.linalg.norm(ours.position - run.recording.reference.position, axis=1).max()
    assert drift > 100
    assert np.linalg.norm(ours.position - theirs, axis=1).max() < 0.05


@pytest.mark.parametrize("up", [(0, 0, 1), (0.3, -0.2, -1), (1, 0, 0)])
def test_static_alignment_levels_and_sets_the_heading(up):
    path = undrift.dead_reckon(undrift.Recording("", still(10, up=up)), heading=0.0)
    assert np.abs(path.position).max() < 1e-9
    pointer = path.R_wb[0].apply([0, 1, 0] if up[0] == 1 else [1, 0, 0])
    assert pointer[0] == pytest.approx(0, abs=1e-12)
    assert pointer[1] > 0.9


def test_north_is_found_by_a_good_gyro_and_refused_for_a_cheap_one():
    good, cheap = (
        undrift.simulate_scenario(undrift.load_scenario(grade, duration=600)).recording
        for grade in ("tactical", "consumer")
    )
    assert np.degrees(undrift.dead_reckon(good, heading=None, align_s=600).R_wb[0].magnitude()) < 15
    with pytest.raises(undrift.UndriftError, match="north cannot be found"):
        undrift.dead_reckon(cheap, heading=None, align_s=600)


def test_a_log_that_starts_moving_is_refused():
    with pytest.raises(undrift.UndriftError, match="--from-reference"):
        undrift.dead_reckon(circling())


def test_the_budget_follows_the_closed_forms():
    gyro, accel = {"bias": 1e-4, "white_noise": 1e-4}, {"bias": 0.01, "white_noise": 1e-3}
    scenario = undrift.Scenario(duration=40, rate=10, gyro=gyro, accel=accel)
    budget = undrift.drift_budget(scenario, runs=200)
    t, g = budget.t[-1], 9.80665
    expected = {
        "gyro.bias": np.sqrt(2) * 1e-4 * g * t**3 / 6,
        "accel.bias": np.sqrt(3) * 0.01 * t**2 / 2,
        "gyro.white_noise": np.sqrt(2) * 1e-4 * g * np.sqrt(t**5 / 20),
        "accel.white_noise": np.sqrt(3) * 1e-3 * np.sqrt(t**3 / 3),
    }
    assert list(budget.sources) == list(expected)
    assert {k: d.position_m[-1] for k, d in budget.sources.items()} == pytest.approx(
        expected, rel=0.1
    )
    sizes = list(expected.values())
    assert budget.raw.position_m[-1] == pytest.approx(np.linalg.norm(sizes), rel=0.1)
    assert budget.compensated.position_m[-1] == pytest.approx(np.linalg.norm(sizes[2:]), rel=0.1)


def test_rounding_is_budgeted_as_noise_dithers_it():
    gyro = {"white_noise": 1e-3, "resolution": 0.01}
    scenario = undrift.Scenario(duration=20, motion={"kind": "circle", "rate": 0.004}, gyro=gyro)
    found = undrift.drift_budget(scenario, runs=60).sources["gyro.resolution"].attitude_deg[-1]
    assert np.radians(found) == pytest.approx(np.sqrt(3 * 0.01**2 / 12 * 0.01 * 20), rel=0.15)
