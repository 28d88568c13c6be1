"""Serves the page's files and Leaflet's.

They are small, and are sent from memory. aiohttp's own static routes hold a file open for each slow reader, and send
it in a way that the limits on connections can neither see nor stop.
"""

import mimetypes
from importlib.resources import files
from pathlib import Path

from aiohttp import web

_PAGE = Path(__file__).parent / "page"


def asset_routes() -> list[web.RouteDef]:
    leaflet = Path(str(files("xstatic.pkg.leaflet") / "data"))
    assets = {"/": _PAGE / "index.html"} | _files_at("/page", _PAGE) | _files_at("/leaflet", leaflet)
    media_types = mimetypes.MimeTypes()  # Python's own table, and not the machine's

    async def get_asset(request: web.Request) -> web.Response:
        file = assets[request.path]
        media_type, _ = media_types.guess_type(file.name)
        return web.Response(body=file.read_bytes(), content_type=media_type)

    return [web.get(address, get_asset) for address in assets]


def _files_at(address: str, folder: Path) -> dict[str, Path]:
    """Every file under a folder, by its address."""
    return {f"{address}/{file.relative_to(folder).as_posix()}": file for file in folder.rglob("*") if file.is_file()}
