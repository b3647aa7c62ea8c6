"""Log files of every kind, told apart by how they begin. Each one's library loads when needed."""

from importlib import import_module
from pathlib import Path

from undrift.io.logs.source import Request, Source
from undrift.io.tables.cells import Table
from undrift.io.tables.text import open_text

_BEGINNINGS = {
    b"#ROSBAG": "ros",
    b"\x89MCAP": "ros",
    b"SQLite format": "ros",
    b"ULog\x01": "ulog",
    b"\xa3\x95": "dataflash",
    b"FMT,": "dataflash",
    b"PK\x03\x04": "workbook",
    b"PAR1": "parquet",
}


def open_log(path: Path, request: Request, fewest: int = 6) -> Source:
    """A folder is a ROS 2 bag. A table's rows have at least the `fewest` numbers."""
    kind: str | None = "ros"
    if not path.is_dir():
        with path.open("rb") as file:
            start = file.read(16)
        kind = next((kind for magic, kind in _BEGINNINGS.items() if start.startswith(magic)), None)
    if kind is None:
        return Source([open_text(path, fewest)])
    return import_module(f"{__name__}.{kind}").read(path, request)


def open_table(path: Path, fewest: int = 6) -> Table:
    """The table of a reference, an encoder or another aid, in any format that a log may have."""
    return open_log(path, Request(), fewest).tables[0]
