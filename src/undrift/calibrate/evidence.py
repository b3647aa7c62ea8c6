"""Find the evidence that a recording offers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from undrift.analyze.alignment import align
from undrift.analyze.rests import Rest, find_rests
from undrift.calibrate.reference_evidence import ReferenceEvidence
from undrift.calibrate.residuals import Evidence, Residuals
from undrift.calibrate.rest_evidence import RestEvidence
from undrift.core.arrays import Mask
from undrift.core.calibration import WINDOW
from undrift.core.errors import UndriftError
from undrift.core.logs import ImuLog, Recording
from undrift.core.series import Grid

SPANS = (1, 8, 32)
"""The lengths, in windows, over which errors are averaged. Short spans show what varies with
motion; long ones see through the reference's noise to what makes a sensor drift."""


@dataclass(frozen=True, eq=False)
class Survey:
    """An aligned recording with its evidence, of which only the blocks in `usable` count."""

    recording: Recording
    grid: Grid
    rests: list[Rest]
    evidence: list[Evidence]
    usable: Mask

    def residuals(self, corrected: ImuLog, windows: Sequence[int] = SPANS) -> list[Residuals]:
        spans = tuple(n * WINDOW * self.grid.period for n in windows)
        found = [r for e in self.evidence for r in e.residuals(corrected, spans)]
        return [r for r in (r.within(self.usable) for r in found) if len(r.values)]

    def best_residuals(self, corrected: ImuLog, windows: Sequence[int] = SPANS) -> list[Residuals]:
        """With each moment counted once: a rest is known better than any reference knows it."""
        found = self.residuals(corrected, windows)
        found = [r if r.kind == "rest" else r.within(~self.resting) for r in found]
        return [r for r in found if len(r.values)]

    def only(self, blocks: Mask) -> Self:
        return replace(self, usable=self.usable & blocks)

    @property
    def resting(self) -> Mask:
        resting = np.zeros(len(self.grid), dtype=bool)
        for rest in self.rests:
            resting[rest.first : rest.stop] = True
        return resting

    @property
    def covered(self) -> Mask:
        """The blocks about which there is evidence."""
        covered = self.resting
        if (reference := self.recording.reference) is not None:
            edges = self.grid.edges
            covered |= (edges[1:] > reference.t[0]) & (edges[:-1] <= reference.t[-1])
        return covered

    @property
    def rest_s(self) -> float:
        return float(self.resting.sum()) * self.grid.period

    @property
    def reference_s(self) -> float:
        reference = self.recording.reference
        return 0.0 if reference is None else float(np.ptp(reference.t) - reference.gaps.sum())


def survey(recording: Recording, period: float) -> Survey:
    """Refuses a recording that says nothing about its own errors."""
    if dead := recording.imu.dead_channel:
        raise UndriftError(f"{recording.name}: {dead} is dead: its reading never changes")
    recording = align(recording)
    grid = Grid(recording.imu.t, period)
    rests = find_rests(recording, grid)
    evidence: list[Evidence] = []
    if rests:
        evidence.append(RestEvidence(grid, rests, recording.gravity))
    if recording.reference is not None:
        evidence.append(ReferenceEvidence(grid, recording.reference, recording.gravity))
    if not evidence:
        raise UndriftError(
            f"{recording.name}: too little data: its {recording.imu.duration:.1f} s hold no rest "
            f"of {20 * period:g} s, and it has no reference. Record the sensor lying still, or "
            "name a reference in recording.toml. If it did lie still, check --gyro-unit."
        )
    return Survey(recording, grid, rests, evidence, np.ones(len(grid), dtype=bool))
