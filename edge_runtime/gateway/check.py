"""`serve --check`: try the bundles and the brokers, and show what arrives. It changes nothing."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.duty import Duty, Lineup
from liftwatch.edge_runtime.gateway.host import wall_millis
from liftwatch.edge_runtime.gateway.library import load_lineup
from liftwatch.edge_runtime.gateway.link import Link, connected, turn
from liftwatch.edge_runtime.gateway.settings import Settings
from liftwatch.edge_runtime.protocols.decoder import Decoder
from liftwatch.edge_runtime.rows import Row

_REASONS_SHOWN = 10


def check(settings: Settings, seconds: float) -> Iterator[str]:
    """The lines of a report. InputError ends it at the first thing that would not work."""
    lineup, problems = load_lineup(settings)
    for name, given in lineup.models.items():
        manifest, provider = given.model.manifest, given.model.graph.provider
        yield f"model {name} v{manifest.version} ({manifest.task}): probes pass on {provider}"
    if problems:
        raise InputError("; ".join(problems.values()))
    if settings.uplink:
        with connected(settings.uplink):
            yield f"uplink {settings.uplink.url}: connected"
    decoder = Decoder(settings.input, settings.limits)
    decoder.set_tags({name: well.tags for name, well in lineup.wells.items() if well.tags})
    with connected(settings.broker, decoder.subscriptions()) as link:
        topics = ", ".join(decoder.subscriptions())
        yield f"broker {link.url}: connected; listening to {topics} for {seconds:g} s"
        rejected: Counter[str] = Counter()
        fields: dict[str, set[str]] = defaultdict(set)
        for row in _listen(link, decoder, seconds, rejected):
            if len(fields) < settings.limits.wells or row.well in fields:
                fields[row.well] |= {name for name, v in row.values.items() if v is not None}
    yield from _wells(fields, lineup, settings)
    for reason, count in rejected.most_common(_REASONS_SHOWN):
        yield f"rejected {count}: {reason}"
    for node in decoder.awaiting_birth():
        yield f"{node!r} sends aliases, and its birth has not been seen"


def _listen(link: Link, decoder: Decoder, seconds: float, rejected: Counter[str]) -> Iterator[Row]:
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        turn([link], left)
        for delivery in link.inbox:
            try:
                yield from decoder.decode(delivery.topic, delivery.payload, wall_millis())
            except InputError as error:
                rejected[f"{delivery.topic!r:.200}: {error}"] += 1
        link.ack(delivery.mid for delivery in link.inbox)
        link.inbox.clear()
    for later in (0, 10**6):  # A half-assembled row closes on the tick after its wait began.
        yield from decoder.tick(deadline + later)


def _wells(fields: dict[str, set[str]], lineup: Lineup, settings: Settings) -> Iterator[str]:
    if not fields:
        yield "no telemetry arrived: check the inputs' topics, or listen longer with --listen"
    duties = [Duty(name, lineup, settings, 0) for name in lineup.models]
    for well, arrived in sorted(fields.items()):
        yield f"well {well!r} sends {_listed(arrived)}"
        for duty in duties:
            terms, needed = duty.terms(well), duty.live.model.spec.fields.keys()
            missing = needed - arrived - terms.fixed.keys()
            verdict = f"missing {_listed(missing)}" if missing else "has every input"
            yield f"  {duty.name}: {verdict if terms.serves else 'does not serve this well'}"
    if quiet := lineup.wells.keys() - fields.keys():
        yield f"in the settings, but not heard: {_listed(quiet)}"


def _listed(names: set[str]) -> str:
    return ", ".join(n if n.isprintable() else repr(n) for n in sorted(names)) or "nothing"
