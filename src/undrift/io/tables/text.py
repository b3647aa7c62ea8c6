"""Delimited text under whatever header it has, gzipped or not."""

import gzip
import io
import zlib
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from undrift.core.errors import UndriftError
from undrift.core.progress import Progress, silent
from undrift.io.files import check_size
from undrift.io.tables.cells import HEAD_ROWS, LARGEST_LOG, SPLIT, Cells
from undrift.io.tables.layout import Layout, find_layout

_HEAD = 1 << 18  # bytes within which the data must begin
_CHUNK = 8 << 20
_JUDGED = 32 << 20


@dataclass
class TextTable:
    source: Path | bytes
    layout: Layout
    rows: int

    def __post_init__(self) -> None:
        self.header, self.width = self.layout.header, self.layout.width
        self.preamble = self.layout.preamble

    def head(self, rows: int = HEAD_ROWS) -> "TextTable":
        with _opened(self.source) as file:
            text = file.read(min(len(self.preamble) + 12 * self.width * rows + _HEAD // 4, _CHUNK))
            text += _read_line(file, self.layout.line_end)
        return replace(self, source=text, rows=0)

    def chunks(self, columns: Collection[int], progress: Progress = silent) -> Iterator[Cells]:
        """The next ones are parsed while this one is in use."""
        ahead, layout = deque[Future[Cells]](), self.layout
        with ThreadPoolExecutor(2) as pool:
            for text in whole_lines(self.source, progress, layout.start, layout.line_end):
                if not text.isspace():
                    ahead.append(pool.submit(parse_lines, text, layout, columns))
                if len(ahead) > 2:
                    yield ahead.popleft().result()
            yield from (cells.result() for cells in ahead)


def _read_chunk(file: io.BufferedIOBase, end: str) -> bytes:
    if not isinstance(file, io.BufferedReader):
        return file.read(_CHUNK) + _read_line(file, end)
    start = file.seek(_CHUNK, io.SEEK_CUR) - _CHUNK  # finding its end first spares a copy
    size = _CHUNK + len(_read_line(file, end))
    file.seek(start)
    return file.read(size)


def _read_line(file: io.BufferedIOBase, end: str) -> bytes:
    if end == "\n":
        line = file.readline(_HEAD)
    else:
        line = b""
        while len(line) < _HEAD and not line.endswith(b"\r") and (byte := file.read(1)):
            line += byte
    if len(line) == _HEAD:
        raise UndriftError(f"a line is longer than the limit of {_HEAD >> 10} KiB")
    return line


def _single_spaced(text: bytes) -> bytes:
    """With one space between fields, and none at a line's ends. A pattern takes 30 times longer."""
    chars = np.frombuffer(text.replace(b"\t", b" ").strip(b" "), np.uint8)
    space = ord(" ")  # line ends are lower
    for own, neighbour in np.s_[1:, :-1], np.s_[:-1, 1:]:
        surplus = np.zeros(len(chars), bool)
        surplus[own] = (chars[own] == space) & (chars[neighbour] <= space)
        chars = chars[~surplus] if surplus.any() else chars
    return chars.tobytes()


def parse_lines(text: bytes, layout: Layout, columns: Collection[int]) -> Cells:
    """Clean lines go straight to numbers, several times faster than through strings."""
    if layout.separator == " ":
        text = _single_spaced(text)
    with suppress(pl.exceptions.PolarsError):
        wanted = sorted({*columns, layout.last_filled})
        frame = _read(text, layout, layout.types, wanted)
        if not frame[str(layout.last_filled)].has_nulls():
            return Cells(layout.header, frame, np.ones(len(frame), dtype=bool))
    try:
        # A spare column catches lines that run together.
        frame = _read(text, layout, (pl.String(),) * (layout.width + 1), None)
    except pl.exceptions.PolarsError as error:
        raise UndriftError(f"not readable as a table: {str(error).splitlines()[0]}") from None

    filled = frame.select(pl.all().str.strip_chars().ne("").fill_null(False)).to_numpy()
    rows = np.flatnonzero(filled.any(axis=1))
    # A whole line reaches the last column that nearly all lines fill, and is not too long.
    whole = filled[rows, layout.last_filled] & ~filled[rows, layout.width]
    return Cells(layout.header, frame if len(rows) == len(frame) else frame[rows], whole)


def _read(
    text: bytes, layout: Layout, types: tuple[pl.DataType, ...], columns: list[int] | None
) -> pl.DataFrame:
    lines = pl.scan_csv(
        text,
        has_header=False,
        separator=layout.separator,
        eol_char=layout.line_end,
        schema={str(k): kind for k, kind in enumerate((*types, pl.String())[: layout.width + 1])},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        encoding="utf8" if columns else "utf8-lossy",
    )
    if columns is None:
        return lines.collect()
    frame = lines.select(map(str, [*columns, layout.width])).collect()
    if frame[str(layout.width)].null_count() < len(frame):
        raise pl.exceptions.ComputeError("lines run together")
    return frame


@contextmanager
def _opened(source: Path | bytes) -> Iterator[io.BufferedIOBase]:
    if isinstance(source, bytes):
        yield io.BytesIO(source)
        return
    try:
        with source.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UndriftError(f"damaged gzip file: {error}") from None


def _size(source: Path | bytes) -> int:
    return len(source) if isinstance(source, bytes) else source.stat().st_size


def read_head(source: Path | bytes) -> bytes:
    check_size(_size(source), LARGEST_LOG, SPLIT)
    with _opened(source) as file:
        return file.read(_HEAD)


def whole_lines(
    source: Path | bytes, progress: Progress, skip: int = 0, end: str = "\n"
) -> Iterator[bytes]:
    """A few megabytes at a time, after the first `skip` lines."""
    size, total = 0, _size(source)
    with _opened(source) as file:
        for _ in range(skip):
            _read_line(file, end)
        while text := _read_chunk(file, end):
            size, done = size + len(text), getattr(file, "fileobj", file).tell()
            # A gzip file does not state its size, but its first part shows the ratio.
            check_size(size * total // done if size > _JUDGED else size, LARGEST_LOG, SPLIT)
            progress("Reading", done, total)
            yield text


def open_text(source: Path | bytes, fewest: int = 6) -> TextTable:
    """The data begins at the first row with the `fewest` numbers."""
    head = read_head(source)
    layout = find_layout(head, fewest)
    return TextTable(
        source, layout, _size(source) * head.count(layout.line_end.encode()) // len(head)
    )
