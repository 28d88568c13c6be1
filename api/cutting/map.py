"""A small map of some trips and their ends."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection

from boundfor.api.cutting.survey import is_round_trip
from boundfor.models.report import Plots, new_axes
from boundfor.tracks.geo.projection import Projection, centre_of
from boundfor.tracks.trip import Trip

_MOST_TRIPS = 600
_SHOWN = 0.99  # of the fixes on each axis, so that one far trip does not shrink the rest
_ONE_WAY = "#1b4f9c"
_ROUND = "#d1495b"


def map_of(sample: Sequence[Trip]) -> Plots:
    trips = sample[:: len(sample) // _MOST_TRIPS + 1]
    end_lat = np.array([trip.lat[-1] for trip in trips])
    end_lon = np.array([trip.lon[-1] for trip in trips])
    projection = Projection(*centre_of(end_lat, end_lon))
    tracks = [projection.to_metres(trip.lat, trip.lon) / 1000 for trip in trips]
    ends = projection.to_metres(end_lat, end_lon) / 1000
    colours = [_ROUND if is_round_trip(trip) else _ONE_WAY for trip in trips]

    figure, axes = new_axes(4.2, 4.2)
    axes.add_collection(LineCollection(tracks, colors=colours, linewidths=0.4, alpha=0.25))
    axes.scatter(ends[:, 0], ends[:, 1], s=9, c=colours, linewidths=0)
    low, high = np.quantile(np.concatenate(tracks), [(1 - _SHOWN) / 2, (1 + _SHOWN) / 2], axis=0)
    margin = 0.1 * (high - low).max() + 0.1
    west, south = low - margin
    east, north = high + margin
    axes.set(xlim=(west, east), ylim=(south, north), aspect=1, xlabel="km east", ylabel="km north")
    caption = f"{len(trips):,} of the trips, each with a dot at its end. Round trips are red."
    return Plots("Where the trips ran", [(figure, caption)])
