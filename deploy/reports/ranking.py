"""Which wells to look at first."""

from array import array
from dataclasses import dataclass

import numpy as np
import polars as pl

from liftwatch.deploy.reports.alarms import with_alarms
from liftwatch.edge_runtime.bundle import Manifest
from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.sampler import Sample

# A fault is a latest answer that the alarm rules have not yet confirmed. It ranks with a warning.
_TIERS = {"alarm": 0, "warning": 1, "fault": 1, "unsure": 2, "unknown": 3, "stopped": 4, "ok": 5}
_RECENT = 3  # answers averaged into a well's risk: as many as confirm an alarm
# An old "normal" says nothing about today. Exports of different wells often end hours apart.
_SILENT_STEPS, _DAY = 10, 86_400_000
_SCHEMA = {
    "row": pl.Int64,
    "well": pl.String,
    "case": pl.String,
    "timestamp": pl.Int64,
    "status": pl.String,
}


@dataclass
class Standing:
    """A well at the end of the data. `samples` are those of its latest case, in time order."""

    well: str
    urgency: str = "unknown"
    finding: str | None = None
    risk: float | None = None  # the recent probability of any fault, or the recent estimate
    since: str | None = None
    reason: str | None = "too few rows for a diagnosis"
    latest: Diagnosis | None = None
    samples: pl.DataFrame | None = None

    @property
    def evidence(self) -> list[str]:
        return [each.name for each in self.latest.evidence] if self.latest else []


class History:
    """Keeps a few numbers of each diagnosis, and the whole of each well's latest."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._width = len(manifest.classes) or 3
        self._samples: list[tuple[int, str, str, int | None, str]] = []
        self._answers, self._end = array("f"), 0
        self._latest: dict[str, tuple[int, Diagnosis]] = {}

    def add(self, row: int, sample: Sample, found: Diagnosis) -> None:
        self._samples.append((row, sample.well, sample.case, sample.timestamp, found.status))
        self._answers.extend(found.answer() or [np.nan] * self._width)
        time = sample.timestamp or 0
        self._end = max(self._end, time)
        if time >= self._latest.get(sample.well, (0,))[0]:
            self._latest[sample.well] = time, found

    @property
    def answers(self) -> Array:
        return np.asarray(self._answers, np.float64).reshape(-1, self._width)

    def ranking(self, wells: pl.Series) -> list[Standing]:
        """Every one of `wells`: one that got no diagnosis must not pass for healthy."""
        samples, answers = pl.DataFrame(self._samples, _SCHEMA, orient="row"), self.answers
        by_well = with_alarms(samples, answers, self._manifest).partition_by("well", as_dict=True)
        standings = [
            self._standing(well, by_well[well,], answers) if (well,) in by_well else Standing(well)
            for well in wells.unique().sort()
        ]
        return sorted(standings, key=self._place)

    def _standing(self, well: str, samples: pl.DataFrame, answers: Array) -> Standing:
        manifest, latest = self._manifest, self._latest[well][1]
        if manifest.task == "scada":
            samples = samples.filter(case=latest.case)
        state, fault, since = samples.select("state", "fault", "since").row(-1)
        own = answers[samples["sample"].to_numpy()]
        recent = own[~np.isnan(own[:, 0])][-_RECENT:]
        standing = Standing(
            well, finding=latest.label, reason=latest.reason, latest=latest, samples=samples
        )
        if len(recent) and manifest.healthy:
            standing.risk = 1 - float(recent[:, manifest.classes.index(manifest.healthy)].mean())
        elif len(recent):
            standing.risk = float(recent[:, 1].mean())
        if state != "cleared":
            standing.urgency = "alarm" if state == "raised" else "warning"
            standing.finding, standing.since = fault, since
        elif latest.label not in (None, manifest.healthy):
            standing.urgency = "fault"
        elif self._fell_silent(samples["timestamp"].drop_nulls().to_numpy()):
            standing.reason = "its data ends well before the other wells' does"
        elif latest.status != "bad_data":
            standing.urgency = latest.status
        return standing

    def _fell_silent(self, times: Array) -> bool:
        if len(times) < 2:
            return False
        return bool(self._end - times[-1] > max(_SILENT_STEPS * np.median(np.diff(times)), _DAY))

    def _place(self, standing: Standing) -> tuple[int, float]:
        """Estimates have no alarm: the lowest comes first."""
        if self._manifest.classes:
            return _TIERS[standing.urgency], -round(standing.risk or 0, 4)
        return standing.risk is None, standing.risk or 0
