"""Raw batches into one compact, typed frame. Text is held as categories until the end."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from liftwatch.edge_runtime.rows import FLAGS, to_category, to_running
from liftwatch.edge_runtime.spec import Kind
from liftwatch.training.reading.numbers import Numbers, kind_of, parse_arrays
from liftwatch.training.reading.options import ReadOptions
from liftwatch.training.reading.remarks import without_footers, without_headers
from liftwatch.training.reading.sheet import ROW, Log, Sheet, listed
from liftwatch.training.reading.times import Times, looks_dated

WORD = "__word"  # a long file's value, where it is no number
BAD_TIME = "__bad_time"
_TEXTS = {"well", "case", "label", *FLAGS, "__tag", "__quality", "__card"}


def translate(cells: pl.Series, change: Any, dtype: Any = pl.Categorical) -> pl.Series:
    """Apply a function to each distinct text, which is quick however many rows there are."""
    distinct = cells.drop_nulls().unique()
    new = pl.Series([change(text) for text in distinct], dtype=dtype)
    if distinct.is_empty():
        return pl.repeat(None, len(cells), dtype=dtype, eager=True).alias(cells.name)
    return cells.to_physical().replace_strict(distinct.to_physical(), new, default=None)


def as_text(cells: pl.Series) -> pl.Series:
    """A well numbered 17 is `17`, whether the file holds 17 or 17.0."""
    if cells.dtype.is_float():
        return translate(
            cells.fill_nan(None), lambda n: f"{n:.0f}" if n % 1 == 0 else to_category(n)
        )
    return cells.cast(pl.String).cast(pl.Categorical)


def as_running(cells: pl.Series) -> pl.Series:
    return translate(cells, to_running, pl.Boolean)


class Converter:
    """A column's kind is judged by the first batch in which it has values."""

    def __init__(
        self,
        sheet: Sheet,
        names: list[str | None],
        kinds: Mapping[str, Kind],
        time_fields: list[str],
        options: ReadOptions,
    ) -> None:
        self._sheet, self._log, self._names = sheet, sheet.log, list(names)
        self._given, self._kinds, self._time_fields = kinds, dict(kinds), time_fields
        self._numbers = Numbers(options.decimal, sheet.usual_mark, sheet.log)
        self.times = Times(options.date_order, sheet.log)

    def convert(self) -> pl.DataFrame:
        parts = [self._typed(b) for raw in self._sheet.batches if len(b := self._trimmed(raw))]
        if not parts:
            raise self._log.error("it has no rows of data; export it again")
        frame = pl.concat(parts, how="diagonal_relaxed")
        frame = frame.with_columns(
            self._reconsidered(frame[name], frame[ROW])
            for name, kind in list(self._kinds.items())
            if kind == "category" and name not in self._given
        )
        named = [name for name in self._names if name and not name.startswith("__")]
        if blank := [name for name in named if name not in frame.columns]:
            self._log.note(f"Columns with no values are left out: {listed(blank, 20)}.")
        return self.times.settle(frame, self._time_fields)

    def _reconsidered(self, cells: pl.Series, rows: pl.Series) -> pl.Series:
        """A gauge that was `Offline` all through the first batch is no category."""
        distinct = cells.drop_nulls().unique(maintain_order=True).cast(pl.String)
        if kind_of(distinct) != "number":
            if len(numeric := distinct.filter(distinct.str.contains(r"^[-+]?\d"))):
                examples = listed(numeric.head(3))
                self._log.note(f"Column {cells.name!r} is read as a category ({examples}).")
            return cells
        self._kinds[cells.name] = "number"
        self._numbers.survey(distinct)
        return self._column(cells.cast(pl.String), rows)

    def _trimmed(self, raw: pl.DataFrame) -> pl.DataFrame:
        """Stripped cells under their fields' names, without the rows that are not data."""
        rows, *columns = (_stripped(cells) for cells in raw)
        self._place_strays(columns)
        named = zip(self._names, self._sheet.header, columns, strict=True)
        kept = [(header.strip(), cells.alias(name)) for name, header, cells in named if name]
        if not kept:
            return raw.clear()
        batch = pl.DataFrame([rows, *(cells for _, cells in kept)])
        batch = without_headers(batch, [header for header, _ in kept], self._log)
        batch = batch.filter(pl.any_horizontal(pl.exclude(ROW).is_not_null()))
        return without_footers(batch, ["well", *self._time_fields], self._log)

    def _place_strays(self, columns: list[pl.Series]) -> None:
        """Dates are no input, but a lone column of them is the time."""
        free = [i for i, name in enumerate(self._names) if name is not None and self._is_open(name)]
        dated = [i for i in free if looks_dated(columns[i])]
        for i in free:
            header = self._sheet.header[i] or f"number {i + 1}"
            if dated == [i] and "timestamp" in set(self._time_fields) - set(self._names):
                self._names[i] = "timestamp"
                self._log.note(f"Column {header!r} is read as timestamp.")
            elif why := "it holds dates" if i in dated else _unusable(self._names[i], columns[i]):
                self._names[i] = None
                self._log.note(f"Column {header!r} is left out: {why}.")

    def _is_open(self, name: str) -> bool:
        placed = name in _TEXTS or name in self._time_fields or name.startswith("__")
        return not placed and name not in self._kinds

    def _typed(self, batch: pl.DataFrame) -> pl.DataFrame:
        rows, typed = batch[ROW], {ROW: batch[ROW]}
        filled = [cells for cells in batch.drop(ROW, "__clock", strict=False) if cells.count()]
        for cells in filled:
            if self._is_open(cells.name) and (kind := kind_of(cells)):
                self._kinds[cells.name] = kind
            if self._kinds.get(cells.name) == "number" or cells.name == "__value":
                self._numbers.survey(cells)
        for cells in filled:
            if cells.name in self._time_fields:
                typed |= self._times(_with_clock(cells, batch, self._log))
            elif cells.name == "__value":
                numbers = self._numbers.parse(cells, rows)
                words = cells.cast(pl.String).set(numbers.is_not_null(), None)
                typed |= {cells.name: _single(numbers), WORD: words.cast(pl.Categorical)}
            else:
                typed[cells.name] = self._column(cells, rows)
        return pl.DataFrame(typed)

    def _times(self, cells: pl.Series) -> dict[str, pl.Series]:
        found = self.times.parse(cells)
        dated = pl.DataFrame(found).select(pl.any_horizontal(pl.col(pl.Datetime).is_not_null()))
        unread = cells.is_not_null() & ~dated.to_series()
        if unread.any():
            words = cells.cast(pl.String).set(~unread, None)
            found[f"{BAD_TIME}_{cells.name}"] = words.cast(pl.Categorical)
        return found

    def _column(self, cells: pl.Series, rows: pl.Series) -> pl.Series:
        name, kind = cells.name, self._kinds.get(cells.name)
        nested = cells.dtype.is_nested()
        if nested and kind != "array":
            raise self._log.error(f"column {name!r} holds lists; it needs one value a row", rows[0])
        if name in _TEXTS or kind == "category":
            return as_text(cells)
        if kind == "array":
            return self._arrays(cells, rows)
        numbers = self._numbers.parse(cells, rows)
        lost = numbers.is_null() & cells.is_not_null()
        what = f"of text in {name.lstrip('_')!r} read as missing"
        self._log.tally("cell", what, rows.filter(lost), cells.filter(lost))
        return _single(numbers) if kind else pl.repeat(None, len(cells), eager=True)

    def _arrays(self, cells: pl.Series, rows: pl.Series) -> pl.Series:
        try:
            arrays = parse_arrays(cells)
        except pl.exceptions.PolarsError:
            problem = f"column {cells.name!r} must hold a flat list of numbers in each cell"
            raise self._log.error(problem) from None
        holed = arrays.list.sum().is_nan()
        self._log.tally("list", f"in {cells.name!r} with a gap or text", rows.filter(holed))
        return arrays


def _unusable(name: str | None, cells: pl.Series) -> str:
    dtype = cells.dtype
    if not name:
        return "it has no name" if cells.count() else ""
    if isinstance(dtype, pl.List | pl.Array):
        items = cells.drop_nulls().head(20).explode()
        plain = not items.count() or (not items.dtype.is_nested() and kind_of(items) == "number")
    elif isinstance(dtype, pl.Struct):
        plain = "data" in dtype.to_schema()  # base64 samples
    else:
        plain = dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Null)
    return "" if plain else "its cells are not numbers, text or lists of numbers"


def _single(numbers: pl.Series) -> pl.Series:
    return numbers.fill_nan(None).cast(pl.Float32)


def _stripped(cells: pl.Series) -> pl.Series:
    if isinstance(cells.dtype, pl.Categorical | pl.Enum | pl.Time):
        cells = cells.cast(pl.String)
    if cells.dtype != pl.String:
        return cells
    cells = cells.str.strip_chars(" \t\n\0\xa0")
    blank = cells.str.len_bytes() == 0
    return cells.set(blank, None) if blank.any() else cells


def _with_clock(dates: pl.Series, batch: pl.DataFrame, log: Log) -> pl.Series:
    """Join a `Date` column and a `Time` column. Excel gives each a blank half."""
    if "__clock" not in batch.columns:
        return dates
    clock = batch["__clock"].cast(pl.String).str.extract(r"(\d\d?:\d\d.*)")
    odd = clock.is_null() & batch["__clock"].is_not_null()
    log.tally("cell", "of time ignored: no time of day", batch[ROW].filter(odd))
    day = dates.cast(pl.String).str.replace(r"[ T]0?0:00(:00(\.0+)?)?$", "")
    joined = (day + " " + clock).set(day.str.contains(":", literal=True), None)
    return joined.fill_null(dates.cast(pl.String)).alias(dates.name)
