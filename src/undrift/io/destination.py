"""Where output may go: never over an input, nor over anything but an earlier such output."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from undrift.core.errors import UndriftError, about
from undrift.io.files import is_signed, write_bytes

BAGS = ".bag", ".mcap", ".db3"
_HEAD_BYTES = 2048

_BEGINNINGS = {
    "calibration": rb'\s*\{\s*"format":\s*"undrift calibration"',
    "checkpoint": rb"",  # its name is derived from the calibration's
    "report": rb"<!doctype html>.*<title>undrift report</title>",
    "corrected_log": rb"#timestamp[^\n]*corrected by undrift",
    "trajectory": rb'<\?xml[^>]*>\n<(gpx creator="undrift"|kml[^>]*><Document><name>undrift<)',
    "blob_export": rb"UDRC",
    "onnx_export": rb"\x08.\x12\x07undrift",
    "settings_export": rb"(%YAML:1.0\n---\n)?# Written by undrift",
}
"""How the files begin that name undrift as their writer. The others are signed."""


def check_outputs(inputs: Iterable[Path], **outputs: Path | None) -> None:
    """Refuse, before any work is done, outputs that cannot or must not be written.

    Each keyword is a kind of file. One that exists is replaced only if it is empty, or is an
    earlier output of that kind: a shell's `-o *.csv` must not cost a log.
    """
    paths = {kind: path for kind, path in outputs.items() if path is not None}
    check_writable(list(paths.values()), inputs, folders="corrected_bag" in paths)
    for kind, path in paths.items():
        check_replaceable(path, kind)


def check_replaceable(path: Path, kind: str) -> None:
    with about(path):
        if path.exists() and not _is_empty(path) and not _is_kind(path, kind):
            raise UndriftError(
                "exists, and nothing shows it to be an earlier output of this command, so it will "
                "not be overwritten. Name another output, or delete it first."
            )


def _is_empty(path: Path) -> bool:
    return not (any(path.iterdir()) if path.is_dir() else path.stat().st_size)


def _is_kind(path: Path, kind: str) -> bool:
    if kind == "corrected_bag" or (kind == "trajectory" and path.suffix.lower() in BAGS):
        from undrift.io.bag import is_own_bag

        return is_own_bag(path, kind)
    with path.open("rb") as file:
        named = kind in _BEGINNINGS and re.match(_BEGINNINGS[kind], file.read(_HEAD_BYTES), re.S)
    return bool(named) or is_signed(path, kind)


def check_writable(paths: list[Path], inputs: Iterable[Path], folders: bool = False) -> None:
    existing = [path for path in inputs if path.exists()]
    if len({path.resolve() for path in paths}) < len(paths):
        raise UndriftError(f"{paths[-1]}: named for two outputs")
    for path in paths:
        with about(path):
            if path.exists() and not (path.is_file() or (folders and path.is_dir())):
                raise UndriftError("is not a regular file. Name a file to write.")
            if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
                raise UndriftError("its folder does not exist, or cannot be written to")
            if path.exists() and any(path.samefile(source) for source in existing):
                raise UndriftError("is an input, and will not be overwritten")


def check_folder(folder: Path, owner: str) -> None:
    """One that holds files must be from an earlier run of this command."""
    with about(folder):
        if folder.exists() and any(folder.iterdir()) and not _marker(folder, owner).exists():
            raise UndriftError("holds other files. Give -o a new or empty folder.")


def claim_folder(folder: Path, owner: str) -> None:
    """Check an output folder, and make it."""
    if not _marker(folder, owner).exists():
        check_folder(folder, owner)
        with about(folder):
            folder.mkdir(parents=True, exist_ok=True)
            _marker(folder, owner).touch()


def _marker(folder: Path, owner: str) -> Path:
    return folder / f".undrift-{owner}"


def write_folder(folder: Path, owner: str, files: dict[str, str]) -> None:
    claim_folder(folder, owner)
    for name, text in files.items():
        with about(folder):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_bytes(folder / name, text.encode())
