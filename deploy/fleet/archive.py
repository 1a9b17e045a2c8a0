"""The signing key, and beside it a folder of everything that the key has released."""

import os
from collections.abc import Collection
from pathlib import Path

import msgspec

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.releases import envelope
from liftwatch.edge_runtime.releases.envelope import Kind

_NOTHING = envelope.digest(b"")


class Entry(msgspec.Struct):
    """A line of log.jsonl. A model's content is kept in a file named by its hash."""

    kind: Kind
    name: str
    target: str
    number: int
    sha256: str
    rollback: bool = False
    format: int = 1


def create_key(path: Path) -> str:
    """Write a new private key that only its owner can read. Returns the public key."""
    pem, public = envelope.generate_key()
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise InputError(
            f"{path} exists, and gateways may trust it: name another file with --out"
        ) from None
    with os.fdopen(descriptor, "wb") as file:
        file.write(pem)
    return public


class Archive:
    def __init__(self, key: Path) -> None:
        try:
            self.key = key.read_bytes()
            self.public = envelope.public_text(self.key)
        except FileNotFoundError:
            raise InputError(f"{key}: no such key; give --key or run `liftwatch keygen`") from None
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
        self.folder = key.with_name(key.name + ".releases")
        self._log = self.folder / "log.jsonl"
        self.folder.mkdir(exist_ok=True)  # A folder that cannot be written fails before sending.
        self._log.touch()
        try:
            self.entries: list[Entry] = msgspec.json.Decoder(Entry).decode_lines(
                self._log.read_bytes()
            )
        except ValueError as error:
            raise InputError(f"{self._log}: {error}; remove the damaged line") from None

    def record(self, entry: Entry, content: bytes) -> None:
        if entry.kind == "model":
            (self.folder / f"{entry.sha256}.lwb").write_bytes(content)
        with self._log.open("ab") as log:
            log.write(msgspec.json.encode(entry) + b"\n")
        self.entries.append(entry)

    def previous(self, name: str, targets: Collection[str]) -> bytes:
        """The bundle that `targets` ran before their present one. Empty means their own.

        Releases stack up and a rollback unstacks, so a second rollback goes further back.
        """
        stack = [_NOTHING]
        for entry in self.entries:
            if (entry.kind, entry.name) != ("model", name) or entry.target not in targets:
                continue
            while entry.rollback and entry.sha256 in stack and stack[-1] != entry.sha256:
                stack.pop()
            if stack[-1] != entry.sha256:
                stack.append(entry.sha256)
        if len(stack) < 2:
            raise InputError(
                f"{self._log} shows no release of {name!r} to undo for this target: "
                "check the name and --to, or roll out the bundle that you want"
            )
        return b"" if stack[-2] == _NOTHING else self._content(stack[-2])

    def _content(self, sha256: str) -> bytes:
        path = self.folder / f"{sha256}.lwb"
        if not path.is_file() or envelope.digest(content := path.read_bytes()) != sha256:
            raise InputError(f"{path} is missing or altered: roll out the bundle that you want")
        return content
