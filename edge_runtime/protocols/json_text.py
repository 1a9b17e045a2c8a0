"""Parsing JSON from the network within the limits on nesting and array length."""

import json
import re
from collections.abc import Collection
from typing import Any

import msgspec

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.protocols.names import NAME_LENGTH
from liftwatch.edge_runtime.protocols.settings import Limits
from liftwatch.edge_runtime.rows import SAMPLE_TYPES

# An empty object is 3 bytes on the wire and 64 in memory, so they are counted before parsing.
_CONTAINERS = 250_000
_SAMPLE_BYTES = {name: int(code[-1]) for name, code in SAMPLE_TYPES.items()}

_WORD = re.compile(rb"[A-Za-z][\w \r\n/.-]*")
_WORDS = {b"true": True, b"false": False, b"null": None, b"nan": None}

_decode = msgspec.json.Decoder().decode


def parse(payload: bytes, limits: Limits) -> Any:
    containers = payload.count(b"{") + payload.count(b"[")
    if containers > _CONTAINERS:
        raise InputError(f"more than {_CONTAINERS:,} objects and arrays: send smaller batches")
    try:
        document = _decode(payload)
    except (ValueError, RecursionError):
        document = _decode_with_nan(payload)
    # Few messages are big enough to break either limit, and the rest skip the walk.
    if containers > limits.depth or len(payload) > 2 * limits.array_length:
        _check(document, limits, 1)
    return document


def _decode_with_nan(payload: bytes) -> Any:
    """Python and many PLC bridges write NaN and Infinity, which JSON lacks. They become null."""
    try:
        return _decode(json.dumps(json.loads(payload, parse_constant=lambda _: None)))
    except RecursionError:
        raise InputError("JSON nested too deeply: send flat rows") from None
    except ValueError as error:
        raise InputError(f"not JSON ({error!s:.100}): check this input's `format`") from None


def _check(node: Any, limits: Limits, depth: int) -> None:
    children: Collection[Any]
    if type(node) is dict:
        children = node.values()
        width = _SAMPLE_BYTES.get(str(node.get("dtype")), _SAMPLE_BYTES["float32"])
    elif type(node) is list:
        children, width = node, _SAMPLE_BYTES["float32"]
        check_length(len(node), limits)
    else:
        return
    if depth > limits.depth:
        raise InputError(f"JSON nested over {limits.depth} deep: flatten it or raise limits.depth")
    if {dict, list, str}.isdisjoint(map(type, children)):
        return
    for child in children:
        if type(child) is str:
            check_length((len(child) * 3 // 4 - 2) // width, limits)  # as base64 samples
        elif type(child) in (dict, list):
            _check(child, limits, depth + 1)


def check_length(length: int, limits: Limits) -> None:
    if length > limits.array_length:
        raise InputError(
            f"an array of over {limits.array_length:,} values: "
            "shorten it or raise limits.array_length"
        )


def parse_bare(payload: bytes, limits: Limits) -> Any:
    """JSON, or a word without quotes such as `RUNNING` or `Bad Input`."""
    if len(payload) <= NAME_LENGTH and _WORD.fullmatch(payload):
        return _WORDS.get(payload.strip().lower(), payload.decode().strip())
    return parse(payload, limits)
