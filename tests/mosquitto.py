"""A private Mosquitto on a free loopback port, and a client that records what it hears."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import paho.mqtt.client as mqtt

HOST = "127.0.0.1"
# Debian installs the broker outside an ordinary user's PATH.
PROGRAM = shutil.which("mosquitto", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")


def wait_for(condition, seconds=60.0, what="the condition"):
    """Poll until `condition()` is truthy, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(0.01)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


class Mosquitto:
    """A persistent broker with a large queue: `with Mosquitto(tmp_path) as broker: broker.url`.

    `settings` adds to, or replaces, lines of mosquitto.conf.
    """

    def __init__(self, folder, **settings):
        self.folder = Path(folder) / "mosquitto"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"mqtt://{HOST}:{self.port}"
        self.process = None
        self.clients = []
        lines = {
            "user": getpass.getuser(),  # started as root it would drop to a user who cannot write
            "listener": f"{self.port} {HOST}",
            "allow_anonymous": "true",
            "set_tcp_nodelay": "true",
            "persistence": "true",
            "persistence_location": f"{self.folder}/",
            "max_queued_messages": 1_000_000,
            "max_inflight_messages": 500,
            "log_dest": f"file {self.folder}/log",
        } | settings
        self.conf = self.folder / "mosquitto.conf"
        self.conf.write_text("".join(f"{key} {value}\n" for key, value in lines.items()))

    def start(self):
        assert PROGRAM, "these tests need Mosquitto: apt-get install mosquitto"
        self.process = subprocess.Popen([PROGRAM, "-c", self.conf])
        wait_for(self._listening, what="Mosquitto to listen")
        return self

    def stop(self):
        """Shut down gracefully, so that sessions and queues are saved."""
        self.process.terminate()
        self.process.wait()

    def client(self, *topics, name=""):
        """A connected `Client`, closed with the broker. A `name` makes its session persistent."""
        self.clients.append(Client(self.port, *topics, name=name))
        return self.clients[-1]

    def _listening(self):
        assert self.process.poll() is None, f"Mosquitto refused {self.conf}"
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    __enter__ = start

    def __exit__(self, *_):
        for client in self.clients:
            client.close()
        self.stop()


class Client:
    """Publishes at QoS 1, keeps (topic, payload) of all it hears, and reconnects by itself."""

    def __init__(self, port, *topics, name=""):
        self.messages = []
        self.paho = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, name, clean_session=not name)
        self.paho.max_inflight_messages_set(0)
        self.paho.reconnect_delay_set(0.1, 0.5)
        self.paho.on_socket_open = lambda _client, _data, sock: sock.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        ready = []
        filters = [(topic, 1) for topic in topics]
        self.paho.on_connect = lambda *_: (
            self.paho.subscribe(filters) if topics else ready.append(1)
        )
        self.paho.on_subscribe = lambda *_: ready.append(1)
        self.paho.on_message = lambda _client, _data, m: self.messages.append((m.topic, m.payload))
        self.paho.connect(HOST, port)
        self.paho.loop_start()
        wait_for(lambda: ready, what="the broker to accept a client")

    def publish(self, topic, payload, retain=False):
        """Send bytes as they are and anything else as JSON; returns paho's receipt."""
        body = payload if isinstance(payload, bytes) else json.dumps(payload)
        return self.paho.publish(topic, body, qos=1, retain=retain)

    def heard(self, topic_filter="#"):
        """The JSON payloads heard so far on matching topics, oldest first."""
        return [
            json.loads(payload)
            for topic, payload in list(self.messages)
            if payload and mqtt.topic_matches_sub(topic_filter, topic)
        ]

    def close(self):
        self.paho.disconnect()
        self.paho.loop_stop()
