"""Results as a Sparkplug edge node: a device for each well, with fixed scalar tags per model."""

from typing import Any

import msgspec

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.protocols.names import topic_level
from liftwatch.edge_runtime.protocols.settings import Limits, NodeSettings
from liftwatch.edge_runtime.protocols.sparkplug import codec, schema
from liftwatch.edge_runtime.protocols.sparkplug.codec import Scalar, Type
from liftwatch.edge_runtime.rows import Values, to_millis

Message = tuple[str, bytes]

# Every model has every tag, whatever its task or classes, so SCADA screens outlive retraining.
TAGS = {
    "Status": Type.STRING,
    "Label": Type.STRING,
    "Probability": Type.DOUBLE,
    "Estimate": Type.DOUBLE,
    "Estimate Low": Type.DOUBLE,
    "Estimate High": Type.DOUBLE,
    "Reason": Type.STRING,
    "Diagnosed At": Type.DATETIME,
    "Model Version": Type.INT64,
    "Simulated": Type.BOOLEAN,
    "Alarm Level": Type.INT64,
    "Alarm Label": Type.STRING,
}
_LEVELS = {"warning": 1, "alarm": 2}
_BLANK: Values = dict.fromkeys(TAGS) | {"Alarm Level": 0}


class _Saved(msgspec.Struct):
    format: int = 1
    bd_seq: int = -1
    wells: dict[str, dict[str, Values]] = {}


class Node:
    """Methods return the messages to publish, in order, at QoS 0 and not retained."""

    def __init__(self, settings: NodeSettings, saved: bytes | None = None) -> None:
        self._settings = settings
        self._state = msgspec.json.decode(saved, type=_Saved) if saved else _Saved()
        self._seq: int | None = None  # None while offline
        self.command_topic = self._topic("NCMD")

    def snapshot(self) -> bytes:
        return msgspec.json.encode(self._state)

    def will(self) -> Message:
        """The death certificate of the next connection, to register with it at QoS 1."""
        self._state.bd_seq = (self._state.bd_seq + 1) % 256
        self.offline()
        return self.death()

    def death(self) -> Message:
        return self._topic("NDEATH"), codec.write_payload([self._bd_seq()], None, None)

    def offline(self) -> None:
        self._seq = None

    def births(self, now: int) -> list[Message]:
        self._seq = -1
        metrics = [self._bd_seq(), (codec.REBIRTH, Type.BOOLEAN, False)]
        birth = self._send("NBIRTH", "", metrics, now)
        return birth + [m for well in self._state.wells for m in self._device_birth(well, now)]

    def command(self, data: bytes, now: int) -> list[Message]:
        """Answer a host's request for a rebirth. No other command does anything."""
        try:
            payload = codec.read_payload(data, Limits(message_bytes=2**16))
            metrics = [codec.parse(schema.Metric, item) for item in payload.metrics[:1000]]
        except InputError:
            return []
        asked = any(metric.name == codec.REBIRTH and metric.boolean_value for metric in metrics)
        return self.births(now) if asked and self._seq is not None else []

    def diagnosis(self, payload: bytes, now: int) -> list[Message]:
        """Show a diagnosis, given as its JSON. One about the past does not replace a newer one."""
        result: dict[str, Any] = msgspec.json.decode(payload)
        well, model, label = result["well"], result["model"], result.get("label")
        time = to_millis(result["timestamp"]) if result.get("timestamp") else now
        shown = self._state.wells.get(well, {}).get(model, _BLANK)["Diagnosed At"]
        if shown is not None and time < shown <= now:
            return []
        low, high = result.get("interval") or (None, None)
        values = {
            "Status": result["status"],
            "Label": label,
            "Probability": (result.get("probabilities") or {}).get(label),
            "Estimate": result.get("estimate"),
            "Estimate Low": low,
            "Estimate High": high,
            "Reason": result.get("reason"),
            "Diagnosed At": time,
            "Model Version": result["version"],
            "Simulated": bool(result.get("simulated")),
        }
        return self._update(well, model, values, now)

    def alarm(
        self, well: str, model: str, level: str, label: str | None, now: int
    ) -> list[Message]:
        number = _LEVELS.get(level, 0)
        values = {"Alarm Level": number, "Alarm Label": label if number else None}
        return self._update(well, model, values, now)

    def _update(self, well: str, model: str, values: Values, now: int) -> list[Message]:
        models = self._state.wells.setdefault(well, {})
        if model not in models:
            # Data may name only tags that the device's birth declared.
            death = self._send("DDEATH", well, [], now) if models else []
            models[model] = _BLANK | values
            return death + self._device_birth(well, now)
        changed = {tag: value for tag, value in values.items() if models[model][tag] != value}
        models[model] |= changed
        return self._send("DDATA", well, _metrics(model, changed), now) if changed else []

    def _device_birth(self, well: str, now: int) -> list[Message]:
        models = self._state.wells[well].items()
        metrics = [metric for model, values in models for metric in _metrics(model, values)]
        return self._send("DBIRTH", well, metrics, now)

    def _send(self, verb: str, well: str, metrics: list[Scalar], now: int) -> list[Message]:
        if self._seq is None:
            return []
        self._seq = (self._seq + 1) % 256
        topic = self._topic(verb) + (f"/{topic_level(well)}" if well else "")
        return [(topic, codec.write_payload(metrics, now, self._seq))]

    def _topic(self, verb: str) -> str:
        group, node = topic_level(self._settings.group), topic_level(self._settings.node)
        return f"{codec.NAMESPACE}/{group}/{verb}/{node}"

    def _bd_seq(self) -> Scalar:
        return "bdSeq", Type.INT64, self._state.bd_seq


def _metrics(model: str, values: Values) -> list[Scalar]:
    return [(f"{model}/{tag}", TAGS[tag], value) for tag, value in values.items()]
