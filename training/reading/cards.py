"""Cards written one point a row."""

import polars as pl

from liftwatch.training.reading.sheet import ROW, Log, counted

_CURVES = ["position", "load"]
_FEWEST_POINTS = 3  # The median card. Fewer means that the rows were not grouped into cards.


def gather_cards(frame: pl.DataFrame, log: Log) -> pl.DataFrame:
    """A card is the rows that share a card id, or else a time, or else the whole file."""
    if any(frame[name].dtype == pl.List for name in _CURVES):
        return frame
    if "__card" in frame.columns:
        frame = log.leave_out(frame, frame["__card"].is_null(), "no card id")
    keys: list[str] = [name for name in ("well", "case", "__card") if name in frame.columns]
    if "timestamp" in frame.columns and _time_is_the_cards(frame, keys):
        keys.append("timestamp")
    elif "timestamp" in frame.columns and "__card" not in keys:
        raise log.error(
            "each row holds one point, but nothing tells which card it belongs to; "
            "name the column that does with --column card=HEADER"
        )
    curves = pl.col(_CURVES).fill_null(float("nan"))
    if "__point" in frame.columns:
        # Where numbering starts again, so does the card.
        again = pl.int_range(pl.len()).over([*keys, "__point"])
        frame, keys = frame.with_columns(__again=again), [*keys, "__again"]
        curves = curves.sort_by("__point", maintain_order=True)
    rest = pl.exclude(*keys, *_CURVES).drop_nulls().first()
    cards = frame.group_by(keys, maintain_order=True).agg(curves, rest)
    log.note(f"{counted(len(frame), 'point')} are read as {counted(len(cards), 'card')}.")
    return cards.sort(ROW)


def _time_is_the_cards(frame: pl.DataFrame, keys: list[str]) -> bool:
    """Or does each point have its own? Ids often start again each day, so a card's time counts."""
    sizes = frame.group_by(*keys, "timestamp").len()["len"]
    return bool((sizes >= _FEWEST_POINTS).sum() * 2 > len(sizes)) and (
        "__card" not in keys or _spans_no_seconds(frame, keys)
    )


def _spans_no_seconds(frame: pl.DataFrame, keys: list[str]) -> bool:
    """Points stamped to the second share their times too, but a stroke lasts under a minute."""
    steps = frame.select(pl.col("timestamp").diff().dt.total_seconds().abs().over(keys))
    return not steps.to_series().is_between(1, 5).any()
