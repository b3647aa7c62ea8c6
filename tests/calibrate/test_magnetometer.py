from dataclasses import replace

import numpy as np
import pytest

import undrift
from undrift.calibrate.compass import with_magnetometer
from undrift.calibrate.evidence.field import fit_magnetometer, segments
from undrift.calibrate.evidence.survey import survey
from undrift.io.output import write_recording

ATTACHED = {"start": 30, "length": 25, "field": (30, -20, 10), "attached": True}
PASSING = {"start": 100, "length": 3, "field": (40, 0, 0)}


def simulated(motion="tumble", seconds=160, **compass):
    scenario = undrift.load_scenario(motion, "perfect", seconds)
    run = undrift.simulate_scenario(scenario.but(rate=50.0, vibration=0.0, magnetometer=compass))
    return run.recording, run.calibration.model.magnetometer


def fitted(log):
    return fit_magnetometer(segments(log, np.ones(len(log.t), bool), 20))


def assert_close(found, true, bias=0.2, matrix=0.005):
    np.testing.assert_allclose(found.bias, true.bias, atol=bias)
    np.testing.assert_allclose(
        found.matrix * found.strength / true.strength, true.matrix, atol=matrix
    )


def test_a_level_magnetometer_that_faces_east_reads_north_on_y(tmp_path):
    (tmp_path / "a.toml").write_text(
        '[magnetometer]\nrate = "25 Hz"\nfield = [0, "0.2 gauss", "-44 uT"]\nnoise = "1 nT"\n'
        'hard_iron = ["5 uT", 0, 0]\nsoft_iron = 0\nmounting = 0\n'
        'magnets = [{ start = "1 s", length = "3 s", field = [0, 0, "4 µT"] }]'
    )
    run = undrift.simulate_scenario(undrift.load_scenario(tmp_path / "a.toml", duration=5))
    write_recording(tmp_path, run.recording)
    mag = undrift.read_recording(tmp_path).imu.mag
    np.testing.assert_allclose(mag[[0, 200]], [[5, 20, -44], [5, 20, -40]], atol=0.01)
    assert np.isfinite(mag[:, 0]).mean() == 0.25


@pytest.mark.parametrize(
    "compass",
    [
        {"rate": 10, "hard_iron": (150, -300, 80)},
        {"magnets": [ATTACHED, PASSING]},
        {"mounting": (np.pi / np.sqrt(2), np.pi / np.sqrt(2), 0)},
    ],
    ids=["large hard iron", "magnets", "x and y swapped and z down"],
)
def test_iron_and_alignment_are_found(compass):
    recording, true = simulated(**compass)
    assert_close(fitted(recording.imu), true)


def test_a_lagging_magnetometer_is_no_worse():
    recording, true = simulated()
    assert_close(fitted(replace(recording.imu, mag=np.roll(recording.imu.mag, 2, axis=0))), true)


def test_level_turns_show_nothing_about_the_vertical():
    recording, true = simulated("car", 300, soft_iron=0, mounting=0, hard_iron=(8, -5, 20))
    found = fitted(recording.imu)
    np.testing.assert_allclose(found.bias, [*true.bias[:2], 0], atol=0.2)
    assert found.bias[2] == 0


def test_a_still_or_dead_magnetometer_gives_nothing():
    assert fitted(simulated("rest")[0].imu) is None
    log = simulated()[0].imu
    for noise in (0, 0.4):
        dead = np.random.default_rng(0).normal([10, 20, 30], noise, log.mag.shape)
        assert fitted(replace(log, mag=dead)) is None


def test_a_fit_by_hand_needs_no_reference():
    scenario = undrift.load_scenario("by-hand").but(rate=25.0, temperature=(), magnetometer={})
    run = undrift.simulate_scenario(scenario.but(motion=scenario.motion.but(poses=16, dwell=4.0)))
    found = undrift.fit([replace(run.recording, reference=None)], network=False).model
    true = run.calibration.model.magnetometer
    # With no reference the axes are the accelerometer's, which are half a degree from the true.
    assert_close(found.magnetometer, true, 0.5, 0.02)


def test_iron_that_differs_between_recordings_is_left_out(calibration):
    surveys = [
        survey(simulated(seconds=80, hard_iron=(x, 0, 0), soft_iron=0, mounting=0)[0], 0.1)
        for x in (4, -4)
    ]
    found = with_magnetometer(calibration, surveys, lambda _, log: log)
    assert found.model.magnetometer is None
    assert found.trials[-1].verdict == "loses"
