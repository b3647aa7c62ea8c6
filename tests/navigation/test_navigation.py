import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from evo.core import metrics, trajectory
from scipy.spatial.transform import Rotation
from scipy.stats import chi2

import undrift
from undrift.chain.predictors import Velocities
from undrift.io.output import write_log, write_recording
from undrift.navigation.filter import state
from undrift.navigation.filter.kalman.predict import predict
from undrift.navigation.filter.measurements import learned_velocity
from undrift.navigation.filter.start import packed
from undrift.navigation.filter.tuning import TUNING, Setup
from undrift.navigation.strapdown import frame_of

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
    start = undrift.State(Rotation.random(rng=rng), *rng.normal(0, 5, (2, 3)))
    return packed(start, rng.normal(size=6))


def test_a_difference_undoes_a_retraction():
    rng = np.random.default_rng(0)
    for _ in range(20):
        x, error, found = some_state(rng), rng.uniform(-1, 1, state.ERRORS), np.empty(state.ERRORS)
        state.retract(y := x.copy(), error)
        state.difference(y, x, found)
        assert found == pytest.approx(error)


def test_turning_the_whole_state_is_one_error_however_far():
    x, error = some_state(np.random.default_rng(0)), np.empty(9)
    start = undrift.State(Rotation.from_quat(x[6:10], scalar_first=True), x[:3], x[3:6])
    turn = Rotation.from_rotvec([0, 0, 3])
    y = undrift.State(turn * start.R_wb, *turn.apply([start.position, start.velocity])).packed
    state.difference(y, x, error)
    assert error == pytest.approx([*np.cross([0, 0, 3], [x[:3], x[3:6]]).ravel(), 0, 0, 3])


def test_the_transition_is_the_jacobian_that_sigma_points_find():
    rng = np.random.default_rng(1)
    x, t, earth = some_state(rng), np.arange(11) / 100, frame_of(undrift.Earth(9.8, 0.8))
    samples, P = np.tile([0.02, -0.01, 0.03, 1, 2, 9], (11, 1)), 1e-8 * np.eye(state.ERRORS)
    t.flags.writeable = False
    setups = (Setup(*earth, 9.8, u, False, False, False, TUNING) for u in (False, True))
    ours, theirs = (
        predict(x.copy(), P.copy(), t, samples, np.zeros((2, 6)), setup) for setup in setups
    )
    assert ours == pytest.approx(theirs, abs=5e-4)


@pytest.mark.parametrize(
    ("estimator", "motion", "lasting", "n"),
    [
        ("eskf", "car", 0, 24),
        ("eskf", "drone", 0, 12),
        ("eskf", "boat", 40, 8),
        ("ukf", "car", 0, 4),
    ],
)
def test_errors_match_the_covariance_from_the_first_second_to_the_last(
    estimator, motion, lasting, n
):
    t, made = (
        np.arange(1.5, 60),
        (trips.modelled(k, 60, motion, correlation_time=lasting) for k in range(n)),
    )
    nees = np.mean([trips.nees(x, t, estimator=estimator) for x in made], axis=0)
    low, high = chi2.ppf([0.005, 0.995], n * 15) / n
    assert np.mean((low < nees) & (nees < high)) > 0.9
    assert nees.max() < high


def test_the_process_noise_is_the_sensors():
    """Against closed forms, so that a factor of two cannot hide."""
    still = trips.perfect("rest", 120)
    still = replace(still, imu=still.imu.between(0, 1.005))
    settings = {"noise": trips.NOISE, "from_reference": True, "zero_velocity": False}
    loud, quiet = (undrift.fuse(still, inflate=x, **settings).sigma[-1] ** 2 for x in (10, 1e-3))
    white, walk = (10 * trips.NOISE.density) ** 2, (10 * trips.NOISE.walk) ** 2
    assert (loud - quiet)[9:] == pytest.approx(walk, rel=0.02)
    assert (loud - quiet)[[8, 5]] == pytest.approx((white + walk / 3)[[2, 5]], rel=0.05)


@pytest.mark.parametrize(("true", "stated", "lasting"), [(3, 3, 40), (0.1, 1, 0), (2, 0.5, 0)])
def test_the_fixes_noise_is_found(true, stated, lasting):
    trip = trips.drive(0, rate=2.0, sigma=true, correlation_time=lasting)
    fixes = trip.recording.gnss
    fixes = replace(fixes, covariance=fixes.covariance * (stated / true) ** 2, velocity=None)
    run, t = undrift.fuse(replace(trip.recording, gnss=fixes)), np.arange(40.0, 119)
    assert 0.6 < run.innovations[0].squares[120:].mean() / 3 < 1.4
    assert (np.abs(trips.errors(run, trip, t)) < 3 * run.sigma[np.searchsorted(run.t, t)])[
        :, :3
    ].mean() > 0.97


def test_a_heading_that_nothing_shows_is_not_claimed():
    """It sets off, and then holds its course, with no rest to show the gyro's bias."""
    still = trips.perfect("rest", 300)
    t = still.imu.t
    trip = trips.sensed(trips.carried(still, np.gradient(ramp(t, 5, 10) * [4, 0, 0], t, axis=0)))
    fixes = replace(trip.recording.gnss, velocity=None)
    held = trips.fitted(replace(trip.recording, gnss=fixes), no_side_slip=False)
    run, t = undrift.fuse(held, zero_velocity=False), np.arange(100.0, 299)
    sigma = run.sigma[np.searchsorted(run.t, t), 8]
    assert np.median(sigma) > 0.5
    assert np.mean(np.abs(trips.errors(run, trip, t)[:, 8]) < 3 * sigma) > 0.9


def test_a_steady_drift_is_not_rest():
    still = trips.perfect("rest", 300)
    path = still.reference
    path = replace(
        path, position=np.outer(path.t, [0.7, 0, 0]), velocity=np.add(path.velocity, [0.7, 0, 0])
    )
    trip = trips.sensed(replace(still, reference=path), sigma=1.5)
    run = undrift.fuse(replace(trip.recording, gnss=replace(trip.recording.gnss, velocity=None)))
    assert not run.diverged
    assert (
        np.median(np.linalg.norm(trips.errors(run, trip, np.arange(60.0, 299))[:, :2], axis=1)) < 2
    )


@pytest.mark.parametrize("seconds", [0.5, 4, 30])
def test_a_gap_in_the_log_is_no_divergence(trip, seconds):
    log = trip.recording.imu
    kept = (log.t < 60) | (log.t > 60 + seconds)
    gapped = undrift.ImuLog(log.t[kept], log.gyro[kept], log.accel[kept])
    run = undrift.fuse(replace(trip.recording, imu=gapped), covariance=True)
    assert not run.diverged
    assert miss(run, trip, 69.5 + seconds) < 2
    after = np.searchsorted(run.t, 60 + seconds)
    assert miss(run, trip, run.t[after]) < 3 * np.sqrt(np.trace(run.covariance[after, :2, :2]))


def test_a_gap_after_the_first_sample_delays_the_start(trip):
    log = trip.recording.imu
    kept = (log.t == log.t[0]) | (log.t > 3)
    gapped = undrift.ImuLog(log.t[kept], log.gyro[kept], log.accel[kept])
    assert miss(undrift.fuse(replace(trip.recording, imu=gapped)), trip, 70) < 2


@pytest.mark.parametrize("block", [100, 200])
def test_the_steps_of_a_slow_log_are_no_gaps(trip, block):
    log = trip.recording.imu
    t = log.t.reshape(-1, block).mean(axis=1)
    means = (x.reshape(-1, block, 3).mean(axis=1) for x in (log.gyro, log.accel))
    run = undrift.fuse(replace(trip.recording, imu=undrift.ImuLog(t, *means)))
    assert not run.diverged
    assert np.sqrt(np.mean(run.fix_errors[5:, 1:3] ** 2)) < 1.5


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [(3.6 * np.eye(3), "as in km/h"), (np.eye(3)[[1, 0, 2]], "east and north are swapped")],
)
def test_a_velocity_that_contradicts_the_fixes_is_named_and_left_out(trip, matrix, cause):
    fixes = replace(trip.recording.gnss, velocity=trip.recording.gnss.velocity @ matrix)
    run = undrift.fuse(replace(trip.recording, gnss=fixes))
    assert cause in " ".join(run.notes)
    assert miss(run, trip, 100) < 2


def test_fixes_that_are_stamped_on_arrival():
    trip = trips.drive(0, rate=5.0, sigma=0.03)
    fixes = trip.recording.gnss
    late = replace(fixes, t=fixes.t + np.random.default_rng(0).uniform(0, 0.08, len(fixes.t)))
    run = undrift.fuse(replace(trip.recording, gnss=late))
    assert np.median(np.hypot(*run.fix_errors[100:, 1:3].T)) < 0.08  # 0.3 m of it is jitter


def test_beside_the_pole_the_table_has_the_heading_from_local_north(tmp_path):
    scenario = undrift.load_scenario("car", duration=60).but(latitude=np.radians(89.998))
    run = undrift.fuse(undrift.simulate_scenario(scenario).recording)
    undrift.write_trajectory(run, tmp_path / "out.csv")
    lat, lon, yaw = np.radians(pl.read_csv(tmp_path / "out.csv")["lat", "lon", "yaw"][[-20, -1]]).T
    assert abs(lon[1]) > 0.15
    course = np.arctan2(np.diff(lat), np.diff(lon) * np.cos(lat[1]))
    assert abs(np.angle(np.exp(1j * (course - yaw[1])))) < 0.05


@pytest.mark.parametrize(("estimator", "seconds"), [("eskf", 900), ("ukf", 90)])
def test_a_long_rest_stays_put(estimator, seconds):
    still = trips.drive(1, seconds, "rest")
    run = undrift.fuse(still.recording, estimator=estimator)
    assert np.ptp(run.trajectory.position[6000:], axis=0).max() < 2
    assert np.abs(trips.errors(run, still, seconds)[9:12]).max() < 3e-4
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
    [rests] = (m for m in run.innovations if m.name == "at rest")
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
    assert re.search(
        r"diverged at [4-6]\d s: it lost the fixes.*GNSS position is at fault", run.divergence
    )
    assert run.sigma[run.t > 60, 1].min() > 20


@pytest.mark.parametrize(
    ("motion", "gains", "cause"),
    [("car", 4, r"turns (4 |3\.9|4\.0|4\.1)"), ("drone", (1, -1, 1), "--gyro-axes x,-y,z")],
)
def test_a_gyro_with_the_wrong_scale_or_sign_is_refused(motion, gains, cause):
    recording = trips.drive(0, 60, motion, sigma=0.1).recording
    log = replace(recording.imu, gyro=recording.imu.gyro * gains)
    with pytest.raises(undrift.UndriftError, match=cause):
        undrift.fuse(replace(recording, imu=log))


def test_understated_noise_is_inflated(trip):
    quiet = trips.NOISE.but(density=trips.NOISE.density / 30, walk=trips.NOISE.walk / 30)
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


@pytest.fixture(scope="module")
def rigged():
    rig = {"antenna": (0.5, -0.4, 0.7), "latency": (0.12, 0.12)}
    trip = trips.drive(2, rate=5.0, sigma=0.05, **rig)
    truth = trip.recording.reference
    wheels = undrift.WheelSpeed(truth.t + 0.4, 1.03 * np.linalg.norm(truth.velocity, axis=1))
    return replace(trip, recording=replace(trip.recording, wheel_speed=wheels))


def assert_found(run, trip):
    truths = {"gnss_latency": 0.12, "antenna": (0.5, -0.4, 0.7), "wheel_scale": 1.03}
    truths["wheel_latency"] = 0.4
    for name, true in (truths | {"forward": trip.forward}).items():
        assert (np.abs(run.estimates[name].value - true) < 3.5 * run.estimates[name].sigma).all()
    assert run.estimates["gnss_latency"].sigma < 0.01
    assert run.estimates["wheel_scale"].sigma < 0.002
    assert run.estimates["forward"].sigma.max() < 0.01


def test_latency_lever_arm_wheel_scale_and_mounting_are_found(rigged):
    assert_found(undrift.fuse(rigged.recording), rigged)


def test_options_are_priors_and_wrong_ones_are_named(rigged):
    right = trips.fitted(rigged.recording, forward=tuple(rigged.forward), antenna=(0.5, -0.4, 0.7))
    run = undrift.fuse(right)
    assert run.estimates["antenna"].sigma.max() < 0.031
    assert "not as given" not in " ".join(run.notes)
    across = tuple(np.cross(rigged.forward, [1, 0, 0]))
    run = undrift.fuse(trips.fitted(right, forward=across, gnss_latency=-0.2))
    assert re.findall(r"(\w+) is not as given", " ".join(run.notes)) == ["gnss_latency", "forward"]
    assert_found(run, rigged)


@pytest.mark.parametrize(("seconds", "motion"), [(18, "car"), (-1, "car"), (7, "drone")])
def test_a_whole_second_clock_offset_is_found(seconds, motion):
    recording = trips.drive(1, motion=motion, sigma=0.3, velocity_sigma=0.1).recording
    fixes = replace(recording.gnss, epoch_ns=seconds * 10**9)
    run = undrift.fuse(replace(recording, gnss=fixes))
    assert run.estimates["gnss_offset"].value == -seconds
    assert f"{abs(seconds)} s" in " ".join(run.notes)
    assert run.trajectory.position == pytest.approx(undrift.fuse(recording).trajectory.position)


def test_wheels_and_no_side_slip_each_shorten_the_drift():
    found = []
    for seed in range(4):
        trip = trips.drive(seed)
        held, truth = trip.recording, trip.recording.reference
        wheels = undrift.WheelSpeed(truth.t, np.linalg.norm(truth.velocity, axis=1))
        recordings = trips.fitted(held, no_side_slip=False), held, replace(held, wheel_speed=wheels)
        runs = (undrift.fuse(r, blackouts=[(50, 60)], zero_velocity=False) for r in recordings)
        found.append([miss(run, trip, 109.5) for run in runs])
    free, held, rolled = np.mean(found, axis=0)
    assert rolled < held < 0.7 * free


@pytest.mark.parametrize("motion", ["drone", "boat", "aircraft"])
def test_no_wheels_are_assumed_off_the_road(motion):
    run = undrift.fuse(trips.drive(0, motion=motion, sigma=0.1).recording)
    assert "forward" not in run.estimates


def ramp(t, start, seconds):
    """Smoothly from 0 to 1, as a column."""
    return np.sin(np.pi / 2 * np.clip((t[:, None] - start) / seconds, 0, 1)) ** 2


def mishap(name):
    car, still = trips.perfect("car", 120), trips.perfect("rest", 120)
    t = car.imu.t
    if name == "skid":
        return trips.turned(car, (ramp(t, 60, 1) - ramp(t, 63, 2)) * [0, 0, 0.4])
    if name == "picked up":
        return trips.turned(car, ramp(t, 60, 1.5) * [1.0, -0.6, 1.2])
    speed = (6 * ramp(t, 5, 8) - 6 * ramp(t, 30, 8)) * [1, 0, 0]
    if name == "reversing":
        speed -= (3 * ramp(t, 55, 5) - 3 * ramp(t, 80, 5)) * [1, 0, 0]
    else:  # it drives aboard a ferry, which then leaves sideways
        speed += ramp(t, 45, 60) * [1, 5, 0]
    return trips.carried(still, np.gradient(speed, t, axis=0))


@pytest.mark.parametrize("name", ["skid", "picked up", "reversing", "ferry"])
@pytest.mark.parametrize("blackouts", [[], [(58, 15)], [(85, 15)]], ids=["", "in it", "after"])
def test_a_mishap_gives_a_good_track_or_a_sigma_that_admits_it(name, blackouts):
    trip = trips.sensed(mishap(name))
    run = undrift.fuse(trip.recording, blackouts=blackouts)
    t = np.arange(2.0, 120)
    metres = np.linalg.norm(trips.errors(run, trip, t)[:, :2], axis=1)
    sigma = np.linalg.norm(run.sigma[np.searchsorted(run.t, t), :2], axis=1)
    assert (metres < np.maximum(3 * sigma, 4)).all()
    assert metres[-1] < 3
    assert not run.diverged


@pytest.mark.parametrize("period", [3, 14])
def test_fixes_that_jump_about_do_not_spoil_the_next_blackout(period):
    trip = trips.drive(0, rate=5.0, sigma=0.03)
    t = trip.recording.gnss.t
    multipath = replace(moved(trip, (t > 30) & (t % period < period / 2), 1.0).gnss, velocity=None)
    run = undrift.fuse(replace(trip.recording, gnss=multipath), blackouts=[(60, 20)])
    assert run.blackouts[0].horizontal_m < min(3, 3 * run.blackouts[0].sigma_m)
    assert run.inflation.max() < 2


@pytest.mark.parametrize(("error", "helps"), [(0.0, True), (2.0, False)])
def test_a_learned_velocity_is_used_unless_it_disagrees(error, helps):
    trip = trips.drive(0, motion="drone", sigma=0.1)
    truth = trip.recording.reference.only(np.arange(0, 12000, 10))
    values = truth.R_wb.apply(np.array(truth.velocity), inverse=True) + error
    found = Velocities(truth.t, values, np.full_like(values, 0.15), truth.t > 0)
    held, aided = (
        undrift.fuse(trip.recording, blackouts=[(60, 30)], extra=extra)
        for extra in ([], [learned_velocity(found, np.ones(3))])
    )
    used = aided.innovations[-1].used
    assert used[50:250].mean() == helps  # beside the fixes too
    assert miss(aided, trip, 89) < (0.3 if helps else 1.01) * miss(held, trip, 89)
    assert ("disagreed" in " ".join(aided.notes)) != helps


def test_dead_reckoning_reads_only_the_references_first_state(trip):
    first = replace(trip.recording, reference=trip.recording.reference.between(0, 1), gnss=None)
    whole, short = (undrift.fuse(r, from_reference=True) for r in (trip.recording, first))
    assert np.array_equal(whole.trajectory.position, short.trajectory.position)
    free = undrift.fuse(trips.fitted(first, no_side_slip=False), from_reference=True)
    assert miss(short, trip, 100) < miss(free, trip, 100) / 2


def test_dead_reckoning_on_wheels_takes_forward_from_the_first_velocity(data):
    drive = trips.highway(data)
    path = undrift.fuse(drive, from_reference=True).trajectory
    error = undrift.drift_through(path, drive.reference, path.t[0], path.t[-1])[1][-1]
    assert error < 0.1 * np.linalg.norm(path.position[-1] - path.position[0])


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
    kf = undrift.Filter(undrift.State.of(truth), P, trips.NOISE, earth, unscented)
    model = undrift.aids.position
    fixes = undrift.Measurements("p", model, truth.t, truth.position, 0.01 * np.eye(3), np.zeros(3))
    for k, sample in enumerate(zip(log.t, log.gyro, log.accel, strict=True)):
        kf.predict(*sample)
        assert k % 100 or kf.update(fixes, k).used
    assert kf.state.position == pytest.approx(truth.position[k], abs=0.3)
    assert kf.bias[:3] == pytest.approx(trip.bias[k, :3], abs=2e-3)
    with pytest.raises(undrift.UndriftError, match="predict up to"):
        kf.update(fixes, k + 5)


def test_step_by_step_it_finds_its_heading_and_follows_a_jump(trip):
    log, truth = trip.recording.imu.between(0, 50), trip.recording.reference
    start = undrift.State.of(truth)
    start = replace(start, R_wb=Rotation.from_rotvec([0, 0, 3]) * start.R_wb)
    P = np.diag(np.array([*[1] * 6, 0.05, 0.05, 2, *trips.RAW_BIAS]) ** 2)
    kf = undrift.Filter(start, P, trips.NOISE, undrift.Earth(trip.recording.gravity, 0.785))
    jumped = truth.position + np.outer(truth.t > 40, [100, 0, 0])
    fixes = undrift.Measurements("p", undrift.aids.position, truth.t, jumped, 0.01 * np.eye(3))
    for k in range(0, len(log.t), 2):
        kf.predict(log.t[k], log.gyro[k], log.accel[k])
        if k % 20 == 0:
            kf.update(fixes, k)
    assert (kf.state.R_wb * truth.R_wb[k].inv()).magnitude() < 0.05
    assert kf.state.position == pytest.approx(jumped[k], abs=0.5)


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


def test_aligning_by_yaw_removes_a_turn_about_the_vertical_and_no_tilt(trip):
    truth = trip.recording.reference

    def error(rotation_vector):
        R = Rotation.from_rotvec(rotation_vector)
        q_wb = (R * truth.R_wb).as_quat(scalar_first=True)
        moved = undrift.Trajectory(truth.t, R.apply(np.array(truth.position)) + 5, q_wb)
        return undrift.trajectory_error(moved, truth, "yaw")

    assert error([0, 0, 0.7]).ate_m == pytest.approx(0, abs=1e-6)
    assert error([0.01, 0, 0]).ate_deg == pytest.approx(np.degrees(0.01), rel=0.01)


@pytest.fixture
def car(trip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recording = trip.recording
    dated = {
        n: replace(getattr(recording, n), epoch_ns=17 * 10**17)
        for n in ("imu", "gnss", "reference")
    }
    write_recording(Path("car"), replace(recording, **dated))
    return "car"


def test_the_command(cli, car):
    options = "-o out.tum --report report.html --blackout 60:10 --smooth"
    text, notes, stop = cli("navigate", car, *options.split())
    assert not stop
    assert all(x in text for x in ("ATE, after", "gnss_latency", "on wheels", "60.0 to 70.0"))
    assert "--estimator eskf, for GNSS" in notes
    assert np.loadtxt("out.tum").shape[1] == 8
    assert all(x in Path("report.html").read_text() for x in ("blackout", "Speed", "antenna"))
    for options, cause in (
        ("-o no.tum --estimator ins --blackout 5:5", "--estimator eskf"),
        ("-o no.tum --align 2 --smooth", "cannot be given with --align"),
        ("-o no.tum --estimator ukf --blackout 5", "START:LENGTH"),
        ("-o no.tum --blackout 500:5", "within the log"),
        ("-o no.tum --antenna 1,2", "antenna"),
        ("-o no.shp", ".tum, .csv, .gpx or .kml"),
        ("-o no.gpx --estimator ins", "latitude and longitude"),
    ):
        assert cause in cli("navigate", car, *options.split())[2]
    assert not list(Path().glob("no.*"))


def test_a_report_does_not_change_the_estimator(cli, trip, tmp_path):
    write_log(log := tmp_path / "imu.csv", trip.recording.imu.between(0, 5))
    for name, options in (("a.tum", []), ("b.tum", ["--report", tmp_path / "b.html"])):
        assert "The ins ran" in cli("navigate", log, "-o", tmp_path / name, *options)[0]
    assert (tmp_path / "a.tum").read_text() == (tmp_path / "b.tum").read_text()
    assert "The ins ran" in (tmp_path / "b.html").read_text()


def test_the_table_and_the_maps(cli, car, trip):
    for name in ("out.csv", "out.gpx", "out.kml", "out.gpx"):
        assert not cli("navigate", car, "-o", name)[2]
    table, fix = pl.read_csv("out.csv"), trip.recording.gnss
    row, truth = table.row(8900, named=True), trip.recording.reference
    assert row["t"] == pytest.approx(17e8 + 90)
    place = [row["lat"], row["lon"]]
    assert place == pytest.approx(np.degrees(fix.position[90, :2]), abs=5e-5)
    assert [row["ve"], row["vn"]] == pytest.approx(truth.velocity[9000, :2], abs=0.3)
    yaw, pitch, roll = truth.R_wb[9000].as_euler("ZYX", degrees=True)
    angles = [row["roll"], row["pitch"], row["yaw"]]
    assert angles == pytest.approx([roll, pitch, yaw], abs=2)
    assert abs(row["bgz"] - trip.bias[9000, 2]) < 4 * row["sd_bgz"] < 0.004

    point = ElementTree.parse("out.gpx").findall(".//{*}trkpt")[-1]
    assert point.findtext("{*}time").startswith("2023-11-14T22:15:")
    last = ElementTree.parse("out.kml").findtext(".//{*}coordinates").split()[-1].split(",")
    for found in ([point.get("lon"), point.get("lat")], last[:2]):
        assert np.array(found, float) == pytest.approx(table["lon", "lat"].row(-1), abs=1e-7)


def test_the_command_fails_if_the_filter_diverged(cli, trip, tmp_path):
    wandering = np.random.default_rng(0).normal(0, 60, 120) * (np.arange(120) > 40)
    write_recording(tmp_path / "car", moved(trip, slice(None), wandering))
    assert "diverged at" in cli("navigate", tmp_path / "car", "-o", tmp_path / "out.tum")[2]


def test_the_example_in_the_guide_runs(capsys):
    guide = (Path(__file__).parents[2] / "docs" / "navigation.md").read_text()
    exec(guide.split("```python")[1].split("```")[0], {})
    ate, used = capsys.readouterr().out.split()[:2]
    assert (float(ate) < 3, used) == (True, "True")


def test_a_real_drive(data):
    rtk, spans = trips.rtk(data), [(start, 15) for start in range(40, 215, 30)]
    run = undrift.fuse(rtk, blackouts=spans)
    assert not run.diverged
    assert all(b.horizontal_m < min(3 * b.sigma_m, 2.5) for b in run.blackouts)
    assert abs(run.estimates["forward"].value @ trips.RTK_FORWARD) > np.cos(np.radians(2))
