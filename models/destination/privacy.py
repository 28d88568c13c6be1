"""Which trips a network may learn from.

A network answers every vehicle alike, so it must not know a place that is one vehicle's own, such as a driver's home.
It is not enough to keep such places out of the candidates, as a network can learn a point without one.
"""

import numpy as np

from boundfor.models.destination.corpus import Corpus
from boundfor.models.serving import Mask
from boundfor.tracks.geo.distances import METRES_PER_DEGREE

PLACE_M = 280  # the side of a cell
LEAST_VEHICLES = 2


def ends_at_shared_place(corpus: Corpus) -> Mask:
    """For each trip, whether another vehicle has ended in the same cell."""
    lat, lon = corpus.degrees(corpus.last).T
    side = PLACE_M / METRES_PER_DEGREE
    row = np.floor(lat / side)
    column = np.floor(lon * np.cos(np.radians(row * side)) / side)
    _, cell = np.unique(np.column_stack([row, column]), axis=0, return_inverse=True)
    _, vehicle = np.unique([start.vehicle_id for start in corpus.starts], return_inverse=True)
    visited_cells, _ = np.unique([cell, vehicle], axis=1)
    return np.bincount(visited_cells)[cell] >= LEAST_VEHICLES
