"""The training side of a task, and the registry line of a model."""

import importlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import polars as pl

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.rows import RESERVED
from liftwatch.edge_runtime.spec import Kind, Spec, Tensors
from liftwatch.edge_runtime.tasks import TASKS
from liftwatch.training.dataset import Dataset
from liftwatch.training.settings import Settings, Size

if TYPE_CHECKING:
    from liftwatch.training.parts import Part

# Wells named so mark a model as simulated, whatever file format they went through.
SIMULATED = "simulated-"


class Options(msgspec.Struct, kw_only=True, frozen=True):
    """Base of a task's or a model's options, which users give as `--set NAME=VALUE`."""


class OutOfTimeError(Exception):
    """A candidate of `--model auto` ran past the budget."""


@dataclass(frozen=True)
class Context:
    """What a fit needs besides its data."""

    seed: int = 0
    size: Size = "edge"
    target: Tensors | None = None  # the unlabelled rows of --adapt-to
    checkpoint: Path | None = None  # a file name that this fit may use to resume
    deadline: float = float("inf")  # on time.monotonic()
    show: Callable[[str], None] = lambda text: None
    agreed: Callable[[bool], bool] = bool  # makes a verdict on the time the same on every rank

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def child(self, name: str, number: int = 0) -> "Context":
        """For one of several networks in a fit: its own seed and checkpoint."""
        path = self.checkpoint and self.checkpoint.with_name(
            f"{self.checkpoint.name}-{name}{number}"
        )
        seed = int(np.random.default_rng([self.seed, number, *name.encode()]).integers(2**31))
        return replace(self, seed=seed, checkpoint=path)

    def progress(self, text: str) -> None:
        """Call it often in a long fit: this is also where the time budget stops one."""
        if self.agreed(time.monotonic() > self.deadline):
            raise OutOfTimeError
        self.show(text)


@dataclass(frozen=True)
class Recipe:
    """A model. `fit` returns a part that maps tensors to probabilities or [low, estimate, high]."""

    fit: Callable[[Dataset, Any, Context], "Part"]
    options: type[Options] = Options
    tensors: tuple[str, ...] = ()  # those it needs besides `features`
    auto: bool = True  # whether --model auto tries it
    quick: dict[str, Any] = field(default_factory=dict)  # options for a fit of a second or two
    adapts: bool = False  # whether it uses `Context.target`
    labelled: bool = True  # False: it learns from healthy examples alone


@dataclass(frozen=True)
class Task:
    """`plan` learns the shape of the data; anything learned from its values belongs in a model."""

    plan: Callable[[pl.DataFrame, Settings], Spec]
    simulate: Callable[[int, int], pl.DataFrame]  # (wells, seed)
    models: dict[str, Recipe]  # cheapest first: --model auto tries them in this order
    options: type[Options] = Options  # those that `plan` reads with `options_for`
    estimates: bool = False  # whether the answer is a number
    wells: int = 24  # how many `liftwatch simulate` makes by default
    unlabelled: Recipe | None = None  # for data with no fault labels, in place of plain `usual()`


def load_task(name: str) -> Task:
    if name not in TASKS:
        raise InputError(f"there is no task {name!r}; choose one of {', '.join(TASKS)}")
    task: Task = importlib.import_module(f"liftwatch.training.{name}.task").TASK
    return task


def simulate(name: str, wells: int | None = None, seed: int = 0) -> pl.DataFrame:
    task = load_task(name)
    frame = task.simulate(wells or task.wells, seed)
    return frame.with_columns(well=pl.lit(f"{SIMULATED}{seed}-") + pl.col("well"))


def options_for(kind: type[Options], settings: Settings) -> Any:
    """The options that `kind` declares; the others belong to someone else."""
    try:
        return msgspec.convert(settings.options, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"--set: {error}") from None


def input_fields(frame: pl.DataFrame, settings: Settings, *skip: str) -> dict[str, Kind]:
    """The columns that are inputs, in name order so that a file's column order never matters."""
    if absent := [name for name in settings.inputs if name not in frame.columns]:
        raise InputError(
            f"--inputs names {absent[0]!r}, but the columns are {', '.join(frame.columns)}"
        )
    names = sorted(set(settings.inputs or frame.columns) - RESERVED - set(skip))
    return {name: _kind(frame[name]) for name in names if frame[name].count()}


def _kind(column: pl.Series) -> Kind:
    if column.dtype.is_nested():
        return "array"
    return "category" if column.dtype == pl.String else "number"
