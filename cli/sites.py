"""`boundfor sites`"""

import csv
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from boundfor.cli.files import FileOptions
from boundfor.cli.options import TripOptions, WireOptions
from boundfor.messages.errors import BoundforError
from boundfor.models.sites.proposing import propose
from boundfor.tracks.geo.sites import MAX_RADIUS_M, MAX_SITES, RADIUS_M


def sites(
    *paths: Path,
    radius_m: Annotated[float, Parameter(validator=Number(gte=5, lte=MAX_RADIUS_M))] = RADIUS_M,
    min_trips: Annotated[int, Parameter(validator=Number(gte=1))] = 3,
    limit: Annotated[int, Parameter(validator=Number(gte=1, lte=MAX_SITES))] = 1000,
    files: FileOptions = FileOptions(),
    wire: WireOptions = WireOptions(),
    rules: TripOptions = TripOptions(),
) -> None:
    """Print a CSV file for --sites, of the places at which trips end most often.

    Parameters
    ----------
    paths
        Files or folders of trips or pings.
    radius_m
        Each site's radius.
    min_trips
        Leave out places at which fewer trips ended.
    limit
        Print at most this many, the busiest first.
    """
    if not paths:
        raise BoundforError("give one or more files of trips or pings")
    found = propose(files.inputs(paths, wire, rules).trips(), radius_m, min_trips)
    if not found:
        raise BoundforError(f"no {min_trips} trips end at one place: give more trips, or lower --min-trips")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["name", "lat", "lon", "radius_m", "trips", "vehicles"])
    for number, place in enumerate(found[:limit], 1):
        writer.writerow([f"Site {number}", place.lat, place.lon, f"{radius_m:g}", place.trips, place.vehicles])
