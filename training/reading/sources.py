"""Each kind of file, and a dataframe, as sheets of raw batches."""

import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import fastexcel
import polars as pl
import rich.console
import rich.markup
import rich.progress

from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.reading.delimited import delimited_sheet, text_blocks
from liftwatch.training.reading.layout import HEAD_ROWS, find_layout, header_row, is_value
from liftwatch.training.reading.options import ReadOptions
from liftwatch.training.reading.sheet import ROW, Log, Sheet, listed

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_JSON = {".jsonl", ".ndjson", ".json"}
_PARQUET = {".parquet", ".pq"}
_TABLES = {".csv", ".tsv", ".wav", *_WORKBOOKS, *_JSON, *_PARQUET}
BATCH_ROWS = 500_000
_PROGRESS_BYTES = 32 * 2**20  # Smaller files are read before a bar could be.


def files_in(path: Path, notes: list[str]) -> list[Path]:
    """A file, or the tables under a folder. Hidden files and Excel's lock files are none."""
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder; check the path")
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
    ]
    tables = [file for file in files if file.suffix.lower() in _TABLES]
    tables = tables or [file for file in files if file.suffix.lower() == ".txt"]
    if not tables:
        raise InputError(f"{path}: the folder holds no CSV, TSV, Excel, Parquet or JSON Lines file")
    if others := sorted(file.name for file in set(files) - set(tables)):
        notes.append(f"{path}: files that are not tables are left out: {listed(others)}.")
    return tables


@contextlib.contextmanager
def open_sheets(source: Any, options: ReadOptions) -> Iterator[list[Sheet]]:
    """Batches are read on demand, so a library's failure can come from the caller's block."""
    if not isinstance(source, Path):
        yield [_typed_sheet(_from_frame(source).lazy(), Log("the table"), "well")]
        return
    log, suffix = Log(str(source)), source.suffix.lower()
    try:
        with _open(source) as stream:
            if suffix in _PARQUET:
                yield [_typed_sheet(pl.scan_parquet(source, glob=False), log, source.stem)]
            elif suffix in _WORKBOOKS:
                yield _workbook_sheets(source, options.sheet, log)
            elif suffix in _JSON:
                yield [_json_sheet(stream, options.encoding, log, source.stem)]
            else:
                blocks = text_blocks(stream, options.encoding, log)
                yield [delimited_sheet(blocks, log, source.stem)]
    except OSError as error:
        raise log.error(f"{error.strerror or error}; check the file") from None
    except (pl.exceptions.ComputeError, fastexcel.FastExcelError) as error:
        cause = str(error).splitlines()[0]
        raise log.error(f"it cannot be read as {suffix} ({cause}); export it again") from None


def _open(path: Path) -> contextlib.AbstractContextManager[IO[bytes]]:
    if path.stat().st_size < _PROGRESS_BYTES or not sys.stderr.isatty():
        return path.open("rb")
    return rich.progress.open(
        path,
        "rb",
        description=f"Reading {rich.markup.escape(path.name)}",
        console=rich.console.Console(stderr=True),
        transient=True,
    )


def _from_frame(source: Any) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source
    if not hasattr(source, "reset_index"):
        raise InputError(f"a {type(source).__name__} is not a table; give a path or a dataframe")
    if any(source.index.names) or source.index.dtype.kind == "M":
        source = source.reset_index(names=[name or "timestamp" for name in source.index.names])
    # pandas holds 1.5 and "Bad Input" in one column, which Arrow cannot.
    mixed = [
        name
        for name, cells in source.items()
        if cells.dtype.kind == "O" and any(isinstance(cell, str) for cell in cells)
    ]
    return pl.DataFrame(source.astype(dict.fromkeys(mixed, "string")).rename(columns=str))


def _typed_sheet(frame: pl.DataFrame | pl.LazyFrame, log: Log, well: str) -> Sheet:
    lazy = frame.lazy()
    rows = lazy.select(pl.len()).collect().item()
    batches = (
        lazy.slice(start, BATCH_ROWS).collect().pipe(_numbered, start + 1)
        for start in range(0, rows, BATCH_ROWS)
    )
    return Sheet(log, lazy.collect_schema().names(), batches, well)


def _numbered(batch: pl.DataFrame, row: int) -> pl.DataFrame:
    """Columns go by position from here, so that no name of the user's can clash with ours."""
    return pl.DataFrame({str(i): cells for i, cells in enumerate(batch)}).with_row_index(ROW, row)


def _json_sheet(stream: IO[bytes], encoding: str, log: Log, well: str) -> Sheet:
    """Any line can bring a new key. Reading twice finds them all without holding the file."""

    def frames() -> Iterator[pl.DataFrame]:
        stream.seek(0)
        blocks, row = text_blocks(stream, encoding, log), 1
        for text in blocks:
            if row == 1 and text.lstrip().startswith("["):
                yield _as_text(_decode(text + "".join(blocks), row, log), log)
            else:
                yield _json_lines(text, row, log)
            row += text.count("\n")

    header = list(dict.fromkeys(name for frame in frames() for name in frame.columns))
    return Sheet(log, header, _aligned(frames(), header), well)


def _aligned(frames: Iterator[pl.DataFrame], header: list[str]) -> Iterator[pl.DataFrame]:
    row = 1
    for frame in frames:
        blank = pl.repeat(None, len(frame), eager=True)
        columns = {name: frame.get_column(name, default=blank) for name in header}
        yield _numbered(pl.DataFrame(columns), row)
        row += len(frame)


def _json_lines(text: str, row: int, log: Log) -> pl.DataFrame:
    with contextlib.suppress(pl.exceptions.PolarsError):
        return pl.read_ndjson(text.encode(), infer_schema_length=None)
    # Python's parser is slower, but it takes NaN and it names the line at fault.
    lines = enumerate(text.split("\n"), row)
    return _as_text([_decode(line, at, log) for at, line in lines if line.strip()], log)


def _decode(text: str, row: int, log: Log) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        cause, line = getattr(error, "msg", "too large"), getattr(error, "lineno", 1)
        problem = f"it is not JSON ({cause}); write one JSON object a line"
        raise log.error(problem, row + line - 1) from None


def _as_text(records: list[Any], log: Log) -> pl.DataFrame:
    if not all(isinstance(record, dict) for record in records):
        raise log.error("it holds something other than rows; write one JSON object a line")
    names = dict.fromkeys(name for record in records for name in record)
    columns = {
        name: [
            cell if (cell := record.get(name)) is None or type(cell) is str else json.dumps(cell)
            for record in records
        ]
        for name in names
    }
    return pl.DataFrame(columns, dict.fromkeys(names, pl.String))


def _workbook_sheets(path: Path, wanted: str | None, log: Log) -> list[Sheet]:
    """Sheets with the same header are one table: often a sheet for each well."""
    book = fastexcel.read_excel(path)
    names = [name for name in book.sheet_names if wanted is None or name.lower() == wanted.lower()]
    if not names:
        raise log.error(f"no sheet is named {wanted!r}; it has {listed(book.sheet_names, 20)}")
    grids = {name: _grid(book, name) for name in names}
    tables = [name for name, grid in grids.items() if _holds_table(grid)] or names[:1]
    sheets = [_grid_sheet(grids[name], Log(f"{path}, sheet {name!r}"), name) for name in tables]
    if len({frozenset(sheet.header) - {""} for sheet in sheets}) > 1:
        raise log.error(f"sheets {listed(tables, 20)} hold different tables; choose with --sheet")
    if len(sheets) == 1 and sheets[0].well == tables[0]:
        sheets[0].well = path.stem
    if others := [name for name in names if name not in tables]:
        sheets[0].log.note(f"Sheets with no table are left out: {listed(others)}.")
    return sheets


def _grid(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """Every cell as text. fastexcel writes numbers to nine decimals, so they are read again."""
    text = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    exact = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    return pl.DataFrame(
        numbers.cast(pl.String)
        .zip_with((cells.cast(pl.Float64, strict=False) != numbers).fill_null(False), cells)
        .alias(cells.name)
        for cells, numbers in zip(text, exact, strict=True)
    )


def _head(grid: pl.DataFrame) -> list[tuple[str, ...]]:
    return grid.head(HEAD_ROWS).fill_null("").rows()


def _holds_table(grid: pl.DataFrame) -> bool:
    at = header_row(rows := _head(grid))
    below = [] if at is None else rows[at + 1 :]
    return grid.width > 1 and any(is_value(cell) for row in below for cell in row)


def _grid_sheet(grid: pl.DataFrame, log: Log, well: str) -> Sheet:
    layout = find_layout(_head(grid), log)
    batch = grid.with_row_index(ROW, 1).slice(layout.skip)
    # A true number has no last zero, so 5.120 was typed as text, and may mean thousands.
    typed = any(cells.str.contains(r"^[1-9]\d{0,2}\.\d\d0$").any() for cells in grid)
    return Sheet(log, layout.header, iter([batch]), layout.well or well, None if typed else "point")
