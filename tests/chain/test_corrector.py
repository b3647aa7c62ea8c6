import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from undrift import Corrector, Status, UndriftError, apply
from undrift.chain.networks.network import NetworkRunner
from undrift.core.model.network import Signals
from undrift.core.series import Grid
from undrift.io.output import write_log

from makers import noisy, still

SLOW = np.array([0, 0, np.radians(0.3)])


@pytest.fixture
def everything(calibration):
    assert calibration.network.bound.all()
    return calibration.but(rest=calibration.rest.but(levelling=True))


@pytest.mark.parametrize("chunk", [7, 1000])
def test_chunks_give_the_same_bits(everything, runs, chunk):
    log, corrector = runs[0].imu, Corrector(everything)
    parts = [
        corrector.run(*(x[k : k + chunk] for x in (log.t, log.gyro, log.accel, log.temp)))
        for k in range(0, len(log.t), chunk)
    ]
    whole = apply(everything, log)
    assert np.array_equal(np.concatenate([samples for samples, _ in parts]), whole.log.samples)
    assert np.array_equal(np.concatenate([status for _, status in parts]), whole.status)


def test_single_steps_give_the_same_bits(everything, runs):
    log, corrector = runs[0].imu, Corrector(everything)
    steps = list(map(corrector.step, log.t, log.gyro, log.accel, log.temp))
    whole = apply(everything, log)
    assert np.array_equal([np.r_[s.gyro, s.accel] for s in steps], whole.log.samples)
    assert [s.status for s in steps] == whole.status.tolist()


@pytest.mark.parametrize("now", [3, 252, 4321])
def test_the_future_changes_nothing(everything, runs, now):
    log = runs[0].imu
    later = np.arange(len(log.t)) >= now
    other = replace(log.with_samples(log.samples + later[:, None]), temp=log.temp + 5 * later)
    a, b = (Corrector(everything).run(x.t, x.gyro, x.accel, x.temp)[0] for x in (log, other))
    assert np.array_equal(a[:now], b[:now])
    assert not np.array_equal(a[now], b[now])


def test_a_refused_sample_leaves_the_stream_intact(everything, runs):
    log, corrector = runs[0].imu, Corrector(everything)
    corrector.run(log.t[:99], log.gyro[:99], log.accel[:99], log.temp[:99])
    for t, gyro, temp, cause in [
        (log.t[98], log.gyro[99], 25, "increase"),
        (np.nan, log.gyro[99], 25, "finite"),
        (log.t[99], [0, 0], 25, "three rates"),
        (log.t[99], log.gyro[99], None, "depends on temperature"),
    ]:
        with pytest.raises(UndriftError, match=cause):
            corrector.step(t, gyro, log.accel[99], temp)
    samples, _ = corrector.run(log.t[99:], log.gyro[99:], log.accel[99:], log.temp[99:])
    assert np.array_equal(samples, apply(everything, log).log.samples[99:])


def test_the_classical_stage_is_the_model(calibration, runs):
    found = apply(calibration, runs[0], ["classical"]).log
    expected = calibration.model.correct(runs[0].imu).samples
    np.testing.assert_allclose(found.samples, expected, atol=1e-13, rtol=0)


def test_the_network_is_fed_as_in_training(calibration, runs):
    log, network = runs[0].imu, calibration.network
    classical, grid = calibration.model.correct(log).samples, Grid(log.t, calibration.block_s)
    means = grid.mean(Signals(network.inputs.lags)(log.t, classical, log.temp))
    errors = np.vstack([np.zeros(6), NetworkRunner(network)(means)])[grid.index]
    found = apply(calibration, log, ["classical", "network"], guard=False).log.samples
    np.testing.assert_allclose(found, classical - errors, atol=1e-11, rtol=0)


def test_small_rotations_pass_the_whole_chain_at_unit_gain(calibration):
    truth = still(300, temp=lambda t: 25 + t / 30)
    turning = replace(truth, gyro=truth.gyro + np.outer(truth.t >= 20, SLOW))
    a, b = (apply(calibration, noisy(calibration.model.distort(x))).log for x in (truth, turning))
    network_only = [
        apply(calibration, calibration.model.distort(x), ["classical", "network"]).log
        for x in (truth, turning)
    ]
    assert b.gyro[-10_000:, 2].mean() / SLOW[2] == pytest.approx(1, abs=0.25)
    assert abs(a.gyro[-10_000:, 2].mean()) < 0.05 * SLOW[2]
    gain = (network_only[1].gyro - network_only[0].gyro)[-10_000:, 2].mean() / SLOW[2]
    assert gain == pytest.approx(1, abs=0.005)


def test_temperature_beyond_the_fit_is_flagged(calibration):
    truth = still(10, temp=lambda t: 30 + 30 * (t >= 5))
    result = apply(calibration, noisy(calibration.model.distort(truth)))
    assert np.array_equal(result.status & Status.TEMPERATURE_CLAMPED > 0, result.log.t >= 5)
    assert "clamped and flagged: 250" in result.notes[0]


def test_another_rate_is_refused_for_the_network_alone(calibration):
    log = noisy(calibration.model.distort(still(10, 200, temp=lambda t: 25 + 0 * t)))
    with pytest.raises(UndriftError, match=r"200 Hz.*trained at 50 Hz"):
        apply(calibration, log)
    assert np.abs(apply(calibration, log, ["classical", "rest"]).log.gyro.mean(axis=0)).max() < 2e-4


def test_applying_imports_nothing_that_it_does_not_use(released, runs, tmp_path):
    write_log(tmp_path / "imu.csv", runs[0].imu)
    program = (
        "import atexit, sys, undrift.cli;"
        "unused = {'torch', 'matplotlib', 'scipy.spatial', 'pymap3d', 'pynmea2', 'rosbags'};"
        "atexit.register(lambda: print(unused & set(sys.modules)));"
        "undrift.Corrector; undrift.cli.main()"
    )
    arguments = ["apply", released, tmp_path / "imu.csv", "-o", "-"]
    output = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
    *rows, imported = output.splitlines()
    assert (len(rows), imported) == (1 + len(runs[0].imu.t), "set()")
