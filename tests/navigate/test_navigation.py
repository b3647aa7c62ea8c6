from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from evo.core import metrics, trajectory
from scipy.spatial.transform import Rotation
from scipy.stats import chi2

import undrift
from undrift.navigate.filter import kalman, manifold
from undrift.navigate.filter.stepwise import packed

import trips

FILTERS = ("eskf", "ukf")


@pytest.fixture(scope="module")
def trip():
    return trips.drive(0)


def moved(trip, rows, metres):
    fixes = trip.recording.gnss
    position = fixes.position.copy()
    position[rows, 0] += metres / 6.367e6
    return replace(trip.recording, gnss=replace(fixes, position=position))


def miss(run, trip, t):
    return np.linalg.norm(trips.errors(run, trip, t)[:2])


def some_state(rng):
    state = undrift.State(Rotation.random(rng=rng), *rng.normal(0, 5, (2, 3)))
    return packed(state, rng.normal(size=6))


def test_a_difference_undoes_a_retraction():
    rng = np.random.default_rng(0)
    for _ in range(20):
        x, error, y = some_state(rng), rng.uniform(-1, 1, 15), np.empty(22)
        manifold.retract(x, error, y)
        assert manifold.difference(y, x) == pytest.approx(error)


def test_the_transition_is_the_slope_that_sigma_points_find():
    rng = np.random.default_rng(1)
    x, t, earth = some_state(rng), np.arange(11) / 100, undrift.Earth(9.8, 0.8)
    samples = np.tile([0.2, -0.1, 0.3, 1, 2, 9], (11, 1))
    rest = t, samples, np.zeros((2, 6)), tuple(map(float, earth.rate)), earth.place
    ours, theirs = (
        kalman.predict(x.copy(), 1e-8 * np.eye(15), *rest, unscented, np.empty((11, 10)))
        for unscented in (False, True)
    )
    assert ours == pytest.approx(theirs, abs=5e-4)


@pytest.mark.parametrize("estimator", FILTERS)
def test_errors_match_the_covariance_and_biases_are_found(estimator):
    nees, nis, *left = np.mean([trips.scores(trips.drive(n), estimator) for n in range(12)], axis=0)
    for value, size in ((nees, 15), (nis, 3)):
        low, high = chi2.ppf([0.005, 0.995], 12 * size) / 12
        assert low < value < high
    assert max(left) < 0.1


@pytest.mark.parametrize("estimator", FILTERS)
def test_half_an_hour_at_rest_stays_put(estimator):
    still = trips.drive(1, 1800, "rest")
    run = undrift.fuse(still.recording, estimator=estimator)
    assert np.ptp(run.trajectory.position[6000:], axis=0).max() < 2
    assert np.abs(trips.errors(run, still, 1800)[9:12]).max() < 3e-4
    assert run.sigma[-1, 8] > 0.5  # nothing has shown the heading


def test_a_log_that_begins_in_motion_finds_its_heading(trip):
    run = undrift.fuse(replace(trip.recording, imu=trip.recording.imu.between(30, 120)))
    assert abs(trips.errors(run, trip, 119)[8]) < min(0.05, 4 * run.sigma[-1, 8])


def test_one_wild_fix_is_rejected(trip):
    run = undrift.fuse(moved(trip, 60, 500))
    assert run.innovations[0].t[~run.innovations[0].used] == pytest.approx([60])
    assert miss(run, trip, 60.5) < 3
    assert not len(run.reopened)


def test_a_true_jump_is_followed_and_doubted_meanwhile(trip):
    run = undrift.fuse(moved(trip, slice(60, None), 100))
    assert np.abs(run.fix_errors[-50:, 1:3]).max() < 5
    assert run.sigma[np.searchsorted(run.t, 61.5), 1] > 50
    assert (len(run.reopened), run.diverged) == (1, False)


def test_a_blackout_is_scored_and_recovered_from(trip):
    run = undrift.fuse(trip.recording, blackouts=[(50, 50)])
    assert 1 < run.blackouts[0].horizontal_m < 4 * run.blackouts[0].sigma_m
    assert miss(run, trip, 110) < 2


def test_smooth_cruising_in_a_long_blackout_is_not_rest():
    trip = trips.drive(3, 300)
    run = undrift.fuse(trip.recording, blackouts=[(40, 200)], inflate=10)
    rests = run.innovations[-1]
    dark = (rests.t > 40) & (rests.t < 240)
    speed = np.linalg.norm(trip.recording.reference.velocity, axis=1)
    moving = dark & (np.interp(rests.t, trip.recording.reference.t, speed) > 8)
    assert moving.sum() > 10
    assert not rests.used[moving].any()


def test_the_biases_may_move_faster_while_the_guard_has_fallen_back(calibration, runs):
    flight = trips.with_fixes(runs[0])
    hot = replace(flight, imu=replace(flight.imu, temp=flight.imu.temp + 60))
    guarded, plain = (
        undrift.fuse(hot, calibration, stages=stages, inflate=1).sigma[-1, 9:]
        for stages in (("classical", "network"), ("classical",))
    )
    assert (guarded > plain).all()


def test_a_diverged_filter_says_so_and_claims_no_small_sigma(trip):
    wandering = np.random.default_rng(0).normal(0, 60, 120)
    run = undrift.fuse(moved(trip, slice(None), wandering * (np.arange(120) > 40)))
    assert run.diverged
    assert "diverged" in run.notes[-1]
    assert run.sigma[run.t > 60, 1].min() > 20


def test_understated_noise_is_inflated(trip):
    quiet = trip.noise.but(density=trip.noise.density / 30, walk=trip.noise.walk / 30)
    log = trip.recording.imu
    wander = np.cumsum(np.random.default_rng(0).normal(0, 3e-3, log.accel.shape), axis=0)
    rough = replace(trip.recording, imu=replace(log, accel=log.accel + wander))
    fixed, fitted = (undrift.fuse(rough, noise=quiet, inflate=x) for x in (1, None))
    assert fitted.inflation[-1] > 2
    assert fitted.noise is quiet
    assert fitted.likelihood > fixed.likelihood


def test_clipping_pauses_the_learning_of_biases(trip):
    log = trip.recording.imu
    accel = log.accel.copy()
    accel[6000:6500:3, 0] = accel[6001:6500:3, 0] = 16 * 9.80665
    run = undrift.fuse(replace(trip.recording, imu=replace(log, accel=accel)))
    assert not np.ptp(run.bias[(run.t > 60.2) & (run.t < 65)], axis=0).any()


def test_the_future_and_the_reference_are_not_read(trip):
    whole = undrift.fuse(trip.recording).trajectory
    early = replace(trip.recording, imu=trip.recording.imu.between(0, 25), reference=None)
    part = undrift.fuse(early).trajectory
    assert part.position[:-20] == pytest.approx(whole.position[: len(part.t) - 20], abs=1e-6)


def test_latency_and_lever_arm(trip):
    scenario = undrift.load_scenario("car", sensor="perfect", duration=120)
    path = undrift.simulate_scenario(scenario.but(latitude=None)).recording
    truth, arm = path.reference, (1.0, -0.5, 2.0)
    at = (truth.position + truth.R_wb.apply(arm))[::50]
    covariance = np.tile(0.05**2 * np.eye(3), (len(at), 1, 1))
    fixes = undrift.Fixes(truth.t[::50] + 0.12, at, truth.epoch_ns, covariance, local=True)
    late = trips.fitted(replace(path, gnss=fixes), antenna=arm)
    assert undrift.fit_latency(late) == pytest.approx(0.12, abs=0.02)
    run = undrift.fuse(trips.fitted(late, gnss_latency=0.12))
    assert run.trajectory.position[-1] == pytest.approx(truth.position[-1], abs=0.15)


def test_wheels_and_no_side_slip_each_shorten_the_drift():
    found = []
    for seed in range(4):
        trip = trips.drive(seed)
        truth = trip.recording.reference
        wheels = undrift.WheelSpeed(truth.t, np.linalg.norm(truth.velocity, axis=1))
        k = wheels.speed.argmax()
        forward = tuple(truth.R_wb[k].apply(truth.velocity[k].copy(), inverse=True))
        held = trips.fitted(trip.recording, forward=forward)
        runs = (
            undrift.fuse(recording, blackouts=[(50, 60)], zero_velocity=False)
            for recording in (trip.recording, held, replace(held, wheel_speed=wheels))
        )
        found.append([miss(run, trip, 109.5) for run in runs])
    free, held, rolled = np.mean(found, axis=0)
    assert rolled < held < 0.7 * free


def test_poses_alone_aid_it(trip):
    truth = trip.recording.reference
    pose = undrift.Trajectory(truth.t[::20], truth.position[::20], truth.q_wb[::20])
    run = undrift.fuse(replace(trip.recording, gnss=None, pose=pose))
    error = undrift.trajectory_error(run.trajectory, truth, "none")
    assert error.ate_m < 0.3
    assert error.ate_deg < 1


@pytest.mark.parametrize("estimator", FILTERS)
def test_a_users_own_measurement(trip, estimator):
    def height(state, settings, out):
        out[0] = state[2]

    t = np.arange(1.0, 119)
    barometer = undrift.Measurements("height", height, t, np.zeros((len(t), 1)), [[0.1**2]])
    run = undrift.fuse(trip.recording, estimator=estimator, extra=[barometer])
    assert run.sigma[-1, 2] < 0.1 < undrift.fuse(trip.recording).sigma[-1, 2]
    assert abs(run.trajectory.position[-1, 2]) < 0.2


@pytest.mark.parametrize("unscented", [False, True])
def test_step_by_step(trip, unscented):
    log, truth = trip.recording.imu.between(0, 60), trip.recording.reference
    P = np.diag(np.repeat([1, 0.1, 0.02, 0.02, 0.25], 3) ** 2)
    earth = undrift.Earth(trip.recording.gravity, trip.recording.latitude)
    kf = undrift.Filter(undrift.State.of(truth), P, trip.noise, earth, unscented)
    model = undrift.aids.position
    fixes = undrift.Measurements("p", model, truth.t, truth.position, 0.01 * np.eye(3), np.zeros(3))
    for k, sample in enumerate(zip(log.t, log.gyro, log.accel, strict=True)):
        kf.predict(*sample)
        assert k % 100 or kf.update(fixes, k).used
    assert kf.state.position == pytest.approx(truth.position[k], abs=0.3)
    assert kf.bias[:3] == pytest.approx(trip.bias[k, :3], abs=2e-3)
    with pytest.raises(undrift.UndriftError, match="predict up to"):
        kf.update(fixes, k + 5)


@pytest.mark.parametrize("estimator", FILTERS)
def test_the_smoother_bridges_a_blackout(trip, estimator):
    forward, both = (
        undrift.fuse(trip.recording, estimator=estimator, blackouts=[(50, 40)], smooth=smooth)
        for smooth in (False, True)
    )
    assert miss(both, trip, 89) < min(2, miss(forward, trip, 89) / 2)
    assert np.abs(trips.errors(both, trip, 5)[8]) < 0.05  # before it had moved
    assert np.abs(np.diff(both.trajectory.position, axis=0)).max() < 0.3


def test_the_smoothers_output_trains_a_calibration():
    smoothed, scale = [], np.array([1, 1, 1.02])
    for seed in range(3):
        recording = trips.drive(seed, 240).recording
        log = recording.imu
        recording = replace(recording, imu=replace(log, gyro=log.gyro * scale))
        run = undrift.fuse(recording, smooth=True)
        smoothed.append(replace(recording, name=str(seed), reference=run.trajectory))
    model = undrift.fit(smoothed, network=False).model
    assert model.gyro_matrix[2, 2] == pytest.approx(1.02, abs=0.008)


@pytest.mark.parametrize("speeds", [True, False])
def test_swapped_latitude_and_longitude_are_named(speeds):
    recording = trips.drive(0, 300).recording
    fixes = recording.gnss
    fixes = replace(fixes, position=fixes.position[:, [1, 0, 2]])
    if not speeds:
        fixes = replace(fixes, velocity=None, velocity_covariance=None)
    with pytest.raises(undrift.UndriftError, match="latitude and longitude are swapped"):
        undrift.fuse(replace(recording, gnss=fixes))


def test_clocks_that_do_not_overlap_are_named(trip):
    fixes = replace(trip.recording.gnss, epoch_ns=10**18)
    with pytest.raises(undrift.UndriftError, match=r"clocks do not overlap.*gnss_offset"):
        undrift.fuse(replace(trip.recording, gnss=fixes))


def test_ate_and_rpe_agree_with_evo(trip):
    ours = undrift.fuse(trip.recording).trajectory
    truth, k = trip.recording.reference, slice(-len(ours.t), None)
    error = undrift.trajectory_error(ours, truth, "se3")
    reference = trajectory.PoseTrajectory3D(truth.position[k], truth.q_wb[k], truth.t[k])
    estimate = trajectory.PoseTrajectory3D(ours.position, ours.q_wb, ours.t)
    estimate.align(reference)
    relation, found = metrics.PoseRelation, []
    for kind in (metrics.APE, lambda part: metrics.RPE(part, 100)):
        for part in (relation.translation_part, relation.rotation_angle_deg):
            metric = kind(part)
            metric.process_data((reference, estimate))
            found.append(metric.get_statistic(metrics.StatisticsType.rmse))
    assert [error.ate_m, error.ate_deg, error.rpe_m, error.rpe_deg] == pytest.approx(found, 1e-4)


def test_the_command(cli, tmp_path):
    folder, out, page = tmp_path / "car", tmp_path / "out.tum", tmp_path / "report.html"
    cli("simulate", "car", "--duration", 90, "-o", folder)
    options = "--estimator eskf --blackout 60:10 --smooth --fit-latency"
    text, notes, stop = cli("navigate", folder, "-o", out, "--report", page, *options.split())
    assert not stop
    assert all(x in text for x in ("ATE, after the best heading", "GNSS position", "60.0 to 70.0"))
    assert "gnss_latency = " in notes
    assert np.loadtxt(out).shape[1] == 8
    assert "blackout" in page.read_text()
    for options, cause in (
        ("--blackout 5:5", "--estimator eskf"),
        ("--estimator ukf --blackout 5", "START:LENGTH"),
        ("--estimator ukf --blackout 500:5", "within the log"),
        ("--estimator ukf --antenna 1,2", "antenna"),
    ):
        assert cause in cli("navigate", folder, "-o", tmp_path / "no.tum", *options.split())[2]
    assert not (tmp_path / "no.tum").exists()


def test_the_example_in_the_guide_runs(capsys):
    guide = (Path(__file__).parents[2] / "docs" / "navigation.md").read_text()
    exec(guide.split("```python")[1].split("```")[0], {})
    ate, used = capsys.readouterr().out.split()[:2]
    assert (float(ate) < 3, used) == (True, "True")


def test_a_real_drive(data):
    rtk, spans = trips.rtk(data), [(start, 15) for start in range(40, 215, 30)]
    free, held = (
        undrift.fuse(recording, blackouts=spans)
        for recording in (rtk, trips.fitted(rtk, forward=trips.RTK_FORWARD))
    )
    assert not free.diverged
    assert all(b.horizontal_m < 3 * b.sigma_m for b in free.blackouts)
    total = [sum(b.horizontal_m for b in run.blackouts) for run in (free, held)]
    assert total[1] < 0.7 * total[0]
