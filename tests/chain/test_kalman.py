"""The tracker's Kalman filter, against closed forms."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import undrift
from undrift.chain.tracker import kalman
from undrift.core.model.calibration import uncalibrated
from undrift.core.rotations import angle_between, matrices


@pytest.mark.parametrize("share", [0.0, 0.3, 1.0])
def test_a_partial_update_is_josephs_form_with_the_reduced_gain(share):
    rng, f, n = np.random.default_rng(0), kalman.Filter(), kalman.SIZE
    root, H = rng.normal(size=(n, n)), rng.normal(size=n)
    P = root @ root.T
    f.P, f.H = P[np.tril_indices(n)], H
    kalman.update(f.array[0], 0.7, 2.0, share)
    K = P @ H / (H @ P @ H + 2) * np.where(np.arange(n) < kalman.ATTITUDE, share, 1)
    kept = np.eye(n) - np.outer(K, H)
    assert f.error == pytest.approx(0.7 * K)
    assert f.P[kalman.PLACE] == pytest.approx(kept @ P @ kept.T + 2 * np.outer(K, K))


def test_the_accelerometers_lead_is_taken_out_of_the_tilt():
    t, lead = np.arange(12_000) / 200, 0.01
    rate = 2 + np.sin(t)

    def up(t):
        return Rotation.from_rotvec(np.outer(2 * t + 1 - np.cos(t), [1, 0, 0])).as_matrix()[:, 2]

    log = undrift.ImuLog(t, np.outer(rate, [1, 0, 0]), 9.80665 * up(t + lead))
    errors, prior = [], uncalibrated().but(delay_s=0.0)
    for assumed in (lead, 0.0):
        found = undrift.attitude(log, prior.but(tracker=prior.tracker.but(accel_lead=assumed)))
        errors.append(angle_between(matrices(found.q_wb)[:, 2], up(t))[-2000:].mean())
    assert errors[1] == pytest.approx(2 * lead, rel=0.3)
    assert errors[0] < errors[1] / 10
