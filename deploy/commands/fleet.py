"""`keygen`, `rollout`, `fleet` and `dashboard`: the central team's view of its gateways."""

import contextlib
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer
from msgspec import Meta
from typer import Option

from liftwatch.deploy.options import expand
from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.reading.options import ReadOptions

if TYPE_CHECKING:
    from liftwatch.edge_runtime.gateway.settings import Broker

_KEY = Path("liftwatch.key")
StatusTopic = Annotated[str, Option(help="Where gateways publish their status.")]
_STATUS = "liftwatch/+/status"


class Connection(msgspec.Struct, forbid_unknown_fields=True):
    broker: Annotated[str, Meta(description="mqtt:// or mqtts://HOST:PORT.")] = (
        "mqtt://localhost:1883"
    )
    username: Annotated[
        str | None, Meta(description="Its password is in LIFTWATCH_PASSWORD or --password-file.")
    ] = None
    password_file: Annotated[str | None, Meta(description="A file with the password.")] = None
    ca_file: Annotated[str | None, Meta(description="The authority to trust, as PEM.")] = None
    cert_file: Annotated[str | None, Meta(description="A client certificate, as PEM.")] = None
    key_file: Annotated[str | None, Meta(description="That certificate's key, as PEM.")] = None


def broker_of(connection: dict[str, Any]) -> "Broker":
    from liftwatch.edge_runtime.gateway.settings import Broker

    given = {"url" if key == "broker" else key: value for key, value in connection.items()}
    return msgspec.convert(given, Broker, dec_hook=lambda _, text: Path(text))


connects = expand("connection", Connection, "Broker", config=True)


def register(app: typer.Typer) -> None:
    for command in (keygen, rollout, fleet, dashboard):
        app.command()(command)


def keygen(out: Annotated[Path, Option(help="The private key's file.")] = _KEY) -> None:
    """Make a key for signing releases, and print the lines that gateways need."""
    from liftwatch.deploy.fleet.archive import create_key

    public = create_key(out)
    print(f"Wrote {out}. Keep it private, and add these lines to gateway.toml:", file=sys.stderr)
    print(f'[releases]\nkeys = ["{public}"]')


@connects
@expand("reading", ReadOptions, "Reading files")
def rollout(
    to: Annotated[str, Option(help="all, group:NAME or gateway:NAME.")],
    bundle: Annotated[Path | None, typer.Argument(help="The .lwb file to send.")] = None,
    shadow: Annotated[bool, Option("--shadow", help="Run it beside the live model.")] = False,
    end_shadow: Annotated[str | None, Option(metavar="MODEL", help="End a shadow's trial.")] = None,
    rollback: Annotated[str | None, Option(metavar="MODEL", help="Undo its last release.")] = None,
    wells: Annotated[Path | None, Option(help="Send this wells table.")] = None,
    history: Annotated[Path | None, Option(help="Seed a gateway with these rows.")] = None,
    last: Annotated[str, Option(help="How much of each well's history to send.")] = "3d",
    key: Annotated[Path, Option(help="The private key from `liftwatch keygen`.")] = _KEY,
    wait: Annotated[str, Option(help="How long to wait for online gateways.")] = "2min",
    status_topic: StatusTopic = _STATUS,
    *,
    connection: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Sign a bundle, a wells table or history, and send it to gateways."""
    from liftwatch.deploy.fleet import parcels, report
    from liftwatch.deploy.fleet import rollout as releasing
    from liftwatch.deploy.fleet.archive import Archive
    from liftwatch.deploy.fleet.watch import watching
    from liftwatch.edge_runtime.bundle import check_name
    from liftwatch.edge_runtime.durations import parse_duration
    from liftwatch.edge_runtime.releases.envelope import OFFERS

    if sum(map(bool, (bundle, end_shadow, rollback, wells, history))) != 1 or (
        shadow and not bundle
    ):
        raise InputError("give one of: a bundle, --end-shadow, --rollback, --wells, --history")
    target, seconds, archive = releasing.check_target(to), parse_duration(wait) / 1000, Archive(key)
    ready = [parcels.bundle_parcel(bundle, target, shadow)] if bundle else []
    ready += parcels.wells_parcels(wells, target, reading) if wells else []
    ready += [parcels.history_parcel(history, target, last, reading)] if history else []
    if end_shadow:
        check_name(end_shadow)
        ready.append(releasing.Parcel("shadow", end_shadow, target, b""))
    with watching(broker_of(connection), status_topic, f"{OFFERS}/#") as watch:
        ready += [releasing.rollback_of(rollback, target, archive, watch)] if rollback else []
        sent = [releasing.send(parcel, archive, watch) for parcel in ready]
        for release in sent:
            print(f"Release {release.number} of {release.subject} for {release.target!r} is sent.")
        sys.stdout.flush()
        progress = releasing.follow(sent, watch, seconds)
    report.print_progress(progress)
    if failed := [each for each in progress if each.state in releasing.FAILED]:
        raise InputError(f"{len(failed)} of {len(progress)} gateways did not take the release")


@connects
def fleet(
    as_json: Annotated[bool, Option("--json", help="Print each whole status as JSON.")] = False,
    status_topic: StatusTopic = _STATUS,
    *,
    connection: dict[str, Any],
) -> None:
    """Show each gateway's state, models, backlog and drift."""
    from liftwatch.deploy.fleet import report
    from liftwatch.deploy.fleet.watch import watching

    with watching(broker_of(connection), status_topic) as watch:
        statuses = [status for _, status in sorted(watch.statuses.items())]
    if not statuses:
        raise InputError(f"no gateway has reported on {status_topic}: check --broker and its ACL")
    if as_json:
        print(msgspec.json.Encoder().encode_lines(statuses).decode(), end="")
    else:
        report.print_fleet(statuses)


@connects
def dashboard(
    host: Annotated[str, Option(help="The page has no login: expose it with care.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8080,
    state: Annotated[Path | None, Option(help="Keep timelines in this file.")] = None,
    topic: Annotated[list[str] | None, Option(help="Listen here instead. Repeatable.")] = None,
    *,
    connection: dict[str, Any],
) -> None:
    """Serve a read-only web page of every well, most urgent first."""
    from liftwatch.deploy.dashboard.server import TOPICS, start_dashboard

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    running = start_dashboard(broker_of(connection), host, port, topic or TOPICS, state)
    with running as page, contextlib.suppress(KeyboardInterrupt):
        print(f"The dashboard is at {page.url}", flush=True)
        page.stopping.wait()
