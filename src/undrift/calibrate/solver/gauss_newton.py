"""The classical stage: one robust Gauss-Newton fit to all the evidence.

The unknowns are the model's parameters, then six turn-on biases for each recording.
"""

from dataclasses import dataclass

import numpy as np

from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.solver.choice import PARTS, PLAUSIBLE, USUAL, choose, layout_for
from undrift.calibrate.solver.earth_rate import fine_bias
from undrift.calibrate.solver.least_squares import Problem
from undrift.calibrate.solver.linearise import linearise
from undrift.core.arrays import TRIADS, Floats, Mask, Triad
from undrift.core.earth import EARTH_RATE
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import Estimate
from undrift.core.model.sensor import SensorModel

TURN_ON = np.repeat([np.radians(0.05), 0.02], 3)
"""The spread of turn-on bias that is assumed until recordings show it."""

TURN_ON_WEIGHT = 3
"""How many recordings that assumption is worth."""


@dataclass(frozen=True, eq=False)
class Solution:
    model: SensorModel
    estimates: tuple[Estimate, ...]
    missing: dict[str, list[str]]
    """The groups with unobservable parameters, by the motion that would reveal them."""
    turn_on: Floats
    """(recordings, 6) each recording's own bias, in measured axes."""
    turn_on_spread: Floats
    """(6,) one sigma of that."""
    sees_earth: bool
    linear: Floats
    """The parameters of the matrices and biases, before any was found unobservable."""
    doubt: Floats
    """(6, 7, 6, 7) the covariance of `[matrix, bias]` at that point, in the first recording."""


def solve(
    surveys: list[Survey], near: Solution | None = None, options: set[str] | None = None
) -> Solution:
    """A solution that is `near` saves iterations. Only the start is taken from it.

    The optional terms are chosen on held-out data, unless `options` names them.
    """
    fit = _Fit(surveys)
    layout, p = fit.layout, len(fit.layout.parameters)
    everything = np.ones(p, dtype=bool)
    if near:
        fit.u[: layout.linear] = near.linear
        fit.relinearise(everything, afresh=True)
    else:
        fit.relinearise(layout.with_options(USUAL), afresh=True)
        fit.converge(layout.with_options(USUAL))
        fit.relinearise(everything)
    fit.drop_unseen_scales()
    if options is None:
        costs = fit.problem.cross_validation(PARTS)
        options = choose(layout, lambda tried: costs(fit.prior(layout.with_options(tried))))
    offered, plausible = layout.with_options(options), layout.with_options(options | PLAUSIBLE)
    fit.settle(offered)
    if layout.patterns[offered, :, layout.scales :].any():  # these are far from linear
        fit.converge(offered, plausible)
    linear, doubt = fit.u[: layout.linear].copy(), fit.doubt()

    free = offered & fit.observable()
    wide_mean, wide_covariance = fit.problem.solve(fit.prior(plausible))
    fit.pin(offered, free)
    # What was left at zero may not be zero, and whatever resembles it inherits that doubt.
    sigma = np.sqrt(np.diag(wide_covariance) + (wide_mean - fit.u) ** 2)

    if not free.any():
        raise UndriftError("too little data: no parameter is observable. Record for longer.")
    shown = [(k, q) for k, q in enumerate(layout.parameters) if offered[k]]
    missing: dict[str, list[str]] = {}
    for motion, group in dict.fromkeys((q.revealed_by, q.group) for k, q in shown if not free[k]):
        missing.setdefault(motion, []).append(group)
    return Solution(
        model=layout.model(fit.u[:p]),
        estimates=tuple(
            Estimate(
                group=q.group,
                axis=q.axis,
                unit=q.unit,
                value=fit.u[k] if free[k] else 0.0,
                sigma=sigma[k] if free[k] else None,
            )
            for k, q in shown
        ),
        missing=missing,
        turn_on=fit.u[p:].reshape(-1, 6),
        turn_on_spread=fit.spread,
        sees_earth=fit.sees_earth,
        linear=linear,
        doubt=doubt,
    )


class _Fit:
    """The unknowns u, with their covariance and the weighted problem that they came from."""

    problem: Problem
    covariance: Floats

    def __init__(self, surveys: list[Survey]) -> None:
        self._surveys = surveys
        self.layout = layout = layout_for(surveys)
        self._priors = np.array([q.prior for q in layout.parameters])
        self._turn_on = TURN_ON.copy()
        self._floors: dict[Triad, float] = {"gyro": 1e-5, "accel": 1e-4}
        if not any(s.defines_axes for s in surveys):
            # The accelerometer's axes then define the body's.
            self._priors[layout.named("accel mounting")] = 0
        bias = fine_bias(surveys)
        self.sees_earth = bias is not None
        if bias is not None:
            # On a cheap gyro, any of these would hide the Earth's rate.
            self._turn_on[:3], self._floors["gyro"] = bias, bias / 10
            self._priors[layout.named("gyro bias")] = EARTH_RATE / 2
            self._priors[layout.named("gyro g-sensitivity")] = bias / 30
        # Turn-on biases start almost free: held tight, they would pass for correlated noise.
        self.spread = 100 * self._turn_on
        self.u = np.zeros(len(self._priors) + 6 * len(surveys))

    def prior(self, active: Mask) -> Floats:
        return np.append(self._priors * active, np.tile(self.spread, len(self._surveys)))

    def converge(self, active: Mask, stated: Mask | None = None) -> None:
        for _ in range(10):
            before = self.u
            self.relinearise(active, stated)
            if (moved := self._moved(before)) < 1:
                return
        # The noise estimates move in steps, so a sound fit can go on trembling by a sigma or two.
        if moved > 5:
            raise UndriftError(
                "the fit does not settle: the recordings contradict each other or their "
                "references. Check that all are of one sensor, with one range setting."
            )

    def relinearise(self, active: Mask, stated: Mask | None = None, afresh: bool = False) -> None:
        """The equations are `stated` in these parameters too, which stay at zero."""
        stated = active if stated is None else stated
        self.problem, self._moving = linearise(
            self._surveys, self.layout, self.u, stated, self._floors
        )
        # Far from the answer, a large error would pass for slow noise: take all noise as white.
        for _ in range(3 * afresh):
            self.problem.reweigh(self.u, white=True)
            self.u = self.problem.solve(self.prior(active))[0]
        self.settle(active)

    def drop_unseen_scales(self) -> None:
        """Where thermal scale cannot be told from thermal bias, it must not stand in for it."""
        seen = self.observable()
        for triad in TRIADS:
            if (slope := self.layout.named(f"{triad} thermal scale slope")).any():
                terms = self.layout.named(f"{triad} thermal scale")
                self._priors[terms] *= np.resize(seen[slope], terms.sum())

    def settle(self, active: Mask) -> None:
        """Iterate the weights and the turn-on spread."""
        for _ in range(5):
            self.problem.reweigh(before := self.u)
            for _ in range(3):
                self.u, self.covariance = self.problem.solve(self.prior(active))
                squares = (self.u**2 + np.diag(self.covariance))[len(active) :].reshape(-1, 6)
                total = TURN_ON_WEIGHT * self._turn_on**2 + squares.sum(axis=0)
                self.spread = np.sqrt(total / (TURN_ON_WEIGHT + len(squares)))
            if self._moved(before) < 0.3:
                break

    def pin(self, offered: Mask, free: Mask) -> None:
        """Put all but the `free` at zero, and let the rest of their own triad make up for them.
        To the other triad they stay unknown, so that they do not bend its estimates."""
        gyro = self.layout.named("gyro")
        self.settle(free | offered & ~gyro)
        for_gyro = self.u
        self.settle(free | offered & gyro)
        own = np.append(gyro, np.tile(np.arange(6) < 3, len(self._surveys)))
        self.u = np.where(own, for_gyro, self.u)

    def _moved(self, before: Floats) -> float:
        """The largest change in any unknown that is not pinned, in sigmas."""
        sigma = np.sqrt(np.diag(self.covariance))
        return float(np.max(np.abs(self.u - before)[sigma > 0] / sigma[sigma > 0]))

    def observable(self) -> Mask:
        """Parameters that the data pins down to half of their prior or better."""
        limit = self._priors / 2
        # Motion no larger than the residuals gives a sigma of 1/sqrt(spans) around a biased
        # answer. Real excitation must do ten times better.
        in_matrix = np.array([q.unit in ("1", "rad") for q in self.layout.parameters])
        limit[in_matrix] = np.minimum(limit[in_matrix], 0.1 / np.sqrt(max(self._moving, 1)))
        sigma = np.sqrt(np.diag(self.covariance))[: len(limit)]
        return sigma < limit

    def doubt(self) -> Floats:
        p = len(self._priors)
        patterns = np.zeros((len(self.u), 6, 7))
        patterns[:p] = self.layout.patterns[:, :, :7]
        patterns[p : p + 6, :, 6] = np.eye(6)
        return np.tensordot(patterns, np.tensordot(self.covariance, patterns, 1), (0, 0))
