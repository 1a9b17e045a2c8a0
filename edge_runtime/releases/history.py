"""The content of a `history` release: gzipped JSON lines, one row each, oldest first."""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator

import msgspec

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.rows import Row

# Two days of one-minute rows from 1,000 wells.
MOST_ROWS = 3_000_000
_LINE_BYTES = 2**20


def pack(rows: Iterable[Row]) -> bytes:
    return gzip.compress(msgspec.json.Encoder().encode_lines(rows), compresslevel=6, mtime=0)


def unpack(content: bytes) -> Iterator[Row]:
    """Rows one at a time, so that memory does not grow with the history."""
    decode = msgspec.json.Decoder(Row).decode
    try:
        with gzip.open(io.BytesIO(content)) as file:
            for count, line in enumerate(iter(lambda: file.readline(_LINE_BYTES), b"")):
                if count == MOST_ROWS:
                    raise InputError(f"the history has over {MOST_ROWS:,} rows: send fewer")
                yield decode(line)
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise InputError(f"the history is damaged ({error}): send it again") from None
