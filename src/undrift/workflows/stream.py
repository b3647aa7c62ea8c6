"""Correct a log as it arrives."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from undrift.chain.corrector import Corrector
from undrift.core.arrays import Ints
from undrift.core.model.calibration import Calibration
from undrift.io.logs.options import ReadOptions
from undrift.io.logs.stream import Rows, Stream
from undrift.workflows.apply import WARNINGS


def apply_to_stream(
    calibration: Calibration,
    corrector: Corrector,
    file: io.BufferedIOBase,
    options: ReadOptions,
    tell: Callable[[Iterable[str]], None],
) -> Iterator[tuple[Rows, Ints]]:
    """Corrected rows with their status. It tells of each kind of fault when that first comes."""
    # Loading the compiled loops now keeps that delay from the first sample.
    corrector.run(np.arange(2.0), np.ones((2, 3)), np.ones((2, 3)), np.ones(2))
    corrector.reset()
    stream = Stream(file, options, calibration.formats, calibration.rate_hz)
    epoch_ns, seen = None, Counter[str]()
    for rows in stream:
        if not len(rows.stamps):
            continue
        epoch_ns = int(rows.stamps[0]) if epoch_ns is None else epoch_ns
        t = (rows.stamps - epoch_ns) / 1e9
        samples, status = corrector.run(t, rows.samples[:, :3], rows.samples[:, 3:], rows.temp)
        for bit, text in WARNINGS.items():
            if len(flagged := np.flatnonzero(status & bit)):
                tell([f"{text}: from {t[flagged[0]]:.1f} s"] * (not seen[text]))
                seen[text] += len(flagged)
        yield Rows(rows.stamps, samples, rows.temp), status
    tell(f"{text}: {count}" for text, count in (stream.repairs + seen).items())
