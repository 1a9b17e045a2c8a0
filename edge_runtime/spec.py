"""What every task provides: its fields, and how their values become a model's tensors."""

import functools
import importlib
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec
import numpy as np

from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.rows import Array, Values, to_array, to_category, to_number

if TYPE_CHECKING:
    from liftwatch.edge_runtime.sampler import Sampler

Kind = Literal["number", "category", "array"]
Tensors = dict[str, Array]
# For each tensor, an index into the axes after the first.
Region = dict[str, tuple[Any, ...]]


class Feature(NamedTuple):
    """One column of `features`. `source` is what evidence names: a field, a band, a stroke part."""

    name: str
    source: str


class Prepared(msgspec.Struct):
    """One input, ready for a model.

    The float32 `tensors` share a first axis: 1, or a waveform's segments, whose answers are
    averaged. `features` is always among them and may hold NaN.
    """

    tensors: Tensors
    missing: list[str] = []  # fields that gave nothing usable
    doubt: str | None = None  # why the answer must be `unsure`
    dead: list[str] = []  # those of `missing` that the well used to have; the sampler fills it
    extras: dict[str, Any] = {}  # published as the diagnosis's `details`
    doubts: dict[str, str] = {}  # by label: why that answer must be `unsure`


class Spec(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, dict=True):
    """A task's preprocessing settings. They travel in the manifest, so they are plain data."""

    fields: dict[str, Kind]
    left_out: dict[str, str] = {}  # columns of the training data that are not inputs, and why
    own_baseline: bool = False  # whether `baseline.pipeline` adds features relative to the well

    def features(self) -> list[Feature]:
        raise NotImplementedError

    def prepare(self, values: Values, wanted: Collection[str]) -> Prepared:
        """Compute `features` and the `wanted` tensors from converted values, or raise BadData."""
        raise NotImplementedError

    def convert(self, values: Values) -> Values:
        """Give each field its kind: a float (NaN if absent), a str or None, an array or None.

        Other values, such as a well's rod string, pass through as they came.
        """
        converted = dict(values)
        for name, kind in self.fields.items():
            try:
                converted[name] = _CONVERTERS[kind](values.get(name))
            except BadData as error:
                raise BadData(f"{name} {error}") from None
        return converted

    def describe(self) -> str:
        return f"Inputs: {', '.join(self.fields)}"

    def optional(self) -> list[str]:
        """Fields that a well may lack. Training masks them; each must be a feature's source."""
        return []

    def without(self, values: Values, field: str) -> Values:
        """Converted values as they would be if `field` were missing."""
        return values | {field: _CONVERTERS[self.fields[field]](None)}

    def as_probe(self, values: Values) -> Values:
        """Values to store in a bundle. A task with long inputs shortens them."""
        return values

    def regions(self) -> dict[str, Region]:
        """Where each source sits in the tensors. A task with more tensors extends this."""
        sources = np.array([feature.source for feature in self.features()])
        return {
            source: {"features": (np.flatnonzero(sources == source),)}
            for source in dict.fromkeys(sources.tolist())
        }

    def fingerprint(self, values: Values) -> bytes:
        """The inputs as bytes that are the same whether they came from a file or a message."""
        numbers, others = self._by_kind
        head = np.array([values[name] for name in numbers], np.float32).tobytes()
        return b"\0".join([head, *(_as_bytes(values[name]) for name in others)])

    def sampler(self, wanted: Collection[str] = (), lateness: int = 0) -> "Sampler":
        from liftwatch.edge_runtime.sampler import RowSampler

        return RowSampler(self, wanted)

    @functools.cached_property
    def _by_kind(self) -> tuple[list[str], list[str]]:
        numbers = [name for name, kind in self.fields.items() if kind == "number"]
        return numbers, [name for name in self.fields if name not in numbers]


def _as_bytes(value: Any) -> bytes:
    return value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode()


_CONVERTERS = {"number": to_number, "category": to_category, "array": to_array}


def spec_type(task: str) -> type[Spec]:
    """Imported on demand, so that a gateway holds only the tasks that it serves."""
    kind: type[Spec] = importlib.import_module(f"liftwatch.edge_runtime.{task}.spec").SPEC
    return kind
