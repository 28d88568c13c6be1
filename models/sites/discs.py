"""Sites as discs in a tree of boxes, for compiled code to search. Points are in 3D, so no meridian is special."""

from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from boundfor.models.serving import Floats, Ints
from boundfor.tracks.geo.distances import EARTH_RADIUS_M, METRES_PER_DEGREE
from boundfor.tracks.geo.sites import Sites

_LEAF = 8  # discs, at most
_ROUND = 0.5  # an outline that fills this much of the circle round it is one disc
_TILES = 8  # across any other
_DISTRICT = 0.1  # degrees of latitude: about the reach of a few trips


class Discs(NamedTuple):
    flat: Floats  # [discs, 3] lat, lon, radius, site by site
    firsts: Ints  # [sites + 1] each site's first disc in `flat`
    rooms: Floats  # [sites] how many times the area of its district is that of the sites there
    balls: NDArray[np.float32]  # [discs, 4] x, y, z, radius, leaf by leaf
    owners: Ints  # [discs] the site of each ball
    leaves: Ints  # [leaves + 1] each leaf's first ball
    boxes: NDArray[np.float32]  # [2 * leaves, 6] least and greatest x, y, z. Node n's children are 2n and 2n + 1


def discs_of(sites: Sites) -> Discs:
    circles = np.column_stack([sites.lat, sites.lon, sites.radius_m])
    tiled = {n: tiles for n, outline in sites.outlines.items() if len(tiles := _tiles(outline))}
    counts = np.ones(len(sites), np.int64)
    counts[list(tiled)] = [len(tiles) for tiles in tiled.values()]
    flat = circles.repeat(counts, axis=0)
    firsts = np.append(0, counts.cumsum())
    for number, tiles in tiled.items():
        flat[firsts[number] : firsts[number + 1]] = tiles
    points = points_of(flat[:, 0], flat[:, 1])
    order, leaves = _sorted(points)
    balls = np.column_stack([points, flat[:, 2]])[order].astype(np.float32)
    owners = np.arange(len(sites)).repeat(counts)[order]
    return Discs(flat, firsts, _rooms(sites), balls, owners, leaves, _boxes(balls, leaves))


def points_of(lat: Floats, lon: Floats) -> Floats:
    """[n, 3] metres from the middle of the Earth."""
    lat = np.radians(lat)
    lon = np.radians(lon)
    ring = EARTH_RADIUS_M * np.cos(lat)
    return np.column_stack([ring * np.cos(lon), ring * np.sin(lon), EARTH_RADIUS_M * np.sin(lat)])


def _tiles(outline: Any) -> Floats:
    """Discs with the centres and areas of its pieces in a grid. None if one disc will do."""
    squeeze = np.cos(np.radians(outline.bounds[1]))
    flat = shapely.transform(outline, lambda points: points * [squeeze, 1])
    if flat.area >= _ROUND * np.pi * shapely.minimum_bounding_radius(flat) ** 2:
        return np.empty((0, 3))
    pieces = []
    for part in shapely.get_parts(flat):
        west, south, east, north = part.bounds
        side = max(max(east - west, north - south) / _TILES, np.sqrt(part.area) / 3)
        x, y = np.meshgrid(np.arange(west, east, side), np.arange(south, north, side))
        pieces += [
            piece for piece in shapely.intersection(part, shapely.box(x, y, x + side, y + side).ravel()) if piece.area
        ]
    lon, lat = shapely.get_coordinates(shapely.centroid(pieces)).T
    return np.column_stack([lat, lon / squeeze, np.sqrt(shapely.area(pieces) / np.pi) * METRES_PER_DEGREE])


def _sorted(points: Floats) -> tuple[Ints, Ints]:
    """Halves the points along their widest axis, again and again. Returns their order, and where each leaf starts."""
    order = np.arange(len(points))
    starts = np.array([0, len(points)])
    while np.diff(starts).max() > _LEAF:
        ordered = points[order]
        node = np.arange(len(starts) - 1).repeat(np.diff(starts))
        axes = (np.maximum.reduceat(ordered, starts[:-1]) - np.minimum.reduceat(ordered, starts[:-1])).argmax(1)
        order = order[np.lexsort((ordered[np.arange(len(order)), axes[node]], node))]
        starts = np.sort(np.append(starts, (starts[:-1] + starts[1:]) // 2))
    return order, starts


def _boxes(balls: NDArray[np.float32], leaves: Ints) -> NDArray[np.float32]:
    low = np.minimum.reduceat(balls[:, :3] - balls[:, 3:], leaves[:-1])
    high = np.maximum.reduceat(balls[:, :3] + balls[:, 3:], leaves[:-1])
    levels = [np.hstack([low, high])]
    while len(low) > 1:
        low = np.minimum(low[::2], low[1::2])
        high = np.maximum(high[::2], high[1::2])
        levels.append(np.hstack([low, high]))
    return np.concatenate([levels[-1], *reversed(levels)])


def _rooms(sites: Sites) -> Floats:
    """Averaged over four grids, so that no site is alone merely for lying beyond a cell's edge."""
    north = sites.lat / _DISTRICT
    east = sites.lon * np.cos(np.radians(sites.lat.round())) / _DISTRICT
    count = np.zeros(len(sites))
    for shift in np.arange(4) / 4:
        _, cell, counts = np.unique(np.floor(north + shift) * 1e4 + np.floor(east + shift), False, True, True)
        count += counts[cell] / 4
    return (_DISTRICT * METRES_PER_DEGREE) ** 2 / (count * np.pi * sites.radius_m**2)
