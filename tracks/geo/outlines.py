"""Mends and joins users' polygons, in a time that is bounded by their number of corners.

Checking a polygon takes time for each pair of edges that lie side by side, and mending it for each pair that meet.
Either can be the square of its corners, so both are counted first. So are rings, as joining costs their square.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

MAX_ABREAST_AN_EDGE = 1000  # pairs that overlap in longitude, or in latitude if those are fewer
MAX_MEETINGS_AN_EDGE = 10  # a tidy ring has 1, and squares that share all their sides have 6
SPARE_MEETINGS = 2000  # so that a small shape may be in any state
MAX_RINGS = 10_000  # of a shape that needs mending or joining
_BATCH_EDGES = 64

Edges = NDArray[np.float64]  # [n, 2 ends, (lon, lat)]


class TangledError(ValueError):
    """An outline that would take too long to check or to mend. The message reads on from its name."""


def valid_union(outlines: Sequence[Any]) -> Any:
    """The area of these shapes as one valid shape. Whatever a ring goes round is inside it, but for holes."""
    polygons = _all_polygons(outlines)
    whole = polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)
    if shapely.get_num_coordinates(whole) > MAX_ABREAST_AN_EDGE:
        _refuse_if_crowded(_edges(polygons))
    if shapely.is_valid(whole):
        return whole
    _refuse_if_too_many_rings(polygons)
    _refuse_if_tangled(_edges(polygons))
    mended = shapely.make_valid(polygons, method="structure", keep_collapsed=False)  # the default is far slower
    if len(mended) == 1:
        return mended[0]
    pieces = _all_polygons(mended)
    _refuse_if_too_many_rings(pieces)
    return shapely.disjoint_subset_union_all(pieces)


def polygons_of(shape: Any) -> list[Any]:
    """The polygons in a shape of any type."""
    if isinstance(shape, shapely.Polygon):
        return [] if shape.is_empty else [shape]
    if isinstance(shape, shapely.MultiPolygon | shapely.GeometryCollection):
        return _all_polygons(shapely.get_parts(shape))
    return []


def _all_polygons(shapes: Iterable[Any]) -> list[Any]:
    return [polygon for shape in shapes for polygon in polygons_of(shape)]


def _edges(polygons: list[Any]) -> Edges:
    """The edges of all their rings, but for those between a corner and its repeat."""
    rings = shapely.get_rings(np.array(polygons, object))
    corners, ring_numbers = shapely.get_coordinates(rings, return_index=True)
    edges: Edges = np.stack([corners[:-1], corners[1:]], axis=1)
    in_one_ring = ring_numbers[:-1] == ring_numbers[1:]
    has_length = (corners[:-1] != corners[1:]).any(axis=1)
    return edges[np.flatnonzero(in_one_ring & has_length)]


def _refuse_if_too_many_rings(polygons: list[Any]) -> None:
    rings = len(polygons) + sum(len(polygon.interiors) for polygon in polygons)
    if rings > MAX_RINGS:
        raise TangledError(f"is not valid, and has over {MAX_RINGS:,} parts and holes: mend it, or merge its parts")


def _refuse_if_crowded(edges: Edges) -> None:
    abreast = min(_overlapping_pairs(edges[:, :, 0]), _overlapping_pairs(edges[:, :, 1]))
    if abreast > MAX_ABREAST_AN_EDGE * len(edges):
        raise TangledError(f"has {len(edges):,} edges, too many of them side by side: simplify its outline")


def _overlapping_pairs(spans: NDArray[np.float64]) -> int:
    """How many pairs of spans overlap. Each is a row with its two ends, in either order."""
    starts = np.sort(spans.min(axis=1))
    ends = np.sort(spans.max(axis=1))
    all_pairs = len(spans) * (len(spans) - 1) // 2
    pairs_apart = np.searchsorted(ends, starts).sum()  # for each span, those that end before it starts
    return all_pairs - int(pairs_apart)


def _refuse_if_tangled(edges: Edges) -> None:
    """Counts the pairs of edges that cross or touch, and stops as soon as there are too many."""
    limit = MAX_MEETINGS_AN_EDGE * len(edges) + SPARE_MEETINGS
    lines = shapely.linestrings(edges)
    tree = shapely.STRtree(lines)
    meetings = 0
    for start in range(0, len(lines), _BATCH_EDGES):
        asked, met = tree.query(lines[start : start + _BATCH_EDGES], predicate="intersects")
        meetings += int(np.count_nonzero(start + asked < met))
        if meetings > limit:
            raise TangledError(f"crosses or touches itself over {limit:,} times: put its corners in order round it")
