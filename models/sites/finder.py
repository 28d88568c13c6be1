"""Reads the likeliest sites from a forecast."""

import numpy as np
from numpy.typing import NDArray

from boundfor.models.forecast.forecast import TOLD, Forecast
from boundfor.models.forecast.frames import FRAME
from boundfor.models.sites.chances import CALIBRATION, CHANCES, NO_SITE, weigh
from boundfor.models.sites.discs import discs_of
from boundfor.tracks.geo.sites import Site, Sites

Chances = NDArray[np.void]  # of CHANCES


class SiteFinder:
    """Gives the chances of a set of sites. It holds nothing of any trip."""

    def __init__(self, sites: Sites) -> None:
        self.sites = sites
        self._discs = discs_of(sites)
        self.calibration = CALIBRATION
        # Has numba compile its loops, or load them, now and not on the first ping.
        self.chances_of(Forecast.blank(np.zeros(0, FRAME), parts=1))

    def chances_of(self, forecast: Forecast) -> Chances:
        """Each row's likeliest sites. A trip that was told where to go gets none: its site is known."""
        chances = np.empty(forecast.rows, CHANCES)
        weigh(chances, self._discs, forecast.frames, forecast.parts, forecast.places, self.calibration)
        chances["site"][forecast.basis == TOLD] = NO_SITE
        return chances


def warm_up() -> None:
    """Has numba compile the loops for sites before there are any, as when an image is built."""
    SiteFinder(Sites([Site("anywhere", 0, 0, 100)]))
