"""A card as tensors: `features`, the two `curves` of its stroke, and its `image`."""

from collections.abc import Collection

import numpy as np

from liftwatch.edge_runtime.dynacard import caution, well
from liftwatch.edge_runtime.dynacard.card import GRID, STEPS, Array, Card, blurred, clean
from liftwatch.edge_runtime.dynacard.drawing import columns, draw
from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.repeats import RepeatWatch
from liftwatch.edge_runtime.rows import Values
from liftwatch.edge_runtime.sampler import RowSampler, Sampler
from liftwatch.edge_runtime.spec import Feature, Prepared, Region, Spec

FIELDS = ("position", "load")
LEVELS = 2  # the last columns of `features`: what scaling a card to 0-1 throws away
_BANDS = 16  # of each curve, in `features`
_END = 20  # steps in each end of a curve: 22% of the stroke's length, and five whole bands
# Evidence names these. Each holds the half of the stroke, and its steps counted from the bottom.
_PARTS = {
    "load, start of upstroke": (0, np.s_[:_END]),
    "load, middle of upstroke": (0, np.s_[_END:-_END]),
    "load, end of upstroke": (0, np.s_[-_END:]),
    "load, start of downstroke": (1, np.s_[-_END:]),
    "load, middle of downstroke": (1, np.s_[_END:-_END]),
    "load, end of downstroke": (1, np.s_[:_END]),
}


def _averages() -> Array:
    """[parts, 2 * STEPS]: each row averages over one part."""
    inside = np.zeros((len(_PARTS), 2, STEPS))
    for row, index in zip(inside, _PARTS.values(), strict=True):
        row[index] = 1 / row[index].size
    return inside.reshape(len(_PARTS), -1)


_AVERAGES = _averages()


class CardSpec(Spec, kw_only=True):
    simulated: bool = False  # whether the model has seen no real card

    def features(self) -> list[Feature]:
        names, owners = list(_PARTS), _AVERAGES.argmax(axis=0)[:: STEPS // _BANDS]
        bands = [f"{half}_{band + 1}" for half in ("up", "down") for band in range(_BANDS)]
        return [
            *(Feature(band, names[owner]) for band, owner in zip(bands, owners, strict=True)),
            *(Feature(f"roughness of {name}", name) for name in names),
            Feature("load swing", "load level"),
            Feature("load over rod weight", "load level"),
        ]

    def prepare(self, values: Values, wanted: Collection[str]) -> Prepared:
        for name in FIELDS:
            if values[name] is None:
                raise BadData(f"the row has no {name}")
        card = clean(values["position"], values["load"])
        tensors = {"features": np.concatenate((*_shape(card.curves), levels(card, values)))}
        if "curves" in wanted:
            tensors["curves"] = blurred(card.curves)
        if "image" in wanted:
            tensors["image"] = draw(card)
        batched = {name: tensor[None].astype(np.float32) for name, tensor in tensors.items()}
        doubts = caution.doubts(card, values) if self.simulated else {}
        return Prepared(batched, extras=well.details(card, values), doubts=doubts)

    def sampler(self, wanted: Collection[str] = (), lateness: int = 0) -> Sampler:
        return RepeatWatch(RowSampler(self, wanted))

    def as_probe(self, values: Values) -> Values:
        """A table's other columns stay out of the bundle."""
        return {name: values.get(name) for name in (*FIELDS, *well.LEVEL_SETTINGS)}

    def regions(self) -> dict[str, Region]:
        regions = super().regions()
        for name, (half, steps) in _PARTS.items():
            colours = np.s_[half : half + 2]  # that half's line, and the enclosed area
            regions[name]["curves"] = (half, steps)
            regions[name]["image"] = (colours, np.s_[:], columns(*GRID[steps][[0, -1]]))
        return regions


def levels(card: Card, values: Values) -> tuple[float, float]:
    """Two ratios, so neither depends on units. NaN where the card does not tell."""
    low, high = card.load.min(), card.load.max()
    # A polished rod always carries the rods: a card that reaches zero has been rescaled.
    swing = 1 - low / high if low > 0.02 * high > 0 else np.nan
    return swing, well.carried(card, values)


def _shape(curves: Array) -> tuple[Array, Array]:
    bends = np.zeros_like(curves)
    bends[:, 1:-1] = np.abs(curves[:, 2:] - 2 * curves[:, 1:-1] + curves[:, :-2])
    bands = curves.reshape(2 * _BANDS, -1).sum(axis=1) * (_BANDS / STEPS)
    return bands, _AVERAGES @ bends.ravel()


SPEC = CardSpec
