"""The dashboard's two threads: one follows the broker, one serves the page."""

import contextlib
import ipaddress
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from liftwatch.deploy.dashboard.board import MESSAGE_BYTES, Board
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.link import Link, turn
from liftwatch.edge_runtime.gateway.settings import Broker, Topics
from liftwatch.edge_runtime.protocols.names import topic_filter

TOPICS = [topic_filter(topic) for topic in msgspec.structs.astuple(Topics())]
_FILES = {
    "/": ("index.html", "text/html"),
    "/app.js": ("app.js", "text/javascript"),
    "/charts.js": ("charts.js", "text/javascript"),
    "/style.css": ("style.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_SAVE_SECONDS = 60


class Dashboard(ThreadingHTTPServer):
    """`url` is where the page is. `link.subscribed` says whether it hears the broker."""

    def __init__(self, link: Link, board: Board, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise InputError(
                f"cannot listen on {host}:{port} ({error.strerror}); choose another --port"
            ) from None
        self.link, self.board = link, board
        self.lock, self.stopping = threading.Lock(), threading.Event()
        self.private = _is_loopback(host)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_port}/"

    def follow(self, topics: Sequence[str], state: Path | None) -> None:
        link, saved_at = self.link, time.monotonic()
        while not self.stopping.is_set():
            link.subscribe(set(topics))
            turn([link], 0.2)
            messages, link.inbox = link.inbox, []
            with self.lock:
                for message in messages:
                    if message.payload:
                        self.board.feed(message.payload, time.time_ns() // 10**6)
            link.ack(message.mid for message in messages if message.qos)
            if state and time.monotonic() > saved_at + _SAVE_SECONDS:
                saved_at = time.monotonic()
                with contextlib.suppress(InputError):  # A full disk must not freeze the page.
                    _save(self.board, state)
        link.close()

    def answer(self, path: str, query: dict[str, str]) -> bytes | None:
        with self.lock:
            if path == "/api/well":
                return msgspec.json.encode(self.board.detail(query.get("name", "")))
            if path != "/api/wells":
                return None
            limit = int(text) if (text := query.get("limit", "")[:6]).isdecimal() else 100
            found = self.board.overview(query.get("search", ""), query.get("state", ""), limit)
            return msgspec.json.encode(found | {"link": self._trouble()})

    def _trouble(self) -> str:
        link = self.link
        if link.refused:
            return "The broker refused a subscription: check its ACL"
        return "" if link.online else f"No connection to {link.url}: {link.trouble or 'connecting'}"


class _Handler(BaseHTTPRequestHandler):
    server: Dashboard
    timeout = 30

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        # Another site can point its own name at 127.0.0.1, and read the page through a browser.
        host = self.headers.get("Host", "")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if self.server.private and not _is_loopback(name):
            self.send_error(HTTPStatus.FORBIDDEN, "Open this page as localhost")
        elif url.path in _FILES:
            file, kind = _FILES[url.path]
            self._send((resources.files(__package__) / file).read_bytes(), kind)
        elif body := self.server.answer(url.path, dict(parse_qsl(url.query))):
            self._send(body, "application/json")
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send(self, body: bytes, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        sized = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | sized).items():
            self.send_header(name, value)
        with contextlib.suppress(ConnectionError):  # The tab was closed.
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Each open page asks twice every two seconds, which is not worth a log."""


@contextlib.contextmanager
def start_dashboard(
    broker: Broker | str,
    host: str = "127.0.0.1",
    port: int = 8080,
    topics: Sequence[str] = TOPICS,
    state: Path | None = None,
) -> Iterator[Dashboard]:
    """Run the dashboard in the background for the length of a `with` block. Port 0 picks one.

    With `state`, timelines survive a restart, and the broker keeps what is published meanwhile.
    """
    broker = Broker(broker) if isinstance(broker, str) else broker
    board = _load(state) if state else Board()
    name = f"liftwatch-dashboard-{socket.gethostname()}-{port}" if state else ""
    link = Link(broker, name, persistent=bool(state), message_bytes=MESSAGE_BYTES)
    with Dashboard(link, board, host, port) as dashboard:
        follower = threading.Thread(target=dashboard.follow, args=[topics, state], daemon=True)
        follower.start()
        threading.Thread(target=dashboard.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield dashboard
        finally:
            dashboard.stopping.set()
            dashboard.shutdown()
            follower.join()
            if state:
                _save(board, state)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _load(path: Path) -> Board:
    try:
        board = msgspec.json.decode(path.read_bytes(), type=Board)
    except FileNotFoundError:
        _save(board := Board(), path)  # A wrong folder shows now, and not after a day's results.
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} is not a dashboard's state ({error}); name another file"
        ) from None
    if board.format != Board().format:
        raise InputError(f"{path} is from another version of Liftwatch; name another file")
    return board


def _save(board: Board, path: Path) -> None:
    staged = path.with_name(path.name + ".new")
    try:
        staged.write_bytes(msgspec.json.encode(board))
        staged.replace(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name a file that can be written") from None
