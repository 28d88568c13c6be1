"""Who may see the fleet, and what the page may load."""

import re
from dataclasses import dataclass

from aiohttp import web
from aiohttp.typedefs import Handler

from boundfor.messages.errors import BoundforError
from boundfor.stream.web.serving import Access

_TILES = re.compile(r"(?P<scheme>https?://)(?P<subdomain>\{s\}\.)?(?P<host>[A-Za-z0-9.-]+(?::\d+)?)/\S*")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; img-src 'self'"
)


@dataclass(frozen=True, kw_only=True)
class Guard(Access):
    """The dashboard's rules of access, and the one other site that its page may load from: that of the tiles."""

    name: str = "dashboard"
    tiles: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tiles is not None:
            fields = set(re.findall(r"\{(.*?)\}", self.tiles))
            if not _TILES.fullmatch(self.tiles) or fields - {"s", "r"} != {"z", "x", "y"}:
                raise BoundforError("--tiles takes an address such as https://tile.openstreetmap.org/{z}/{x}/{y}.png")

    def protect(self, app: web.Application) -> None:
        """Makes `app` admit each request, and tell browsers what its answers may be used for."""
        headers = {
            "Content-Security-Policy": self._content_policy(),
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

    def _content_policy(self) -> str:
        tiles = _TILES.fullmatch(self.tiles or "")
        if not tiles:
            return _POLICY
        subdomains = "*." if tiles["subdomain"] else ""
        return f"{_POLICY} data: {tiles['scheme']}{subdomains}{tiles['host']}"  # more sources for img-src
