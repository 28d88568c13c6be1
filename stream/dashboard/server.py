"""Serves the page and the API. A browser asks for a frame when it is ready for one, so nothing is queued for it."""

import asyncio
import time
from collections import defaultdict
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from msgspec import json
from numpy.typing import NDArray
from shapely.geometry import mapping

from boundfor.stream.dashboard.api import Api
from boundfor.stream.dashboard.assets import asset_routes
from boundfor.stream.dashboard.feed import Feed
from boundfor.stream.dashboard.frames import frame_of
from boundfor.stream.dashboard.guard import Guard
from boundfor.stream.dashboard.inbound import Inbound
from boundfor.stream.dashboard.places import Places
from boundfor.stream.dashboard.routes import api_routes
from boundfor.stream.dashboard.shown import DECIMALS
from boundfor.stream.dashboard.trips import MAX_ENDED
from boundfor.tracks.geo.streets import StreetMap
from boundfor.tracks.geo.zones import Zone

_OUTLINE_TOLERANCE_DEGREES = 1e-5


def _listed(degrees: NDArray[np.floating]) -> object:
    return degrees.astype(float).round(DECIMALS).tolist()


_encode = json.Encoder(enc_hook=_listed).encode


class _Outline(NamedTuple):
    """A zone, as the page draws it."""

    name: str
    geometry: object  # GeoJSON
    label_at: tuple[float, float]  # latitude and longitude


def make_app(feed: Feed, guard: Guard, streets: StreetMap, places: Places, tiles_credit: str) -> web.Application:
    setting = _encode(
        {
            "nodes": streets.nodes,
            "edges": np.column_stack([streets.edges, streets.trips]).tolist(),
            "outlines": [_outline(zone) for zone in places.zones],
            "timeout_s": feed.board.fleet.timeout_s,
            "tiles": {"url": guard.tiles, "credit": tiles_credit} if guard.tiles else None,
        }
    )
    inbound = Inbound(feed, places)
    south_west = streets.nodes.min(axis=0, initial=180)
    north_east = streets.nodes.max(axis=0, initial=-180)

    def starts_off_the_streets(track: NDArray[np.float32]) -> bool:
        start = track[0]
        return bool(((start < south_west) | (start > north_east)).any())

    async def get_setting(_: web.Request) -> web.Response:
        return _json(setting)

    async def get_frame(request: web.Request) -> web.Response:
        try:
            since = int(request.query.get("since", 0))
            summed_at = float(request.query.get("summed_at", "nan"))
        except ValueError:
            raise web.HTTPBadRequest(text="since and summed_at are numbers.") from None
        board = feed.board
        frame = frame_of(board.fleet, since, time.time()) | {
            "state": feed.state,
            "trouble": feed.trouble,
            "summary": None if summed_at == board.summary["at"] else board.summary | {"zones": inbound.zones()},
        }
        return _json(_encode(frame))

    async def get_tracks(_: web.Request) -> web.Response:
        """The backdrop for places where the bundle has no streets."""
        trips = feed.board.fleet.trips
        latest = islice(chain(trips.ended.newest_first(), trips.open.newest_first()), MAX_ENDED)
        tracks = [trip.track() for trip in latest]
        return _json(_encode([track for track in tracks if starts_off_the_streets(track)]))

    app = web.Application()
    guard.protect(app)
    app.middlewares.append(_taking_turns())
    app.add_routes(
        [
            web.get("/setting", get_setting),
            web.get("/frame", get_frame),
            web.get("/tracks", get_tracks),
            *api_routes(Api(feed, places, inbound)),
            *asset_routes(),
        ]
    )
    return app


def _taking_turns() -> Middleware:
    """Makes the answers of each route one at a time, and lets the event loop run between them.

    An answer can take a second and tens of MB. A burst of such requests would otherwise hold up every other route, and
    all its answers would be in memory before any could be sent or given up.
    """
    turns: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    @web.middleware
    async def take_turn(request: web.Request, handler: Handler) -> web.StreamResponse:
        async with turns[request.match_info.route.resource]:
            await asyncio.sleep(0)
            if request.transport is None:  # it has gone while it waited
                raise web.HTTPRequestTimeout
            return await handler(request)

    return take_turn


def _outline(zone: Zone) -> _Outline:
    inside = zone.shape.point_on_surface()
    simplified = zone.shape.buffer(0).simplify(_OUTLINE_TOLERANCE_DEGREES)
    return _Outline(zone.name, mapping(simplified), (inside.y, inside.x))


def _json(body: bytes) -> web.Response:
    return web.Response(body=body, content_type="application/json")
