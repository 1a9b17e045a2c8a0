"""What the gateway's alarm rules make of a run of answers, and how well that serves."""

from dataclasses import dataclass

import polars as pl

from liftwatch.edge_runtime.bundle import Manifest
from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.gateway.alarms import Alarm, Tracker, policy_of
from liftwatch.edge_runtime.rows import Array
from liftwatch.training.outcomes import Outcomes

MONTH = 30.44 * 86_400_000
_LONGEST_STEP = 3  # A longer step, in usual steps, is a gap: nobody was watching.


@dataclass(frozen=True)
class AlarmScores:
    """Times are milliseconds. `events` has well, fault, start, end, warned, raised, named."""

    events: pl.DataFrame
    false_alarms: int
    healthy_months: float
    healthy_in_alarm: float  # a share of the healthy samples; it shows an alarm that never clears

    @property
    def caught(self) -> pl.DataFrame:
        return self.events.drop_nulls("raised")


def streams(manifest: Manifest) -> list[str]:
    """Windows never span two cases, which may overlap in time. Other cases are only names."""
    return ["well", "case"] if manifest.task == "scada" else ["well"]


def with_alarms(samples: pl.DataFrame, answers: Array, manifest: Manifest) -> pl.DataFrame:
    """`samples` in time order, with `sample` (its row in `answers`), `state`, `fault`, `since`."""
    keys, policy = streams(manifest), policy_of(manifest)
    ordered = samples.with_row_index("sample").sort([*keys, "timestamp"], maintain_order=True)
    published: list[Alarm | None] = []
    for own in ordered.partition_by(keys):
        tracker = Tracker()
        for at, time, status in own.select("sample", "timestamp", "status").iter_rows():
            diagnosis = Diagnosis("", "", None, manifest.name, manifest.version, status)
            if manifest.classes and status in ("ok", "unsure"):
                odds = dict(zip(manifest.classes, answers[at].tolist(), strict=True))
                diagnosis.probabilities, diagnosis.label = odds, max(odds, key=odds.__getitem__)
                tracker.update(diagnosis, time, policy)
            elif status == "stopped":
                tracker.update(diagnosis, time, policy)
            published.append(tracker.published)
    return ordered.with_columns(
        state=pl.Series(
            [alarm.state if alarm else "cleared" for alarm in published], dtype=pl.String
        ),
        fault=pl.Series([alarm and alarm.label for alarm in published], dtype=pl.String),
        since=pl.Series([alarm and alarm.since for alarm in published], dtype=pl.String),
    )


def alarm_scores(outcomes: Outcomes, frame: pl.DataFrame, manifest: Manifest) -> AlarmScores | None:
    """None for estimates, and for rows with no times.

    An event is an unbroken run of rows with one fault's label. It is caught if the alarm is up
    during it. A false alarm is one that goes up on a healthy sample.
    """
    if not outcomes.classes or outcomes.frame["timestamp"].null_count():
        return None
    keys = streams(manifest)
    samples = with_alarms(outcomes.frame, outcomes.answers, manifest)
    raised, step = pl.col("state") == "raised", pl.col("timestamp").diff().over(keys)
    samples = samples.with_columns(
        raised=raised,
        rose=raised & ~raised.shift(fill_value=False).over(keys),
        step=step.clip(0, _LONGEST_STEP * step.filter(step > 0).median()),
    )
    healthy = samples.filter(truth=outcomes.healthy)
    faulty = samples.filter(pl.col("truth") != outcomes.healthy)
    return AlarmScores(
        _events(faulty, frame, keys),
        int(healthy["rose"].sum()),
        float(healthy["step"].sum()) / MONTH,
        float(healthy["raised"].sum()) / max(1, len(healthy)),
    )


def _events(faulty: pl.DataFrame, frame: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The table's rows give an event's limits, as a window may end well inside them."""
    keys, time = [key for key in keys if key in frame], pl.col("timestamp")
    runs = (
        frame.select(*keys, "label", time.dt.epoch("ms"))
        .with_row_index("row")
        .sort([*keys, "timestamp"], maintain_order=True)
        .select("row", "timestamp", event=pl.struct(*keys, "label").rle_id())
    )
    limits = runs.group_by("event").agg(start=time.min(), end=time.max())
    seen = faulty.join(runs.select(pl.col("row").cast(pl.Int64), "event"), "row").group_by("event")
    found = seen.agg(
        pl.first("well"),
        fault=pl.first("truth"),
        warned=time.filter(pl.col("state") != "cleared").min(),
        raised=time.filter("raised").min(),
        named=(pl.col("raised") & (pl.col("fault") == pl.col("truth"))).any(),
    )
    return found.join(limits, "event").sort("event").drop("event")
