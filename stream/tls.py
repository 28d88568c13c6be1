"""TLS settings that are the same on every version of Python."""

import ssl
from pathlib import Path

from boundfor.messages.errors import BoundforError

_NOT_PEM = "it holds no certificate in PEM format. Convert it with `openssl x509` or `openssl pkcs12`"


class TlsContext(ssl.SSLContext):
    has_certificate = False  # of its own, for mutual TLS


def tls_context(
    authority: Path | None = None, certificate: Path | None = None, key: Path | None = None, passphrase: str = ""
) -> TlsContext:
    """A context that checks the broker's chain of signatures, its dates and its host name.

    From Python 3.13, `ssl.create_default_context` also sets VERIFY_X509_STRICT. That refuses many private authorities,
    Strimzi's among them, over details of form such as a missing key identifier. Kafka's own client accepts them.
    """
    context = TlsContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the authority that the user names need not be a root
    try:
        if authority:
            context.load_verify_locations(authority)
        else:
            context.load_default_certs()
    except OSError as error:
        cause = _NOT_PEM if isinstance(error, ssl.SSLError) else error.strerror
        raise BoundforError(f"cannot load the authority {authority}: {cause}") from error
    if certificate:
        try:
            context.load_cert_chain(certificate, key, passphrase)
        except OSError as error:
            cause = _why_not_loaded(error, certificate, key or certificate)
            raise BoundforError(f"cannot load the client certificate {certificate}: {cause}") from error
        context.has_certificate = True
    return context


def _why_not_loaded(error: OSError, certificate: Path, key: Path) -> str:
    """Why a client certificate did not load. OpenSSL says only "PEM lib" for most causes.

    A file that cannot be read raises an OSError that names it.
    """
    if getattr(error, "reason", None) in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
        return f"the key in {key} belongs to another certificate"
    if b"CERTIFICATE-----" not in certificate.read_bytes():
        return _NOT_PEM
    text = key.read_bytes()
    if b"PRIVATE KEY-----" not in text:
        return f"{key} holds no private key in PEM format. Give one with --tls-key"
    if b"ENCRYPTED" in text:
        return f"the key in {key} is encrypted, and BOUNDFOR_TLS_KEY_PASSWORD is not its passphrase"
    return str(error.strerror)
