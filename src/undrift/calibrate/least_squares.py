"""Robust linear least squares that measures its own noise, and how correlated that noise is."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from undrift.core.arrays import Floats, Ints

STUDENT = 5.0
"""Degrees of freedom of the Student-t loss."""


@dataclass(eq=False)
class Equations:
    """Residual triples in time order: `offset + jacobian @ u[columns] + nuisance @ z`.

    z belongs to these equations alone, has a standard normal prior, and is eliminated.
    """

    group: Hashable
    floor: float
    """The least sigma to believe."""
    offset: Floats
    jacobian: Floats
    columns: Ints
    nuisance: sparse.csr_array

    def __post_init__(self) -> None:
        self.whitening = sparse.eye_array(len(self.offset), format="csr")
        """Takes the residuals to independent values of unit variance."""

    def _absorbed(self, x: Floats) -> Floats:
        """The z that best explains each column of x."""
        if not self.nuisance.shape[1]:
            return x[:0]
        white = self.whitening @ self.nuisance
        information = sparse.csc_array(white.T @ white + sparse.eye_array(white.shape[1]))
        return splu(information).solve(white.T @ (self.whitening @ x))

    def normal(self) -> tuple[Floats, Floats]:
        """The information matrix and the gradient at u = 0."""
        x = np.column_stack([self.jacobian, self.offset])
        z = self._absorbed(x)
        white = self.whitening @ (x - self.nuisance @ z)
        product = white.T @ white + z.T @ z
        return product[:-1, :-1], product[:-1, -1]

    def residual(self, u: Floats) -> Floats:
        x = self.offset + self.jacobian @ u[self.columns]
        return np.asarray(x - self.nuisance @ self._absorbed(x)).reshape(-1, 3)


def robust_spread(x: Floats) -> Floats:
    """Sigma by the 80th percentile, which withstands outliers and still sees worse recordings."""
    return np.quantile(np.abs(x), 0.8, axis=0) / 1.2816 + 1e-300


def _persistence(residuals: list[Floats]) -> Floats:
    """(3,) the correlation of each residual with the one before, from robust spreads."""
    now, before = (np.concatenate([r[part] for r in residuals]) for part in (np.s_[1:], np.s_[:-1]))
    if len(now) < 10:
        return np.zeros(3)
    together, apart = robust_spread(now + before), robust_spread(now - before)
    return np.clip(np.cos(2 * np.arctan2(apart, together)), -0.5, 0.99)


def _innovations(n: int, persistence: Floats) -> sparse.csr_array:
    """Takes n triples of first-order autoregressive noise to its independent steps."""
    diagonal = np.concatenate([np.sqrt(1 - persistence**2), np.ones(3 * n - 3)])
    below = np.tile(-persistence, n - 1)
    return (
        sparse.diags_array(diagonal) + sparse.diags_array(below, offsets=-3, shape=(3 * n, 3 * n))
    ).tocsr()


def correlation_time(x: Floats) -> float:
    """How many consecutive values of a series are worth one independent value; at least 1.

    Sums the autocorrelation in pairs of lags while those stay positive (Geyer's rule).
    """
    covariance = np.fft.irfft(np.abs(np.fft.rfft(x, 2 * len(x))) ** 2)[: len(x)]
    if covariance[0] <= 0:
        return 1.0
    pairs = covariance[: len(x) // 2 * 2].reshape(-1, 2).sum(axis=1) / covariance[0]
    return max(1.0, 2 * float(pairs[np.cumprod(pairs > 0) > 0].sum()) - 1)


class Problem:
    """Equations in n unknowns, which have independent zero-mean normal priors.

    The equations may state the same data `repeats` times over; it is counted once.
    """

    def __init__(self, equations: list[Equations], n: int, repeats: int) -> None:
        self._n, self._repeats = n, repeats
        self._groups: dict[Hashable, list[Equations]] = defaultdict(list)
        for e in equations:
            self._groups[e.group].append(e)
        self._spent = dict.fromkeys(self._groups, 0.0)
        self._information: dict[Hashable, Floats] = {}
        self.gradient = np.zeros(n)

    @property
    def information(self) -> Floats:
        """What the data alone says, as weighted at present."""
        return np.sum(list(self._information.values()), axis=0)

    def reweigh(self, u: Floats) -> None:
        """Weigh each equation by its group's noise at u, and down if it is an outlier."""
        self.gradient = np.zeros(self._n)
        for group, members in self._groups.items():
            residuals = [e.residual(u) for e in members]
            persistence = _persistence(residuals)
            filters = [_innovations(len(r), persistence) for r in residuals]
            steps = [
                (f @ r.ravel()).reshape(-1, 3) for f, r in zip(filters, residuals, strict=True)
            ]
            pooled = np.concatenate(steps)
            overfit = np.sqrt(pooled.size / max(pooled.size - self._spent[group], 1))
            sigma = np.maximum(robust_spread(pooled) * overfit, members[0].floor)
            memory = np.array([correlation_time(x) for x in np.clip(pooled / sigma, -3, 3).T])
            self._information[group] = np.zeros((self._n, self._n))
            for e, innovations, step in zip(members, filters, steps, strict=True):
                distance = np.sum((step / sigma) ** 2, axis=1, keepdims=True)
                weight = STUDENT / (STUDENT + distance) / (self._repeats * memory * sigma**2)
                e.whitening = (sparse.diags_array(np.sqrt(weight).ravel()) @ innovations).tocsr()
                information, gradient = e.normal()
                self._information[group][np.ix_(e.columns, e.columns)] += information
                self.gradient[e.columns] += gradient

    def solve(self, prior: Floats) -> tuple[Floats, Floats]:
        """The posterior's mean and covariance. A prior sigma of zero pins an unknown at zero."""
        scale = np.outer(prior, prior)
        covariance = scale * np.linalg.inv(scale * self.information + np.eye(self._n))
        self._spent = {g: float(np.sum(covariance * h)) for g, h in self._information.items()}
        return -covariance @ self.gradient, covariance

    def log_evidence(self, prior: Floats) -> float:
        """The data's log-likelihood under this prior, up to a constant: fit less complexity."""
        whitened = np.outer(prior, prior) * self.information + np.eye(self._n)
        gradient = prior * self.gradient
        fit = gradient @ np.linalg.solve(whitened, gradient)
        return float(fit - np.linalg.slogdet(whitened)[1]) / 2
