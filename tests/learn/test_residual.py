from dataclasses import replace

import numpy as np
import pytest
import torch

import undrift
from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.solver.gauss_newton import solve
from undrift.chain.networks.network import NetworkRunner
from undrift.learn.loop import Trainer
from undrift.learn.residual.batches import LENGTH, next_batch
from undrift.learn.residual.dataset import build_dataset
from undrift.learn.residual.published import Published
from undrift.learn.residual.streaming import Streaming, evidence_loss
from undrift.simulate.rig import consumer_sensor, record

import benches
from makers import noisy, still

QUICK = undrift.Training(steps=30, checks=3, hidden=12, streams=8, motion=False)


def dataset_of(surveys):
    solution = solve(surveys)
    return build_dataset(surveys, solution.model, solution.turn_on)


@pytest.fixture(scope="module")
def dataset(runs):
    return dataset_of([survey(run, 0.1) for run in runs[:2]])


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


@pytest.mark.parametrize("recipe", [Streaming, Published])
def test_the_runtime_computes_what_pytorch_does(dataset, recipe):
    task = recipe(dataset, undrift.Training.preset("published"), 0)
    task.lstm.head.weight.data = task.tensor(np.random.default_rng(0).normal(size=(6, 64)))
    means = dataset.x[:200] * dataset.inputs.scale + dataset.inputs.centre
    found = NetworkRunner(task.network(task.state_dict()))(means)
    with torch.no_grad():
        if recipe is Published:
            assert sum(w.numel() for w in task.parameters()) == 52_358
            found, expected = found / task.sigma, task.lstm(task.tensor(task.x[None, :200]))[0]
        else:
            found, expected = (
                found / dataset.bound,
                task.lstm(task.tensor(dataset.x[None, :200]))[0].tanh(),
            )
    assert found.std() > 0.05
    np.testing.assert_allclose(found, expected[0], atol=1e-3 if recipe is Published else 1e-5)


def test_a_batch_applies_each_output_to_the_next_block(dataset):
    cursors, y = np.array([1500]), np.random.default_rng(0).normal(size=(len(dataset.x), 6))
    batch = next_batch(dataset, cursors, np.random.default_rng(1))
    assert not batch.fresh[0]
    rows = (dataset.first > 1500) & (dataset.last <= 1500 + LENGTH)
    outputs = y[1501 : 1501 + LENGTH].ravel()
    np.testing.assert_allclose(batch.operator @ outputs, dataset.operator[rows] @ y.ravel())
    assert np.array_equal(batch.x[0, :, 6:], dataset.x[1500 : 1500 + LENGTH, 6:])


def test_the_gradient_is_that_of_the_loss(dataset):
    rng = np.random.default_rng(0)
    batch = next_batch(dataset, np.full(4, -1), rng)
    unknowns, direction = rng.normal(0, 0.3, (2, batch.operator.shape[1] + batch.nuisance.shape[1]))
    up, down = (evidence_loss(batch, unknowns + h * direction)[0][0].sum() for h in (1e-6, -1e-6))
    assert evidence_loss(batch, unknowns)[1] @ direction == pytest.approx(
        (up - down) / 2e-6, rel=1e-4
    )


def test_a_network_is_kept_only_for_the_triad_that_it_helps(bent):
    calibration = undrift.fit(bent, training=QUICK.but(steps=300, hidden=24))
    gyro, accel = calibration.validation.scores.values()
    assert accel.network_kept
    assert accel.network < 0.9 * accel.rest
    assert not gyro.network_kept
    assert (
        calibration.validation.drift["velocity"]["network"]
        < 0.9 * calibration.validation.drift["velocity"]["rest"]
    )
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


def test_an_interrupted_fit_resumes_to_the_same_result(tmp_path):
    path, reports = tmp_path / "resume", []
    logs = [undrift.Recording(str(n), noisy(still(60), n)) for n in range(2)]

    def interrupt(task, done, total):
        if "Training" in task and done > QUICK.stops[0]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        undrift.fit(logs, training=QUICK, checkpoint=path, progress=interrupt)
    resumed = undrift.fit(
        logs, training=QUICK, checkpoint=path, progress=lambda *a: reports.append(a)
    )
    assert min(done for task, done, _ in reports if "Training" in task) > QUICK.stops[0]
    assert resumed.model_dump_json() == undrift.fit(logs, training=QUICK).model_dump_json()
    assert not path.exists()


def weights(dataset, seed=0, device="cpu", path=None, beside=0):
    tasks = [Streaming(dataset, QUICK, seed + n) for n in range(1 + beside)]
    return Trainer(seed, device, path).trained("", tasks, 4)[0]["lstm.head.weight"]


def test_a_checkpoint_of_another_seed_or_a_damaged_one_is_ignored(dataset, tmp_path):
    path, expected = tmp_path / "resume", weights(dataset)
    assert not torch.equal(weights(dataset, seed=1, path=path), expected)
    assert torch.equal(weights(dataset, path=path), expected)
    for content in (path.read_bytes()[:999], b"", b"junk"):
        path.write_bytes(content)
        assert torch.equal(weights(dataset, path=path), expected)


def test_training_beside_other_networks_changes_no_bit(dataset):
    assert torch.equal(weights(dataset, beside=2), weights(dataset))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_trains_like_the_cpu(dataset):
    np.testing.assert_allclose(weights(dataset, device="cuda"), weights(dataset), atol=1e-3)


def test_the_network_learns_from_turns_and_tables():
    kinds = ("by-hand", "rate-table")
    surveys = [survey(benches.run(benches.scenario(kind)), 0.1) for kind in kinds]
    data = dataset_of(surveys)
    heard = abs(data.operator).sum(axis=0).reshape(-1, 6)[:, 0] > 0
    for s, blocks in zip(surveys, np.split(heard, data.starts[1:-1]), strict=True):
        moving = np.linalg.norm(s.grid.mean(s.recording.imu.gyro), axis=1) > 0.2
        assert blocks[moving].mean() > 0.8


@pytest.mark.parametrize("recipe", [Streaming, Published])
def test_pretraining_comes_first_and_on_its_own_recordings(dataset, recipe):
    data = replace(dataset, pretraining=dataset.starts[1])

    def loss(x, step):
        task = recipe(replace(data, x=x), QUICK, 0)
        torch.nn.init.ones_(task.lstm.head.weight)
        return next(task.losses(step, np.random.default_rng(0))).item()

    early = (np.arange(len(data.x)) < data.pretraining)[:, None]
    for step, unseen in ((-1, ~early), (1, early)):
        assert loss(data.x, step) == loss(data.x + unseen, step) != loss(data.x + ~unseen, step)


def test_a_preset_and_pretraining_through_fit(runs):
    settings = undrift.Training.preset("published").but(steps=4, checks=2, hidden=8, motion=False)
    calibration = undrift.fit(runs[1:3], pretrain=runs[:1], training=settings)
    assert [source.name for source in calibration.sources] == ["run-0", "run-1", "run-2"]
    assert calibration.validation.folds == 2
    assert calibration.validation.curves["gyro"].steps == (1, 4)
