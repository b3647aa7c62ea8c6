"""Run the chain on a log as it arrives."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from undrift.chain.attitude import Attitude, AttitudeFilter, World
from undrift.chain.corrector import Corrector
from undrift.core.arrays import Floats, Ints
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import Calibration
from undrift.io.live.stream import Rows, Stream
from undrift.io.logs.options import ReadOptions
from undrift.workflows.apply import WARNINGS


class Live:
    """A stream's rows. It tells of each kind of fault when that first comes, and counts them."""

    def __init__(
        self,
        file: io.BufferedIOBase,
        options: ReadOptions,
        calibration: Calibration | None,
        tell: Callable[[Iterable[str]], None],
    ) -> None:
        known = (calibration.formats, calibration.rate_hz) if calibration else ([], None)
        self._stream, self._tell, self._seen = Stream(file, options, *known), tell, Counter[str]()

    def corrected(self, corrector: Corrector) -> Iterator[tuple[Rows, Ints]]:
        for t, rows in self._rows(corrector):
            gyro, accel = np.hsplit(rows.samples, 2)
            samples, status = corrector.run(t, gyro, accel, rows.temp)
            self._note(t, status)
            samples = samples if self._stream.has_accel else samples[:, :3]
            yield Rows(rows.stamps, samples, rows.temp), status

    def attitudes(
        self, chain: AttitudeFilter, magnetometer: bool, world: World
    ) -> Iterator[tuple[Ints, Attitude]]:
        """With the rows' stamps."""
        for t, rows in self._rows(chain):
            gyro, accel = np.hsplit(rows.samples, 2)
            if not self._stream.has_accel:
                raise UndriftError("this needs an accelerometer, and the stream has only a gyro")
            mag = rows.mag if magnetometer else None
            found = chain.run(t, gyro, accel, rows.temp, mag).in_world(world, mag is not None)
            self._note(t, found.status)
            yield rows.stamps, found

    def _rows(self, chain: Corrector | AttitudeFilter) -> Iterator[tuple[Floats, Rows]]:
        # Loading the compiled loops now keeps that delay from the first sample.
        chain.run(np.arange(2.0), np.ones((2, 3)), np.ones((2, 3)), np.ones(2))
        chain.reset()
        epoch_ns = None
        for rows in self._stream:
            if len(rows.stamps):
                epoch_ns = int(rows.stamps[0]) if epoch_ns is None else epoch_ns
                yield (rows.stamps - epoch_ns) / 1e9, rows
        self._tell(f"{text}: {n}" for text, n in (self._stream.repairs + self._seen).items())

    def _note(self, t: Floats, status: Ints) -> None:
        for bit, text in WARNINGS.items():
            if len(flagged := np.flatnonzero(status & bit)):
                if not self._seen[text]:
                    self._tell([f"{text}: from {t[flagged[0]]:.1f} s"])
                self._seen[text] += len(flagged)
