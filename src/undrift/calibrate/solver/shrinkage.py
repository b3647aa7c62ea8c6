"""Automatic relevance determination: each term's prior scale maximises the marginal likelihood.

In units of its widest prior, narrowing a term's prior to a scale s is the same as measuring the
term to be zero with variance r = s² / (1 - s²). So the search needs only the posterior under the
widest priors, N(mean, covariance), and the precision P = (covariance + diag(r))⁻¹.
"""

import numpy as np

from undrift.calibrate.solver.least_squares import solve_normal
from undrift.core.arrays import Floats, Ints, Mask

LEAST_EVIDENCE = 2.0
"""The log Bayes factor below which a term's scale is zero. About one absent term in 100 passes."""

HEADROOM = 2.0
"""On the most likely scale: three axes give it only roughly, and too narrow a prior does more harm
than too wide a one."""

_VARIANCES = np.append(0, np.logspace(-10, 2, 49))  # the r that are tried, from absent to widest
_MOST_SWEEPS = 20


def prior_scales(normal: Floats, sigma: Floats, terms: list[Mask]) -> Floats:
    """A factor from 0 to 1 on each prior `sigma`. Each term, a mask over the first unknowns,
    shares one; any other unknown keeps its prior."""
    scales = np.ones(len(sigma))
    members = [k for term in terms if len(k := np.flatnonzero(term * sigma[: len(term)]))]
    if members:
        k = np.concatenate(members)
        mean, covariance = solve_normal(normal, sigma)
        search = _Search(
            mean[k] / sigma[k],
            covariance[np.ix_(k, k)] / np.outer(sigma[k], sigma[k]),
            np.split(np.arange(len(k)), np.cumsum([len(m) for m in members[:-1]], dtype=int)),
        )
        r = search.run()
        scales[k] = np.minimum(HEADROOM * np.sqrt(r / (1 + r)), 1)
    return scales


class _Search:
    """Coordinate ascent over the terms."""

    def __init__(self, mean: Floats, covariance: Floats, terms: list[Ints]) -> None:
        self._mean, self._covariance, self._terms = mean, covariance, terms
        self._r = np.full(len(mean), _VARIANCES[-1])
        self._precision = np.linalg.inv(covariance + np.diag(self._r))

    def run(self) -> Floats:
        """Terms that stand in for each other compete first. Then the weakest goes, one by one."""
        while terms := [k for k in self._terms if self._r[k].any()]:
            for _ in range(_MOST_SWEEPS):
                moved = [self._set(k, self._best(k)[0]) for k in terms]
                if not any(moved):
                    break
            evidence = [self._best(k)[1] for k in terms]
            if min(evidence) >= LEAST_EVIDENCE:
                break
            self._set(terms[np.argmin(evidence)], 0.0)
        return self._r

    def _best(self, k: Ints) -> tuple[float, float]:
        """A term's best r, given the others', and its log Bayes factor against zero."""
        precisions, axes = np.linalg.eigh(self._precision[k][:, k])
        # Its posterior with its own r taken out, along its principal axes.
        mean = (self._precision[k] @ self._mean) @ axes / precisions
        variance = np.maximum(1 / precisions - self._r[k[0]], 1e-14) + _VARIANCES[:, None]
        cost = np.sum(mean**2 / variance + np.log(variance / (1 + _VARIANCES[:, None])), axis=1) / 2
        return _VARIANCES[np.argmin(cost)], cost[0] - cost.min()

    def _set(self, k: Ints, r: float) -> bool:
        if changed := bool(self._r[k[0]] != r):
            self._r[k] = r
            self._precision = np.linalg.inv(self._covariance + np.diag(self._r))
        return changed
