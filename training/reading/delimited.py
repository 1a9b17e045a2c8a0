"""CSV and its kin, a block at a time, so that a file's text is never all in memory."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import IO

import polars as pl
import webencodings

from liftwatch.training.reading.layout import HEAD_ROWS, find_layout, header_row, header_score
from liftwatch.training.reading.sheet import ROW, Log, Sheet

BLOCK_BYTES = 8 * 2**20
# A minute of vibration at 51.2 kHz, written out in one cell, is about 30 million characters.
MAX_LINE = 64 * 2**20
_SEPARATORS = "\t|;,"  # On a tie the first wins: commas also occur inside cells.
csv.field_size_limit(MAX_LINE)


def text_blocks(stream: IO[bytes], encoding: str, log: Log) -> Iterator[str]:
    """Whole lines, each ending in a line feed."""
    newlines, rest, row = io.IncrementalNewlineDecoder(None, translate=True), "", 1
    try:
        raw = iter(lambda: stream.read(BLOCK_BYTES), b"")
        for text in webencodings.iter_decode(raw, encoding, errors="strict")[0]:
            whole, newline, rest = (rest + newlines.decode(text)).rpartition("\n")
            if len(rest) > MAX_LINE:
                raise log.error(f"a line is longer than {MAX_LINE >> 20} MiB; is it a table?", row)
            if newline:
                row += whole.count("\n") + 1
                yield whole + newline
    except LookupError:
        raise log.error(f"--encoding {encoding!r} is unknown; try cp1252 or gbk") from None
    except UnicodeDecodeError as error:
        raise log.error(
            f"the text is not {encoding}; save it as 'CSV UTF-8', or name its encoding: Excel's "
            "plain CSV needs --encoding cp1252 in the Americas and western Europe",
            row + error.object.count(b"\n", 0, error.start),
        ) from None
    if rest:
        yield rest + "\n"


def delimited_sheet(blocks: Iterator[str], log: Log, well: str) -> Sheet:
    first = next(blocks, "")
    while first.count("\n") < HEAD_ROWS and (more := next(blocks, None)):
        first += more
    if "\0\0" in first[:4096] or first[:64].count("\0") > 8:
        raise log.error("it is not plain text; save it as CSV, or give --encoding utf-16")
    lines = [line + "\n" for line in first.split("\n", HEAD_ROWS)[:-1]]
    separator = max(_SEPARATORS, key=lambda candidate: _fit(lines, candidate))
    layout = find_layout(_split(lines, separator), log)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    list(itertools.islice(reader, layout.skip))
    body = itertools.chain([first[sum(map(len, lines[: reader.line_num])) :]], blocks)
    batches = _batches(body, separator, len(layout.header), layout.skip + 1, log)
    well = layout.well or well
    return Sheet(log, layout.header, batches, well, None if separator == ";" else "point")


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _fit(lines: list[str], separator: str) -> int:
    """How good a header this separator finds."""
    rows = _split([line[:100_000] for line in lines], separator)
    at = header_row(rows)
    if at is None or len(rows[at]) < 2:
        return int(all(len(row) > 1 for row in rows))
    below = [len(row) for row in rows[at + 1 :] if len(row) > 1]
    return header_score(rows[at]) + 2 * (2 * below.count(len(rows[at])) > len(below))


def _batches(
    blocks: Iterator[str], separator: str, width: int, row: int, log: Log
) -> Iterator[pl.DataFrame]:
    # One spare column shows a row that has more cells than the header.
    schema = dict.fromkeys(map(str, range(width + 1)), pl.String)
    for text in filter(None, blocks):
        if _is_plain(text, separator):
            batch = pl.read_csv(
                text.encode(),
                has_header=False,
                separator=separator,
                schema=schema,
                truncate_ragged_lines=True,
                missing_columns="insert",
                extra_columns="ignore",
            )
        else:
            rows = _odd_rows(text, blocks, separator, row, log)
            padded = [[*cells, *[None] * (width + 1)][: width + 1] for cells in rows]
            batch = pl.DataFrame(padded, schema, orient="row")
        spare = batch.drop_in_place(str(width)).str.strip_chars()
        if len(long := (spare != "").arg_true()):
            raise log.error(
                f"it has more cells than the header's {width}; put quotes around cells that "
                f"hold a {separator!r}, or export with another separator",
                row + long[0],
            )
        yield batch.with_row_index(ROW, row)
        row += len(batch)


def _is_plain(text: str, separator: str) -> bool:
    """Whether quotes only ever enclose a whole cell on one line, which polars reads fastest."""
    if '"' not in text:
        return True
    between = re.escape(separator).replace("\\\t", "\\t")
    pattern = rf'\A(?:(?:"[^"\n]*"|[^"\n{between}]*)[{between}\n])*\z'
    return bool(pl.Series([text]).str.contains(pattern)[0])


def _odd_rows(
    text: str, blocks: Iterator[str], separator: str, row: int, log: Log
) -> list[list[str]]:
    """Reads inch marks (2 7/8"), spaces before quotes, and line breaks inside cells."""
    for _ in range(2):  # The block may end inside a cell.
        rows: list[list[str]] = []
        try:
            lines = io.StringIO(text)
            rows.extend(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            text += next(blocks, "")
        else:
            return rows
    raise log.error('a quote (") is not closed at the end of its cell; close it', row + len(rows))
