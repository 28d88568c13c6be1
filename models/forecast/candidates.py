"""Reads the candidates from a forecast: the few places that hold most of its mixture.

Where the basis is a trained model they are among that model's own, and go by its numbers. Its parts already share the
ends among its candidates, so only memory's parts are shared out by distance.
"""

from typing import Any, NamedTuple

import numpy as np

from boundfor.models.compiling.arithmetic import f32
from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.forecast.atlas import Atlas, cell_at
from boundfor.models.forecast.forecast import OTHER_CANDIDATES, REMEMBERED, TOLD, TRAINED, WEIGHT, WIDTH, Forecast, X, Y
from boundfor.models.forecast.frames import degrees_of, point_of

TOP = 5
NO_CANDIDATE = -1
_GRID_LEVEL = 18  # of the cells that give ids to the places that no model has numbered
# A candidate's radius, which is wider than such a cell:
_RADIUS = f32(0.05)
_LEAST_RADIUS_M = 250.0

_HEXAGON_X = (1.0, 0.5, -0.5, -1.0, -0.5, 0.5, 0.0)  # and its middle
_HEXAGON_Y = (0.0, 0.866, 0.866, 0.0, -0.866, -0.866, 0.0)
_HEXAGON_REACH = 2.1  # candidates' radii
_OUT = -1  # the mass of a seed that can no longer be a candidate

# A seed is a place that may become a candidate.
_SEED = np.dtype(
    [
        ("x", "f4"),
        ("y", "f4"),
        ("number", "i4"),  # in the atlas, or NO_CANDIDATE
        ("own", "f4"),  # the trained model's weight on it, if it has a number
        ("mass", "f4"),  # with the other parts' within its radius
    ]
)


class _Search(NamedTuple):
    """The search of one mixture."""

    parts: Any
    untaken: Any  # the weight of each part that no candidate has taken yet
    radius: f32


@compiled
def find_candidates(answers: Any, forecast: Forecast, atlas: Atlas) -> None:
    """Fills in each answer's candidates, best first."""
    part_count = forecast.parts.shape[2]
    seeds = np.empty(part_count + len(_HEXAGON_X), _SEED)
    untaken = np.empty(part_count, f32)
    for row in range(len(answers)):
        answer = answers[row]
        frame = forecast.frames[row]
        lat = forecast.destination[row, 0]
        lon = forecast.destination[row, 1]
        for rank in range(TOP):
            _set_candidate(answer, rank, NO_CANDIDATE, lat, lon, 0.0)
        if forecast.basis[row] == TOLD:
            _set_candidate(answer, 0, cell_at(lat, lon, _GRID_LEVEL).id, lat, lon, 1.0)
            continue
        search = _Search(forecast.parts[row], untaken, f32(max(_RADIUS, _LEAST_RADIUS_M / frame.unit_m)))
        if forecast.basis[row] == TRAINED:
            count = _seed_numbered_places(seeds, search, forecast.places[row])
            if forecast.trained_share[row] == 1:  # there is nothing to share out
                search = _Search(search.parts, untaken[:0], search.radius)
        else:
            x, y = point_of(frame, lat, lon)
            count = _seed_any_places(seeds, search, forecast.places[row], x, y)
        _list_best(answer, seeds[:count], search, frame, atlas.places)


@inner
def _seed_numbered_places(seeds: Any, search: _Search, places: Any) -> int:
    """Sets a seed at each of the trained model's candidates that has a part. Returns how many."""
    parts = search.parts
    count = 0
    for part in range(len(places)):
        is_trained = places[part] >= 0 or places[part] == OTHER_CANDIDATES
        search.untaken[part] = 0 if is_trained else parts[WEIGHT, part]
        if places[part] >= 0:
            _set_seed(seeds[count], parts[X, part], parts[Y, part], places[part], parts[WEIGHT, part])
            count += 1
    return count


@inner
def _seed_any_places(seeds: Any, search: _Search, places: Any, x: f32, y: f32) -> int:
    """Sets a seed at each known place, and in a hexagon round the destination at `x` and `y`. Returns how many."""
    parts = search.parts
    count = 0
    for part in range(len(places)):
        search.untaken[part] = parts[WEIGHT, part]
        if places[part] >= REMEMBERED:
            _set_seed(seeds[count], parts[X, part], parts[Y, part], NO_CANDIDATE, f32(0))
            count += 1
    reach = _HEXAGON_REACH * search.radius
    for corner in range(len(_HEXAGON_X)):
        corner_x = f32(x + reach * _HEXAGON_X[corner])
        corner_y = f32(y + reach * _HEXAGON_Y[corner])
        _set_seed(seeds[count], corner_x, corner_y, NO_CANDIDATE, f32(0))
        count += 1
    return count


@inner
def _set_seed(seed: Any, x: f32, y: f32, number: int, own: f32) -> None:
    seed.x = x
    seed.y = y
    seed.number = number
    seed.own = own


@inner
def _list_best(answer: Any, seeds: Any, search: _Search, frame: Any, numbered_places: Any) -> None:
    """Lists the heaviest seeds. What one takes of a part, the next cannot."""
    for seed in range(len(seeds)):
        seeds[seed].mass = seeds[seed].own + _mass_around(seeds[seed], search)
    listed = 0
    while listed < TOP:
        best = seeds[_heaviest(seeds)]
        if not best.mass >= 0:
            break
        best.mass = _OUT
        place = np.int64(best.number)
        if place == NO_CANDIDATE:
            lat, lon = degrees_of(frame, best.x, best.y)
            place = np.int64(cell_at(lat, lon, _GRID_LEVEL).id)
            if _is_listed(answer, listed, place):  # only at a pole, where places fall together
                continue
            _rule_out_around(best, seeds, search.radius)
        else:
            lat = numbered_places[place, 0]
            lon = numbered_places[place, 1]
        _insert_candidate(answer, listed, int(place), lat, lon, best.own + _take_mass_around(best, search))
        listed += 1


@inner
def _heaviest(seeds: Any) -> int:
    best = 0
    most = seeds[0].mass
    for seed in range(1, len(seeds)):
        if seeds[seed].mass > most:
            best = seed
            most = seeds[seed].mass
    return best


@inner
def _untaken_within(search: _Search, part: int, x: f32, y: f32) -> f32:
    """About the weight that is left of a part within the radius of a point."""
    parts = search.parts
    squared = (parts[X, part] - x) ** 2 + (parts[Y, part] - y) ** 2
    radius_2 = search.radius * search.radius
    spread = f32(0.5) * parts[WIDTH, part] ** 2 + radius_2
    fall = spread / (spread + f32(0.5) * squared + squared * squared / spread)
    return f32(search.untaken[part] * (radius_2 / spread * fall * fall))


@inner
def _mass_around(seed: Any, search: _Search) -> f32:
    x = seed.x
    y = seed.y
    mass = f32(0)
    for part in range(len(search.untaken)):
        mass += _untaken_within(search, part, x, y)
    return mass


@inner
def _take_mass_around(seed: Any, search: _Search) -> f32:
    x = seed.x
    y = seed.y
    mass = f32(0)
    for part in range(len(search.untaken)):
        taken = _untaken_within(search, part, x, y)
        search.untaken[part] -= taken
        mass += taken
    return mass


@inner
def _rule_out_around(best: Any, seeds: Any, radius: f32) -> None:
    for seed in range(len(seeds)):
        if (seeds[seed].x - best.x) ** 2 + (seeds[seed].y - best.y) ** 2 < radius * radius:
            seeds[seed].mass = _OUT


@inner
def _is_listed(answer: Any, listed: int, place: Any) -> bool:
    is_listed = False
    for rank in range(listed):
        is_listed |= answer.candidates[rank] == place
    return is_listed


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
