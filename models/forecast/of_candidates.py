"""A mixture from a trained model's chances of its candidates, and its arrival time.

Each of the likeliest candidates is a part. The hundreds of others are pooled in groups of neighbours, a part for each.
One broad part round the point stands for somewhere new, such as a site that no trip has yet been to.

The network gives place and time apart, but they go together: a trip that ends soon ends near. So a part's time is the
trip's, stretched by how far away the part is beside the trip's destination.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from boundfor.models.compiling.arithmetic import f32, log, total_of
from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.forecast.forecast import (
    OTHER_CANDIDATES,
    SOMEWHERE_NEW,
    TIME,
    TIME_WIDTH,
    WEIGHT,
    WIDTH,
    Forecast,
    X,
    Y,
)
from boundfor.models.forecast.frames import FRAME, SOON, point_of
from boundfor.models.serving import Floats, Ints
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, wrap_lon

# Fitted on Porto trips from the training period:
_CANDIDATE_M = 120.0  # the width of one
_NEAR = f32(0.1)  # added to squared distances: the last few streets take their time, however short they are
_TIME_WIDTHS = 3.2  # in the arrival interval. Over 2.67, as there is less doubt once the place is given.
_LEAST_TIME_WIDTH = 0.01
NEW_SHARE = f32(0.1)  # of the pooled candidates' chance, which goes to the broad part
_WIDTHS_IN_RADIUS = 1.47  # that hold 90 % of a part

# The rows of a group's sums: of its candidates' chances, and of those times their x, y and x² + y² from its middle.
_CHANCE, _BY_X, _BY_Y, _BY_SQUARE = range(4)
SUMS = 4

Singles = NDArray[np.float32]


class Groups(NamedTuple):
    """A model's candidates in groups."""

    members: NDArray[np.uint32]  # their numbers, group by group
    firsts: NDArray[np.uint32]  # [groups + 1] each group's first member
    x: Singles  # of each member from its group's middle, in the model's units
    y: Singles
    lat: float  # of the first group's middle
    lon: float
    to_north: Singles  # [groups] degrees from there to each middle
    to_east: Singles
    degree: Singles  # [groups] of longitude in a unit, at each middle

    @classmethod
    def of(cls, places: Floats, groups: list[Ints], unit_m: float) -> Self:
        """`places` are the candidates' lat and lon. A group's middle is its first candidate."""
        members = np.concatenate(groups)
        sizes = [len(group) for group in groups]
        middles = places[[group[0] for group in groups]]
        north = METRES_PER_DEGREE / unit_m
        east = north * np.cos(np.radians(middles[:, 0]))
        from_middle = wrap_lon(places[members] - middles.repeat(sizes, axis=0))
        from_first = wrap_lon(middles - middles[0])
        return cls(
            members=members.astype(np.uint32),
            firsts=np.cumsum([0, *sizes]).astype(np.uint32),
            x=(from_middle[:, 1] * east.repeat(sizes)).astype(f32),
            y=(from_middle[:, 0] * north).astype(f32),
            lat=middles.item(0, 0),
            lon=middles.item(0, 1),
            to_north=from_first[:, 0].astype(f32),
            to_east=from_first[:, 1].astype(f32),
            degree=(1 / east).astype(f32),
        )

    def parts_with(self, likeliest: int) -> int:
        """How many parts a mixture has, if so many candidates have one each."""
        return likeliest + len(self.degree) + 1


@compiled
def take_likeliest(best: Any, best_chances: Any, rows: Any, chances: Any) -> None:
    """Fills in those rows of `best` and `best_chances`, [all rows, few], and leaves zeros in their place in `chances`.

    The likeliest candidate comes first, and of two that are as likely, the one with the lower number.
    """
    for number, row in enumerate(rows):
        its = chances[number]
        for rank in range(best.shape[1]):
            candidate = _likeliest(its)
            best[row, rank] = candidate
            best_chances[row, rank] = its[candidate]
            its[candidate] = -1
        for candidate in best[row]:
            its[candidate] = 0


@inner
def _likeliest(chances: Singles) -> int:
    """`argmax`, as two loops that compile to SIMD. They compare bits, which sort as positive floats do."""
    most = np.int32(0)
    for candidate in range(len(chances)):
        most = max(most, f32(chances[candidate]).view(np.int32))
    last = np.int32(len(chances) - 1)
    first = last
    for candidate in range(len(chances)):
        is_most = f32(chances[candidate]).view(np.int32) == most
        first = min(first, np.int32(candidate) if is_most else last)
    return int(first)


@compiled
def sum_groups(sums: Any, rows: Any, chances: Any, groups: Groups) -> None:
    """Fills in those rows of `sums`, [all rows, SUMS, groups], from their `chances` of each candidate."""
    for number, row in enumerate(rows):
        for group in range(len(groups.degree)):
            total = f32(0)
            by_x = f32(0)
            by_y = f32(0)
            by_square = f32(0)
            for member in range(groups.firsts[group], groups.firsts[group + 1]):
                chance = chances[number, groups.members[member]]
                x = groups.x[member]
                y = groups.y[member]
                total += chance
                by_x += chance * x
                by_y += chance * y
                by_square += chance * (x * x + y * y)
            sums[row, _CHANCE, group] = total
            sums[row, _BY_X, group] = by_x
            sums[row, _BY_Y, group] = by_y
            sums[row, _BY_SQUARE, group] = by_square


@compiled
def fill_mixtures(forecast: Forecast, best: Any, chances: Any, sums: Any, places: Any, groups: Groups) -> None:
    """Fills in the mixtures of a forecast that has all else, and whose unit of time is its `eta_s`.

    `best` and `chances` are [rows, few], of the likeliest candidates. `sums` are of the others.
    """
    few = best.shape[1]
    for row in range(len(best)):
        frame = forecast.frames[row]
        parts = forecast.parts[row]
        least_width = f32(_CANDIDATE_M / frame.unit_m)
        for part in range(few):
            candidate = best[row, part]
            forecast.places[row, part] = candidate
            parts[WEIGHT, part] = chances[row, part]
            parts[X, part], parts[Y, part] = point_of(frame, places[candidate, 0], places[candidate, 1])
            parts[WIDTH, part] = least_width
        forecast.places[row, few:] = OTHER_CANDIDATES
        _set_group_parts(parts, few, frame, sums[row], groups, least_width)

        x, y = point_of(frame, forecast.destination[row, 0], forecast.destination[row, 1])
        forecast.places[row, -1] = SOMEWHERE_NEW
        parts[WEIGHT, -1] = NEW_SHARE * total_of(sums[row, _CHANCE])
        parts[X, -1] = x
        parts[Y, -1] = y
        parts[WIDTH, -1] = (forecast.radius_90_m[row] / _WIDTHS_IN_RADIUS + 1) / frame.unit_m
        _set_times(parts, x * x + y * y, forecast.eta_80_s[row])


@inner
def _set_group_parts(parts: Any, first: int, frame: Any, sums: Any, groups: Groups, least_width: f32) -> None:
    """Gives each group a part with the mean and the spread of its candidates."""
    first_x, first_y = point_of(frame, groups.lat, groups.lon)
    north = f32(frame.north)
    east = f32(frame.east)
    for group in range(len(groups.degree)):
        part = np.uint64(first + group)  # unsigned, so that the loop compiles to SIMD
        chance = sums[_CHANCE, group]
        inverse = f32(1) / (chance + f32(1e-20))
        x = sums[_BY_X, group] * inverse
        y = sums[_BY_Y, group] * inverse
        variance = max(sums[_BY_SQUARE, group] * inverse - x * x - y * y, f32(0))
        parts[WEIGHT, part] = (f32(1) - NEW_SHARE) * chance
        parts[X, part] = first_x + (groups.to_east[group] + x * groups.degree[group]) * east
        parts[Y, part] = first_y + groups.to_north[group] * north + y
        parts[WIDTH, part] = np.sqrt(variance + least_width * least_width)


@inner
def _set_times(parts: Any, to_destination_squared: f32, eta_80_s: Any) -> None:
    """Gives each part a time that grows as the square root of its distance."""
    time_width = math.log((eta_80_s[1] + 1) / (eta_80_s[0] + 1)) / _TIME_WIDTHS + _LEAST_TIME_WIDTH
    for part in range(parts.shape[1]):
        squared = parts[X, part] ** 2 + parts[Y, part] ** 2 + parts[WIDTH, part] ** 2
        farther = np.sqrt((squared + _NEAR) / (to_destination_squared + _NEAR))
        parts[TIME, part] = log(np.sqrt(farther) + SOON)
        parts[TIME_WIDTH, part] = time_width


def warm_up() -> None:
    """Has numba compile these loops, or load them from its cache, now and not on the first ping."""
    places = np.zeros((1, 2))
    groups = Groups.of(places, [np.zeros(1, np.int64)], unit_m=1)
    sums = np.zeros((0, SUMS, 1), np.float32)
    best = np.zeros((0, 1), np.int64)
    best_chances = np.zeros((0, 1))
    rows = np.zeros(0, np.int64)
    chances = np.zeros((0, 1), np.float32)
    take_likeliest(best, best_chances, rows, chances)
    sum_groups(sums, rows, chances, groups)
    fill_mixtures(Forecast.blank(np.zeros(0, FRAME), parts=3), best, best_chances, sums, places, groups)
