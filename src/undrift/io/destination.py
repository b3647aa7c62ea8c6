"""Where output may go: never over an input, and never among another program's files."""

import os
from collections.abc import Iterable
from pathlib import Path

from undrift.core.errors import UndriftError, about
from undrift.io.files import atomic


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, outputs that cannot or must not be written."""
    paths = [path for path in outputs if path is not None]
    existing = [path for path in inputs if path.exists()]
    if len({path.resolve() for path in paths}) < len(paths):
        raise UndriftError(f"{paths[-1]}: named for two outputs")
    for path in paths:
        if path.exists() and not path.is_file():
            raise UndriftError(f"{path}: is not a regular file. Name a file to write.")
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise UndriftError(f"{path}: its folder does not exist, or cannot be written to")
        if path.exists() and any(path.samefile(source) for source in existing):
            raise UndriftError(f"{path}: is an input, and will not be overwritten")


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


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def write_folder(folder: Path, owner: str, files: dict[str, str]) -> None:
    claim_folder(folder, owner)
    for name, text in files.items():
        write_bytes(folder / name, text.encode())
