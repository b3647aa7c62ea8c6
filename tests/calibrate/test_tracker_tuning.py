"""What `fit` learns for the tracker."""

from dataclasses import replace

import numpy as np
import pytest

import undrift
from undrift import SensorModel
from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.tracker.matrix_mode import fit_mode, matrix_evidence
from undrift.calibrate.tracker.tracker_tuning import common_lead, lead_in
from undrift.core.model.calibration import uncalibrated
from undrift.core.model.tracker import MotionModel, TrackerModel
from undrift.core.series import interpolate

from makers import noisy, tumbling

MODE = 4e-3 * np.array([[0.5, 0, 0], [0, 0, 1], [0, 1, 0]])


def power_up(seed, z=0.0, lead=0.0):
    recording = tumbling(70, seed=seed)
    log = recording.imu
    gyro, accel = log.gyro + z * log.gyro @ MODE, interpolate(log.t + lead, log.t, log.accel)
    return replace(recording, imu=noisy(replace(log, gyro=gyro, accel=accel), seed, 3e-4, 3e-3))


@pytest.mark.parametrize("z", [0, 1])
def test_the_mode_of_the_gyros_matrix_is_found_only_if_there_is_one(z):
    surveys = [survey(power_up(n, z * (-1) ** n), 0.1) for n in range(4)]
    mode = fit_mode([matrix_evidence(s, SensorModel()) for s in surveys], SensorModel())
    np.testing.assert_allclose(mode * np.sign(mode[1, 2]), z * MODE, atol=z * 1.2e-3)


def test_the_tracker_removes_this_power_ups_share_of_the_mode():
    recording, truth = power_up(0, -1.5), tumbling(70).imu.gyro
    tracker = TrackerModel(matrix_mode=MODE, agility_noise=0, scale_noise=0, gyro_noise=2e-4)
    tracker = tracker.but(motion=MotionModel(speed=0.3, smooth=True), accel_bias_spread=0.05)
    corrected = undrift.apply(uncalibrated().but(tracker=tracker), recording).log
    before, after = ((log.gyro - truth)[-2000:].std() for log in (recording.imu, corrected))
    assert after < before / 3


@pytest.mark.parametrize("lead", [0, 0.004, -0.003])
def test_the_accelerometers_lead_is_found(lead):
    leads = [lead_in(survey(power_up(n, lead=lead), 0.1), SensorModel()) for n in range(3)]
    assert common_lead(leads) == pytest.approx(lead, abs=5e-4)


def test_leads_that_disagree_give_none():
    assert common_lead([(0.004, 1e-8), (-0.003, 1e-8), None]) == 0
