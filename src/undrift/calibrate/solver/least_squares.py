"""Robust linear least squares that measures its own noise, and how correlated that noise is."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.series import all_within

STUDENT_DOF = 5.0
"""Degrees of freedom of the Student-t loss."""

_NORMAL_80TH = 1.2816  # sigmas: the 80th percentile of a normal value's size
FEW = 6
"""Spare residuals. With fewer, the expected noise makes up for those that are missing."""


@dataclass(frozen=True)
class NoiseGroup:
    """Equations that are equally noisy."""

    name: Hashable
    floor: float
    """The least sigma to believe."""
    repeats: float
    """How many times over the problem states their data, which is counted once."""
    expected: float | None = None
    """A sigma for all components, where there may be too few equations to measure each."""


@dataclass(eq=False)
class Equations:
    """n residuals of k components, in time order: `offset + jacobian @ u[columns] + nuisance @ z`.

    z belongs to the equations of one owner, has a standard normal prior, and is eliminated.
    """

    group: NoiseGroup
    recording: int
    first: Ints
    last: Ints
    """(n,) the blocks of that recording that each one spans."""
    owner: Hashable
    offset: Floats
    """(n, k)."""
    jacobian: Floats
    columns: Ints
    nuisance: sparse.csr_array
    weight: Floats
    """(n,) how much each counts."""
    follows: Mask
    """(n,) whether each one's noise carries on from the one before."""

    def __post_init__(self) -> None:
        self.whitening = sparse.csr_array(sparse.eye_array(self.offset.size) / self.group.floor)
        """Takes the residuals to independent values of unit variance."""


class _Family:
    """The equations of one owner, over the unknowns that any of them has, and a last column of
    offsets. `white` holds each one's whitened rows, rid of what z can explain."""

    def __init__(self, members: list[Equations]) -> None:
        self.members = members
        self.columns = np.unique(np.concatenate([e.columns for e in members]))
        self._rows = []
        for e in members:
            rows = np.zeros((e.offset.size, len(self.columns) + 1))
            rows[:, np.searchsorted(self.columns, e.columns)] = e.jacobian
            rows[:, -1] = e.offset.ravel()
            self._rows.append(rows)
        self._absorbs = any(e.nuisance.nnz for e in members)
        self.white, self.z = self.eliminated()

    def eliminated(self, blocks: Mask | None = None) -> tuple[list[Floats], Floats]:
        """`white` and `z`, from the equations that lie in these blocks."""
        whitenings = [e.whitening for e in self.members]
        if blocks is not None:
            whitenings = [
                e.whitening[np.repeat(all_within(blocks, e.first, e.last), e.offset.shape[1])]
                for e in self.members
            ]
        white = [np.asarray(w @ rows) for w, rows in zip(whitenings, self._rows, strict=True)]
        n = self.members[0].nuisance.shape[1]
        if not self._absorbs:
            return white, np.zeros((n, len(self.columns) + 1))
        nuisances = [w @ e.nuisance for w, e in zip(whitenings, self.members, strict=True)]
        stacked = sparse.vstack(nuisances, format="csr")
        information = sparse.csc_array(stacked.T @ stacked + sparse.eye_array(n))
        pairs = list(zip(nuisances, white, strict=True))
        z = splu(information).solve(np.sum([nuisance.T @ rows for nuisance, rows in pairs], axis=0))
        for nuisance, rows in pairs:
            rows -= nuisance @ z
        return white, z

    def residuals(self, u: Floats) -> dict[Equations, Floats]:
        x = np.append(u[self.columns], 1)
        return {
            e: (rows @ x - e.nuisance @ (self.z @ x)).reshape(e.offset.shape)
            for e, rows in zip(self.members, self._rows, strict=True)
        }

    def add(self, rows: Floats, total: Floats) -> None:
        """Add the products of these rows to an (n + 1, n + 1) total, whose last is the offset."""
        places = np.append(self.columns, -1)
        total[np.ix_(places, places)] += rows.T @ rows


def solve_normal(normal: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """The posterior's mean and covariance, from normal equations whose last column is the
    offset's. A prior sigma of zero pins an unknown at zero."""
    free = np.ix_(prior > 0, prior > 0)
    scale, covariance = np.outer(prior, prior)[free], np.zeros((len(prior), len(prior)))
    covariance[free] = scale * np.linalg.inv(scale * normal[free] + np.eye(len(scale)))
    return -covariance @ normal[:-1, -1], covariance


def robust_spread(x: Floats) -> Floats:
    """Sigma by the 80th percentile, which withstands outliers and still sees worse recordings."""
    return np.quantile(np.abs(x), 0.8, axis=0) / _NORMAL_80TH + 1e-300


def _persistence(residuals: dict[Equations, Floats]) -> Floats:
    """(k,) the correlation of each residual with the one before, from robust spreads."""
    now = np.concatenate([r[e.follows] for e, r in residuals.items()])
    before = np.concatenate([r[np.roll(e.follows, -1)] for e, r in residuals.items()])
    if len(now) < 10:
        return np.zeros(now.shape[1])
    together, apart = robust_spread(now + before), robust_spread(now - before)
    return np.clip(np.cos(2 * np.arctan2(apart, together)), -0.5, 0.99)


def _innovations(residuals: Floats, persistence: Floats, follows: Mask) -> Floats:
    """The independent steps of first-order autoregressive noise."""
    steps = residuals - persistence * np.roll(residuals, 1, axis=0)
    return np.where(follows[:, None], steps, residuals * np.sqrt(1 - persistence**2))


def _whitening(gain: Floats, persistence: Floats, follows: Mask) -> sparse.csr_array:
    """The matrix that gives `gain * _innovations`, flattened."""
    k, rows = len(persistence), np.arange(gain.size)
    entries = np.stack([-persistence * gain, gain], axis=-1)
    entries[~follows] *= np.column_stack([np.zeros(k), np.sqrt(1 - persistence**2)])
    columns = np.column_stack([np.maximum(rows - k, 0), rows])
    starts = 2 * np.arange(gain.size + 1)
    return sparse.csr_array((entries.ravel(), columns.ravel(), starts), (gain.size, gain.size))


def correlation_time(x: Floats) -> float:
    """How many consecutive values of a series are worth one independent value; at least 1.

    Sums the autocorrelation in pairs of lags while those stay positive (Geyer's rule).
    """
    covariance = np.fft.irfft(np.abs(np.fft.rfft(x, 2 * len(x))) ** 2)[: len(x)]
    if covariance[0] <= 0:
        return 1.0
    pairs = covariance[: len(x) // 2 * 2].reshape(-1, 2).sum(axis=1) / covariance[0]
    return max(1.0, 2 * float(pairs[np.cumprod(pairs > 0) > 0].sum()) - 1)


def _excess_variance(whitened: Floats) -> float:
    """How much noisier one recording's evidence is than its group's. None counts as quieter,
    since a calm recording would then outweigh those that show the errors."""
    variance = float(robust_spread(whitened.ravel())) ** 2
    return max(1.0, (whitened.size * variance + FEW) / (whitened.size + FEW))


def _reweigh(
    group: NoiseGroup, residuals: dict[Equations, Floats], spent: float, white: bool
) -> None:
    """Weigh each equation by its group's noise, and down if it is an outlier. The fit has
    already `spent` this many of the group's degrees of freedom."""
    correlated = group.expected is None and not white
    persistence = _persistence(residuals) * correlated
    steps = {e: _innovations(r, persistence, e.follows) for e, r in residuals.items()}
    pooled = np.concatenate(list(steps.values()))
    spare = max(pooled.size - spent, 0)
    if group.expected is None:
        sigma = robust_spread(pooled) * np.sqrt(pooled.size / max(spare, 1))
        sigma = np.maximum(sigma, group.floor)
    else:
        missing = max(FEW - spare, 0)
        squares = pooled.size * robust_spread(pooled.ravel()) ** 2 + missing * group.expected**2
        sigma = np.maximum(np.sqrt(squares / (spare + missing)), group.floor)
    memory = np.array(
        [correlation_time(x) if correlated else 1 for x in np.clip(pooled / sigma, -3, 3).T]
    )
    for e, step in steps.items():
        excess = _excess_variance(step / sigma) if correlated and len(steps) > 1 else 1.0
        distance = np.sum((step / sigma) ** 2, axis=1) / excess
        weight = (e.weight / excess * STUDENT_DOF / (STUDENT_DOF + distance))[:, None]
        e.whitening = _whitening(
            np.sqrt(weight / (group.repeats * memory)) / sigma, persistence, e.follows
        )


class Problem:
    """Equations in n unknowns, which have independent zero-mean normal priors."""

    def __init__(self, equations: list[Equations], n: int) -> None:
        owned, self._groups = defaultdict(list), defaultdict(list)
        for e in equations:
            owned[e.owner].append(e)
            self._groups[e.group].append(e)
        self._families = [_Family(members) for members in owned.values()]
        self._spent = dict.fromkeys(self._groups, 0.0)
        self._shares: dict[NoiseGroup, Floats] = {}
        self.normal = np.zeros((n + 1, n + 1))
        """The normal equations, as weighted at present. The last column is the offset's."""

    def reweigh(self, u: Floats, white: bool = False) -> None:
        residuals = {e: r for family in self._families for e, r in family.residuals(u).items()}
        for group, members in self._groups.items():
            _reweigh(group, {e: residuals[e] for e in members}, self._spent[group], white)
        self._shares = {group: np.zeros_like(self.normal) for group in self._groups}
        self.normal = np.zeros_like(self.normal)
        for family in self._families:
            family.white, family.z = family.eliminated()
            family.add(family.z, self.normal)
            for e, rows in zip(family.members, family.white, strict=True):
                family.add(rows, self._shares[e.group])
        self.normal += np.sum(list(self._shares.values()), axis=0)

    def solve(self, prior: Floats) -> tuple[Floats, Floats]:
        mean, covariance = solve_normal(self.normal, prior)
        self._spent = {g: float(np.sum(covariance * h[:-1, :-1])) for g, h in self._shares.items()}
        return mean, covariance

    def normal_within(self, usable: Mapping[int, Mask]) -> Floats:
        """The normal equations of these blocks of these recordings, as weighted at present."""
        total = np.zeros_like(self.normal)
        for family in self._families:
            if (blocks := usable.get(family.members[0].recording)) is not None:
                white, z = family.eliminated(blocks)
                for rows in (z, *white):
                    family.add(rows, total)
        return total
