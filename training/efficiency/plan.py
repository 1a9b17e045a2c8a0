"""Decide from the training table how each field is read, and which values deserve doubt."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from liftwatch.edge_runtime.efficiency.curves import FEWEST_SAMPLES, looks_padded, mend
from liftwatch.edge_runtime.efficiency.spec import Category, Curve, EfficiencySpec, Input, Number
from liftwatch.edge_runtime.errors import BadData, InputError
from liftwatch.edge_runtime.rows import Array, to_array, to_category, to_number
from liftwatch.edge_runtime.spec import Kind
from liftwatch.training.records.screening import FEWEST_ROWS, identifies
from liftwatch.training.settings import Settings
from liftwatch.training.task import input_fields

MOST_CATEGORIES = 32  # each is a column; rarer ones have too few wells to learn from
MOST_POINTS = 64  # resolves a stroke's first 30 harmonics
_FLAT_SHARE = 0.2  # flat curves rarer than this are dead gauges, not a kind of well
_PADDED_SHARE = 0.01  # so that one stray curve does not make padding usual
_COPY = 0.99999  # correlation with the target: only arithmetic agrees with a measurement so well


def plan(frame: pl.DataFrame, settings: Settings) -> EfficiencySpec:
    """Fields with no usable value at all are left out."""
    fields = input_fields(frame, settings, settings.target)
    left_out = {}
    if not settings.inputs:  # What the user names is an input.
        left_out = {n: why for n in fields if (why := _objection(frame, n, settings.target))}
    readings = {n: _readings(frame[n], kind) for n, kind in fields.items() if n not in left_out}
    readings = {name: values for name, values in readings.items() if values}
    if not readings:
        raise InputError("no input column holds a usable value; name some with --inputs")
    fields = {name: fields[name] for name in readings}
    inputs = {name: _PLANNERS[fields[name]](values) for name, values in readings.items()}
    lengths = [np.median([*map(len, readings[n])]) for n in fields if fields[n] == "array"]
    gaps = frame.select(pl.sum_horizontal(pl.col(*fields).is_null())).to_numpy()
    return EfficiencySpec(
        fields=fields,
        left_out=left_out,
        inputs=inputs,
        points=int(min(max(lengths, default=0), MOST_POINTS)),
        most_missing=max(len(fields) // 2, int(np.quantile(gaps, 0.9))),
    )


def _objection(frame: pl.DataFrame, name: str, target: str) -> str | None:
    """A copy would flatter validation, and every new row's number is out of range."""
    if not frame[name].dtype.is_numeric():
        return None
    if target in frame and frame[target].dtype.is_numeric():
        both = frame.select(x=name, y=target).cast(pl.Float64).fill_nan(None).drop_nulls()
        if len(both) >= FEWEST_ROWS and abs(both.select(pl.corr("x", "y")).item()) > _COPY:
            return f"it is a copy of {target!r}"
    return identifies(frame, name)


def _readings(column: pl.Series, kind: Kind) -> list[Any]:
    present = column.drop_nulls()
    if kind == "number":
        return [number for number in map(to_number, present.to_list()) if number == number]
    if kind == "category":
        return [text.casefold() for text in map(to_category, present.to_list()) if text]
    curves = []
    for cell in present:
        with suppress(BadData):
            if (curve := to_array(cell.to_numpy())) is not None:
                curves.append(mend(curve))
    return curves


def _number(values: Sequence[float]) -> Number:
    """Half the range beyond each end, or a twentieth of a value that hardly varied."""
    low, high = float(min(values)), float(max(values))
    margin = max((high - low) / 2, abs(high) / 20)
    return Number(low - margin, high + margin)


def _category(values: Sequence[str]) -> Category:
    counts = Counter(sorted(values))
    known = sorted(value for value, _ in counts.most_common(MOST_CATEGORIES))
    return Category(known, others=len(counts) > len(known))


def _curve(curves: Sequence[Array]) -> Curve:
    flat = np.array([curve.min() == curve.max() for curve in curves])
    may_be_flat = bool(flat.mean() >= _FLAT_SHARE)
    live = [curve for curve, still in zip(curves, flat, strict=True) if may_be_flat or not still]
    shortest = min(min(map(len, live)), MOST_POINTS) * 3 // 4
    mean = _number([curve.mean() for curve in live])
    padded = bool(np.mean([looks_padded(curve) for curve in live]) >= _PADDED_SHARE)
    return Curve(mean, max(shortest, FEWEST_SAMPLES), may_be_flat, padded)


_PLANNERS: dict[Kind, Callable[[Any], Input]] = {
    "number": _number,
    "category": _category,
    "array": _curve,
}
