"""The classical stage: one robust Gauss-Newton fit to all the evidence.

The unknowns are the model's parameters, then six turn-on biases for each recording.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.solver.layout import layout_for
from undrift.calibrate.solver.least_squares import Problem
from undrift.calibrate.solver.linearise import linearise
from undrift.calibrate.solver.ordinary_motion import motion_equations
from undrift.calibrate.solver.parameters import NONLINEAR_TERMS
from undrift.calibrate.solver.posterior import Posterior, Prior, Solution
from undrift.calibrate.solver.shrinkage import prior_scales
from undrift.core.arrays import TRIADS, Floats, Mask, Triad
from undrift.core.earth import EARTH_RATE, STANDARD_GRAVITY
from undrift.core.errors import UndriftError
from undrift.core.model.sensor import SensorModel

TURN_ON = np.repeat([np.radians(0.05), 0.02], 3)
"""The spread of turn-on bias that is assumed until recordings show it."""

MOST_ITERATIONS = 10

MOTION_PASSES = 4
"""Then ordinary motion keeps its equations: the tracker adapts, so they would never settle."""

LARGEST_LAST_STEP = 5.0
"""Sigmas. The noise estimates move in steps, so a sound fit can go on moving by one or two."""
LONG_ENOUGH = 30.0  # s of rest, to average a good gyro's noise below the Earth's rate
LEAST_BIAS = np.radians(0.05) / 3600  # rad/s: about the best that such a rest can show


def solve(surveys: list[Survey], without: Sequence[str] = ()) -> Solution:
    """With no cross-validation."""
    return ClassicalFit(surveys, without).whole.solution()


class ClassicalFit:
    """The converged problem. `without` names kinds of term to leave out, as `thermal lag`.

    With `free_scales`, ordinary motion sets the gyro's scales however little it excites them.
    """

    _problem: Problem
    _covariance: Floats
    _passes = 0.0
    _last_scales: Floats | None = None

    def __init__(
        self, surveys: list[Survey], without: Sequence[str] = (), free_scales: bool = False
    ) -> None:
        self.surveys, self._free_scales = surveys, free_scales
        self.layout = layout = layout_for(surveys)
        self._floors: dict[Triad, float] = {"gyro": 1e-5, "accel": 1e-4}
        self._prior = self._choose_prior()
        self._prior.sigma[layout.of_kind(*without)] = 0
        # Turn-on biases start almost free: held tight, they would pass for correlated noise.
        self._spread = 100 * self._prior.assumed_turn_on
        self._u = np.zeros(len(layout.parameters) + 6 * len(surveys))

        usual = ~layout.of_kind("thermal table", "thermal scale", *NONLINEAR_TERMS)
        self._relinearise(usual, usual, afresh=True)
        self._converge(usual, np.ones_like(usual))
        self._settle(np.ones_like(usual))
        self._drop_unseen_scales()
        # The other terms keep their widest priors, so that no optional one stands in for them.
        optional = np.array([q.optional for q in layout.parameters])
        terms = [term for *_, term in layout.terms() if optional[term].all()]
        scales = prior_scales(self._problem.normal, self._sigma(np.ones_like(usual)), terms)
        self._offered = scales[: len(usual)] * (~optional | (self._prior.sigma > 0))
        # Any sensor has a little of these, whether or not the fit can show it.
        plausible = layout.of_kind("thermal lag", "thermal scale slope", *NONLINEAR_TERMS)
        self._plausible = (self._offered > 0) | plausible
        self._settle(self._offered)
        if layout.patterns[
            self._offered > 0, :, layout.scales :
        ].any():  # these are far from linear
            self._converge(self._offered, self._plausible)

    @cached_property
    def whole(self) -> Posterior:
        return self.posterior(self.surveys)

    def model(self, k: int) -> SensorModel:
        """For recording k, with its turn-on bias, and with nothing pinned or shrunk."""
        p = len(self.layout.parameters)
        return self.layout.model(self._u[:p]).with_offset(self._u[p:].reshape(-1, 6)[k])

    def posterior(self, parts: list[Survey]) -> Posterior:
        """From these parts of the fit's own surveys, one for a recording at most. Only the
        linearisation point and the noise weights are those of the whole."""
        recordings = [s.recording for s in self.surveys]
        usable = {recordings.index(s.recording): s.usable for s in parts}
        p = len(self.layout.parameters)
        own = p + 6 * np.array(list(usable))[:, None] + np.arange(6)
        keep = np.concatenate([np.arange(p), own.ravel(), [-1]])
        normal = self._problem.normal_within(usable)[np.ix_(keep, keep)]
        return Posterior(
            self._prior, normal, self._spread, self._moving, self._offered, self._plausible
        )

    def _choose_prior(self) -> Prior:
        layout, turn_on = self.layout, TURN_ON.copy()
        sigma = np.array([q.prior for q in layout.parameters])
        if not any(s.defines_axes for s in self.surveys):
            # The accelerometer's axes then define the body's.
            sigma[layout.named("accel mounting")] = 0
        if (bias := fine_bias(self.surveys)) is not None:
            # On a cheap gyro, any of these would hide the Earth's rate.
            turn_on[:3], self._floors["gyro"] = bias, bias / 10
            sigma[layout.named("gyro bias")] = EARTH_RATE / 2
            sigma[layout.named("gyro g-sensitivity")] = bias / 30
        knows_gravity = any(s.recording.gravity != STANDARD_GRAVITY for s in self.surveys)
        return Prior(layout, sigma, turn_on, bias is not None, knows_gravity)

    def _sigma(self, active: Mask | Floats) -> Floats:
        return self._prior.of(active, self._spread, len(self.surveys))

    def _converge(self, active: Mask | Floats, stated: Mask) -> None:
        for _ in range(MOST_ITERATIONS):
            before = self._u
            self._relinearise(active, stated)
            if (moved := self._moved(before)) < 1:
                return
        if moved > LARGEST_LAST_STEP:
            raise UndriftError(
                "the fit does not settle: the recordings contradict each other or their "
                "references. Check that all are of one sensor, with one range setting."
            )

    def _relinearise(self, active: Mask | Floats, stated: Mask, afresh: bool = False) -> None:
        """The equations are `stated` in these parameters. `active` are factors on the priors."""
        if self._passes < MOTION_PASSES:
            self._follow_motion()
        self._problem, self._moving = linearise(
            self.surveys, self.layout, self._u, stated, self._floors, self._motion
        )
        # Far from the answer, a large error would pass for slow noise: take all noise as white.
        for _ in range(3 * afresh):
            self._problem.reweigh(self._u, white=True)
            self._u = self._problem.solve(self._sigma(active))[0]
        self._settle(active)

    def _follow_motion(self) -> None:
        """A pass is rough, and counts for less, until the gyro's scales have stopped moving."""
        u, prior, k = self._u, self._prior.sigma, np.flatnonzero(self.layout.named("gyro scale"))
        last, self._last_scales = self._last_scales, u[k]
        moved = last is not None and bool((np.abs(u[k] - last) > prior[k] / 2).any())
        self._passes += 0.5 if moved else 1
        self._motion = motion_equations(
            self.surveys, self.layout, u, prior, last is None or moved, self._free_scales
        )

    def _drop_unseen_scales(self) -> None:
        """Where thermal scale cannot be told from thermal bias, it must not stand in for it."""
        seen = self._prior.observable(self._covariance, self._moving)
        for triad in TRIADS:
            if (slope := self.layout.named(f"{triad} thermal scale slope")).any():
                terms = self.layout.named(f"{triad} thermal scale")
                self._prior.sigma[terms] *= np.resize(seen[slope], terms.sum())

    def _settle(self, active: Mask | Floats) -> None:
        """Iterate the weights and the turn-on spread."""
        for _ in range(5):
            self._problem.reweigh(before := self._u)
            for _ in range(3):
                self._u, self._covariance = self._problem.solve(self._sigma(active))
                self._spread = self._prior.turn_on_spread(self._u, self._covariance)
            if self._moved(before) < 0.3:
                break

    def _moved(self, before: Floats) -> float:
        """The largest change in any unknown that is not pinned, in sigmas."""
        sigma = np.sqrt(np.diag(self._covariance))
        return float(np.max(np.abs(self._u - before)[sigma > 0] / sigma[sigma > 0]))


def fine_bias(surveys: list[Survey]) -> float | None:
    """The size of the gyro's bias in rad/s, if every long rest steadily reads about the Earth's
    rate, and otherwise None."""
    errors = []
    for s in surveys:
        rates = s.grid.mean(s.recording.imu.gyro)
        for rest in s.rests:
            if (rest.stop - rest.first) * s.grid.period >= LONG_ENOUGH:
                quarters = [
                    x.mean(axis=0) for x in np.array_split(rates[rest.first : rest.stop], 4)
                ]
                errors.append(np.linalg.norm(np.mean(quarters, axis=0)) - EARTH_RATE)
                wander = np.linalg.norm(np.std(quarters, axis=0, ddof=1))
                if abs(errors[-1]) > EARTH_RATE / 2 or wander > EARTH_RATE / 8:
                    return None
    if not errors:
        return None
    if unplaced := [s.recording.name for s in surveys if s.recording.latitude is None]:
        raise UndriftError(
            f"{unplaced[0]}: this gyro resolves the Earth's rate, which would be taken for bias. "
            "Give --latitude."
        )
    return max(float(np.sqrt(np.mean(np.square(errors)))), LEAST_BIAS)
