"""Reads the region from a forecast: the likelier of its point's and its best candidate's.

Where the basis is a trained model it is one of that model's. Otherwise it is a cell about as wide as the frame's unit.
"""

import math
from typing import Any

import numpy as np

from boundfor.models.compiling.arithmetic import f32, share_below, wrap_degrees
from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.forecast.atlas import EAST, NORTH, SOUTH, WEST, Atlas, cell_at
from boundfor.models.forecast.forecast import TOLD, TRAINED, WEIGHT, WIDTH, Forecast, X, Y
from boundfor.tracks.geo.distances import METRES_PER_DEGREE

_COARSEST_LEVEL = 6
_FINEST_LEVEL = 16
_NO_REGION = -1


@compiled
def find_regions(answers: Any, forecast: Forecast, atlas: Atlas) -> None:
    """Fills in each answer's region, once it has its candidates."""
    for row in range(len(answers)):
        answer = answers[row]
        frame = forecast.frames[row]
        answer.region = _NO_REGION
        answer.region_probability = -1
        for place in (forecast.destination[row], answer.candidate_places[0]):
            if forecast.basis[row] == TRAINED:
                _try_numbered_region(answer, frame, forecast.parts[row], place, atlas)
            else:
                _try_cell(answer, frame, forecast.parts[row], place)
        if forecast.basis[row] == TOLD:
            answer.region_probability = 1


@inner
def _try_cell(answer: Any, frame: Any, parts: Any, place: Any) -> None:
    level = round(math.log2(360 * METRES_PER_DEGREE / frame.unit_m))
    cell = cell_at(place[0], place[1], min(max(level, _COARSEST_LEVEL), _FINEST_LEVEL))
    if cell.id == answer.region:
        return
    west = wrap_degrees(cell.west - frame.lon)
    mass = _mass_in(frame, parts, west, cell.south, west + cell.east - cell.west, cell.north)
    _keep_if_likelier(answer, cell.id, (cell.west, cell.south, cell.east, cell.north), mass)


@inner
def _try_numbered_region(answer: Any, frame: Any, parts: Any, place: Any, atlas: Atlas) -> None:
    region = _nearest_region(atlas.region_reaches, place[0], wrap_degrees(place[1] - atlas.lon))
    if region == answer.region:
        return
    reach = atlas.region_reaches[region]
    shift = wrap_degrees(atlas.lon - frame.lon)
    mass = _mass_in(frame, parts, reach[WEST] + shift, reach[SOUTH], reach[EAST] + shift, reach[NORTH])
    _keep_if_likelier(answer, region, atlas.region_bounds[region], mass)


@inner
def _nearest_region(reaches: Any, lat: float, lon: float) -> int:
    """The region that holds a place or, in a sliver between two, the nearer."""
    nearest = 0
    least = 360.0
    for region in range(len(reaches)):
        beside = max(reaches[region, WEST] - lon, lon - reaches[region, EAST])
        outside = max(beside, reaches[region, SOUTH] - lat, lat - reaches[region, NORTH])
        if outside < least:
            nearest = region
            least = outside
    return nearest


@inner
def _mass_in(frame: Any, parts: Any, west: float, south: float, east: float, north: float) -> f32:
    """About the share of a mixture that lies in a box, whose longitudes are counted from the frame's."""
    left = f32(west * frame.east)
    right = f32(east * frame.east)
    bottom = f32((south - frame.lat) * frame.north)
    top = f32((north - frame.lat) * frame.north)
    mass = f32(0)
    for part in range(parts.shape[1]):
        sharpness = f32(1.5) / parts[WIDTH, part]
        x = parts[X, part]
        y = parts[Y, part]
        across = share_below((right - x) * sharpness) - share_below((left - x) * sharpness)
        up = share_below((top - y) * sharpness) - share_below((bottom - y) * sharpness)
        mass += parts[WEIGHT, part] * across * up
    return mass


@inner
def _keep_if_likelier(answer: Any, region: int, bounds: Any, mass: f32) -> None:
    if mass > answer.region_probability:
        answer.region = region
        answer.region_probability = min(max(np.float64(mass), np.float64(0)), np.float64(1))
        for side in range(len(bounds)):
            answer.region_bounds[side] = bounds[side]
