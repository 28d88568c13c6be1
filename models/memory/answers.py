"""Every field of a prediction, in degrees, metres and seconds, from a mixture and its estimates."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.compiling.arithmetic import f32
from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.memory.network import EARLY, ETA, LATE, PARTS, RADIUS, Mixture
from boundfor.models.memory.places import SEARCH, SPOTS, degrees_of, set_candidates, set_region, set_spots
from boundfor.models.memory.places import TOP as TOP
from boundfor.models.memory.record import ANGLES_PER_DEGREE
from boundfor.models.memory.votes import SOON, VOTES
from boundfor.models.serving import HORIZONS_S
from boundfor.tracks.geo.distances import METRES_PER_DEGREE

BASES = ("motion", "memory", "trained", "told")
MOTION, MEMORY, TRAINED, TOLD = range(4)
# The rows of an answer's `parts`, which are fields of `Mixture`.
PART_WEIGHT, PART_X, PART_Y, PART_WIDTH, PART_TIME, PART_TIME_WIDTH = range(6)
# Its `frame`: the mixture's origin, its units in a degree north and east, and those units in metres and seconds.
FRAME_LAT, FRAME_LON, FRAME_NORTH, FRAME_EAST, FRAME_UNIT_M, FRAME_UNIT_S = range(6)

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
        ("frame", "f8", 6),  # where the mixture lies, and its units
    ],
    align=True,
)
Answers = NDArray[np.void]  # of ANSWER


@compiled
def complete(answers: Any, questions: Any, mixture: Mixture, estimates: Any, corrections: Any) -> None:
    """Fills in an ANSWER for each question."""
    searches = np.empty(1, SEARCH)
    for row in range(len(answers)):
        answer = answers[row]
        question = questions[row]
        estimate = estimates[row]
        answer.destination[0], answer.destination[1] = degrees_of(question, estimate.x, estimate.y)
        answer.radius_90_m = estimate.radius * math.exp(corrections[row, RADIUS]) * question.unit_m
        _set_times(answer, question, estimate, corrections[row])
        answer.trained_share = 0
        answer.remembered = question.own
        answer.others = question.others
        answer.memory_share = _total(mixture.weight[row, :VOTES])
        answer.basis = MEMORY if _total(mixture.weight[row, : 2 * VOTES]) > 0.5 else MOTION
        set_candidates(answer, question, mixture, row, estimate, searches[0])
        set_region(answer, question, mixture, row)
        set_spots(answer, question, mixture, row)
        _keep_mixture(answer, question, mixture, row)


@inner
def _set_times(answer: Any, question: Any, estimate: Any, corrections: Any) -> None:
    early = estimate.early + corrections[EARLY]
    eta = estimate.eta + corrections[ETA]
    late = estimate.late + corrections[LATE]
    answer.eta_s = _seconds(question, eta)
    answer.eta_80_s[0] = _seconds(question, min(early, eta))
    answer.eta_80_s[1] = _seconds(question, max(late, eta))
    answer.elapsed_s = question.elapsed
    answer.completion = question.elapsed / max(question.elapsed + answer.eta_s, 1e-3)


@inner
def _seconds(question: Any, time: float) -> float:
    """The seconds that a mixture's time stands for."""
    return float(max(math.exp(time) - SOON, 0.0) * question.unit_s)


@inner
def _keep_mixture(answer: Any, question: Any, mixture: Mixture, row: int) -> None:
    """Copies the mixture into the answer, for sites and for mixing with a trained model."""
    in_row_order = (mixture.weight, mixture.x, mixture.y, mixture.width, mixture.time, mixture.time_width)
    for number, values in enumerate(in_row_order):
        for part in range(values.shape[1]):
            answer.parts[number, part] = values[row, part]
    unit_m = question.unit_m
    answer.frame[FRAME_LAT] = question.lat / ANGLES_PER_DEGREE
    answer.frame[FRAME_LON] = question.lon / ANGLES_PER_DEGREE
    answer.frame[FRAME_NORTH] = METRES_PER_DEGREE / unit_m
    answer.frame[FRAME_EAST] = ANGLES_PER_DEGREE * question.east_m / unit_m
    answer.frame[FRAME_UNIT_M] = unit_m
    answer.frame[FRAME_UNIT_S] = question.unit_s


@inner
def _total(values: Any) -> f32:
    total = f32(0)
    for number in range(len(values)):
        total += values[number]
    return total
