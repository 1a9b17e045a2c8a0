"""One row of numbers and categories, as the `features` tensor."""

import functools
from collections.abc import Collection

import numpy as np

from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.records.gauges import GaugeWatch
from liftwatch.edge_runtime.rows import Values
from liftwatch.edge_runtime.sampler import RowSampler, Sampler
from liftwatch.edge_runtime.spec import Feature, Prepared, Spec


class RecordsSpec(Spec, kw_only=True):
    levels: dict[str, list[str]]  # of each category; any other value counts as missing
    fewest: int  # a row with fewer usable fields is `unsure`; under half of it, `bad_data`
    lively: list[str]  # numbers that change with nearly every row, so that stuck means dead
    left_out: dict[str, str]  # columns that training did not take as inputs, and why

    def features(self) -> list[Feature]:
        numbers = [Feature(name, name) for name in self._numbers]
        return numbers + [
            Feature(f"{name}={level}", name)
            for name, levels in self.levels.items()
            for level in levels
        ]

    def prepare(self, values: Values, wanted: Collection[str]) -> Prepared:
        row = [values[name] for name in self._numbers]
        missing = [name for name, value in zip(self._numbers, row, strict=True) if value != value]
        for name, levels in self.levels.items():
            known = values[name] in levels
            row += [values[name] == level if known else np.nan for level in levels]
            missing += [] if known else [name]
        doubt = self._doubt(len(self.fields) - len(missing))
        return Prepared({"features": np.array([row], np.float32)}, missing, doubt)

    def optional(self) -> list[str]:
        return list(self.fields) if len(self.fields) > 1 else []

    def sampler(self, wanted: Collection[str] = (), lateness: int = 0) -> Sampler:
        return GaugeWatch(RowSampler(self, wanted), self.lively)

    def _doubt(self, usable: int) -> str | None:
        if usable >= self.fewest:
            return None
        reason = f"only {usable} of {len(self.fields)} inputs are usable"
        if 2 * usable < self.fewest:
            raise BadData(reason)
        return reason

    @functools.cached_property
    def _numbers(self) -> list[str]:
        return [name for name, kind in self.fields.items() if kind == "number"]


SPEC = RecordsSpec
