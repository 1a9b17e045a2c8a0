"""Names inside topics and tags: escaping them, and picking them out with patterns."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from liftwatch.edge_runtime.errors import InputError

# Far above any asset register's names, and short enough to sit in a topic or a log line.
NAME_LENGTH = 128

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_WILDCARD = re.compile(r"(\{\w+\}|\*)")


def topic_level(name: str) -> str:
    """Return `name` as exactly one topic level: "Smith #1/A" becomes "Smith %231%2FA"."""
    return "".join(quote(c, safe="") if c in "/+#%$" or not c.isprintable() else c for c in name)


def from_level(level: str) -> str:
    return unquote(level)


def well_name(value: object) -> str:
    name = str(value) if type(value) is int else value
    if not isinstance(name, str) or not 0 < len(name) <= NAME_LENGTH or _CONTROL.search(name):
        raise InputError(
            f"{value!r:.60} is not a well's name: "
            f"use 1 to {NAME_LENGTH} characters and no control characters"
        )
    return name


def fill(template: str, names: Mapping[str, object]) -> str:
    """Replace each {name} in `template`. Raises KeyError for one that `names` lacks."""
    return _PLACEHOLDER.sub(lambda match: str(names[match[1]]), template)


def topic_filter(pattern: str) -> str:
    """The MQTT subscription that covers a topic pattern."""
    return "/".join("+" if _WILDCARD.search(level) else level for level in pattern.split("/"))


def topic_regex(pattern: str) -> re.Pattern[str]:
    """Match topics. A final # is captured as `rest`."""
    *levels, last = pattern.split("/")
    parts = [_level(level) for level in levels]
    parts.append("(?P<rest>.*)" if last == "#" else _level(last))
    return _compile("/".join(parts), pattern)


def tag_regex(pattern: str) -> re.Pattern[str]:
    return _compile(_translate(pattern, stops=""), pattern)


def _level(level: str) -> str:
    if level == "+":
        return "[^/]*"
    if "+" in level or "#" in level:
        raise ValueError(f"{level!r}: + must fill a whole level, and # only the last one")
    return _translate(level, stops="/")


def _translate(pattern: str, stops: str) -> str:
    # A placeholder ends at the character that follows it, so matching never backtracks.
    first, *rest = _WILDCARD.split(pattern)
    regex = re.escape(first)
    for wildcard, literal in zip(rest[::2], rest[1::2], strict=True):
        ends = stops + literal[:1]
        body = f"[^{re.escape(ends)}]+" if ends else ".+"
        regex += body if wildcard == "*" else f"(?P<{wildcard[1:-1]}>{body})"
        regex += re.escape(literal)
    return regex


def _compile(regex: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(regex, re.DOTALL)
    except re.error:
        raise ValueError(f"{pattern!r}: give each {{placeholder}} a name of its own") from None
