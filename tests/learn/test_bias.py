from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import undrift
from undrift.chain.predictors import Velocities, predict_biases, predict_velocities, run_free
from undrift.core.model.predictors import BlackoutTrial
from undrift.learn import bias
from undrift.learn.labels import bias_examples
from undrift.learn.loop import Trainer
from undrift.navigation.vio.velocity import LearnedVelocity
from undrift.workflows.prepare import learned_parts, prepare

from cameras import drone, euroc
from makers import tumbling
from trips import with_fixes


@pytest.fixture(scope="module")
def flights():
    """With scale errors of 2%."""
    found = [tumbling(80, seed=seed) for seed in range(4)]
    logs = [r.imu.with_samples(r.imu.samples * 1.02 + 0.003) for r in found]
    return [
        bias_examples(x, r.reference, r.gravity, 0.05) for x, r in zip(logs, found, strict=True)
    ]


@pytest.fixture(scope="module")
def learned():
    """A released file, with both parts, for the simulated drone."""
    return undrift.load_calibration(Path(__file__).parents[1] / "data" / "format-3.json")


def test_labels_are_bias_plus_scale_times_signal(flights):
    signal = flights[0].x.mean(axis=1)[:, :6] / 1.02
    known = np.isfinite(flights[0].y[:, 0])
    expected = 0.02 * (signal - signal[known].mean(axis=0))
    assert known.mean() > 0.98
    errors = np.sqrt(np.mean((flights[0].y - expected)[known] ** 2, axis=0))
    assert (errors < 0.2 * expected.std(axis=0)).all()


@pytest.mark.parametrize("recipe", bias.RECIPES)
def test_each_recipe_follows_a_scale_error_running_free(flights, recipe, monkeypatch):
    for name, value in {"STEPS": 80, "LENGTH": 30, "STREAMS": 24}.items():
        monkeypatch.setattr(bias, name, value)
    [predictor] = bias.train_bias([flights[1:]], [flights[:1]], 0.05, recipe, Trainer())
    found, true = run_free(predictor, np.vstack(flights[0].x)), flights[0].y
    assert (np.nanstd(true - found, axis=0) < 0.7 * np.nanstd(true, axis=0)).all()


def test_what_does_not_hold_on_other_flights_is_not_predicted(flights, monkeypatch):
    monkeypatch.setattr(bias, "STEPS", 40)
    opposed = replace(flights[0], y=-flights[0].y)
    [predictor] = bias.train_bias([flights[1:]], [[opposed]], 0.05, "lstm", Trainer())
    assert not run_free(predictor, np.vstack(opposed.x)).any()


def test_the_baseline_is_the_same_size(flights):
    plain, seq2seq = (
        sum(w.numel() for w in bias.Bias(flights, x, 0).parameters()) for x in ("lstm", "seq2seq")
    )
    assert plain == pytest.approx(seq2seq, rel=0.03)


@pytest.mark.parametrize("recipe", ["seq2seq", "lstm"])
def test_it_runs_without_torch_as_it_trained(flights, recipe):
    task, means = bias.Bias(flights, recipe, 0), np.vstack(flights[0].x)
    for w in task.parameters():
        torch.nn.init.normal_(w, std=0.3, generator=torch.Generator().manual_seed(w.numel()))
    predictor = task.predictor(task.state_dict(), 0.05)
    x = task.tensor(predictor.inputs.normalise(means)[None])
    expected = task(x, torch.full((1, len(flights[0].x), 6), np.nan))[0].detach().numpy()
    assert expected.std() > 0.05
    np.testing.assert_allclose(run_free(predictor, means) / predictor.bound, expected, atol=1e-4)


@pytest.mark.parametrize(("error", "used"), [(0.2, True), (1.5, False)])
def test_a_velocity_is_used_only_once_it_has_agreed(error, used):
    t = np.arange(0, 30, 0.1)
    ones = np.ones((len(t), 3))
    velocity = LearnedVelocity(Velocities(t, ones + error, 0.2 * ones, t < 25), np.full(3, 4.0))
    assert velocity.measure(1, 0.2) is None
    for now in t[:200]:
        velocity.observe(now, ones[0])
    assert velocity.measure(26, 0.2) is None
    reading = velocity.measure(21, 0.2)
    assert (reading is not None) == used
    if used:
        np.testing.assert_allclose(reading[0], 1, atol=0.05)
        # The stated persistence gives 0.8, and counts for 10 s. Up to 20 s show no lasting error.
        assert (reading[1].diagonal() > 0.8 / 3).all() and (reading[1].diagonal() < 0.4).all()


def test_the_guard_fades_out_what_is_not_this_vehicle(learned):
    log = learned.model.correct(drone(9, 30).imu)
    for other, trusted in (
        (log, True),
        (replace(log, gyro=log.gyro + 20), False),
        (replace(log, t=2 * log.t), False),
    ):
        status = np.zeros(len(log.t), int)
        assert predict_biases(learned.bias_predictor, other, status).values.any() == trusted
        assert (
            predict_velocities(learned.velocity_model, other, status, 0.1).trusted.any() == trusted
        )


def test_a_part_is_used_by_default_only_if_it_won(learned, tmp_path):
    flight = drone(9, 10)
    for on in (True, False):
        trial = BlackoutTrial(held=np.ones(3), aided=np.ones(3), on=on)
        parts = {
            n: getattr(learned, n).but(trial=trial) for n in ("bias_predictor", "velocity_model")
        }
        path = tmp_path / f"{on}.json"
        undrift.save_calibration(learned.but(**parts, uses={}), path)
        path.write_text(path.read_text().replace('"version": 6', '"version": 3'))
        old = undrift.load_calibration(path)
        found = prepare(flight, learned_parts(old, True, None), None, ["classical"], None)
        assert (bool(found.velocity), found.biases.values.any()) == (on, on)


def test_no_estimator_subtracts_a_prediction_twice(learned):
    """The log is given just the bias that is predicted, so each should do as on the clean log."""
    flight, predictor = drone(9, 30), learned.bias_predictor
    # It ignores its input, and gives a constant once the guard has let it in.
    constant = predictor.but(
        head_weights=0 * predictor.head_weights,
        head_bias=np.repeat([1.0, 9.0], 6),
        bound=np.repeat([0.01, 0.2], 3),
        walk=np.zeros(6),
        inputs=predictor.inputs.but(low=np.full(7, -99), high=np.full(7, 99)),
    )
    aided, log = learned.but(bias_predictor=constant), flight.imu
    added = (
        predict_biases(constant, log, np.zeros(len(log.t), int)).at(log.t) @ learned.model.matrix.T
    )
    assert added[-1, 3] > 0.1
    biased = replace(flight, imu=log.with_samples(log.samples + added))

    def ends(recording, parts):
        settings = {"learned": parts, "blackouts": [(22, 8)]}
        paths = [
            undrift.dead_reckon(recording, aided, learned=parts),
            undrift.fuse(with_fixes(recording), aided, **settings).trajectory,
            undrift.vio(recording, aided, **settings).trajectory,
        ]
        return np.array([path.position[-1] for path in paths])

    np.testing.assert_allclose(ends(biased, ["bias"]), ends(flight, []), atol=0.3)
    assert np.linalg.norm(ends(biased, [])[0] - ends(flight, [])[0]) > 20


def test_too_few_flights_are_refused_before_any_work():
    with pytest.raises(undrift.UndriftError, match="two or more recordings"):
        undrift.fit([tumbling(60), tumbling(20, seed=1)], bias_predictor=True)


def test_on_real_flights_the_velocity_wins_and_bridges_a_blackout(data, monkeypatch):
    monkeypatch.setattr(bias, "STEPS", 20)
    names = "MH_01_easy", "MH_05_difficult", "V1_02_medium", "V2_01_easy", "MH_03_medium"
    *training, flight = (euroc(data / "euroc" / name) for name in names)
    calibration = undrift.fit(training, network=False, bias_predictor=True)
    assert "aided" in calibration.uses_of("velocity")
    for navigate, recording in ((undrift.vio, flight), (undrift.fuse, with_fixes(flight))):
        held, aided = (
            navigate(
                recording, calibration, blackouts=[(50, 30), (95, 30)], learned=parts
            ).trajectory
            for parts in ([], None)
        )
        before, after = (
            sum(undrift.drift_through(path, flight.reference, t, t + 30)[1][-1] for t in (50, 95))
            for path in (held, aided)
        )
        assert after < before / 2
