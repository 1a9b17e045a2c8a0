"""The central wells table, as each gateway's per-well settings. docs/fleet.md lists the columns."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from liftwatch.edge_runtime.bundle import check_name
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.settings import WellSettings
from liftwatch.edge_runtime.protocols.names import well_name
from liftwatch.training.reading.numbers import Numbers
from liftwatch.training.reading.options import ReadOptions
from liftwatch.training.reading.sheet import ROW, Sheet
from liftwatch.training.reading.sources import open_sheets

Wells = dict[str, WellSettings]

_OWN = ("well", "gateway", "models", "silence")
_TAG_KEYS = ("tag", "convert", "scale", "offset")
_TABLES = ("alarm", "running")
_TEXT = (*_OWN, "tag.", "convert.", "running.field", "alarm.raise_after", "alarm.clear_after")
# In these, "2000,3000" is two rod sections, though it would pass for a decimal comma.
_LISTS = ("rod_lengths", "rod_diameters")
_CODE = re.compile(r"0\d+")  # As a category, pump size 057 is not 57.
_ROD_SETTING = re.compile(r"rod_(length|diameter)(s|_unit)|(position|load)_unit")


def read_wells(path: Path, options: ReadOptions) -> dict[str, Wells]:
    """Wells by gateway. Without a `gateway` column, they are all under ""."""
    gateways: dict[str, Wells] = {}
    with open_sheets(path, options) as sheets:
        for sheet in sheets:
            for row, cells in _rows(sheet, options):
                try:
                    _add(gateways, cells)
                except (InputError, ValueError) as error:
                    raise sheet.log.error(str(error).replace("$.", ""), row) from None
    if not gateways:
        raise InputError(f"{path} lists no wells: write one a row, under a header with `well`")
    return gateways


def _rows(sheet: Sheet, options: ReadOptions) -> Iterator[tuple[int, dict[str, Any]]]:
    header = [_heading(text) for text in sheet.header]
    if "well" not in header:
        raise sheet.log.error("no column is headed `well`; head the wells' names so")
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise sheet.log.error(f"two columns are headed {twice[0]!r}; remove one")
    numbers = Numbers(options.decimal, sheet.usual_mark, sheet.log)
    for batch in sheet.batches:
        named = zip(header, batch.drop(ROW), strict=True)
        columns = {name: _cells(c.alias(name), batch[ROW], numbers) for name, c in named if name}
        for index, row in enumerate(batch[ROW]):
            cells = {name: column[index] for name, column in columns.items()}
            if any(cell is not None for cell in cells.values()):
                yield row, cells


def _heading(text: str) -> str:
    """Liftwatch's own words in any case; a field's name exactly as the model has it."""
    text = " ".join(text.split())
    if _ROD_SETTING.fullmatch(setting := text.lower().replace(" ", "_")):
        return setting
    first, dot, rest = text.partition(".")
    if first.lower() in _TABLES or text.lower() in _OWN:
        return text.lower()
    return first.lower() + dot + rest if dot and first.lower() in _TAG_KEYS else text


def _cells(cells: pl.Series, rows: pl.Series, numbers: Numbers) -> list[Any]:
    if cells.dtype.is_nested():
        return cells.to_list()
    if cells.dtype == pl.String:
        cells = cells.str.normalize("NFC").str.replace_all("\u00a0", " ")
        cells = cells.str.strip_chars().replace("", None)
    name = cells.name
    if name in _LISTS or name in _TEXT or f"{name.partition('.')[0]}." in _TEXT:
        return cells.cast(pl.String).to_list()
    pairs = zip(numbers.parse(cells, rows), cells, strict=True)
    return [
        text if number is None or _CODE.fullmatch(str(text)) else number for number, text in pairs
    ]


def _add(gateways: dict[str, Wells], cells: dict[str, Any]) -> None:
    if cells["well"] is None or cells.get("gateway", "") is None:
        raise ValueError(f"it names no {'gateway' if cells['well'] else 'well'}; fill that in")
    well, wells = well_name(cells.pop("well")), gateways.setdefault(cells.pop("gateway", ""), {})
    if well in wells:
        raise ValueError(f"well {well!r} is listed twice; keep one row")
    given = {name: cell for name, cell in cells.items() if cell is not None}
    wells[well] = msgspec.convert(_settings(given), WellSettings, strict=False)


def _settings(cells: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {"fixed": {}, "tags": {}}
    rules: dict[str, dict[str, Any]] = {}
    for name, cell in cells.items():
        first, _, rest = name.partition(".")
        if name == "models":
            settings[name] = _models(cell)
        elif name == "silence":
            settings[name] = cell
        elif rest and first in _TABLES:
            settings.setdefault(first, {})[rest] = cell
        elif rest and first in _TAG_KEYS:
            rules.setdefault(rest, {"field": rest})[first] = cell
        else:
            settings["fixed"][name] = _fixed(name, cell)
    for field, rule in rules.items():
        if settings["tags"].setdefault(tag := rule.pop("tag", field), rule) is not rule:
            raise ValueError(f"the tag {tag!r} feeds two fields; give each its own")
    return settings


def _models(cell: str | list[str]) -> list[str]:
    """A name that no model can have would leave the well unwatched."""
    models = re.findall(r"[^\s,;|]+", cell) if isinstance(cell, str) else cell
    for model in models:
        check_name(str(model))
    return models


def _fixed(name: str, cell: Any) -> Any:
    if not isinstance(cell, str) or not (cell.startswith("[") or name in _LISTS):
        return cell
    try:
        return msgspec.json.decode(cell, type=list[float] | float)
    except ValueError:
        raise ValueError(f"{name} is {cell!r:.60}; write a list like [2000, 3000.5]") from None
