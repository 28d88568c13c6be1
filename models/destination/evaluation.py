"""How bundles and baselines did, side by side, on trips that none of them has seen."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from boundfor.models.bootstrap import Estimate, estimate
from boundfor.models.destination.corpus import Corpus
from boundfor.models.destination.inbound_scoring import InboundScore
from boundfor.models.destination.scoring import Outcome
from boundfor.models.serving import Ints

REMEMBERED = (0, 1, 3, 10, 30, 100)  # each group of trips begins at so many of its vehicle's own in memory

Scores = dict[str, list[Estimate | None]]  # by measure: one estimate a completion, then their mean


@dataclass(frozen=True)
class Evaluation:
    corpus: Corpus
    outcomes: list[Outcome]  # the bundles in the order given, then memory, then the baselines
    notes: list[str]
    inbound: list[InboundScore]
    remembered: Ints  # for each trip, its vehicle's own in memory at the first cut
    told: Scores  # of arrival times, when each trip is told its true end

    @cached_property
    def learning(self) -> dict[str, Ints]:
        """The trips in each group of `REMEMBERED` that has any, by its label."""
        group = np.searchsorted(REMEMBERED, self.remembered, side="right") - 1
        labels = [f"{low} to {stop - 1}" if stop - low > 1 else str(low) for low, stop in pairwise(REMEMBERED)]
        labels.append(f"{REMEMBERED[-1]} or more")
        return {labels[number]: np.flatnonzero(group == number) for number in np.unique(group)}

    def learning_of(self, outcome: Outcome) -> list[float]:
        """An outcome's mean error over p in each of those groups."""
        return [float(outcome.measures["mean_m"][:, trips].mean()) for trips in self.learning.values()]

    @cached_property
    def scores(self) -> list[Scores]:
        """Those of each outcome. `behind_m` is its error less the first outcome's."""
        first_error_m = self.outcomes[0].measures["mean_m"]
        all_scores = []
        for outcome in self.outcomes:
            measures = outcome.measures | {"behind_m": outcome.measures["mean_m"] - first_error_m}
            all_scores.append(
                {name: estimate(values, median=name == "median_m", overall=True) for name, values in measures.items()}
            )
        return all_scores
