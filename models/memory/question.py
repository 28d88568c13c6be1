"""The record that describes a trip so far to the network, and the scratch space in which it is worked out."""

import numpy as np

from boundfor.models.memory.features import TRIP_NAMES, VOTE_NAMES
from boundfor.models.memory.labels import LABELLING
from boundfor.models.memory.paths import PATHS
from boundfor.models.memory.sketch import SKETCH
from boundfor.models.memory.votes import BALLOT, VOTES

X, Y = range(2)  # east and north of the vehicle
EVENLY, BY_SCORE = range(2)  # the rows of `pools`
DIRECT, TAKEN, USUAL = range(3)  # the rows of `times`: at a typical pace, as that trip took, and as all did
# The rows of `headings`: three of the vehicle's, and then those to where its own trips, and others', ended.
SINCE_ORIGIN, OF_LATE, NOW, TO_OWN_PLACES, TO_OTHERS_PLACES = range(5)

QUESTION = np.dtype(
    [
        ("lat", "f8"),  # these three as in a sketch
        ("lon", "f8"),
        ("east_m", "f8"),
        ("unit_m", "f8"),  # the length and duration of a typical remembered trip
        ("unit_s", "f8"),
        ("elapsed", "f8"),  # seconds
        ("done", "f4"),  # the same, in `unit_s`
        ("own", "i4"),  # trips that could vote
        ("others", "i4"),
        ("trip", "f4", len(TRIP_NAMES)),
        ("votes", "f4", (VOTES, len(VOTE_NAMES))),
        ("pools", "f4", (2, VOTES)),  # two weightings of the votes. 0 where there is no vote
        ("ends", "f4", (2, VOTES)),  # the places voted for
        ("times", "f4", (3, VOTES)),  # logarithms of the time left
        ("headings", "f4", (5, 2)),
    ],
    align=True,
)

# Where each vote's path came nearest to an earlier position of the vehicle, as in `paths.nearest`.
_PASSING = np.dtype([("off", "f4", VOTES), ("along", "f4", VOTES)])
# The mean, by score, of the places that some trips could vote for.
_MEAN_PLACE = np.dtype(
    [
        ("x", "f8"),
        ("y", "f8"),
        ("away", "f8"),  # its distance from the vehicle
        ("mean_away", "f8"),  # the mean of the places' distances
        ("scatter", "f8"),  # by how much that is greater
    ]
)
SCRATCH = np.dtype(
    [
        ("sketch", SKETCH),
        ("paths", PATHS),  # of every trip that could vote
        ("picked", PATHS),  # of those that do
        ("labelling", LABELLING),
        ("ballot", BALLOT),
        ("lately", _PASSING),
        ("halfway", _PASSING),
        ("at_origin", _PASSING),
        ("own_mean", _MEAN_PLACE),
        ("others_mean", _MEAN_PLACE),
    ],
    align=True,
)
