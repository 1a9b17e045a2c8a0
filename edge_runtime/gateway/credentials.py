"""A broker's certificates and password, read once at the start."""

import os
import ssl

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.settings import Broker


def tls_of(broker: Broker) -> ssl.SSLContext | None:
    """Certificates and host names are always verified."""
    files = [broker.ca_file, broker.cert_file, broker.key_file]
    if not broker.url.lower().startswith("mqtts:"):
        if any(files):
            raise InputError(f"{broker.url} is unencrypted, yet has certificates: write mqtts://")
        return None
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
        if broker.cert_file:
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
    except OSError as error:
        named = ", ".join(str(file) for file in files if file)
        raise InputError(f"{named}: {error}; give unencrypted PEM files") from None
    return context


def password_of(broker: Broker) -> str | None:
    if broker.password_file is None:
        return os.environ.get(broker.password_env)
    try:
        return broker.password_file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", "not UTF-8 text")
        raise InputError(f"{broker.password_file}: {cause}; check `password_file`") from None
