"""Who may see the fleet, and what the page may load."""

import re
from dataclasses import dataclass

from aiohttp import web
from aiohttp.typedefs import Handler

from boundfor.messages.errors import BoundforError
from boundfor.stream.web.serving import Access

_TILES = re.compile(r"(https?://)(\{s\}\.)?([A-Za-z0-9.-]+(?::\d+)?)/\S*")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; img-src 'self'"
)


@dataclass(frozen=True, kw_only=True)
class Guard(Access):
    name: str = "dashboard"
    tiles: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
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
            self.admit(request)
            return await handler(request)

        async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
            response.headers.update(headers)

        app.middlewares.append(check)
        app.on_response_prepare.append(add_headers)
