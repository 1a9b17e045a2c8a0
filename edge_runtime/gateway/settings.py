"""gateway.toml. docs/gateway.md explains each key."""

import socket
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, field

from liftwatch.edge_runtime.durations import parse_duration
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.protocols import names
from liftwatch.edge_runtime.protocols import settings as protocols
from liftwatch.edge_runtime.protocols.settings import Count, Input, NodeSettings, Tag
from liftwatch.edge_runtime.releases.envelope import Trust

Probability = Annotated[float, Meta(ge=0, le=1)]
Port = Annotated[int, Meta(gt=0, lt=65536)]
_PORTS = {"mqtt": 1883, "mqtts": 8883}


class _Table(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


def _check_durations(*texts: str | None) -> None:
    try:
        for text in texts:
            if text is not None:
                parse_duration(text)
    except InputError as error:  # msgspec adds the place to a ValueError only
        raise ValueError(str(error)) from None


class Broker(_Table):
    url: str = "mqtt://localhost:1883"
    username: str | None = None
    password_file: Path | None = None
    password_env: str = "LIFTWATCH_PASSWORD"
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    client_id: str | None = None
    keepalive: Annotated[int, Meta(ge=5, lt=65536)] = 60

    def address(self) -> tuple[str, int]:
        # Neither message repeats the URL, which may hold a password.
        if "@" in self.url:
            raise InputError(
                "a broker's URL must not hold credentials: set `username`, and put the password "
                f"in `password_file` or in the variable {self.password_env}"
            )
        try:
            parts = urlsplit(self.url)
            if parts.hostname and parts.scheme in _PORTS:
                return parts.hostname, parts.port or _PORTS[parts.scheme]
        except ValueError:
            pass
        raise InputError("write the broker's URL as mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS")


class AlarmSettings(_Table):
    """A key left out is inherited: bundle, then `[alarm]`, then the model, then the well."""

    warning: Probability | None = None
    alarm: Probability | None = None
    hysteresis: Probability | None = None
    below: float | None = None
    confirmations: Count | None = None
    raise_after: str | None = None
    clear_after: str | None = None

    def __post_init__(self) -> None:
        _check_durations(self.raise_after, self.clear_after)


class RunningRule(_Table):
    """The pump is on while `field` is above `above`. A row's own `running` wins."""

    field: str
    above: float = 0.0


class WellSettings(_Table):
    models: list[str] | None = None
    fixed: dict[str, Any] = {}
    tags: dict[str, str | Tag] = {}
    running: RunningRule | None = None
    alarm: AlarmSettings | None = None
    silence: str | None = None

    def __post_init__(self) -> None:
        _check_durations(self.silence)


class ModelSettings(_Table):
    bundle: Path
    wells: list[str] = field(default_factory=lambda: ["*"])
    shadow: Path | None = None
    alarm: AlarmSettings | None = None


class Output(_Table):
    changes_only: bool = False
    heartbeat: str = "1h"

    def __post_init__(self) -> None:
        _check_durations(self.heartbeat)


class Topics(_Table):
    diagnosis: str = "wells/{well}/diagnosis/{model}"
    alarm: str = "wells/{well}/alarm/{model}"
    notice: str = "wells/{well}/notice"
    link: str = "liftwatch/{gateway}/notice"
    status: str = "liftwatch/{gateway}/status"

    def __post_init__(self) -> None:
        per_model = ["{well}", "{model}"]
        self._check(self.diagnosis, allowed=per_model, needed=[])
        self._check(self.alarm, allowed=per_model, needed=per_model)
        self._check(self.notice, allowed=["{well}"], needed=["{well}"])
        self._check(self.link, allowed=[], needed=[])
        self._check(self.status, allowed=[], needed=[])

    @staticmethod
    def _check(topic: str, allowed: list[str], needed: list[str]) -> None:
        if any(name not in topic for name in needed):
            raise ValueError(f"{topic!r} is retained, so it must contain {' and '.join(needed)}")
        rest, allowed = topic, ["{gateway}", *allowed]
        for name in allowed:
            rest = rest.replace(name, "x")
        if not rest or set(rest) & set("+#{}\0"):
            raise ValueError(f"{topic!r}: use no wildcard, and fill in only {', '.join(allowed)}")


class Limits(protocols.Limits, frozen=True):
    # Ten days of a diagnosis a minute from 50 wells, at 350 bytes each.
    outbox_bytes: Count = 256 * 2**20
    # Three days of 1,000 wells that send six channels every ten seconds, compressed.
    history_bytes: Count = 2**30
    # The 48-hour, six-channel windows of 1,450 wells. It lowers `wells` for larger models.
    window_bytes: Count = 256 * 2**20


class Metrics(_Table):
    port: Port = 9464
    host: str = "127.0.0.1"


class Settings(_Table):
    name: Annotated[str, Meta(min_length=1, max_length=128)] = field(
        default_factory=socket.gethostname
    )
    state: Path = Path("liftwatch-state")
    provider: Literal["auto", "cpu", "cuda"] = "auto"
    lateness: str = "0"
    history: str = "3d"
    silence: str = "2h"
    running: RunningRule | None = None
    broker: Broker = field(default_factory=Broker)
    uplink: Broker | None = None
    input: list[Input] = field(default_factory=lambda: [Input()])
    model: list[ModelSettings] = []
    wells: dict[str, WellSettings] = {}
    alarm: AlarmSettings | None = None
    output: Output = field(default_factory=Output)
    topics: Topics = field(default_factory=Topics)
    sparkplug: NodeSettings | None = None
    limits: Limits = field(default_factory=Limits)
    releases: Trust = field(default_factory=Trust)
    metrics: Metrics | None = None

    def __post_init__(self) -> None:
        _check_durations(self.lateness, self.history, self.silence)
        for output in msgspec.structs.astuple(self.topics):
            sample = names.fill(output, {"gateway": self.name, "well": "W", "model": "M"})
            for source in () if self.uplink else self.input:
                if names.topic_regex(source.topic).fullmatch(sample):
                    raise ValueError(
                        f"the input {source.topic!r} would read the gateway's own {output!r}: "
                        "narrow it, or move the output under [topics]"
                    )


def read_settings(path: Path) -> Settings:
    """Paths in the file are relative to its folder."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return msgspec.convert(table, Settings, dec_hook=lambda _, text: path.parent / text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}; docs/gateway.md lists the keys") from None
