"""The motion network: its training, its trials, and its place in the chain and the exports."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

import undrift
from undrift.calibrate.selection import Partition
from undrift.chain.predictors import block_means, predict_velocities, run_motion
from undrift.core.model.calibration import uncalibrated
from undrift.core.progress import silent
from undrift.learn.labels import velocity_examples
from undrift.learn.loop import Trainer
from undrift.learn.motion import train_motion
from undrift.learn.uses import Uses
from undrift.metrics.attitude import attitude_errors
from undrift.metrics.open_loop import rms

import firmware
from makers import multirotor, noisy, tumbling


@pytest.fixture(scope="module")
def flight():
    return multirotor(60, 9)


@pytest.fixture(scope="module")
def model():
    examples = [
        velocity_examples(r.imu, r.reference, 0.1) for r in map(multirotor, [90] * 4, range(4))
    ]
    return train_motion([examples[1:]], [examples[:1]], 0.1, 12, 80, Trainer())[0]


@pytest.fixture(scope="module")
def plain():
    return uncalibrated().but(rate_hz=50, delay_s=0)


def tilt(calibration, recording):
    log = recording.imu
    found = undrift.AttitudeFilter(calibration).run(log.t, log.gyro, log.accel)
    return rms(attitude_errors(log.t, found.q_wb, recording.reference).inclination)


def test_drag_gives_the_velocity_with_its_sigma(model, flight):
    found = predict_velocities(model, flight.imu, np.zeros(len(flight.imu.t), int), 0.1)
    true = velocity_examples(flight.imu, flight.reference, 0.1).y[found.trusted] @ found.axes.T
    errors = found.values[found.trusted] - true
    assert found.trusted.mean() > 0.8
    assert np.linalg.norm(errors) < 0.3 * np.linalg.norm(true)
    assert 0.5 < np.std(errors / found.sigmas[found.trusted]) < 2


def test_the_tracker_takes_it_only_for_the_uses_that_it_won(model, plain, flight):
    aided = plain.but(velocity_model=model, uses={"velocity": ["attitude"]})
    assert tilt(aided, flight) < min(0.005, 0.85 * tilt(plain, flight))
    assert tilt(aided.but(uses={"velocity": ["apply"]}), flight) == tilt(plain, flight)
    samples = [undrift.apply(c, flight).log.gyro for c in (plain, aided, aided.but(uses={}))]
    assert np.array_equal(samples[0], samples[1])
    assert not np.array_equal(samples[0], samples[2])


def test_the_c_gets_the_networks_of_the_use_that_is_asked_for(model, plain, tmp_path):
    aided = plain.but(velocity_model=model, uses={"velocity": ["attitude"]})
    for use in ("apply", "attitude"):
        notes = undrift.write_export(aided, "c", tmp_path, use=use)
        assert ("MOTION" in (tmp_path / "undrift_weights.h").read_text()) == (use == "attitude")
        assert any("--use attitude" in note for note in notes) == (use == "apply")


def test_a_drones_network_does_no_harm_in_a_hand(model, plain):
    hand = tumbling(60, rate=50)
    hand = replace(hand, imu=noisy(hand.imu, 0, 5e-3, 0.03))
    assert tilt(plain.but(velocity_model=model), hand) < 1.02 * tilt(plain, hand)


def test_fit_trains_it_unasked_and_it_dead_reckons(flight):
    training = undrift.Training(steps=80, checks=1, hidden=4, streams=2)
    calibration = undrift.fit([multirotor(45, seed) for seed in range(3)], training=training)
    assert {"aided", "dead reckoning"} <= set(calibration.uses_of("velocity"))
    aided, alone = (
        undrift.dead_reckon(flight, calibration, from_reference=True, learned=parts)
        for parts in (None, [])
    )
    end = flight.reference.position[-1]
    assert np.linalg.norm(aided.position[-1] - end) < 0.1 * np.linalg.norm(alone.position[-1] - end)


@pytest.mark.parametrize(
    ("ratios", "uses"),
    [
        ((0.5, 1.5, 0.99), {"apply", "aided", "dead reckoning"}),
        ((1.01, 0.5, np.nan), {"attitude", "aided", "dead reckoning"}),
        ((0.99, 0.99, 0.99), set()),
    ],
)
def test_a_part_serves_where_it_does_well_or_cannot_be_judged(model, plain, ratios, uses):
    def metric(ratio):
        return lambda fold: {
            "position": np.array([ratio]) ** bool(fold.calibration.velocity_model) + 0 * ratio
        }

    metrics = dict(zip(("apply", "attitude", "aided"), map(metric, ratios), strict=True))
    found = on_three_folds(plain, metrics)
    found.add("velocity", [model] * 4)
    assert set(found.calibration.uses_of("velocity")) == uses


@pytest.mark.parametrize(("drifts", "best"), [((1, 0.99, 1.2), 1), ((1, 0.9, 0.8), 3)])
def test_a_setting_must_win_against_the_default(model, plain, drifts, best):
    def metric(fold):
        found = fold.calibration.velocity_model
        return {"tilt": np.array([drifts[int(found.tracker_persistence) - 1] if found else 2.0])}

    settings = [[model.but(tracker_persistence=s)] * 4 for s in (1, 2, 3)]
    tuned = on_three_folds(plain, {"attitude": metric}).tuned("velocity", settings, "attitude")
    assert tuned[-1].tracker_persistence == best


def on_three_folds(calibration, metrics):
    whole, *folds = (Partition([], [], calibration) for _ in range(4))
    return Uses(whole, folds, metrics, silent)


@pytest.mark.skipif(bool(firmware.missing("gcc")), reason="gcc is not installed")
@pytest.mark.parametrize(("precision", "share"), [("float32", 0.002), ("int16", 0.01)])
def test_the_c_has_it(model, plain, flight, tmp_path, precision, share):
    aided = plain.but(velocity_model=model)
    found, _ = firmware.build(aided, tmp_path, precision)(flight.imu)
    expected, without = (undrift.apply(c, flight).log.samples for c in (aided, plain))
    assert rms(found - expected) < share * rms(expected - without)


@pytest.mark.parametrize("beside", [False, True])
def test_onnx_has_it(model, plain, calibration, flight, tmp_path, beside):
    both = (calibration if beside else plain).but(
        velocity_model=model, uses={"velocity": ["aided"]}
    )
    undrift.write_export(both, "onnx", tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    means = block_means(flight.imu, 0.1)[1]
    first, *states = session.get_inputs()
    inputs = {x.name: np.zeros(x.shape, np.float32) for x in states}
    inputs["means"] = np.pad(means, [(0, 0), (0, first.shape[1] - 7)]).astype(np.float32)
    found = session.run(["velocity", "sigma"], inputs)
    np.testing.assert_allclose(found, run_motion(model, means), atol=1e-3)
