"""Who may see the fleet, and what the page may load."""

import base64
import hmac
import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.typedefs import Handler

from boundfor.tracks.errors import BoundforError

MIN_TOKEN_LENGTH = 16
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::\d+)?")
_TILES = re.compile(r"(https?://)(\{s\}\.)?([A-Za-z0-9.-]+(?::\d+)?)/\S*")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; img-src 'self'"
)


@dataclass(frozen=True, kw_only=True)
class Guard:
    host: str
    token: str | None = field(default=None, repr=False)
    tiles: str | None = None

    def __post_init__(self) -> None:
        if self.token is None and not _is_loopback(self.host):
            raise BoundforError(
                f"--host {self.host} would show the fleet to other machines, so it needs a token: "
                "give --token-file FILE, which is made if it is missing, or set BOUNDFOR_DASHBOARD_TOKEN"
            )
        if self.token is not None and len(self.token) < MIN_TOKEN_LENGTH:
            raise BoundforError(f"the dashboard's token needs at least {MIN_TOKEN_LENGTH} characters")
        if self.tiles is not None:
            fields = set(re.findall(r"\{(.*?)\}", self.tiles))
            if not _TILES.fullmatch(self.tiles) or fields - {"s", "r"} != {"z", "x", "y"}:
                raise BoundforError("--tiles takes an address such as https://tile.openstreetmap.org/{z}/{x}/{y}.png")

    def protect(self, app: web.Application) -> None:
        tiles = _TILES.fullmatch(self.tiles or "")
        headers = {
            "Content-Security-Policy": _POLICY
            + (f" data: {tiles[1]}{'*.' * bool(tiles[2])}{tiles[3]}" if tiles else ""),
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }

        @web.middleware
        async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
            self._admit(request)
            return await handler(request)

        async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
            response.headers.update(headers)

        app.middlewares.append(check)
        app.on_response_prepare.append(add_headers)

    def _admit(self, request: web.Request) -> None:
        host, origin = request.headers.get("Host", "").lower(), request.headers.get("Origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise web.HTTPForbidden(text="Other sites may not read the dashboard.")
        if self.token is None:
            # Stops DNS rebinding: a site that points its own name at 127.0.0.1 would pass the check of Origin.
            if not ((name := _HOST.fullmatch(host)) and _is_loopback(name[1] or name[2])):
                raise web.HTTPForbidden(text="Without a token, the dashboard answers only as localhost or 127.0.0.1.")
        elif not hmac.compare_digest(_password(request), self.token.encode(errors="surrogateescape")):
            challenge = {"WWW-Authenticate": 'Basic realm="boundfor", charset="UTF-8"'}
            advice = "Give the token as the password of any user name, or as a Bearer token."
            raise web.HTTPUnauthorized(headers=challenge, text=advice)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def _password(request: web.Request) -> bytes:
    scheme, _, login = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return login.strip().encode(errors="surrogateescape")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(login).partition(b":")[2]
    return b""
