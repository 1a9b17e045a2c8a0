"""Each well's recent rows, raw, so that a model with other preprocessing starts warm."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from liftwatch.edge_runtime.gateway.store import Store
from liftwatch.edge_runtime.rows import Row

# Rows that are longer may hold cards or waveforms, which no window uses.
_PLAIN_ROW_BYTES = 512
_LONGEST_TEXT = 64


def _builtin(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise NotImplementedError(f"cannot store a {type(value).__name__}")


# JSON, because it holds whatever came as JSON: MessagePack has no integer past 64 bits.
encode_rows = msgspec.json.Encoder(enc_hook=_builtin).encode
_decoder = msgspec.json.Decoder(list[Row])
decode_rows = _decoder.decode


def _is_scalar(value: object) -> bool:
    return isinstance(value, int | float) or (type(value) is str and len(value) <= _LONGEST_TEXT)


class History:
    """Rows gather in memory, backed by the journal, and are written as one block a well."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._chunks: dict[str, list[bytes]] = {}
        self._newest: dict[str, int] = {}
        self.size = 0  # bytes in memory

    def add(self, well: str, rows: Sequence[Row], encoded: bytes, clock: int) -> None:
        if len(encoded) > _PLAIN_ROW_BYTES * len(rows):
            encoded = encode_rows([_scalars(row) for row in rows])
        self._chunks.setdefault(well, []).append(encoded)
        self.size += len(encoded)
        self._newest[well] = max(self._newest.get(well, 0), clock)

    def rows(self, well: str) -> Iterator[Row]:
        for block in self._store.history(well):
            for rows in _decoder.decode_lines(zlib.decompress(block)):
                yield from rows

    def write(self, keep: int) -> None:
        """Add the blocks, and drop those more than `keep` milliseconds behind them."""
        for well, chunks in self._chunks.items():
            block = zlib.compress(b"\n".join(chunks), 1)
            self._store.expire_history(well, self._newest[well] - keep)
            self._store.add_block(well, self._newest[well], block)

    def forget(self, well: str) -> None:
        self._chunks.pop(well, None)

    def clear(self) -> None:
        self._chunks, self._newest, self.size = {}, {}, 0

    def seed(self, rows: Iterable[Row]) -> set[str]:
        """Put `rows`, oldest first, before all that is stored. Returns their wells."""
        packers: dict[str, Any] = {}
        parts: dict[str, list[bytes]] = {}
        newest: dict[str, int] = {}
        for row in rows:
            if row.well not in packers:  # Small windows: a thousand packers are open at once.
                packers[row.well], parts[row.well] = zlib.compressobj(1, wbits=10, memLevel=3), []
            if packed := packers[row.well].compress(encode_rows([_scalars(row)]) + b"\n"):
                parts[row.well].append(packed)
            newest[row.well] = row.timestamp or 0
        for well, packer in packers.items():
            block = b"".join([*parts.pop(well), packer.flush()])
            self._store.add_block(well, newest[well], block, first=True)
        return set(packers)


def _scalars(row: Row) -> Row:
    values = {name: value for name, value in row.values.items() if _is_scalar(value)}
    return Row(row.well, row.timestamp, values, row.case)
