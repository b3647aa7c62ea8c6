"""The tracker's innovations as linear equations in the model's parameters.

The platform's true velocity is left in them, and it moves with the sensor. A multirotor tilts in
order to accelerate, so least squares would shrink its gyro's scale to make that velocity vanish.
This attenuation bias comes from the Jacobian term that the likelihood lacks, whose gradient is
about 1 for each span. It does not average out. So an entry of the matrices is freed only if the
motion excites it well beyond the residuals, and the gradient is then a nuisance.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from undrift.calibrate.evidence.motion import PLATFORM_PRIOR, SPAN, Innovations
from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.solver.least_squares import Equations, NoiseGroup
from undrift.calibrate.solver.parameters import BIAS, Layout
from undrift.core.arrays import Floats, Mask
from undrift.core.model.sensor import SMALLEST_RANGE, SensorModel, require_temperature
from undrift.core.model.tracker import MotionModel, TrackerModel
from undrift.core.rotations import unit
from undrift.core.series import pooled

GROUP = NoiseGroup("motion", floor=1.0, repeats=1)
"""Each recording's equations are already in units of its own residuals."""

FEW, HABIT = 30, 200
"""Spans. So few understate their own noise and its correlation. And a platform repeats its
manoeuvres, so no amount counts for more than ten minutes' worth."""

USUAL_ERROR = 0.005
"""One sigma of an entry that is not freed, which the other parameters' intervals allow for."""

ROUGH = TrackerModel(agility_noise=0.03)
TUNING = TrackerModel(
    scale_noise=3e-4, agility_noise=2e-3, motion=MotionModel(covariance=5 * np.eye(3), speed=0.3)
)
"""For a gyro whose errors are not yet in the model, and for one whose are. That one has a long
memory, since the platform's own velocity matters least over long times."""

LEVEL = 0.04  # rad: a vertical that varies less in the body leaves the bias about it unobservable

TURN_ON = np.repeat([0.01, 0.05], 3)
"""The most that is expected of a turn-on bias, in judging what the motion excites."""


@dataclass(frozen=True, eq=False)
class Regression:
    """One recording's flattened residuals, and their derivatives."""

    found: Innovations
    values: Floats
    by_parameter: Floats
    by_turn_on: Floats
    by_platform: Floats
    """For each sigma of its prior."""

    def normal(self) -> Floats:
        """Of the parameters and the values, with the recording's own unknowns eliminated."""
        x = np.column_stack([self.by_parameter, self.values])
        return _eliminated(x, np.hstack([self.by_platform, self.by_turn_on * TURN_ON]))

    def platform_normal(self, rows: Mask) -> Floats:
        """Likewise of the platform and the values, in these rows."""
        x = np.column_stack([self.by_platform, self.values])
        return _eliminated(x[rows], self.by_turn_on[rows] * TURN_ON)


def _eliminated(x: Floats, z: Floats) -> Floats:
    """The products of x's columns, less what z's explain with standard normal weights."""
    return x.T @ x - x.T @ z @ np.linalg.solve(z.T @ z + np.eye(z.shape[1]), z.T @ x)


def motion_equations(
    surveys: list[Survey], layout: Layout, u: Floats, prior: Floats, rough: bool, free_scales: bool
) -> list[Equations]:
    """Around the unknowns u, given the sigmas of the parameters' `prior`. They are `rough`
    while u may still be far from the answer."""
    p = len(prior)
    turn_on, model = u[p:].reshape(-1, 6), layout.model(u[:p])
    regressions = {
        n: r
        for n, s in enumerate(surveys)
        if (r := regression(s, layout, model.with_offset(turn_on[n]), rough))
    }
    if not regressions:
        return []
    in_matrix = np.array([q.unit in ("1", "rad") for q in layout.parameters])
    in_matrix &= layout.patterns[:, :, :BIAS].any(axis=(1, 2)) & (prior > 0)
    held = in_matrix & ~_excited(
        list(regressions.values()), u[:p], prior, in_matrix, layout.named("gyro scale")
    )
    held &= ~(free_scales & layout.named("gyro scale"))
    free = ~held & (prior > 0) & layout.patterns[:, :, : layout.scales].any(axis=(1, 2))
    # The recordings share a sensor and a platform, so their errors do not average out.
    shared = np.sqrt(len(regressions))
    spans = sum(len(r.found.first) for r in regressions.values())
    weight = 1 / (FEW / spans + 1 + spans / HABIT)

    equations = []
    for n, r in regressions.items():
        first, last, own = r.found.first, r.found.last, p + 6 * n + np.arange(6)
        columns = np.append(np.flatnonzero(free), own)
        jacobian = np.hstack([r.by_parameter[:, free], r.by_turn_on])
        design = np.hstack([r.by_parameter * prior * free, r.by_platform])
        k = np.flatnonzero(in_matrix & free)
        covariance = np.linalg.inv(design.T @ design + np.eye(design.shape[1]))
        gradient = design @ covariance[:, k] * prior[k] * len(first)
        # What a clipped accelerometer loses is a bias of this recording's own.
        lost = r.by_turn_on[:, 3:] * r.found.clipped * SMALLEST_RANGE[3:]
        about_vertical = r.by_turn_on[:, :3] @ _unseen_bias(surveys[n])
        lasting = np.column_stack([gradient, USUAL_ERROR * r.by_parameter[:, held], about_vertical])
        equations.append(
            Equations(
                group=GROUP,
                recording=n,
                first=first,
                last=last,
                owner=(n, GROUP.name),
                offset=(r.values - jacobian @ u[columns]).reshape(-1, 3),
                jacobian=jacobian,
                columns=columns,
                nuisance=sparse.csr_array(np.hstack([r.by_platform, lost, shared * lasting])),
                weight=np.full(len(first), weight),
                follows=np.append(False, first[1:] == last[:-1] + 1),
            )
        )
    return equations


def regression(
    s: Survey, layout: Layout, model: SensorModel, rough: bool = False
) -> Regression | None:
    """Around this model. None if the recording has no span of ordinary motion."""
    if s.motion is None:
        return None
    log, terms = s.recording.imu, None
    if layout.thermal:
        terms = layout.thermal.terms(s.grid.mean(log.t), s.grid.mean(require_temperature(log.temp)))
    tuning = ROUGH if rough else TUNING
    found = s.motion.innovations(model.correct(log), s.usable, tuning, terms, rough)
    if not (rows := found.values.size):
        return None
    # `corrected = inverse @ (measured - errors)`, and each error is a pattern times the inputs.
    by_error = -np.einsum("rim,ij->rjm", found.by_error.reshape(rows, 6, -1), model.inverse)
    patterns = layout.patterns[:, :, : layout.scales].reshape(len(layout.patterns), -1)
    return Regression(
        found,
        found.values.ravel(),
        by_error.reshape(rows, -1) @ patterns.T,
        by_error[:, :, BIAS],
        found.by_platform.reshape(rows, -1) * PLATFORM_PRIOR,
    )


def _unseen_bias(s: Survey) -> Floats:
    """(3,) one sigma of a false gyro bias about the mean vertical. A filter that is linearised
    about its own errors finds information on that bias where the motion holds none."""
    up = unit(pooled(s.grid.mean(s.recording.imu.accel), SPAN))
    spread = np.linalg.norm(up.std(axis=0))
    return 10 * TURN_ON[0] * unit(up.mean(axis=0)) / (1 + (spread / LEVEL) ** 4)


def _excited(
    regressions: list[Regression], u: Floats, prior: Floats, in_matrix: Mask, scales: Mask
) -> Mask:
    """The least excited entry goes first, as the others may be told apart once it is held.

    If one of the gyro's `scales` is far off, all stay free: a held one passes its error on.
    """
    scale, spans = np.append(prior, 1), sum(len(r.found.first) for r in regressions)
    normal = np.sum([r.normal() for r in regressions], axis=0) * np.outer(scale, scale)
    free = prior > 0
    while True:
        k = np.flatnonzero(free)
        # In a short log the prior would pass for excitation, so it counts as in a long one.
        covariance = np.linalg.inv(normal[np.ix_(k, k)] + spans / 1e3 * np.eye(len(k)))
        step = -covariance @ normal[k, -1]
        left = 1 + step @ normal[k, -1] / (3 * spans)
        attenuation = left * spans * np.diag(covariance) * prior[k] ** 2 * in_matrix[k]
        error = np.abs(u[k] + step * prior[k])
        if (scales[k] & (error > np.maximum(prior[k], 2 * attenuation))).any():
            attenuation[scales[k]] = 0
        if (share := attenuation / prior[k]).max() < 1 / 2:  # as for any observable parameter
            return free
        free[k[np.argmax(share)]] = False
