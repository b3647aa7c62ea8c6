"""Parquet."""

from pathlib import Path

import polars as pl

from undrift.core.errors import UndriftError
from undrift.io.logs.source import Request, Source, parsing
from undrift.io.tables.cells import flattened

MOST_CELLS = 500_000_000


def read(path: Path, request: Request) -> Source:
    with parsing("Parquet file"), path.open("rb") as file:
        frame = pl.scan_parquet(file)
        if frame.select(pl.len()).collect().item() * len(frame.collect_schema()) > MOST_CELLS:
            raise UndriftError(f"more than the limit of {MOST_CELLS:,} cells. Split the log.")
        return Source([flattened(frame.collect())])
