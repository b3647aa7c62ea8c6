"""Automatic relevance determination, against closed forms."""

import numpy as np
import pytest

from undrift.calibrate.solver.shrinkage import HEADROOM, prior_scales

TERMS = [np.arange(6) < 3, np.arange(6) >= 3]


def normal(jacobian, readings):
    rows = np.column_stack([jacobian, -readings])
    return rows.T @ rows


def test_a_scale_is_the_spread_that_noise_does_not_explain_and_never_above_one():
    readings = np.array([4, -6, 5, 300, 0, -200.0])
    scales = prior_scales(normal(np.eye(6), readings), np.full(6, 100.0), TERMS)
    likeliest = np.sqrt(np.mean(readings[:3] ** 2) - 1) / 100
    np.testing.assert_allclose(scales, np.repeat([HEADROOM * likeliest, 1], 3), rtol=0.15)


def test_one_absent_term_in_a_hundred_passes():
    noise = np.random.default_rng(0).normal(size=(1500, 6))
    passed = [prior_scales(normal(np.eye(6), x), np.full(6, 100.0), TERMS) > 0 for x in noise]
    assert 0.005 < np.mean(passed) < 0.02


@pytest.mark.parametrize("true", [0, 1])
def test_of_two_terms_that_look_alike_the_true_one_stays(true):
    rng = np.random.default_rng(0)
    jacobian = np.tile(rng.normal(size=(300, 3)), 2) + rng.normal(0, 0.1, (300, 6))
    readings = jacobian[:, TERMS[true]] @ [2, -1, 3] + rng.normal(size=300)
    scales = prior_scales(normal(jacobian, readings), np.full(6, 100.0), TERMS)
    np.testing.assert_array_equal(scales > 0, TERMS[true])
