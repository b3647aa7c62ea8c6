"""The sizes of file that are read, and how files are written: whole or not at all, or row by row
for a stream."""

import os
import secrets
import shutil
import signal
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from undrift.core.errors import UndriftError, about

STOPS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
    if hasattr(signal, name)
]
_TICK, _PERIOD = 100, 10**8  # ns: NTFS's resolution, and the most that a signature moves a time


def check_size(size: int, limit: int, cure: str = "") -> None:
    """In bytes, unpacked."""
    if size > limit:
        power = (limit.bit_length() - 1) // 10
        unit = ("bytes", "KiB", "MiB", "GiB")[power]
        raise UndriftError(f"larger than the limit of {limit >> 10 * power} {unit}. {cure}".strip())


@contextmanager
def handling(stops: Iterable[int], handler: Callable[[int], None]) -> Iterator[None]:
    """Only for a while, because Python's handlers wait for compiled code to return."""
    main = threading.current_thread() is threading.main_thread()
    before = {stop: signal.getsignal(stop) for stop in stops if main}
    try:
        for stop in before:
            signal.signal(stop, lambda number, _: handler(number))
        yield
    finally:
        for stop, earlier in before.items():
            signal.signal(stop, earlier)


def exit_for(stop: int) -> None:
    raise SystemExit(128 + stop)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Gives the file behind any link. A signal raises SystemExit inside, so that cleanup runs."""
    fatal = [stop for stop in STOPS if signal.getsignal(stop) == signal.SIG_DFL]
    with handling(fatal, exit_for), about(path):
        yield path.resolve()


def _beside(target: Path) -> Path:
    """A temporary name. It is chosen before the file is made, so that no signal can lose it."""
    return target.with_name(f".undrift-{secrets.token_hex(8)}.tmp")


def _signature(kind: str, size: int) -> int:
    return zlib.crc32(f"{kind} {size}".encode()) % (_PERIOD // _TICK) * _TICK


def _sign(path: Path, kind: str) -> None:
    """A table has no room to say who wrote it, so the last digits of its modification time do.
    Editing or copying it erases them."""
    with suppress(OSError):  # an unsigned file is only never overwritten
        stat = path.stat()
        early = (stat.st_mtime_ns - _signature(kind, stat.st_size)) % _PERIOD
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns - early))


def is_signed(path: Path, kind: str) -> bool:
    """Whether undrift wrote it as this kind of output, and nothing has changed it since."""
    stat = path.stat()
    return stat.st_mtime_ns % _PERIOD == _signature(kind, stat.st_size)


@contextmanager
def atomic(path: Path, kind: str | None = None) -> Iterator[Path]:
    """A temporary path to write to, which takes the place of `path` if all goes well."""
    with _replacing(path) as target:
        temporary = _beside(target)
        try:
            temporary.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
            yield temporary
            if kind:
                _sign(temporary, kind)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def atomic_new(path: Path) -> Iterator[Path]:
    """The same for a file or a folder that a library insists on creating itself."""
    with _replacing(path) as target:
        room = _beside(target)
        new, old = room / "new", room / "old"
        try:
            room.mkdir()
            yield new
            if target.is_dir():
                target.replace(old)
            new.replace(target)
        finally:
            if old.exists() and not target.exists():
                old.replace(target)
            shutil.rmtree(room, ignore_errors=True)


def write_bytes(path: Path, content: bytes, kind: str | None = None) -> None:
    with atomic(path, kind) as temporary:
        temporary.write_bytes(content)


def write_all(file: BinaryIO, text: str) -> None:
    """An unbuffered file, as stdout may be, takes only part of it when a signal comes."""
    rest = memoryview(text.encode())
    while rest:
        rest = rest[file.write(rest) :]
    file.flush()


@contextmanager
def growing(path: Path, kind: str) -> Iterator[Callable[[str], None]]:
    """Gives a function that adds lines to a file, which keeps them whatever happens next.
    An earlier file stays until the first lines come."""
    file = None

    def append(lines: str) -> None:
        nonlocal file
        with about(path):
            file = file or path.open("wb", buffering=0)
            whole = file.tell()
            try:
                write_all(file, lines)
            except OSError:
                # A full disk would leave half a line.
                file.truncate(whole + lines.encode().rfind(b"\n", 0, file.tell() - whole) + 1)
                raise

    try:
        yield append
    finally:
        if file:
            file.close()
            _sign(path, kind)
