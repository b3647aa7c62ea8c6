"""The stages that advance when a block of samples closes. Their output holds through the next."""

from dataclasses import dataclass

import numpy as np

from undrift.chain.guard import Gate
from undrift.chain.health import Monitor
from undrift.chain.network import NetworkRunner
from undrift.chain.rest import RestTracker
from undrift.chain.status import Status
from undrift.core.arrays import Floats, Ints
from undrift.core.model.calibration import Calibration
from undrift.core.model.network import Signals
from undrift.core.series import Blocks


@dataclass(frozen=True, eq=False)
class Held:
    """Row 0 is what held before, and each further row is from a block that has closed."""

    error: Floats
    """The network's error, and the bias that it leaves."""
    fallback: Floats
    """The bias that there is without the network."""
    status: Ints
    variance: Floats
    """Of the bias; it has no row 0."""


class BlockStages:
    """The rest stage tracks what the network leaves, so that no error is removed twice. For the
    guard to fall back on, a second one tracks what there is without the network."""

    def __init__(
        self, calibration: Calibration, resting: bool, guard: bool, check_s: float
    ) -> None:
        network, period = calibration.network, calibration.block_s
        self._signals = network and Signals(network.inputs.lags)
        self._blocks = Blocks(period, len(network.inputs.scale) if network else 6)
        self._network = network and NetworkRunner(network)
        self._gate = Gate(network, period) if network and guard else None
        self._rest = RestTracker(calibration.rest, period) if resting else None
        self._plain_rest = RestTracker(calibration.rest, period) if resting and self._gate else None
        self.monitor = Monitor(calibration, check_s)
        self._held = Held(
            np.zeros((1, 6)), np.zeros((1, 6)), np.zeros(1, np.int64), np.zeros((0, 3))
        )
        parts = self._signals, self._blocks, self._network, self._gate, self._rest, self._plain_rest
        self.state = [self._held.error, self._held.fallback, self._held.status, *self.monitor.state]
        self.state += [x for part in parts if part for x in part.state]

    def __call__(self, t: Floats, corrected: Floats, temp: Floats) -> tuple[Held, Ints]:
        """Also gives each sample's row."""
        watched = self._signals(t, corrected, temp) if self._signals else corrected
        means, starts, counts, closed = self._blocks(t, watched)
        if not (n := len(means)):
            return self._held, closed
        error = self._network(means) if self._network else np.zeros((n, 6))
        confident = self._gate(means, counts, error) if self._gate else np.ones(n, dtype=bool)
        means, fallback, variance = means[:, :6], np.zeros((n, 6)), np.zeros((n, 3))
        quiet = at_rest = np.zeros(n, dtype=bool)
        if self._rest:
            bias, variance, quiet, at_rest = self._rest(starts, means - error)
            error[:, :3] += bias
        if self._plain_rest:
            fallback[:, :3] = self._plain_rest(starts, np.ascontiguousarray(means))[0]
        status = self.monitor(starts, means - np.where(confident[:, None], error, fallback), quiet)
        status += at_rest * int(Status.AT_REST) + ~confident * int(Status.OUTSIDE_TRAINING)

        last = self._held
        held = Held(
            np.vstack([last.error, error]),
            np.vstack([last.fallback, fallback]),
            np.append(last.status, status),
            variance,
        )
        last.error[:], last.fallback[:], last.status[:] = error[-1], fallback[-1], status[-1]
        return held, closed
