"""Reads from a forecast its chance of ending in each zone, by each horizon.

A zone can have any shape, so the mixture is first sampled at a few spots. The sample is even, and differs from trip to
trip, so that sums over a fleet have little noise and no bias.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from boundfor.models.compiling.arithmetic import f32, share_below
from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.forecast.atlas import Atlas
from boundfor.models.forecast.forecast import TIME, TIME_WIDTH, WEIGHT, WIDTH, Forecast, X, Y
from boundfor.models.forecast.frames import degrees_of, time_of
from boundfor.models.serving import HORIZONS_S, Floats, Mask
from boundfor.tracks.geo.zones import Zone, box_zone

SPOTS = 16
SAMPLE = np.dtype(
    [
        ("places", "f4", (SPOTS, 2)),  # lat, lon
        ("chances", "f4", (SPOTS, len(HORIZONS_S))),  # of having ended at each spot by each horizon
    ]
)
Samples = NDArray[np.void]  # of SAMPLE

# Where each spot lies in its part: a sunflower's pattern, at evenly spaced quantiles of the part's radius.
_GOLDEN_ANGLE = 2.4
_SPOT_RANKS = np.arange(SPOTS) * 7 % SPOTS + 0.5
_SPOT_RADII = np.sqrt((1 - _SPOT_RANKS / SPOTS) ** -0.5 - 1)
_SPOT_X = _SPOT_RADII * np.cos(_GOLDEN_ANGLE * _SPOT_RANKS)
_SPOT_Y = _SPOT_RADII * np.sin(_GOLDEN_ANGLE * _SPOT_RANKS)
_DELAY = f32(0.3)  # widths: the trips that are open at any one moment are longer than most. Fitted on Porto trips.
_CYCLES_A_DEGREE = 10_007  # of the vehicle's position, which stands in for random numbers so that a replay is the same


def samples_of(forecast: Forecast) -> Samples:
    samples = np.empty(forecast.rows, SAMPLE)
    _sample(samples, forecast.frames, forecast.parts)
    return samples


@compiled
def _sample(samples: Any, frames: Any, mixtures: Any) -> None:
    for row in range(len(samples)):
        frame = frames[row]
        parts = mixtures[row]
        phase = (frame.lat + frame.lon) * _CYCLES_A_DEGREE % 1
        turn = (frame.lat - frame.lon) * _CYCLES_A_DEGREE % 1
        cos = math.cos(2 * math.pi * turn)
        sin = math.sin(2 * math.pi * turn)
        first_rank = int(turn * SPOTS * SPOTS)
        part = 0
        reached = parts[WEIGHT, 0]
        for spot in range(SPOTS):
            while reached < (spot + phase) / SPOTS and part < parts.shape[1] - 1:
                part += 1
                reached += parts[WEIGHT, part]
            rank = (first_rank + spot) % SPOTS
            across = cos * _SPOT_X[rank] - sin * _SPOT_Y[rank]
            up = sin * _SPOT_X[rank] + cos * _SPOT_Y[rank]
            _set_spot(samples[row], spot, frame, parts[:, part], across, up)


@inner
def _set_spot(sample: Any, spot: int, frame: Any, part: Any, across: float, up: float) -> None:
    """Sets a spot that lies so many of a part's widths from its middle."""
    x = part[X] + part[WIDTH] * across
    y = part[Y] + part[WIDTH] * up
    sample.places[spot, 0], sample.places[spot, 1] = degrees_of(frame, x, y)
    for number, horizon_s in enumerate(HORIZONS_S):
        spare = time_of(frame, horizon_s) - part[TIME] - _DELAY * part[TIME_WIDTH]
        sample.chances[spot, number] = share_below(spare / part[TIME_WIDTH]) / f32(SPOTS)


class ZoneChances(NamedTuple):
    chances: Floats  # [rows, zones, horizons]
    is_outside: Mask  # [rows, SPOTS] of every zone


class ZoneFinder:
    """Gives the chances of a set of zones, which may overlap. It holds nothing of any trip."""

    def __init__(self, zones: Sequence[Zone]) -> None:
        self.zones = zones
        self._bounds = [zone.shape.bounds for zone in zones]
        self._is_box = [zone.shape.equals(zone.shape.envelope) for zone in zones]
        shapely.prepare([zone.shape for zone in zones])

    def chances_of(self, samples: Samples) -> ZoneChances:
        lat, lon = samples["places"].reshape(-1, 2).T.astype(np.float64)
        is_outside = np.ones(len(lat), np.bool_)
        chances = np.empty((len(self.zones), len(HORIZONS_S), len(samples)))
        by_horizon = samples["chances"].reshape(-1, len(HORIZONS_S)).T
        order = lon.argsort()
        sorted_lon = lon[order]
        for number, (west, south, east, north) in enumerate(self._bounds):
            first, stop = sorted_lon.searchsorted([west, east])
            spots = order[first:stop]
            spots = spots[(south <= lat[spots]) & (lat[spots] < north)]
            if not self._is_box[number]:
                spots = spots[shapely.contains_xy(self.zones[number].shape, lon[spots], lat[spots])]
            is_outside[spots] = False
            chances[number] = [np.bincount(spots // SPOTS, column[spots], len(samples)) for column in by_horizon]
        return ZoneChances(chances.transpose(2, 0, 1), is_outside.reshape(-1, SPOTS))


def regions_as_zones(atlas: Atlas) -> list[Zone]:
    """A trained model's regions, each named by its number."""
    return [box_zone(str(number), *bounds) for number, bounds in enumerate(atlas.region_bounds.tolist())]
