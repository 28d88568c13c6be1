"""`boundfor dashboard`"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from boundfor.cli.options import KafkaOptions, TopicOptions
from boundfor.cli.secrets import token_of
from boundfor.models.bundle import SHIPPED, Bundle, load_streets, open_bundle
from boundfor.models.trip_settings import remembered
from boundfor.stream.dashboard.common_ends import CommonEnds
from boundfor.stream.dashboard.feed import Feed
from boundfor.stream.dashboard.guard import Guard
from boundfor.stream.dashboard.places import Places
from boundfor.stream.dashboard.server import make_app
from boundfor.stream.local.processes import interrupt_on_termination
from boundfor.stream.web.serving import listening
from boundfor.tracks.geo.site_file import SiteFile
from boundfor.tracks.geo.sites import Sites
from boundfor.tracks.geo.zones import read_zones
from boundfor.tracks.rules import Rules


def dashboard(
    *,
    host: str = "127.0.0.1",
    port: Annotated[int, Parameter(validator=Number(gte=0, lte=65535))] = 8050,
    token_file: Path | None = None,
    model: list[Path] | None = None,
    zones: Path | None = None,
    sites: Path | None = None,
    mark_ends: Annotated[Path | None, Parameter(show=False)] = None,  # for `demo`: where to write them as sites
    tiles: str | None = None,
    tiles_credit: str = "© OpenStreetMap contributors",
    timeout_s: Annotated[int | None, Parameter(validator=Number(gte=1))] = None,
    kafka: KafkaOptions = KafkaOptions(),
    topics: TopicOptions = TopicOptions(),
) -> None:
    """Serve a live map of the fleet and a JSON API, until Ctrl-C or SIGTERM.

    Parameters
    ----------
    host
        Where to listen. Any address but loopback needs a token.
    port
        0 takes any that is free.
    token_file
        Holds the password of the page and the API, and is made if it is missing. Or set BOUNDFOR_DASHBOARD_TOKEN.
    model
        The worker's bundle, whose streets are the backdrop. By default, the Porto model.
    zones
        The worker's GeoJSON zones, to draw their outlines and not their bounds.
    sites
        The worker's sites, to show them on the map. A changed file is read again.
    tiles
        A street map's address, with {z}, {x} and {y}. Its server learns where the fleet is.
    tiles_credit
        Shown with the tiles.
    timeout_s
        A trip that is silent for this long leaves the map. By default as the model was trained, or else 1800.
    """
    token = token_of(token_file, "BOUNDFOR_DASHBOARD_TOKEN")
    bundles = {path: open_bundle(path) for path in model or ()}
    timeout_s = timeout_s or remembered(bundles.values(), "timeout_s") or Rules.timeout_s
    guard = Guard(host=host, token=token, tiles=tiles)
    feed = Feed(kafka.client(), topics.topics(), timeout_s)
    common_ends = CommonEnds(mark_ends) if mark_ends else None
    places = Places(read_zones(zones) if zones else [], _watched(sites) if sites else common_ends)
    app = make_app(feed, guard, load_streets(_backdrop(bundles)), places, tiles_credit)

    async def serve() -> None:
        async with listening(app, guard, port):
            learning = [common_ends.follow(feed)] if common_ends else []
            await asyncio.gather(feed.run(), *learning)

    interrupt_on_termination()
    with suppress(KeyboardInterrupt):
        asyncio.run(serve())


def _backdrop(bundles: Mapping[Path, Bundle]) -> Path:
    """The bundle whose streets to draw: the first that is of a place, or else the shipped one."""
    for path, bundle in bundles.items():
        if bundle.task == "destination" and not bundle.is_place_free:
            return path
    return SHIPPED


def _watched(path: Path) -> SiteFile[Sites]:
    from boundfor.replay.sites import read_sites  # pyarrow takes a while to load

    file = SiteFile(path, read_sites)
    file.watch()
    return file
