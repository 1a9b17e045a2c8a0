"""One unbroken stretch of a well's time on a grid, and the rules that close its windows.

Cell n holds the first value to arrive with a timestamp in ((n - 1) * period, n * period].
A window is named by its last cell.
"""

import math
from array import array

import msgspec
import numpy as np

from liftwatch.edge_runtime.rows import LARGEST, SENTINELS, Array, Values, to_number, to_running

GRACE = 5  # periods that a window waits for a slow field


class Grid(msgspec.Struct, frozen=True):
    """`window` and `stride` are in cells; `period` and `lateness` in milliseconds."""

    channels: list[str]
    period: int
    window: int
    stride: int
    lateness: int

    @property
    def span(self) -> int:
        return self.window * self.period

    def cell(self, timestamp: int) -> int:
        return -(-timestamp // self.period)

    def end_from(self, cell: int) -> int:
        return -(-cell // self.stride) * self.stride


class Window(msgspec.Struct):
    end: int
    readings: Array  # [channels, cells], NaN where none arrived
    running: Array  # [cells] of bool


class TrackState(msgspec.Struct):
    start: int  # the timestamp of the row that began the track
    newest: int
    base: int  # the cell at the front of `cells`
    next_end: int
    reached: list[int]  # each channel's newest timestamp, or -1
    warm: bool  # whether the well has had one window of history
    running: bool = True  # before `base`
    holes: dict[int, int] = {}  # for each window that closed short of data
    gained: list[int] = []  # those of them that late rows have added to
    cells: bytes = b""  # filled in only for a snapshot


class Track:
    def __init__(self, grid: Grid, state: TrackState) -> None:
        self.grid, self.state = grid, state
        self._width = len(grid.channels) + 1  # The last column is `running`.
        self._columns = list(enumerate(grid.channels))
        self._cells = array("f", state.cells)
        state.cells = b""

    @classmethod
    def begin(cls, grid: Grid, timestamp: int, *, warm: bool) -> "Track":
        cell = grid.cell(timestamp)
        next_end = grid.end_from(cell if warm else cell + grid.window - 1)
        reached = [-1] * len(grid.channels)
        return cls(
            grid, TrackState(timestamp, timestamp, cell - grid.window, next_end, reached, warm)
        )

    def snapshot(self) -> TrackState:
        return msgspec.structs.replace(self.state, cells=self._cells.tobytes())

    def fits(self, timestamp: int) -> bool:
        grid, state = self.grid, self.state
        return (
            (state.base - 1) * grid.period < timestamp <= state.newest + grid.window * grid.period
        )

    def add(self, timestamp: int, values: Values) -> list[Window]:
        """Take a row that `fits`, and return the windows that it closes or completes."""
        grid, state = self.grid, self.state
        cell = -(-timestamp // grid.period)
        filled = self._write(cell, timestamp, values)
        windows: list[Window] = []
        if not state.warm and timestamp < state.start:
            state.next_end = min(state.next_end, grid.end_from(cell + grid.window - 1))
        if filled and state.holes and (state.gained or cell <= state.next_end - grid.stride):
            windows = self._backfill(cell, filled)
        if timestamp > state.newest:
            state.newest = timestamp
        while state.newest >= state.next_end * grid.period + grid.lateness and self._is_due():
            windows += self._close()
        return windows

    def skim(self, times: Array, table: Array) -> int:
        """`add` at once the leading rows that only fill cells, and say how many those were.

        `times` rise by at most a window. `table` has the cells' columns, NaN for no reading.
        """
        grid, state, first = self.grid, self.state, int(times[0])
        due = state.next_end * grid.period + grid.lateness
        late = state.gained or grid.cell(first) <= state.next_end - grid.stride
        if (state.holes and late) or not (state.newest <= first < due and self.fits(first)):
            return 0
        times = times[: times.searchsorted(due)]
        state.newest, table = int(times[-1]), table[: len(times)]
        self._grow(grid.cell(state.newest))
        known, cells = table == table, np.frombuffer(self._cells, np.float32)
        offsets = (-(-times // grid.period) - state.base) * self._width
        places = offsets[:, None] + np.arange(self._width)
        free = known & np.isnan(cells[places])
        cells[places[free][::-1]] = table[free][::-1]  # Backwards, so that the first value wins.
        latest = np.where(known.T[:-1], times, -1).max(1)
        state.reached = np.maximum(state.reached, latest).tolist()
        return len(times)

    def is_running(self) -> bool:
        said = np.frombuffer(self._cells[self._width - 1 :: self._width], np.float32)
        return bool(_held(said, self.state.running)[-1])

    def close_all(self) -> list[Window]:
        """Time has jumped ahead: close every window that holds a row."""
        windows = []
        while self.state.next_end - self.grid.window < self.grid.cell(self.state.newest):
            windows += self._close()
        return windows

    def _write(self, cell: int, timestamp: int, values: Values) -> int:
        """This runs for every row, hence plain Python: numpy's call overhead would rule it."""
        cells, reached = self._cells, self.state.reached
        offset = (cell - self.state.base) * self._width
        if offset >= len(cells):
            self._grow(self.grid.end_from(cell) + GRACE)  # Small steps would fragment the heap.
        filled = 0
        for column, name in self._columns:
            value = values.get(name)
            if type(value) is not float:
                if value is None:
                    continue
                value = to_number(value)
            if -LARGEST < value < LARGEST and (value >= 0 or value not in SENTINELS):
                if timestamp > reached[column]:
                    reached[column] = timestamp
                if (held := cells[offset + column]) != held:
                    cells[offset + column] = value
                    filled += 1
        if "running" in values and (running := to_running(values["running"])) is not None:
            place = offset + self._width - 1
            cells[place] = running if math.isnan(cells[place]) else cells[place]
        return filled

    def _grow(self, cell: int) -> None:
        lacking = (cell + 1 - self.state.base) * self._width - len(self._cells)
        self._cells.extend(array("f", [math.nan]) * lacking)

    def _is_due(self) -> bool:
        """A field that has been silent for a whole window is no longer waited for."""
        grid, state = self.grid, self.state
        due = state.next_end * grid.period + grid.lateness
        if state.newest >= due + GRACE * grid.period:
            return True
        return not any(max(0, due - grid.span) <= time < due for time in state.reached)

    def _close(self) -> list[Window]:
        grid, state = self.grid, self.state
        window = self._window(state.next_end)
        blank = np.isnan(window.readings).sum(1).tolist()
        if holes := sum(n for n, time in zip(blank, state.reached, strict=True) if time >= 0):
            state.holes[window.end] = holes
        state.next_end, state.warm = state.next_end + grid.stride, True
        self._trim()
        return [window] if min(blank) < grid.window or not window.running[-1] else []

    def _backfill(self, cell: int, filled: int) -> list[Window]:
        """A short window is complete once it has no holes, or its backfill has moved past it."""
        state, done = self.state, []
        for end in list(state.holes):
            if end - self.grid.window < cell <= end:
                state.holes[end] -= filled
                state.gained += [end] * (end not in state.gained)
            if end in state.gained and (state.holes[end] <= 0 or end < cell <= end + GRACE):
                done.append(self._window(end))
                state.gained.remove(end)
                if state.holes[end] <= 0:
                    del state.holes[end]
        return done

    def _window(self, end: int) -> Window:
        self._grow(end)
        used = self._cells[: (end + 1 - self.state.base) * self._width]
        table = np.frombuffer(used, np.float32).reshape(-1, self._width)
        running = _held(table[:, -1], self.state.running)
        size = self.grid.window
        return Window(end, np.ascontiguousarray(table[-size:, :-1].T), running[-size:])

    def _trim(self) -> None:
        """A short window waits one window's length for its backfill; older cells go."""
        grid, state = self.grid, self.state
        oldest = min(state.next_end - grid.stride, grid.cell(state.newest)) - grid.window
        state.holes = {end: count for end, count in state.holes.items() if end >= oldest}
        state.gained = [end for end in state.gained if end in state.holes]
        base = min([grid.cell(state.newest), state.next_end, *state.holes]) - grid.window + 1
        if (count := (base - state.base) * self._width) > 0:
            said = self._cells[self._width - 1 : count : self._width]
            state.running = bool(_held(np.frombuffer(said, np.float32), state.running)[-1])
            del self._cells[:count]
            state.base = base


def _held(said: Array, before: bool) -> Array:
    """`running` may be sent only on change, so each value holds until the next."""
    known = said == said
    if not known.any():
        return np.full(len(said), before)
    states: Array = np.append(before, said[known] > 0)[np.cumsum(known)]
    return states
