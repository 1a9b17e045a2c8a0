"""What is signed, and the retained messages that carry it.

A release is one offer and its pieces. The offer is signed and lists each piece's hash, so a
gateway spends memory and airtime only on bytes that a trusted key has vouched for.
"""

import base64
import hashlib
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.protocols.names import NAME_LENGTH, topic_level

# cryptography is imported where it is used: it takes 8 MiB, which a gateway with no key can spare.
if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric import ed25519

# Two levels that no gateway's own topics (liftwatch/<gateway>/...) can collide with.
OFFERS = "liftwatch-releases/offers"
PIECES = "liftwatch-releases/pieces"
FORMAT = 1
# Under AWS IoT's 128 KiB message limit, and half a minute on a 19.2 kbit/s radio.
PIECE_BYTES = 64 * 1024
# The offer of a 1 GiB release, in base64.
_OFFER_BYTES = 2 * 2**20
# Keeps a signature made with the same key for another purpose from passing as a release.
_CONTEXT = b"liftwatch release\n"
_KEY_PREFIX = "ed25519:"

Kind = Literal["model", "shadow", "wells", "history"]
Message = tuple[str, bytes]
# A name becomes a file's stem on the gateway.
Name = Annotated[str, msgspec.Meta(pattern=r"\A\w[\w. -]*\Z", max_length=64)]
Target = Annotated[
    str, msgspec.Meta(pattern=r"\A(all|(group|gateway):.+)\Z", max_length=NAME_LENGTH + 8)
]


class Trust(msgspec.Struct, forbid_unknown_fields=True):
    """The `[releases]` table of gateway.toml. With no key, nothing is accepted."""

    keys: list[str] = []
    groups: list[str] = []
    # Six times the budget for a bundle, and still small beside a gateway's 512 MiB.
    max_bytes: Annotated[int, msgspec.Meta(gt=0)] = 64 * 2**20

    def __post_init__(self) -> None:
        for key in self.keys:
            _public_key(key)


class Release(msgspec.Struct, frozen=True):
    kind: Kind
    name: Name
    target: Target
    number: Annotated[int, msgspec.Meta(gt=0, lt=2**53)]
    sha256: str
    size: Annotated[int, msgspec.Meta(ge=0)]
    pieces: tuple[str, ...]

    @property
    def subject(self) -> str:
        """What the release replaces. Numbers must rise for each subject."""
        return f"{self.kind}/{self.name}"

    @property
    def topic(self) -> str:
        return offer_topic(self.target, self.kind, self.name)

    def piece_topics(self) -> list[str]:
        folder = PIECES + self.topic.removeprefix(OFFERS)
        return [f"{folder}/{self.number}/{index}" for index in range(len(self.pieces))]


class _Offer(msgspec.Struct):
    format: int
    release: str
    signature: bytes


def targets_of(gateway: str, groups: list[str]) -> list[str]:
    return ["all", f"gateway:{gateway}", *(f"group:{group}" for group in groups)]


def offer_topic(target: str, kind: str, name: str) -> str:
    return f"{OFFERS}/{topic_level(target)}/{kind}/{topic_level(name)}"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def generate_key() -> tuple[bytes, str]:
    """A private key as PEM, and its public key as gateway.toml lists it."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ed25519

    pem = ed25519.Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return pem, public_text(pem)


def public_text(private_pem: bytes) -> str:
    raw = _private_key(private_pem).public_key().public_bytes_raw()
    return _KEY_PREFIX + base64.b64encode(raw).decode()


def messages(
    private_pem: bytes, kind: Kind, name: str, target: str, number: int, content: bytes
) -> list[Message]:
    """The pieces and then the offer, to publish retained, at QoS 1 and in this order."""
    pieces = [content[at : at + PIECE_BYTES] for at in range(0, len(content), PIECE_BYTES)]
    hashes = tuple(map(digest, pieces))
    release = Release(kind, name, target, number, digest(content), len(content), hashes)
    text = msgspec.json.encode(release)
    offer = _Offer(FORMAT, text.decode(), _private_key(private_pem).sign(_CONTEXT + text))
    sent = zip(release.piece_topics(), pieces, strict=True)
    return [*sent, (release.topic, msgspec.json.encode(offer))]


def verify(payload: bytes, keys: list[str]) -> Release:
    """The release in an offer, if one of `keys` signed it."""
    if len(payload) > _OFFER_BYTES:
        raise InputError("the offer is too large to be one")
    try:
        offer = msgspec.json.decode(payload, type=_Offer)
    except (ValueError, RecursionError):
        raise InputError("not a signed offer: send it with `liftwatch rollout`") from None
    if offer.format != FORMAT:
        raise InputError(f"the offer is not in format {FORMAT}: update Liftwatch on this gateway")
    signed = _CONTEXT + offer.release.encode()
    if not any(_signed_by(key, offer.signature, signed) for key in keys):
        raise InputError("the signature matches no key in `releases.keys`")
    return parse(offer.release)


def parse(text: str | bytes) -> Release:
    try:
        release = msgspec.json.decode(text, type=Release)
    except ValueError as error:
        raise InputError(f"the release is malformed: {error}") from None
    if len(release.pieces) != -(-release.size // PIECE_BYTES):
        raise InputError("the release is malformed: its size and its pieces disagree")
    return release


def _signed_by(key: str, signature: bytes, data: bytes) -> bool:
    from cryptography.exceptions import InvalidSignature

    try:
        _public_key(key).verify(signature, data)
    except InvalidSignature:
        return False
    return True


def _public_key(text: str) -> "ed25519.Ed25519PublicKey":
    from cryptography.hazmat.primitives.asymmetric import ed25519

    try:
        raw = base64.b64decode(text.strip().removeprefix(_KEY_PREFIX), validate=True)
        return ed25519.Ed25519PublicKey.from_public_bytes(raw)
    except ValueError:
        # The text is left out: it may be a private key, pasted here by mistake.
        raise ValueError("a key is not the public line that `liftwatch keygen` printed") from None


def _private_key(pem: bytes) -> "ed25519.Ed25519PrivateKey":
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ed25519

    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, ed25519.Ed25519PrivateKey):
        raise InputError("not a private key from `liftwatch keygen`")
    return key
