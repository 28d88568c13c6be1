"""Listening, and who is let in: the dashboard and the HTTP bridge have the same rules."""

import base64
import hmac
import ipaddress
import logging
import re
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.http import HttpProcessingError

from boundfor.messages.errors import BoundforError

MIN_TOKEN_LENGTH = 16
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::\d+)?")


@dataclass(frozen=True, kw_only=True)
class Access:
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

    def admit(self, request: web.Request, token: str | None = None) -> None:
        """`token` is one that came some other way than in the Authorization header."""
        host = request.headers.get("Host", "").lower()
        origin = request.headers.get("Origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise web.HTTPForbidden(text=f"Other sites may not use the {self.name}.")
        if self.token is None:
            # Stops DNS rebinding: a site that points its own name at 127.0.0.1 would pass the check of Origin.
            if not ((name := _HOST.fullmatch(host)) and _is_loopback(name[1] or name[2])):
                advice = f"Without a token, the {self.name} answers only as localhost or 127.0.0.1."
                raise web.HTTPForbidden(text=advice)
        elif not hmac.compare_digest(_bytes(token) if token else _password(request), _bytes(self.token)):
            challenge = {"WWW-Authenticate": 'Basic realm="boundfor", charset="UTF-8"'}
            advice = "Give the token as the password of any user name, or as a Bearer token."
            raise web.HTTPUnauthorized(headers=challenge, text=advice)


@asynccontextmanager
async def listening(app: web.Application, access: Access, port: int) -> AsyncIterator[None]:
    logging.getLogger("aiohttp.server").addFilter(_without_request)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    host = access.host
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, UnicodeError) as error:
            raise BoundforError(f"cannot listen on {host}:{port} ({error}): change --host or --port") from error
        name = f"[{host}]" if ":" in host else host
        print(f"The {access.name} is at http://{name}:{runner.addresses[0][1]}", file=sys.stderr, flush=True)
        yield
    finally:
        await runner.cleanup()


def _without_request(record: logging.LogRecord) -> bool:
    """aiohttp quotes a malformed request, which may hold the token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def _password(request: web.Request) -> bytes:
    scheme, _, login = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return _bytes(login.strip())
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(login).partition(b":")[2]
    return b""


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
