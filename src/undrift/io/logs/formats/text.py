"""Text: a delimited table, lines that label their values, or a kind of line for each sensor."""

import csv
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from undrift.core.errors import UndriftError
from undrift.core.logs import Fixes
from undrift.io.logs.source import Request, Source, best_named, from_sensors
from undrift.io.tables.cells import first_cells
from undrift.io.tables.headers import element_names, sensor_of
from undrift.io.tables.labelled import find_template
from undrift.io.tables.text import TextTable, open_text, read_head, whole_lines

_UPTIME = "elapsedRealtimeNanos"


def read(path: Path, request: Request) -> Source:
    head = read_head(path)

    def rewritten(header: str, rewrite: Callable[[bytes], bytes], skip: int = 0) -> TextTable:
        end = "\n" if b"\n" in head else "\r"
        chunks = whole_lines(path, request.progress, skip, end)
        parts = (rewrite(chunk.replace(end.encode(), b"\n")) for chunk in chunks)
        return open_text(b"".join([header.encode(), b"\n", *parts]), min(request.fewest, 3))

    if template := find_template(head):
        table = rewritten("\t".join(template.header), template)
        preamble = head[:2000].decode(errors="replace")
        return Source([replace(table, layout=replace(table.layout, preamble=preamble))])

    # As Android's GnssLogger has it: a header for each tag, in a comment.
    lines = head.decode("utf-8-sig", errors="replace").splitlines()[:200]
    headers = {m[2]: m[1] for line in lines if (m := re.fullmatch(r"#\s*((\w+),.*)", line))}
    present = [tag for tag in headers if re.search(f"[\r\n]{tag},".encode(), head)]
    gnss = None
    if "Fix" in headers:
        with suppress(UndriftError):
            # Android's network and fused providers are no receiver.
            gnss = rewritten(headers["Fix"].replace("Fix", "tag", 1), _tagged("Fix,(?i:gps|gnss)"))
    if "gyro" in (tags := best_named(present)):
        tables = {s: rewritten(headers[tag], _tagged(tag)) for s, tag in tags.items()}
        return replace(from_sensors(tables), gnss=_fixes(gnss, tables["gyro"]) if gnss else None)
    if gnss:
        return Source([gnss])

    if header := _vector_header(lines):
        return Source([rewritten(header, lambda text: text.translate(None, b'[]()"'), 1)])
    return Source([open_text(path, request.fewest)])


def _fixes(table: TextTable, gyro: TextTable) -> Fixes | None:
    """On the gyro's clock. Early versions stamp a fix only with UTC, which its rows have too."""
    from undrift.io.aids.fixes import fixes_from
    from undrift.io.aids.named import read_named

    with suppress(UndriftError, ValueError):
        stamps, columns, _ = read_named(table, None, "gnss")
        if (names := gyro.header or ()) and _UPTIME not in (table.header or ()):
            both = [names.index("utcTimeMillis"), names.index(_UPTIME)]
            stamps = stamps + round(np.nanmedian(first_cells(gyro, both).numbers(both) @ [-1e6, 1]))
        return fixes_from(stamps, columns)
    return None


def _tagged(tag: str) -> Callable[[bytes], bytes]:
    line = re.compile(f"\n{tag},[^\n]*".encode())
    return lambda text: b"".join(line.findall(b"\n" + text))[1:] + b"\n"


def _vector_header(lines: list[str]) -> str | None:
    """A name for each number, if the gyro's column holds lists, as pandas writes them."""
    if len(lines) < 2 or not re.search(r',"[\[(]', "," + lines[1]):
        return None
    names, cells = (next(csv.reader([line[:100_000]]), []) for line in lines[:2])
    counts = {name: cell.count(",") + 1 for name, cell in zip(names, cells, strict=False)}
    if not any(n == 3 and sensor_of(name) == "gyro" for name, n in counts.items()):
        return None
    return ",".join(x for name, n in counts.items() for x in element_names(name, n))
