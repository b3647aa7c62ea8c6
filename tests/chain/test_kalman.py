"""The tracker's Kalman filter, against closed forms."""

import numpy as np
import pytest

from undrift.chain.tracker import kalman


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
