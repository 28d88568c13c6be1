"""What a prediction says: a forecast's own point and times, with the candidates and the region of its mixture."""

import numpy as np
from numpy.typing import NDArray

from boundfor.models.forecast.atlas import NO_ATLAS, Atlas
from boundfor.models.forecast.candidates import TOP, find_candidates
from boundfor.models.forecast.forecast import Forecast
from boundfor.models.forecast.regions import find_regions

ANSWER = np.dtype(
    [
        ("destination", "f8", 2),  # lat, lon
        ("radius_90_m", "f8"),
        ("completion", "f8"),
        ("eta_s", "f8"),
        ("eta_80_s", "f8", 2),
        ("basis", "i8"),
        ("trained_share", "f8"),
        ("remembered", "i8"),
        ("others", "i8"),
        ("region", "i8"),
        ("region_bounds", "f8", 4),  # west, south, east, north
        ("region_probability", "f8"),
        ("candidates", "i8", TOP),  # best first; -1 where there is none
        ("candidate_places", "f8", (TOP, 2)),
        ("candidate_probabilities", "f8", TOP),
    ]
)
Answers = NDArray[np.void]  # of ANSWER

_COPIED = [name for name in ANSWER.names or () if name in Forecast._fields]


def answers_of(forecast: Forecast, atlas: Atlas = NO_ATLAS) -> Answers:
    """An answer for each row. The atlas is that of the trained model, if one had a say."""
    answers = np.zeros(forecast.rows, ANSWER)
    for name in _COPIED:
        answers[name] = getattr(forecast, name)
    if not len(atlas.places) and forecast.trained_share.any():  # compiled code checks no bounds
        raise ValueError("a trained model's forecast is read with its atlas")
    find_candidates(answers, forecast, atlas)
    find_regions(answers, forecast, atlas)
    return answers
