"""The trips that training does not learn from, and how a network does on them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from boundfor.models.course import Course
from boundfor.models.mode.corpus import Corpus
from boundfor.models.mode.follower import ModeFollower
from boundfor.models.mode.network import Network
from boundfor.models.mode.pasts import Pasts
from boundfor.models.mode.scoring import classified, said_live
from boundfor.models.mode.stretches import MODES, UNLABELLED, Stretches
from boundfor.models.serving import Floats, Ints, Mask
from boundfor.models.training_verdict import TrainingVerdict

SHARE = 0.1
LEAST_TRIPS = 20  # of fewer, none can be spared
CADENCE_S = 20
MOST_PINGS = 20_000
MOST_SEGMENTS = 1500  # that are scored
_PACES = np.linspace(0, 4, 21)  # log(1 + speed)


def held_out_of(trips: Stretches, seed: int) -> Mask:
    """About a tenth of the trips: those of whole users, if there are enough users."""
    rng = np.random.default_rng(seed)
    held = np.zeros(len(trips), np.bool_)
    room = SHARE * len(trips)
    if len(trips) < LEAST_TRIPS:
        return held
    for user in rng.permutation(np.unique(trips.user)):
        if (own := trips.user == user).sum() <= min(room - held.sum(), max(room / 2, LEAST_TRIPS)):
            held |= own
    return held if held.sum() >= room / 2 else rng.permutation(len(trips)) < room


@dataclass(frozen=True)
class Exam:
    """Either trips that are followed live, with their pasts, or segments."""

    stretches: Stretches
    pasts: Pasts | None

    @classmethod
    def live(cls, held: Corpus) -> Self | None:
        if not (held.served.mode != UNLABELLED).any():
            return None
        trips = held.served.spaced(CADENCE_S)
        rows = np.flatnonzero(np.bincount(trips.row, trips.mode != UNLABELLED))
        rows = _some(rows, max(1, len(rows) * MOST_PINGS // len(trips.mode)))
        return cls(trips.pick(rows), Pasts.of(trips, held.timeout_s)[0].pick(rows)) if len(rows) else None

    @classmethod
    def of_segments(cls, segments: Stretches) -> Self | None:
        return cls(segments.pick(_some(np.arange(len(segments)), MOST_SEGMENTS)), None) if len(segments) else None

    def brier_score(self, network: Network) -> float:
        """It follows the share of right answers, and wavers less."""
        chances, true = self._answers(network)
        return float(np.square(chances - np.eye(len(MODES))[true]).sum(1).mean())

    def verdict(self, network: Network, course: Course, known: Stretches) -> TrainingVerdict:
        """The baseline names the mode that is commonest in the `known` trips at that speed."""
        chances, true = self._answers(network)
        paces, modes = self._paces(known.spaced(CADENCE_S) if self.pasts else known.mixed_segments())
        counts = np.zeros((len(_PACES) + 1, len(MODES))) + np.bincount(modes, minlength=len(MODES)) / (len(modes) + 1)
        np.add.at(counts, (paces, modes), 1)
        by_speed = counts.argmax(1)[self._paces(self.stretches)[0]]
        return TrainingVerdict.of(
            course,
            "share of pings with the right live mode" if self.pasts else "share with the right mode",
            "%",
            f"{len(self.stretches):,} {'trips' if self.pasts else 'segments'}",
            np.mean((chances.argmax(1) == true) & chances.any(1)).item(),
            **{"speed alone": np.mean(by_speed == true).item()},
        )

    def _answers(self, network: Network) -> tuple[Floats, Ints]:
        stretches = self.stretches
        if not self.pasts:
            return classified(network, stretches), stretches.mode[stretches.first].astype(np.int64)
        known = stretches.mode != UNLABELLED
        return said_live(ModeFollower(network, ""), stretches, self.pasts)[known], stretches.mode[known].astype(
            np.int64
        )

    def _paces(self, stretches: Stretches) -> tuple[Ints, Ints]:
        """A class of speed, and the mode: for the minute up to each labelled ping, or for each segment."""
        move, seconds = stretches.moves(60 // CADENCE_S if self.pasts else 1)
        metres = abs(move)
        at = np.flatnonzero(stretches.mode != UNLABELLED)
        if self.pasts:
            metres = metres[at]
            seconds = seconds[at]
        else:
            metres, seconds, at = *(np.add.reduceat(x, stretches.first) for x in (metres, seconds)), stretches.first
        return np.digitize(np.log1p(metres / np.maximum(seconds, 1)), _PACES), stretches.mode[at].astype(np.int64)


def _some(rows: Ints, most: int) -> Ints:
    return np.random.default_rng(0).permutation(rows)[:most]
