"""Which trips a network may learn from.

A network answers every vehicle alike, so it must not know a place that is one vehicle's own, such as a driver's home.
It is not enough to keep such places out of the candidates, as a network can learn a point without one.
"""

import numpy as np

from boundfor.models.destination.corpus import Corpus
from boundfor.models.memory.ends import PLACE_M
from boundfor.models.memory.index import cell_number
from boundfor.models.memory.record import ANGLES_PER_DEGREE
from boundfor.models.serving import Mask

LEAST_VEHICLES = 2


def ends_at_shared_place(corpus: Corpus) -> Mask:
    """For each trip, whether another vehicle has ended in the same cell. The cells are those by which memory shares."""
    ends = corpus.degrees(corpus.last) * ANGLES_PER_DEGREE
    _, cell = np.unique([cell_number(lat, lon, PLACE_M) for lat, lon in ends.tolist()], return_inverse=True)
    _, vehicle = np.unique([start.vehicle_id for start in corpus.starts], return_inverse=True)
    visited_cells, _ = np.unique([cell, vehicle], axis=1)
    return np.bincount(visited_cells)[cell] >= LEAST_VEHICLES
