"""Sites as discs, for compiled code: a circle is one, and a long outline is several."""

from typing import Any, NamedTuple

import numpy as np
import shapely

from boundfor.models.serving import Floats, Ints
from boundfor.models.sites.tree import Tree, tree_of
from boundfor.tracks.geo.distances import METRES_PER_DEGREE
from boundfor.tracks.geo.sites import Sites

LAT, LON, RADIUS_M = range(3)  # the columns of `circles`
_ROUND = 0.5  # an outline that fills this much of the circle round it is one disc
_TILES = 8  # across any other
_DISTRICT = 0.1  # degrees of latitude: about the reach of a few trips
_GRIDS = 4  # of districts, each shifted a little
_COLUMNS = 1e4  # more than a grid has


class Discs(NamedTuple):
    circles: Floats  # [discs, 3] site by site
    firsts: Ints  # [sites + 1] each site's first disc
    sparseness: Floats  # [sites] how many times the area of its district is that of the sites there
    tree: Tree


def discs_of(sites: Sites) -> Discs:
    tiled = {}
    counts = np.ones(len(sites), np.int64)
    for number, outline in sites.outlines.items():
        tiles = _tiles(outline)
        if len(tiles):
            tiled[number] = tiles
            counts[number] = len(tiles)
    circles = np.column_stack([sites.lat, sites.lon, sites.radius_m]).repeat(counts, axis=0)
    firsts = np.append(0, counts.cumsum())
    for number, tiles in tiled.items():
        circles[firsts[number] : firsts[number + 1]] = tiles
    owners = np.arange(len(sites)).repeat(counts)
    tree = tree_of(circles[:, LAT], circles[:, LON], circles[:, RADIUS_M], owners)
    return Discs(circles, firsts, _sparseness(sites), tree)


def _tiles(outline: Any) -> Floats:
    """Discs with the centres and areas of an outline's pieces in a grid, or none if one disc will do."""
    _, southmost, _, _ = outline.bounds
    squeeze = np.cos(np.radians(southmost))
    flat = shapely.transform(outline, lambda points: points * [squeeze, 1])
    if flat.area >= _ROUND * np.pi * shapely.minimum_bounding_radius(flat) ** 2:
        return np.empty((0, 3))
    pieces = []
    for part in shapely.get_parts(flat):
        west, south, east, north = part.bounds
        side = max(max(east - west, north - south) / _TILES, np.sqrt(part.area) / 3)
        x, y = np.meshgrid(np.arange(west, east, side), np.arange(south, north, side))
        squares = shapely.box(x, y, x + side, y + side).ravel()
        pieces += [piece for piece in shapely.intersection(part, squares) if piece.area]
    lon, lat = shapely.get_coordinates(shapely.centroid(pieces)).T
    return np.column_stack([lat, lon / squeeze, np.sqrt(shapely.area(pieces) / np.pi) * METRES_PER_DEGREE])


def _sparseness(sites: Sites) -> Floats:
    """Each site's `sparseness`. It is a mean over grids, so that none is alone merely for lying past a cell's edge."""
    north = sites.lat / _DISTRICT
    east = sites.lon * np.cos(np.radians(sites.lat.round())) / _DISTRICT
    neighbours = np.zeros(len(sites))
    for shift in np.arange(_GRIDS) / _GRIDS:
        districts = np.floor(north + shift) * _COLUMNS + np.floor(east + shift)
        _, district, counts = np.unique(districts, return_inverse=True, return_counts=True)
        neighbours += counts[district] / _GRIDS
    return (_DISTRICT * METRES_PER_DEGREE) ** 2 / (neighbours * np.pi * sites.radius_m**2)
