from dataclasses import replace

import numpy as np
import pytest
import torch

import undrift
from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.solver.gauss_newton import solve
from undrift.chain.network import NetworkRunner
from undrift.learn.batches import LENGTH, next_batch
from undrift.learn.checkpoint import Checkpoint
from undrift.learn.dataset import build_dataset
from undrift.learn.model import ResidualLstm, to_network
from undrift.learn.published import PublishedTrainer
from undrift.learn.streaming import StreamTrainer, _loss
from undrift.learn.training import train
from undrift.simulate.rig import consumer_sensor, record

import benches
from makers import noisy, still

QUICK = undrift.Training(steps=90, checks=3, hidden=12, streams=8)


@pytest.fixture(scope="module")
def dataset(runs):
    surveys = [survey(run, 0.1) for run in runs[:2]]
    return build_dataset(surveys, solve(surveys))


@pytest.fixture(scope="module")
def bent():
    """An accelerometer whose axes multiply, as no classical term does; and no temperature."""
    sensor = consumer_sensor(np.random.default_rng(0), hysteresis=False)
    sensor = replace(sensor, model=sensor.model.but(thermal=None))
    found = []
    for n in range(3):
        run = record(f"bent-{n}", sensor, np.random.default_rng(n), 150)
        accel = run.imu.accel + 0.002 * np.roll(run.imu.accel, 1, axis=1) ** 2
        found.append(replace(run, imu=replace(run.imu, accel=accel, temp=None)))
    return found


def test_the_runtime_computes_what_pytorch_does(dataset):
    rng = np.random.default_rng(0)
    model = ResidualLstm(dataset.x.shape[1], 8, 2, rng)
    model.head.weight.data = torch.tensor(rng.normal(size=(6, 8)), dtype=torch.float32)
    means = dataset.x * dataset.inputs.scale + dataset.inputs.centre
    expected, _ = model(torch.tensor(dataset.x[None], dtype=torch.float32), torch.zeros(2, 2, 1, 8))
    found = NetworkRunner(to_network(model.state_dict(), dataset.inputs, np.ones(6)))(means)
    assert found.std() > 0.05
    np.testing.assert_allclose(found, expected[0].detach(), atol=1e-5)


def test_a_batch_applies_each_output_to_the_next_block(dataset):
    cursors, y = np.array([1500]), np.random.default_rng(0).normal(size=(len(dataset.x), 6))
    batch = next_batch(dataset, cursors, np.random.default_rng(1))
    assert not batch.fresh[0]
    rows = (dataset.first > 1500) & (dataset.last <= 1500 + LENGTH)
    outputs = np.r_[y[1501 : 1501 + LENGTH].ravel(), np.zeros(dataset.nuisance.shape[1])]
    np.testing.assert_allclose(batch.operator @ outputs, dataset.operator[rows] @ y.ravel())
    assert np.array_equal(batch.x[0, :, 6:], dataset.x[1500 : 1500 + LENGTH, 6:])


def test_the_gradient_is_that_of_the_loss(dataset):
    rng = np.random.default_rng(0)
    batch = next_batch(dataset, np.full(4, -1), rng)
    unknowns, direction = rng.normal(0, 0.3, (2, batch.operator.shape[1]))
    up, down = (_loss(batch, unknowns + h * direction)[0][0].sum() for h in (1e-6, -1e-6))
    assert _loss(batch, unknowns)[1] @ direction == pytest.approx((up - down) / 2e-6, rel=1e-4)


def test_a_network_is_kept_only_for_the_triad_that_it_helps(bent):
    calibration = undrift.fit(bent, training=QUICK.but(steps=300, hidden=24))
    gyro, accel = calibration.validation.scores.values()
    assert accel.network_kept
    assert accel.network < 0.9 * accel.rest
    assert not gyro.network_kept
    with_it, without = (
        undrift.apply(calibration, bent[0], s).log
        for s in (["classical", "network"], ["classical"])
    )
    assert np.array_equal(with_it.gyro, without.gyro)
    assert not np.array_equal(with_it.accel, without.accel)


def test_white_noise_at_rest_is_no_gain():
    calibration = undrift.fit([undrift.Recording("", noisy(still(300)))], training=QUICK)
    assert calibration.network is None
    assert all(score.network is not None for score in calibration.validation.scores.values())


def test_an_interrupted_fit_resumes_to_the_same_result(bent, tmp_path):
    path, steps = tmp_path / "resume", []

    def interrupt(task, done, total):
        if "network" in task and done == QUICK.steps + 60:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        undrift.fit(bent, training=QUICK, checkpoint=path, progress=interrupt)
    resumed = undrift.fit(
        bent, training=QUICK, checkpoint=path, progress=lambda *a: steps.append(a)
    )
    assert (
        min(done for task, done, _ in steps if "network" in task)
        == QUICK.steps + QUICK.stops[1] + 1
    )
    assert resumed.model_dump_json() == undrift.fit(bent, training=QUICK).model_dump_json()
    assert not path.exists()


def weights(dataset, seed=0, device="cpu", path=None):
    settings = QUICK.but(steps=10)
    snapshots = train(
        dataset, settings, 10, seed, torch.device(device), Checkpoint(path), lambda _: None
    )
    return snapshots[-1].network.head_weights


def test_a_checkpoint_of_another_seed_or_a_damaged_one_is_ignored(dataset, tmp_path):
    path = tmp_path / "resume"
    other = weights(dataset, seed=1, path=path)
    assert not np.array_equal(other, weights(dataset))
    assert np.array_equal(weights(dataset, path=path), weights(dataset))
    for content in (path.read_bytes()[:999], b"", b"junk"):
        path.write_bytes(content)
        assert np.array_equal(weights(dataset, path=path), weights(dataset))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_trains_like_the_cpu(dataset):
    np.testing.assert_allclose(weights(dataset, device="cuda"), weights(dataset), atol=1e-3)


def test_the_network_learns_from_turns_and_tables():
    kinds = ("by-hand", "rate-table")
    surveys = [survey(benches.run(benches.scenario(kind)), 0.1) for kind in kinds]
    data = build_dataset(surveys, solve(surveys))
    heard = abs(data.operator).sum(axis=0).reshape(-1, 6)[:, 0] > 0
    for s, blocks in zip(surveys, np.split(heard, data.starts[1:-1]), strict=True):
        moving = np.linalg.norm(s.grid.mean(s.recording.imu.gyro), axis=1) > 0.2
        assert blocks[moving].mean() > 0.8


@pytest.mark.parametrize("recipe", ["default", "published"])
def test_pretraining_comes_first_and_on_its_own_recordings(runs, recipe):
    surveys = [survey(run, 0.1) for run in runs[:2]]
    data = build_dataset(surveys, solve(surveys), pretraining=1)
    settings = QUICK.but(recipe=recipe, steps=4, checks=1)

    def head(data, step):
        trainer = (PublishedTrainer if recipe == "published" else StreamTrainer)(
            data, settings, 0, torch.device("cpu")
        )
        trainer.step(step, 2)
        return trainer.weights()["head.weight"]

    early = (np.arange(len(data.x)) < data.pretraining)[:, None]
    for step, unseen in ((-1, ~early), (1, early)):
        assert torch.equal(head(data, step), head(replace(data, x=data.x + unseen), step))
        assert not torch.equal(head(data, step), head(replace(data, x=data.x + ~unseen), step))


def test_the_published_network_runs_as_it_was_trained(dataset):
    settings = undrift.Training.preset("published")
    trainer = PublishedTrainer(dataset, settings, 0, torch.device("cpu"))
    assert sum(w.numel() for w in trainer.weights().values()) == 52_358
    trainer._model.eval()
    expected = trainer._head(trainer._lstm(trainer._x[None, :200])[0])[0].detach().numpy()
    means = dataset.x[:200] * dataset.inputs.scale + dataset.inputs.centre
    found = NetworkRunner(trainer.network(trainer.weights()))(means)
    np.testing.assert_allclose(found / trainer._sigma, expected, atol=1e-3)


def test_a_preset_and_pretraining_through_fit(runs):
    settings = undrift.Training.preset("published").but(steps=4, checks=2, hidden=8)
    calibration = undrift.fit(runs[1:3], pretrain=runs[:1], training=settings)
    assert [source.name for source in calibration.sources] == ["run-0", "run-1", "run-2"]
    assert calibration.validation.folds == 2
    assert calibration.validation.curves["gyro"].steps == (1, 4)
