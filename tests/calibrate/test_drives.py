"""Drives with no reference trajectory: GNSS alone, or a better IMU."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from scipy.spatial.transform import Rotation

import undrift
from undrift import ImuLog, Recording, SensorModel, UndriftError
from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.solver.gauss_newton import solve
from undrift.io.output import write_log
from undrift.metrics.open_loop import attitude_error

from makers import noisy, tumbling

MODEL = SensorModel(gyro_bias=[0.01, -0.015, 0.005], gyro_matrix=np.diag([1, 1, 1.02]))
R_VB = Rotation.from_euler("zy", [70, 5], degrees=True)


def moving(kind="car", seed=0):
    """A perfect IMU that never rests, with fixes that are 0.3 s late."""
    scenario = undrift.load_scenario(kind, "perfect", 110).but(rate=25.0, vibration=0.0)
    receiver = undrift.load_scenario("car").gnss.but(rate=5.0, sigma=0.05)
    run = undrift.simulate_scenario(scenario.but(gnss=receiver), seed).recording
    late = replace(run.gnss, t=run.gnss.t + 0.3)
    return replace(run, imu=run.imu.between(20, 110), reference=None, gnss=late)


def cheap(log):
    return noisy(
        MODEL.distort(log.with_samples(log.samples @ np.kron(np.eye(2), R_VB.as_matrix())))
    )


@pytest.fixture(scope="module")
def drive():
    return moving()


def test_gnss_alone_gives_the_gyros_bias_and_scale(drive):
    s = survey(replace(drive, imu=cheap(drive.imu)), 0.1)
    assert not s.rests
    assert float(s.recording.notes[-1].split()[1]) == pytest.approx(-300, abs=40)
    model = solve([s]).model
    np.testing.assert_allclose(model.gyro_bias, MODEL.gyro_bias, atol=4e-4)
    assert model.gyro_matrix[2, 2] == pytest.approx(1.02, abs=0.004)
    velocity = s.track.R_wb.apply(np.array(s.track.velocity), inverse=True).mean(axis=0)
    np.testing.assert_allclose(
        R_VB.apply(velocity / np.linalg.norm(velocity)), [1, 0, 0], atol=0.03
    )


@pytest.mark.parametrize("other", ["another drive", "a drone"])
def test_fixes_that_the_gyro_does_not_follow_are_not_used(drive, other):
    run = moving("multirotor") if other == "a drone" else replace(drive, gnss=moving(seed=1).gnss)
    s = survey(replace(run, imu=cheap(run.imu)), 0.1)
    assert s.guide is None
    assert any("GNSS is not used" in note for note in s.recording.notes)


def test_a_better_imu_on_any_clock_gives_bias_and_scale(drive, tmp_path):
    write_log(tmp_path / "a.csv", cheap(drive.imu))
    write_log(tmp_path / "b.csv", replace(drive.imu, t=drive.imu.t + 17.3))
    (tmp_path / "recording.toml").write_text('imu = "a.csv"\nreference_imu = "b.csv"')
    s = survey(undrift.read_recording(tmp_path), 0.1)
    model, log = solve([s]).model, s.recording.imu
    np.testing.assert_allclose(model.gyro_bias, MODEL.gyro_bias, atol=1e-4)
    assert model.gyro_matrix[2, 2] == pytest.approx(1.02, abs=0.002)
    raw, corrected = (attitude_error(x, s.attitude)[1].max() for x in (log, model.correct(log)))
    assert corrected < raw / 30


@pytest.mark.parametrize("kind", ["gnss", "reference_imu"])
def test_the_operators_predict_what_an_error_does(drive, kind):
    s = survey(replace(drive, reference_imu=drive.imu if kind != "gnss" else None), 0.1)
    error = np.outer(np.sin(np.arange(len(s.grid)) / 40), [1e-4, -2e-4, 1e-4, 0, 0, 0])
    changed = drive.imu.with_samples(drive.imu.samples + error[s.grid.index])
    for a, b in zip(s.residuals(drive.imu), s.residuals(changed), strict=True):
        if a.triad == "gyro":
            predicted = a.operator @ error.ravel()
            np.testing.assert_allclose((b.values - a.values).ravel(), predicted, atol=1.5e-5)


def test_a_pair_that_turns_about_one_axis_is_placed_by_its_acceleration(drive):
    found = undrift.compare(Recording("a", noisy(drive.imu, 1)), Recording("b", cheap(drive.imu)))
    np.testing.assert_allclose(found.R_ab, R_VB.as_matrix(), atol=0.005)


def test_a_wrong_reference_imu_is_refused(drive):
    mirrored = ImuLog(drive.imu.t, -drive.imu.gyro, drive.imu.accel)
    degrees = ImuLog(drive.imu.t, np.degrees(drive.imu.gyro), drive.imu.accel)
    for better in (moving(seed=1).imu, mirrored, degrees):
        with pytest.raises(UndriftError, match=r"reference_imu.*(do not match|no rotation)"):
            survey(replace(drive, imu=cheap(drive.imu), reference_imu=better), 0.1)


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_references_encoders_and_fixes_are_read_from_any_table(tmp_path, suffix):
    run = tumbling(12, 20)
    t, poses = run.imu.t, np.hstack([run.reference.position, run.reference.q_wb])
    tables = {
        "reference": dict(zip(["x", "y", "z", "qw", "qx", "qy", "qz"], poses.T, strict=True)),
        "encoder": {"angle [deg]": 10 * t},
        "gnss": {"lat": 45 + 1e-5 * t, "lon": 7 + 0 * t, "height": 100 + t},
    }
    for key, columns in tables.items():
        frame, path = pl.DataFrame({"t [s]": t} | columns), tmp_path / f"{key}.{suffix}"
        if suffix == "parquet":
            frame.write_parquet(path)
        else:
            with xlsxwriter.Workbook(path) as book:
                frame.write_excel(book)
    write_log(tmp_path / "imu.csv", run.imu)
    lines = ['imu = "imu.csv"', *(f'{key} = "{key}.{suffix}"' for key in tables)]
    (tmp_path / "recording.toml").write_text("\n".join(lines))
    found = undrift.read_recording(tmp_path)
    np.testing.assert_allclose(found.reference.position, run.reference.position, atol=1e-9)
    assert (
        found.reference.R_wb * run.reference.R_wb.inv()
    ).magnitude().max() < 1e-8  # xlsx: 9 decimals
    np.testing.assert_allclose(found.encoder.angle, np.radians(10 * t), atol=1e-9)
    np.testing.assert_allclose(found.gnss.metres[-1], [0, 1.111 * t[-1], t[-1]], atol=0.01)


@pytest.mark.parametrize("kind", ["gnss", "reference_imu"])
def test_evaluate_scores_a_drive(drive, kind):
    run = replace(drive, imu=cheap(drive.imu), reference_imu=drive.imu if kind != "gnss" else None)
    calibration = undrift.fit([run], network=False)
    raw, classical, *_ = undrift.evaluate(calibration, [run]).recordings[0].stages.values()
    assert classical.attitude_rmse_deg < raw.attitude_rmse_deg / 10
