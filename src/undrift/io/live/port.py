"""A live input: stdin, or a serial port."""

import errno
import io
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, cast

from undrift.core.errors import UndriftError

LONGEST_LINE = 1 << 20  # bytes
_POLL = 0.1  # s, after which a waiting thread looks whether to stop
_SNIFFED = 2000  # bytes, after which what is not text is refused
_PORT_NAME = r"(?i:(\\\\\.\\)?COM\d+)|/dev/(tty.|cu\.|serial|rfcomm|pts/).*"


def is_live(name: Path) -> bool:
    return str(name) == "-" or bool(re.fullmatch(_PORT_NAME, str(name))) or name.is_char_device()


def input_name(name: Path) -> str:
    return "stdin" if str(name) == "-" else str(name)


class Port(io.BufferedIOBase):
    """Whole lines from a serial port, until it is stopped or unplugged.

    A thread empties the port, whose own buffer would overflow while the reader is busy.
    """

    def __init__(self, device: Any, batched: bool) -> None:
        self.arrival = 0.0
        """The Unix time at which the last lines that were read came in."""
        self.unplugged = False
        self._device, self._batched, self._stopping = device, batched, False
        self._queue = SimpleQueue[tuple[float, bytes] | UndriftError | None]()
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    def _drain(self) -> None:
        rest = head = b""
        epoch = time.time() - time.monotonic()
        try:
            while not self._stopping:
                more = self._device.read(self._device.in_waiting or 1)
                if len(head) < _SNIFFED <= len(head := (head + more)[:_SNIFFED]):
                    _check_text(head[_SNIFFED // 2 :])  # a board may boot at another speed
                lines, end, rest = (rest + more).replace(b"\r", b"\n").rpartition(b"\n")
                rest = rest[-LONGEST_LINE:]
                if end:
                    self._queue.put((epoch + time.monotonic(), lines + end))
        except OSError:
            self.unplugged = True
        except UndriftError as error:
            self._queue.put(error)
        self._queue.put(None)  # a line that was cut off is left out

    def read1(self, size: int = -1) -> bytes:
        """All the lines that have come if it is `batched`, or else those that came together."""
        parts: list[bytes] = []
        while not parts or (self._batched and not self._queue.empty()):
            with suppress(Empty):
                if isinstance(item := self._queue.get(timeout=_POLL), UndriftError):
                    raise item
                if item is None:
                    self._queue.put(None)
                    break
                self.arrival = item[0]
                parts.append(item[1])
        return b"".join(parts)

    def stop(self) -> None:
        """What has come can still be read."""
        self._stopping = True

    def close(self) -> None:
        self.stop()
        self._thread.join()
        self._device.close()


def _check_text(sample: bytes) -> None:
    if (
        b"\n" not in sample.replace(b"\r", b"\n")
        or len(re.findall(rb"[^\s -~]", sample)) > len(sample) / 5
    ):
        raise UndriftError(
            "what it sends is not lines of text. Give --baud as the device has it. If the device "
            "has a binary protocol, set it to text, or log it with its own software."
        )


def _open_device(name: Path, baud: int) -> Any:
    import serial

    class Unflushed(serial.Serial):  # type: ignore[misc]
        def _reset_input_buffer(self) -> None:
            """Opening would discard what waits there, which can be the header."""

    try:
        return Unflushed(str(name), baud, timeout=_POLL, exclusive=True)
    except (OSError, ValueError, OverflowError) as error:
        from serial.tools.list_ports import comports

        ports = ", ".join(port.device for port in comports()) or "none"
        code = getattr(error, "errno", None)
        cause = os.strerror(code) if code else str(error)
        cure = {
            errno.ENOENT: f"The ports here are: {ports}.",
            errno.EACCES: "On Linux, join the group that owns it, usually dialout.",
        }.get(code or 0, "Close any serial monitor that has it open, and check --baud.")
        raise UndriftError(f"cannot be opened as a serial port ({cause}). {cure}") from None


@contextmanager
def open_port(
    name: Path, baud: int, tell: Callable[[Iterable[str]], None], batched: bool = True
) -> Iterator[Port]:
    """Ctrl-C, a request to terminate and unplugging each end it as the end of a file would."""
    with Port(_open_device(name, baud), batched) as port:
        main = threading.current_thread() is threading.main_thread()
        stops = (signal.SIGINT, signal.SIGTERM) if main else ()
        before = {stop: signal.signal(stop, lambda *_: port.stop()) for stop in stops}
        try:
            yield port
        finally:
            for stop, handler in before.items():
                signal.signal(stop, handler)
        if port.unplugged:
            tell(["the device was unplugged. All that it sent was read."])


@contextmanager
def open_input(
    name: Path, baud: int, tell: Callable[[Iterable[str]], None]
) -> Iterator[io.BufferedIOBase]:
    """Stdin for `-`, or else a port."""
    if str(name) == "-":
        yield cast(io.BufferedIOBase, sys.stdin.buffer)
    else:
        with open_port(name, baud, tell) as port:
            yield port
