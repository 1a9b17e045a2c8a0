"""A set of labelled cards in CIFAR-10's binary format, as the paper stores them."""

from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.dataset import Dataset
from liftwatch.training.dynacard.task import plan
from liftwatch.training.examples import truth_column
from liftwatch.training.rows import samples_of
from liftwatch.training.settings import Settings
from liftwatch.training.validation import assign_folds

_BATCHES = 5
_MOST_CLASSES = 256  # a label is one byte


def write_cifar(frame: pl.DataFrame, folder: Path, seed: int = 0) -> Counter[str]:
    """About a fifth of the cards, in whole wells, are the test batch. Counts where cards went."""
    data, counts = _drawn(frame)
    pixels = (data.tensors["image"] * 255).round().astype(np.uint8).reshape(len(data), -1)
    records = np.column_stack([data.y.astype(np.uint8), pixels])
    held_out = assign_folds(data, 5, seed) == 0
    training = np.random.default_rng(seed).permutation(records[~held_out])
    folder.mkdir(parents=True, exist_ok=True)
    for number, batch in enumerate(np.array_split(training, _BATCHES), 1):
        (folder / f"data_batch_{number}.bin").write_bytes(batch.tobytes())
    (folder / "test_batch.bin").write_bytes(records[held_out].tobytes())
    names = "".join(" ".join(name.split()) + "\n" for name in data.classes)
    (folder / "batches.meta.txt").write_text(names, encoding="utf-8")
    return Counter({"for training": len(training), "for testing": int(held_out.sum())}) + counts


def _drawn(frame: pl.DataFrame) -> tuple[Dataset, Counter[str]]:
    spec, labels = plan(frame, Settings()), truth_column(frame, None)
    images, rows, left_out = [], [], Counter[str]()
    for row, sample in samples_of(frame, spec.sampler(["image"])):
        if sample.prepared and labels[row] is not None:
            images.append(sample.prepared.tensors["image"])
            rows.append(row)
        else:
            left_out[f"left out: {sample.reason or 'no label'}"] += 1
    wells, groups = np.unique(frame["well"].gather(rows).to_numpy(), return_inverse=True)
    classes, y = np.unique(labels.gather(rows).to_numpy(), return_inverse=True)
    if len(wells) < 2:
        raise InputError("a test batch needs usable, labelled cards of two wells or more")
    if len(classes) > _MOST_CLASSES:
        raise InputError(f"`label` has {len(classes)} values; the format holds {_MOST_CLASSES}")
    tensors = {"image": np.concatenate(images)}
    return Dataset(spec, tensors, y, groups, np.array(rows), classes.tolist()), left_out
