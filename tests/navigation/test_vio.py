import re
import sys
from dataclasses import replace
from pathlib import Path

import gtsam
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.transform import Rotation

import undrift
from undrift.chain.predictors import Velocities
from undrift.core.earth import Earth
from undrift.core.recording.vehicle import Vehicle
from undrift.io.aids.camera_file import camera_text
from undrift.io.output import write_recording
from undrift.navigation.strapdown import State, strapdown
from undrift.navigation.vio import factors
from undrift.navigation.vio.reprojection import Scene, reproject
from undrift.navigation.vio.rolling import Rolling
from undrift.navigation.vio.velocity import LearnedVelocity
from undrift.navigation.vio.window import Keyframe, Window
from undrift.simulate.aids import FORWARD_CAMERA

from cameras import ate, drone, euroc, film
from makers import circling, noisy, tumbling


@pytest.fixture(scope="module")
def flight():
    return drone()


def cameras_and_sights(rng, n=5, landmarks=30):
    R_wc = Rotation.from_rotvec(rng.normal(0, 0.1, (n, 3))).as_matrix()
    p_wc, points = rng.normal(0, 0.3, (n, 3)), rng.uniform([-2, -2, 3], [2, 2, 8], (landmarks, 3))
    view = np.einsum("cji,lcj->lci", R_wc, points[:, None] - p_wc)
    return R_wc, p_wc, view[..., :2] / view[..., 2:]


@pytest.mark.parametrize("seed", range(3))
def test_the_landmarks_quadratic_is_their_cost(seed):
    rng = np.random.default_rng(seed)
    R_wc, p_wc, sights = cameras_and_sights(rng)

    def found(error):
        turn, shift = error.reshape(-1, 2, 3).transpose(1, 0, 2)
        moved = R_wc @ Rotation.from_rotvec(turn).as_matrix()
        return reproject(moved, p_wc + shift, sights, 2e-3, Scene(0.2, 1.0))

    here = found(zero := np.zeros(30))
    bend = approx_fprime(zero, lambda e: found(e).g, 1e-6)
    np.testing.assert_allclose(-bend, here.H, atol=1e-3 * here.H.max())
    off = rng.normal(0, 5e-4, 30)
    slope = approx_fprime(zero, lambda e: found(off + e).cost - found(off - e).cost, 1e-4) / 2
    np.testing.assert_allclose(-slope, found(off).g, atol=0.01 * np.abs(slope).max())


def test_landmarks_say_nothing_of_where_the_world_is():
    R_wc, p_wc, sights = cameras_and_sights(np.random.default_rng(0))
    # With so little parallax, the prior on depth does most of the work.
    H = reproject(R_wc, p_wc, sights, 0.1, Scene(0.2, 0.02)).H
    for axis in np.eye(3):
        shift = np.tile([0, 0, 0, *axis], 5)
        turn = np.hstack([axis @ R_wc, np.cross(axis, p_wc)]).ravel()
        assert max(np.abs(H @ shift).max(), np.abs(H @ turn).max()) < 1e-6 * H.max()


def test_an_outlier_is_gated_wherever_it_lies_in_a_track():
    R_wc, p_wc, sights = cameras_and_sights(np.random.default_rng(0))
    wrong = np.eye(5, dtype=bool)[np.arange(30) % 5]
    sights[wrong] += 0.2
    assert np.array_equal(reproject(R_wc, p_wc, sights, 2e-3, Scene(0.2, 1.0)).residuals > 1, wrong)


def test_the_cameras_slopes_are_numerical_ones():
    rng = np.random.default_rng(0)
    state = gtsam.NavState(gtsam.Rot3.Expmap(rng.normal(size=3)), *rng.normal(size=(2, 3)))
    keyframe = Keyframe(0, 0, 0.004, rng.normal(size=3), np.zeros(0, int), np.zeros((0, 2)))
    window = Window(keyframe, state, FORWARD_CAMERA, 1.0)
    [R], [p], slopes = window.cameras(window.values)

    def moved(error):
        [turned], [shifted], _ = window.cameras(window._moved(error))
        return np.append(Rotation.from_matrix(R.T @ turned).as_rotvec(), shifted - p)

    np.testing.assert_allclose(slopes[3:, 6], state.velocity())
    slopes[3:, 6] += state.attitude().rotate(np.cross(keyframe.rate, FORWARD_CAMERA.p_bc))
    np.testing.assert_allclose(approx_fprime(np.zeros(22), moved, 1e-7), slopes, atol=2e-3)


def test_the_velocity_factors_slope_is_the_numerical_one():
    state = gtsam.NavState(gtsam.Rot3.Ypr(1, 0.2, -0.4), np.ones(3), np.array([1.0, -2, 0.5]))
    factor = factors.body_velocity(0, np.zeros(3), np.eye(3))

    def at(error):
        (values := gtsam.Values()).insert(factors.state_key(0), state.retract(error))
        return values

    numerical = approx_fprime(np.zeros(9), lambda e: factor.unwhitenedError(at(e)), 1e-7)
    np.testing.assert_allclose(
        factor.linearize(at(np.zeros(9))).jacobian()[0], numerical, atol=1e-5
    )


def test_preintegration_agrees_with_strapdown():
    log = tumbling(rate=50).imu.between(20, 21)
    path = strapdown(log, State(Rotation.identity(), np.zeros(3), np.zeros(3)), Earth(9.8))
    bias = gtsam.imuBias.ConstantBias()
    found = factors.preintegrate(log.t, log.samples, bias, np.ones(6), 9.8)
    end = found.predict(gtsam.NavState(), bias)
    np.testing.assert_allclose(end.velocity(), path.velocity[-1], atol=1e-3)
    np.testing.assert_allclose(end.position(), path.position[-1], atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("start", [0, 12], ids=["at rest", "in motion"])
def test_it_initialises_itself_and_keeps_its_place(seed, start):
    flight = drone(seed, 30)
    run = undrift.vio(replace(flight, imu=flight.imu.between(start, 99), reference=None))
    assert run.t[0] < start + 6
    assert ate(run, flight) < 0.2
    assert not run.diverged


def test_it_reads_no_future(flight):
    n = np.searchsorted(flight.tracks.t, 15)
    early = undrift.Tracks(flight.tracks.t[:n], flight.tracks.ids[:n], flight.tracks.xy[:n])
    cut = undrift.vio(replace(flight, imu=flight.imu.between(0, 15), tracks=early)).trajectory
    whole = undrift.vio(flight).trajectory
    assert np.array_equal(cut.position[:-10], whole.position[: len(cut.t) - 10])


def test_it_carries_on_when_vision_returns():
    flight = drone(1, 40)
    run = undrift.vio(flight, blackouts=[(18, 10)])
    dark, after = (
        undrift.drift_through(run.trajectory, flight.reference, *span)[1][-1]
        for span in ((18, 28), (33, 40))
    )
    assert 3 * run.blackouts[0].sigma_m > dark > 2 * after
    assert after < 0.15


def test_it_finds_what_is_left_of_the_cameras_offset(flight):
    late = replace(flight, tracks=replace(flight.tracks, epoch_ns=520_000_000))
    run = undrift.vio(replace(late, camera=flight.camera.but(time_offset=-0.5)))
    found = float(re.search(r"with (\S+) s added", " ".join(run.notes))[1])
    assert found == pytest.approx(-0.52, abs=0.003)
    assert ate(run, flight) < 0.15


def test_it_survives_seconds_of_nonsense(flight):
    xy, dazzled = flight.tracks.xy.copy(), (flight.tracks.t > 14) & (flight.tracks.t < 16)
    xy[dazzled] = np.random.default_rng(0).uniform(-0.5, 0.5, (dazzled.sum(), 2))
    run = undrift.vio(replace(flight, tracks=replace(flight.tracks, xy=xy)))
    assert "solves that failed" in " ".join(run.notes)
    assert ate(run, flight) < 0.2


def test_it_initialises_again_after_a_long_run_of_failures():
    flight = drone(1, 40)
    xy, dazzled = flight.tracks.xy.copy(), (flight.tracks.t > 14) & (flight.tracks.t < 20)
    xy[dazzled] = np.random.default_rng(0).uniform(-0.5, 0.5, (dazzled.sum(), 2))
    run = undrift.vio(replace(flight, tracks=replace(flight.tracks, xy=xy)))
    assert undrift.drift_through(run.trajectory, flight.reference, 32, 40)[1].max() < 0.2
    assert undrift.drift_through(run.trajectory, flight.reference, 13, 40)[1].max() < 1.5
    drift = undrift.drift_through(run.trajectory, flight.reference, 13, 40)[1][-1]
    assert 0.3 < drift / np.linalg.norm(run.sigma[-1, :3]) < 1.7


def test_it_bridges_a_gap_in_the_imu(flight):
    log = flight.imu
    kept = (log.t < 15) | (log.t > 15.6)
    holed = replace(log, t=log.t[kept], gyro=log.gyro[kept], accel=log.accel[kept])
    assert ate(undrift.vio(replace(flight, imu=holed)), flight) < 0.2


def test_it_survives_a_solver_that_raises(flight, monkeypatch):
    solve, calls = Window.solve, iter(range(10**6))

    def flaky(window):
        if next(calls) in (45, 46, 47):
            raise np.linalg.LinAlgError
        return solve(window)

    monkeypatch.setattr(Window, "solve", flaky)
    run = undrift.vio(flight)
    assert "solves that failed" in " ".join(run.notes)
    assert ate(run, flight) < 0.2


def test_a_steady_glide_is_too_little_motion():
    glide = circling(14, turn=0.001, radius=1000)
    recording = undrift.simulate_tracks(replace(glide, imu=noisy(glide.imu)))
    with pytest.raises(undrift.UndriftError, match="too little motion to initialise"):
        undrift.vio(recording)


def test_a_camera_the_wrong_way_round_is_not_passed_off_as_a_result(flight):
    wrong = replace(flight, camera=flight.camera.but(R_bc=flight.camera.R_bc.T))
    assert undrift.vio(replace(wrong, imu=flight.imu.between(0, 16))).diverged


def test_a_smoothed_run_can_label_a_fit(flight):
    path = undrift.vio(flight, smooth=True).trajectory
    assert np.linalg.norm(np.diff(path.position, 2, axis=0), axis=1).max() < 1e-3
    found, true = (
        undrift.fit([replace(flight, reference=x)], network=False).model.gyro_bias
        for x in (path, flight.reference)
    )
    np.testing.assert_allclose(found, true, atol=3e-3)


def test_simulated_tracks_have_the_faults_that_were_asked_for():
    rest = drone(0, 5, pixel_noise=2, outliers=0.1, thin=[(1, 1)], blackouts=[(3, 1)])
    counts = {round(frame.t, 2): len(frame.ids) for frame in rest.tracks.frames()}
    assert (counts[0.5], counts[1.5], counts[4.5]) == (100, 4, 100)
    assert 3.5 not in counts
    order = np.argsort(rest.tracks.ids, kind="stable")
    steps = np.diff(rest.tracks.xy[order], axis=0)[np.diff(rest.tracks.ids[order]) == 0] * 460
    assert np.median(np.abs(steps)) == pytest.approx(2.4, rel=0.15)
    assert 0.08 < np.mean(np.linalg.norm(steps, axis=1) > 15) < 0.2


@pytest.fixture
def folder(flight, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_recording(Path("run"), flight)
    write_recording(Path("blind"), replace(flight, tracks=None))
    return tmp_path


@pytest.mark.parametrize(
    "lens",
    [
        {"distortion": (-0.2, 0.05, 1e-3, 0)},
        {"lens": "equidistant", "distortion": (0.01, 0, 0, 0)},
    ],
    ids=["radtan", "equidistant"],
)
def test_images_to_poses(cli, folder, flight, lens):
    camera = FORWARD_CAMERA.but(intrinsics=(200, 200, 160, 120), resolution=(320, 240), **lens)
    film(replace(flight, reference=flight.reference.between(0, 18)), camera, folder / "blind/cam")
    Path("camera.yaml").write_text(camera_text(camera))
    with Path("blind/recording.toml").open("a") as file:
        file.write('images = "cam"\n')
    navigate = ["navigate", "blind", "--estimator", "vio", "--camera", "camera.yaml", "-o"]
    out, err, refusal = cli(*navigate, "a.tum")
    assert not refusal
    assert "the frames end at 17.9 s" in err
    assert float(re.search(r"ATE.*?: (\S+) m", out)[1]) < 0.15
    assert not cli("tracks", "blind", "--camera", "camera.yaml", "-o", "tracks.csv")[2]
    assert not cli(*navigate, "b.tum", "--tracks", "tracks.csv")[2]
    np.testing.assert_allclose(np.loadtxt("a.tum"), np.loadtxt("b.tum"), atol=0.01)

    (image := folder / "blind/cam/data/500000000.png").write_bytes(b"not an image")
    assert "500000000.png: a damaged image" in cli(*navigate, "c.tum")[2]
    assert (
        "camera file is for 752 x 480" in cli(*navigate, "c.tum", "--camera", "run/camera.yaml")[2]
    )
    image.unlink()
    assert "missing, such as data/500000000.png" in cli(*navigate, "c.tum")[2]
    assert not Path("c.tum").exists()


def test_the_report_shows_each_blackout(cli, folder):
    arguments = [
        "--estimator",
        "vio",
        "-o",
        "out.tum",
        "--blackout",
        "15:3",
        "--report",
        "out.html",
    ]
    assert "15.0 to 18.0 s" in cli("navigate", "run", *arguments)[0]
    page = Path("out.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("track from above", "through each blackout", "biases"))


def test_tracks_as_people_save_them(folder, flight):
    t, ids, xy = flight.tracks.t[:3000], flight.tracks.ids[:3000], flight.tracks.xy[:3000]
    pixels = xy * 460 + [376, 240]
    rows = [f"{u:.5f};{v:.5f};{i};{s:.3f}" for s, i, (u, v) in zip(t, ids, pixels, strict=True)]
    lines = ["Exported tracks", "U;V;Feature ID;Time (s)", "", *reversed(rows), rows[0]]
    Path("saved.csv").write_text("\r\n".join(lines).replace(".", ","))
    read = undrift.with_vision(flight, "run", tracks="saved.csv")
    assert read.tracks.pixels
    assert np.array_equal(read.tracks.ids, ids)
    np.testing.assert_allclose(read.tracks.xy, pixels, atol=1e-5)
    assert read.notes[-1].endswith("repeated: 1")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("blind", "no camera file. Give --camera"),
        ("blind --camera run/camera.yaml", "no images and no tracks"),
        ("run --camera absent.yaml", "absent.yaml: No such file"),
        ("run --camera alone.yaml", "no T_BS or T_cam_imu"),
        ("run --camera omni.yaml", "camera_model"),
        ("run --tracks run/imu.csv", "Tracks have a header"),
        ("run --tracks pixels.csv", "look like pixels"),
        ("run --camera-offset 1000", "clocks do not overlap.*camera_offset"),
        ("run --learned velocity", "fit --bias-predictor"),
        ("run --forward x", "for --estimator eskf or ukf"),
    ],
)
def test_bad_input_says_what_to_do(cli, folder, arguments, cause):
    text = Path("run/camera.yaml").read_text()
    Path("alone.yaml").write_text(text.replace("T_cam_imu", "other"))
    Path("omni.yaml").write_text(text.replace("pinhole", "omni"))
    Path("pixels.csv").write_text("t [s],id,x,y\n0,1,300,200\n1,1,301,200\n")
    refusal = cli("navigate", *arguments.split(), "--estimator", "vio", "-o", "out.tum")[2]
    assert re.fullmatch(f"error: .*{cause}.*", refusal)
    assert not Path("out.tum").exists()


def test_a_missing_extra_says_how_to_install_it(flight, monkeypatch):
    monkeypatch.setitem(sys.modules, "gtsam", None)
    for name in [name for name in sys.modules if name.startswith("undrift.navigation.vio.")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(undrift.UndriftError, match=r"pip install '.\[vio\]'"):
        undrift.vio(flight)


def test_kalibrs_transform_is_the_inverse_of_eurocs(data, tmp_path):
    camera = undrift.load_camera(data / "euroc/V1_01_easy/mav0/cam0/sensor.yaml")
    assert camera.p_bc[1] == pytest.approx(-0.06468, abs=1e-5)
    (tmp_path / "chain.yaml").write_text(text := camera_text(camera))
    assert "0.0652229" in text  # as in the camchain that is published for it
    np.testing.assert_allclose(undrift.load_camera(tmp_path / "chain.yaml").p_bc, camera.p_bc)


@pytest.mark.parametrize("name", ["V1_01_easy", "MH_01_easy"], ids=["tracks", "images"])
def test_real_vision(data, name):
    path = data / "euroc" / name
    recording = undrift.with_vision(undrift.read_recording(path), path)
    run = undrift.vio(replace(recording, reference=None))
    assert np.ptp(run.t) > 27
    assert ate(run, recording) < 0.1


@pytest.mark.parametrize("name", ["09_26_0009", "09_30_0020"])
def test_a_car_starts_at_speed(data, name):
    path = data / "kitti_tracks" / name
    recording = undrift.with_vision(undrift.read_recording(path), path)
    run = undrift.vio(replace(recording, imu=recording.imu.between(0, 14), reference=None))
    speed = np.linalg.norm(run.trajectory.velocity[-1])
    assert run.t[0] < 5
    assert speed == pytest.approx({"09_26_0009": 10.1, "09_30_0020": 12.2}[name], rel=0.15)


def test_wheels_are_found_and_dropped_when_the_velocity_leaves_their_line():
    rolling, rng, still = Rolling(Vehicle()), np.random.default_rng(0), np.zeros(3)
    forward, P = np.array([0.6, 0, 0.8]), 0.01 * np.eye(3)
    assert rolling.measure(10 * forward, P, still, 0.25) is None
    for sign in [1] * 30 + [-1] * 10:
        rolling.observe(sign * 10 * forward + rng.normal(0, 0.05, 3), still, 0.25)
    variances, axes = np.linalg.eigh(rolling.measure(10 * forward, P, still, 0.25))
    assert variances[:2] == pytest.approx([0.04, 0.04])
    assert abs(axes[:, 2] @ forward) > 0.9999
    sideways = [rolling.measure(10 * forward + [0, 2, 0], P, still, 0.25) for _ in range(3)]
    assert sideways[-1] is None


def learned(errors):
    """After vision has shown a network, with sigmas of 0.3 m/s, to have these errors."""
    t, velocity = 0.25 * np.arange(len(errors)), np.array([1.0, 0, 0])
    found = Velocities(t, velocity + errors, np.full(errors.shape, 0.3), t >= 0)
    model = LearnedVelocity(found, np.full(3, 5.0))
    for time in t:
        model.observe(time, velocity)
    return model.measure(t[-1], 0.25)


def test_a_learned_velocity_is_weighed_by_what_lasts_beyond_its_offset():
    white = np.random.default_rng(0).normal(0.2, 0.3, (400, 3))
    wandering = white + 0.3 * np.sin(np.arange(400) / 30)[:, None]
    (velocity, tight), (_, loose) = learned(white), learned(wandering)
    assert velocity - white[-1] == pytest.approx([0.8, -0.2, -0.2], abs=0.08)
    assert 3 * np.trace(tight) < np.trace(loose)


def test_a_learned_velocity_outlasts_a_hard_manoeuvre_and_not_another_vehicle():
    errors = np.zeros((100, 3))
    errors[90:96, 0] = 2
    assert learned(errors)
    errors[60:] = 2
    assert learned(errors) is None


def test_a_real_imu_with_simulated_tracks(data):
    recording = euroc(data / "euroc/V1_02_medium")
    assert ate(undrift.vio(recording), recording) < 0.1
