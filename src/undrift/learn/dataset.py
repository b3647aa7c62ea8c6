"""The evidence as a linear function of the network's output, block by block."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from undrift.calibrate.evidence import Survey
from undrift.calibrate.least_squares import robust_spread
from undrift.calibrate.residuals import Residuals
from undrift.calibrate.solver import Solution
from undrift.core.arrays import TRIADS, Floats, Ints, Triad
from undrift.core.network import Inputs, features, signals
from undrift.core.series import Lags

SPANS = (1, 4, 16)  # windows
LAGS = np.array([10.0, 60.0, 300.0])  # s
BOUND = 5.0  # the largest correction, in sigmas of the error that the classical stage leaves

# An input is never magnified beyond these scales. At rest the reading *is* the error, and a
# network that could resolve it would learn to erase every slow rotation.
_LEAST_SCALE = np.array([0.3] * 3 + [2.0] * 3 + [1.0] * 2 + [5.0] + [1.0] * len(LAGS))
_LEAST_ERROR = np.repeat([1e-6, 1e-5], 3)


@dataclass(frozen=True, eq=False)
class Dataset:
    """All recordings end to end. With outputs y, (blocks, 6) in units of `bound`, the whitened
    residuals are `values - operator @ y.ravel() - nuisance @ z`."""

    inputs: Inputs
    bound: Floats
    x: Floats
    """(blocks, features) normalised."""
    starts: Ints
    """Each recording's first block, and then the total."""
    values: Floats
    operator: sparse.csr_array
    nuisance: sparse.csr_array
    first: Ints
    """The first block of each residual's span, increasing."""
    last: Ints
    weight: Floats
    """(residuals, 2) for gyro and accelerometer: the span's length, or zero for the other."""


def build_dataset(surveys: list[Survey], solution: Solution) -> Dataset:
    thermal = all(s.recording.imu.temp is not None for s in surveys)
    starts = np.cumsum([0, *(len(s.grid) for s in surveys)])
    x, found = [], []
    for n, s in enumerate(surveys):
        log = s.recording.imu
        corrected = solution.model.correct(log).samples
        x.append(
            features(
                s.grid.mean(signals(log.t, corrected, log.temp, Lags(LAGS) if thermal else None))
            )
        )
        own = solution.model.correct(log.with_samples(log.samples - solution.turn_on[n]))
        found += [(n, r) for r in s.residuals(own, SPANS)]
    seen = np.concatenate([f[s.usable] for f, s in zip(x, surveys, strict=True)])
    inputs = Inputs(
        lags=LAGS if thermal else LAGS[:0],
        low=seen.min(axis=0),
        high=seen.max(axis=0),
        centre=seen.mean(axis=0),
        scale=np.maximum(seen.std(axis=0), _LEAST_SCALE[: seen.shape[1]]),
    )

    errors = [_without_nuisance(r) for _, r in found]
    sigma = {
        group: _sigma(
            [e for e, (_, r) in zip(errors, found, strict=True) if r.group == group], group[1]
        )
        for group in {r.group for _, r in found}
    }
    size = np.concatenate(
        [np.max([s for group, s in sigma.items() if group[1] == triad], axis=0) for triad in TRIADS]
    )

    operators, weights = [], []
    for n, r in found:
        entries = r.operator.tocoo()
        axis = TRIADS[r.triad].start + entries.col % 3
        column = 6 * (starts[n] + entries.col // 3) + axis
        shape = (r.values.size, 6 * starts[-1])
        operators.append(
            sparse.coo_array((entries.data * size[axis], (entries.row, column)), shape)
        )
        weights.append(np.tile([r.span * (r.triad == t) for t in TRIADS], (r.values.size, 1)))
    operator = sparse.vstack(operators, format="csr")
    nuisance = sparse.hstack(
        [
            operator @ _turn_on(starts),
            sparse.block_diag([_unit(r.nuisance) * size[TRIADS[r.triad]].mean() for _, r in found]),
        ],
        format="csr",
    )
    whiten = sparse.diags_array(
        np.concatenate([np.tile(1 / sigma[r.group], len(r.values)) for _, r in found])
    )
    first = np.concatenate([np.repeat(r.first + starts[n], 3) for n, r in found])
    last = np.concatenate([np.repeat(r.last + starts[n], 3) for n, r in found])
    order = np.argsort(first, kind="stable")
    return Dataset(
        inputs=inputs,
        bound=BOUND * size,
        x=inputs.normalise(np.concatenate(x)),
        starts=starts,
        values=(whiten @ np.concatenate(errors).ravel())[order],
        operator=(whiten @ operator * BOUND).tocsr()[order],
        nuisance=(whiten @ nuisance).tocsr()[order],
        first=first[order],
        last=last[order],
        weight=np.concatenate(weights)[order],
    )


def _without_nuisance(r: Residuals) -> Floats:
    if not r.nuisance.shape[1]:
        return r.values
    z = lsqr(r.nuisance, r.values.ravel(), damp=float(r.values.std()))[0]
    return np.asarray(r.values - (r.nuisance @ z).reshape(-1, 3))


def _sigma(errors: list[Floats], triad: Triad) -> Floats:
    """(3,). No axis is trusted much more than the others: its error may hide in a nuisance."""
    sigma = robust_spread(np.concatenate(errors))
    return np.maximum(np.maximum(sigma, sigma.max() / 3), _LEAST_ERROR[TRIADS[triad]])


def _unit(nuisance: sparse.csr_array) -> sparse.csr_array:
    return nuisance / max(np.abs(nuisance.data).max(initial=0), 1e-12)


def _turn_on(starts: Ints) -> sparse.csr_array:
    """(6 blocks, 6 (recordings - 1)) a bias for each recording, such that they sum to zero.

    Without them the network would memorise each recording's turn-on bias; without the
    constraint, they could trade any constant with it.
    """
    n = len(starts) - 1
    contrasts = sparse.csr_array(np.eye(n, n - 1) - np.eye(n, n - 1, -1))
    blocks = contrasts[np.repeat(np.arange(n), np.diff(starts))]
    return sparse.kron(blocks, sparse.eye_array(6), format="csr")
