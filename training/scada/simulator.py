"""Simulated progressive cavity pump wells: labelled episodes, or a year with only failure dates."""

import numpy as np
import polars as pl

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.scada.pump import DAY, FAULTS, Clock, readings

_START_MS = 1_767_225_600_000  # the start of 2026
_VISIBLE = 0.2  # the severity from which a row is labelled as the fault
_HOUR = 60


def simulate(wells: int, seed: int) -> pl.DataFrame:
    """16 days of minutes. Every sixth well stays healthy; each other one develops a fault."""
    conditions = (*FAULTS, "normal")
    return pl.concat(
        _episode(
            n, conditions[n % len(conditions)], Clock(16 * DAY, 1, np.random.default_rng([seed, n]))
        )
        for n in range(wells)
    )


def _episode(number: int, condition: str, clock: Clock) -> pl.DataFrame:
    onset, growth = clock.rng.uniform(5, 8) * DAY, clock.rng.uniform(2, 5) * DAY
    severity = np.clip((clock.minutes - onset) / growth, 0, 1)
    running = ~clock.spells(0.04, 8 * _HOUR)
    frame = _frame(number, readings(condition, severity, running, clock), running, clock)
    frame = frame.with_columns(label=np.where(severity >= _VISIBLE, condition, "normal"))
    return frame.filter(~clock.spells(0.2, 4 * _HOUR))  # The link drops.


def simulate_year(wells: int, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Hourly rows with no labels, and the list of failures: well, date, cause.

    Pumps fail after a fault has grown for 5 to 25 days, and are replaced by one of another size.
    Wells lack sensors, and gauges die for weeks.
    """
    years = [_year(n, np.random.default_rng([seed, n])) for n in range(wells)]
    return pl.concat(rows for rows, _ in years), pl.concat(failures for _, failures in years)


def _year(number: int, rng: np.random.Generator) -> tuple[pl.DataFrame, pl.DataFrame]:
    year, lives, ends, causes, now = Clock(365 * 24, _HOUR, rng), [], [], [], 0
    while now < year.count:
        hours, down = int(24 * (40 + rng.exponential(220))), int(24 * rng.uniform(3, 10))
        clock, cause = Clock(hours + down, _HOUR, rng), str(rng.choice(FAULTS))
        left = (hours - np.arange(clock.count)) / (24 * rng.uniform(5, 25))
        running = (left > 0) & ~clock.spells(0.04, 12 * _HOUR)
        lives.append(
            readings(cause, np.clip(1 - left, 0, 1), running, clock) | {"running": running}
        )
        if now + hours < year.count:
            ends.append(now + hours)
            causes.append(cause)
        now += clock.count
    columns = {
        name: np.concatenate([life[name] for life in lives])[: year.count] for name in lives[0]
    }
    running = columns.pop("running")
    frame = _frame(number, {name: _worn(x, year) for name, x in columns.items()}, running, year)
    failures = frame[ends].select(
        "well", date="timestamp", cause=pl.Series(causes, dtype=pl.String)
    )
    return frame.filter(~year.spells(0.05, 12 * _HOUR)), failures


def _worn(x: Array, clock: Clock) -> Array:
    """One gauge in eight was never fitted; the others may stick, or send a sentinel."""
    if clock.rng.random() < 1 / 8:
        return np.full(len(x), np.nan)
    return np.where(clock.spells(0.3 / 365, 45 * DAY), clock.rng.choice([0, 32, -9999]), x)


def _frame(number: int, channels: dict[str, Array], running: Array, clock: Clock) -> pl.DataFrame:
    times = pl.Series(_START_MS + 60_000 * clock.minutes).cast(pl.Datetime("ms", "UTC"))
    columns = {name: pl.Series(x, dtype=pl.Float32).fill_nan(None) for name, x in channels.items()}
    return pl.DataFrame(
        {"well": f"pcp-{number:03d}", "timestamp": times, **columns, "running": running}
    )
