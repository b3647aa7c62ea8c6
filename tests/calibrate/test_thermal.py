"""The optional terms: thermal tables and scale, and nonlinearity."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import undrift
from undrift import Recording, SensorModel
from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.solver.gauss_newton import solve
from undrift.core.model.sensor import Nonlinearity, Thermal

import benches
from makers import noisy, still, tumbling


def fitted(recording):
    return solve([survey(recording, 0.1)]).model


def with_bias(log, bias):
    return Recording("", noisy(replace(log, gyro=log.gyro + bias(log.temp)[:, None])))


def gyro_error(model, bias, temps):
    held = (still(2, temp=lambda t, T=T: T + 0 * t) for T in temps)
    return np.array(
        [
            model.correct(replace(log, gyro=log.gyro + bias(log.temp)[:, None])).gyro[0]
            for log in held
        ]
    )


@given(st.integers(0, 1000))
def test_correct_undoes_distort_with_every_term(seed):
    rng = np.random.default_rng(seed)
    sizes = np.array([1e-4, 1e-6, 1e-8, 1e-4, 1e-3, 1e-3])
    terms = {"low": 0, "high": 50, "reference": 25, "lags": [30], "knots": [10, 30]}
    model = SensorModel(
        gyro_matrix=np.eye(3) + rng.normal(0, 0.02, (3, 3)),
        thermal=Thermal(
            **terms, coefficients=rng.normal(0, sizes, (6, 6)), scale=rng.normal(0, sizes, (6, 6))
        ),
        nonlinearity=Nonlinearity(
            reach=np.full(6, 8), coefficients=rng.normal(0, [1e-3, 1e-4, 1e-5], (6, 3))
        ),
    )
    log = undrift.ImuLog(np.arange(50), *rng.normal(0, 6, (2, 50, 3)), rng.uniform(-10, 60, 50))
    assert np.abs(model.distort(log).samples - log.samples).max() > 0.01
    np.testing.assert_allclose(model.correct(model.distort(log)).samples, log.samples, atol=1e-10)


def test_a_table_is_chosen_for_a_kink_and_a_polynomial_for_a_curve():
    log = still(1800, 20, temp=lambda t: 20 + 40 * np.sin(t / 95))

    def kinked(temp):
        return 3e-4 * np.abs(temp - 10)

    model = fitted(with_bias(log, kinked))
    assert len(model.thermal.knots) == 7
    assert np.abs(gyro_error(model, kinked, [-15, 10, 33])).max() < 2e-4
    smooth = fitted(with_bias(log, lambda temp: 2e-6 * temp**2)).thermal
    assert (len(smooth.knots), len(smooth.lags), smooth.scale) == (0, 0, None)


def test_a_long_soak_does_not_cost_the_cold_end():
    def wavy(temp):
        return 2e-3 * np.sin(temp / 3)

    even = still(3000, 20, temp=lambda t: np.interp(t, [0, 3000], [-20, 60]))
    soaked = still(3000, 20, temp=lambda t: np.interp(t, [0, 300, 3000], [-20, 57, 60]))
    errors = [
        np.sqrt(np.mean(gyro_error(fitted(with_bias(log, wavy)), wavy, range(-19, 10)) ** 2))
        for log in (even, soaked)
    ]
    assert errors[1] < 1.2 * errors[0]


def test_thermal_scale_is_found_on_a_table():
    steps = benches.table_steps(np.pi / 2)
    scenario = benches.scenario("rate-table", steps=steps, repeat=3)
    scenario = scenario.but(temperature=[(0, 25), (200, 60), (550, -10), (700, 25)])
    model = fitted(benches.run(scenario))
    true = benches.truth(scenario, model)
    expected = [true[f"{t} thermal scale slope", a] for t in ("gyro", "accel") for a in "xyz"]
    np.testing.assert_allclose(model.thermal.scale[:, 0], expected, atol=4e-5)


def test_one_pose_never_gives_a_thermal_scale():
    log = still(1200, 20, temp=lambda t: 20 + 40 * np.sin(t / 95))
    bent = replace(log, accel=log.accel + np.outer(np.sin(log.temp / 5), [0, 0, 0.05]))
    assert fitted(Recording("", noisy(bent))).thermal.scale is None


@pytest.mark.parametrize("term", [None, 0, 1, 2])
def test_a_bend_is_kept_only_where_there_is_one(term):
    coefficients = np.zeros((6, 3))
    if term is not None:
        coefficients[3:, term] = np.array([1, -1, 0.7]) * [3e-3, 3e-4, 2e-5][term]
    true = SensorModel(nonlinearity=Nonlinearity(reach=np.full(6, 50), coefficients=coefficients))
    recording = tumbling(240, 50)
    log = true.distort(recording.imu)
    model = fitted(replace(recording, imu=noisy(log, accel=3e-3)))
    if term is None:
        assert model.nonlinearity is None
    else:
        np.testing.assert_allclose(
            model.nonlinearity.coefficients[3:, term], coefficients[3:, term], rtol=0.3
        )
        assert np.abs(model.correct(log).accel - recording.imu.accel).max() < 3e-3
