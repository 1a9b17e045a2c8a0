"""Lengths of time as people write them: 500ms, 90s, 15min, 48h, 14d."""

import re

from liftwatch.edge_runtime.errors import InputError

_UNITS = {"d": 86_400_000, "h": 3_600_000, "min": 60_000, "s": 1000, "ms": 1}


def parse_duration(text: str) -> int:
    """Milliseconds."""
    if text.strip() == "0":
        return 0
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+)", text.strip().lower())
    if not match or match[2] not in _UNITS:
        raise InputError(f"{text!r} is not a length of time: write it like 90s, 15min, 48h or 14d")
    return round(float(match[1]) * _UNITS[match[2]])


def format_duration(millis: int) -> str:
    """In the largest unit that divides it; days only from three up, so that 48h reads as usual."""
    units = [(name, size) for name, size in _UNITS.items() if name != "d" or millis > 2 * size]
    return next(f"{millis // size}{name}" for name, size in units if millis % size == 0)
