"""An MQTT broker inside this process, on loopback. It serves a demo, not a site."""

import asyncio
import contextlib
import logging
import socket
import threading
from collections.abc import Iterator

from amqtt.broker import Broker


@contextlib.contextmanager
def embedded_broker() -> Iterator[str]:
    """Yields its URL."""
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)
    logging.getLogger("transitions").setLevel(logging.CRITICAL)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    config = {
        "listeners": {"default": {"type": "tcp", "bind": address}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    ready, stop = threading.Event(), threading.Event()

    async def serve() -> None:
        broker = Broker(config)
        await broker.start()
        ready.set()
        while not stop.is_set():
            await asyncio.sleep(0.1)
        await broker.shutdown()

    thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
    thread.start()
    ready.wait(30)  # If it failed to start, the first client says so.
    try:
        yield f"mqtt://{address}"
    finally:
        stop.set()
        thread.join(10)
