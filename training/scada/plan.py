"""Choosing the grid and the window, and describing the gauges. Labels play no part."""

import math

import numpy as np
import polars as pl

from liftwatch.edge_runtime.durations import format_duration, parse_duration
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.rows import LARGEST, SENTINELS
from liftwatch.edge_runtime.scada.gauges import FINE
from liftwatch.edge_runtime.scada.spec import MAX_VALUES, MIN_CELLS, ScadaSpec
from liftwatch.training.settings import Settings
from liftwatch.training.task import Options, input_fields, options_for

_ROUND_LENGTHS = [
    parse_duration(f"{count}{unit}")
    for unit, counts in {
        "ms": (100, 200, 500),
        "s": (1, 2, 5, 10, 15, 20, 30),
        "min": (1, 2, 4, 5, 10, 15, 20, 30),
        "h": (1, 2, 3, 4, 6, 8, 12, 24, 48),
        "d": (4, 8, 16, 32),
    }.items()
    for count in counts
]
_USUAL_WINDOW = parse_duration("48h")
_ENOUGH_CELLS = 16  # A default window grows past 48 hours to hold this many readings.
_IMPOSSIBLE = 20  # times the span of ordinary readings beyond them


class ScadaOptions(Options, frozen=True):
    denoise: str = ""  # channels to denoise, separated by commas, or "all"
    remove_outliers: bool = False


def plan(frame: pl.DataFrame, settings: Settings) -> ScadaSpec:
    if "timestamp" not in frame or not frame["timestamp"].count():
        raise InputError("scada needs a `timestamp` column; name it with --column timestamp=HEADER")
    kinds = input_fields(frame, settings)
    channels = [name for name, kind in kinds.items() if kind == "number"]
    if not channels or (settings.inputs and len(channels) < len(kinds)):
        found = ", ".join(f"{name} ({kind})" for name, kind in kinds.items()) or "none"
        raise InputError(f"scada's inputs must be columns of numbers, and these are: {found}")
    options = options_for(ScadaOptions, settings)
    keys = ["well", "case"] if "case" in frame else ["well"]
    period = parse_duration(settings.period) if settings.period else _period(frame, keys, channels)
    if period < 1:
        raise InputError("--period must be longer than zero")
    window = _cells("window", settings.window, period) or _window(
        frame, keys, period, len(channels)
    )
    gauges = {name: _gauge(frame, name) for name in channels}
    try:
        return ScadaSpec(
            fields=dict.fromkeys(channels, "number"),
            left_out={name: "it does not hold numbers" for name in kinds if name not in channels},
            period=period,
            window=window,
            stride=_cells("stride", settings.stride, period) or max(1, window // 4),
            limits={name: limits for name, (limits, _) in gauges.items()},
            fine=[name for name, (_, fine) in gauges.items() if fine],
            fewest=_fewest(frame, channels),
            denoise=_chosen(options.denoise, channels),
            remove_outliers=options.remove_outliers,
        )
    except ValueError as error:
        step = format_duration(period)
        raise InputError(f"{error}; the period is {step}, so change --window or --period") from None


def _fewest(frame: pl.DataFrame, channels: list[str]) -> int:
    """Half of the channels that the typical well has."""
    fitted = pl.sum_horizontal(pl.col(name).is_not_null().any() for name in channels)
    return math.ceil(float(np.median(frame.group_by("well").agg(count=fitted)["count"])) / 2)


def _chosen(text: str, channels: list[str]) -> list[str]:
    names = channels if text == "all" else [name.strip() for name in text.split(",") if name]
    if unknown := [name for name in names if name not in channels]:
        raise InputError(f"denoise names {unknown[0]!r}; the channels are {', '.join(channels)}")
    return names


def _period(frame: pl.DataFrame, keys: list[str], channels: list[str]) -> int:
    """The fastest channel's median step, rounded where clock jitter has moved it."""
    step = pl.col("timestamp").dt.epoch("ms").diff().over(keys).alias("step")
    medians = [
        frame.lazy().filter(pl.col(name).is_not_null()).select(step).filter(pl.col("step") > 0)
        for name in channels
    ]
    found = [each.select(pl.col("step").quantile(0.5)).collect().item() for each in medians]
    if not any(found):
        raise InputError("no well has readings at two different times; scada needs a history")
    usual = int(min(filter(None, found)))
    rounded = min(_ROUND_LENGTHS, key=lambda length: abs(length - usual))
    return rounded if abs(rounded - usual) <= 0.1 * usual else usual


def _cells(name: str, text: str | None, period: int) -> int | None:
    if text is None:
        return None
    cells, rest = divmod(parse_duration(text), period)
    if rest or not cells:
        raise InputError(
            f"--{name} {text} is not a whole number of periods ({format_duration(period)}); "
            "change it, or set --period"
        )
    return cells


def _window(frame: pl.DataFrame, keys: list[str], period: int, channels: int) -> int:
    """The round length nearest 48 hours that three quarters of the cases hold twice over."""
    time = pl.col("timestamp").dt.epoch("ms")
    spans = frame.group_by(keys).agg(span=time.max() - time.min() + period)["span"]
    longest = min(
        float(np.quantile(spans.drop_nulls(), 0.25)) / 2,
        max(_USUAL_WINDOW, _ENOUGH_CELLS * period),
        MAX_VALUES // channels * period,
    )
    length = max((length for length in _ROUND_LENGTHS if length <= longest), default=0)
    return max(MIN_CELLS, length // period)


def _gauge(frame: pl.DataFrame, name: str) -> tuple[tuple[float, float], bool]:
    """A channel's possible range, and whether it is fine in most wells."""
    x = pl.col(name).cast(pl.Float64)
    usable = frame.lazy().filter((x.abs() < LARGEST) & ~x.is_in(list(SENTINELS)))
    wells = (
        usable.group_by("well")
        .agg(low=x.quantile(0.01), high=x.quantile(0.99), moves=(x.diff() != 0).mean())
        .collect()
    )
    # Wells where the gauge never moves are no guide: it may be stuck at any value there.
    moving = wells.filter(pl.col("high") > pl.col("low"))
    if moving.is_empty():
        return (-LARGEST, LARGEST), False
    low, high = float(np.min(moving["low"].to_numpy())), float(np.max(moving["high"].to_numpy()))
    reach = _IMPOSSIBLE * max(high - low, abs(low), abs(high))
    return (low - reach, high + reach), bool(np.median(moving["moves"].to_numpy()) > FINE)
