"""Columns that would flatter validation and fail in the field: ids, counters, copies of the label.

Splitting by well does not catch them, because a work-order number gives the label away on every
well alike.
"""

import re

import numpy as np
import polars as pl

from liftwatch.edge_runtime.rows import Array

MOST_LEVELS = 32  # of a category: each is a column of `features`
FEWEST_ROWS = 20  # below this, any pattern may be chance
# Not 1: a code typed by hand has slips, and a few slips do not make it a measurement.
GIVEAWAY = 0.98
_ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid|serial)$|[a-z](?:Id|ID)$|^Unnamed: \d+$")


def objection(frame: pl.DataFrame, name: str, healthy: str) -> str | None:
    """Why a column should not be an input, if there is a reason."""
    rows = frame.select("well", "label", x=name)
    present = rows.drop_nulls("x")
    if why := identifies(frame, name):
        return why
    if present["x"].n_unique() <= 1:
        return "it never changes"
    if len(rows) < FEWEST_ROWS:
        return None
    if _gives_label_away(rows.drop_nulls("label"), healthy):
        return "it gives the label away"
    return _text_objection(present) if present["x"].dtype == pl.String else None


def identifies(frame: pl.DataFrame, name: str) -> str | None:
    """Why a column only tells rows apart, if it does."""
    if _ID_NAME.search(name):
        return "its name says that it is an id"
    present = frame.select("well", x=name).drop_nulls("x")
    if present["x"].dtype.is_numeric() and (_numbers_the_rows(present["x"]) or _counts_up(present)):
        return "it is a row number or a counter"
    return None


def _gives_label_away(rows: pl.DataFrame, healthy: str) -> bool:
    """Whether its text, its mere presence or one exact number says which rows are healthy.

    A number that separates the classes by its size is what a good gauge looks like, and stays.
    """
    column, is_healthy = rows["x"], rows["label"].str.to_lowercase() == healthy.lower()
    if is_healthy.n_unique() < 2:
        return False
    keys = [column.is_null()]
    if column.dtype != pl.String:
        keys.append(column.eq_missing(column.filter(is_healthy).mode().sort()[0]))
    elif column.n_unique() <= min(MOST_LEVELS, len(rows) // 4):
        keys.append(column)
    return any(_separates(key, is_healthy.to_numpy()) for key in keys)


def _separates(key: pl.Series, is_healthy: Array) -> bool:
    """By the balanced accuracy of answering each value with its likelier side."""
    codes = key.rank("dense").fill_null(0).to_numpy()
    shares = [np.bincount(codes, side) / side.sum() for side in (is_healthy, ~is_healthy)]
    return bool(np.maximum(*shares).sum() / 2 >= GIVEAWAY)


def _text_objection(present: pl.DataFrame) -> str | None:
    levels, wells = present["x"].n_unique(), present["well"].n_unique()
    if levels > min(MOST_LEVELS, len(present) // 2):
        return f"it has {levels} different texts, so it is an id or a remark"
    if wells > 1 and present.n_unique(["x", "well"]) == levels:
        return "each of its values occurs in one well only, so a new well has none of them"
    return None


def _numbers_the_rows(column: pl.Series) -> bool:
    """All different, and mostly one apart."""
    values = np.unique(column.to_numpy())
    distinct = len(values) >= max(FEWEST_ROWS, GIVEAWAY * len(column))
    return distinct and bool(np.median(np.diff(values)) == 1)


def _counts_up(present: pl.DataFrame) -> bool:
    """Whole numbers that rise with every row of a well, or fall if the newest row comes first."""
    steps = present.select(pl.col("x").diff().over("well")).to_series().drop_nulls().to_numpy()
    whole = len(steps) >= FEWEST_ROWS and bool((steps == steps.round()).all())
    return whole and bool(max((steps > 0).mean(), (steps < 0).mean()) >= GIVEAWAY)
