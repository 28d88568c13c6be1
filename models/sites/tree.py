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
_LOW_X, _LOW_Y, _LOW_Z, _HIGH_X, _HIGH_Y, _HIGH_Z = range(6)  # and of `boxes`
# The nodes that a search has still to visit, each with its squared distance from the point.
STACK = np.dtype([("node", "i8", _MOST_DEPTH), ("squared", "f4", _MOST_DEPTH)])


class Tree(NamedTuple):
    balls: NDArray[np.float32]  # [discs, 4] leaf by leaf
    owners: Ints  # [discs] the site of each ball
    leaves: Ints  # [leaves + 1] each leaf's first ball
    boxes: NDArray[np.float32]  # [2 * leaves, 6] round each node's balls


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
    return Tree(balls, owners[order], leaves, _boxes(balls, leaves))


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


def _boxes(balls: NDArray[np.float32], leaves: Ints) -> NDArray[np.float32]:
    """Each node's box, from the leaves up."""
    centres = balls[:, :_RADIUS]
    radii = balls[:, _RADIUS:]
    low = np.minimum.reduceat(centres - radii, leaves[:-1])
    high = np.maximum.reduceat(centres + radii, leaves[:-1])
    levels = [np.hstack([low, high])]
    while len(low) > 1:
        low = np.minimum(low[::2], low[1::2])
        high = np.maximum(high[::2], high[1::2])
        levels.append(np.hstack([low, high]))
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
    stack.squared[0] = 0
    depth = 1
    while depth:
        depth -= 1
        node = stack.node[depth]
        if stack.squared[depth] > max(best_m, f32(0)) ** 2:
            continue
        while node < first_leaf:  # down to the nearer child, leaving its sibling for later
            left = _squared_to_box(tree.boxes, 2 * node, x, y, z)
            right = _squared_to_box(tree.boxes, 2 * node + 1, x, y, z)
            node = 2 * node + (right < left)
            stack.node[depth] = node ^ 1
            stack.squared[depth] = max(left, right)
            depth += 1
        leaf = node - first_leaf
        for ball in range(tree.leaves[leaf], tree.leaves[leaf + 1]):
            edge_m = _to_edge(tree.balls, ball, x, y, z)
            if edge_m < best_m:
                best = ball
                best_m = edge_m
    return int(tree.owners[best])


@inner
def _to_edge(balls: Any, ball: int, x: f32, y: f32, z: f32) -> f32:
    """The distance to a ball's edge. Inside it, a negative number that is the lower the smaller the ball is."""
    radius = balls[ball, _RADIUS]
    edge_m = np.sqrt((balls[ball, _X] - x) ** 2 + (balls[ball, _Y] - y) ** 2 + (balls[ball, _Z] - z) ** 2) - radius
    if edge_m < 0:
        return f32(f32(-1) / radius + edge_m * f32(1e-7))  # of two alike, the one that holds it deeper
    return f32(edge_m)


@inner
def _squared_to_box(boxes: Any, node: int, x: f32, y: f32, z: f32) -> f32:
    across = max(boxes[node, _LOW_X] - x, x - boxes[node, _HIGH_X], f32(0))
    along = max(boxes[node, _LOW_Y] - y, y - boxes[node, _HIGH_Y], f32(0))
    up = max(boxes[node, _LOW_Z] - z, z - boxes[node, _HIGH_Z], f32(0))
    return f32(across * across + along * along + up * up)
