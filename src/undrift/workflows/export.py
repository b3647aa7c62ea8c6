"""Write a calibration for another tool."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from undrift.core.errors import UndriftError
from undrift.core.model.calibration import Calibration
from undrift.core.model.noise import NoiseAnalysis
from undrift.core.recording.recording import Recording
from undrift.export.result import Export, ExportOptions
from undrift.export.vio import ros_topic
from undrift.io.destination import write_folder
from undrift.io.files import write_bytes

_MODULES = {
    **dict.fromkeys(["c", "blob"], "firmware"),
    "onnx": "graph",
    **dict.fromkeys(["kalibr", "openvins", "vins", "orbslam3"], "vio"),
    **dict.fromkeys(["px4", "ardupilot"], "autopilots"),
}


def write_export(
    calibration: Calibration | None, to: str, path: str | os.PathLike[str], **options: Any
) -> list[str]:
    """Returns what the format loses, and what is left to do. The options are `ExportOptions`.

    Kalibr and the VIOs need no calibration if they are given `noise`. With none, `c` is the
    general library.
    """
    if (to := to.lower()) not in _MODULES:
        raise UndriftError(f"--to {to} is not one of {', '.join(_MODULES)}")
    settings = ExportOptions.of(**options)
    if calibration is None and _MODULES[to] != "vio" and (to != "c" or settings.noise):
        only = ", and not only a noise model" if settings.noise else " from `undrift fit`"
        raise UndriftError(f"--to {to} needs a calibration{only}")
    if settings.precision != "float32" and to != "c":
        raise UndriftError("--precision is for --to c")
    if settings.prefix != "undrift" and to != "c":
        raise UndriftError("--prefix is for --to c")
    made: Export = getattr(import_module(f"undrift.export.{_MODULES[to]}"), to)(
        calibration, settings
    )
    if isinstance(made.content, bytes):
        write_bytes(Path(path), made.content, f"{to}_export")
    else:
        write_folder(Path(path), "export", made.content)
    if (
        calibration
        and _MODULES[to] != "firmware"
        and (options_given := calibration.axes.as_options)
    ):
        return [*made.notes, f"It is for samples in the axes of {options_given}, not as logged."]
    return made.notes


def write_kalibr(analysis: NoiseAnalysis, recording: Recording, path: Path) -> list[str]:
    """The noise that was measured on this recording, after correction if that was."""
    noise, topic = (analysis.corrected or analysis).noise, ros_topic([recording.format])
    rate = float(f"{1 / recording.imu.step:.4g}")
    return write_export(None, "kalibr", path, noise=noise, rate=rate, topic=topic)
