"""Parts of the chain whose errors an end-to-end bound would hide."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import undrift
from undrift.chain.monitors import saturation
from undrift.chain.tracker import heading, kalman
from undrift.chain.two_filter import disagreement
from undrift.core.model.calibration import Estimate, narrowed_tracker, uncalibrated
from undrift.core.model.sensor import Nonlinearity
from undrift.core.rotations import angle_between, matrices
from undrift.metrics.open_loop import rms

from makers import G, tumbling

PLAIN = uncalibrated().but(delay_s=0.0)


def test_the_headings_drift_turns_the_field_and_keeps_its_length():
    s, field = heading.HeadingState(), np.array([12.0, 16.0, -40.0])
    s.x, s.added = [*field, 0, 0, 0], 1e-6
    heading.predict(s.array[0], 0.0)
    tangent = np.cross([0, 0, 1], field)
    assert s.P[kalman.PLACE[:3, :3]] == pytest.approx(1e-6 * np.outer(tangent, tangent), abs=1e-9)


def test_the_lost_angle_of_a_short_span_is_a_parabolas_area():
    dt, limit, span = 2e-4, 10.0, saturation.Span()
    t = np.arange(-0.04, 0.04, dt)
    rate = 2 * limit * (1 - (t / 0.04) ** 2)
    readings, lost = rate.clip(max=limit), 0.0
    steps = np.abs(np.diff(readings, prepend=0))
    for k in range(2, len(t)):
        at = readings[k], limit, bool(rate[k] >= limit), steps[k], steps[k - 1], 0.0, dt
        saturation.follow(span.array[0], *at)
        lost += span.lost
    assert lost == pytest.approx(np.sum(rate - readings) * dt, rel=0.1)


def test_the_chain_undoes_each_term_of_a_nonlinearity():
    coefficients = np.random.default_rng(0).normal(0, [1e-2, 1e-3, 1e-4], (6, 3))
    model = undrift.SensorModel(
        nonlinearity=Nonlinearity(reach=np.full(6, 9.0), coefficients=coefficients)
    )
    log = tumbling(20).imu
    raw = model.distort(log)
    found = undrift.Corrector(PLAIN.but(model=model), ["classical"]).run(raw.t, raw.gyro, raw.accel)
    np.testing.assert_allclose(found[0], log.samples, atol=1e-6)


def spinning(seconds, lead=0.0):
    """About x, with an accelerometer that leads the gyro; and the true vertical."""
    t = np.arange(200 * seconds) / 200

    def up(t):
        return Rotation.from_rotvec(np.outer(2 * t + 1 - np.cos(t), [1, 0, 0])).as_matrix()[:, 2]

    return undrift.ImuLog(t, np.outer(2 + np.sin(t), [1, 0, 0]), G * up(t + lead)), up(t)


def test_the_accelerometers_lead_is_taken_out_of_the_tilt_both_ways():
    log, up = spinning(60, lead := 0.01)
    knowing = PLAIN.but(tracker=PLAIN.tracker.but(accel_lead=lead))
    with_it, without = (
        angle_between(matrices(undrift.attitude(log, c).q_wb)[:, 2], up)[-2000:].mean()
        for c in (knowing, PLAIN)
    )
    assert without == pytest.approx(2 * lead, rel=0.3)
    assert with_it < without / 10
    assert np.median(disagreement(knowing, log)[1]) < without / 10


def test_two_filters_estimate_an_error_that_they_do_not_share():
    log, up = spinning(1200)
    noise = np.random.default_rng(0).normal(0, 0.05, log.gyro.shape)
    log = undrift.ImuLog(log.t, log.gyro + noise, log.accel)
    true = angle_between(matrices(undrift.attitude(log, PLAIN).q_wb)[:, 2], up)
    assert rms(disagreement(PLAIN, log)[1]) == pytest.approx(rms(true), rel=0.15)


def test_a_bias_far_beyond_its_prior_is_learned_as_the_sensor_turns():
    recording = tumbling(120)
    log = replace(recording.imu, accel=recording.imu.accel + np.array([0.7, -0.5, 1.2]))
    found, true = undrift.attitude(log, PLAIN).q_wb, recording.reference.q_wb
    error = angle_between(matrices(found)[:, 2], matrices(true)[:, 2])
    assert np.degrees(rms(error[9000:])) < 0.7


@pytest.mark.parametrize("error, unseen", [(0.01, 0.03), (0.09, 0.09 / np.sqrt(3))])
def test_a_large_scale_error_widens_the_prior_of_an_axis_that_was_not_seen(error, unseen):
    found = zip("xyz", (error, 0, 0), (0.002, 0.004, None), strict=True)
    estimates = [
        Estimate(group="gyro scale", axis=a, unit="", value=v, sigma=s) for a, v, s in found
    ]
    np.testing.assert_allclose(narrowed_tracker(estimates).scale_spread, [0.002, 0.004, unseen])
