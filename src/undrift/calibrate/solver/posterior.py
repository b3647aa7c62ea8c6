"""From the normal equations to a sensor model, with each term shrunk by its own evidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from undrift.calibrate.solver.least_squares import solve_normal
from undrift.calibrate.solver.parameters import BIAS, THERMAL, Layout
from undrift.calibrate.solver.shrinkage import HEADROOM, prior_scales
from undrift.core.arrays import Floats, Mask
from undrift.core.errors import UndriftError
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import Estimate
from undrift.core.model.sensor import SensorModel
from undrift.core.model.tracker import TrackerModel

TURN_ON_WEIGHT = 3
"""How many recordings the assumed spread of turn-on bias is worth."""

EVIDENT, CERTAIN = 3.0, 5.0  # sigmas

UNKNOWN_GRAVITY = 0.0018
"""One sigma of local over standard gravity: ±0.27% with latitude, and -0.03% a kilometre up."""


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
    covariance: Floats
    """(6, 7, 6, 7) the covariance of `[matrix, bias]` in the first recording, unobservable
    parameters included."""

    def corrected(self, k: int, log: ImuLog) -> ImuLog:
        """The log of recording k, rid of its turn-on bias too."""
        return self.model.with_offset(self.turn_on[k]).correct(log)


@dataclass(eq=False)
class Prior:
    """Zero-mean normal priors on the parameters, and on each recording's turn-on bias."""

    layout: Layout
    sigma: Floats
    assumed_turn_on: Floats
    sees_earth: bool
    knows_gravity: bool

    def of(self, active: Mask | Floats, spread: Floats, recordings: int) -> Floats:
        return np.append(self.sigma * active, np.tile(spread, recordings))

    def turn_on_spread(self, mean: Floats, covariance: Floats) -> Floats:
        """One step of expectation maximisation."""
        squares = (mean**2 + np.diag(covariance))[len(self.sigma) :].reshape(-1, 6)
        total = TURN_ON_WEIGHT * self.assumed_turn_on**2 + squares.sum(axis=0)
        return np.sqrt(total / (TURN_ON_WEIGHT + len(squares)))

    def observable(self, covariance: Floats, moving: int) -> Mask:
        """Parameters that the data pins down to half of their prior or better, where `moving`
        equations regress on measured motion."""
        limit = self.sigma / 2
        # Motion no larger than the residuals gives a sigma of 1/sqrt(spans) around a biased
        # answer. Real excitation must do ten times better.
        in_matrix = np.array([q.unit in ("1", "rad") for q in self.layout.parameters])
        limit[in_matrix] = np.minimum(limit[in_matrix], 0.1 / np.sqrt(max(moving, 1)))
        return np.sqrt(np.diag(covariance))[: len(limit)] < limit


class Posterior:
    """What some of the recordings say. Masks are over the layout's parameters.

    `offered` has a factor on each one's prior, which is zero for what the model's form lacks.
    The intervals allow for every `plausible` one at its widest prior.
    """

    def __init__(
        self,
        prior: Prior,
        normal: Floats,
        spread: Floats,
        moving: int,
        offered: Floats,
        plausible: Mask,
    ) -> None:
        self.layout, self._prior, self._normal = prior.layout, prior, normal
        self.sees_earth, self._offered, self._plausible = prior.sees_earth, offered > 0, plausible
        self._recordings = (len(normal) - 1 - len(offered)) // 6
        self._spread = spread
        self._mean, self._covariance, self._spread = self._solve(offered)
        self.observable = self._offered & prior.observable(self._covariance, moving)
        if not self.observable.any():
            raise UndriftError("too little data: no parameter is observable. Record for longer.")

    @cached_property
    def scales(self) -> Floats:
        """The factor on each parameter's prior. No bias is shrunk away, as the evidence for it
        would rest on the assumed spread of turn-on bias. The accelerometer's has a usual sensor's
        prior, unless the data shows it to be larger."""
        sigma = self._prior.of(self.observable, self._spread, self._recordings)
        terms = [term for name, triad, term in self.layout.terms() if name != f"{triad} bias"]
        scales = self.observable * prior_scales(self._normal, sigma, terms)[: len(self.observable)]
        mean, covariance, _ = self._solve(scales, 1)
        k = np.flatnonzero(self.layout.named("accel bias"))
        shown = np.sqrt(np.maximum(mean[k] ** 2 - HEADROOM**2 * covariance[k, k], 0))
        usual = TrackerModel().accel_bias_spread
        # A weakly seen bias tilts the attitude unnoticed, so it must be beyond doubt.
        seen = covariance[k, k] < np.maximum(usual, np.abs(mean[k]) / CERTAIN) ** 2
        scales[k] *= seen * np.minimum(np.hypot(usual, HEADROOM * shown) / self._prior.sigma[k], 1)
        return scales

    def supports(self, term: Mask) -> bool:
        """Whether shrinkage would leave any of this term, given the others."""
        sigma = self._prior.of(self.scales, self._spread, self._recordings)
        return bool(prior_scales(self._normal, sigma, [term & self.observable])[: len(term)].all())

    @cached_property
    def evident(self) -> Mask:
        """The parameters that are plainly not zero."""
        mean, covariance, _ = self._solve(self.observable)
        return np.greater(mean**2, EVIDENT**2 * np.diag(covariance))[: len(self.observable)]

    def _solve(
        self, active: Mask | Floats, rounds: int = 3, held: Mask | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """The mean and covariance, and the spread of turn-on bias. The unknowns that are `held`
        stay at their estimates, and are returned as zero."""
        spread, normal, free = self._spread, self._normal, 1.0 if held is None else ~held
        if held is not None:
            normal = normal.copy()
            normal[:, -1] += normal[:, :-1] @ (self._mean * held)
        for _ in range(rounds):
            sigma = self._prior.of(active, spread, self._recordings) * free
            mean, covariance = solve_normal(normal, sigma)
            spread = self._prior.turn_on_spread(mean, covariance)
        return mean, covariance, spread

    def _pinned(self, scales: Floats | float) -> tuple[Floats, Floats]:
        """The unknowns and the turn-on spread, with what is unobservable or left out at zero.
        The rest of its own triad makes up for it, against the other triad's best estimate, so
        that neither triad is biased by what the other lacks."""
        free = np.where(self.observable, scales, 0.0)
        gyro = np.append(self.layout.named("gyro"), np.tile(np.arange(6) < 3, self._recordings))
        for_gyro, _, gyro_spread = self._solve(free, held=~gyro)
        for_accel, _, accel_spread = self._solve(free, held=gyro)
        return for_gyro + for_accel, np.append(gyro_spread[:3], accel_spread[3:])

    def model(self, scales: Floats) -> SensorModel:
        return self.layout.model(self._pinned(scales)[0][: len(scales)])

    def solution(self, scales: Floats | float | None = None) -> Solution:
        """With other factors on the priors, if given: at 1, nothing is shrunk."""
        layout, free, p = self.layout, self.observable, len(self.observable)
        u, spread = self._pinned(self.scales if scales is None else scales)
        # What was shrunk may not be small, and what correlates with it is the less certain.
        wide_mean, wide_covariance, _ = self._solve(self._plausible, 1)
        variance = (np.diag(wide_covariance) + (wide_mean - u) ** 2)[:p]
        if not self._prior.knows_gravity:
            variance[[q.group == "accel scale" for q in layout.parameters]] += UNKNOWN_GRAVITY**2

        shown = [(k, q) for k, q in enumerate(layout.parameters) if self._offered[k]]
        missing: dict[str, list[str]] = {}
        for motion, group in dict.fromkeys(
            (q.revealed_by, q.group) for k, q in shown if not free[k]
        ):
            missing.setdefault(motion, []).append(group)
        patterns = np.zeros((len(u), 6, THERMAL))
        patterns[:p] = layout.patterns[:, :, :THERMAL]
        patterns[p : p + 6, :, BIAS] = np.eye(6)
        return Solution(
            model=layout.model(u[:p]),
            estimates=tuple(
                Estimate(
                    group=q.group,
                    axis=q.axis,
                    unit=q.unit,
                    value=u[k],
                    sigma=np.sqrt(variance[k]) if free[k] else None,
                )
                for k, q in shown
            ),
            missing=missing,
            turn_on=u[p:].reshape(-1, 6),
            turn_on_spread=spread,
            sees_earth=self.sees_earth,
            covariance=np.tensordot(patterns, np.tensordot(self._covariance, patterns, 1), (0, 0)),
        )
