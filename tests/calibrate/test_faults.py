"""Training logs with faults that a fit must not learn."""

from dataclasses import replace

import numpy as np
import pytest

import undrift
from undrift import Recording, Segment, SensorModel, UndriftError
from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.repair import repaired
from undrift.calibrate.solver.gauss_newton import solve
from undrift.report import summary
from undrift.report.figures.sensor import bias_against_temperature

from benches import FACES
from makers import noisy, still, tumbling

SLOPES = np.array([2e-4, -3e-4, 2.5e-4, 3e-3, -2e-3, 5e-3])


def warm_up(temp=lambda t: 10 + t / 15):
    log = still(600, 10, temp=temp)
    return noisy(log.with_samples(log.samples + np.outer(log.temp - 25, SLOPES)), 0, 3e-4, 3e-3)


def assert_true_slopes(log):
    calibration = undrift.fit([Recording("", log)], network=False)
    thermal = calibration.model.thermal
    assert not len(thermal.lags)
    np.testing.assert_allclose(thermal.coefficients[:, 0], SLOPES, rtol=0.03)
    return calibration


@pytest.mark.parametrize("temp", [lambda t: 10 + t / 15, lambda t: 50 - 40 * np.exp(-t / 200)])
def test_a_one_way_warm_up_gets_no_lags(temp):
    assert assert_true_slopes(warm_up(temp)).sources[0].notes == ()


@pytest.mark.parametrize("rows", [[0, 700, 2100, 5999], range(3000, 3010)])
def test_temperature_spikes_are_dropped(rows):
    log = warm_up()
    temp = log.temp.copy()
    temp[rows] = -40
    calibration = assert_true_slopes(replace(log, temp=temp))
    assert calibration.temperatures[0] == pytest.approx(10, abs=0.1)
    assert calibration.sources[0].notes == (f"spikes in the temperature dropped: {len(rows)}",)


@pytest.mark.parametrize(("step", "noise"), [(1, 0), (4, 0.2)])
def test_a_coarse_thermometer_gives_the_true_slopes(step, noise):
    log = warm_up()
    temp = step * np.round(np.random.default_rng(0).normal(log.temp, noise) / step)
    assert assert_true_slopes(replace(log, temp=temp)).sources[0].notes == ()


@pytest.mark.parametrize("size", [[6e-4, 0, 0, 0, 0, 0], [0.02, -0.03, 0, 0.1, 0, 0.05]])
def test_a_bias_step_is_named_and_not_fitted_as_temperature(size):
    log = warm_up()
    stepped = log.with_samples(log.samples + np.outer(log.t > 233.3, size))
    [source] = assert_true_slopes(stepped).sources
    assert "a step in bias at 233 s" in source.notes[0]
    assert source.rest_s == pytest.approx(600)


@pytest.mark.parametrize("seed", range(5))
def test_wander_and_the_end_of_a_ramp_are_no_steps(seed):
    log = warm_up(lambda t: np.interp(t, [100, 160, 400, 420], [10, 50, 50, 30]))
    walk = np.cumsum(np.random.default_rng(seed).normal(0, 5e-6, (len(log.t), 6)), axis=0)
    assert repaired(Recording("", log.with_samples(log.samples + walk)), 0.2).notes == ()


def on_a_box(shear, gravity=9.80665):
    """A perfect sensor on the six faces of a box, with nothing logged between them."""
    normals = np.array([[1, shear, 0], [0, 1, 0], [0, 0, 1]])
    ups = [normals["xyz".index(face[0])] * (1 if "up" in face else -1) for face in FACES]
    force = np.concatenate([still(8, up=up).accel for up in ups]) * gravity / 9.80665
    k = np.arange(len(force))
    log = noisy(undrift.ImuLog(k / 50 + 2 * (k // 400), 0 * force, force))
    labels = [Segment(start=10 * n, stop=10 * n + 8, label=face) for n, face in enumerate(FACES)]
    return Recording("box", log, segments=tuple(labels))


def test_a_box_out_of_square_is_not_taken_for_the_sensors_axes():
    model = solve([survey(on_a_box(np.radians(2)), 0.1)]).model
    assert abs(model.accel_matrix[0, 1] + model.accel_matrix[1, 0]) < np.radians(0.1)


def test_scale_allows_for_gravity_that_is_not_known():
    def scales(recording):
        calibration = undrift.fit([recording], network=False)
        said = any("Gravity was assumed" in line for line in summary.findings(calibration))
        found = [(e.value, e.sigma) for e in calibration.estimates if e.group == "accel scale"]
        return *np.transpose(found), said

    equator = on_a_box(0, 9.7803)
    value, sigma, said = scales(equator)
    assert said
    assert (np.abs(value) < 1.96 * sigma).all()
    _, sigma, said = scales(replace(equator, gravity=9.7803))
    assert not said
    assert (sigma < 5e-4).all()


@pytest.mark.parametrize(
    "other",
    [
        SensorModel(gyro_bias=[0.02, 0, 0], accel_bias=[0, 0.2, 0]),
        SensorModel(gyro_matrix=np.diag([1.04, 1, 1])),
    ],
)
def test_a_log_of_another_unit_is_refused_by_name(other):
    runs = [tumbling(30, 50, seed) for seed in range(3)]
    logs = [runs[0].imu, other.distort(runs[1].imu), runs[2].imu]
    runs = [replace(r, name=f"run-{n}", imu=noisy(logs[n], n)) for n, r in enumerate(runs)]
    with pytest.raises(UndriftError, match="run-1 is not of the same sensor as the others"):
        undrift.fit(runs, network=False)


def test_a_fold_that_fails_is_counted_and_said():
    runs = [Recording(f"run-{n}", noisy(still(s), n)) for n, s in enumerate([30, 30, 5])]
    runs[2] = replace(
        runs[2],
        segments=(
            Segment(start=0, stop=0.6, label="rest"),
            Segment(start=0.6, stop=5, label="skip"),
        ),
    )
    calibration = undrift.fit(runs, network=False)
    assert calibration.validation.folds == 2
    assert any("1 of 3 validation folds failed" in line for line in summary.findings(calibration))


def test_the_report_shows_bias_against_temperature_and_no_stage_that_is_absent(tmp_path):
    recording = Recording("ramp", warm_up())
    calibration = undrift.fit([recording], network=False)
    evaluation = undrift.evaluate(calibration, [recording])
    panels = bias_against_temperature(calibration.model, evaluation).axes
    measured, model = (line.get_xydata() for line in panels[1].lines)
    assert np.polyfit(*measured.T, 1)[0] == pytest.approx(np.degrees(SLOPES[1]), rel=0.01)
    np.testing.assert_allclose(panels[4].lines[0].get_ydata(), (measured - model)[:, 1], atol=1e-9)
    undrift.write_report(calibration, evaluation, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Bias against temperature" in page
    assert "attitude drift over" in page
    assert "+network" not in page
