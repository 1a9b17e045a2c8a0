"""A row, from a table or from a message, and the one conversion of its values."""

import base64
import math
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from liftwatch.edge_runtime.errors import BadData, InputError

Array = NDArray[Any]
Values = dict[str, Any]

FLAGS = ("running", "workover")  # reserved fields that travel among a row's values
RESERVED = frozenset({"well", "timestamp", "case", "label", *FLAGS})
# What historians and PLCs write for "no reading". Nothing at a well measures 1e20 in any unit.
SENTINELS = frozenset({-999.25, -9999.0, -99999.0, -999999.0, -32768.0})
LARGEST = 1e20
SAMPLE_TYPES = {"int16": "<i2", "int32": "<i4", "float32": "<f4", "float64": "<f8"}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_SECONDS_BELOW = 1e11  # As seconds this is the year 5138; as milliseconds, 1973.
_LAST_MILLIS = 253_370_764_800_000  # The start of 9999, the last year that ISO 8601 can write.
_OFF = frozenset({"false", "0", "0.0", "off", "no", "stop", "stopped"})
_ON = frozenset({"true", "1", "1.0", "on", "yes", "run", "running"})


class Row(msgspec.Struct, gc=False):
    """`timestamp` is in epoch milliseconds. `values` holds the inputs and `running`."""

    well: str
    timestamp: int | None
    values: Values
    case: str = ""


def to_millis(value: object) -> int:
    """Read ISO 8601 (UTC unless it has an offset), epoch seconds or epoch milliseconds."""
    millis: float = math.nan
    if isinstance(value, str):
        millis = _parse_time(value)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        millis = value * 1000 if value < _SECONDS_BELOW else value
    if not 0 <= millis < _LAST_MILLIS:
        raise InputError(
            f"timestamp {value!r:.40} is not ISO 8601, epoch seconds or epoch milliseconds"
        )
    return round(millis)


def _parse_time(text: str) -> float:
    if text.replace(".", "", 1).isdecimal() and len(text) > 8:  # 8 digits are a date
        return to_millis(float(text))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return math.nan
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MILLISECOND


def to_iso(millis: int) -> str:
    moment = _EPOCH + millis * _MILLISECOND
    return moment.isoformat(timespec="milliseconds" if millis % 1000 else "seconds")[:-6] + "Z"


def to_number(value: Any) -> float:
    """A reading, or NaN for anything else: null, text such as `Bad Input`, a sentinel."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
    return number if -LARGEST < number < LARGEST and number not in SENTINELS else math.nan


def to_category(value: Any) -> str | None:
    if isinstance(value, float):
        return f"{value:g}" if math.isfinite(value) else None
    return str(value).strip() or None if isinstance(value, str | int) else None


def to_array(value: Any) -> Array | None:
    """float32 samples from a list, base64 float32, or `{"dtype": ..., "data": base64}`."""
    if value is None:
        return None
    try:
        if isinstance(value, str):
            value = {"dtype": "float32", "data": value}
        if isinstance(value, dict):
            raw = base64.b64decode(value["data"], validate=True)
            value = np.frombuffer(raw, SAMPLE_TYPES[value["dtype"]])
        with np.errstate(over="ignore"):
            array = np.array(value, np.float32)
    except (TypeError, ValueError, KeyError, OverflowError):
        raise BadData("is neither a list of numbers nor base64 samples") from None
    if array.ndim != 1:
        raise BadData("is not a flat list of numbers")
    return array


def to_running(value: Any) -> bool | None:
    """Whether the pump was on; None where the value does not say."""
    if isinstance(value, str):
        word = value.strip().lower()
        return True if word in _ON else False if word in _OFF else None
    number = to_number(value)
    return None if math.isnan(number) else number != 0
