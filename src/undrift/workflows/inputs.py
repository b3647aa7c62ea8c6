"""Whatever a user has, as recordings."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from undrift.core.errors import UndriftError
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import Calibration
from undrift.core.recording.recording import Recording

Input: TypeAlias = Recording | ImuLog | str | os.PathLike[str] | Any
"""A recording, a log, a path, or a table: a pandas or Polars frame, a dict or an array."""


def as_recording(
    given: Input,
    calibration: Calibration | None = None,
    options: Mapping[str, Any] | None = None,
    reference: bool = True,
) -> Recording:
    """A path or a table is read with these reading options, and in the calibration's units."""
    if isinstance(given, Calibration):
        raise UndriftError(
            "a calibration was given as the recording. Swap the two, or name them: "
            "recording=..., calibration=..."
        )
    if not isinstance(calibration, Calibration | None):
        raise UndriftError(
            f"the calibration is a {type(calibration).__name__}. It must come from `fit` or "
            "`load_calibration`."
        )
    if isinstance(given, Recording | ImuLog) and not options:
        return Recording("the log", given) if isinstance(given, ImuLog) else given
    from undrift.io.logs.options import ReadOptions  # Polars is slow to import
    from undrift.io.recording import read_recording, read_table

    stated, known = ReadOptions.of(**options or {}), calibration.formats if calibration else ()
    if isinstance(given, Recording | ImuLog):
        raise UndriftError(
            f"{', '.join(options or ())}: a reading option is for a path or a table, and this "
            "has been read already"
        )
    if isinstance(given, str | os.PathLike):
        return read_recording(given, stated, known=known, reference=reference)
    return read_table(given, stated, known=known).as_in(known)


def as_recordings(
    given: Input | Sequence[Input],
    calibration: Calibration | None = None,
    options: Mapping[str, Any] | None = None,
) -> list[Recording]:
    """One, or a list. Paths are read together, so that the units which one shows serve all."""
    items: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if items and calibration is None and all(isinstance(x, str | os.PathLike) for x in items):
        from undrift.io.logs.options import ReadOptions
        from undrift.io.recording import read_recordings

        return read_recordings(items, ReadOptions.of(**options or {}))
    found = [as_recording(x, calibration, options) for x in items]
    unnamed = [not isinstance(x, Recording | str | os.PathLike) and len(items) > 1 for x in items]
    return [
        replace(r, name=f"{r.name} {n}") if numbered else r
        for n, (r, numbered) in enumerate(zip(found, unnamed, strict=True), 1)
    ]


def as_table(gyro: Any, accel: Any, options: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """(n, 3) arrays as a table, with its reading options. They are in SI unless those differ."""
    triads = [np.asarray(x, dtype=float) for x in (gyro, accel)]
    if triads[0].shape != triads[1].shape or triads[0].shape[1:] != (3,):
        raise UndriftError("gyro and accel must both have the shape (n, 3)")
    if "rate" not in options:
        raise UndriftError("arrays need their sample rate: give rate= in Hz")
    stated = {"columns": "gx,gy,gz,ax,ay,az", "gyro_unit": "rad/s", "accel_unit": "m/s2"}
    return np.hstack(triads), stated | dict(options)
