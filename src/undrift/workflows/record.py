"""Record a live sensor, and follow what a by-hand calibration still lacks."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from undrift.calibrate.guidance.coverage import Coverage
from undrift.io.live.port import Port
from undrift.io.live.recorder import Recorder
from undrift.io.logs.options import ReadOptions


def record(
    port: Port, path: Path, options: ReadOptions, tell: Callable[[Iterable[str]], None]
) -> Iterator[tuple[int, Coverage]]:
    """A few times a second, the number of rows that are saved, and what they cover."""
    recorder, coverage = Recorder(port, path, options), Coverage()
    for t, samples in recorder:
        tell(recorder.notes)
        recorder.notes.clear()
        coverage.add(t, samples)
        yield recorder.rows, coverage
