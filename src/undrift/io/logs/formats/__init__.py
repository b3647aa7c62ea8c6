"""Log files of every kind, told apart by how they begin. Each one's library loads when needed."""

import re
from importlib import import_module
from pathlib import Path

from undrift.core.errors import UndriftError
from undrift.io.logs.formats import text
from undrift.io.logs.source import Request, Source
from undrift.io.tables.cells import Table

_BEGINNINGS = {
    "ros": rb"#ROSBAG|\x89MCAP|SQLite format",
    "ulog": rb"ULog\x01",
    "dataflash": rb"\xa3\x95|FMT,",
    "arrays.read_numpy": rb"\x93NUMPY|PK\x03\x04.{26}[^\0]{1,200}?\.npy",
    "workbook": rb"PK\x03\x04",
    "parquet": rb"PAR1",
    "arrays.read_hdf5": rb"\x89HDF|MATLAB 7\.3",
    "arrays.read_matlab": rb"MATLAB 5|[\0\x0a]\0{3}.{8}\0{4}[\2-\x40]\0{3}[A-Za-z]",  # or v4
    "json_records": rb'(\xef\xbb\xbf)?\s*(\[\s*)*(\{\s*"|\[\s*\[)',
}
_UNSUPPORTED = {
    rb"7z\xbc\xaf|Rar!|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|.{257}ustar": "an archive. Unpack it.",
    rb"\xd0\xcf\x11\xe0": "an old Office file, such as .xls. Save it as .xlsx or CSV.",
    rb"\x80[\x02-\x05]": "a pickle, which could run code when loaded. Save it as .npz or CSV.",
    rb"ARROW1|TDSm": "an Arrow or TDMS file. Save it as Parquet or CSV.",
    rb"H Product:Blackbox": "a Blackbox log. Turn it into CSV with blackbox_decode.",
    rb"\0\x05......[\xfd\xfe]|\0\x06......[\xfd\xfe]": "a MAVLink telemetry log. Use the "
    "vehicle's own .bin or .ulg log, which has the IMU at its full rate.",
    rb"%PDF|\x89PNG|\xff\xd8\xff|....ftyp": "a document, a picture or a video, not a log.",
    rb"(?i:\s*<(!doctype|html|\?xml))": "a web page or XML, not a log.",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the log itself with `git lfs pull`.",
}


def open_log(path: Path, request: Request) -> Source:
    """A folder is a ROS 2 bag."""
    start = b"#ROSBAG"
    if not path.is_dir():
        with path.open("rb") as file:
            start = file.read(512)
    for kind, beginning in _BEGINNINGS.items():
        if re.match(beginning, start, re.DOTALL):
            module, _, reader = kind.partition(".")
            return getattr(import_module(f"{__name__}.{module}"), reader or "read")(path, request)
    for beginning, what in _UNSUPPORTED.items():
        if re.match(beginning, start, re.DOTALL):
            raise UndriftError(f"it is {what}")
    return text.read(path, request)


def open_table(path: Path, fewest: int = 6) -> Table:
    """The table of a reference, an encoder or another aid, in any format that a log may have."""
    return open_log(path, Request(fewest=fewest)).tables[0]
