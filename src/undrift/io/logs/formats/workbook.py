"""A spreadsheet's workbook. A sheet is laid out as people lay out text, and is read as that."""

import zipfile
from pathlib import Path

import fastexcel
import polars as pl

from undrift.core.errors import UndriftError
from undrift.io.files import check_size
from undrift.io.logs.source import Request, Source, parsing
from undrift.io.tables.text import open_text

LARGEST = 512 << 20


def _cells(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """As text. The library's own text has only nine decimals, so numbers are read again."""
    text = book.load_sheet(name, header_row=None, dtypes="string").to_polars()
    numbers = book.load_sheet(name, header_row=None, dtypes="float").to_polars()
    return text.with_columns(
        pl.when(numbers[k] % 1 != 0, text[k].cast(pl.Float64, strict=False).is_not_null())
        .then(numbers[k].cast(pl.String))
        .otherwise(text[k])
        .alias(k)
        for k in text.columns
    )


def read(path: Path, request: Request) -> Source:
    sheets, notes, refusals = {}, list[str](), list[str]()
    with parsing("workbook or zip archive"):
        with zipfile.ZipFile(path) as archive:
            if not any(name.startswith(("xl/", "content.xml")) for name in archive.namelist()):
                raise UndriftError("it is a zip archive. Unpack it, and give the folder or a log.")
            check_size(sum(part.file_size for part in archive.infolist()), LARGEST)
        book = fastexcel.read_excel(path.read_bytes())
        for name in book.sheet_names:
            try:
                cells = _cells(book, name)
                text = cells.write_csv(include_header=False, separator="\t") if cells.width else ""
                sheets[name] = open_text(text.encode(), request.fewest)
            except UndriftError as error:
                refusals.append(f"sheet {name!r}: {error}")
    if refusals and not sheets:
        raise UndriftError(refusals[0])
    name = request.imu(sheets, False, notes)
    return Source([sheets[name]], topic=name, notes=notes)
