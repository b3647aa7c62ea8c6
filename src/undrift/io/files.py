"""Files appear whole or not at all."""

import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from undrift.core.errors import about


@contextmanager
def orderly_exit() -> Iterator[None]:
    """Inside, a signal that would end the process at once raises SystemExit, so that cleanup runs.

    It is not set for the whole program, because Python's handlers wait for compiled code to return.
    """
    stops = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    main = threading.current_thread() is threading.main_thread()
    stops = [stop for stop in stops if main and signal.getsignal(stop) == signal.SIG_DFL]
    try:
        for stop in stops:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
        yield
    finally:
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path to write to, which takes the place of `path` if all goes well."""
    target = path.resolve()
    temporary = target.with_name(f".undrift-{secrets.token_hex(8)}.tmp")
    with orderly_exit(), about(path):
        try:
            temporary.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def atomic_new(path: Path) -> Iterator[Path]:
    """The same for a file or a folder that a library insists on creating itself."""
    target = path.resolve()
    with (
        orderly_exit(),
        about(path),
        TemporaryDirectory(".tmp", ".undrift-", target.parent) as room,
    ):
        yield (new := Path(room, target.name))
        if target.is_dir():
            target.replace(f"{new}.old")
        new.replace(target)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(content)
