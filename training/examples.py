"""From a table to labelled examples, through the gateway's own preprocessing."""

import heapq
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.model import stack
from liftwatch.edge_runtime.rows import Values, to_number
from liftwatch.edge_runtime.spec import Prepared, Spec, Tensors
from liftwatch.training.dataset import Dataset
from liftwatch.training.outcomes import SAMPLE_COLUMNS
from liftwatch.training.rows import samples_of
from liftwatch.training.settings import Settings

ABNORMAL = "abnormal"  # the one fault of a model trained without labels
_KEPT_VALUES = 96  # samples whose raw values are kept for the parity check, spread over classes
MAX_CLASSES = 100  # more than this is a column of ids or measurements, not of conditions


@dataclass(frozen=True)
class Examples:
    data: Dataset  # the usable samples; `data.samples` numbers the rows of `samples`
    samples: pl.DataFrame  # every labelled sample of a running pump, `bad_data` included
    values: list[Values]  # a few samples' inputs


def collect(
    frame: pl.DataFrame,
    spec: Spec,
    wanted: Collection[str],
    settings: Settings,
    *,
    estimates: bool,
    labelled: bool = True,
) -> Examples:
    truths = truth_column(frame, settings.target if estimates else None)
    records, prepared = [], []
    kept: dict[object, list[tuple[float, int, Values]]] = defaultdict(list)
    rng = np.random.default_rng(settings.seed)
    for row, sample in samples_of(frame, spec.sampler(wanted)):
        if (truth := truths[row]) is None or sample.status == "stopped":
            continue
        ready = sample.prepared
        status = "unsure" if ready and ready.doubt else sample.status
        reason = ready.doubt if ready else sample.reason
        dead = ready.dead if ready else []
        records.append((row, sample.well, sample.case, sample.timestamp, status, reason, dead))
        if ready:
            prepared.append(ready)
            heap = kept[None if estimates else truth]
            push = heapq.heappush if len(heap) < _KEPT_VALUES else heapq.heappushpop
            push(heap, (rng.random(), len(records), spec.as_probe(sample.values)))
    samples = pl.DataFrame(records, SAMPLE_COLUMNS | {"dead": pl.List(pl.String)}, orient="row")
    samples = samples.with_columns(truth=truths.gather(samples["row"]))
    _check_usable(samples)
    each = max(2, _KEPT_VALUES // len(kept))
    ranked = [list(enumerate(heapq.nlargest(each, heap))) for heap in kept.values()]
    values = [entry[2] for _, entry in sorted((e for r in ranked for e in r), key=lambda e: e[0])]
    return Examples(_dataset(spec, samples, prepared, settings, labelled), samples, values)


def tensors_of(frame: pl.DataFrame, spec: Spec, wanted: Collection[str]) -> Tensors:
    prepared = [s.prepared for _, s in samples_of(frame, spec.sampler(wanted)) if s.prepared]
    if not prepared:
        raise InputError("no row has usable inputs; `liftwatch check` shows what was read")
    return stack(prepared)[0]


def truth_column(frame: pl.DataFrame, target: str | None) -> pl.Series:
    name = target or "label"
    if name not in frame or not frame[name].count():
        cure = "name it with --target" if target else "name the column that holds the conditions"
        raise InputError(f"no {name!r} column with values among {', '.join(frame.columns)}; {cure}")
    if not target:
        return frame[name]
    if not frame[name].dtype.is_numeric():
        raise InputError(f"the target {name!r} does not hold numbers; name another with --target")
    return frame[name].map_elements(to_number, pl.Float64).fill_nan(None)


def _check_usable(samples: pl.DataFrame) -> None:
    if samples.is_empty():
        raise InputError(
            "no labelled row or window of a running pump was found; for scada, try a shorter "
            "--window. `liftwatch check` shows what was read"
        )
    if (samples["status"] == "bad_data").all():
        raise InputError(f"nothing labelled is usable; most often: {samples['reason'].mode()[0]}")


def _dataset(
    spec: Spec, samples: pl.DataFrame, prepared: list[Prepared], settings: Settings, labelled: bool
) -> Dataset:
    usable = samples.with_row_index().filter(pl.col("status") != "bad_data")
    tensors, counts = stack(prepared)
    keys = pl.struct("well", "case") if settings.group == "case" else pl.col("well")
    groups = usable.select(keys.rank("dense") - 1).to_series().to_numpy().astype(np.int64)
    if groups.max() == 0:
        raise InputError(
            f"only one {settings.group} has usable labelled data, so nothing is left to validate "
            "on; add another well, or mark episodes in a `case` column and pass --group case"
        )
    y, classes, healthy = usable["truth"].to_numpy(), [], None
    if usable["truth"].dtype == pl.String:
        classes = sorted({*usable["truth"], *([] if labelled else [ABNORMAL])})
        healthy = _healthy(classes, settings.healthy)
        y = usable["truth"].cast(pl.Enum(classes)).to_physical().to_numpy().astype(np.int64)
    numbers = usable["index"].to_numpy().astype(np.int64)
    y, groups, numbers = (array.repeat(counts) for array in (y, groups, numbers))
    return Dataset(spec, tensors, y, groups, numbers, classes, healthy)


def _healthy(classes: list[str], wanted: str) -> str:
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"`label` has {len(classes)} different values, and at most {MAX_CLASSES} are allowed; "
            "it should name conditions"
        )
    if len(classes) < 2:
        raise InputError(f"every usable label is {classes[0]!r}; add examples of another condition")
    matches = [name for name in classes if name.casefold() == wanted.casefold()]
    if len(matches) != 1:
        problem = "spelled in several ways" if matches else "absent"
        raise InputError(
            f"the healthy label {wanted!r} is {problem}: the labels are {', '.join(classes)}. "
            "Give it one spelling, and name it with --healthy"
        )
    return matches[0]
