"""Listening, and who is let in: the dashboard and the HTTP bridge have the same rules."""

import base64
import hmac
import ipaddress
import re
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from aiohttp import web

from boundfor.messages.errors import BoundforError
from boundfor.stream.web.connections import Limits
from boundfor.stream.web.limited import bind, port_of, serving

MIN_TOKEN_LENGTH = 16
_HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[^:]+))(?::\d+)?")


@dataclass(frozen=True, kw_only=True)
class Access:
    """Where a server listens, and whom it admits."""

    name: str  # of the server
    host: str
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.token is None and not _is_loopback(self.host):
            raise BoundforError(
                f"--host {self.host} would open the {self.name} to other machines, so it needs a token: "
                f"give --token-file FILE, which is made if it is missing, or set BOUNDFOR_{self.name.upper()}_TOKEN"
            )
        if self.token is not None and len(self.token) < MIN_TOKEN_LENGTH:
            raise BoundforError(f"the {self.name}'s token needs at least {MIN_TOKEN_LENGTH} characters")

    def admit(self, request: web.Request, tokens: Iterable[str] = ()) -> None:
        """Raises an HTTP error unless the request may be served.

        `tokens` are what may be the token, besides the password in the Authorization header.
        """
        host = request.headers.get("Host", "").lower()
        origin = request.headers.get("Origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise web.HTTPForbidden(text=f"Other sites may not use the {self.name}.")
        if self.token is None:
            # Stops DNS rebinding: a site that points its own name at 127.0.0.1 would pass the check of Origin.
            if not _names_loopback(host):
                advice = f"Without a token, the {self.name} answers only as localhost or 127.0.0.1."
                raise web.HTTPForbidden(text=advice)
            return
        if not self.has_token(request, tokens):
            challenge = {"WWW-Authenticate": 'Basic realm="boundfor", charset="UTF-8"'}
            advice = "Give the token as the password of any user name, or as a Bearer token."
            raise web.HTTPUnauthorized(headers=challenge, text=advice)

    def has_token(self, request: web.Request, tokens: Iterable[str] = ()) -> bool:
        """Whether the server has a token, and the request gives it."""
        if self.token is None:
            return False
        wanted = _bytes(self.token)
        return any(hmac.compare_digest(given, wanted) for given in (_password(request), *map(_bytes, tokens)))


@asynccontextmanager
async def listening(app: web.Application, access: Access, port: int) -> AsyncIterator[None]:
    """Serves `app` while the block runs, and prints its address."""
    host = access.host
    try:
        listeners = bind(host, port)
    except (OSError, UnicodeError) as error:
        raise BoundforError(f"cannot listen on {host}:{port} ({error}): change --host or --port") from error
    async with serving(app, listeners, access.name, Limits()):
        name = f"[{host}]" if ":" in host else host
        print(f"The {access.name} is at http://{name}:{port_of(listeners)}", file=sys.stderr, flush=True)
        yield


def _names_loopback(host_header: str) -> bool:
    parts = _HOST_HEADER.fullmatch(host_header)
    return parts is not None and _is_loopback(parts["ipv6"] or parts["name"])


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def _password(request: web.Request) -> bytes:
    """The Bearer token, or the password of any user name."""
    scheme, _, login = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return _bytes(login.strip())
    with suppress(ValueError):
        if scheme.lower() == "basic":
            _, _, password = base64.b64decode(login).partition(b":")
            return password
    return b""


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
