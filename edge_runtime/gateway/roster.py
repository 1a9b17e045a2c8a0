"""The wells that a gateway knows, kept within its limits."""

import itertools
from collections.abc import Container, Sequence

import msgspec

from liftwatch.edge_runtime.gateway.settings import Limits
from liftwatch.edge_runtime.gateway.status import Notice
from liftwatch.edge_runtime.rows import Row

_SETTLED_ROWS = 3
_OPEN_CASES = 8  # as many as the scada sampler keeps windows for


class Well(msgspec.Struct, array_like=True):
    serial: int  # in order of first appearance
    rows: int = 0
    times: list[int] = []  # of the last three rows
    cases: set[str] = set()
    silent: bool = False
    notice: Notice | None = None
    unread: bool = False  # whether rows come, yet no model has ever diagnosed it

    def clock(self) -> int:
        """The well's present, which one wrong date does not move."""
        return sorted(self.times)[(len(self.times) - 1) // 2] if self.times else 0


class Roster:
    """At a limit, a stray name or a silent well makes room. A working well never does."""

    def __init__(self, limits: Limits, window_bytes: int) -> None:
        """`window_bytes` is what one case of one well costs, under all the models."""
        self._limits, self.window_bytes = limits, window_bytes
        self.wells: dict[str, Well] = {}  # oldest first
        self.changed: set[str] = set()  # since the last checkpoint
        self.forgotten: set[str] = set()
        self.displaced: list[tuple[str, Well]] = []  # for the core to clear up after
        self._no_spare: object = None  # the last `busy` that left nobody to displace

    def take(self, name: str, rows: Sequence[Row], busy: Container[str]) -> Well | None:
        """Note a well's rows, unless there is no room. No well in `busy` is displaced."""
        well, cases = self.wells.get(name), {row.case for row in rows}
        if well is None or not (cases <= well.cases or len(well.cases) == _OPEN_CASES):
            known = well.cases if well else set()
            fresh = sorted(cases - known)[: _OPEN_CASES - len(known)]
            if not self._make_room(well is None, len(fresh), busy):
                return None
            well = self.wells.setdefault(name, Well(self._next_serial()))
            well.cases.update(fresh)
        self.changed.add(name)
        well.rows += len(rows)
        for row in rows[-3:]:
            if row.timestamp is not None:
                well.times = [*well.times[-2:], row.timestamp]
        return well

    def has_room(self, wells: int = 1, cases: int = 1) -> bool:
        if len(self.wells) + wells > self._limits.wells:
            return False
        fitting = max(self._limits.window_bytes // max(self.window_bytes, 1), 1)
        if len(self.wells) * _OPEN_CASES + cases <= fitting:
            return True
        return sum(len(well.cases) for well in self.wells.values()) + cases <= fitting

    def _make_room(self, wells: int, cases: int, busy: Container[str]) -> bool:
        if wells and busy is self._no_spare:  # One message can name thousands of wells.
            return False
        while not self.has_room(wells, cases):
            strays = (name for name, well in self.wells.items() if well.rows < _SETTLED_ROWS)
            spare = itertools.chain(strays, (n for n, well in self.wells.items() if well.silent))
            if (leaving := next((name for name in spare if name not in busy), None)) is None:
                self._no_spare = busy if cases == 1 else None
                return False
            self.displaced.append((leaving, self.wells.pop(leaving)))
            self.changed.discard(leaving)
            self.forgotten.add(leaving)
        return True

    def _next_serial(self) -> int:
        return next(reversed(self.wells.values())).serial + 1 if self.wells else 0
