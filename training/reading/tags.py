"""Historian exports: a tag and a value a row, or a column for each tag of each well."""

import re
from collections import Counter
from collections.abc import Collection

import polars as pl

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.rows import FLAGS, RESERVED
from liftwatch.training.reading.cells import WORD, as_text, translate
from liftwatch.training.reading.headers import ALIASES, key, tidy
from liftwatch.training.reading.numbers import NO_READING
from liftwatch.training.reading.quality import without_poor
from liftwatch.training.reading.sheet import MAX_COLUMNS, ROW, Log, listed

MAX_CELLS = 400_000_000  # 1.6 GB of float32
_STATES = {word: f for f in (*FLAGS, "label", "case") for word in ALIASES["scada"][f].split()}


def split_tags(tags: Collection[str], pattern: str | None) -> dict[str, tuple[str, str]]:
    """The well and the field of each tag that holds both, such as `Pad4.W17.Load`."""
    if pattern:
        form = _compile(pattern)
        return {tag: (m["well"], m["field"]) for tag in tags if (m := form.fullmatch(tag))}
    paths = {tag: re.split(r"[./\\:]+(?![^(\[]*[)\]])", tag.strip("./\\")) for tag in tags}
    paths = {tag: path for tag, path in paths.items() if len(path) > 1}
    if {key(path[-1]) for path in paths.values()} <= {"pv", "value", "val", "cv"}:
        paths = {tag: path[:-1] for tag, path in paths.items() if len(path) > 2}
    # Two pads may each have a W1. Then the well's name is the whole path.
    owners = {tuple(path[:-1]) for path in paths.values()}
    start = -2 if len({owner[-1] for owner in owners}) == len(owners) else 0
    return {tag: (".".join(path[start:-1]), path[-1]) for tag, path in paths.items()}


def _compile(pattern: str) -> re.Pattern[str]:
    if pattern.count("{well}") != 1 or pattern.count("{field}") != 1:
        raise InputError(f"--tag-pattern {pattern!r} needs {{well}} and {{field}}, once each")
    parts = {"{well}": "(?P<well>.+?)", "{field}": "(?P<field>.+)", "*": ".*?"}
    pieces = re.split(r"(\{well\}|\{field\}|\*)", pattern)
    return re.compile("".join(parts.get(piece, re.escape(piece)) for piece in pieces))


def _note_split(parts: dict[str, tuple[str, str]], log: Log) -> None:
    tag = min(parts)
    well, field = parts[tag]
    log.note(f"Tags name the wells: {tag!r} is {field!r} of {well!r}. --tag-pattern changes that.")


def wells_from_tags(frame: pl.DataFrame, pattern: str | None, log: Log) -> pl.DataFrame:
    """For a long file. Where it has a well column, a tag only loses that well's name."""
    tags = frame["__tag"]
    distinct = tags.drop_nulls().unique().to_list()
    parts = split_tags(distinct, pattern)
    if "well" in frame.columns:
        wells = {key(well) for well in frame["well"].drop_nulls().unique()}
        parts = {tag: part for tag, part in parts.items() if pattern or key(part[0]) in wells}
    elif parts:
        _note_split(parts, log)
        frame = frame.with_columns(well=translate(tags, lambda tag: parts.get(tag, [None])[0]))
    elif pattern:
        raise log.error(f"no tag fits --tag-pattern {pattern!r}; they look like {listed(distinct)}")
    return frame.with_columns(translate(tags, lambda tag: tidy(parts.get(tag, [tag])[-1])))


def wells_from_headers(
    frame: pl.DataFrame, inputs: list[str], pattern: str | None, log: Log
) -> pl.DataFrame:
    """For a wide file with wells side by side: `W17.Load`, `W18.Load`."""
    parts = split_tags(inputs, pattern)
    shared = max(Counter(field for _, field in parts.values()).values(), default=0) > 1
    if not parts or not (pattern or shared):
        return frame
    _note_split(parts, log)
    columns: dict[str, list[pl.Series]] = {}
    for header, (well, field) in sorted(parts.items()):
        state = _STATES.get(key(field))
        cells = as_text(frame[header]).alias(state) if state else frame[header].alias(field)
        columns.setdefault(well, []).append(cells)
    rest = frame.drop(list(parts))
    each = [
        rest.with_columns(*own, well=pl.lit(well, pl.Categorical)).filter(
            pl.any_horizontal(cells.is_not_null() for cells in own)
        )
        for well, own in columns.items()
    ]
    return pl.concat(each, how="diagonal_relaxed")


def widen(frame: pl.DataFrame, log: Log) -> pl.DataFrame:
    """One row for each well and time. As on the gateway, the first of two values wins."""
    frame = log.leave_out(frame, frame["__tag"].is_null(), "no tag")
    if "__quality" in frame.columns:
        frame = without_poor(frame, "__quality", ["__value", WORD], log)
    keys = [name for name in ("well", "case", "timestamp") if name in frame.columns]
    codes = [pl.col(name).to_physical() for name in keys]
    order = frame.select(pl.arg_sort_by(codes, maintain_order=True))
    frame = frame[order.to_series()]
    first = frame.select(pl.any_horizontal(pl.col(keys).ne_missing(pl.col(keys).shift())))
    if details := _tag_details(frame, first.to_series()):
        log.note(f"Columns that differ from tag to tag are left out: {listed(details)}.")
    wide = frame.drop("__tag", "__value", WORD, *details).filter(first.to_series())
    long = frame.select(ROW, "__tag", "__value", WORD, at=first.to_series().cum_sum() - 1)
    del frame
    tags = long["__tag"].n_unique()
    if tags > MAX_COLUMNS or tags * len(wide) > MAX_CELLS:
        raise log.error(
            f"{tags:,} tags at {len(wide):,} times are too many for one table; if the tags hold "
            "well names, give --tag-pattern, such as '{well}_{field}'"
        )
    for (tag,), values in sorted(long.partition_by("__tag", as_dict=True).items()):
        wide = wide.with_columns(_spread(str(tag), values, len(wide), log))
    return wide.sort(ROW)


def _tag_details(frame: pl.DataFrame, first: pl.Series) -> list[str]:
    """A `Unit` or `Description` says nothing of the well. `first` marks each new well or time."""
    return [
        cells.name
        for cells in frame
        if cells.name not in RESERVED
        and not cells.name.startswith("__")
        and ((cells != cells.shift()) & ~first).any()
    ]


def _spread(tag: str, values: pl.DataFrame, height: int, log: Log) -> pl.Series:
    words = values[WORD].drop_nulls().unique().cast(pl.String).str.to_lowercase()
    names = (~words.is_in(NO_READING)).sum()
    if key(tag) in _STATES or (names and names > values["__value"].drop_nulls().n_unique()):
        cells = values[WORD].fill_null(as_text(values["__value"]))
    else:
        cells, text = values["__value"], values.drop_nulls(WORD)
        log.tally("cell", f"of text in {tag!r} read as missing", text[ROW], text[WORD])
    values = values.with_columns(cell=cells).drop_nulls("cell")
    repeated = values["at"] == values["at"].shift()
    values = log.leave_out(values, repeated, "a second value for the same tag and time")
    places = pl.repeat(None, height, dtype=pl.UInt32, eager=True)
    places.scatter(values["at"], pl.int_range(len(values), dtype=pl.UInt32, eager=True))
    name = _STATES.get(key(tag), f"{tag} tag" if tag in ("well", "timestamp") else tag)
    return values["cell"].gather(places).alias(name)
