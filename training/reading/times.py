"""Times in any spelling."""

import re
from typing import Any

import polars as pl

from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.reading.options import DateOrder
from liftwatch.training.reading.sheet import Log

NAIVE = pl.Datetime("ms")
LOCAL = "__local_"  # before a field's name: whether its time came without a zone
_ORDERS: dict[DateOrder, str] = {
    "dmy": "%d{0}%m{0}{1}",
    "mdy": "%m{0}%d{0}{1}",
    "ymd": "{1}{0}%m{0}%d",
}
_SHAPE = re.compile(
    r"(?:(?P<iso>\d{4}(?P<a>[-/.])\d\d?(?P=a)\d\d?)"
    r"|\d\d?(?P<b>[-/.])\d\d?(?P=b)(?P<year>\d{4}|\d\d)"
    r"|\d\d?(?P<c>[- /]?)[A-Za-z]{3,9}(?P<d>[- /,]*)(?P<year2>\d{4}|\d\d)"
    r"|[A-Za-z]{3,9} \d\d?(?P<e>,? )\d{4})"
    r"(?:(?P<gap>T|[ ,_]+)\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>[.,]\d+)?)?"
    r"(?P<half> ?[AaPp][Mm])?(?P<zone> ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))?)?"
)
_SERIALS = (25_569, 73_051)  # A spreadsheet's day numbers from 1970 to 2100.
_MAX_SPELLINGS = 30


class OpenDates(InputError):
    """Nothing in the file tells the day from the month. Another file of the same export may."""


def looks_dated(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return isinstance(cells.dtype, pl.Datetime | pl.Date)
    sample = cells.drop_nulls().head(20)
    return 2 * sum(bool(_SHAPE.fullmatch(cell)) for cell in sample) > len(sample)


def _formats(text: str) -> tuple[dict[DateOrder | None, str], bool]:
    """The formats that a cell could have, by date order, and whether it gives its zone."""
    if not (m := _SHAPE.fullmatch(text)):
        return {}, False
    year = "%y" if len(m["year"] or m["year2"] or "") == 2 else "%Y"
    dates: dict[DateOrder | None, str]
    if m["b"]:
        dates = {order: form.format(m["b"], year) for order, form in _ORDERS.items()}
    elif m["iso"]:
        dates = {None: _ORDERS["ymd"].format(m["a"], year)}
    else:
        dates = {None: f"%B %d{m['e']}%Y" if m["e"] else f"%d{m['c']}%B{m['d']}{year}"}
    clock = ""
    if m["gap"]:
        clock = m["gap"] + ("%I:%M" if m["half"] else "%H:%M") + (":%S%.f" if m["seconds"] else "")
        clock += re.sub("[A-Za-z]+", "%p", m["half"] or "")
        clock += re.sub("Z|[+-].*", "%#z", m["zone"] or "")
    return {order: date + clock for order, date in dates.items()}, bool(m["zone"])


def _likely(text: str) -> list[DateOrder]:
    """Nobody writes the month first with points, or a short year first with slashes."""
    m = _SHAPE.fullmatch(text)
    assert m is not None
    if m["b"] == ".":
        return ["dmy"]
    return ["dmy", "mdy", "ymd"] if m["b"] == "-" and len(m["year"]) == 2 else ["dmy", "mdy"]


class Times:
    """Reads one file's times. Until its end, 03/04/2026 is kept under each order that fits."""

    def __init__(self, chosen: DateOrder | None, log: Log) -> None:
        self._chosen, self._log = chosen, log
        self._misfits: dict[DateOrder, str] = {}  # for each order, a date that rules it out
        self._example = ""
        self._serial: bool | None = None
        self.order: DateOrder | None = None

    def parse(self, cells: pl.Series) -> dict[str, pl.Series]:
        """The column under its own name, its LOCAL, and one column for each open date order."""
        name, dtype = cells.name, cells.dtype
        if isinstance(dtype, pl.Datetime | pl.Date):
            local = not getattr(dtype, "time_zone", None)
            utc = cells if local else cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
            return {name: utc.cast(NAIVE), LOCAL + name: pl.repeat(local, len(cells), eager=True)}
        if dtype.is_numeric():
            return self._from_numbers(cells.cast(pl.Float64))
        cells = cells.cast(pl.String)
        numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        if 2 * numbers.count() > cells.count():
            return self._from_numbers(numbers)
        return self._from_text(cells)

    def settle(self, frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        """Keep the order under which every cell is a date."""
        if not self._misfits:
            return frame
        orders = [
            o for o, misfit in self._misfits.items() if not misfit and self._chosen in (o, None)
        ]
        if not orders:
            clashes = (f"{text!r} is not {o}" for o, text in self._misfits.items() if text)
            raise self._log.error(
                f"its dates fit no one --date-order ({', '.join(clashes)}); "
                "check that option, or write them all like 2026-03-04"
            )
        for name in [name for name in names if f"__{name}_{orders[0]}" in frame.columns]:
            first, *others = (frame[f"__{name}_{order}"] for order in orders)
            if any((first != other).any() for other in others):
                raise OpenDates(
                    self._log.error(
                        f"a date like {self._example!r} could have the day or the month first; "
                        f"give {' or '.join(f'--date-order {order}' for order in orders)}"
                    )
                )
            frame = frame.with_columns(frame[name].fill_null(first))
        self.order = orders[0] if len(orders) == 1 else None
        return frame.drop([f"__{n}_{order}" for n in names for order in _ORDERS], strict=False)

    def _from_text(self, cells: pl.Series) -> dict[str, pl.Series]:
        """Each round takes a format from the first unread cell, and reads all that share it."""
        name, blank = cells.name, pl.repeat(None, len(cells), dtype=NAIVE, eager=True)
        found = {name: blank.clone(), LOCAL + name: pl.repeat(True, len(cells), eager=True)}
        at = cells.is_not_null().arg_true()
        for spelling in range(_MAX_SPELLINGS):
            if spelling == 1:  # Footers and status words would each cost a round.
                at = at.filter(cells.gather(at).str.contains(r"^\w+[-/. ]?\w+[-/., ]*\d\d"))
            if at.is_empty():
                break
            rest = cells.gather(at)
            formats, zoned = _formats(rest[0])
            if "," in rest[0]:
                rest = rest.str.replace(r"(:\d\d),(\d)", "$1.$2")
            parsed = {
                order: rest.str.to_datetime(formats[order], time_unit="ms", strict=False)
                for order in self._orders(formats, rest[0])
            }
            parsed = {order: _plausible(times) for order, times in parsed.items()}
            done = pl.repeat(False, len(at), eager=True)
            for times in parsed.values():
                done |= times.is_not_null()
            for order, times in parsed.items():
                column = name if order is None else f"__{name}_{order}"
                found.setdefault(column, blank.clone()).scatter(at.filter(done), times.filter(done))
                if order and len(misfits := rest.filter(done & times.is_null())):
                    self._misfits[order] = misfits[0]
            found[LOCAL + name].scatter(at.filter(done), not zoned)
            at = at.filter(~done.scatter(0, True))
        return found

    def _orders(self, formats: dict[DateOrder | None, str], text: str) -> list[DateOrder | None]:
        if not formats or None in formats:
            return list(formats)
        if not self._misfits:
            orders = [*_likely(text), *filter(None, [self._chosen])]
            self._misfits, self._example = dict.fromkeys(orders, ""), text
        return list(self._misfits)

    def _from_numbers(self, numbers: pl.Series) -> dict[str, pl.Series]:
        name, numbers = numbers.name, numbers.fill_nan(None)
        middle: Any = numbers.median() or 0
        if self._serial is None and numbers.count():
            self._serial = bool(numbers.is_between(*_SERIALS).all())
        compact = 19_700_101 <= middle <= 21_001_231, 1.97e13 <= middle <= 2.11e13
        if self._serial:
            self._log.note(f"The numbers in {name} are read as a spreadsheet's dates.")
            millis = ((numbers - _SERIALS[0]) * 86_400).round() * 1000
        elif any(compact):
            form = "%Y%m%d" if compact[0] else "%Y%m%d%H%M%S"
            text = numbers.cast(pl.Int64, strict=False).cast(pl.String)
            millis = text.str.to_datetime(form, time_unit="ms", strict=False).cast(pl.Int64)
        else:  # Epoch seconds, or milli-, micro- or nanoseconds, told apart as the gateway does.
            millis = numbers * 1000
            for _ in range(3):
                millis = (millis / 1000).zip_with((millis >= 1e14).fill_null(False), millis)
        times = _plausible(millis.round().cast(pl.Int64, strict=False).cast(NAIVE))
        local = bool(self._serial) or any(compact)
        return {name: times, LOCAL + name: pl.repeat(local, len(times), eager=True)}


def _plausible(times: pl.Series) -> pl.Series:
    """Gateways count from 1970. A year 26 comes from reading 03/04/26 with the wrong format."""
    millis = times.cast(pl.Int64)
    return millis.set(~millis.is_between(0, 7_258_118_400_000), None).cast(NAIVE)  # to 2200
