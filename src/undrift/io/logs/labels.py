"""Labelled segments from a log's label column."""

import numpy as np
import polars as pl

from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError
from undrift.core.recording.labels import LABELS, Meaning, Segment, meaning
from undrift.core.recording.logs import Inference

MOST_SEGMENTS = 10_000


class LabelCodes:
    """Numbers for the labels that mean something, so that they travel with a log's values."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._spellings: dict[Meaning, str] = {}
        self._unknown: str | None = None

    def __call__(self, labels: pl.Series) -> Floats:
        """Zero for no label."""
        for label in labels.drop_nulls().unique(maintain_order=True).head(MOST_SEGMENTS):
            if sense := meaning(label):
                self._spellings.setdefault(sense, label)
                self._codes[label] = list(self._spellings).index(sense) + 1
            elif label:
                self._unknown = self._unknown or label
        return labels.replace_strict(self._codes, default=0, return_dtype=pl.Float64).to_numpy()

    def segments(self, t: Floats, codes: Floats, notes: list[str]) -> tuple[Segment, ...]:
        if self._unknown:
            note = f"labels such as {self._unknown[:40]!r} are ignored. Those known are {LABELS}."
            notes.append(Inference(note))
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        if len(starts) > 2 * MOST_SEGMENTS:
            raise UndriftError(f"more than the limit of {MOST_SEGMENTS:,} labelled segments")
        times, labels = np.append(t[starts], 2 * t[-1] - t[-2]), ["", *self._spellings.values()]
        return tuple(
            Segment(start=start, stop=stop, label=labels[int(code)])
            for start, stop, code in zip(times, times[1:], codes[starts], strict=False)
            if code
        )
