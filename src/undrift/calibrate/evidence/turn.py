"""Between two rests, the integrated gyro carries one direction of gravity into the next.

Each direction is the mean force over the near end of its rest, taken in axes that the gyro holds
still, so that a hand may tremble there.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from undrift.calibrate.evidence.residuals import Residuals, cover, no_nuisance, on_triad
from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import WINDOW
from undrift.core.rotations import OpenLoop, across, cross_matrix, matrices, unit
from undrift.core.series import Grid
from undrift.preprocess.rests import Rest

LONGEST = 60.0  # s: over longer, drift hides what the turn shows
SMALLEST = np.radians(20)  # of the path: a smaller turn shows little of scale
TYPICAL = 8.0  # s: the length of turn for which the expected noise is stated


def _end_length(means: Floats, rests: list[Rest], period: float) -> int:
    """The blocks of a rest over which the gyro's noise adds as much as the force's averages out."""
    steps = np.concatenate(
        [np.zeros((1, 6)), *(np.diff(means[r.first : r.stop], axis=0) for r in rests)]
    )
    gyro, accel = np.median(np.linalg.norm(steps.reshape(-1, 2, 3), axis=2), axis=0) + 1e-12
    seconds = np.sqrt(3) * accel / STANDARD_GRAVITY / gyro
    return int(np.clip(seconds / period, WINDOW / 2, 3 * WINDOW))


def find_turns(log: ImuLog, grid: Grid, rests: list[Rest], free: Mask) -> tuple[Ints, Floats]:
    """The turns that lie in `free` blocks, as `TurnEvidence.blocks`, and each one's path in rad."""
    means = grid.means(log)
    rates, end = means[:, :3], _end_length(means, rests, grid.period)
    stretch = log.stretch[grid.first]
    turns, paths = [], []
    for a, b in pairwise(rests):
        moving = slice(a.stop, b.first)
        first, stop = max(a.first, a.stop - end), min(b.stop, b.first + end)
        speed = np.linalg.norm(rates[moving] - rates[first : a.stop].mean(axis=0), axis=1)
        if (
            (path := speed.sum() * grid.period) > SMALLEST
            and free[moving].all()
            and stretch[first] == stretch[stop - 1]
            and len(speed) * grid.period < LONGEST
        ):
            turns.append([first, a.stop, b.first, stop])
            paths.append(path)
    return np.array(turns, dtype=np.int64).reshape(-1, 4), np.array(paths)


@dataclass(frozen=True, eq=False)
class TurnEvidence:
    grid: Grid
    blocks: Ints
    """(n, 4) where the first rest's end starts and stops, and where the second's does."""
    gravity: float

    def residuals(self, corrected: ImuLog, spans: tuple[float, ...]) -> list[Residuals]:
        grid, n = self.grid, len(self.blocks)
        R_0b = matrices(OpenLoop(corrected.t, corrected.gyro).q)
        force = grid.mean(np.einsum("nij,nj->ni", R_0b, corrected.accel))
        R_blocks = grid.mean(R_0b)
        first, last = self.blocks[:, 0], self.blocks[:, 3] - 1
        seconds = grid.edges[last + 1] - grid.edges[first]

        # From here on, vectors are in the body's axes at the start of each turn.
        R_b0 = R_0b[grid.first[first]].mT
        turn, block = cover(first, last)
        a, b, c, d = self.blocks[turn].T
        R = R_b0[turn] @ R_blocks[block]
        early, late = (block < b) / (b - a), (block >= c) / (d - c)
        before, after = (
            unit(np.add.reduceat(w[:, None] * force[block], np.flatnonzero(block == a)))
            for w in (early, late)
        )
        before, after = (np.einsum("nij,nj->ni", R_b0, up) for up in (before, after))
        # The chord grows all the way to half a circle, where a cross product would be zero again.
        closure = unit(np.cross(before, after)) * np.linalg.norm(after - before, axis=1)[:, None]

        level = np.eye(3) - before[:, :, None] * before[:, None, :]
        between = np.minimum((block - a + 0.5) / (b - a), (d - block - 0.5) / (d - c)).clip(max=1)
        by_gyro = (between * np.diff(grid.edges)[block])[:, None, None] * (level[turn] @ R)
        by_accel = ((late - early) / self.gravity)[:, None, None] * (cross_matrix(before)[turn] @ R)
        per_second = 1 / seconds[turn, None, None]
        return [
            Residuals(
                kind="turn",
                triad="gyro",
                span=0.0,
                values=closure / seconds[:, None],
                operator=on_triad("gyro", turn, block, by_gyro * per_second, n, len(grid))
                + on_triad("accel", turn, block, by_accel * per_second, n, len(grid)),
                first=first,
                last=last,
                truth=grid.means(corrected),
                nuisance=no_nuisance(n),
                axes=across(before) * np.sqrt(TYPICAL * seconds)[:, None, None],
            )
        ]


def closures(grid: Grid, turns: Residuals) -> Floats:
    """(n,) each turn's closure error, in radians."""
    seconds = grid.edges[turns.last + 1] - grid.edges[turns.first]
    return 2 * np.arcsin(np.minimum(np.linalg.norm(turns.values, axis=1) * seconds / 2, 1))
