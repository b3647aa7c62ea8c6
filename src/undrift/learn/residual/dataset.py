"""The evidence as a linear function of the network's output, block by block."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from undrift.calibrate.evidence.residuals import FIXTURE, Group, Residuals
from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.solver.least_squares import robust_spread
from undrift.core.arrays import TRIADS, Floats, Ints
from undrift.core.model.calibration import WINDOW
from undrift.core.model.network import VIBRATION, Inputs, Signals
from undrift.core.model.sensor import LAGS, SensorModel
from undrift.learn.labels import usual_range

USUAL_VIBRATION = 0.995  # the quantile that ends its range, which landings would otherwise set
SPANS = (1, 4, 16)  # windows
BOUND = 5.0  # the largest correction, in sigmas of the error that the classical stage leaves

# An input is never magnified beyond these scales. At rest the reading *is* the error, and a
# network that could resolve it would learn to erase every slow rotation.
_LEAST_SCALE = np.array([0.3] * 3 + [2.0] * 4 + [5.0] + [1.0] * len(LAGS))
_LEAST_ERROR = {"gyro": 1e-6, "accel": 1e-5}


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
    """(residuals, 2) in the gyro's loss and in the accelerometer's."""
    targets: Floats
    """(blocks, 6) the error over the window that each block ends, where it is known; else NaN."""
    pretraining: int
    """The blocks before this one are for pre-training."""

    def in_phase(self, blocks: Ints, pretraining: bool) -> Ints:
        """Those of these blocks that are for pre-training, or else for fine-tuning."""
        chosen = blocks[(blocks < self.pretraining) == pretraining]
        return chosen if len(chosen) else blocks


def build_dataset(
    surveys: list[Survey], model: SensorModel, turn_on: Floats, pretraining: int = 0
) -> Dataset:
    """With each survey's `turn_on` bias. The first `pretraining` surveys are for that."""
    starts = np.cumsum([0, *(len(s.grid) for s in surveys)])
    inputs, x = _inputs(surveys, model)
    labels = [
        replace(r, first=r.first + start, last=r.last + start, operator=_placed(r, start, len(x)))
        for s, bias, start in zip(surveys, turn_on, starts, strict=False)
        for r in _labels(s, model, bias)
    ]
    sigma = _sigmas(labels)
    size = np.concatenate(
        [np.max([s for group, s in sigma.items() if group.triad == t], axis=0) for t in TRIADS]
    )
    operator = sparse.vstack([r.operator for r in labels], format="csr")
    operator = operator @ sparse.diags_array(np.tile(size, len(x)))
    own = [_unit(r.nuisance, sigma[r.group].min()) * size[TRIADS[r.triad]].mean() for r in labels]
    nuisance = sparse.hstack([operator @ _turn_on(starts), sparse.block_diag(own)], format="csr")

    # Rests weigh as much as motion, however brief: the tracker carries whatever the network
    # gets wrong at rest through all the motion that follows.
    seconds: Counter[str] = Counter()
    for r in labels:
        seconds[r.kind] += round((r.span or 1) * len(r.values))
    weight = [
        np.tile(
            [(r.triad == t) * (r.span or 1) / seconds[r.kind] for t in TRIADS], (r.values.size, 1)
        )
        for r in labels
    ]
    scale = np.concatenate([np.tile(sigma[r.group], len(r.values)) for r in labels])
    whiten = sparse.diags_array(1 / scale)
    first = np.repeat(np.concatenate([r.first for r in labels]), 3)
    order = np.argsort(first, kind="stable")
    targets, shortest = np.full((len(x), 6), np.nan), WINDOW * surveys[0].grid.period
    for r in labels:
        if r.span == shortest:
            targets[r.last, TRIADS[r.triad]] = r.values
    return Dataset(
        inputs=inputs,
        bound=BOUND * size,
        x=x,
        starts=starts,
        values=(np.concatenate([r.values for r in labels]).ravel() / scale)[order],
        operator=(whiten @ operator * BOUND).tocsr()[order],
        nuisance=(whiten @ nuisance).tocsr()[order],
        first=first[order],
        last=np.repeat(np.concatenate([r.last for r in labels]), 3)[order],
        weight=np.concatenate(weight)[order],
        targets=targets,
        pretraining=int(starts[pretraining]),
    )


def block_signals(s: Survey, model: SensorModel) -> Floats:
    log = model.correct(s.recording.imu)
    return s.grid.mean(Signals(_lags(s))(log.t, log.samples, log.temp))


def _lags(s: Survey) -> Floats:
    return np.array([] if s.recording.imu.temp is None else LAGS)


def _inputs(surveys: list[Survey], model: SensorModel) -> tuple[Inputs, Floats]:
    """The scaling, from the usable blocks alone, and every block's scaled features."""
    x = np.concatenate([block_signals(s, model) for s in surveys])
    seen = x[np.concatenate([s.usable & s.covered for s in surveys])]
    (low, high), scale = usual_range(seen, USUAL_VIBRATION), seen.std(axis=0)
    scale[VIBRATION] = seen[:, VIBRATION].mean() / 2
    rates = [1 / s.recording.imu.step for s in surveys]
    inputs = Inputs(
        rates=(min(rates), max(rates)),
        lags=_lags(surveys[0]),
        low=low,
        high=high,
        centre=seen.mean(axis=0),
        scale=np.maximum(scale, _LEAST_SCALE[: x.shape[1]]),
    )
    return inputs, inputs.normalise(x)


def _labels(s: Survey, model: SensorModel, turn_on: Floats) -> list[Residuals]:
    """What the classical stage leaves, less turn-on bias and nuisances."""
    log = s.recording.imu
    labels = []
    for r in s.best_residuals(model.with_offset(turn_on).correct(log), SPANS):
        if r.kind in FIXTURE:
            continue
        if r.nuisance.nnz:
            z = lsqr(r.nuisance, r.values.ravel(), damp=float(r.values.std()))[0]
            r = replace(r, values=r.values - (r.nuisance @ z).reshape(-1, 3))
        labels.append(r)
    return labels


def _placed(r: Residuals, start: int, blocks: int) -> sparse.csr_array:
    """The operator on one recording, as one on all of them."""
    columns = r.operator.indices.astype(np.int64) + 6 * start
    return sparse.csr_array(
        (r.operator.data, columns, r.operator.indptr), (r.values.size, 6 * blocks)
    )


def _sigmas(labels: list[Residuals]) -> dict[Group, Floats]:
    """No axis is trusted much more than the others: its error may hide in a nuisance."""
    pooled = defaultdict(list)
    for r in labels:
        pooled[r.group].append(r.values)
    spreads = {group: robust_spread(np.concatenate(values)) for group, values in pooled.items()}
    return {g: np.maximum(s, max(s.max() / 3, _LEAST_ERROR[g.triad])) for g, s in spreads.items()}


def _unit(nuisance: sparse.csr_array, noise: float) -> sparse.csr_array:
    """Training gives nuisances no prior, so those that their prior holds within the noise go."""
    size = np.abs(nuisance.data).max(initial=0)
    if size <= noise:
        return nuisance[:, :0]
    return sparse.csr_array(nuisance[:, abs(nuisance).max(axis=0).toarray() > noise / 3] / size)


def _turn_on(starts: Ints) -> sparse.csr_array:
    """(6 blocks, 6 (recordings - 1)) a bias for each recording, such that they sum to zero.

    Without them the network would memorise each recording's turn-on bias; without the
    constraint, they could trade any constant with it.
    """
    n = len(starts) - 1
    contrasts = sparse.csr_array(np.eye(n, n - 1) - np.eye(n, n - 1, -1))
    blocks = contrasts[np.repeat(np.arange(n), np.diff(starts))]
    return sparse.kron(blocks, sparse.eye_array(6), format="csr")
