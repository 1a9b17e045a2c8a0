"""One spelling for each well, class and category: `Tubing Leak` is `tubing_leak`."""

import re
import unicodedata
from collections.abc import Collection

import polars as pl

from liftwatch.training.reading.cells import translate
from liftwatch.training.reading.headers import tidy


def fold(text: str) -> str:
    folded = unicodedata.normalize("NFKC", tidy(text)).casefold()
    return re.sub(r"[\s_]+", " ", folded).rstrip(".")


def unify(cells: pl.Series, known: Collection[str], notes: list[str]) -> pl.Series:
    """Each text takes its spelling in `known`, or else its commonest one in the data."""
    counts = cells.drop_nulls().alias("text").value_counts().rows()
    chosen = {fold(text): text for text in known}
    spelled = {}
    for text, _ in sorted(counts, key=lambda row: (-row[1], len(row[0]), row[0].swapcase())):
        spelled[text] = text if text in known else chosen.setdefault(fold(text), tidy(text))
    if changed := [text for text, new in spelled.items() if new != tidy(text)]:
        pairs = ", ".join(f"{text!r} is read as {spelled[text]!r}" for text in changed[:3])
        more = f", and {len(changed) - 3:,} more likewise" if len(changed) > 3 else ""
        notes.append(f"In {cells.name!r}, {pairs}{more}.")
    if all(text == new for text, new in spelled.items()):
        return cells
    return translate(cells, lambda text: spelled[text] or None)
