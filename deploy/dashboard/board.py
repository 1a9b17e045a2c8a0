"""What the dashboard knows: each well's recent results, and how urgent it is. No I/O."""

import bisect
from collections import Counter
from collections.abc import Collection
from typing import Any

import msgspec

from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.alarms import Alarm
from liftwatch.edge_runtime.gateway.status import LinkNotice, Notice, Status
from liftwatch.edge_runtime.rows import to_millis

# Most urgent first. A well that nobody can watch outranks a doubtful "normal".
STATES = ("alarm", "warning", "fault", "unwatched", "unsure", "stopped", "normal")
MESSAGE_BYTES = 2**15  # A diagnosis with two cards in it is about 2 KiB.
_POINTS = 200  # About 50 KiB for each well and model
_WELLS, _MODELS, _CLASSES = 10_000, 16, 5
_DAY = 86_400_000
# Messages are told apart by a key that only one kind has, so a site may rename its topics.
_KINDS = {"id": Diagnosis, "state": Alarm, "online": Status, "lost": LinkNotice, "silent": Notice}


class Point(msgspec.Struct, array_like=True, gc=False):
    time: int
    id: str
    status: str
    values: msgspec.Raw  # JSON: the likeliest classes, or [low, estimate, high]


class Series(msgspec.Struct):
    latest: Diagnosis | None = None
    alarm: Alarm | None = None
    points: list[Point] = []


class Well(msgspec.Struct):
    models: dict[str, Series] = {}
    notice: Notice | None = None


class Line(msgspec.Struct):
    """A well's line in the list: its most urgent finding."""

    well: str
    state: str
    finding: str
    model: str = ""
    probability: float | None = None
    time: int | None = None
    simulated: bool = False

    def rank(self) -> tuple[int, float, str]:
        doubt = -(self.probability or 0) if self.state != "normal" else 0
        return STATES.index(self.state), doubt, self.well


class Board(msgspec.Struct, dict=True, forbid_unknown_fields=True):
    """As JSON, this is the dashboard's saved state."""

    format: int = 1
    wells: dict[str, Well] = {}
    gateways: dict[str, str] = {}  # each one's trouble, or ""
    lost_links: set[str] = set()
    healthy: dict[str, str] = {}  # by model
    ignored: int = 0

    def __post_init__(self) -> None:
        self._lines: dict[str, Line] = {}

    def feed(self, payload: bytes, now: int) -> None:
        try:
            self._take(_message(payload), now)
        except (InputError, ValueError, RecursionError):
            self.ignored += 1

    def overview(self, search: str, state: str, limit: int) -> dict[str, Any]:
        lines = [self._line(name) for name in self.wells]
        search = search.casefold()
        chosen = [
            line
            for line in lines
            if state in ("", line.state) and search in f"{line.well} {line.finding}".casefold()
        ]
        counts = Counter(line.state for line in lines)
        troubles = dict.fromkeys(self.lost_links, "receives no telemetry")
        troubles |= {name: trouble for name, trouble in self.gateways.items() if trouble}
        return {
            "counts": {each: counts[each] for each in STATES},
            "matching": len(chosen),
            "wells": sorted(chosen, key=Line.rank)[:limit],
            "gateways": len(self.gateways),
            "troubles": sorted(troubles.items()),
            "ignored": self.ignored,
        }

    def detail(self, name: str) -> dict[str, Any] | None:
        if (well := self.wells.get(name)) is None:
            return None
        models: list[dict[str, Any]] = [
            {"line": self._judge(name, model, series), "healthy": self._healthy(model)}
            | msgspec.structs.asdict(series)
            for model, series in well.models.items()
        ]
        models.sort(key=lambda entry: entry["line"].rank())
        return {"line": self._line(name), "notice": _notice_text(well.notice), "models": models}

    def _take(self, message: object, now: int) -> None:
        if isinstance(message, Diagnosis):
            time = to_millis(message.timestamp) if message.timestamp else now
            _add(self._series(message.well, message.model), message, time, now)
        elif isinstance(message, Alarm):
            self._series(message.well, message.model).alarm = message
        elif isinstance(message, Notice):
            self._well(message.well).notice = message
        elif isinstance(message, LinkNotice):
            _check_room(self.lost_links, message.gateway, _WELLS)
            (self.lost_links.add if message.lost else self.lost_links.discard)(message.gateway)
        elif isinstance(message, Status):
            self._status(message)

    def _status(self, status: Status) -> None:
        _check_room(self.gateways, status.gateway, _WELLS)
        problems = "; ".join(f"{subject}: {text}" for subject, text in status.problems.items())
        self.gateways[status.gateway] = problems if status.online else "is offline"
        for name, model in status.models.items():
            if model.healthy and model.healthy != self._healthy(name):
                _check_room(self.healthy, name, _WELLS)
                self.healthy[name] = model.healthy
                self._lines.clear()

    def _well(self, name: str) -> Well:
        _check_room(self.wells, name, _WELLS)
        self._lines.pop(name, None)
        return self.wells.setdefault(name, Well())

    def _series(self, well: str, model: str) -> Series:
        models = self._well(well).models
        _check_room(models, model, _MODELS)
        return models.setdefault(model, Series())

    def _healthy(self, model: str) -> str:
        return self.healthy.get(model, "normal")

    def _line(self, name: str) -> Line:
        if name not in self._lines:
            well = self.wells[name]
            lines = [self._judge(name, model, series) for model, series in well.models.items()]
            if text := _notice_text(well.notice):
                lines.append(Line(name, "unwatched", text))
            self._lines[name] = min(lines, key=Line.rank, default=_unknown(name, ""))
        return self._lines[name]

    def _judge(self, well: str, model: str, series: Series) -> Line:
        latest, alarm = series.latest, series.alarm
        line = _unknown(well, model)
        if latest:
            line = Line(well, *_finding(latest, self._healthy(model)), model)
            line.time, line.simulated = series.points[-1].time, latest.simulated
        label = latest.label if latest else None
        if alarm and alarm.state in ("raised", "warning"):
            line.state = "alarm" if alarm.state == "raised" else "warning"
            line.simulated |= alarm.simulated
            label = alarm.label
            if not latest or latest.estimate is None:
                line.finding = label or line.state
        if latest and latest.probabilities and label:
            line.probability = latest.probabilities.get(label)
        return line


def _message(payload: bytes) -> object:
    if len(payload) > MESSAGE_BYTES:
        raise InputError("too large")
    fields = msgspec.json.decode(payload, type=dict[str, Any])
    for key, kind in _KINDS.items():
        if key in fields:
            return msgspec.convert(fields, kind)
    raise InputError("not one of Liftwatch's messages")


def _check_room(names: Collection[str], name: str, most: int) -> None:
    if name not in names and len(names) >= most:
        raise InputError("the dashboard is full")


def _unknown(well: str, model: str) -> Line:
    return Line(well, "unwatched", "no diagnosis yet", model)


def _finding(diagnosis: Diagnosis, healthy: str) -> tuple[str, str]:
    if diagnosis.status == "stopped":
        return "stopped", "pump off"
    if diagnosis.status == "bad_data":
        return "unwatched", diagnosis.reason or "bad data"
    state = "unsure" if diagnosis.status == "unsure" else "normal"
    if diagnosis.estimate is not None:
        return state, f"estimate {diagnosis.estimate:.3g}"
    return state if diagnosis.label == healthy else "fault", diagnosis.label or ""


def _notice_text(notice: Notice | None) -> str:
    if notice is None:
        return ""
    parts = ["silent"] if notice.silent else []
    parts += [f"no readings of {', '.join(notice.dead)}"] if notice.dead else []
    parts += [f"bad data for {', '.join(notice.unusable)}"] if notice.unusable else []
    return "; ".join(parts)


def _add(series: Series, diagnosis: Diagnosis, time: int, now: int) -> None:
    points = series.points
    if any(point.id == diagnosis.id for point in points):
        return
    # One result dated 2099 must not stay the latest for ever.
    while points and time <= now + _DAY < points[-1].time:
        points.pop()
    at = bisect.bisect_right(points, time, key=lambda point: point.time)
    if at == len(points):
        series.latest = diagnosis
    points.insert(at, Point(time, diagnosis.id[:64], diagnosis.status, _values(diagnosis)))
    del points[:-_POINTS]


def _values(diagnosis: Diagnosis) -> msgspec.Raw:
    values: object = None
    if diagnosis.probabilities:
        likeliest = sorted(diagnosis.probabilities.items(), key=lambda item: -item[1])[:_CLASSES]
        values = {label[:64]: round(share, 3) for label, share in likeliest}
    elif diagnosis.interval:
        values = diagnosis.interval[0], diagnosis.estimate, diagnosis.interval[1]
    return msgspec.Raw(msgspec.json.encode(values))
