"""Choose a model's sample rate and segment length from the recordings that it will learn from."""

import math
from typing import Annotated

import numpy as np
import polars as pl
from msgspec import Meta

from liftwatch.edge_runtime.errors import BadData, InputError
from liftwatch.edge_runtime.vibration import waveform
from liftwatch.edge_runtime.vibration.features import SHORTEST, contrast, dullness, measure
from liftwatch.edge_runtime.vibration.spec import FIELDS, VibrationSpec
from liftwatch.edge_runtime.vibration.waveform import Floats
from liftwatch.training.settings import Settings
from liftwatch.training.task import Options, options_for

SECONDS = 0.2  # Two turns of a shaft at 600 rpm.
STRAYS = 0.05  # This share of the rows may be too slow or too short without holding back the rest.


class VibrationOptions(Options, frozen=True):
    rate: Annotated[float, Meta(ge=1, le=1e9)] | None = None  # the model's sample rate in Hz
    segment: Annotated[int, Meta(ge=SHORTEST)] | None = None  # samples at that rate


def plan(frame: pl.DataFrame, settings: Settings) -> VibrationSpec:
    options, recordings = options_for(VibrationOptions, settings), _recordings(frame)
    rate, length = options.rate or _lowest(recordings["sample_rate"]), options.segment
    if length is None:
        seen = recordings["waveform"].list.len() * rate / recordings["sample_rate"]
        length = min(int(_lowest(seen)), max(2 ** round(math.log2(SECONDS * rate)), SHORTEST))
    if length < SHORTEST:
        raise InputError(
            f"segments of {length} samples are too short to show a spectrum; "
            f"give waveforms of at least {SHORTEST}"
        )
    levels, measured = _survey(recordings, rate, length)
    return VibrationSpec(
        fields=FIELDS,
        sample_rate=rate,
        length=length,
        quietest=float(np.quantile(levels, 0.005)),
        loudest=float(np.quantile(levels, 0.999)),
        flattest=float(np.quantile(contrast(measured), 0.005)),
        dullest=float(np.quantile(dullness(measured), 0.995)),
    )


def _recordings(frame: pl.DataFrame) -> pl.DataFrame:
    for name in FIELDS:
        if name not in frame.columns:
            raise InputError(f"there is no `{name}` column; add it, or map another column to it")
    usable = frame.select(*FIELDS).filter(
        pl.col("waveform").is_not_null() & pl.col("sample_rate").is_between(1, 1e9)
    )
    if usable.is_empty():
        raise InputError("no row has both a `waveform` and a `sample_rate` in Hz; fill them in")
    return usable


def _lowest(values: pl.Series) -> float:
    return float(np.quantile(values.to_numpy(), STRAYS, method="lower"))


def _survey(recordings: pl.DataFrame, rate: float, length: int) -> tuple[list[float], Floats]:
    """The RMS of every segment, and the features of each recording's first."""
    levels: list[float] = []
    measured, refusal = [], None
    for samples, own_rate in zip(recordings["waveform"], recordings["sample_rate"], strict=True):
        try:
            shapes, rms = waveform.segments(samples.to_numpy(), own_rate, rate, length, 0)
        except BadData as error:
            refusal = refusal or error
            continue
        levels += rms.tolist()
        measured.append(measure(shapes[:1], rms[:1]))
    if not levels:
        raise InputError(f"no waveform is usable; the first: {refusal}")
    return levels, np.concatenate(measured)
