"""Names the likeliest sites from either kind of model's forecast."""

import numpy as np
from numpy.typing import NDArray

from boundfor.models.memory.answers import ANSWER, Answers
from boundfor.models.memory.votes import VOTES
from boundfor.models.serving import Floats, Forecasts, Predictor
from boundfor.models.sites.chances import CALIBRATION, CHANCES, mixture_of, weigh
from boundfor.models.sites.discs import discs_of
from boundfor.tracks.geo.sites import Sites

Chances = NDArray[np.void]  # of CHANCES


class SiteFinder:
    """Holds nothing of any trip."""

    def __init__(self, sites: Sites) -> None:
        self.sites = sites
        self._discs = discs_of(sites)
        self.calibration = CALIBRATION
        # Has numba compile its loops, or load them, now and not on the first ping.
        self.of_memory(np.zeros(0, ANSWER))
        mixture_of(np.zeros((0, 4)), np.zeros((0, 1, 2)), np.zeros((0, 1)), np.zeros((0, 2)), np.zeros(0))

    def of_memory(self, answers: Answers) -> Chances:
        return self._weigh(answers["frame"][:, [0, 1, 4, 5]], answers["parts"][:, :5], VOTES)

    def of_trained(self, here: Floats, said: Forecasts, predictor: Predictor) -> Chances:
        """`here` is each vehicle's lat and lon. A site's time is the forecast's, scaled by how far away it is."""
        frames = np.column_stack([here, np.full(len(here), 1000.0), said.eta_s])
        columns = predictor.candidate_places[said.candidates], said.candidate_probabilities, said.destination
        parts = mixture_of(*(np.ascontiguousarray(each, float) for each in (frames, *columns, said.radius_90_m)))
        return self._weigh(frames, parts, said.candidates.shape[1])

    def _weigh(self, frames: Floats, mixtures: NDArray[np.float32], known: int) -> Chances:
        chances = np.empty(len(frames), CHANCES)
        frames = np.ascontiguousarray(frames)
        weigh(
            chances,
            self._discs,
            frames,
            np.ascontiguousarray(mixtures),
            known,
            self.calibration,
        )
        return chances
