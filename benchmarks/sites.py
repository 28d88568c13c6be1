"""What 100,000 sites add to the CPU time of a ping, in the processor alone: `python -m benchmarks.sites`.

The sites are strewn over the city in which the simulated cabs drive, which is the costly case.
"""

import time
from pathlib import Path

import numpy as np

from boundfor.api.runner import Runner
from boundfor.engine.build import Dispatch, open_bundles
from boundfor.models.bundle import SHIPPED
from boundfor.models.memory.predictor import SHIPPED as ANYWHERE
from boundfor.models.memory.predictor import warm_up
from boundfor.models.sites.finder import SiteFinder
from boundfor.tracks.geo.site_file import SiteFile
from boundfor.tracks.geo.sites import MAX_SITES, Site, Sites
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire
from tests.traffic import traffic

PINGS = 60_000
BATCH = 2000
RADII_M = (50, 5000)
SOUTH_WEST = (41.08, -8.72)
NORTH_EAST = (41.26, -8.5)


def strewn_sites(radius_m):
    places = np.random.default_rng(0).uniform(SOUTH_WEST, NORTH_EAST, (MAX_SITES, 2)).tolist()
    sites = [Site(f"Site {number}", lat, lon, radius_m) for number, (lat, lon) in enumerate(places)]
    return SiteFile(Path(), lambda _: SiteFinder(Sites(sites)))


def costs_us(runners, values):
    """Each runner's CPU time for a ping, after the first batch. They take turns, so a busy machine slows all alike."""
    spent_s = [0.0] * len(runners)
    for first in range(0, len(values), BATCH):
        for number, runner in enumerate(runners):
            began = time.process_time()
            for batch in runner.run(values[first : first + BATCH]):
                runner.json_of(batch, "predictions")
            if first:
                spent_s[number] += time.process_time() - began
    return [1e6 * seconds / (len(values) - BATCH) for seconds in spent_s]


def main():
    warm_up()
    values = [value for _, value in traffic(PINGS, vehicles=200, seed=0)]
    files = [None, *map(strewn_sites, RADII_M)]
    for name, model in (("memory", ANYWHERE), ("the Porto model", SHIPPED)):
        settings = open_bundles([model]), False, Wire(trip_when="meter"), Rules(), Keeping()
        plain, *with_sites = costs_us([Runner(*settings, Dispatch(file)) for file in files], values)
        for radius_m, cost in zip(RADII_M, with_sites, strict=True):
            print(f"{name}: {plain:.1f} µs a ping, {cost:.1f} µs with sites of {radius_m} m, {cost / plain - 1:+.0%}")


if __name__ == "__main__":
    main()
