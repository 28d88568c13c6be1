"""From a trip's chances of ending at each candidate, and its arrival time, to its chances of each zone by each horizon.

The network gives place and time apart, but they go together: a trip that ends soon ends near. So each zone's arrival
time is the trip's, stretched by how far the zone's candidates are beside the trip's typical distance.
"""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray

from boundfor.models.destination.area import Area, Points
from boundfor.models.serving import HORIZONS_S, Floats
from boundfor.tracks.geo.zones import Zone

SPOTS = 64  # round each candidate, to share it among the zones that it straddles
# Fitted on Porto trips from the training period:
STRETCH = 0.5  # a zone's arrival time grows as its distance to this power
NEAR = 0.1  # added to squared distances: the last few streets take their time, however short they are
DELAY = 0.1  # in logarithms: the trips open at any one moment are longer than most
SHARPENING = 1.1  # the arrival time is less in doubt once the zone is given
_LOGIT_90 = np.log(9)
MOMENTS = 4  # of a zone: its chance, and that times its mean x, y and x² + y²
_NEIGHBOURS = 3  # whose mean distance gives the size of a candidate's disc
_WIDEST_DISC = 4  # units
_GOLDEN_ANGLE = 2.4

Singles = NDArray[np.float32]


class Arrivals:
    """Works out the chances of arriving in each zone, for one model's candidates."""

    def __init__(self, area: Area, candidates: Points, zones: Sequence[Zone]) -> None:
        self.zones = len(zones)
        shares = _shares(area, candidates, zones)
        moments = np.column_stack([np.ones(len(candidates)), candidates, np.square(candidates).sum(1)])
        self._moments = (moments[:, :, None] * shares[:, None]).astype(np.float32).reshape(len(candidates), -1)

    def gather(self, chances: Singles) -> Singles:
        """From [n, candidates] chances to [n, MOMENTS, zones]."""
        return np.asarray(chances @ self._moments).reshape(len(chances), MOMENTS, self.zones)

    def chances(self, moments: Singles, here: Points, typical: Floats, eta_s: Floats) -> Singles:
        """[n, horizons, zones] the chance of having ended in each zone by each horizon.

        `typical` is the squared distance left, and `eta_s` is [n, 3] at 10, 50 and 90 %.
        """
        chance, x, y, square = moments.transpose(1, 0, 2)
        # The mean squared distance to each zone's candidates, and its logarithm beside that of the typical one.
        away = (square - 2 * (x * here[:, :1] + y * here[:, 1:])) / (chance + 1e-9) + np.square(here).sum(1)[:, None]
        farther = np.log(np.maximum(away, 0) + NEAR) - np.log(typical + NEAR).astype(np.float32)[:, None]
        # The time to spare at each horizon, in logarithms, and the doubt on that side of the median.
        low, median, high = np.log(eta_s + 1).astype(np.float32).T[:, :, None]
        spare = np.log(HORIZONS_S, dtype=np.float32)[:, None, None] - (median + DELAY + STRETCH / 2 * farther)
        spread = np.where(spare < 0, median - low, high - median) + 0.01
        odds = np.tanh(spare / spread * np.float32(SHARPENING * _LOGIT_90 / 2))  # a logistic curve on each side
        return np.asarray((odds + 1) * (chance / 2)).transpose(1, 0, 2)


def _shares(area: Area, candidates: Points, zones: Sequence[Zone]) -> Floats:
    """[candidates, zones] the share of each candidate that lies in each zone.

    A candidate stands for the ends in a disc that reaches halfway to its neighbours.
    """
    spacing = np.array([_spacing(candidate, candidates) for candidate in candidates])
    reach = spacing.clip(max=_WIDEST_DISC) / 2
    turns = np.arange(SPOTS) + 0.5
    spiral = turns / SPOTS * np.exp(_GOLDEN_ANGLE * 1j * turns)  # denser towards the middle, as the ends are
    spots = candidates[:, None] + reach[:, None, None] * np.column_stack([spiral.real, spiral.imag])
    lat, lon = area.degrees(spots.reshape(-1, 2)).T
    inside = (shapely.contains_xy(zone.shape, lon, lat).reshape(-1, SPOTS).mean(1) for zone in zones)
    return np.column_stack(list(inside))


def _spacing(candidate: Points, candidates: Points) -> float:
    """The mean distance to its nearest neighbours, which is infinite if it has too few."""
    distances = np.append(np.hypot(*(candidates - candidate).T), [np.inf] * _NEIGHBOURS)
    return float(np.sort(distances)[1 : 1 + _NEIGHBOURS].mean())  # the nearest is itself
