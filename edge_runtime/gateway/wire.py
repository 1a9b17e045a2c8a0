"""The socket under paho: it caps what comes in, and moves many packets in one system call.

paho reads a packet of up to 256 MiB whole, several times over. One such message would exhaust a
gateway's memory, and be delivered again after every restart.
"""

import contextlib
import io
import socket
import ssl
import time

_READ_BYTES = 2**17  # Also bounds the work between two keep-alives.
_PARTING_SECONDS = 1
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Clipper:
    """Passes an MQTT byte stream on, with each packet's body cut to `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._held = b""  # the start of a fixed header
        self._keep = self._skip = 0  # what remains of the current packet

    def feed(self, data: bytes) -> bytes:
        data, self._held = self._held + data, b""
        parts: list[bytes] = []
        start, at, end = 0, self._keep, len(data)
        while at < end:
            if self._skip:
                parts.append(data[start:at])
                skipped = min(self._skip, end - at)
                self._skip -= skipped
                start = at = at + skipped
            elif (header := _length(data, at + 1)) is None:
                self._held, end = data[at:], at
            elif header[0] > self._limit:
                parts += [data[start : at + 1], _encode_length(self._limit)]
                self._skip = header[0] - self._limit
                start, at = header[1], header[1] + self._limit
            else:
                at = header[1] + header[0]
        self._keep = at - end
        return b"".join([*parts, data[start:end]])


def _length(data: bytes, at: int) -> tuple[int, int] | None:
    """A packet's remaining length and where its body starts (MQTT 3.1.1, section 2.2.3)."""
    value = shift = 0
    for byte in data[at : at + 4]:
        value |= (byte & 127) << shift
        shift += 7
        if byte < 128 or shift == 28:
            return value, at + shift // 7
    return None


def _encode_length(value: int) -> bytes:
    rest = value >> 7
    return bytes([value & 127 | 128]) + _encode_length(rest) if rest else bytes([value])


class Wire:
    """paho's `recv` and `send` touch only buffers; `fill` and `flush` touch the network.

    paho lets its caller wrap the socket in one place, the TLS context, so a Wire poses as that too.
    """

    check_hostname = True  # `tls` has done so; paho would otherwise try it again.

    def __init__(self, tls: ssl.SSLContext | None, limit: int) -> None:
        self._tls, self._clipper = tls, Clipper(limit)
        self._incoming, self._unread = io.BytesIO(), 0
        self.outgoing = bytearray()
        self.error: OSError | None = None
        self.parting = False  # whether `close` should first send what is left

    def wrap_socket(self, sock: socket.socket, server_hostname: str, **_: object) -> "Wire":
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sock = (
            self._tls.wrap_socket(sock, server_hostname=server_hostname) if self._tls else sock
        )
        self.settimeout, self.setblocking = self._sock.settimeout, self._sock.setblocking
        self.fileno = self._sock.fileno
        return self

    def do_handshake(self) -> None:
        """`wrap_socket` has."""

    def fill(self) -> None:
        chunks, size = [], 0
        try:
            # TLS gives a record a call, and select would miss decrypted bytes left in it.
            while size < _READ_BYTES:
                chunks.append(chunk := self._sock.recv(_READ_BYTES))
                size += len(chunk)
                if not chunk:
                    raise ConnectionResetError("the broker closed the connection")
                if not self._tls:
                    break
        except _WOULD_BLOCK:
            pass
        except OSError as error:
            self.error = error
        data = self._incoming.read() + self._clipper.feed(b"".join(chunks))
        self._incoming, self._unread = io.BytesIO(data), len(data)

    def pending(self) -> int:
        return self._unread

    def recv(self, size: int) -> bytes:
        if not self._unread:
            raise BlockingIOError
        data = self._incoming.read(size)
        self._unread -= len(data)
        return data

    def send(self, data: bytes) -> int:
        self.outgoing += data
        return len(data)

    def flush(self) -> None:
        try:
            while self.outgoing:
                del self.outgoing[: self._sock.send(self.outgoing)]
        except _WOULD_BLOCK:
            pass
        except OSError as error:
            self.error = error

    def close(self) -> None:
        if self.parting:
            self._sock.settimeout(_PARTING_SECONDS)
            self.flush()
            # Closing on unread data resets the connection, which can lose our last words.
            deadline = time.monotonic() + _PARTING_SECONDS
            with contextlib.suppress(OSError):
                while time.monotonic() < deadline and self._sock.recv(_READ_BYTES):
                    pass
        self._sock.close()
