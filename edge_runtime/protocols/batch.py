"""What every format decodes to, before its tags are mapped to wells and fields."""

import base64
from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec
import numpy as np

from liftwatch.edge_runtime.rows import Array, Values, to_millis

BatchKind = Literal["live", "history", "gone"]
Reading = tuple[object, BatchKind, Values]  # The first is a time as it was sent, or None.


class Batch(msgspec.Struct, gc=False):
    """Values by tag, all read at one time. None stands for a bad or missing reading.

    `names` holds what the payload says of its source, such as a device's name. A `history`
    batch is backfill, and a `gone` batch lists tags whose source has died.
    """

    names: Mapping[str, object]
    timestamp: int | None
    values: Values
    kind: BatchKind = "live"


def batches_of(names: Mapping[str, object], readings: Iterable[Reading]) -> list[Batch]:
    """Join neighbouring readings that share a time. A tag's second reading starts a new batch."""
    batches: list[Batch] = []
    last: tuple[object, BatchKind] | None = None
    for time, kind, values in readings:
        if (time, kind) == last and batches[-1].values.keys().isdisjoint(values):
            batches[-1].values.update(values)
        else:
            batches.append(Batch(names, millis_or_none(time), values, kind))
            last = time, kind
    return batches


def millis_or_none(time: object) -> int | None:
    return None if time is None else to_millis(time)


def packed(samples: Array) -> dict[str, str]:
    """Samples in a row's packed form: a sixth of a list's memory, and no work for each sample."""
    with np.errstate(over="ignore", invalid="ignore"):
        data = samples.astype("<f4").tobytes()
    return {"dtype": "float32", "data": base64.b64encode(data).decode()}
