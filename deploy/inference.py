"""A table through a bundle, by the gateway's own code."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.model import Model
from liftwatch.edge_runtime.sampler import Sample
from liftwatch.training.examples import ABNORMAL, truth_column
from liftwatch.training.outcomes import SAMPLE_COLUMNS, Outcomes
from liftwatch.training.rows import samples_of

Progress = Callable[[int], None]
_BATCH = 128


def diagnoses_of(
    model: Model, frame: pl.DataFrame, progress: Progress = lambda rows: None
) -> Iterator[tuple[int, Sample, Diagnosis]]:
    """Each diagnosis with its sample and the number of its last row."""
    batch: list[tuple[int, Sample]] = []

    def flush() -> Iterator[tuple[int, Sample, Diagnosis]]:
        found = model.diagnose([sample for _, sample in batch])
        yield from ((*pair, diagnosis) for pair, diagnosis in zip(batch, found, strict=True))
        batch.clear()

    for pair in samples_of(frame, model.sampler(), progress):
        batch.append(pair)
        if len(batch) == _BATCH:
            yield from flush()
    yield from flush()


def outcomes_of(
    model: Model, frame: pl.DataFrame, progress: Progress = lambda rows: None
) -> Outcomes:
    manifest = model.manifest
    truths = truth_column(frame, manifest.target)
    if not manifest.validation.get("labelled", True):  # It knows every fault by one name.
        faults = set(truths.drop_nulls().unique()) - {manifest.healthy}
        truths = truths.replace(dict.fromkeys(faults, ABNORMAL))
    blank = [np.nan] * (len(manifest.classes) or 3)
    records, answers = [], []
    for row, sample, found in diagnoses_of(model, frame, progress):
        if truths[row] is not None and found.status != "stopped":
            records.append(
                (row, sample.well, sample.case, sample.timestamp, found.status, found.reason)
            )
            answers.append(found.answer() or blank)
    if not records:
        raise InputError("no labelled row or window of a running pump was found to score")
    samples = pl.DataFrame(records, SAMPLE_COLUMNS, orient="row")
    samples = samples.with_columns(truth=truths.gather(samples["row"]))
    return Outcomes(samples, np.array(answers), manifest.classes, manifest.healthy)
