"""One case of one well: which track a row belongs to, and when a jump in time is believed.

A wrong clock must not cost a well its history, so a jump begins a new track and the old one is
kept: rows that return to it, or backfill that continues it, carry on there.
"""

import copy

import msgspec

from liftwatch.edge_runtime.rows import Array, Values, to_number, to_running
from liftwatch.edge_runtime.scada.memory import Memory
from liftwatch.edge_runtime.scada.track import Grid, Track, TrackState, Window

_CONFIRMATIONS = 3  # distinct timestamps
_MAX_TRACKS = 3
_MAX_PENDING = 256  # rows: three timestamps of a well that sends each channel on its own

Closed = list[tuple[Window, Memory]]


class StreamState(msgspec.Struct):
    tracks: list[tuple[TrackState, Memory]] = []
    pending: list[tuple[int, Values]] = []
    contradicted: bool = False
    retired: list[tuple[int, int]] = []


class Stream:
    def __init__(self, grid: Grid, state: StreamState) -> None:
        self._grid = grid
        self._tracks = [
            (Track(grid, track), memory) for track, memory in state.tracks
        ]  # newest first
        self._pending = state.pending  # rows of a jump that is not yet believed
        self._contradicted = state.contradicted  # whether the old time has run on meanwhile
        self._retired = state.retired  # the spans of dropped tracks, to recognise repeats

    def snapshot(self) -> StreamState:
        tracks = [(track.snapshot(), memory) for track, memory in self._tracks]
        return StreamState(tracks, self._pending, self._contradicted, self._retired)

    def add(self, timestamp: int, values: Values) -> Closed:
        closed: Closed = []
        taken = False
        for track, memory in self._tracks:
            if track.fits(timestamp):
                taken = True
                if self._pending and timestamp > track.state.newest:
                    self._contradicted = True
                if windows := track.add(timestamp, values):
                    closed += [(window, memory) for window in windows]
                if timestamp >= track.state.start:  # An earlier row also serves an earlier track.
                    break
        if not taken:
            return [] if self._is_past(timestamp) else self._jump(timestamp, values)
        if closed and len(self._tracks) > 1:
            self._retire_overtaken(timestamp)
        return closed

    def skim(self, times: Array, table: Array) -> int:
        return 0 if self._pending else self._tracks[0][0].skim(times, table)

    def _is_past(self, timestamp: int) -> bool:
        """A repeat, or a row too late to matter: not a clock that has gone back."""
        spans = [(track.state.start, track.state.newest) for track, _ in self._tracks]
        return any(start <= timestamp <= stop for start, stop in spans + self._retired)

    def _jump(self, timestamp: int, values: Values) -> Closed:
        if not self._tracks:
            self._begin(timestamp, None)
            return self.add(timestamp, values)
        near = [row for row in self._pending if abs(row[0] - timestamp) <= self._grid.span]
        self._contradicted &= bool(near)
        row = (timestamp, _readings(values, self._grid))
        self._pending = near if row in near else [*near, row][-_MAX_PENDING:]
        if len({time for time, _ in self._pending}) < _CONFIRMATIONS:
            return []
        rows, self._pending = sorted(self._pending, key=lambda row: row[0]), []
        earlier = [pair for pair in self._tracks if pair[0].state.newest < rows[0][0]]
        before = earlier[0] if earlier and not self._contradicted else None
        closed = self._begin(rows[0][0], before if before and before[0].state.warm else None)
        return closed + [pair for row in rows for pair in self.add(*row)]

    def _begin(self, timestamp: int, before: tuple[Track, Memory] | None) -> Closed:
        """After an outage the well keeps its memory; a track in another time starts afresh."""
        if len(self._tracks) == _MAX_TRACKS:
            self._retire(min(self._tracks, key=lambda p: p[0].state.newest - p[0].state.start))
        memory = copy.deepcopy(before[1]) if before else Memory.empty(len(self._grid.channels))
        track = Track.begin(self._grid, timestamp, warm=before is not None)
        track.state.running = before[0].is_running() if before else True
        self._tracks.append((track, memory))
        self._tracks.sort(key=lambda pair: -pair[0].state.start)
        return [(window, before[1]) for window in before[0].close_all()] if before else []

    def _retire_overtaken(self, timestamp: int) -> None:
        """Free an old track once the new one has run for two windows."""
        latest = self._tracks[0][0].state
        if timestamp - latest.start > 2 * self._grid.span:
            self._retire(self._tracks[-1])

    def _retire(self, pair: tuple[Track, Memory]) -> None:
        self._tracks = [kept for kept in self._tracks if kept is not pair]
        self._retired = [*self._retired, (pair[0].state.start, pair[0].state.newest)][-8:]


def _readings(values: Values, grid: Grid) -> Values:
    """Only the numbers are held back, so that a waiting row stays small."""
    numbers = {name: to_number(values.get(name)) for name in grid.channels}
    return {n: v for n, v in numbers.items() if v == v} | {
        "running": to_running(values.get("running"))
    }
