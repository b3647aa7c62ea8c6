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
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, Queue
from typing import Any

from undrift.core.errors import UndriftError
from undrift.io.files import STOPS, exit_for, handling

LONGEST_LINE = 1 << 20  # bytes
_POLL = 0.2  # s, after which a waiting thread looks whether to stop
_IMPATIENT = 1.0  # s after a first signal, from which another ends the process
_SNIFFED = 2000  # bytes, after which what is not text is refused
_PORT_NAME = r"(?i:(\\\\\.\\)?COM\d+[:\\]?)|/dev/(tty.|cu\.|serial|rfcomm|pts/).*"
"""On Windows, `Path` ends a device's name with a backslash."""


def is_live(name: Path) -> bool:
    return str(name) == "-" or bool(re.fullmatch(_PORT_NAME, str(name))) or name.is_char_device()


def input_name(name: Path) -> str:
    return "stdin" if str(name) == "-" else str(name)


class Port(io.BufferedIOBase):
    """Whole lines from a serial `device` or else stdin, until that ends or this is stopped.

    A thread reads them, because a port's buffer overflows while the reader is busy, and a read
    from a pipe cannot be interrupted on every system.
    """

    def __init__(self, device: Any, batched: bool) -> None:
        self.arrival = 0.0
        """The Unix time at which the last lines that were read came in."""
        self.unplugged = False
        self._device, self._batched, self._stopped = device, batched, 0.0
        self._rest, self._ended = b"", False
        # A pipe's writer can wait, and a device cannot.
        self._queue = Queue[tuple[float, bytes] | UndriftError | None](0 if device else 2)
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    def _pieces(self) -> Iterator[bytes]:
        if self._device is None:
            stdin: Any = sys.stdin.buffer  # whose lock a waiting thread must not hold at exit
            read = stdin.raw.read if isinstance(stdin, io.BufferedReader) else stdin.read1
            yield from iter(lambda: read(LONGEST_LINE) or b"", b"")
        head = b""
        while self._device:
            more = self._device.read(self._device.in_waiting or 1)
            if len(head) < _SNIFFED <= len(head := (head + more)[:_SNIFFED]):
                _check_text(head[_SNIFFED // 2 :])  # a board may boot at another speed
            yield more

    def _drain(self) -> None:
        epoch, last = time.time() - time.monotonic(), False
        try:
            for more in self._pieces():
                lines, end, self._rest = (self._rest + more).replace(b"\r", b"\n").rpartition(b"\n")
                if len(self._rest) > LONGEST_LINE:
                    raise UndriftError("a line is longer than the limit of 1 MiB")
                if end:
                    self._queue.put((epoch + time.monotonic(), lines + end))
                if last:
                    break
                last = bool(self._stopped)  # one more read takes what was waiting
        except OSError:
            self.unplugged = True
        except UndriftError as error:
            self._queue.put(error)
        self._queue.put(None)

    def read1(self, size: int = -1) -> bytes:
        """All the lines that have come if it is `batched`, or else those that came together."""
        parts: list[bytes] = []
        while not self._ended and (not parts or (self._batched and not self._queue.empty())):
            try:
                item = self._queue.get(timeout=_POLL)
            except Empty:
                self._ended = 0 < self._stopped < time.monotonic() - _POLL
                continue
            if isinstance(item, UndriftError):
                raise item
            self._ended = item is None
            if item:
                self.arrival = item[0]
                parts.append(item[1])
            elif self._rest and not (self._device or self._stopped or self.unplugged):
                parts.append(self._rest + b"\n")  # otherwise that line was cut off
        return b"".join(parts)

    def stop(self, by: int = 0) -> None:
        """What has come can still be read, unless it is stopped `by` a second signal."""
        if by and 0 < self._stopped < time.monotonic() - _IMPATIENT:
            exit_for(by)
        self._stopped = self._stopped or time.monotonic()

    def close(self) -> None:
        self.stop()
        if self._device:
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
        return Unflushed(str(name).rstrip(":\\"), baud, timeout=_POLL, exclusive=True)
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
def open_input(
    name: Path, baud: int, tell: Callable[[Iterable[str]], None], batched: bool = True
) -> Iterator[Port]:
    """Stdin for `-`, or else a port. A signal or unplugging ends it as the end of a file would."""
    device = None if str(name) == "-" else _open_device(name, baud)
    # Under nohup, a hangup stays ignored.
    stops = [s for s in STOPS if s == signal.SIGINT or signal.getsignal(s) != signal.SIG_IGN]
    with Port(device, batched and device is not None) as port, handling(stops, port.stop):
        yield port
        if port.unplugged:
            tell(["the device was unplugged. All that it sent was read."])
