"""The bundle: one zip file with a manifest, an ONNX graph, reference data and probes."""

import hashlib
import io
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.packing import pack, unpack
from liftwatch.edge_runtime.reference import Reference
from liftwatch.edge_runtime.rows import Values
from liftwatch.edge_runtime.spec import Spec, spec_type
from liftwatch.edge_runtime.tasks import TaskName

FORMAT = 1
# Unpacked. The largest paper-size graph is about 150 MB.
MAX_BYTES = 512 * 2**20
# A model's name is a level of an MQTT topic and a file name on the gateway.
NAME_PATTERN = r"\A\w[\w.-]{0,63}\Z"


class Thresholds(msgspec.Struct):
    warning: float = 0.3  # a fault's probability for an early warning, as in MCRNet's paper
    alarm: float = 0.5
    margin: float = 0.1  # two classes closer than this make a diagnosis `unsure`


class Manifest(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    name: str = "model"
    version: int = 1
    task: TaskName
    model: str
    simulated: bool = False
    classes: list[str] = []  # empty for an estimate
    healthy: str | None = None
    target: str | None = None
    target_range: float = 1.0
    preprocessing: dict[str, Any]  # the task's Spec, which names the fields
    thresholds: Thresholds = msgspec.field(default_factory=Thresholds)
    validation: dict[str, Any] = {}
    data: dict[str, Any] = {}  # counts, and a fingerprint of the training rows

    def spec(self) -> Spec:
        return msgspec.convert(self.preprocessing, spec_type(self.task))


class Probe(msgspec.Struct):
    """Converted inputs, and what the training-side model answered for them."""

    values: Values
    answer: np.ndarray


class Bundle(msgspec.Struct):
    manifest: Manifest
    graph: bytes
    reference: Reference
    probes: list[Probe]

    def digest(self) -> bytes:
        digest = hashlib.sha256(msgspec.json.encode(self.manifest))
        digest.update(self.graph)
        return digest.digest()

    def to_bytes(self) -> bytes:
        members = {
            "manifest.json": msgspec.json.format(msgspec.json.encode(self.manifest)),
            "model.onnx": self.graph,
            "reference.msgpack": pack(self.reference),
            "probes.msgpack": pack(self.probes),
        }
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, data in members.items():  # ZipInfo's fixed date keeps the bytes repeatable
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()


class _Versioned(msgspec.Struct):
    format: int


def read_bundle(source: Path | bytes) -> Bundle:
    """Members are read into memory by name; nothing is extracted."""
    name = "the bundle" if isinstance(source, bytes) else str(source)
    try:
        with zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source) as zipped:
            return _read_members(zipped)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}; check the path") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (zipfile.BadZipFile, zlib.error, *_DAMAGE) as error:
        raise InputError(
            f"{name} is damaged or not a bundle ({error}); make it with `liftwatch export`"
        ) from None


_DAMAGE = (KeyError, ValueError, TypeError, EOFError, RuntimeError, msgspec.MsgspecError)


def _read_members(archive: zipfile.ZipFile) -> Bundle:
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise InputError(f"it unpacks to more than {MAX_BYTES >> 20} MiB; use a smaller model")

    def member(name: str) -> bytes:
        with archive.open(name) as stream:  # A bounded read: the stated size may be false.
            return stream.read(archive.getinfo(name).file_size + 1)

    text = member("manifest.json")
    if (found := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
        raise InputError(f"its format {found} is newer than {FORMAT}; upgrade Liftwatch")
    manifest = msgspec.json.decode(text, type=Manifest)
    check_name(manifest.name)
    manifest.spec()
    reference = unpack(member("reference.msgpack"), Reference)
    probes = unpack(member("probes.msgpack"), list[Probe])
    return Bundle(manifest, member("model.onnx"), reference, probes)


def check_name(name: str) -> None:
    if not re.match(NAME_PATTERN, name):
        raise InputError(
            f"{name!r} cannot name a model: use up to 64 letters, digits, '_', '-' and '.'"
        )
