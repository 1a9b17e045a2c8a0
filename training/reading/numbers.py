"""Numbers and lists of numbers, as each country and historian writes them."""

import json
import re
from typing import Any

import polars as pl

from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.rows import to_array
from liftwatch.edge_runtime.spec import Kind
from liftwatch.training.reading.options import Mark
from liftwatch.training.reading.sheet import Log

# Historians' and spreadsheets' words for an absent value. They do not make a column a category.
_STATUS_WORDS = (
    "bad|bad input|no data|i/o timeout|scan timeout|inp outrange|pt created|comm fail|calc failed|"
    "configure|shutdown|intf shut|not connect|scan off|over range|under range|no sample|error|"
    "n/a|na|nan|null|none|-|--|---|?|#n/a|#value!|#div/0!|#ref!|#num!|#name?"
)
NO_READING = frozenset(_STATUS_WORDS.split("|"))
_POINT = r"^[+-]?(?:\d*|[1-9]\d{0,2}(?:,\d{3}){1,3})(?:\.\d*)?(?:[eE][+-]?\d+)?$"
_COMMA = r"^[+-]?(?:\d*|[1-9]\d{0,2}(?:\.\d{3}){1,3})(?:,\d*)?(?:[eE][+-]?\d+)?$"
_LIST = r"^[\[{(].*[\]})]$|^(?:[-+]?[\d.]+(?:[eE][-+]?\d+)?[,;|\s]+){3}|^[\w+/]{64,}={0,2}$"
_SHOWS_POINT = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))")
_SAMPLE = 2000  # cells of a batch that are enough to tell a column's kind and decimal mark


def _sample(cells: pl.Series) -> pl.Series:
    cells = cells.drop_nulls()
    return cells.gather_every(len(cells) // _SAMPLE + 1)


def _clean(cells: pl.Series) -> pl.Series:
    """ASCII digits, the sign in front, no spaces between thousands."""
    return (
        cells.str.normalize("NFKC")
        .str.replace_all("[\u2212\u2013]", "-")
        .str.replace(r"^\(([\d.,]+)\)$", "-$1")
        .str.replace(r"^([\d.,]+)-$", "-$1")
        .str.replace_all(r"[ '\u2019](\d{3})\b", "$1")
        .str.replace(r" ?%$", "")
        .str.replace(r"(?i)^true$", "1")
        .str.replace(r"(?i)^false$", "0")
    )


def _readings(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell with a decimal point, and with a decimal comma; null where it is no such number."""
    cells = _clean(cells)
    point = cells.str.replace_all(",", "", literal=True)
    comma = cells.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    return (
        point.cast(pl.Float64, strict=False).set(~cells.str.contains(_POINT), None),
        comma.cast(pl.Float64, strict=False).set(~cells.str.contains(_COMMA), None),
    )


def kind_of(cells: pl.Series) -> Kind | None:
    """Judged by distinct cells, as one status word can fill most of a column. None if blank."""
    if cells.null_count() == len(cells):
        return None
    if cells.dtype != pl.String:
        return "array" if cells.dtype.is_nested() else "number"
    distinct = _sample(cells).unique()
    if 2 * distinct.cast(pl.Float64, strict=False).count() > len(distinct) > 1:
        return "number"  # The usual case, without the cost of compiling any pattern.
    # Where wells take turns down the file, a sample of rows can hold one well's dead gauge alone.
    distinct = _sample(cells.unique(maintain_order=True))
    distinct = distinct.filter(~distinct.str.to_lowercase().is_in(NO_READING))
    if distinct.is_empty():
        return None
    point, comma = _readings(distinct.str.head(100))
    # The longest float has 24 characters; 100 200 300 ... is a list, not thousands.
    numbers = (point.is_not_null() | comma.is_not_null()) & (distinct.str.len_chars() < 32)
    if 2 * (distinct.str.contains(_LIST) & ~numbers).sum() > len(distinct):
        return "array"
    return "number" if 2 * numbers.sum() >= len(distinct) else "category"


class Numbers:
    """Reads one file's numbers. A cell like 1,234 takes the mark that its neighbours show."""

    def __init__(self, chosen: Mark | None, usual: Mark | None, log: Log) -> None:
        self._chosen, self._usual, self._log = chosen, usual, log
        self._marks: dict[str, Mark] = {}

    def survey(self, cells: pl.Series) -> None:
        if cells.dtype != pl.String or cells.name in self._marks:
            return
        sample = _sample(cells)
        if any(_SHOWS_POINT.fullmatch(cell) for cell in sample.head(20)):
            self._marks[cells.name] = "point"
        elif sample.str.contains("[.,]").any():
            self._learn(cells.name, *_readings(sample))

    def parse(self, cells: pl.Series, rows: pl.Series) -> pl.Series:
        """Float64, with null for a cell that is no number."""
        if cells.dtype != pl.String:
            return cells.cast(pl.Float64)
        mark = self._chosen or self._marks.get(cells.name)
        plain = cells
        if mark == "comma":
            plain = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
        numbers = plain.cast(pl.Float64 if mark else pl.Int64, strict=False).cast(pl.Float64)
        if numbers.null_count() == cells.null_count():
            return numbers
        odd = (numbers.is_null() & cells.is_not_null()).arg_true()
        return numbers.scatter(odd, self._parse_odd(cells.gather(odd), rows.gather(odd)))

    def _parse_odd(self, cells: pl.Series, rows: pl.Series) -> pl.Series:
        point, comma = _readings(cells)
        self._learn(cells.name, point, comma)
        shown = set(self._marks.values())
        mark = self._chosen or self._marks.get(cells.name)
        mark = mark or (shown.pop() if len(shown) == 1 else None)
        if mark is None:
            open_ = point != comma
            if self._usual:
                open_ &= cells.str.contains(",", literal=True)
            if len(at := open_.arg_true()):
                raise self._log.error(
                    f"{cells[at[0]]!r} in column {cells.name.lstrip('_')!r} could be "
                    f"{point[at[0]]:g} or {comma[at[0]]:g}; give --decimal point or comma",
                    rows[at[0]],
                )
        return comma.fill_null(point) if mark == "comma" else point.fill_null(comma)

    def _learn(self, name: str, point: pl.Series, comma: pl.Series) -> None:
        if lead := comma.null_count() - point.null_count():
            self._marks.setdefault(name, "point" if lead > 0 else "comma")


def parse_arrays(cells: pl.Series) -> pl.Series:
    """List(Float32). What is no number becomes NaN, which the task reports as bad data."""
    if cells.dtype == pl.String:
        packed = cells.str.contains(r'^[A-Za-z\d+/]{16,}={0,2}$|^\{\s*"').any()
        cells = _unpack(cells) if packed else _split(cells)
    elif cells.dtype == pl.Struct:
        cells = _unpack(cells)
    elif not cells.dtype.is_nested():
        return cells.cast(pl.Float32).reshape((-1, 1)).cast(pl.List(pl.Float32))
    lists = cells.cast(pl.List(pl.Float64), strict=False).cast(pl.List(pl.Float32))
    return lists.list.eval(pl.element().fill_null(float("nan")))


def _split(cells: pl.Series) -> pl.Series:
    text = cells.str.strip_chars("[]{}() ,;|").replace("", None)
    # Where something else parts the numbers, a comma is a decimal mark.
    if _sample(text).str.contains(r"[;|]|\d\s+[-+\d]").any():
        text = text.str.replace_all(",", ".", literal=True)
        text = text.str.replace_all(r"\s*[;|]\s*|\s+", ",")
    return text.str.replace_all(" ", "", literal=True).str.split(",")


def _unpack(cells: pl.Series) -> pl.Series:
    return pl.Series(cells.name, [_samples(cell) for cell in cells], pl.List(pl.Float32))


def _samples(cell: Any) -> pl.Series | None:
    """Base64 in either of the gateway's forms."""
    try:
        array = to_array(json.loads(cell) if str(cell)[:1] in "[{" and type(cell) is str else cell)
    except (BadData, ValueError):
        return pl.Series([float("nan")], dtype=pl.Float32)
    return None if array is None else pl.Series(array)
