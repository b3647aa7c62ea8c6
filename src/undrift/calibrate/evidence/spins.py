"""Find when the sensor was on a turning table, and the table's rate then."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from undrift.core.arrays import Floats, Mask
from undrift.core.errors import UndriftError
from undrift.core.logs import GAP_STEPS, ImuLog
from undrift.core.model.calibration import WINDOW
from undrift.core.recording.labels import Encoder
from undrift.core.rotations import unit
from undrift.core.series import Grid, runs
from undrift.preprocess.delay import estimate_delay
from undrift.preprocess.matching import CLOSE, Angles, closest, match
from undrift.preprocess.rests import GYRO_LIMIT, LARGEST_BIAS, window_statistics

TOLERANCE = 0.12  # how far an uncalibrated gyro may read from a table's rate, as a share
STILL = 2e-4  # rad/s: a table that turns slower is at rest
_OFF_AXIS = 0.03  # rad/s across the table's axis: more is handling
_PAUSE = 0.5  # s on either side of a move, in which the table shows its start or stop
_PIECE = 300.0  # s over which two clocks keep step


@dataclass(frozen=True, eq=False)
class Spin:
    """A run of blocks in which the sensor turns about one axis, or rests."""

    first: int
    rate: Floats
    """rad/s in each block; NaN where it is not known."""

    @property
    def blocks(self) -> slice:
        return slice(self.first, self.first + len(self.rate))


def _while_turning(encoder: Encoder) -> Angles:
    """Without its long pauses, in which the sensor may be handled or remounted."""
    t, angle = encoder.t, encoder.angle
    moved = np.abs(np.interp(t + _PAUSE, t, angle) - np.interp(t - _PAUSE, t, angle))
    keep = moved > moved.max() / 100
    return Angles(t[keep], angle[keep, None]) if keep.sum() >= 10 else Angles(t, angle[:, None])


def _encoder_offset(log: ImuLog, gyro: Angles, table: Angles, encoder: Encoder) -> float:
    """Seconds to add to the encoder's stamps. Its clock may be the log's, may start with it, or
    may be any other, which only the starts and stops can place."""
    guesses = [-log.epoch_ns / 1e9, log.t[0] - encoder.t[0]]
    bias = np.median(log.gyro, axis=0)
    sensed = np.linalg.norm(log.gyro - bias * (np.linalg.norm(bias) < LARGEST_BIAS), axis=1)
    middle = (encoder.t[1:] + encoder.t[:-1]) / 2
    speed = np.diff(encoder.angle) / np.diff(encoder.t)
    transients = []
    with suppress(UndriftError):
        transients.append(estimate_delay(middle, np.abs(speed), log.t, sensed, None))
    best = closest([match(gyro, table, around) for around in dict.fromkeys(guesses + transients)])
    # If the sensor was remounted, no one map from its rates to the table's holds throughout.
    if transients and not (best and best.misfit < CLOSE):
        return transients[0]
    if best:
        return best.offset
    raise UndriftError(
        "the encoder's speed does not match the gyro's at any clock offset. Check that both "
        "are of the same run, with starts and stops in it, and their units of time."
    )


def encoder_rate(log: ImuLog, grid: Grid, encoder: Encoder) -> tuple[Floats, float, float]:
    """(blocks,) the table's rate, NaN where the encoder is silent; the seconds that were added to
    its stamps; and its clock's drift against the log's, as a share."""
    gyro, table = Angles.of_gyro(log), _while_turning(encoder)
    delay = _encoder_offset(log, gyro, table, encoder)
    found = []
    for piece in np.array_split(np.arange(len(table.t)), int(np.ptp(table.t) / _PIECE) + 2):
        local = match(gyro, Angles(table.t[piece], table.angle[piece]), delay)
        if local and local.agrees and local.sigma < log.step:
            found.append((local.when - encoder.t[0], local.offset))
    drift = 0.0
    if len(found) > 1 and np.ptp([when for when, _ in found]) > _PIECE / 10:
        from scipy.stats import siegelslopes  # slow to import

        drift, delay = siegelslopes(*np.transpose(found)[::-1])
    t = encoder.t + delay + drift * (encoder.t - encoder.t[0])

    # A sample stands for the half step on either side of it.
    edges = grid.edges - log.step / 2
    rate = np.diff(np.interp(edges, t, encoder.angle, np.nan, np.nan)) / np.diff(edges)
    step = np.diff(t)
    gaps = np.interp(edges, t, np.cumsum([0, *(step > GAP_STEPS * np.median(step))]))
    rate[np.diff(gaps) > 0] = np.nan
    return rate, float(delay + log.epoch_ns / 1e9), float(drift)


def commanded_speed(rates: Floats, commanded: tuple[float, ...]) -> Floats:
    """The commanded speed in each block in which the unbiased rates hold steady near one."""
    mean, scatter = window_statistics(rates)
    speed, options = np.linalg.norm(mean, axis=1), np.abs(commanded)
    nearest = options[np.argmin(np.abs(speed[:, None] / options - 1), axis=1)]
    near = (np.abs(speed / nearest - 1) < TOLERANCE) & (
        np.linalg.norm(scatter, axis=1) < GYRO_LIMIT + TOLERANCE * nearest
    )
    # The first and last windows may hold the end of a ramp.
    steady = np.zeros(len(mean), dtype=bool)
    same = np.linalg.norm(mean[2:] - mean[:-2], axis=1) < TOLERANCE * nearest[1:-1]
    steady[1:-1] = near[:-2] & near[1:-1] & near[2:] & same
    found = np.full(len(rates), np.nan)
    found[: WINDOW * len(mean)] = np.repeat(np.where(steady, nearest, np.nan), WINDOW)
    return found


def find_spins(rates: Floats, known: Floats, signed: bool, free: Mask) -> list[Spin]:
    """From unbiased (blocks, 3) rates and the table's `known` rate, or just its speed.

    Each spin grows from a move, over `free` blocks, until the sensor leaves that move's axis.
    """
    spins: list[Spin] = []
    free, gains = free.copy(), []
    for start, stop in runs(free & (np.abs(known) > STILL)):
        move = slice(start, stop)
        if stop - start < WINDOW or not free[move].any():
            continue
        sign = np.sign(known[move]) if signed else np.sign(rates[move] @ rates[(start + stop) // 2])
        total = sign @ rates[move]
        if np.abs(known[move]).mean() > _OFF_AXIS:
            gains.append(np.linalg.norm(total) / np.abs(known[move]).sum())
        axis = unit(total)
        along = rates @ axis
        rate = known if signed else np.copysign(known, along)
        deviation = np.linalg.norm(rates - np.outer(along, axis), axis=1)
        deviation = np.fmax(deviation, np.abs(along - rate) - np.abs(np.gradient(along)))
        on = free & (deviation < _OFF_AXIS + TOLERANCE * np.abs(along))
        for first, end in runs(_bridged(on) & free):
            if min(end, stop) - max(first, start) >= WINDOW and end - first > 4 * WINDOW:
                free[first:end] = False
                # Handling begins gently, before it shows.
                spins.append(Spin(first + WINDOW, rate[first + WINDOW : end - WINDOW]))
    if gains and abs((gain := np.median(gains)) - 1) > TOLERANCE:
        raise UndriftError(
            f"the gyro reads {gain:.3g} times the table's rate. Check the table's units, "
            "--gyro-unit and the range setting."
        )
    moving = [spin for spin in spins if (np.abs(spin.rate) > STILL).any()]
    return sorted(moving, key=lambda spin: spin.first)


def _bridged(on: Mask) -> Mask:
    """A knock of a block or two does not end a mounting."""
    on = on.copy()
    for start, stop in runs(~on):
        on[start:stop] = stop - start <= 2
    return on
