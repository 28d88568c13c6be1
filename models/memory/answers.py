"""Every field of a prediction, in degrees, metres and seconds, from a mixture and its estimates."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.memory.compiled import compiled, inner
from boundfor.models.memory.estimates import below
from boundfor.models.memory.network import PARTS, Mixture
from boundfor.models.memory.paths import F
from boundfor.models.memory.record import ANGLES_PER_DEGREE
from boundfor.models.memory.votes import SAME_PLACE, SOON, VOTES, log
from boundfor.models.serving import HORIZONS_S
from boundfor.tracks.geo.distances import METRES_PER_DEGREE

BASES = ("motion", "memory", "trained", "told")
MOTION, MEMORY, TRAINED, TOLD = range(4)
TOP = 5
SPOTS = 8
_LEAST_PLACE_M = 250.0  # the radius of a candidate, which is then wider than the cell that gives it its id
_PLACE_LEVEL = 18
_COARSEST_LEVEL = 6
_FINEST_LEVEL = 16  # a grid of level n has cells of 360 / 2^n degrees
_SEEDS = VOTES + 7  # places that may be candidates: the votes', the destination, and six round it

ANSWER = np.dtype(
    [
        ("destination", "f8", 2),  # lat, lon
        ("radius_90_m", "f8"),
        ("completion", "f8"),
        ("eta_s", "f8"),
        ("eta_80_s", "f8", 2),
        ("region", "i8"),
        ("region_bounds", "f8", 4),  # west, south, east, north
        ("region_probability", "f8"),
        ("candidates", "i8", TOP),  # best first; -1 where there is none
        ("candidate_places", "f8", (TOP, 2)),
        ("candidate_probabilities", "f8", TOP),
        ("basis", "i8"),  # its place in BASES
        ("remembered", "i8"),  # the vehicle's own trips that could vote
        ("others", "i8"),  # and other vehicles'
        ("elapsed_s", "f8"),
        ("memory_share", "f8"),  # of the mixture, that lies at remembered places
        ("trained_share", "f8"),  # of the answer, that is a trained model's
        ("spots", "f4", (SPOTS, 2)),  # lat, lon: a sample of where it may end
        ("spot_chances", "f4", (len(HORIZONS_S), SPOTS)),  # of having ended at each spot by each horizon
        ("parts", "f4", (6, PARTS)),  # the mixture, but for its stakes
        ("frame", "f8", 6),  # its origin's lat and lon, its units in a degree of each, and those in metres and seconds
    ],
    align=True,
)
Answers = NDArray[np.void]  # of ANSWER


@compiled
def complete(answers: Any, questions: Any, mixture: Mixture, estimates: Any, corrections: Any) -> None:
    seeds = np.empty((3, _SEEDS), F)
    left = np.empty((2, PARTS), F)
    for row in range(len(answers)):
        answer = answers[row]
        question = questions[row]
        found = estimates[row]
        answer.destination[0], answer.destination[1] = _degrees(question, found[0], found[1])
        answer.radius_90_m = found[2] * math.exp(corrections[row, 0]) * question.unit_m
        early = found[3] + corrections[row, 1]
        eta = found[4] + corrections[row, 2]
        late = found[5] + corrections[row, 3]
        answer.eta_s = _seconds(question, eta)
        answer.eta_80_s[0] = _seconds(question, min(early, eta))
        answer.eta_80_s[1] = _seconds(question, max(late, eta))
        answer.elapsed_s = question.elapsed
        answer.trained_share = 0
        answer.remembered = question.own
        answer.others = question.others
        answer.completion = question.elapsed / max(question.elapsed + answer.eta_s, 1e-3)
        answer.memory_share = _total(mixture.weight[row, :VOTES])
        answer.basis = MEMORY if _total(mixture.weight[row, : 2 * VOTES]) > 0.5 else MOTION
        _candidates(answer, question, mixture, row, found, seeds, left)
        _region(answer, question, mixture, row)
        _spots(answer, question, mixture, row)
        _keep(answer, question, mixture, row)


@inner
def _keep(answer: Any, question: Any, mixture: Mixture, row: int) -> None:
    for number, values in enumerate(
        (mixture.weight, mixture.x, mixture.y, mixture.width, mixture.time, mixture.time_width)
    ):
        for part in range(values.shape[1]):
            answer.parts[number, part] = values[row, part]
    answer.frame[0] = question.lat / ANGLES_PER_DEGREE
    answer.frame[1] = question.lon / ANGLES_PER_DEGREE
    answer.frame[2] = METRES_PER_DEGREE / question.unit_m
    answer.frame[3] = ANGLES_PER_DEGREE * question.east_m / question.unit_m
    answer.frame[4] = question.unit_m
    answer.frame[5] = question.unit_s


@inner
def _total(values: Any) -> F:
    total = F(0)
    for at in range(len(values)):
        total += values[at]
    return total


@inner
def _degrees(question: Any, x: float, y: float) -> tuple[float, float]:
    lat = question.lat / ANGLES_PER_DEGREE + y * question.unit_m / METRES_PER_DEGREE
    lon = (question.lon + x * question.unit_m / question.east_m) / ANGLES_PER_DEGREE
    return min(max(lat, -90.0), 90.0), lon - 360 * math.floor(lon / 360 + 0.5)


@inner
def _seconds(question: Any, time: float) -> float:
    return float(max(math.exp(time) - SOON, 0.0) * question.unit_s)


@inner
def _cell(lat: float, lon: float, level: int) -> tuple[int, float, float, float, float]:
    """The id and bounds of a cell that is about square. Its id is the same for every fleet, and under 2^53."""
    height = 360 / (1 << level)
    row = min(int((lat + 90) / height), (1 << level - 1) - 1)
    south = row * height - 90
    columns = max(round((1 << level) * math.cos(math.radians(south + height / 2))), 1)
    column = min(int((lon + 180) / 360 * columns), columns - 1)
    west = column * 360 / columns - 180
    east = (column + 1) * 360 / columns - 180
    return ((1 << level | row) << level) + column, west, south, east, south + height


@inner
def _within(squared: F, width: F, radius: F) -> F:
    """About the share of a part that lies within `radius` of a point, at a `squared` distance from its centre."""
    spread = F(0.5) * width * width + radius * radius
    fall = spread / (spread + F(0.5) * squared + squared * squared / spread)
    return radius * radius / spread * fall * fall


@inner
def _candidates(answer: Any, question: Any, mixture: Mixture, row: int, found: Any, seeds: Any, left: Any) -> None:
    """The likeliest places, none within another's radius. What one takes of a part, the next cannot."""
    xs = mixture.x[row]
    ys = mixture.y[row]
    width = mixture.width[row]
    radius = F(max(SAME_PLACE, _LEAST_PLACE_M / question.unit_m))
    votes = min(VOTES, 2 * question.own + question.others)
    for seed in range(_SEEDS):
        corner = seed - VOTES
        if corner < 0:
            seeds[0, seed] = xs[seed]
            seeds[1, seed] = ys[seed]
        else:
            reach = 2.1 * radius * (corner < 6)
            seeds[0, seed] = found[0] + reach * (1.0, 0.5, -0.5, -1.0, -0.5, 0.5, 0.0)[corner]
            seeds[1, seed] = found[1] + reach * (0.0, 0.866, 0.866, 0.0, -0.866, -0.866, 0.0)[corner]
        mass = F(0)
        x = seeds[0, seed]
        y = seeds[1, seed]
        for part in range(len(xs)):
            mass += mixture.weight[row, part] * _within((xs[part] - x) ** 2 + (ys[part] - y) ** 2, width[part], radius)
        seeds[2, seed] = -1 if votes <= seed < VOTES else mass
    for part in range(len(xs)):
        left[0, part] = mixture.weight[row, part]
    for rank in range(TOP):
        _set_candidate(answer, rank, -1, answer.destination[0], answer.destination[1], 0.0)
    rank = 0
    while rank < TOP:
        best = 0
        for seed in range(_SEEDS):
            best = seed if seeds[2, seed] > seeds[2, best] else best
        if not seeds[2, best] >= 0:  # only at a pole, where places fall together
            break
        mass = F(0)
        x = seeds[0, best]
        y = seeds[1, best]
        seeds[2, best] = -1
        lat, lon = _degrees(question, x, y)
        place = _cell(lat, lon, _PLACE_LEVEL)[0]
        repeats = 0
        for earlier in range(rank):
            repeats += answer.candidates[earlier] == place
        if repeats:
            continue
        for part in range(len(xs)):
            taken = left[0, part] * _within((xs[part] - x) ** 2 + (ys[part] - y) ** 2, width[part], radius)
            left[0, part] = left[0, part] - taken
            mass = mass + taken
        for seed in range(_SEEDS):
            if (seeds[0, seed] - x) ** 2 + (seeds[1, seed] - y) ** 2 < radius * radius:
                seeds[2, seed] = -1
        at = rank
        places = answer.candidate_places
        chances = answer.candidate_probabilities
        while at and chances[at - 1] < mass:
            _set_candidate(answer, at, answer.candidates[at - 1], places[at - 1, 0], places[at - 1, 1], chances[at - 1])
            at -= 1
        _set_candidate(answer, at, place, lat, lon, min(np.float64(mass), np.float64(1)))
        rank += 1


@inner
def _set_candidate(answer: Any, rank: int, place: int, lat: float, lon: float, probability: float) -> None:
    answer.candidate_places[rank, 0] = lat
    answer.candidate_places[rank, 1] = lon
    answer.candidates[rank] = place
    answer.candidate_probabilities[rank] = probability


@inner
def _region(answer: Any, question: Any, mixture: Mixture, row: int) -> None:
    """Of the cells about a typical trip wide, the likelier of the destination's and the best candidate's."""
    level = min(max(round(math.log2(360 * METRES_PER_DEGREE / question.unit_m)), _COARSEST_LEVEL), _FINEST_LEVEL)
    xs = mixture.x[row]
    ys = mixture.y[row]
    width = mixture.width[row]
    east_units = ANGLES_PER_DEGREE * question.east_m / question.unit_m
    north_units = METRES_PER_DEGREE / question.unit_m
    answer.region_probability = -1
    for place in (answer.destination[:], answer.candidate_places[0]):
        region, west, south, east, north = _cell(place[0], place[1], level)
        middle = (west + east) / 2 - question.lon / ANGLES_PER_DEGREE
        x = F((middle - 360 * math.floor(middle / 360 + 0.5)) * east_units)
        half_x = F((east - west) / 2 * east_units)
        y = F(((south + north) / 2 - question.lat / ANGLES_PER_DEGREE) * north_units)
        mass = F(0)
        half_y = F((north - south) / 2 * north_units)
        for part in range(len(xs)):
            sharpness = F(1.5) / width[part]
            to_x = x - xs[part]
            to_y = y - ys[part]
            across = below((to_x + half_x) * sharpness) - below((to_x - half_x) * sharpness)
            up = below((to_y + half_y) * sharpness) - below((to_y - half_y) * sharpness)
            mass += mixture.weight[row, part] * across * up
        if mass > answer.region_probability:
            answer.region = region
            answer.region_probability = min(max(mass + 0.0, 0.0), 1.0)
            for side, bound in enumerate((west, south, east, north)):
                answer.region_bounds[side] = bound


_turns = np.arange(SPOTS) * 3 % SPOTS + 0.5  # a sunflower's pattern, at evenly spaced quantiles of a part's radius
_OFFSETS = np.sqrt((1 - _turns / SPOTS) ** -0.5 - 1) * np.stack([np.cos(2.4 * _turns), np.sin(2.4 * _turns)])


@inner
def _spots(answer: Any, question: Any, mixture: Mixture, row: int) -> None:
    """A systematic sample of the mixture, so that sums over many trips have little noise."""
    part = 0
    reached = mixture.weight[row, 0]
    for spot in range(SPOTS):
        while reached < (spot + 0.5) / SPOTS and part < PARTS - 1:
            part += 1
            reached += mixture.weight[row, part]
        width = mixture.width[row, part]
        x = mixture.x[row, part] + width * _OFFSETS[0, spot]
        y = mixture.y[row, part] + width * _OFFSETS[1, spot]
        answer.spots[spot, 0], answer.spots[spot, 1] = _degrees(question, x, y)
        for number, horizon_s in enumerate(HORIZONS_S):
            spare = log(F(horizon_s / question.unit_s + SOON)) - mixture.time[row, part]
            answer.spot_chances[number, spot] = below(spare / mixture.time_width[row, part]) / SPOTS
