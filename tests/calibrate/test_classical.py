from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from undrift import ImuLog, Recording, SensorModel, Trajectory, UndriftError
from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.solver.gauss_newton import solve
from undrift.calibrate.solver.least_squares import correlation_time
from undrift.calibrate.solver.parameters import Layout
from undrift.core.arrays import TRIADS
from undrift.core.model.sensor import Thermal
from undrift.simulate.rig import consumer_sensor, record

from makers import circling, noisy, still, tumbling


def solved(*recordings):
    return solve([survey(recording, 0.1) for recording in recordings])


def observed(solution):
    return {(e.group, e.axis) for e in solution.estimates if e.sigma is not None}


def sensor(seed=0):
    return consumer_sensor(np.random.default_rng(seed)).model.but(thermal=None)


def measured(recording, model, seed=0):
    return replace(recording, imu=noisy(model.distort(recording.imu), seed))


@pytest.mark.parametrize("make", [tumbling, circling])
def test_a_perfect_imu_leaves_no_residual(make):
    s = survey(make(), 0.1)
    assert max(np.abs(r.values).max() for r in s.residuals(s.recording.imu)) < 1e-3


@pytest.mark.parametrize("triad", TRIADS)
def test_operators_match_numerical_jacobians(triad):
    s = survey(tumbling(), 0.1)
    log, rng = s.recording.imu, np.random.default_rng(0)
    change = np.zeros((len(s.grid), 6))
    change[:, TRIADS[triad]] = 1e-5 * np.sin(
        np.outer(s.grid.edges[:-1], rng.uniform(0.2, 1, 3)) + 1
    )
    moved = s.residuals(log.with_samples(log.samples + change[s.grid.index]))
    pairs = [(a, b) for a, b in zip(s.residuals(log), moved, strict=True) if a.triad == triad]
    assert {a.kind for a, _ in pairs} == {"rest", "reference"}
    for before, after in pairs:
        difference = (after.values - before.values).ravel()
        residual = difference - before.operator @ change.ravel()
        if before.kind == "rest" and triad == "accel":  # the rest's direction moves with it
            basis = before.nuisance.toarray()
            residual -= basis @ np.linalg.lstsq(basis, residual, rcond=1e-6)[0]
        assert np.abs(residual).max() < 2e-7


def test_a_model_is_recovered_despite_spikes_gaps_tilt_and_a_lever_arm():
    model, recording = sensor(), tumbling(180)
    truth, rng = recording.reference, np.random.default_rng(1)
    spikes = rng.normal(0, 0.05, (len(truth.t), 3)) * (rng.random((len(truth.t), 1)) < 0.02)
    keep = np.sin(truth.t / 3) < 0.9
    marker = Trajectory(
        truth.t[keep],
        (truth.position + truth.R_wb.apply([0.1, -0.05, 0.08]) + spikes)[keep],
        (truth.R_wb * Rotation.from_rotvec(spikes)).as_quat(scalar_first=True)[keep],
    ).turned(Rotation.from_rotvec([0.01, -0.005, 0]))
    solution = solved(replace(measured(recording, model), reference=marker))
    assert not solution.missing
    np.testing.assert_allclose(solution.model.matrix, model.matrix, atol=4e-4)
    np.testing.assert_allclose(solution.model.g_sensitivity, model.g_sensitivity, atol=1e-5)
    np.testing.assert_allclose(solution.model.gyro_bias, model.gyro_bias, atol=1e-4)
    np.testing.assert_allclose(solution.model.accel_bias, model.accel_bias, atol=2e-3)


def test_each_recording_gets_its_own_turn_on_bias():
    model, offsets = sensor(), np.array([[2e-3, 0, 0], [-2e-3, 1e-3, 0], [0, -1e-3, 0]])
    solution = solved(
        *(
            measured(tumbling(seed=n), model.but(gyro_bias=model.gyro_bias + offset), n)
            for n, offset in enumerate(offsets)
        )
    )
    np.testing.assert_allclose(solution.turn_on[:, :3], offsets, atol=1e-4)
    assert solution.turn_on_spread[0] > solution.turn_on_spread[2]


def test_stated_uncertainties_are_the_size_of_the_errors():
    whitened = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        true = replace(consumer_sensor(rng, hysteresis=False), model=sensor(seed))
        run = record("", true, rng, 100)
        solution = solved(replace(run, imu=replace(run.imu, temp=None)))
        W = np.column_stack(
            [true.model.matrix - np.eye(6), np.r_[true.model.gyro_bias, true.model.accel_bias]]
        )
        for parameter, estimate in zip(
            Layout(None, None).parameters, solution.estimates, strict=False
        ):
            value = np.sum(W * parameter.pattern[:, :7]) / np.sum(parameter.pattern**2)
            whitened.append((estimate.value - value) / estimate.sigma)
    assert 0.5 < np.std(whitened) < 1.2
    assert np.mean(np.abs(whitened) < 1.96) > 0.92


def test_one_pose_reveals_biases_alone_and_the_rest_is_left_alone():
    solution = solved(measured(Recording("", still(60)), sensor()))
    assert observed(solution) == {("gyro bias", axis) for axis in "xyz"} | {("accel bias", "z")}
    assert np.array_equal(solution.model.matrix, np.eye(6))
    assert "gyro scale" in solution.missing["turns"]
    # Scale is indistinguishable from that bias, and its uncertainty must show.
    assert next(e.sigma for e in solution.estimates if e.group == "accel bias" and e.sigma) > 0.1


def test_many_poses_reveal_the_accelerometer_but_not_its_mounting():
    directions = np.random.default_rng(0).normal(size=(20, 3))
    force = np.concatenate([still(5, up=up).accel for up in directions])
    log = ImuLog(
        np.arange(len(force)) / 50 + 0.5 * (np.arange(len(force)) // 250), 0 * force, force
    )
    model = sensor()
    solution = solved(measured(Recording("", log), model))
    np.testing.assert_allclose(
        np.diag(solution.model.accel_matrix), np.diag(model.accel_matrix), atol=6e-4
    )
    assert solution.missing["tumble"] == ["accel mounting"]


def test_noise_on_an_axis_that_never_turns_is_not_taken_for_scale():
    t = np.arange(30_000) / 50
    yaw = Rotation.from_rotvec(np.outer(2 * np.sin(t / 2), [0, 0, 1]))
    log = replace(still(600), gyro=np.outer(np.cos(t / 2), [0, 0, 1]))
    reference = Trajectory(t, np.zeros((len(t), 3)), yaw.as_quat(scalar_first=True))
    model = solved(
        measured(Recording("", log, reference), SensorModel(gyro_matrix=1.02 * np.eye(3)))
    ).model
    np.testing.assert_allclose(np.diag(model.gyro_matrix), [1, 1, 1.02], atol=1e-4)


def test_thermal_lag_is_found_and_temperature_is_clamped():
    coefficients = np.outer([1, -1, 0.5, 10, -5, 8], [2e-4, 3e-6, 0, 1e-4])
    thermal = Thermal(low=-40, high=85, reference=25, lags=[100], coefficients=coefficients)
    log = still(1500, 20, temp=lambda t: 25 + 25 * np.sin(t / 120) * np.cos(t / 700))
    model = solved(measured(Recording("", log), SensorModel(thermal=thermal))).model
    assert model.thermal.lags.tolist() == [100]
    np.testing.assert_allclose(model.thermal.coefficients[:, 3], coefficients[:, 3], rtol=0.1)
    edge, beyond = (still(2, temp=lambda t, T=T: T + 0 * t) for T in (model.thermal.high, 120))
    assert np.array_equal(model.correct(edge).samples, model.correct(beyond).samples)


def test_a_steady_temperature_gives_no_thermal_model():
    log = still(60, temp=lambda t: np.random.default_rng(0).normal(25, 0.02, len(t)))
    assert solved(measured(Recording("", log), sensor())).model.thermal is None


@pytest.mark.parametrize(("channel", "name"), [(2, "gyro z"), (3, "accelerometer x")])
def test_a_dead_channel_is_refused(channel, name):
    recording = measured(tumbling(), sensor())
    log = recording.imu.with_samples(recording.imu.samples * (np.arange(6) != channel))
    with pytest.raises(UndriftError, match=f"{name} is dead"):
        solved(replace(recording, imu=log))


def test_correlation_time_of_an_autoregression():
    x = np.random.default_rng(0).normal(size=200_000)
    assert correlation_time(x) == pytest.approx(1, abs=0.05)
    coloured = np.convolve(x, 0.8 ** np.arange(60), "valid")
    assert correlation_time(coloured) == pytest.approx(1.8 / 0.2, rel=0.1)
