"""Corrected diagnoses become training rows."""

import polars as pl

from liftwatch.deploy.inference import diagnoses_of
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.model import Model


def corrected_rows(
    model: Model, frame: pl.DataFrame, corrections: pl.DataFrame
) -> tuple[pl.DataFrame, list[str]]:
    """The corrected wells' rows, labelled where a correction's `id` names their diagnosis.

    Their other rows come along as they are, since a window or a baseline needs its history.
    """
    if not model.manifest.classes:
        raise InputError("feedback corrects labels; add measured targets with `train --from`")
    if not {"id", "label"} <= set(corrections.columns):
        raise InputError("the corrections need the diagnosis's `id` and the right `label`")
    pairs = corrections.select("id", "label").drop_nulls().unique(maintain_order=True)
    if repeated := pairs.filter(pl.col("id").is_duplicated())["id"].to_list():
        raise InputError(f"diagnosis {repeated[0]} is given two different labels; keep one")
    wanted = dict(pairs.rows())
    found = {d.id: (row, d.label) for row, _, d in diagnoses_of(model, frame) if d.id in wanted}
    if not found:
        raise InputError(
            "no correction matches a diagnosis of these rows; give the bundle and the rows that "
            "the diagnoses came from"
        )
    # A label left as the model gave it is no news, and learning from it would entrench mistakes.
    changed = {row: wanted[key] for key, (row, label) in found.items() if label != wanted[key]}
    if not changed:
        raise InputError("every label is as the model gave it; change those that were wrong")
    labels = frame.get_column("label", default=pl.Series([None] * len(frame), dtype=pl.String))
    rows = sorted(changed)
    frame = frame.with_columns(label=labels.clone().scatter(rows, [changed[row] for row in rows]))
    notes = [f"{len(changed)} of {len(wanted)} labels differ from the model's and were taken"]
    if unknown := [key for key in wanted if key not in found]:
        notes.append(f"{len(unknown)} ids match no diagnosis of these rows, such as {unknown[0]}")
    return frame.filter(pl.col("well").is_in(frame["well"].gather(rows).implode())), notes
