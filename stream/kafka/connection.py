"""Connecting to Kafka, and saying why that failed.

aiokafka turns every failure into "Unable to bootstrap", or retries in silence. So we first make one connection of our
own, step by step, to see which step fails.
"""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing, suppress
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import IllegalSaslStateError, KafkaError, SaslAuthenticationFailed
from aiokafka.protocol.admin import SaslHandShakeRequest
from aiokafka.protocol.metadata import MetadataRequest

from boundfor.messages.errors import BoundforError
from boundfor.stream.tls import tls_context

Client = dict[str, Any]  # keyword arguments for any aiokafka client: where the brokers are, and how to log in
Address = tuple[str, int]

CONNECT_TIMEOUT_S = 15
_UNTRUSTED = "is not signed by a trusted authority: give that authority's certificate with --tls-ca"
_CERTIFICATE_FAULTS = {  # by OpenSSL's verify code
    9: "is not valid yet: check this machine's clock",
    10: "has expired, or its authority's has: have it renewed, or check this machine's clock",
    **dict.fromkeys((2, 7, 18, 19, 20, 21), _UNTRUSTED),
    **dict.fromkeys((62, 64), "is for another host name: connect by a name that it lists, or have this one added"),
}


class _RefusedError(Exception):
    """Something answered at the address, but would not let us in."""


class _UnreachableError(Exception):
    """Nothing answered."""


@asynccontextmanager
async def connected(kafka_client: Any, client: Client) -> AsyncIterator[Any]:
    """Starts and stops any aiokafka client. Failing to connect is one line that names the cause."""
    try:
        await _check(client)
        try:
            await asyncio.wait_for(kafka_client.start(), CONNECT_TIMEOUT_S)
        except (KafkaError, OSError) as error:
            where = ",".join(client["bootstrap_servers"])
            raise BoundforError(f"cannot reach Kafka at {where}: it stopped answering ({error!r})") from error
        yield kafka_client
    finally:
        if isinstance(kafka_client, AIOKafkaAdminClient):
            await kafka_client.close()
        else:
            await kafka_client.stop()


async def _check(client: Client) -> None:
    """Raises unless a given broker lets us in, and one of those that it advertises, which a client then uses."""
    tokens = client.get("sasl_oauth_token_provider")
    if tokens:
        try:
            await tokens.token()
        except KafkaError as error:
            raise BoundforError(error.args[0]) from error
    given = [(host, port) for host, port, _ in collect_hosts(client["bootstrap_servers"], randomize=False)]
    advice = "check --brokers"
    if "security_protocol" not in client:
        advice += ", or start one with `boundfor broker`"
    address, advertised = await _try_all(given, client, "", advice)
    if advertised and address not in advertised:
        await _try_all(advertised, client, ", the address that it advertises", "check its advertised.listeners")


async def _try_all(
    addresses: Iterable[Address], client: Client, note: str, advice: str
) -> tuple[Address, list[Address]]:
    """The first address to let us in, and those that it advertises. If none does, a refusal is the likelier cause."""
    attempts = {asyncio.create_task(_try(address, client)): address for address in addresses}
    try:
        pending = set(attempts)
        while pending:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            for attempt in done:
                with suppress(_RefusedError, _UnreachableError):
                    return attempts[attempt], attempt.result()
    finally:
        for attempt in attempts:
            attempt.cancel()
        await asyncio.gather(*attempts, return_exceptions=True)
    worst = max(attempts, key=lambda attempt: isinstance(attempt.exception(), _RefusedError))
    host, port = attempts[worst]
    error = worst.exception()
    if isinstance(error, _RefusedError):
        raise BoundforError(f"cannot connect to Kafka at {host}:{port}{note}: {error}") from error
    raise BoundforError(f"cannot reach Kafka at {host}:{port}{note} ({error}): {advice}") from error


async def _try(address: Address, client: Client) -> list[Address]:
    """The addresses that this broker advertises. If it gives none, the error says why."""
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            return await _ask_or_explain(address, client)
    except TimeoutError as error:
        raise _UnreachableError(f"no answer in {CONNECT_TIMEOUT_S} s") from error
    except (socket.gaierror, UnicodeError) as error:
        raise _UnreachableError("its host name is not known") from error
    except ConnectionRefusedError as error:
        raise _UnreachableError("nothing listens there") from error
    except (KafkaError, OSError) as error:
        raise _UnreachableError(error) from error


async def _ask_or_explain(address: Address, client: Client) -> list[Address]:
    security = {name: value for name, value in client.items() if name.startswith(("security_", "ssl_", "sasl_"))}
    try:
        with closing(await create_conn(*address, **security)) as connection:
            metadata = await connection.send(MetadataRequest([]))
            if not metadata.brokers and client.get("sasl_mechanism") == "OAUTHBEARER":
                raise SaslAuthenticationFailed  # aiokafka takes the refusal of a token for success
            return [(host, port) for _, host, port, *_ in metadata.brokers]
    except (KafkaError, ConnectionError, ssl.SSLError) as error:
        with closing(await _open(address, client.get("ssl_context"))) as connection:
            raise _RefusedError(await _login_fault(connection, client, error)) from error


async def _open(address: Address, context: Any) -> Any:
    """A connection that has not logged in. No password is sent here, whichever protocol is tried."""
    try:
        return await create_conn(*address, ssl_context=context, security_protocol="SSL" if context else "PLAINTEXT")
    except ssl.SSLCertVerificationError as error:
        fault = _CERTIFICATE_FAULTS.get(error.verify_code, f"is not valid: {error.verify_message}")
        raise _RefusedError(f"its TLS certificate {fault}") from error
    except (KafkaError, ConnectionResetError, BrokenPipeError, ssl.SSLError) as error:
        fault = await (_tls_fault(address, context, error) if context else _plain_fault(address))
        raise _RefusedError(fault) from error


async def _plain_fault(address: Address) -> str:
    try:
        _, writer = await asyncio.open_connection(*address, ssl=tls_context())
        writer.close()
    except OSError as error:
        if not isinstance(error, ssl.SSLCertVerificationError):
            return "it closed the connection without answering: check that this is a Kafka broker's port"
    return "that port expects TLS: give --tls, or --tls-ca for a private authority"


async def _tls_fault(address: Address, context: Any, error: Exception) -> str:
    # TLS 1.3 refuses a client's certificate after the handshake, so the first request fails, and the alert may be lost.
    # TLS 1.2 refuses it in the handshake, sometimes with only the general alert HANDSHAKE_FAILURE.
    reason = getattr(error, "reason", None) or getattr(error.__cause__, "reason", None) or ""
    alerted = "CERTIFICATE" in reason or "UNKNOWN_CA" in reason
    if alerted or "HANDSHAKE_FAILURE" in reason or isinstance(error, KafkaError):
        it = "it" if alerted else f"it hung up ({reason or 'after the TLS handshake'}), so it probably"
        if context.has_certificate:
            return f"{it} refused the client certificate: check that it is in date, and that Kafka trusts its signer"
        return f"{it} wants a client certificate (mutual TLS): give --tls-cert and --tls-key"
    with suppress(KafkaError, OSError), closing(await create_conn(*address)):
        return "that port does not use TLS: choose another, or drop the --tls options (for SASL: --sasl-without-tls)"
    return f"the TLS handshake failed ({reason or 'it closed the connection'})"


async def _login_fault(connection: Any, client: Client, error: Exception) -> str:
    mechanism = client.get("sasl_mechanism")
    user = client.get("sasl_plain_username")
    answer = await connection.send(SaslHandShakeRequest(mechanism or "PLAIN"))
    offered = ", ".join(sorted(answer.enabled_mechanisms))
    takes_login = answer.error_code != IllegalSaslStateError.errno
    if mechanism and not takes_login:
        return "that port takes no SASL login: choose another, or drop --sasl-username"
    if takes_login and not mechanism:
        return f"it wants a SASL login: give --sasl-username and --sasl-mechanism (it offers {offered})"
    if mechanism and mechanism not in answer.enabled_mechanisms:
        return f"it does not offer the SASL mechanism {mechanism}, only {offered}: change --sasl-mechanism"
    if mechanism == "OAUTHBEARER":
        return "it refused the token: check its issuer, audience, --oauth-scope and --oauth-extension"
    if not isinstance(error, SaslAuthenticationFailed):
        return f"it broke off the connection ({error!r})"
    refusal = f"it refused the {mechanism} login of {user!r}: check the user name and password"
    return refusal if offered == mechanism else f"{refusal}, and the user's --sasl-mechanism (it offers {offered})"
