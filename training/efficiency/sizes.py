"""The fusion networks' options, and their dimensions at each size."""

from collections.abc import Collection
from typing import Annotated, NamedTuple

from msgspec import Meta

from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.network import Schedule
from liftwatch.training.settings import Size
from liftwatch.training.task import Options


class FusionOptions(Options, frozen=True):
    epochs: Annotated[int, Meta(ge=1)] | None = None
    without: str = ""  # ablations, separated by commas
    shortcut: bool | None = None  # networks correct a linear model; on at edge size

    def removed(self) -> set[str]:
        return {name.strip() for name in self.without.split(",")} - {""}

    def check(self, allowed: Collection[str]) -> None:
        if unknown := sorted(self.removed() - set(allowed)):
            choices = ", ".join(sorted(allowed))
            raise InputError(f"--set without={unknown[0]}: this model can do without {choices}")


class Layer(NamedTuple):
    kind: str
    units: int  # filters, attended columns, or the hidden units of one direction
    depth: int = 1


class Dimensions(NamedTuple):
    width: int  # of a token
    tokens: int  # for each curve, and for the numbers together
    heads: int  # of the curve encoder's attention
    late_heads: int  # of all other attention
    kernel: int  # of the heads' convolutions
    size: Size

    def layer(self, paper: Layer) -> Layer:
        """At edge size every layer is one deep and as wide as a token."""
        if self.size == "paper":
            return paper
        return Layer(paper.kind, self.width // 2 if paper.kind.startswith("bi") else self.width)


DIMENSIONS = {
    "edge": Dimensions(width=16, tokens=3, heads=2, late_heads=2, kernel=3, size="edge"),
    "paper": Dimensions(width=8, tokens=16, heads=8, late_heads=4, kernel=16, size="paper"),
}

# Section 5.3 of the paper. A layer of a model's second head is ablated as "bigru-2", and so on.
HEADS = {
    "pcfe": [[Layer("cnn", 16), Layer("bigru", 12, 2), Layer("attention", 24)]],
    "awfe": [
        [Layer("cnn", 16), Layer("bigru", 12), Layer("attention", 24)],
        [Layer("cnn", 16), Layer("bilstm", 12), Layer("bigru", 12)],
    ],
    "tspe": [
        [Layer("bilstm", 20, 2), Layer("bigru", 20, 2), Layer("attention", 40)],
        [Layer("birnn", 64), Layer("bigru", 64), Layer("bilstm", 64)],
    ],
    "meta": [[Layer("bilstm", 64, 2), Layer("bigru", 64), Layer("attention", 128)]],
}
_PAPER_EPOCHS_AND_BATCH = {
    "pcfe": (500, 256),
    "awfe": (100, 128),
    "tspe": (80, 128),
    "meta": (500, 64),
}
_EDGE_EPOCHS = 12
_EDGE_EPOCH_ROWS = (512, 8192)  # enough steps for a small table, bounded time for a large one


def ablations(*models: str) -> set[str]:
    """The curve encoder's two, and each layer of each head."""
    heads = [pair for model in models for pair in enumerate(HEADS[model], 1)]
    layers = {f"{layer.kind}-{number}" for number, head in heads for layer in head}
    return layers | {"transformer", "cross-attention"}


def schedule(model: str, rows: int, options: FusionOptions, size: Size) -> Schedule:
    if size == "paper":
        epochs, batch = _PAPER_EPOCHS_AND_BATCH[model]
        return Schedule(options.epochs or epochs, batch, 1e-3, decay=0)
    drawn = min(max(rows, _EDGE_EPOCH_ROWS[0]), _EDGE_EPOCH_ROWS[1])
    return Schedule(options.epochs or _EDGE_EPOCHS, 128, 6e-3, decay=0.1, per_epoch=drawn)
