"""Calibration with no reference: by hand, on faces, on a table, and against the Earth."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import undrift
from undrift import Encoder, ImuLog, Recording, Segment, SensorModel, UndriftError
from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.guidance.advice import next_pose
from undrift.calibrate.solver.gauss_newton import solve
from undrift.core.earth import EARTH_RATE, Earth
from undrift.core.earth import STANDARD_GRAVITY as G
from undrift.core.recording.labels import meaning
from undrift.simulate import script

import benches
from makers import noisy, still

MODEL = SensorModel(
    gyro_matrix=[[1.02, 0.01, 0], [-0.02, 0.99, 0.01], [0.005, 0, 1.01]],
    gyro_bias=[0.02, -0.01, 0.015],
    accel_matrix=[[1.01, 0.004, 0], [0.004, 0.98, -0.003], [0, -0.003, 1.02]],
    accel_bias=[0.3, -0.2, 0.1],
)


def solved(*recordings):
    return solve([survey(recording, 0.1) for recording in recordings])


def perfect(scenario):
    """The scenario's motion, read by a perfect IMU."""
    truth = undrift.simulate_scenario(scenario).truth
    return replace(benches.run(scenario), imu=truth.log)


def measured(recording, model=MODEL):
    return replace(recording, imu=noisy(model.distort(recording.imu)))


def scripted(moves, dwell=6):
    """Rests with these turns between, as rotation vectors in the world, and each rest's start."""
    legs = [script._rest(dwell)]
    for turn in moves:
        legs += [script._Leg(4, 0.5, np.asarray(turn, float)), script._rest(dwell)]
    plan = script.Script(legs, np.zeros(3))
    log = plan.kinematics(np.arange(0, plan.duration, 0.02)).readings(Earth())
    return Recording("scripted", log), (dwell + 4) * np.arange(len(moves) + 1)


def on_faces(errors=0.0, labels=benches.FACES):
    rng = np.random.default_rng(0)
    faces = [script._facing(up) for up in ("z", "x", "-z", "-x", "y", "-y")]
    faces = [
        faces[0],
        *(Rotation.from_rotvec(errors * rng.choice([-1, 1], 3)) * R for R in faces[1:]),
    ]
    recording, starts = scripted([(b * a.inv()).as_rotvec() for a, b in pairwise(faces)])
    segments = [Segment(start=t, stop=t + 6, label=x) for t, x in zip(starts, labels, strict=True)]
    return replace(measured(recording), segments=tuple(segments))


def with_full_turns(way):
    quarter = np.pi / 2
    spin = [0, 0, way * 2 * np.pi]
    recording, starts = scripted(
        [spin, [0, -quarter, 0], spin, [0, quarter, 0], [quarter, 0, 0], spin]
    )
    turns = [Segment(start=starts[k] + 5, stop=starts[k + 1] + 1, label="turn") for k in (0, 2, 5)]
    return replace(recording, segments=tuple(turns))


@pytest.fixture(scope="module")
def by_hand():
    return perfect(benches.scenario("by-hand"))


@pytest.fixture(scope="module", params=[0, np.pi / 2], ids=["upright", "level"])
def table(request):
    steps = benches.table_steps(request.param)
    return perfect(benches.scenario("rate-table", steps=steps, lever_arm=0.05, mounting=0.01))


def assert_operators_hold(recording, kinds):
    s = survey(recording, 0.1)
    log = s.recording.imu
    assert max(np.abs(r.values).max() for r in s.residuals(log)) < 2e-3
    change = 1e-5 * np.sin(np.outer(s.grid.edges[:-1], np.linspace(0.05, 0.5, 6)) + 1)
    change[:, 3:] *= 10
    moved = s.residuals(log.with_samples(log.samples + change[s.grid.index]))
    pairs = [(a, b) for a, b in zip(s.residuals(log), moved, strict=True) if a.kind in kinds]
    assert {a.kind for a, _ in pairs} == kinds
    for before, after in pairs:
        predicted = before.operator @ change.ravel()
        residual = (after.values - before.values).ravel() - predicted
        if before.nuisance.nnz:  # the estimates of these move too
            basis = before.nuisance.toarray()
            residual -= basis @ np.linalg.lstsq(basis, residual, rcond=1e-9)[0]
        assert np.abs(residual).max() < 0.05 * np.abs(predicted).max()


def test_turn_operators_match_numerical_jacobians(by_hand):
    assert_operators_hold(by_hand, {"turn"})


def test_table_operators_match_numerical_jacobians(table):
    assert_operators_hold(table, {"table"})


def test_label_operators_match_numerical_jacobians():
    recording = with_full_turns(1)
    face = Segment(start=0, stop=5, label="+z")
    assert_operators_hold(
        replace(recording, segments=(face, *recording.segments)), {"face", "angle", "axis"}
    )


def test_poses_and_turns_by_hand_reveal_both_triads(by_hand):
    solution = solved(measured(by_hand))
    assert solution.missing == {"tumble": ["accel mounting"]}
    np.testing.assert_allclose(solution.model.matrix, MODEL.matrix, atol=4e-4)


def test_poses_held_in_a_shaking_hand_are_found(by_hand):
    log, rng = by_hand.imu, np.random.default_rng(0)
    wobble = sum(
        0.003 * np.sin(np.outer(log.t, rng.uniform(3, 14, 3)) + rng.uniform(0, 6, 3))
        for _ in range(3)
    )
    back = Rotation.from_rotvec(-wobble)
    gyro = back.apply(np.array(log.gyro)) + np.gradient(wobble, log.t, axis=0)
    shaken = measured(replace(by_hand, imu=ImuLog(log.t, gyro, back.apply(np.array(log.accel)))))
    s = survey(shaken, 0.1)
    assert len(s.rests) >= 22
    np.testing.assert_allclose(solve([s]).model.matrix, MODEL.matrix, atol=2e-3)


@pytest.mark.parametrize("make", ["by-hand", "six-faces", "rate-table"])
def test_intervals_cover_the_truth(make):
    errors = []
    for seed in range(12):
        motion = {"steps": benches.table_steps(np.pi / 2)} if make == "rate-table" else {}
        scenario = benches.scenario(make, seed, **motion)
        errors += benches.normalised_errors(scenario, solved(benches.run(scenario, seed))).values()
    assert 0.9 < np.mean(np.abs(errors) < 1.96) < 0.995


def test_labelled_faces_give_the_axes():
    turned = MODEL.but(
        accel_matrix=MODEL.accel_matrix @ Rotation.from_rotvec([0.02, 0, 0]).as_matrix()
    )
    recording = on_faces()
    log = turned.distort(MODEL.correct(recording.imu))
    solution = solved(replace(recording, imu=log))
    # Faces alone cannot tell the sensor's non-orthogonality from the box's.
    assert "accel non-orthogonality" in solution.missing["poses"]
    error = solution.model.accel_matrix - turned.accel_matrix
    np.testing.assert_allclose([*np.diag(error), *(error - error.T).flat], 0, atol=1e-3)


def test_faces_two_degrees_off_cost_no_scale():
    solution = solved(on_faces(np.radians(2) / np.sqrt(2)))
    np.testing.assert_allclose(
        np.diag(solution.model.accel_matrix), np.diag(MODEL.accel_matrix), atol=1e-3
    )
    np.testing.assert_allclose(solution.model.accel_bias, MODEL.accel_bias, atol=0.01)


def test_swapped_faces_are_refused_by_name():
    labels = ["z up", "y up", "z down", "x down", "x up", "y down"]
    with pytest.raises(UndriftError, match=r"'y up' from 10.0 to 16.0 s is 9\d° .* 'x up'"):
        solved(on_faces(labels=labels))


def test_a_repeated_face_leaves_the_missing_one_as_the_next_pose():
    recording = replace(on_faces(), gravity=9.8066)  # stated, so that it adds no uncertainty
    log = recording.imu.between(0, 46)
    again = replace(recording, name="again", imu=noisy(log, 1), segments=recording.segments[:5])
    solution = solved(replace(again, imu=log), again)
    x, y, _ = (e.sigma for e in solution.estimates if e.group == "accel scale")
    assert y > 3 * x
    assert next_pose(solution)[0][1] == -1


def test_coplanar_poses_name_what_is_missing():
    solution = solved(measured(scripted([[np.pi / 4, 0, 0]] * 8)[0]))
    seen = {(e.group, e.axis) for e in solution.estimates if e.sigma is not None}
    assert {("accel scale", "y"), ("accel scale", "z"), ("gyro scale", "x")} <= seen
    assert not {("accel scale", "x"), ("gyro scale", "y"), ("gyro scale", "z")} & seen
    assert abs(next_pose(solution)[0][0]) == 1


@pytest.mark.parametrize("way", [1, -1])
def test_a_labelled_turn_may_go_either_way(way):
    model = solved(measured(with_full_turns(way))).model
    np.testing.assert_allclose(np.diag(model.gyro_matrix), np.diag(MODEL.gyro_matrix), atol=1e-3)


@pytest.mark.parametrize(
    ("label", "cause"),
    [("turn 720", "the gyro reads 36"), ("rest", "is not at rest"), ("rate 10", "°/s")],
)
def test_a_label_that_the_log_belies_is_refused(label, cause):
    recording = replace(with_full_turns(1), segments=(Segment(start=5, stop=11, label=label),))
    with pytest.raises(UndriftError, match=cause):
        solved(measured(recording))


def test_a_skipped_segment_is_not_used():
    log = still(60)
    knocked = replace(log, gyro=log.gyro + 0.002 * (log.t > 20)[:, None])
    skip = Segment(start=20, stop=60, label="skip")
    model = solved(Recording("", noisy(knocked), segments=(skip,))).model
    assert np.abs(model.gyro_bias).max() < 2e-4


def test_a_gyro_axis_with_the_wrong_sign_is_refused(by_hand):
    log = replace(by_hand.imu, gyro=by_hand.imu.gyro * [1, -1, 1])
    with pytest.raises(UndriftError, match="order and signs"):
        solved(measured(replace(by_hand, imu=log)))


def test_clipped_turns_are_left_out(by_hand):
    recording = measured(perfect(benches.scenario("by-hand", poses=40)))
    fast = replace(recording.imu, t=recording.imu.t / 2, gyro=recording.imu.gyro * 2)
    s = survey(replace(recording, imu=replace(fast, gyro=fast.gyro.clip(-2.5, 2.5))), 0.1)
    assert 5 < s.turns < 35
    np.testing.assert_allclose(solve([s]).model.gyro_matrix, MODEL.gyro_matrix, atol=2e-3)


def test_an_encoder_on_its_own_clock_gives_scale_mounting_and_lever_arm(table):
    own = Encoder(table.encoder.t[::2] * 1.0002 + 5000.0123, -table.encoder.angle[::2])
    calibration = undrift.fit([measured(replace(table, encoder=own))], network=False)
    np.testing.assert_allclose(
        np.linalg.norm(calibration.model.gyro_matrix, axis=1),
        np.linalg.norm(MODEL.gyro_matrix, axis=1),
        atol=5e-4,
    )
    source = calibration.sources[0]
    assert "encoder clock: -5000.01" in source.notes[0]
    assert len(source.mountings) == 3
    for mounting in source.mountings:
        assert np.linalg.norm(mounting.lever_arm) == pytest.approx(0.05, abs=0.005)


def test_mounting_angles_are_found():
    steps = benches.table_steps(np.pi / 2)
    recording = perfect(benches.scenario("rate-table", steps=steps, mounting=0.02))
    true = [m.axis for m in survey(recording, 0.1).mountings(recording.imu)]
    found = [m.axis for m in undrift.fit([measured(recording)], network=False).sources[0].mountings]
    assert np.abs(np.round(true) - true).max() > 0.01
    np.testing.assert_allclose(found, true, atol=5e-4)


def test_commanded_rates_serve_without_an_encoder(table):
    recording = replace(measured(table), encoder=None, table_rates=tuple(np.radians([20, 60])))
    s = survey(recording, 0.1)
    assert s.table_s - s.rest_s > 40
    gains = np.linalg.norm(solve([s]).model.gyro_matrix, axis=1)
    np.testing.assert_allclose(gains, np.linalg.norm(MODEL.gyro_matrix, axis=1), atol=5e-4)


def test_a_wrong_encoder_is_refused(table):
    t, angle = table.encoder.t, table.encoder.angle
    with pytest.raises(UndriftError, match="times the table's rate"):
        survey(replace(table, encoder=Encoder(t, angle * 2)), 0.1)
    with pytest.raises(UndriftError, match="does not match"):
        survey(replace(table, encoder=Encoder(t, np.sin(t**1.5 / 20))), 0.1)


@pytest.mark.parametrize("encoder", [True, False])
def test_a_slow_turn_on_a_table_is_not_bias(encoder):
    slow = [{"turn": np.radians(18), "rate": np.radians(0.3)}, {"rest": 20}]
    steps = [{"rest": 20}, {"turn": 3, "rate": 0.5}, {"rest": 5}, *slow]
    recording = measured(perfect(benches.scenario("rate-table", steps=steps)))
    model = solved(recording if encoder else replace(recording, encoder=None)).model
    np.testing.assert_allclose(model.gyro_bias, MODEL.gyro_bias, atol=2e-4)


def fine_gyro(latitude):
    """Two faces of a gyro with 6% of scale error and 1 °/h of bias."""
    log = scripted([[np.pi, 0, 0]], dwell=300)[0].imu
    attitude = Rotation.from_rotvec(np.outer(np.clip((log.t - 300) / 4, 0, 1), [np.pi, 0, 0]))
    rate = log.gyro + attitude.apply(Earth(G, 0.9).rate, inverse=True)
    log = replace(log, gyro=rate * [1, 1, 1.06] + [0, 0, 5e-6])
    return Recording("fine", noisy(log, gyro=1e-5), latitude=latitude)


def test_the_earths_rate_calibrates_a_gyro_that_sees_it():
    recording = fine_gyro(0.9)
    calibration = undrift.fit([recording], network=False)
    assert calibration.sees_earth
    vertical = undrift.apply(calibration, recording).log.gyro[:, 2]
    expected = EARTH_RATE * np.sin(0.9)
    assert vertical[:15_000].mean() == pytest.approx(expected, rel=0.01)
    assert vertical[-15_000:].mean() == pytest.approx(-expected, rel=0.01)


def test_such_a_gyro_needs_a_latitude():
    with pytest.raises(UndriftError, match="--latitude"):
        solved(fine_gyro(None))


def test_recordings_of_different_kinds_combine(by_hand):
    warming = still(900, temp=lambda t: 25 + 20 * np.sin(t / 140))
    slopes = np.outer([3e-4, 0, -2e-4, 0, 2e-3, 0], [1, 0, 0])
    thermal = {"low": -40, "high": 85, "reference": 25, "lags": [], "coefficients": slopes}
    turned = replace(by_hand, imu=replace(by_hand.imu, temp=np.full(len(by_hand.imu.t), 25.0)))
    model = solved(
        *(measured(r, MODEL.but(thermal=thermal)) for r in (turned, Recording("", warming)))
    ).model
    np.testing.assert_allclose(model.matrix, MODEL.matrix, atol=4e-4)
    np.testing.assert_allclose(model.thermal.coefficients[:, 0], slopes[:, 0], atol=1e-4, rtol=0.05)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["X up", "+x", "x_p", "x+"], ("rest", 0, (1, 0, 0))),
        (["z down", "-Z", "z_a"], ("rest", 0, (0, 0, -1))),
        (["turn", "y_rot", "Turn -360 deg", "turn x 360°"], ("turn", 2 * np.pi, None)),
        (["rate 22,5", "RATE -22.5 deg/s"], ("rate", np.pi / 8, None)),
        (["walking", "", "x", "turn 0"], None),
    ],
)
def test_labels(labels, expected):
    assert [meaning(label) for label in labels] == [expected] * len(labels)
