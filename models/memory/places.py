"""Reads places off a mixture: the candidates, the region, and a sample of spots."""

import math
from typing import Any, NamedTuple

import numpy as np

from boundfor.models.compiling.arithmetic import f32, log, share_below, wrap_degrees
from boundfor.models.compiling.compiled import inner
from boundfor.models.memory.network import PARTS, Mixture
from boundfor.models.memory.record import ANGLES_PER_DEGREE
from boundfor.models.memory.votes import SAME_PLACE, SOON, VOTES
from boundfor.models.serving import HORIZONS_S
from boundfor.tracks.geo.distances import METRES_PER_DEGREE

TOP = 5  # candidates
SPOTS = 8
NO_CANDIDATE = -1
_LEAST_PLACE_M = 250.0  # the radius of a candidate, which is then wider than the cell that gives it its id

# A grid of level n has cells of 360 / 2^n degrees.
_CANDIDATE_LEVEL = 18
_COARSEST_REGION_LEVEL = 6
_FINEST_REGION_LEVEL = 16

# Seeds are the places that may be candidates: the votes', then a hexagon round the destination, and the destination.
_HEXAGON_X = (1.0, 0.5, -0.5, -1.0, -0.5, 0.5, 0.0)
_HEXAGON_Y = (0.0, 0.866, 0.866, 0.0, -0.866, -0.866, 0.0)
_HEXAGON_REACH = 2.1  # candidates' radii
_SEEDS = VOTES + len(_HEXAGON_X)
_OUT = -1  # the mass of a seed that can no longer be a candidate
SEARCH = np.dtype(
    [
        ("x", "f4", _SEEDS),
        ("y", "f4", _SEEDS),
        ("mass", "f4", _SEEDS),  # of the mixture, within a candidate's radius
        ("untaken", "f4", PARTS),  # the weight of each part that no candidate has taken yet
    ]
)

# Where each spot lies in its part: a sunflower's pattern, at evenly spaced quantiles of the part's radius.
_GOLDEN_ANGLE = 2.4
_SPOT_RANKS = np.arange(SPOTS) * 3 % SPOTS + 0.5
_SPOT_RADII = np.sqrt((1 - _SPOT_RANKS / SPOTS) ** -0.5 - 1)
_SPOT_X = _SPOT_RADII * np.cos(_GOLDEN_ANGLE * _SPOT_RANKS)
_SPOT_Y = _SPOT_RADII * np.sin(_GOLDEN_ANGLE * _SPOT_RANKS)


class Cell(NamedTuple):
    id: int  # the same for every fleet, and under 2^53
    west: float
    south: float
    east: float
    north: float


@inner
def degrees_of(question: Any, x: float, y: float) -> tuple[float, float]:
    """The lat and lon of a point in a question's units."""
    lat = question.lat / ANGLES_PER_DEGREE + y * question.unit_m / METRES_PER_DEGREE
    lon = (question.lon + x * question.unit_m / question.east_m) / ANGLES_PER_DEGREE
    return min(max(lat, -90.0), 90.0), wrap_degrees(lon)


@inner
def _cell(lat: float, lon: float, level: int) -> Cell:
    """The cell that holds a point. Rows nearer the poles have fewer columns, so that cells are about square."""
    turn = 1 << level  # cells round the equator
    height = 360 / turn
    row = min(int((lat + 90) / height), turn // 2 - 1)
    south = row * height - 90
    columns = max(round(turn * math.cos(math.radians(south + height / 2))), 1)
    column = min(int((lon + 180) / 360 * columns), columns - 1)
    west = column * 360 / columns - 180
    east = (column + 1) * 360 / columns - 180
    return Cell(((turn | row) << level) + column, west, south, east, south + height)


@inner
def _within(squared: f32, width: f32, radius: f32) -> f32:
    """About the share of a part that lies within `radius` of a point, at a `squared` distance from its centre."""
    spread = f32(0.5) * width * width + radius * radius
    fall = spread / (spread + f32(0.5) * squared + squared * squared / spread)
    return radius * radius / spread * fall * fall


@inner
def set_candidates(answer: Any, question: Any, mixture: Mixture, row: int, estimate: Any, search: Any) -> None:
    """Sets the likeliest places, none within another's radius. What one takes of a part, the next cannot."""
    radius = f32(max(SAME_PLACE, _LEAST_PLACE_M / question.unit_m))
    votes = min(VOTES, 2 * question.own + question.others)
    _place_seeds(search, mixture, row, estimate, votes, radius)
    for rank in range(TOP):
        _set_candidate(answer, rank, NO_CANDIDATE, answer.destination[0], answer.destination[1], 0.0)

    listed = 0
    while listed < TOP:
        best = 0
        for seed in range(_SEEDS):
            if search.mass[seed] > search.mass[best]:
                best = seed
        if not search.mass[best] >= 0:  # only at a pole, where places fall together
            break
        search.mass[best] = _OUT
        lat, lon = degrees_of(question, search.x[best], search.y[best])
        place = _cell(lat, lon, _CANDIDATE_LEVEL).id
        if not _is_listed(answer, listed, place):
            mass = _take_mass(search, mixture, row, search.x[best], search.y[best], radius)
            _insert_candidate(answer, listed, place, lat, lon, mass)
            listed += 1


@inner
def _place_seeds(search: Any, mixture: Mixture, row: int, estimate: Any, votes: int, radius: f32) -> None:
    """Sets each seed's place and mass, and leaves all of the mixture untaken."""
    xs = mixture.x[row]
    ys = mixture.y[row]
    width = mixture.width[row]
    for seed in range(_SEEDS):
        if seed < VOTES:
            search.x[seed] = xs[seed]
            search.y[seed] = ys[seed]
        else:
            search.x[seed] = estimate.x + _HEXAGON_REACH * radius * _HEXAGON_X[seed - VOTES]
            search.y[seed] = estimate.y + _HEXAGON_REACH * radius * _HEXAGON_Y[seed - VOTES]
        x = search.x[seed]
        y = search.y[seed]
        mass = f32(0)
        for part in range(len(xs)):
            mass += mixture.weight[row, part] * _within((xs[part] - x) ** 2 + (ys[part] - y) ** 2, width[part], radius)
        is_absent_vote = votes <= seed < VOTES
        search.mass[seed] = _OUT if is_absent_vote else mass
    for part in range(len(xs)):
        search.untaken[part] = mixture.weight[row, part]


@inner
def _is_listed(answer: Any, listed: int, place: int) -> bool:
    is_listed = False
    for rank in range(listed):
        is_listed |= answer.candidates[rank] == place
    return is_listed


@inner
def _take_mass(search: Any, mixture: Mixture, row: int, x: f32, y: f32, radius: f32) -> f32:
    """Takes and returns what is left of the mixture round a point, and rules out the seeds there."""
    xs = mixture.x[row]
    ys = mixture.y[row]
    width = mixture.width[row]
    mass = f32(0)
    for part in range(len(xs)):
        taken = search.untaken[part] * _within((xs[part] - x) ** 2 + (ys[part] - y) ** 2, width[part], radius)
        search.untaken[part] -= taken
        mass += taken
    for seed in range(_SEEDS):
        if (search.x[seed] - x) ** 2 + (search.y[seed] - y) ** 2 < radius * radius:
            search.mass[seed] = _OUT
    return mass


@inner
def _insert_candidate(answer: Any, listed: int, place: int, lat: float, lon: float, mass: f32) -> None:
    """Adds a candidate to those `listed`, keeping the likeliest first."""
    places = answer.candidate_places
    chances = answer.candidate_probabilities
    rank = listed
    while rank and chances[rank - 1] < mass:
        above = rank - 1
        _set_candidate(answer, rank, answer.candidates[above], places[above, 0], places[above, 1], chances[above])
        rank = above
    _set_candidate(answer, rank, place, lat, lon, min(np.float64(mass), np.float64(1)))


@inner
def _set_candidate(answer: Any, rank: int, place: int, lat: float, lon: float, probability: float) -> None:
    answer.candidate_places[rank, 0] = lat
    answer.candidate_places[rank, 1] = lon
    answer.candidates[rank] = place
    answer.candidate_probabilities[rank] = probability


@inner
def set_region(answer: Any, question: Any, mixture: Mixture, row: int) -> None:
    """Sets the region: the likelier of the destination's cell and the best candidate's, about a typical trip wide."""
    level = round(math.log2(360 * METRES_PER_DEGREE / question.unit_m))
    level = min(max(level, _COARSEST_REGION_LEVEL), _FINEST_REGION_LEVEL)
    east_units = ANGLES_PER_DEGREE * question.east_m / question.unit_m  # in a degree
    north_units = METRES_PER_DEGREE / question.unit_m
    answer.region_probability = -1
    for place in (answer.destination[:], answer.candidate_places[0]):
        cell = _cell(place[0], place[1], level)
        x = f32(wrap_degrees((cell.west + cell.east) / 2 - question.lon / ANGLES_PER_DEGREE) * east_units)
        y = f32(((cell.south + cell.north) / 2 - question.lat / ANGLES_PER_DEGREE) * north_units)
        half_x = f32((cell.east - cell.west) / 2 * east_units)
        half_y = f32((cell.north - cell.south) / 2 * north_units)
        mass = _mass_in_box(mixture, row, x, y, half_x, half_y)
        if mass > answer.region_probability:
            answer.region = cell.id
            answer.region_probability = min(max(np.float64(mass), np.float64(0)), np.float64(1))
            for side, bound in enumerate((cell.west, cell.south, cell.east, cell.north)):
                answer.region_bounds[side] = bound


@inner
def _mass_in_box(mixture: Mixture, row: int, x: f32, y: f32, half_x: f32, half_y: f32) -> f32:
    """About the share of the mixture that lies in a box with its middle at (`x`, `y`)."""
    xs = mixture.x[row]
    ys = mixture.y[row]
    width = mixture.width[row]
    mass = f32(0)
    for part in range(len(xs)):
        sharpness = f32(1.5) / width[part]
        to_x = x - xs[part]
        to_y = y - ys[part]
        across = share_below((to_x + half_x) * sharpness) - share_below((to_x - half_x) * sharpness)
        up = share_below((to_y + half_y) * sharpness) - share_below((to_y - half_y) * sharpness)
        mass += mixture.weight[row, part] * across * up
    return mass


@inner
def set_spots(answer: Any, question: Any, mixture: Mixture, row: int) -> None:
    """Sets the spots: a systematic sample of the mixture, so that sums over many trips have little noise."""
    part = 0
    reached = mixture.weight[row, 0]
    for spot in range(SPOTS):
        while reached < (spot + 0.5) / SPOTS and part < PARTS - 1:
            part += 1
            reached += mixture.weight[row, part]
        width = mixture.width[row, part]
        x = mixture.x[row, part] + width * _SPOT_X[spot]
        y = mixture.y[row, part] + width * _SPOT_Y[spot]
        answer.spots[spot, 0], answer.spots[spot, 1] = degrees_of(question, x, y)
        for number, horizon_s in enumerate(HORIZONS_S):
            spare = log(f32(horizon_s / question.unit_s + SOON)) - mixture.time[row, part]
            answer.spot_chances[number, spot] = share_below(spare / mixture.time_width[row, part]) / SPOTS
