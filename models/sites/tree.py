"""A tree of boxes in which compiled code finds the disc whose edge is nearest to a point.

It is written by hand because each ping asks up to six times, and a library's tree costs more, even in a batch:

    µs a point, among       30 sites    100,000
    this tree               0.1         0.9
    scipy's KDTree          0.6         3.0      for the 8 nearest centres, as discs differ in size; 0.13 s to import
    shapely's STRtree       1.1         9.5

Points are in 3D, so no meridian is special.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundfor.models.compiling.arithmetic import f32
from boundfor.models.compiling.compiled import inner
from boundfor.models.serving import Floats, Ints
from boundfor.tracks.geo.distances import EARTH_RADIUS_M

_LEAF_DISCS = 8  # at most
_ROOT = 1  # node n's children are 2n and 2n + 1
_MOST_DEPTH = 64
_X, _Y, _Z, _RADIUS = range(4)  # the columns of `balls`
_LOW, _HIGH = range(2)  # the corners of a box
_ALIKE = f32(1e-3)  # radii that differ by less than this share are alike
# The nodes that a search has still to visit, each with the least that `_to_edge` can be for its balls.
STACK = np.dtype([("node", "i8", _MOST_DEPTH), ("least", "f4", _MOST_DEPTH)])


class Tree(NamedTuple):
    balls: NDArray[np.float32]  # [discs, 4] leaf by leaf
    owners: Ints  # [discs] the site of each ball
    leaves: Ints  # [leaves + 1] each leaf's first ball
    boxes: NDArray[np.float32]  # [2 * leaves, 2, 3] round each node's balls
    ranges: NDArray[np.float32]  # [2 * leaves, 2, 4] of its balls' columns: a box round their centres, and their radii


def points_of(lat: Floats, lon: Floats) -> Floats:
    """Positions as [n, 3] metres from the middle of the Earth."""
    lat = np.radians(lat)
    lon = np.radians(lon)
    ring = EARTH_RADIUS_M * np.cos(lat)
    return np.column_stack([ring * np.cos(lon), ring * np.sin(lon), EARTH_RADIUS_M * np.sin(lat)])


def tree_of(lat: Floats, lon: Floats, radius_m: Floats, owners: Ints) -> Tree:
    points = points_of(lat, lon)
    order, leaves = _split_into_leaves(points)
    balls = np.column_stack([points, radius_m])[order].astype(np.float32)
    centres = balls[:, :_RADIUS]
    radii = balls[:, _RADIUS:]
    boxes = _boxes(centres - radii, centres + radii, leaves)
    return Tree(balls, owners[order], leaves, boxes, _boxes(balls, balls, leaves))


def _split_into_leaves(points: Floats) -> tuple[Ints, Ints]:
    """Halves the points along their widest axis, again and again. Returns their order, and where each leaf starts."""
    order = np.arange(len(points))
    starts = np.array([0, len(points)])
    while np.diff(starts).max() > _LEAF_DISCS:
        ordered = points[order]
        node = np.arange(len(starts) - 1).repeat(np.diff(starts))
        extents = np.maximum.reduceat(ordered, starts[:-1]) - np.minimum.reduceat(ordered, starts[:-1])
        widest_axis = extents.argmax(axis=1)
        along_it = ordered[np.arange(len(order)), widest_axis[node]]
        order = order[np.lexsort((along_it, node))]
        middles = (starts[:-1] + starts[1:]) // 2
        starts = np.sort(np.append(starts, middles))
    return order, starts


def _boxes(lows: NDArray[np.float32], highs: NDArray[np.float32], leaves: Ints) -> NDArray[np.float32]:
    """For each node, the least of its balls' `lows` and the greatest of their `highs`, from the leaves up."""
    low = np.minimum.reduceat(lows, leaves[:-1])
    high = np.maximum.reduceat(highs, leaves[:-1])
    levels = [np.stack([low, high], axis=1)]
    while len(low) > 1:
        low = np.minimum(low[::2], low[1::2])
        high = np.maximum(high[::2], high[1::2])
        levels.append(np.stack([low, high], axis=1))
    unused_node_0 = levels[-1]
    return np.concatenate([unused_node_0, *reversed(levels)])


@inner
def nearest_site(tree: Tree, lat: float, lon: float, stack: Any) -> int:
    """The site whose edge is nearest or, of those that hold the point, the smallest."""
    ring = EARTH_RADIUS_M * math.cos(math.radians(lat))
    x = f32(ring * math.cos(math.radians(lon)))
    y = f32(ring * math.sin(math.radians(lon)))
    z = f32(EARTH_RADIUS_M * math.sin(math.radians(lat)))
    first_leaf = len(tree.leaves) - 1
    best = 0
    best_m = f32(1e8)
    stack.node[0] = _ROOT
    stack.least[0] = -best_m
    depth = 1
    while depth:
        depth -= 1
        node = stack.node[depth]
        least = stack.least[depth]
        while node < first_leaf and least < best_m:  # down to the nearer child, leaving its sibling for later
            left = _least_to_edge(tree, 2 * node, x, y, z)
            right = _least_to_edge(tree, 2 * node + 1, x, y, z)
            node = 2 * node + (right < left)
            least = min(left, right)
            stack.node[depth] = node ^ 1
            stack.least[depth] = max(left, right)
            depth += 1
        if not least < best_m or node < first_leaf:
            continue
        leaf = node - first_leaf
        for ball in range(tree.leaves[leaf], tree.leaves[leaf + 1]):
            edge_m = _to_edge(tree.balls, ball, x, y, z)
            if edge_m < best_m:
                best = ball
                best_m = edge_m
    return int(tree.owners[best])


@inner
def _to_edge(balls: Any, ball: int, x: f32, y: f32, z: f32) -> f32:
    """The distance to a ball's edge, or `_rank_inside` it."""
    radius = balls[ball, _RADIUS]
    centre_m = np.sqrt((balls[ball, _X] - x) ** 2 + (balls[ball, _Y] - y) ** 2 + (balls[ball, _Z] - z) ** 2)
    return _rank_inside(radius, centre_m / radius) if centre_m < radius else f32(centre_m - radius)


@inner
def _rank_inside(radius: f32, off_centre: f32) -> f32:
    """A negative number that is the lower the smaller a ball is and, of two alike, the deeper it holds the point."""
    return (_ALIKE * off_centre - f32(1)) / radius


@inner
def _least_to_edge(tree: Tree, node: int, x: f32, y: f32, z: f32) -> f32:
    """No ball of the node has a lower `_to_edge`."""
    outside_m = _to_box(tree.boxes, node, x, y, z)
    if outside_m > 0:
        return outside_m
    centre_m = _to_box(tree.ranges, node, x, y, z)
    widest = tree.ranges[node, _HIGH, _RADIUS]
    if centre_m >= widest:
        return f32(centre_m - widest)
    return _rank_inside(max(tree.ranges[node, _LOW, _RADIUS], centre_m), centre_m / widest)


@inner
def _to_box(boxes: Any, node: int, x: f32, y: f32, z: f32) -> f32:
    across = max(boxes[node, _LOW, _X] - x, x - boxes[node, _HIGH, _X], f32(0))
    along = max(boxes[node, _LOW, _Y] - y, y - boxes[node, _HIGH, _Y], f32(0))
    up = max(boxes[node, _LOW, _Z] - z, z - boxes[node, _HIGH, _Z], f32(0))
    return f32(np.sqrt(across * across + along * along + up * up))
