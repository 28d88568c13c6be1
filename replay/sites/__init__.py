"""A file of sites: a table of points or of polygons, GeoJSON, or a GTFS feed's stops."""

from collections.abc import Iterator
from pathlib import Path

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading import Reading
from boundfor.replay.reading.sources import Source, sources
from boundfor.replay.sites.radii import mention_unused_lengths
from boundfor.replay.sites.rows import refuse_if_not_read, rows_in
from boundfor.replay.sites.site import site_of
from boundfor.replay.sites.stops import STOPS_FILE, Stop, is_boarded_at, sites_of_stops
from boundfor.tracks.geo.sites import MAX_SITES, Site, Sites


def read_sites(path: Path, reading: Reading | None = None) -> Sites:
    """The sites in a file. One bad row refuses it: a site that was quietly left out would never be announced."""
    reading = Reading(encoding=reading.encoding) if reading else Reading()
    sites: dict[str, Site] = {}
    first_named: dict[str, str] = {}  # where each name first stands
    for source in _sources_of_sites(path):
        for where, site in _sites_in(source, reading):
            first = first_named.setdefault(site.name, where)
            if sites.setdefault(site.name, site) != site:
                raise BoundforError(f"{source}, {where}: {site.name!r} is also the name in {first}: rename one")
            _check_count(path, len(sites))
    if not sites:
        raise BoundforError(f"{path} has no sites")
    return Sites(list(sites.values()))


def _sources_of_sites(path: Path) -> Iterator[Source]:
    """The files behind the path. Of a whole GTFS feed, only its stops."""
    names = set()
    for source in sources(path):
        refuse_if_not_read(source)
        names.add(source.path.name)
    is_feed = {STOPS_FILE, "routes.txt"} <= names or {STOPS_FILE, "stop_times.txt"} <= names
    return (source for source in sources(path) if not is_feed or source.path.name == STOPS_FILE)


def _sites_in(source: Source, reading: Reading) -> Iterator[tuple[str, Site]]:
    """Each site, after where it stands in the file."""
    stops = []
    header: tuple[str, ...] = ()  # of the last site that is a circle
    with source.explained():
        for row in rows_in(source, reading):
            if row.stop and not is_boarded_at(row.stop):
                continue
            try:
                site = site_of(row)
            except ValueError as error:
                raise BoundforError(f"{source}, {row.where}: {error}") from None
            if site.outline is None:
                header = tuple(row.cells)
            if row.stop:
                stops.append(Stop(row.where, row.stop, site))
                _check_count(source, len(stops))
            else:
                yield row.where, site
    mention_unused_lengths(str(source), header)
    yield from sites_of_stops(stops)


def _check_count(file: Path | Source, sites: int) -> None:
    if sites > MAX_SITES:
        raise BoundforError(f"{file} has more than the limit of {MAX_SITES:,} sites")
