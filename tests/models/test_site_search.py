"""The searches among sites, which skip most of them, find what a look at each one would."""

import numba
import numpy as np
import pytest

from boundfor.models.sites.tree import STACK, nearest_site, tree_of
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.geo.sites import Site, Sites

RADII_M = {"small": [50], "wide": [50_000], "mixed": [100, 1000, 5000, 50_000], "sparse": [30, 300]}


@numba.njit
def search(tree, lat, lon, stacks):
    return nearest_site(tree, lat, lon, stacks[0])


@pytest.mark.parametrize("kind", RADII_M)
def test_the_site_found_is_the_smallest_that_holds_the_point_or_else_the_nearest(kind):
    rng = np.random.default_rng(0)
    lat, lon = rng.uniform((41, -8.7), (41.2, -8.5), (500, 2)).T
    radius_m = rng.choice(RADII_M[kind], len(lat)).astype(float)
    sites = Sites([Site(str(number), *site) for number, site in enumerate(zip(lat, lon, radius_m, strict=True))])
    tree = tree_of(lat, lon, radius_m, np.arange(len(lat)))
    for point in rng.uniform((40.95, -8.75), (41.25, -8.45), (200, 2)).tolist():
        away_m = haversine_m(*point, lat, lon)
        holders = np.flatnonzero(away_m <= radius_m).tolist()
        holder = min(holders, key=lambda site: (radius_m[site], away_m[site]), default=None)
        assert sites.at(*point) == (None if holder is None else str(holder))
        if abs(away_m - radius_m).min() < 2:  # the tree's numbers are only good to a metre
            continue
        wanted = (away_m - radius_m).argmin() if holder is None else holder
        found = search(tree, *point, np.empty(1, STACK))
        assert away_m[found] - radius_m[found] == pytest.approx(away_m[wanted] - radius_m[wanted], abs=10)
