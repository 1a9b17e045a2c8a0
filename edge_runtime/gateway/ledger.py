"""The core made durable.

Each commit appends the rows taken since the last one to a journal, beside the results that the
broker has not yet confirmed. A checkpoint saves the core and empties the journal. Starting is
loading the checkpoint and feeding the journal to the core again, with its results thrown away.
"""

import contextlib
import hashlib
import time
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterable

import msgspec

from liftwatch.edge_runtime.durations import parse_duration
from liftwatch.edge_runtime.gateway import checkpoint
from liftwatch.edge_runtime.gateway.checkpoint import Change
from liftwatch.edge_runtime.gateway.core import Batch, Core, Message
from liftwatch.edge_runtime.gateway.duty import Lineup
from liftwatch.edge_runtime.gateway.history import History, decode_rows, encode_rows
from liftwatch.edge_runtime.gateway.link import Delivery
from liftwatch.edge_runtime.gateway.outbox import Outbox
from liftwatch.edge_runtime.gateway.settings import Settings
from liftwatch.edge_runtime.gateway.store import CannotWrite, Corrupt, Store
from liftwatch.edge_runtime.packing import pack, unpack
from liftwatch.edge_runtime.rows import Row

# A checkpoint is due when the journal would take this long to replay, or holds this much. A large
# site's journal may grow to a share of its windows, since a checkpoint writes them all again.
_REPLAY_SECONDS, _JOURNAL_BYTES, _JOURNAL_SHARE = 2.0, 2**22, 0.25
_HISTORY_BYTES = 2**22  # Past this, history is written without waiting for a checkpoint.
# More than any broker keeps in flight by default: Mosquitto 20, EMQX 32, AWS IoT 100.
_RECEIPTS = 4096
_WINDOWS_KEPT = 1.5  # the open window, and the last closed one, which backfill may reopen


class _Entry(msgspec.Struct, array_like=True):
    feeds: list[tuple[int, dict[str, bytes]]] = []  # the time, and each well's encoded rows
    receipts: list[int] = []
    counters: dict[str, int] = {}
    archived: bool = False  # whether the history on disk now holds every row so far


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(_Entry).decode


class Ledger:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store, self._settings = store, settings
        self.counters: Counter[str] = Counter()
        self.outbox = Outbox(store, settings.limits.outbox_bytes, self.counters)
        self.checkpoint_due = False
        self._history = History(store)
        self._receipts: deque[int] = deque(maxlen=_RECEIPTS)
        self._entry = _Entry()
        self._others: dict[tuple[str, str], bytes | None] = {}
        self._seconds = self._bytes = 0.0

    def start(self, lineup: Lineup, replayed: Callable[[list[Message]], object]) -> None:
        """Build the core from the disk. With another `lineup`, checkpoint first."""
        try:
            self._start(lineup, replayed)
        except (msgspec.DecodeError, zlib.error) as error:
            raise Corrupt(f"a record cannot be read: {error}") from error

    def _start(self, lineup: Lineup, replayed: Callable[[list[Message]], object]) -> None:
        self.core = Core(self._settings, lineup, self.counters)
        checkpoint.restore(self.core, self.store.load, self._history.rows)
        self._complete = lineup.complete
        obsolete = checkpoint.obsolete(self.core, self.store.spaces(), lineup.complete)
        corrections = self.core.settle(checkpoint.abandoned(obsolete, self.store.load))
        self.outbox.add(corrections)
        replayed(corrections)
        self.checkpoint_due = bool(self.core.roster.changed or obsolete)
        self._receipts.clear()
        saved = dict(self.store.load("ledger"))
        if "entry" in saved:
            self._replay(unpack(saved["entry"], _Entry), replayed)
        for data in self.store.journal():
            self._replay(_decode(data), replayed)
        if saved.get("rules") != (rules := self._rules(lineup)):
            # Under other models or thresholds, the journal may have led to other alarms.
            if self._bytes:
                self.outbox.add(self.core.retained())
            self.keep([("ledger", "rules", rules)])
            self.checkpoint_due = True

    def _rules(self, lineup: Lineup) -> bytes:
        digests = [given.model.digest for given in lineup.models.values()]
        return hashlib.sha256(repr((self._settings, lineup.wells, digests)).encode()).digest()

    def _replay(self, entry: _Entry, replayed: Callable[[list[Message]], object]) -> None:
        for now, chunks in entry.feeds:
            batch = {well: decode_rows(chunk) for well, chunk in chunks.items()}
            replayed(self._apply(batch, chunks, now))
        if entry.archived:
            self._history.clear()
        self._receipts += entry.receipts
        self.counters.clear()
        self.counters.update(entry.counters)

    def is_repeat(self, delivery: Delivery) -> bool:
        """Whether the broker sends this again only because our acknowledgement was lost."""
        receipt = delivery.mid << 32 | zlib.crc32(
            delivery.payload, zlib.crc32(delivery.topic.encode())
        )
        if delivery.dup and receipt in self._receipts:
            return True
        self._receipts.append(receipt)
        self._entry.receipts.append(receipt)
        return False

    def feed(self, batch: Batch, now: int) -> list[Message]:
        chunks = {well: encode_rows(rows) for well, rows in batch.items()}
        self._entry.feeds.append((now, chunks))
        return self._apply(batch, chunks, now)

    def _apply(self, batch: Batch, chunks: dict[str, bytes], now: int) -> list[Message]:
        began = time.thread_time()
        messages = self.core.feed(batch, now)
        for name, chunk in chunks.items():
            self._bytes += len(chunk)
            if (well := self.core.wells.get(name)) and well.times:
                self._history.add(name, batch[name], chunk, well.clock())
        self._seconds += time.thread_time() - began
        self.checkpoint_due |= self._seconds > _REPLAY_SECONDS or self._journal_is_long()
        return messages

    def _journal_is_long(self) -> bool:
        windows = len(self.core.roster.changed) * self.core.roster.window_bytes
        return self._bytes > max(_JOURNAL_BYTES, _JOURNAL_SHARE * windows)

    def keep(self, changes: Iterable[Change]) -> None:
        """Save these with the next commit."""
        self._others.update(((space, key), data) for space, key, data in changes)

    @property
    def dirty(self) -> bool:
        return bool(self._entry.feeds or self._others or self.checkpoint_due or self.outbox.dirty)

    def commit(self) -> None:
        """Put everything on disk, or raise CannotWrite and leave it all for the next attempt."""
        entry, full = self._entry, self.checkpoint_due
        entry.counters, entry.archived = self.counters, full or self._history.size > _HISTORY_BYTES
        with self.store.transaction():
            written = self.outbox.write()
            self.store.save((*key, data) for key, data in self._others.items())
            if full:
                self._checkpoint()
            else:
                if entry.archived:
                    self._archive()
                self.store.append_journal(data := _encode(entry))
        written()
        self._entry, self._others = _Entry(), {}
        if entry.archived:
            self._history.clear()
        if full:
            self.core.roster.changed.clear()
            self.core.roster.forgotten.clear()
            self.checkpoint_due, self._seconds, self._bytes = False, 0.0, 0.0
        else:  # Refused messages add no rows, yet they too lengthen the journal.
            self._bytes += 0 if entry.feeds else len(data)
            self.checkpoint_due = self._journal_is_long()

    def make_room(self) -> None:
        """On a full disk, free the pages of results that have since been delivered."""
        with contextlib.suppress(CannotWrite):
            self.store.reclaim()
            with self.store.transaction():
                written = self.outbox.write(trim_only=True)
            written()

    def _checkpoint(self) -> None:
        store, core = self.store, self.core
        for space in checkpoint.obsolete(core, spaces := store.spaces(), self._complete):
            store.drop_space(space)
        for name in core.roster.forgotten:
            store.drop_well(name, [s for s in spaces if s.startswith(checkpoint.PER_WELL)])
            self._history.forget(name)
        store.save(checkpoint.changes(core))
        self._archive()
        store.save([("ledger", "entry", pack(_Entry([], list(self._receipts), self.counters)))])
        store.clear_journal()

    def _archive(self) -> None:
        windows = [runner.window for duty in self.core.duties for runner in duty.runners()]
        keep = max([parse_duration(self._settings.history), *(w * _WINDOWS_KEPT for w in windows)])
        self._history.write(int(keep))
        self.counters["history_dropped"] += self.store.cap_history(
            self._settings.limits.history_bytes
        )

    def seed(self, rows: Iterable[Row]) -> None:
        """Put `rows` before the history. Call it between a checkpoint and `start`."""
        core = self.core
        admitted = (row for row in rows if core.roster.take(row.well, [row], [row.well]))
        windows = checkpoint.windows(core)
        with self.store.transaction():
            wells = self._history.seed(admitted)
            self.outbox.add(core.forget_displaced())
            self._checkpoint()
            self.store.save((space, well, None) for space in windows for well in wells)
