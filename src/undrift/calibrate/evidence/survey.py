"""Find the evidence that a recording offers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from undrift.calibrate.evidence.bench import Bench, read_bench
from undrift.calibrate.evidence.gnss import GnssEvidence
from undrift.calibrate.evidence.label import AngleEvidence, FaceEvidence
from undrift.calibrate.evidence.motion import SHORTEST, MotionEvidence
from undrift.calibrate.evidence.reference import ReferenceEvidence
from undrift.calibrate.evidence.reference_imu import ReferenceImuEvidence
from undrift.calibrate.evidence.residuals import FIXTURE, Evidence, Residuals
from undrift.calibrate.evidence.rest import RestEvidence, rest_means
from undrift.calibrate.evidence.table import TableEvidence
from undrift.calibrate.evidence.turn import TurnEvidence, closures
from undrift.core.arrays import Floats, Mask
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError, about
from undrift.core.logs import ImuLog, Inference, Trajectory
from undrift.core.model.calibration import WINDOW, Mounting
from undrift.core.recording.recording import Recording
from undrift.core.series import Grid, inside
from undrift.preprocess.alignment import align_with_offset
from undrift.preprocess.rests import HELD_POSES, Rest, distinct

Guide = ReferenceEvidence | ReferenceImuEvidence | GnssEvidence

SPANS = (1, 8, 32)
"""The lengths, in windows, over which errors are averaged. Short spans show what varies with
motion; long ones see through the reference's noise to what makes a sensor drift."""


@dataclass(frozen=True, eq=False)
class Survey:
    """An aligned recording with its evidence, of which only the blocks in `usable` count."""

    recording: Recording
    grid: Grid
    bench: Bench
    evidence: list[Evidence]
    usable: Mask
    delay_s: float | None = None
    """By which the log is later than its reference or encoder, if that is known."""
    guide: Guide | None = None
    """The best evidence that it has about its motion."""
    track: Trajectory | None = None
    """Poses with true positions: the reference, or else what GNSS gives while driving."""
    motion: MotionEvidence | None = None
    """Ordinary motion, where nothing says what it was."""

    @property
    def attitude(self) -> Trajectory | None:
        """The best attitude by which to judge drift. Its positions may be zero."""
        return self.guide.attitude if isinstance(self.guide, ReferenceImuEvidence) else self.track

    def residuals(self, corrected: ImuLog, windows: Sequence[int] = SPANS) -> list[Residuals]:
        spans = tuple(n * WINDOW * self.grid.period for n in windows)
        found = [r for e in self.evidence for r in e.residuals(corrected, spans)]
        return [r for r in (r.within(self.usable) for r in found) if len(r.values)]

    def errors(self, corrected: ImuLog, windows: Sequence[int] = SPANS) -> list[Residuals]:
        """The residuals that are the sensor's own doing, by which to score it."""
        return [r for r in self.residuals(corrected, windows) if r.kind not in FIXTURE]

    def best_residuals(self, corrected: ImuLog, windows: Sequence[int] = SPANS) -> list[Residuals]:
        """With each moment counted once: a rest is known better than any reference knows it,
        and better still on a table."""
        taken = {"reference": self.resting, "gnss": self.resting, "rest": self.on_table}
        found = self.residuals(corrected, windows)
        found = [r.within(~taken[r.kind]) if r.kind in taken else r for r in found]
        return [r for r in found if len(r.values)]

    def gravity_errors(self, corrected: ImuLog) -> Floats:
        """m/s² by which the mean force of each usable rest is too long."""
        return self.gravity_errors_of(self.grid.mean(corrected.accel))

    def gravity_errors_of(self, means: Floats) -> Floats:
        """The same, from the force's block means."""
        rests = [rest for rest in self.rests if self.usable[rest.first : rest.stop].all()]
        return np.linalg.norm(rest_means(means, rests), axis=1) - self.recording.gravity

    def closures(self, corrected: ImuLog) -> Floats:
        """Each usable turn's closure error: of the tilt at the next rest, in radians."""
        for e in self.evidence:
            if isinstance(e, TurnEvidence):
                return closures(self.grid, e.residuals(corrected, ())[0].within(self.usable))
        return np.zeros(0)

    def poses(self, corrected: ImuLog) -> tuple[Floats, ...]:
        """Which way was up at rest, as distinct unit vectors."""
        force = rest_means(self.grid.mean(corrected.accel), self.rests)
        return tuple(np.round(distinct(force, np.radians(3)), 3))

    def mountings(self, corrected: ImuLog) -> list[Mounting]:
        tables = [e for e in self.evidence if isinstance(e, TableEvidence)]
        return [mounting for table in tables for mounting in table.mountings(corrected)]

    def only(self, blocks: Mask) -> Self:
        return replace(self, usable=self.usable & blocks)

    @property
    def rests(self) -> list[Rest]:
        return self.bench.rests

    @cached_property
    def resting(self) -> Mask:
        return inside(((rest.first, rest.stop) for rest in self.rests), len(self.grid))

    @cached_property
    def on_table(self) -> Mask:
        on_table = np.zeros(len(self.grid), dtype=bool)
        for spin in self.bench.spins:
            on_table[spin.blocks] = np.isfinite(spin.rate)
        return on_table

    @cached_property
    def covered(self) -> Mask:
        """The blocks about whose true motion something is known."""
        turns = np.vstack([self.bench.turns[:, ::3], self.bench.known_turns])
        covered = self.resting | self.on_table | inside(turns, len(self.grid))
        return covered if self.guide is None else covered | self.guide.covered

    @cached_property
    def informative(self) -> Mask:
        """The usable blocks about which there is any evidence."""
        return self.usable & (self.covered | self.motion.covered if self.motion else self.covered)

    @property
    def motion_s(self) -> float:
        return float(self.motion.covered.sum()) * self.grid.period if self.motion else 0.0

    @property
    def defines_axes(self) -> bool:
        """Whether anything but the sensor says where its axes should lie."""
        return self.recording.reference is not None or any(rest.up for rest in self.rests)

    @property
    def rest_s(self) -> float:
        return float(self.resting.sum()) * self.grid.period

    @property
    def table_s(self) -> float:
        return float(self.on_table.sum()) * self.grid.period

    @property
    def turns(self) -> int:
        return len(self.bench.turns) + len(self.bench.angles)

    @property
    def reference_s(self) -> float:
        attitude = self.attitude
        return 0.0 if attitude is None else float(np.ptp(attitude.t) - attitude.gaps.sum())


def in_ordinary_use(surveys: Sequence[Survey]) -> bool:
    """Whether the recordings are mostly of motion that nothing describes, and not of poses."""
    moving = sum(s.motion_s for s in surveys if s.turns < HELD_POSES)
    return bool(
        2 * moving > sum(np.sum(s.informative & ~s.resting) * s.grid.period for s in surveys)
    )


def _motion_evidence(
    recording: Recording, grid: Grid, earth: Earth
) -> tuple[Guide | None, Trajectory | None, list[str]]:
    """`Survey.guide` and `Survey.track`, with notes. Each moment is counted once, so a reference
    takes the place of a reference IMU, and that of GNSS."""
    log, notes = recording.imu, list[str]()
    if reference := recording.reference:
        return ReferenceEvidence(log, grid, reference, earth), reference, notes
    guide: Guide | None = None
    track = None
    if fixes := recording.gnss:
        try:
            latency = recording.vehicle.gnss_latency or 0.0
            guide = gnss = GnssEvidence(log, grid, fixes, earth, latency)
            track, notes = gnss.trajectory, [gnss.note]
        except UndriftError as reason:  # it may be there to navigate by
            notes = [Inference(f"GNSS is not used to calibrate: {reason}")]
    if recording.reference_imu:
        with about("reference_imu"):
            guide = better = ReferenceImuEvidence(log, grid, recording.reference_imu)
        notes.append(better.note)
    return guide, track, notes


def survey(recording: Recording, period: float) -> Survey:
    """Refuses a recording that says nothing about its own errors."""
    if dead := recording.imu.dead_channel:
        raise UndriftError(f"{recording.name}: {dead} is dead: its reading never changes")
    recording, delay = align_with_offset(recording)
    log, gravity = recording.imu, recording.gravity
    grid, earth = Grid(log.t, period), Earth(gravity, recording.latitude)
    with about(recording.name):
        bench = read_bench(recording, grid)
    evidence: list[Evidence] = []
    if bench.rests:
        evidence.append(RestEvidence(grid, bench.rests, earth))
    if faces := [rest for rest in bench.rests if rest.up]:
        evidence.append(FaceEvidence(grid, faces, gravity))
    if len(bench.turns):
        evidence.append(TurnEvidence(grid, bench.turns, gravity))
    if len(bench.angles):
        evidence.append(AngleEvidence(grid, bench.known_turns, bench.angles))
    if bench.spins:
        evidence.append(TableEvidence(grid, bench.spins, earth))
    with about(recording.name):
        guide, track, notes = _motion_evidence(recording, grid, earth)
    if guide:
        evidence.append(guide)
    moving, motion = ~inside(((r.first, r.stop) for r in bench.rests), len(grid)), None
    on_bench = recording.segments or bench.spins
    if log.has_accel and not (guide or on_bench) and moving.sum() >= SHORTEST * WINDOW:
        motion = MotionEvidence(log, grid, gravity, moving)
    if not (evidence or motion):
        raise UndriftError(
            f"{recording.name}: too little data: its {log.duration:.1f} s hold no rest of "
            f"{20 * period:g} s, no reference, and no {SHORTEST * WINDOW * period:g} s of motion "
            "with an accelerometer. Record for longer. If it lay still, check --gyro-unit."
            + "".join(f" {note}." for note in notes)
        )
    skipped = [
        grid.between(log.t[0] + s.start - period, log.t[0] + s.stop + period)
        for s in recording.segments
        if s.meaning.kind == "skip"
    ]
    recording = replace(recording, notes=(*recording.notes, *bench.notes, *notes))
    delay = delay if recording.reference else bench.encoder_offset
    usable = ~inside(skipped, len(grid))
    return Survey(recording, grid, bench, evidence, usable, delay, guide, track, motion)
