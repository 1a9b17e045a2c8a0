"""The demo's five simulated fields, and the small model that each gets."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from liftwatch.deploy import api, console
from liftwatch.edge_runtime.tasks import TaskName


@dataclass(frozen=True)
class Field:
    name: str
    task: TaskName
    model: str
    wells: int  # to train on
    new_wells: int  # to replay
    every: int = 1  # keep one row in so many
    options: dict[str, Any] = field(default_factory=dict)

    def train(self, folder: Path) -> Path:
        """Returns the bundle."""
        rows = api.simulate(self.task, self.wells, seed=0).gather_every(self.every)
        with console.progress() as show:
            run = api.train(
                self.task, rows, model=self.model, folds=2, options=self.options, show=show
            )
        api.export(run, bundle := folder / f"{self.name}.lwb")
        score = console.headline(run.bundle.manifest.validation)
        console.out.print(f"  {self.name}: {self.task} with {self.model}, {score} (simulated)")
        return bundle

    def served(self, bundle: Path, rows: pl.DataFrame) -> str:
        """Its table in gateway.toml."""
        wells = json.dumps(sorted(rows["well"].unique()))
        return f"[[model]]\nbundle = {json.dumps(bundle.name)}\nwells = {wells}\n"

    def new_rows(self) -> pl.DataFrame:
        """Another seed makes wells that training never saw."""
        rows = api.simulate(self.task, self.new_wells, seed=1).gather_every(self.every)
        return rows if self.task == "scada" else rows.group_by("well", maintain_order=True).tail(40)


FIELDS = (
    Field("pcp", "scada", "mcrnet", 48, 6, every=10, options={"denoise": "input_voltage"}),
    Field("esp", "records", "forest", 24, 3),
    Field("rod", "dynacard", "linear", 39, 4),
    Field("piston", "vibration", "spectrum", 4, 1, every=3),
    Field("efficiency", "efficiency", "gp", 120, 3),
)
