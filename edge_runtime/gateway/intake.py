"""Deliveries to rows. A bad message is counted and logged, and harms no other."""

import logging
import time
from collections.abc import Iterable, Mapping

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.core import Batch
from liftwatch.edge_runtime.gateway.ledger import Ledger
from liftwatch.edge_runtime.gateway.link import Delivery, matches
from liftwatch.edge_runtime.gateway.settings import Settings, WellSettings
from liftwatch.edge_runtime.protocols import names
from liftwatch.edge_runtime.protocols.decoder import Decoder
from liftwatch.edge_runtime.rows import Row

log = logging.getLogger("liftwatch")
_LOGGED_A_MINUTE = 10


class Intake:
    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self._ledger = ledger
        self.decoder = Decoder(settings.input, settings.limits)
        self.decoder.restore(dict(ledger.store.load("decoder")))
        self._bare = [names.topic_filter(i.topic) for i in settings.input if i.format == "tag"]
        self._minute = self._logged = 0

    def set_wells(self, wells: Mapping[str, WellSettings]) -> None:
        self.decoder.set_tags({name: well.tags for name, well in wells.items() if well.tags})

    def take(self, deliveries: Iterable[Delivery], now: int) -> Batch:
        rows: list[Row] = []
        counters = self._ledger.counters
        for delivery in deliveries:
            topic = delivery.topic
            try:
                if delivery.mid and self._ledger.is_repeat(delivery):
                    counters["redelivered"] += 1
                    continue
                counters["messages"] += 1
                # A retained bare value may be days old, and would be dated now.
                if not (delivery.retain and any(matches(each, topic) for each in self._bare)):
                    rows += self.decoder.decode(topic, delivery.payload, now)
            except Exception as error:  # Even a fault of ours: the broker would repeat it for ever.
                counters["rejected"] += 1
                self._complain(topic, error)
        return self._batch(rows)

    def tick(self, seconds: float) -> Batch:
        return self._batch(self.decoder.tick(seconds))

    def save(self) -> None:
        """Hand the decoder's state and counts to the ledger's next commit."""
        self._ledger.keep(("decoder", key, data) for key, data in self.decoder.changes().items())
        if self.decoder.counters:
            self._ledger.counters.update(self.decoder.counters)
            self.decoder.counters.clear()

    def _batch(self, rows: list[Row]) -> Batch:
        batch: Batch = {}
        for row in rows:
            if row.well in batch:
                batch[row.well].append(row)
            else:
                batch[row.well] = [row]
        self._ledger.counters["rows"] += len(rows)
        return batch

    def _complain(self, topic: str, error: Exception) -> None:
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._logged = minute, 0
        self._logged += 1
        if self._logged <= _LOGGED_A_MINUTE:
            trace = None if isinstance(error, InputError) else error
            log.warning("rejected a message on %.200r: %.300s", topic, error, exc_info=trace)
