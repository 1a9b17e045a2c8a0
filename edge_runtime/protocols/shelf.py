"""State that must outlive a restart: bounded, and saved only where it changed."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")

# 5,000 wells of 60 tags take about 20 MiB.
_BYTES = 24 * 2**20
_FORMAT = 1


class Shelf(Generic[T]):
    """Entries by key. Past its bounds, those longest unused are dropped and counted."""

    def __init__(self, name: str, kind: type[T], capacity: int, counters: Counter[str]) -> None:
        self.entries: dict[str, T] = {}
        self._prefix = f"{name}/{_FORMAT}/"
        self._new: Callable[[], T] = kind
        self._decoder = msgspec.json.Decoder(kind)
        self._capacity = capacity
        self._counters = counters
        self._changed: set[str] = set()
        self._sizes: dict[str, int] = {}
        self._bytes = 0

    def edit(self, key: str) -> T:
        """The entry for `key`, created if need be, and marked for saving."""
        entry = self.entries.pop(key, None)
        self.entries[key] = entry = self._new() if entry is None else entry
        self._changed.add(key)
        if len(self.entries) > self._capacity:
            self._evict()
        return entry

    def use(self, key: str) -> T | None:
        """The entry for `key`, to read."""
        entry = self.entries.pop(key, None)
        if entry is not None:
            self.entries[key] = entry
        return entry

    def remove(self, key: str) -> None:
        if self.entries.pop(key, None) is not None:
            self._changed.add(key)
            self._resize(key, 0)

    def changes(self) -> dict[str, bytes | None]:
        encoded = {k: msgspec.json.encode(self.entries[k]) for k in self._changed if k in self}
        for key, data in encoded.items():
            self._resize(key, len(data))
        while self._bytes > _BYTES:
            self._evict()
        changed, self._changed = self._changed, set()
        return {self._prefix + key: encoded[key] if key in self else None for key in changed}

    def restore(self, saved: Mapping[str, bytes]) -> None:
        for full_key, data in saved.items():
            if full_key.startswith(self._prefix):
                key = full_key.removeprefix(self._prefix)
                self.entries[key] = self._decoder.decode(data)
                self._resize(key, len(data))

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def _evict(self) -> None:
        self.remove(next(iter(self.entries)))
        self._counters["state_dropped"] += 1

    def _resize(self, key: str, size: int) -> None:
        self._bytes += size - self._sizes.pop(key, 0)
        if size:
            self._sizes[key] = size
