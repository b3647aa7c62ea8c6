"""A production line's files: its units' folders, its limits, and its results."""

import hashlib
import os
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import polars as pl

from undrift.core.errors import UndriftError, about
from undrift.core.model.calibration import Calibration
from undrift.io.calibration_file import load_calibration, save_calibration
from undrift.io.files import write_bytes
from undrift.io.manifest import input_files, is_recording
from undrift.io.output import write_table
from undrift.io.settings.documents import read_toml
from undrift.io.settings.quantities import to_si
from undrift.metrics.line import Limits, Line

_LOGS = ".csv .tsv .txt .log .dat .gz .xlsx .parquet .bag .mcap .db3 .ulg .bin"
_CONTAINERS = ".mat .h5 .hdf5 .npy .npz .json .jsonl .ndjson"
"""These can hold anything, so they are taken for a unit's logs only if it has no others."""
_TRIAD = {"bias": "{}", "scale": "1", "non-orthogonality": "rad", "mounting": "rad"}
_TRIAD |= {"thermal slope": "{}/C", "noise": "{}/sqrt(Hz)", "error": "{}"}
_UNITS = {
    f"{triad} {name}": unit.format(signal)
    for triad, signal in (("gyro", "rad/s"), ("accel", "m/s2"))
    for name, unit in _TRIAD.items()
} | {f"gyro g-sensitivity to {axis}": "rad/s/(m/s2)" for axis in "xyz"}


def _entries(folder: Path) -> list[Path]:
    with about(folder):
        return sorted(p for p in folder.iterdir() if not p.name.startswith((".", "~$", "__MACOSX")))


def unit_folders(folder: Path, output: Path) -> list[Path]:
    units = [p for p in _entries(folder) if p.is_dir() and p.resolve() != output.resolve()]
    if not units:
        raise UndriftError(f"{folder}: it must hold a subfolder for each unit")
    return units


def unit_recordings(folder: Path) -> list[Path]:
    """The folder itself, if it is one; or else each log and each folder in it."""
    if is_recording(folder):
        return [folder]
    for endings in (_LOGS.split(), _CONTAINERS.split()):
        if found := [p for p in _entries(folder) if p.is_dir() or p.suffix.lower() in endings]:
            return found
    raise UndriftError("it holds no recording")


def load_limits(path: str | os.PathLike[str]) -> Limits:
    """Each key is a parameter, with or without its axis. Each value is a size either way, or the
    least and the most."""
    spelt = {name.replace("-", " "): name for name in _UNITS}
    limits: Limits = {}
    with about(path):
        # The shorter keys first, so that one axis's limit overrules its group's.
        for key, value in sorted(read_toml(Path(path)).items(), key=lambda item: len(item[0])):
            words = " ".join(key.replace("_", " ").split())
            stem, _, axis = words.rpartition(" ")
            if words in spelt:
                group, axes = spelt[words], [""] if words.endswith("error") else list("xyz")
            elif stem in spelt and axis in ("x", "y", "z") and not stem.endswith("error"):
                group, axes = spelt[stem], [axis]
            else:
                raise UndriftError(f"unknown key {key!r}. The keys are: {', '.join(_UNITS)}.")
            with about(key):
                limits |= {f"{group} {a}".strip(): _range(value, _UNITS[group]) for a in axes}
        if not limits:
            raise UndriftError("it holds no limits")
    return limits


def _range(value: object, unit: str) -> tuple[float, float]:
    try:
        ends = to_si(value, unit)
        low, high = map(float, ends if isinstance(value, list) else (-ends, ends))
    except (TypeError, ValueError) as error:
        raise UndriftError(f"must be a size, or the least and the most: {error}") from None
    if not low < high:
        raise UndriftError("the least must be below the most")
    return low, high


def _as_text(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    text = os.fsencode(text).decode(errors="replace")
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_summary(folder: Path, line: Line) -> None:
    columns: dict[str, list[object]] = {
        "unit": [_as_text(unit.name) for unit in line.units],
        "verdict": [unit.verdict for unit in line.units],
        "reasons": [_as_text("; ".join(unit.reasons)) or None for unit in line.units],
        "outlying": ["; ".join(unit.outlying) or None for unit in line.units],
    }
    for s in line.spreads:
        found = (unit.parameters.get(s.parameter) for unit in line.units)
        columns[f"{s.parameter} [{s.unit}]"] = [e and e.value for e in found]
    write_table(folder / "summary.csv", pl.DataFrame(columns))
    spreads = pl.DataFrame([asdict(s) for s in line.spreads], infer_schema_length=None)
    write_table(folder / "spread.csv", spreads)


def unit_stamp(folder: Path, settings: object) -> bytes:
    """It changes with the unit's files, the settings and the release."""
    files = {f for path in unit_recordings(folder) for f in input_files(path)}
    seen = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file()]
    text = ascii([sorted(seen), settings, version("undrift")])
    return hashlib.sha256(text.encode()).hexdigest().encode()


def _unit_files(output: Path, name: str) -> tuple[Path, Path]:
    return output / f"{name}.json", output / f".{name}.stamp"


def load_unit(output: Path, name: str, stamp: bytes) -> Calibration | None:
    """An earlier run's calibration, if it is sound and was made under this stamp."""
    calibration_file, stamp_file = _unit_files(output, name)
    with suppress(OSError, UndriftError):
        if stamp_file.read_bytes() == stamp:
            return load_calibration(calibration_file)
    return None


def save_unit(output: Path, name: str, stamp: bytes, calibration: Calibration) -> None:
    calibration_file, stamp_file = _unit_files(output, name)
    stamp_file.unlink(missing_ok=True)
    save_calibration(calibration, calibration_file)
    write_bytes(stamp_file, stamp)


def save_blob(output: Path, name: str, blob: bytes) -> None:
    write_bytes(output / f"{name}.bin", blob)


def retire_unit(output: Path, name: str) -> None:
    """An earlier calibration must not pass for that of files which cannot be fitted."""
    for file in (f"{name}.json", f"{name}.bin"):
        with suppress(FileNotFoundError):
            (output / file).replace(output / f"{file}.old")
