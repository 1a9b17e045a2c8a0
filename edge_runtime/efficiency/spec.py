"""Any mix of numbers, categories and curves as one row of features. NaN marks what is missing."""

import math
from collections.abc import Collection
from typing import Any

import msgspec
import numpy as np

from liftwatch.edge_runtime.efficiency import curves
from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.rows import Array, Values
from liftwatch.edge_runtime.spec import Feature, Prepared, Spec

Doubts = list[str]


class Number(msgspec.Struct, tag="number", forbid_unknown_fields=True):
    """Past `low` and `high` an estimate would be an extrapolation."""

    low: float
    high: float

    def columns(self, name: str, points: int) -> list[str]:
        return [name]

    def encode(self, name: str, value: float, points: int, doubts: Doubts) -> list[float] | None:
        if math.isnan(value):
            return None
        if not self.low <= value <= self.high:
            doubts.append(f"{name} is {value:.6g}, far outside what training saw")
        return [value]


class Category(msgspec.Struct, tag="category", forbid_unknown_fields=True):
    known: list[str]  # case-folded
    others: bool = False  # training met more than `known` holds; those are all zeros, and usual

    def columns(self, name: str, points: int) -> list[str]:
        return [f"{name} = {value}" for value in self.known]

    def encode(
        self, name: str, value: str | None, points: int, doubts: Doubts
    ) -> list[float] | None:
        if value is None:
            return None
        folded = value.casefold()
        if folded not in self.known and not self.others:
            doubts.append(f"{name} is {value[:40]!r}, which training never saw")
            return None
        return [float(folded == known) for known in self.known]


class Curve(msgspec.Struct, tag="curve", forbid_unknown_fields=True):
    mean: Number
    shortest: int  # with fewer samples, detail that the model learned from is gone
    may_be_flat: bool = False  # a vertical well's inclination is; a live power curve never is
    may_end_in_zeros: bool = False

    def columns(self, name: str, points: int) -> list[str]:
        parts = [*curves.LEVELS, *(f"point {i + 1}" for i in range(points))]
        return [f"{name} {part}" for part in parts]

    def encode(
        self, name: str, value: Array | None, points: int, doubts: Doubts
    ) -> list[float] | None:
        if value is None or not len(value):
            return None
        try:
            curve = curves.mend(value)
        except BadData as error:
            doubts.append(f"{name} {error}")
            return None
        if not self.may_be_flat and curve.min() == curve.max():
            doubts.append(f"{name} is stuck at {curve[0]:.6g}")
            return None
        if not self.may_end_in_zeros and curves.looks_padded(curve):
            doubts.append(f"{name} ends in zeros, unlike training's; send it without padding")
        if len(curve) < self.shortest:
            doubts.append(f"{name} has {len(curve)} samples, far fewer than training saw")
        columns = curves.describe(curve, points)
        self.mean.encode(f"the mean of {name}", columns[0], points, doubts)
        return columns


Input = Number | Category | Curve


class EfficiencySpec(Spec):
    inputs: dict[str, Input]  # in the order of the features' columns
    points: int  # every curve is resampled to this many
    most_missing: int  # with more fields missing than this, the estimate is a guess

    def features(self) -> list[Feature]:
        return [
            Feature(column, name)
            for name, entry in self.inputs.items()
            for column in entry.columns(name, self.points)
        ]

    def optional(self) -> list[str]:
        return list(self.inputs) if len(self.inputs) > 1 else []

    def prepare(self, values: Values, wanted: Collection[str]) -> Prepared:
        row: list[float] = []
        missing: list[str] = []
        doubts: Doubts = []
        for name, entry in self.inputs.items():
            value: Any = values[name]
            columns = entry.encode(name, value, self.points, doubts)
            if columns is None:
                missing.append(name)
                columns = [math.nan] * len(entry.columns(name, self.points))
            row += columns
        if len(missing) == len(self.inputs):
            raise BadData("; ".join(doubts) or "none of the model's inputs has a value")
        if len(missing) > self.most_missing:
            doubts.append(f"{len(missing)} of the model's {len(self.inputs)} inputs are missing")
        tensors = {"features": np.array([row], np.float32)}
        return Prepared(tensors, missing, "; ".join(doubts) or None)


SPEC = EfficiencySpec
