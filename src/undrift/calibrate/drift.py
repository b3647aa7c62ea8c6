"""How far a correction of a log drifts from the evidence, at the cost of its block means.

The evidence is compared once with a base correction, the best that the fit has. Any other
correction differs from that by its block means, on which the residuals depend linearly.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import factorized

from undrift.calibrate.evidence.residuals import FIXTURE, Residuals
from undrift.calibrate.evidence.rest import rest_means
from undrift.calibrate.evidence.survey import SPANS, Survey
from undrift.core.arrays import TRIADS, Floats, Mask, Triad
from undrift.core.logs import ImuLog, Trajectory
from undrift.core.model.calibration import WINDOW
from undrift.core.model.sensor import SensorModel
from undrift.core.rotations import OpenLoop, matrices
from undrift.core.series import Grid, all_within, paced
from undrift.metrics.open_loop import rms, stretch_at

MEASURES: dict[Triad, str] = {"gyro": "attitude", "accel": "velocity"}

Drifts = dict[str, Floats]
"""By measure, the drift over each piece; NaN where the evidence does not show it."""

POSE_PERIOD = 0.5  # s between the reference's poses at which attitude is compared


class BlockMeans:
    """A log's block means, which a model corrects as it would the samples, but for what its
    nonlinear terms rectify."""

    def __init__(self, survey: Survey) -> None:
        self._grid, self._log = grid, log = survey.grid, survey.recording.imu
        self.raw = grid.means(log)
        self.t = grid.mean(log.t)
        self._temp = None if log.temp is None else grid.mean(log.temp)

    @cached_property
    def _signs(self) -> Floats:
        return self._grid.mean(np.sign(self._log.samples))

    def corrected(self, model: SensorModel) -> Floats:
        if not model.dead_zone.any():
            return model.corrected(self.t, self.raw, self._temp)
        means = self.raw + model.dead_zone * self._signs
        return model.but(dead_zone=np.zeros(6)).corrected(self.t, means, self._temp)


class DriftMeter:
    """For one recording. Corrections are given as (blocks, 6) means."""

    def __init__(self, survey: Survey, base: SensorModel) -> None:
        self.survey, grid, log = survey, survey.grid, survey.recording.imu
        self.base_model, corrected = base, base.correct(log)
        self._base, self._means = grid.means(corrected), BlockMeans(survey)
        self.raw = self._means.raw
        # Every model is taken to rectify what the base does.
        self._rectified = self._base - self._means.corrected(base)
        self._residuals = [
            _Linear(r, self._base)
            for r in survey.best_residuals(corrected)
            if r.kind not in FIXTURE and (r.triad == "gyro" or log.has_accel)
        ]
        reference = survey.attitude
        self._attitude = reference and _AttitudeError(corrected, grid, reference)

    def corrected(self, model: SensorModel) -> Floats:
        return self._means.corrected(model) + self._rectified

    def zeroed(self, means: Floats) -> Floats:
        """Less the gyro's reading in the latest rest: the plainest of bias trackers."""
        rests = self.survey.rests
        readings = np.vstack([np.zeros(3), rest_means(means[:, :3], rests)])
        latest = np.searchsorted([rest.first for rest in rests], np.arange(len(means)), "right")
        return np.hstack([means[:, :3] - readings[latest], means[:, 3:]])

    def drifts(self, means: Floats, pieces: list[Mask]) -> Drifts:
        """Over each piece, which is a mask of blocks.

        `attitude` is the RMS error in radians of the gyro integrated open loop from the start of
        the piece: against the reference, or else as the running sum of the other residuals.
        `velocity` is the RMS error in m/s that the accelerometer gains in a second.
        """
        if self._attitude:
            attitude = self._attitude(means[:, :3] - self._base[:, :3], pieces)
        else:
            attitude = [_running_rms(*found) for found in self._shortest("gyro", means, pieces)]
        velocity = [
            rms(np.linalg.norm(values, axis=1)) if len(values) else np.nan
            for values, _ in self._shortest("accel", means, pieces)
        ]
        return {"attitude": np.array(attitude), "velocity": np.array(velocity)}

    def squares(self, means: Floats, blocks: Mask) -> Floats:
        """(2, triads, spans and events) the sums of squared residuals, and their counts."""
        totals = np.zeros((2, len(TRIADS), 1 + len(SPANS)))
        for e in self._residuals:
            values = e.values(means)[e.within(blocks)]
            span = (*SPANS, 0).index(round(e.r.span / WINDOW / self.survey.grid.period))
            totals[:, list(TRIADS).index(e.r.triad), span] += np.sum(values**2), values.size
        return totals

    def _shortest(
        self, triad: Triad, means: Floats, pieces: list[Mask]
    ) -> list[tuple[Floats, Floats]]:
        """For each piece, the residuals over each kind's shortest spans in time order, and the
        seconds that each lasts."""
        found = {
            e.r.kind: e
            for e in sorted(self._residuals, key=lambda e: -e.r.span)
            if e.r.triad == triad
        }.values()
        if not found:
            return [(np.zeros((0, 3)), np.zeros(0))] * len(pieces)
        first, last = np.concatenate([(e.r.first, e.r.last) for e in found], axis=1)
        order, edges = np.argsort(first), self.survey.grid.edges
        values = np.concatenate([e.values(means) for e in found])[order]
        seconds = np.concatenate([np.full(len(e.r.first), e.r.span) for e in found])
        seconds = np.where(seconds, seconds, edges[last + 1] - edges[first])[order]
        inside = (np.concatenate([e.within(piece) for e in found])[order] for piece in pieces)
        return [(values[k], seconds[k]) for k in inside]


def _running_rms(rates: Floats, seconds: Floats) -> float:
    angle = np.linalg.norm(np.cumsum(rates * seconds[:, None], axis=0), axis=1)
    return rms(angle) if len(angle) else np.nan


class _Linear:
    """Residuals as a function of the block means, rid of what their nuisances can explain."""

    def __init__(self, r: Residuals, base: Floats) -> None:
        self.r, self._offset = r, r.values.ravel() - r.operator @ base.ravel()

    @cached_property
    def _nuisances(self) -> Callable[[Floats], Floats]:
        n, variance = self.r.nuisance, max(float(np.mean(self.r.values**2)), 1e-12)
        solve = factorized(sparse.csc_array(n.T @ n + variance * sparse.eye_array(n.shape[1])))
        return lambda values: n @ solve(values @ n)

    def values(self, means: Floats) -> Floats:
        values = self._offset + self.r.operator @ means.ravel()
        if self.r.nuisance.nnz:
            values -= self._nuisances(values)
        return values.reshape(-1, 3)

    def within(self, blocks: Mask) -> Mask:
        return all_within(blocks, self.r.first, self.r.last)


class _AttitudeError:
    """A change d of the rates turns the base's attitude R into E R, where E integrates R d."""

    def __init__(self, base: ImuLog, grid: Grid, reference: Trajectory) -> None:
        poses = paced(reference.t, POSE_PERIOD)
        poses = poses[stretch_at(base, reference.t[poses]) >= 0]
        self._t = reference.t[poses]
        self._stretch = stretch_at(base, self._t)
        self._block = np.searchsorted(grid.edges, self._t, "right") - 1
        loop = OpenLoop(base.t, base.gyro)
        self._R_w0 = matrices(loop.q_w0(self._t, reference.q_wb[poses]))
        self._R_blocks = grid.mean(matrices(loop.q))
        self._block_t = grid.mean(base.t)

    def __call__(self, change: Floats, pieces: list[Mask]) -> list[float]:
        rates = np.einsum("nij,nj->ni", self._R_blocks, change)
        R_w0 = self._R_w0 @ matrices(OpenLoop(self._block_t, rates).q_at(self._t)).mT
        found = []
        for piece in pieces:
            k = np.flatnonzero(piece[self._block])
            # Integration starts again after each gap in the log.
            start = k[np.searchsorted(self._stretch[k], self._stretch[k])]
            chord = np.linalg.norm(R_w0[k] - R_w0[start], axis=(1, 2)) / np.sqrt(8)
            found.append(rms(2 * np.arcsin(np.minimum(chord, 1))) if len(k) > 1 else np.nan)
        return found
