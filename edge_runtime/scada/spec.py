"""The scada task's preprocessing: from a window to tensors."""

import functools
from collections.abc import Collection

import numpy as np

from liftwatch.edge_runtime.durations import format_duration
from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.rows import LARGEST, Array, Values
from liftwatch.edge_runtime.sampler import Sampler
from liftwatch.edge_runtime.scada import signals
from liftwatch.edge_runtime.scada.features import CHANNEL_FEATURES, PAIR_FEATURES, Statistics, pairs
from liftwatch.edge_runtime.scada.sampler import WindowSampler
from liftwatch.edge_runtime.spec import Feature, Prepared, Region, Spec
from liftwatch.edge_runtime.workover import Declared

MIN_CELLS = 4
MAX_VALUES = 2**20  # in one window, over all channels: 4 MiB of a gateway's memory for each well
_SPARSE = 0.25  # Below this share of readings, a window is mostly straight lines.


class ScadaSpec(Spec, kw_only=True):
    """Its values are `signals`, [channels, cells], and the well's earlier levels: `past`, `anchor`.

    Besides `features` it makes `signals`, centred on the window's mean, and `levels`: each
    channel's mean, baseline and memory length. A missing channel is NaN in all three.
    """

    period: int  # milliseconds
    window: int  # cells
    stride: int  # cells
    limits: dict[str, tuple[float, float]]  # outside these a reading is impossible
    fine: list[str]  # gauges that move at nearly every reading
    fewest: int = 1  # with fewer working channels an answer is `unsure`
    denoise: list[str] = []
    remove_outliers: bool = False

    def __post_init__(self) -> None:
        if min(self.period, self.stride) < 1 or self.window < MIN_CELLS:
            raise ValueError(f"a window needs at least {MIN_CELLS} periods, and a stride one")
        if max(self.window, self.stride) * len(self.fields) > MAX_VALUES:
            raise ValueError(f"a window may hold at most {MAX_VALUES:,} values over all channels")

    def describe(self) -> str:
        lengths = (format_duration(n * self.period) for n in (1, self.window, self.stride))
        return "{}\nPeriod {}, window {}, stride {}".format(super().describe(), *lengths)

    def features(self) -> list[Feature]:
        names = list(self.fields)
        own = [Feature(f"{name} {kind}", name) for name in names for kind in CHANNEL_FEATURES]
        return own + [
            Feature(f"{names[a]} and {names[b]} {kind}", names[a])
            for a, b in zip(*pairs(len(names)), strict=True)
            for kind in PAIR_FEATURES
        ]

    def optional(self) -> list[str]:
        return list(self.fields)

    def regions(self) -> dict[str, Region]:
        return {
            name: {"features": (np.flatnonzero(self._uses[c]),), "signals": (c,), "levels": (c,)}
            for c, name in enumerate(self.fields)
        }

    def without(self, values: Values, field: str) -> Values:
        kept = np.array([name != field for name in self.fields])
        return values | {"signals": np.where(kept[:, None], values["signals"], np.float32(np.nan))}

    def sampler(self, wanted: Collection[str] = (), lateness: int = 0) -> Sampler:
        return Declared(WindowSampler(self, wanted, lateness))

    def prepare(self, values: Values, wanted: Collection[str]) -> Prepared:
        raw, past = values["signals"], values["past"]
        counts = (raw == raw).sum(1).tolist()
        if not any(counts):
            raise BadData("no channel has readings over half of the window and near its end")
        absent = np.equal(counts, 0)
        found = Statistics(self._cleaned(raw, counts), past, values["anchor"])
        tensors = {"features": found.features().clip(-LARGEST, LARGEST)}
        missing = [name for name, count in zip(self.fields, counts, strict=True) if not count]
        if missing:
            tensors["features"][self._uses[absent].any(0)] = np.nan
        if "signals" in wanted:
            tensors["signals"] = np.where(absent[:, None], np.nan, found.centred)
        if "levels" in wanted:
            lags = signals.memory_lengths(np.hstack([past[0], found.blocks]))
            levels = np.column_stack([found.mean, found.baseline, lags])
            tensors["levels"] = np.where(absent[:, None], np.nan, levels)
        return Prepared(
            {name: tensor[None].astype(np.float32) for name, tensor in tensors.items()},
            missing,
            self._doubt(counts),
        )

    def _doubt(self, counts: list[int]) -> str | None:
        if max(counts) < _SPARSE * self.window:
            return "readings are much further apart than the model's period"
        if (working := len(counts) - counts.count(0)) < self.fewest:
            return f"only {working} of {len(counts)} channels are usable"
        return None

    def _cleaned(self, raw: Array, counts: list[int]) -> Array:
        x = raw.astype(np.float64)
        for c, (name, count) in enumerate(zip(self.fields, counts, strict=True)):
            if count < self.window:
                x[c] = signals.fill_gaps(x[c]) if count else 1.0
            if name in self.denoise:
                x[c] = signals.denoise(x[c])
            if self.remove_outliers:
                x[c] = signals.remove_outliers(x[c])
        return x

    @functools.cached_property
    def _uses(self) -> Array:
        """[channels, features]: whether the feature depends on the channel."""
        eye = np.eye(len(self.fields), dtype=bool)
        a, b = pairs(len(eye))
        own, shared = eye.repeat(len(CHANNEL_FEATURES), 1), eye[:, a] | eye[:, b]
        return np.hstack([own, shared.repeat(len(PAIR_FEATURES), 1)])


SPEC = ScadaSpec
