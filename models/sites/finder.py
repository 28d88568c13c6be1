"""Names the likeliest sites from either kind of model's forecast."""

import numpy as np
from numpy.typing import NDArray

from boundfor.models.memory.answers import ANSWER, FRAME_LAT, FRAME_LON, FRAME_UNIT_M, FRAME_UNIT_S, Answers
from boundfor.models.memory.votes import VOTES
from boundfor.models.serving import Floats, Forecasts, Predictor
from boundfor.models.sites.chances import CALIBRATION, CHANCES, MIXTURE_ROWS, mixture_of, weigh
from boundfor.models.sites.discs import discs_of
from boundfor.tracks.geo.sites import Site, Sites

Chances = NDArray[np.void]  # of CHANCES

_TRAINED_UNIT_M = 1000.0  # of the mixture that is made of a trained model's answer


class SiteFinder:
    """Gives the chances of a set of sites. It holds nothing of any trip."""

    def __init__(self, sites: Sites) -> None:
        self.sites = sites
        self._discs = discs_of(sites)
        self.calibration = CALIBRATION
        # Has numba compile its loops, or load them, now and not on the first ping.
        self.of_memory(np.zeros(0, ANSWER))
        mixture_of(np.zeros((0, 4)), np.zeros((0, 1, 2)), np.zeros((0, 1)), np.zeros((0, 2)), np.zeros(0))

    def of_memory(self, answers: Answers) -> Chances:
        """The chances by memory's answers."""
        frames = answers["frame"][:, [FRAME_LAT, FRAME_LON, FRAME_UNIT_M, FRAME_UNIT_S]]
        return self._weigh(frames, answers["parts"][:, :MIXTURE_ROWS], known=VOTES)

    def of_trained(self, here: Floats, said: Forecasts, predictor: Predictor) -> Chances:
        """The chances by a trained model's forecasts, for vehicles whose lat and lon are `here`.

        A site's time is the forecast's, scaled by how far away the site is.
        """
        frames = np.column_stack([here, np.full(len(here), _TRAINED_UNIT_M), said.eta_s])
        places = predictor.candidate_places[said.candidates]
        arrays = (frames, places, said.candidate_probabilities, said.destination, said.radius_90_m)
        mixtures = mixture_of(*(np.ascontiguousarray(array, float) for array in arrays))
        return self._weigh(frames, mixtures, known=said.candidates.shape[1])

    def _weigh(self, frames: Floats, mixtures: NDArray[np.float32], known: int) -> Chances:
        chances = np.empty(len(frames), CHANCES)
        frames = np.ascontiguousarray(frames)
        weigh(chances, self._discs, frames, np.ascontiguousarray(mixtures), known, self.calibration)
        return chances


def warm_up() -> None:
    """Has numba compile the loops for sites before there are any, as when an image is built."""
    SiteFinder(Sites([Site("anywhere", 0, 0, 100)]))
