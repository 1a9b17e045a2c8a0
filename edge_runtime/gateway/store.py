"""The one module that owns SQLite."""

import fcntl
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from liftwatch.edge_runtime.errors import InputError

FORMAT = 1
_FILE = "state.db"
_SCHEMA = f"""
BEGIN;
CREATE TABLE saved (space TEXT, key TEXT, data BLOB, PRIMARY KEY (space, key));
CREATE TABLE journal (id INTEGER PRIMARY KEY, data BLOB);
CREATE TABLE history (id INTEGER PRIMARY KEY, well TEXT, newest INTEGER, size INTEGER, data BLOB);
CREATE INDEX history_by_well ON history (well, newest, size);
CREATE TABLE outbox (id INTEGER PRIMARY KEY, topic TEXT, payload BLOB, retain INTEGER);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

Queued = tuple[int, str, bytes, bool]  # id, topic, payload, retain


class Corrupt(Exception):
    """The state file cannot be trusted."""


class CannotWrite(Exception):
    """The disk is full or failing. Nothing of the transaction was kept."""


def lock(folder: Path) -> IO[str]:
    """Claim `folder` until the returned file is closed or the process ends."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle = (folder / "lock").open("a")
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; give --state a writable folder") from None
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        handle.close()
        raise InputError(
            f"{folder} is in use by another liftwatch serve; stop it, or give this one its own "
            "--state"
        ) from None
    return handle


def set_aside(folder: Path) -> None:
    """Rename the state file and its log. Only the latest damaged copy is kept."""
    for suffix in ("-wal", ""):
        source, target = folder / f"{_FILE}{suffix}", folder / f"{_FILE}.corrupt{suffix}"
        target.unlink(missing_ok=True)
        if source.exists():
            source.replace(target)


def was_set_aside(folder: Path) -> Path | None:
    return path if (path := folder / f"{_FILE}.corrupt").exists() else None


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except sqlite3.ProgrammingError:
        raise
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        # Damage also shows as text that is not UTF-8, or as a table that has gone.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        damaged = code in (*_DAMAGED, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)
        raise (Corrupt if damaged else CannotWrite)(str(error)) from error


# SQLite checks its own structure, not what it holds, and flash memory does flip bits.
def _seal(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4) + data


def _unseal(sealed: object) -> bytes:
    if not isinstance(sealed, bytes) or zlib.crc32(data := sealed[4:]).to_bytes(4) != sealed[:4]:
        raise Corrupt("a checksum does not match")
    return data


class Store:
    """Every write belongs inside `transaction()`."""

    def __init__(self, folder: Path) -> None:
        with _translated():
            self._db = sqlite3.connect(folder / _FILE, isolation_level=None)
            try:
                self._prepare(folder / _FILE)
            except BaseException:
                self._db.close()
                raise

    def _prepare(self, path: Path) -> None:
        self._db.executescript("""
            PRAGMA locking_mode = EXCLUSIVE;
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            PRAGMA secure_delete = OFF;
            PRAGMA journal_size_limit = 8388608;
        """)
        (found,) = self._db.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise InputError(f"{path} has format {found}, newer than {FORMAT}; upgrade Liftwatch")
        if not found:
            self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with _translated(), self._db:
            self._db.execute("BEGIN")
            yield

    def reclaim(self) -> None:
        """Empty the write-ahead log, so that a full disk has room for the next transaction."""
        with _translated():
            self._db.execute("PRAGMA wal_checkpoint(RESTART)").fetchall()

    def load(self, space: str) -> Iterator[tuple[str, bytes]]:
        with _translated():
            query = "SELECT key, data FROM saved WHERE space = ?"
            for key, data in self._db.execute(query, [space]):
                yield key, _unseal(data)

    def save(self, changes: Iterable[tuple[str, str, bytes | None]]) -> None:
        """Write each space, key and data. None deletes."""
        for space, key, data in changes:
            if data is None:
                self._db.execute("DELETE FROM saved WHERE space = ? AND key = ?", (space, key))
            else:
                self._db.execute("REPLACE INTO saved VALUES (?, ?, ?)", (space, key, _seal(data)))

    def spaces(self) -> list[str]:
        with _translated():
            return [space for (space,) in self._db.execute("SELECT DISTINCT space FROM saved")]

    def drop_space(self, space: str) -> None:
        self._db.execute("DELETE FROM saved WHERE space = ?", [space])

    def drop_well(self, well: str, spaces: Iterable[str]) -> None:
        self.save((space, well, None) for space in spaces)
        self._db.execute("DELETE FROM history WHERE well = ?", [well])

    def journal(self) -> Iterator[bytes]:
        with _translated():
            for (data,) in self._db.execute("SELECT data FROM journal ORDER BY id"):
                yield _unseal(data)

    def append_journal(self, data: bytes) -> None:
        self._db.execute("INSERT INTO journal (data) VALUES (?)", [_seal(data)])

    def clear_journal(self) -> None:
        self._db.execute("DELETE FROM journal")

    def history(self, well: str) -> Iterator[bytes]:
        with _translated():
            query = "SELECT data FROM history WHERE well = ? ORDER BY id"
            for (data,) in self._db.execute(query, [well]):
                yield _unseal(data)

    def add_block(self, well: str, newest: int, data: bytes, *, first: bool = False) -> None:
        place = "(SELECT min(id) - 1 FROM history)" if first else "NULL"
        values = (well, newest, len(data), _seal(data))
        self._db.execute(f"INSERT INTO history VALUES ({place}, ?, ?, ?, ?)", values)

    def expire_history(self, well: str, before: float) -> None:
        self._db.execute("DELETE FROM history WHERE well = ? AND newest < ?", (well, before))

    def cap_history(self, limit: int) -> int:
        """Drop the oldest blocks until the rest fit `limit` bytes; return how many went."""
        (total,) = self._db.execute("SELECT total(size) FROM history").fetchone()
        return self._drop_oldest("history", "size", total - limit, "1") if total > limit else 0

    def outbox(self, after: int, count: int) -> list[Queued]:
        with _translated():
            query = "SELECT * FROM outbox WHERE id > ? ORDER BY id LIMIT ?"
            found = self._db.execute(query, (after, count)).fetchall()
        return [(id_, topic, _unseal(data), bool(retain)) for id_, topic, data, retain in found]

    def outbox_extent(self) -> tuple[int, int]:
        """How many messages wait, and the highest id."""
        with _translated():
            count, last = self._db.execute("SELECT count(*), max(id) FROM outbox").fetchone()
        return count, last or 0

    def enqueue(self, messages: Iterable[Queued]) -> None:
        sealed = ((id_, topic, _seal(data), retain) for id_, topic, data, retain in messages)
        self._db.executemany("INSERT INTO outbox VALUES (?, ?, ?, ?)", sealed)

    def dequeue(self, through: int) -> int:
        return self._db.execute("DELETE FROM outbox WHERE id <= ?", [through]).rowcount

    def outbox_bytes(self) -> int:
        query = "SELECT total(length(topic) + length(payload)) FROM outbox"
        return int(self._db.execute(query).fetchone()[0])

    def shed_outbox(self, excess: int) -> int:
        """Drop the oldest `excess` bytes, but never a topic's latest retained message."""
        kept = "id NOT IN (SELECT max(id) FROM outbox WHERE retain GROUP BY topic)"
        return self._drop_oldest("outbox", "length(topic) + length(payload)", excess, kept)

    def _drop_oldest(self, table: str, size: str, excess: float, where: str) -> int:
        last = None
        cursor = self._db.execute(f"SELECT id, {size} FROM {table} WHERE {where} ORDER BY id")
        while excess > 0 and (found := cursor.fetchone()):
            last, excess = found[0], excess - found[1]
        cursor.close()
        return self._db.execute(f"DELETE FROM {table} WHERE id <= ? AND {where}", [last]).rowcount
