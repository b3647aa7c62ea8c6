"""Work out what was done on the bench, from the log and whatever labels and encoder it has."""

from dataclasses import dataclass

import numpy as np

from undrift.calibrate.evidence.rest import rest_means
from undrift.calibrate.evidence.spins import (
    STILL,
    TOLERANCE,
    Spin,
    commanded_speed,
    encoder_rate,
    find_spins,
)
from undrift.calibrate.evidence.turn import TurnEvidence, closures, find_turns
from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.errors import UndriftError
from undrift.core.logs import Inference
from undrift.core.recording.labels import Segment
from undrift.core.recording.recording import Recording
from undrift.core.rotations import angle_between
from undrift.core.series import Grid, inside, runs
from undrift.preprocess.conditioning import flag_clipping
from undrift.preprocess.rests import USUAL_BIAS, Rest, find_rests

WRONG_FACE = np.radians(20)  # from the labelled face: more than a sloppy fixture gives
WRONG_TURN = np.radians(20)
"""With a tenth of its path, more than an uncalibrated gyro's closure error."""


@dataclass(frozen=True, eq=False)
class Bench:
    rests: list[Rest]
    spins: list[Spin]
    turns: Ints
    """As `TurnEvidence.blocks`."""
    known_turns: Ints
    """(n, 2) the blocks of the turns whose `angles` a label gives."""
    angles: Floats
    notes: list[str]
    encoder_offset: float | None = None
    """Seconds that were added to the encoder's stamps."""


def read_bench(recording: Recording, grid: Grid) -> Bench:
    """A reference says all that turns and a table would, so with one only rests are sought."""
    log, n, notes = recording.imu, len(grid), list[str]()
    means = grid.means(log)
    placed = {s: grid.between(log.t[0] + s.start, log.t[0] + s.stop) for s in recording.segments}
    if outside := [s for s in placed if s.start >= log.duration + log.step / 2]:
        raise UndriftError(f"{outside[0]} begins after the log, which lasts {log.duration:.1f} s")
    placed = {s: blocks for s, blocks in placed.items() if blocks[1] > blocks[0]}

    def labelled(*kinds: str) -> dict[Segment, tuple[int, int]]:
        return {s: blocks for s, blocks in placed.items() if s.meaning.kind in kinds}

    known, encoder = np.full(n, np.nan), None if recording.reference else recording.encoder
    offset = None
    if encoder:
        known, offset, drift = encoder_rate(log, grid, encoder)
        note = f"encoder clock: {offset:+.4f} s added, and a drift of {drift * 1e6:+.0f} ppm"
        notes.append(Inference(note))
    unlabelled = ~inside(placed.values(), n)
    free = unlabelled & ~(np.abs(known) > STILL)
    for rate in np.abs(recording.table_rates):
        if rate > USUAL_BIAS:
            free &= np.abs(np.linalg.norm(means[:, :3], axis=1) / rate - 1) > 2 * TOLERANCE
    rests = [_checked_rest(s, means, blocks) for s, blocks in labelled("rest").items()]
    rests = sorted(rests + find_rests(recording, grid, free), key=lambda rest: rest.first)
    if recording.reference:
        none = np.zeros((0, 4), dtype=np.int64)
        return Bench(rests, [], none, none[:, :2], np.zeros(0), notes)

    rates = means[:, :3] - _bias(means, rests)
    resting = inside(((rest.first, rest.stop) for rest in rests), n)
    if not encoder:
        if recording.table_rates:
            known = np.where(unlabelled, commanded_speed(rates, recording.table_rates), np.nan)
            if np.isnan(known).all():
                notes.append("no steady turn at any of the table's rates was found")
        known[resting] = 0
        for s, blocks in labelled("rate").items():
            known[slice(*blocks)] = s.meaning.amount
            _check_size(s, np.linalg.norm(rates[slice(*blocks)].mean(axis=0)), "°/s")
    for s, blocks in labelled("turn").items():
        _check_size(s, np.linalg.norm(rates[slice(*blocks)].sum(axis=0)) * grid.period, "°")

    clipped = grid.mean(flag_clipping(log)[:, :3].astype(float)).sum(axis=1) > 0
    whole = (np.diff(grid.edges) < 2 * grid.period) & ~clipped
    usable = whole & ~inside(labelled("skip", "turn").values(), n)
    spins = find_spins(rates, known, encoder is not None, usable)
    turning = np.zeros(n, dtype=bool)
    for spin in spins:
        turning[spin.blocks] = np.abs(spin.rate) > STILL
    turns = _consistent_turns(recording, grid, rests, usable & unlabelled & ~turning, notes)
    if len(bursts := runs(clipped)):
        notes.append(f"times that the gyro clipped, and its turn was left out: {len(bursts)}")
    angles = {s: blocks for s, blocks in labelled("turn").items() if whole[slice(*blocks)].all()}
    return Bench(
        rests,
        spins,
        turns,
        np.array(list(angles.values()), dtype=np.int64).reshape(-1, 2),
        np.array([s.meaning.amount for s in angles]),
        notes,
        offset,
    )


def _bias(means: Floats, rests: list[Rest]) -> Floats:
    """(blocks, 3) the gyro's reading at rest, carried from one rest to the next."""
    if not rests:
        return np.zeros((len(means), 3))
    middles = [(rest.first + rest.stop) / 2 for rest in rests]
    readings = rest_means(means[:, :3], rests)
    return np.column_stack([np.interp(np.arange(len(means)), middles, x) for x in readings.T])


def _checked_rest(segment: Segment, means: Floats, blocks: tuple[int, int]) -> Rest:
    rate, force = np.hsplit(means[slice(*blocks)], 2)
    mean, up = force.mean(axis=0), segment.meaning.up
    speed = np.linalg.norm(rate, axis=1)
    if angle_between(force, mean).max() > WRONG_FACE or speed.mean() > 5 * USUAL_BIAS:
        raise UndriftError(f"{segment} is not at rest. Shorten it, or remove its label.")
    if up and (off := angle_between(mean, np.array(up))) > WRONG_FACE:
        axis = np.argmax(np.abs(mean))
        raise UndriftError(
            f"{segment} is {np.degrees(off):.0f}° from that face, and nearest to "
            f"'{'xyz'[axis]} {'up' if mean[axis] > 0 else 'down'}'. Check the label, and the "
            "order of the columns."
        )
    return Rest(*blocks, up)


def _check_size(segment: Segment, measured: float | np.floating, unit: str) -> None:
    if abs(measured / segment.meaning.amount - 1) > TOLERANCE:
        raise UndriftError(
            f"in {segment} the gyro reads {np.degrees(measured):.3g}{unit}. Check the label, "
            "--gyro-unit and --rate."
        )


def _consistent_turns(
    recording: Recording, grid: Grid, rests: list[Rest], free: Mask, notes: list[str]
) -> Ints:
    """The turns that an uncalibrated gyro roughly explains."""
    log = recording.imu
    turns, paths = find_turns(log, grid, rests, free)
    if not len(turns):
        return turns
    bias = _bias(grid.means(log), rests)[grid.index]
    unbiased = log.with_samples(np.hstack([log.gyro - bias, log.accel]))
    [raw] = TurnEvidence(grid, turns, recording.gravity).residuals(unbiased, ())
    wrong = closures(grid, raw) > WRONG_TURN + paths / 10
    if wrong.sum() > max(1, len(turns) / 3):
        raise UndriftError(
            f"in {wrong.sum()} of {len(turns)} turns, the gyro does not carry gravity from one "
            "rest to the next. Check that its axes have the accelerometer's order and signs, "
            "--gyro-unit, and --rate."
        )
    if wrong.any():
        notes.append(f"turns left out, as the gyro does not explain them: {wrong.sum()}")
    return turns[~wrong]
