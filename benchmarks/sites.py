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

PINGS, BATCH = 60_000, 2000

if __name__ == "__main__":
    warm_up()
    values = [value for _, value in traffic(PINGS, vehicles=200, seed=0)]
    places = np.random.default_rng(0).uniform((41.08, -8.72), (41.26, -8.5), (MAX_SITES, 2)).tolist()
    sites = SiteFile(Path(), lambda _: SiteFinder(Sites([Site(f"Site {n}", *at, 50) for n, at in enumerate(places)])))
    for name, model in (("memory", ANYWHERE), ("the Porto model", SHIPPED)):
        settings = open_bundles([model]), False, Wire(trip_when="meter"), Rules(), Keeping()
        runners, spent = [Runner(*settings, Dispatch(file)) for file in (None, sites)], [0.0, 0.0]
        for first in range(0, len(values), BATCH):  # in turn, so that a busy machine slows both alike
            for number, runner in enumerate(runners):
                began = time.process_time()
                for batch in runner.run(values[first : first + BATCH]):
                    runner.json_of(batch, "predictions")
                spent[number] += (time.process_time() - began) * bool(first)
        plain, with_sites = (1e6 * seconds / (len(values) - BATCH) for seconds in spent)
        print(f"{name}: {plain:.1f} µs a ping, {with_sites:.1f} µs with sites, {with_sites / plain - 1:+.0%}")
