"""What a model was trained on: the manifest's record of it, and warnings for the user."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from liftwatch.training.examples import Examples

_FEW = 10  # examples below which a class's score is mostly chance


def _tag(well: str) -> str:
    """A short hash: the bundle can recognise a training well without listing the field's wells."""
    return hashlib.sha256(well.encode()).hexdigest()[:10]


def describe_data(examples: Examples) -> dict[str, Any]:
    data, wells = examples.data, sorted(examples.samples["well"].unique())
    digest = hashlib.sha256()
    for array in (data.features, data.y, data.groups):
        digest.update(np.ascontiguousarray(array).data)
    return {
        "fingerprint": digest.hexdigest(),
        "samples": len(examples.samples),
        "wells": len(wells),
        "well_tags": " ".join(sorted(map(_tag, wells))),
    }


def trained_on(record: dict[str, Any], wells: Iterable[str]) -> list[str]:
    tags = set(record.get("well_tags", "").split())
    return [well for well in wells if _tag(well) in tags]


def data_notes(examples: Examples, group: str) -> list[str]:
    data = examples.data
    bad = examples.samples.filter(pl.col("status") == "bad_data")
    notes = [f"column {name!r} is not an input: {why}" for name, why in data.spec.left_out.items()]
    notes += [
        f"{count} labelled samples are bad_data, left out and scored as wrong: {reason}"
        for reason, count in bad["reason"].value_counts(sort=True).head(5).rows()
    ]
    for label, name in enumerate(data.classes):
        if 0 < (count := len(np.unique(data.samples[data.y == label]))) < _FEW:
            notes.append(f"{name} has only {count} examples: its score is mostly chance")
        if len(np.unique(data.groups[data.y == label])) == 1:
            notes.append(
                f"{name} occurs in one {group} only: the model learns it, but validation can "
                "only score it as missed"
            )
    return notes
