"""All the evidence as linear equations in the model's parameters and the turn-on biases."""

from collections import Counter
from dataclasses import replace

import numpy as np

from undrift.calibrate.evidence.residuals import EVENTS, Group, Residuals, block_matrix
from undrift.calibrate.evidence.survey import SPANS, Survey
from undrift.calibrate.solver.least_squares import Equations, NoiseGroup, Problem
from undrift.calibrate.solver.parameters import BIAS, NONLINEAR_TERMS, Layout
from undrift.core.arrays import Floats, Mask, Triad
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import WINDOW
from undrift.core.model.sensor import SensorModel, require_temperature
from undrift.preprocess.rests import HELD_POSES

FEWEST_SPANS = 8
"""Of one kind and length: fewer cannot show their own noise."""

REST_NOISE: dict[Triad, float] = {"gyro": 5e-4, "accel": 5e-3}
"""rad/s and m/s²: of a poor sensor's mean over a window."""

BAND = 2.0
"""°C. In a sweep, no band of this width counts for more than the typical one."""


def linearise(
    surveys: list[Survey],
    layout: Layout,
    u: Floats,
    active: Mask,
    floors: dict[Triad, float],
    motion: list[Equations],
) -> tuple[Problem, int]:
    """The problem around u in the `active` parameters, and how many of its equations regress on
    measured motion. It includes those of ordinary `motion`."""
    p = len(layout.parameters)
    model = layout.model(u[:p])
    found, equations = [], list(motion)
    few_turns = sum(s.turns for s in surveys) < HELD_POSES
    for n, s in enumerate(surveys):
        own = p + 6 * n + np.arange(6)
        corrected = model.with_offset(u[own]).correct(s.recording.imu)
        residuals = s.best_residuals(corrected)
        del corrected  # the arrays of a long log are large
        jacobians = _Jacobians(s, layout, model, active)
        columns = np.append(np.flatnonzero(active), own)
        if s.motion and few_turns:  # they cannot show their own noise, and the motion covers them
            residuals = [r for r in residuals if r.kind != "turn"]
        found += [(n, r, jacobians, columns) for r in residuals]

    counts: Counter[Group] = Counter()
    for _, r, _, _ in found:
        counts[r.group] += len(r.values)
    shortest = SPANS[0] * WINDOW * surveys[0].grid.period
    moving = counts[Group("reference", "gyro", shortest)] + counts[Group("turn", "gyro", 0)]
    groups = _noise_groups(counts, floors)
    if motion:  # a rest too short to show its own noise still says more than motion does
        for triad, sigma in REST_NOISE.items():
            group = Group("rest", triad, shortest)
            groups.setdefault(group, NoiseGroup(group, floors[triad], 1, sigma))
    elif not any(group.span for group in groups):
        raise UndriftError(
            f"too little data: a fit needs {(FEWEST_SPANS + 2) * shortest:g} s at rest or in "
            "motion, and a good one needs minutes."
        )

    for n, r, jacobians, columns in found:
        if r.group not in groups:
            continue
        s = surveys[n]
        r = _in_own_axes(r)
        jacobian = jacobians(r)
        used = jacobian.any(axis=0)
        offset = r.values.ravel() - jacobian @ u[columns]
        if r.removed is not None:
            offset += r.nuisance @ r.removed
        equations.append(
            Equations(
                group=groups[r.group],
                recording=n,
                first=r.first,
                last=r.last,
                owner=(n, r.kind, r.triad if r.removed is None else None),
                offset=offset.reshape(r.values.shape),
                jacobian=jacobian[:, used],
                columns=columns[used],
                nuisance=r.nuisance,
                weight=_dwell_weight(s, r) * _pose_weight(s, r),
                # Noise does not carry over a break after which the axes are others.
                follows=np.append(False, (r.first[1:] == r.last[:-1] + 1) | (r.axes is None)),
            )
        )
    return Problem(equations, len(u)), moving


def _noise_groups(counts: Counter[Group], floors: dict[Triad, float]) -> dict[Group, NoiseGroup]:
    seconds = {g: g.span * n for g, n in counts.items() if g.span and n >= FEWEST_SPANS}
    groups = {g: NoiseGroup(g, 1e-5, 1, EVENTS[g.kind]) for g in counts if not g.span}
    for group in seconds:
        alike = [s for g, s in seconds.items() if g[:2] == group[:2]]
        groups[group] = NoiseGroup(group, floors[group.triad], sum(alike) / max(alike))
    return groups


def _in_own_axes(r: Residuals) -> Residuals:
    if r.axes is None:
        return r
    n = len(r.values)
    to_own = block_matrix(np.arange(n), np.arange(n), r.axes, n, n)
    values = (to_own @ r.values.ravel()).reshape(n, -1)
    return replace(r, values=values, operator=to_own @ r.operator, nuisance=to_own @ r.nuisance)


def _dwell_weight(s: Survey, r: Residuals) -> Floats:
    """A long soak in one pose must not outweigh the rest of a sweep."""
    temp = s.recording.imu.temp
    if temp is None or r.kind not in ("rest", "table"):
        return np.ones(len(r.values))
    middle = (r.first + r.last) // 2
    bands = np.floor(temp[s.grid.first[middle]] / BAND)
    if np.ptp(bands) < 4:
        return np.ones(len(r.values))
    cells = np.column_stack([bands, np.round(r.truth[middle] / np.repeat([0.1, 3.0], 3)) + 0.0])
    _, cell, dwell = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    return np.minimum(np.median(dwell) / dwell[cell], 1)


def _pose_weight(s: Survey, r: Residuals) -> Floats:
    """The model's error in a pose does not average out: a long rest counts as a usual one."""
    if r.group[:2] != ("rest", "accel") or len(s.rests) < HELD_POSES:
        return np.ones(len(r.values))
    first, stop = np.transpose([(rest.first, rest.stop) for rest in s.rests])
    lengths = stop - first
    return np.minimum(np.median(lengths) / lengths, 1)[np.searchsorted(first, r.first, "right") - 1]


class _Jacobians:
    """How one recording's residuals change with the active parameters and its turn-on bias."""

    def __init__(self, s: Survey, layout: Layout, model: SensorModel, active: Mask) -> None:
        self._layout, self._model = layout, model
        log = s.recording.imu
        turn_on = np.zeros((6, 6, layout.width))
        turn_on[:, :, BIAS] = np.eye(6)
        self._patterns = np.concatenate([layout.patterns[active], turn_on])
        self._terms = np.zeros((len(s.grid), 0))
        if layout.thermal:
            t, temp = (s.grid.mean(x) for x in (log.t, require_temperature(log.temp)))
            self._terms = layout.thermal.terms(t, temp)
        self._rectified = None
        if layout.nonlinearity and self._patterns[:, :, layout.nonlinear :].any():
            # A power's mean over a block exceeds that of the block's mean, by what it rectifies.
            v, blank = log.samples - model.bias, layout.nonlinearity
            ones = np.eye(len(NONLINEAR_TERMS))
            powers = [blank.but(coefficients=np.tile(one, (6, 1))) for one in ones]
            centres = s.grid.mean(v)
            self._rectified = np.array([s.grid.mean(x.error(v)) - x.error(centres) for x in powers])

    def __call__(self, r: Residuals) -> Floats:
        """`corrected = inverse @ (measured - errors)`, and each error is a pattern times terms."""
        layout, inverse = self._layout, self._model.inverse
        by_axis = [r.operator[:, axis::6] for axis in range(6)]
        touched = [axis for axis in range(6) if by_axis[axis].nnz]
        shared = np.column_stack([r.truth, np.ones(len(r.truth)), self._terms])
        effect = inverse @ self._patterns[:, :, : layout.scales]
        jacobian = np.zeros((r.operator.shape[0], len(self._patterns)))
        for axis in touched:
            jacobian -= (by_axis[axis] @ shared) @ effect[:, axis].T

        own = self._patterns[:, :, layout.scales :]
        v = r.truth @ self._model.matrix.T
        powers = np.zeros((3, *v.shape))
        if layout.nonlinearity and self._rectified is not None:
            powers = self._rectified + layout.nonlinearity.terms(v)
        # An axis's own terms reach the other triad only through g-sensitivity, and too faintly.
        for axis in touched:
            if own[:, axis].any():
                terms = np.hstack([v[:, [axis]] * self._terms, powers[:, :, axis].T])
                mixed = sum(inverse[k, axis] * by_axis[k] for k in touched)
                jacobian -= (mixed @ terms) @ own[:, axis].T
        return jacobian
