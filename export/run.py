"""A run: the folder that `train` leaves. It holds no pickle, so later releases can open it."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from liftwatch.edge_runtime.bundle import Bundle, check_name, read_bundle
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.model import Model
from liftwatch.edge_runtime.packing import pack
from liftwatch.training.outcomes import Outcomes

FORMAT = 1
CHECKPOINTS = ".liftwatch-checkpoints"
# A gateway replays a bundle's few probes at every start; `export` checks all of the run's.
_BUNDLE_PROBES, _PROBE_BYTES = 12, 2**19


class Summary(msgspec.Struct, kw_only=True):
    """run.json"""

    format: int = FORMAT
    settings: dict[str, Any]
    notes: list[str] = []  # what reading and training left out, and why
    baseline: dict[str, Any] = {}  # the scores of a plain forest on the same folds
    candidates: list[dict[str, Any]] = []  # model, score, seconds, ms, megabytes, note, kept
    cost: dict[str, float] = {}  # ms for one diagnosis on one core; the bundle's megabytes
    seconds: float = 0.0


@dataclass(frozen=True)
class Run:
    summary: Summary
    bundle: Bundle  # unnamed, with every parity probe
    outcomes: Outcomes  # out of fold
    rows: pl.LazyFrame  # what it learned from, for `train --from`

    def save(self, folder: Path) -> None:
        """run.json goes last: a folder that has it is complete."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "run.json").unlink(missing_ok=True)
        (folder / "model.zip").write_bytes(self.bundle.to_bytes())
        outcomes = self.outcomes.frame.with_columns(answers=self.outcomes.answers)
        outcomes.write_parquet(folder / "validation.parquet")
        self.rows.collect().write_parquet(folder / "rows.parquet")
        (folder / "run.json").write_bytes(msgspec.json.format(msgspec.json.encode(self.summary)))
        shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)

    @classmethod
    def load(cls, folder: Path) -> "Run":
        if not (folder / "run.json").is_file():
            raise InputError(
                f"{folder} is not a finished run; make one with `liftwatch train`, or repeat an "
                "interrupted command to resume it"
            )
        try:
            summary = msgspec.json.decode((folder / "run.json").read_bytes(), type=Summary)
            if summary.format > FORMAT:
                raise InputError(f"{folder} comes from a newer Liftwatch; upgrade this one")
            frame = pl.read_parquet(folder / "validation.parquet", glob=False)
        except (msgspec.MsgspecError, pl.exceptions.PolarsError) as error:
            raise InputError(f"{folder} is damaged ({error}); train it again") from None
        bundle = read_bundle(folder / "model.zip")
        answers = np.asarray(frame["answers"].to_numpy())
        manifest = bundle.manifest
        outcomes = Outcomes(frame.drop("answers"), answers, manifest.classes, manifest.healthy)
        return cls(summary, bundle, outcomes, pl.scan_parquet(folder / "rows.parquet", glob=False))

    def export(self, path: Path, version: int = 1) -> Model:
        """Write the bundle, named after its file, unless the graph fails parity."""
        if path.suffix != ".lwb":
            raise InputError(f"{path}: a bundle's name ends in .lwb")
        check_name(path.stem)
        manifest = msgspec.structs.replace(self.bundle.manifest, name=path.stem, version=version)
        bundle = msgspec.structs.replace(self.bundle, manifest=manifest)
        model = Model(bundle)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.partial")
        partial.write_bytes(shipped(bundle))
        partial.replace(path)
        return model


def shipped(bundle: Bundle) -> bytes:
    count = min(_BUNDLE_PROBES, max(2, _PROBE_BYTES // len(pack(bundle.probes[0]))))
    return msgspec.structs.replace(bundle, probes=bundle.probes[:count]).to_bytes()
