"""`fit` and `evaluate` on logs with no reference, checked against the truth that they never see."""

from dataclasses import replace

import numpy as np
import pytest

import undrift
from undrift import Recording, SensorModel
from undrift.calibrate.evidence.motion import INPUTS, LEAD, PLATFORM, _propagate
from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.solver.layout import layout_for
from undrift.calibrate.solver.ordinary_motion import TUNING, regression
from undrift.calibrate.tracker.platform import from_motion
from undrift.chain.tracker import kalman
from undrift.core.earth import Earth
from undrift.core.model.calibration import USUAL_DELAY
from undrift.core.model.sensor import Thermal
from undrift.core.series import interpolate
from undrift.io.output import write_log
from undrift.report.headline import headline
from undrift.simulate.motion import tumble

from makers import multirotor, noisy
from vehicles import measured, motion

MODEL = SensorModel(
    gyro_matrix=np.diag([1.06, 0.92, 0.98]),
    gyro_bias=[0.08, -0.02, 0.01],
    accel_bias=[-1.2, 0.4, 0.3],
)
MILD = SensorModel(gyro_bias=[0.01, -0.015, 0.006], accel_bias=[0.05, -0.04, 0.08])


def waved(seed, seconds=120):
    """By hand, with the rests cut out: the motion eases to a stop on either side of each."""
    found = tumble(np.arange(250 * seconds) / 100, np.random.default_rng(seed))
    log, path = found.readings(Earth()), found.trajectory
    k = np.flatnonzero(np.abs(log.gyro).max(axis=1) > 1e-9)[: 100 * seconds]
    t = np.arange(len(k)) / 100
    log = undrift.ImuLog(t, log.gyro[k], log.accel[k])
    return Recording(f"run-{seed}", log, undrift.Trajectory(t, path.position[k], path.q_wb[k]))


def bare(recording):
    return Recording(recording.name, recording.imu)


def tilts(calibration, recording):
    tilt = undrift.evaluate(calibration, [recording]).held_out_tilt
    return tilt.uncalibrated_deg, tilt.calibrated_deg


@pytest.fixture(scope="module")
def fitted():
    return undrift.fit([bare(measured(waved(n), MODEL, seed=n)) for n in range(3)])


def test_the_sensitivities_are_those_of_the_filter():
    s = survey(bare(replace(run := waved(0, 40), imu=noisy(run.imu))), 0.1)
    log, rng = s.recording.imu, np.random.default_rng(0)
    # With no noise that follows the data, the gains stay as they were.
    tuning = TUNING.but(scale_noise=0, agility_noise=0)
    base = s.motion.innovations(log, s.usable, tuning)
    error = rng.normal(0, 1e-5, (6, 7))
    lead = 1e-5 * np.hstack([0 * log.gyro, np.cross(log.gyro, log.accel)])
    changes = np.column_stack([log.samples, np.ones(len(log.t))]) @ error.T, lead
    expected = np.tensordot(base.by_error, error), 1e-5 * base.by_platform[:, :, LEAD]
    for change, linear in zip(changes, expected, strict=True):
        moved = s.motion.innovations(log.with_samples(log.samples + change), s.usable, tuning)
        assert (
            np.corrcoef((moved.values - base.values)[:, :2].ravel(), linear[:, :2].ravel())[0, 1]
            > 0.95
        )
        assert np.std(moved.values - base.values) == pytest.approx(np.std(linear), rel=0.25)


def test_a_log_with_no_rest_gives_biases_and_scales_within_their_intervals(fitted):
    assert not any(source.rest_s for source in fitted.sources)
    np.testing.assert_allclose(fitted.model.gyro_matrix, MODEL.gyro_matrix, atol=0.004)
    np.testing.assert_allclose(fitted.model.gyro_bias, MODEL.gyro_bias, atol=1e-3)
    np.testing.assert_allclose(fitted.model.accel_bias, MODEL.accel_bias, atol=0.05)
    scales = [e for e in fitted.estimates if e.group == "gyro scale"]
    for e, true in zip(scales, np.diag(MODEL.gyro_matrix) - 1, strict=True):
        assert abs(e.value - true) < 3 * e.sigma < 0.02
    assert fitted.delay_s == USUAL_DELAY


def test_the_estimated_tilt_error_is_the_true_one(fitted):
    run = measured(waved(9), MODEL)
    true, estimated = tilts(fitted, run), tilts(fitted, bare(run))
    assert true[1] < true[0] / 4
    np.testing.assert_allclose(np.divide(estimated, true), 1, atol=0.5)


def test_the_headline_shows_a_gain_only_where_there_is_one(fitted, tmp_path):
    for model, gain in ((MODEL, True), (MODEL.but(gyro_matrix=np.eye(3)), False)):
        evaluation = undrift.evaluate(fitted, [bare(measured(waved(9), model))])
        assert headline(fitted, evaluation).gain == gain
        undrift.write_report(fitted, evaluation, tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text()
        assert ('<header class="no-gain">' in page) != gain
        assert page.index("no calibration") < page.index("Each recording")


def test_the_commands_run_on_bare_logs(cli, tmp_path):
    paths = [tmp_path / f"{n}.csv" for n in range(2)]
    for n, path in enumerate(paths):
        write_log(path, measured(waved(n, 60), MODEL, seed=n).imu)
    assert "ordinary motion" in cli("inspect", paths[0])[0]
    out, _, refusal = cli(
        "fit", paths[0], "-o", tmp_path / "imu.json", "--report", tmp_path / "a.html"
    )
    assert not refusal
    assert "estimated tilt error falls" in " ".join(out.split())
    assert "no calibration" in cli("evaluate", tmp_path / "imu.json", paths[1])[0]


def test_temperature_and_the_gyros_lag_are_found():
    slope, runs = np.array([8e-4, -5e-4, 3e-4]), []
    coefficients = np.outer([*slope, 0, 0, 0], [1, 0, 0])
    model = MILD.but(
        thermal=Thermal(low=0, high=60, reference=30, lags=[], coefficients=coefficients)
    )
    for n in range(3):
        log = waved(n).imu
        late = interpolate(log.t - 0.01, log.t, log.gyro)
        log = replace(log, gyro=late, temp=15 + 10 * n + log.t / 8)
        runs.append(Recording(str(n), noisy(model.distort(log), n)))
    found = undrift.fit(runs)
    np.testing.assert_allclose(found.model.thermal.coefficients[:3, 0], slope, atol=1e-4)
    layout = layout_for(surveys := [survey(run, 0.1) for run in runs])
    lead, _ = from_motion({s: regression(s, layout, found.model) for s in surveys}, found.model)
    assert lead == pytest.approx(0.01, abs=0.005)


def test_a_multirotors_scales_are_not_shrunk_and_its_drag_is_learned():
    flights = [multirotor(90, seed) for seed in range(5)]
    flights = [replace(r, imu=MILD.distort(r.imu)) for r in flights]
    found = undrift.fit([bare(r) for r in flights[:4]])
    np.testing.assert_allclose(found.model.matrix, np.eye(6), atol=0.01)
    without, with_it = tilts(found, flights[4])
    assert with_it < without


@pytest.mark.parametrize("kind", ["hover", "straight drive", "slow pan"])
def test_a_motion_that_shows_little_claims_little_and_harms_nothing(kind):
    run = measured(motion(kind), MILD)
    found = undrift.fit([Recording(kind, run.imu.between(12, 200))])
    assert np.array_equal(found.model.matrix, np.eye(6))
    assert any("gyro scale" in line for line in found.advice)
    others = motion("rough road", 1), motion("rough road", 2), motion("orbit", 1), waved(1)
    without, with_it = np.transpose([tilts(found, measured(x, MILD, 1e-3)) for x in others])
    assert with_it.mean() < 1.05 * without.mean()
    assert (with_it < without + 0.1).all()


def test_two_rests_in_one_pose_show_no_bias_across_gravity(data):
    flights = undrift.read_recordings(
        [data / f"crazyflie/train/circle_fast_rep{n}" for n in (1, 2)]
    )
    assert np.abs(undrift.fit([bare(r) for r in flights]).model.accel_bias).max() < 0.05


def test_tumvis_scales_are_found_with_no_reference(data):
    rooms = undrift.read_recordings([data / f"tumvi/room{n}" for n in (1, 3, 5)])
    found = undrift.fit([bare(r) for r in rooms])
    scales = [e for e in found.estimates if e.group == "gyro scale"]
    official = [0.943611, 1.09413, 1.015883]
    errors = [abs(1 + e.value - 1 / s) for e, s in zip(scales, official, strict=True)]
    assert all(error < 3 * e.sigma for error, e in zip(errors, scales, strict=True))


def test_a_gyros_error_turns_the_attitude_and_leaves_the_true_velocity():
    """With a right-invariant error, that velocity is `v + θ x v + δv`."""
    f, width = kalman.Filter(), INPUTS
    f.velocity = [20.0, 3.0, -1.0]
    integrals = np.random.default_rng(0).normal(size=(3, 3, width))
    X = np.zeros((kalman.SIZE, 6 * width + PLATFORM + 1))
    _propagate(f.array[0], integrals, np.zeros(3), X)
    turn, change = (X[k : k + 3, : 3 * width].T for k in (kalman.ATTITUDE, kalman.VELOCITY))
    assert pytest.approx(integrals.reshape(3, -1)) == turn.T
    assert change == pytest.approx(-np.cross(turn, f.velocity))
