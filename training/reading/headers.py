"""Which column is which field, however its header is spelled."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.reading.sheet import MAX_COLUMNS, Log, listed

# Each field's usual headers, as `key` spells them. Where a file has several, the first wins.
_WELL = (
    "well wellname wellid wellno wellnumber wellnum wellcode uwi api apinumber apino api10 api14 "
    "wellbore nodeid pumpid pumpname assetid assetname asset"
)
_TIME = (
    "timestamp datetime dateandtime date time ts timeutc utctime timestamputc datetimeutc "
    "localtime sampletime readingdate readingtime carddate cardtime proddate productiondate"
)
_EVERYWHERE = {
    "well": _WELL,
    "timestamp": _TIME,
    "case": "case caseid episode",
    "workover": "workover",
    "running": "running isrunning runstatus runstate pumprunning",
}
_LABEL = "label class fault faulttype faultclass diagnosis condition workingcondition"
_LONG = {
    "__tag": "tag tagname tagid tagpath pointname point parameter variable channel sensor signal "
    "measurement attribute metric field name",
    "__value": "value val reading tagvalue numericvalue v",
    "__quality": "quality qualitycode opcquality status q",
}
_CARD = {
    "position": "position positions surfaceposition surfacepositions surfacecardposition "
    "polishedrodposition rodposition pos displacement",
    "load": "load loads surfaceload surfaceloads surfacecardload polishedrodload rodload",
    "__card": "card cardid cardno cardnumber dynacardid strokeid",
    "__point": "point pointno pointid pointindex pointnumber sample sampleno seq sequence index",
}
_ROD_STRING = "period damping position_unit load_unit rod_lengths rod_length_unit rod_diameters"
_CARD |= {name: name.replace("_", "") for name in [*_ROD_STRING.split(), "rod_diameter_unit"]}
_WAVE = {
    "waveform": "waveform samples signal",
    "sample_rate": "samplerate samplingrate samplingfrequency fs",
}
_EVENT = {
    "well": _WELL,
    "start": "start starttime startdate from begin onset",
    "end": "end endtime enddate to until",
    "date": "failuredate faildate failuretime dateoffailure datefailed failed " + _TIME,
    "restart": "restart restartdate backonline repairdate repaired",
    "label": _LABEL + " cause failurecause rootcause failuremode failuretype event reason",
}
ALIASES = {
    "scada": _EVERYWHERE | {"label": _LABEL} | _LONG,
    "records": _EVERYWHERE | {"label": _LABEL} | _LONG,
    "dynacard": _EVERYWHERE | {"label": _LABEL} | _CARD,
    "vibration": _EVERYWHERE | {"label": _LABEL} | _WAVE,
    "efficiency": _EVERYWHERE | {"label": "label"},  # a `condition` is an input here
    "events": _EVENT,
}
KNOWN = frozenset(w for table in ALIASES.values() for ws in table.values() for w in ws.split())
WELL_HEADERS = frozenset(_WELL.split())
# pandas' names for an index, the reader's own working names, and what polars takes for a pattern.
_NAMELESS = re.compile(r"Unnamed: \d+|__.*|\*|\^.*\$")
_UNIT = re.compile(r"\s*[(\[][^()\[\]]*[)\]]\s*$")


def tidy(text: str) -> str:
    """One spelling for what looks the same: composed accents, single spaces, no controls."""
    return " ".join(
        re.sub(r"[\x00-\x1f\x7f\ufeff]", " ", unicodedata.normalize("NFC", text)).split()
    )


def key(name: str) -> str:
    """Equal for `Well Name`, `WELL_NAME` and `wellName`."""
    return re.sub(r"[\s_.:#/-]+", "", unicodedata.normalize("NFKC", tidy(name)).casefold())


def bare_key(name: str) -> str:
    """Without a unit: `Load (lb)` is a load."""
    return key(_UNIT.sub("", name))


def mapped(pairs: Iterable[str]) -> dict[str, str]:
    """`--column`'s pairs, as field -> header."""
    found = {}
    for pair in pairs:
        field, equals, header = (part.strip() for part in pair.partition("="))
        if not (field and equals and header):
            raise InputError(f"--column {pair!r}: write it as FIELD=HEADER, such as well=Asset")
        found[field] = header
    return found


def respell(names: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Each name as `known` spells it, where it matches exactly one of them."""
    keys = Counter(key(name) for name in known)
    by_key = {key(name): name for name in known if keys[key(name)] == 1}
    return {name: name if name in known else by_key.get(key(name), name) for name in names}


def assign(
    header: list[str], task: str, chosen: Mapping[str, str], fields: Collection[str], log: Log
) -> list[str | None]:
    """The field of each column; None for one that is left out."""
    header = ["" if _NAMELESS.fullmatch(name.strip()) else tidy(name) for name in header]
    _check(header, log)
    names: dict[str, str | None] = {}
    spelled = respell(chosen.values(), header)
    for field, wanted in chosen.items():
        if spelled[wanted] in header:
            names[spelled[wanted]] = f"__{field}" if f"__{field}" in ALIASES[task] else field
    for name, field in respell([n for n in header if n not in names], fields).items():
        if field in fields and field not in names.values():
            names[name] = field
    for field, rivals in _candidates(header, task, names).items():
        _settle(field, rivals, names, log)
    for name in header:
        if name not in names and name in names.values():
            log.note(f"Column {name!r} is left out: another column was chosen as {name}.")
            names[name] = None
    return [names.get(name, name) for name in header]


def _check(header: list[str], log: Log) -> None:
    if len(header) > MAX_COLUMNS:
        raise log.error(
            f"it has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}; "
            "put a curve's samples in one cell, or export fewer tags"
        )
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise log.error(f"more than one column is headed {listed(twice)}; rename or remove one")


def _candidates(
    header: list[str], task: str, taken: Mapping[str, str | None]
) -> dict[str, list[str]]:
    free = sorted((bare_key(name), len(name), name) for name in header if name not in taken)
    found = {
        field: [name for word in words.split() for bare, _, name in free if bare == word]
        for field, words in ALIASES[task].items()
    }
    if not all(found.get(part) or part in taken.values() for part in ("__tag", "__value")):
        found = {field: rivals for field, rivals in found.items() if field not in _LONG}
    return found


def _settle(field: str, rivals: list[str], names: dict[str, str | None], log: Log) -> None:
    """A second name, time or label would leak into the inputs, so it goes."""
    rivals = [name for name in rivals if name not in names]
    if rivals and field not in names.values():
        first = rivals.pop(0)
        names[first] = field
        if key(first) != key(field):
            log.note(f"Column {first!r} is read as {field.lstrip('_')}.")
    dates = [bare_key(name) for name, f in names.items() if f == field and "date" in key(name)]
    clocks = {
        word for date in dates for word in ("time", "localtime", date.replace("date", "time"))
    }
    for name in rivals:
        if field == "timestamp" and bare_key(name) in clocks and "__clock" not in names.values():
            names[name] = "__clock"
        elif field in ("well", "timestamp", "label"):
            names[name] = None
            log.note(
                f"Column {name!r} is left out: it is a second {field}. "
                f"To use it instead, give --column {f'{field}={name}'!r}."
            )
