"""The saturation network, on simulated runs whose true rates are known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import undrift
from undrift.learn.saturation import Saturation, Strides, stride_residuals
from undrift.workflows.feet import clipped_feet

import firmware
from gaits import walk

LIMIT = 2.8  # rad/s


def run(seed, limit=LIMIT):
    """It clips in some, and not in others."""
    truth = walk(round(2 * seed), length=2.4, period=0.6 + 0.04 * seed, swing=0.7, start=2.0)
    log = replace(truth.imu, gyro=truth.imu.gyro.clip(-limit, limit))
    return replace(truth, name=str(seed), imu=log, reference=None), truth.imu


@pytest.fixture(scope="module")
def fitted():
    return undrift.fit([run(seed)[0] for seed in range(6)], training=undrift.Training(steps=100))


def restored(calibration, log):
    plain = calibration.but(model=undrift.SensorModel())
    return undrift.Corrector(plain, ["classical", "network"]).run(log.t, log.gyro, log.accel)[0]


def test_it_restores_a_run_that_it_never_saw(fitted, tmp_path):
    undrift.save_calibration(fitted, tmp_path / "imu.json")
    loaded, (recording, truth) = undrift.load_calibration(tmp_path / "imu.json"), run(2.5)
    found, raw = restored(loaded, recording.imu), recording.imu
    assert "dead reckoning" in loaded.uses_of("saturation")
    assert np.abs(found[:, :3] - truth.gyro).sum() < 0.6 * np.abs(raw.gyro - truth.gyro).sum()
    sound = np.abs(raw.gyro) < 0.9 * LIMIT
    assert np.array_equal(found[:, :3][sound], raw.gyro[sound])
    assert np.array_equal(found[:, 3:], raw.accel)


def test_it_runs_as_it_trained(fitted):
    recording, _ = run(0)
    task = Saturation([Strides.of(recording, np.zeros(3))], LIMIT, 8, 1, 0)
    for w in task.parameters():
        torch.nn.init.normal_(w, std=0.3, generator=torch.Generator().manual_seed(w.numel()))
    log, network = recording.imu, task.network(task.state_dict())
    expected = task(task.tensor(log.samples[None]), torch.tensor(LIMIT))[0].detach().numpy()
    found = restored(fitted.but(saturation_network=network), log)[:, :3]
    assert np.abs(expected - log.gyro).max() > 0.5
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_it_leaves_another_range_another_rate_and_a_steady_spin_alone(fitted):
    clipped, wider = run(1)
    log = clipped.imu
    spinning = replace(log, gyro=np.tile([0, 0, 0.95 * LIMIT], (len(log.t), 1)))
    for other in wider, replace(log, t=2 * log.t), spinning:
        assert np.array_equal(restored(fitted, other)[1000:, :3], other.gyro[1000:])


def test_the_tracker_does_not_recover_the_same_angle_again(fitted):
    """With a network that adds nothing, nothing is recovered."""
    recording, _ = run(0)
    network = fitted.saturation_network
    idle = fitted.but(saturation_network=network.but(bound=np.zeros(6)), uses={})
    with_it, spline = (
        undrift.attitude(recording, c) for c in (idle, idle.but(saturation_network=None))
    )
    assert np.abs(with_it.q_wb - spline.q_wb).max() > 0.01


def test_true_rates_leave_no_residuals_and_clipped_ones_do():
    recording = walk(length=2.4, period=0.7, swing=0.7)
    log = Strides.of(recording, np.zeros(3))
    t, x, sigma = (torch.tensor(a[None]).float() for a in (log.t, log.samples, log.sigma[:6]))
    known = torch.tensor(log.stances[None, :6]), sigma, log.places[None, :6]
    true, clipped = (
        stride_residuals(t, x[..., :3].clamp(-limit, limit), x[..., 3:], *known)
        for limit in (99, 2.5)
    )
    assert len(true) == 5 + 4 + 5 + 10
    assert true.abs().max() < 2
    assert clipped.abs().max() > 10


def test_nothing_is_trained_where_nothing_clips_and_one_log_is_enough_where_it_does():
    assert not clipped_feet([run(seed, 99)[0] for seed in range(4)])
    short = run(0)[0].imu
    rows = np.r_[:400, 400 + np.arange(12_000) % (120 * 36)]
    log = undrift.ImuLog(np.arange(len(rows)) / 200, short.gyro[rows], short.accel[rows])
    assert len(clipped_feet([undrift.Recording("long", log)])) >= 3


@firmware.needs_gcc
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("int16", 0.03)])
def test_the_c_runs_it(fitted, tmp_path, precision, tolerance):
    log = run(2.5)[0].imu
    found, _ = firmware.build(fitted, tmp_path, precision, firmware.SANITIZERS)(log)
    expected = undrift.apply(fitted, log).log.samples
    assert np.abs(expected - log.samples).max() > 0.5
    np.testing.assert_allclose(found, expected, atol=tolerance)
    assert firmware.passes_its_vectors(tmp_path)
