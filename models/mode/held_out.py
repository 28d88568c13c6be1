"""The trips that training does not learn from, and how a network does on them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from boundfor.models.course import Course
from boundfor.models.mode.corpus import Corpus
from boundfor.models.mode.follower import ModeFollower
from boundfor.models.mode.network import Network
from boundfor.models.mode.pasts import Pasts
from boundfor.models.mode.scoring import classified, modes_of, said_live
from boundfor.models.mode.stretches import MODES, UNLABELLED, Stretches
from boundfor.models.serving import Floats, Ints, Mask
from boundfor.models.training_verdict import TrainingVerdict

SHARE = 0.1
LEAST_TRIPS = 20  # of fewer, none can be spared
CADENCE_S = 20
MOST_PINGS = 20_000  # that are scored
MOST_SEGMENTS = 1500
_PACES = np.linspace(0, 4, 21)  # log(1 + speed)


def held_out_of(trips: Stretches, seed: int) -> Mask:
    """About a tenth of the trips: those of whole users, if there are enough users."""
    rng = np.random.default_rng(seed)
    held = np.zeros(len(trips), np.bool_)
    if len(trips) < LEAST_TRIPS:
        return held
    room = SHARE * len(trips)
    most_of_one_user = max(room / 2, LEAST_TRIPS)
    for user in rng.permutation(np.unique(trips.user)):
        own = trips.user == user
        if own.sum() <= min(room - held.sum(), most_of_one_user):
            held |= own
    if held.sum() >= room / 2:
        return held
    return rng.permutation(len(trips)) < room


@dataclass(frozen=True)
class Exam:
    """What a network is tested on in training: trips that are followed live, with their pasts, or else segments."""

    stretches: Stretches
    pasts: Pasts | None

    @classmethod
    def live(cls, held: Corpus) -> Self | None:
        if not (held.served.mode != UNLABELLED).any():
            return None
        trips = held.served.spaced(CADENCE_S)
        rows = np.flatnonzero(np.bincount(trips.row, trips.mode != UNLABELLED))
        rows = _some(rows, max(1, len(rows) * MOST_PINGS // len(trips.mode)))
        if not len(rows):
            return None
        pasts, _ = Pasts.of(trips, held.timeout_s)
        return cls(trips.pick(rows), pasts.pick(rows))

    @classmethod
    def of_segments(cls, segments: Stretches) -> Self | None:
        if not len(segments):
            return None
        return cls(segments.pick(_some(np.arange(len(segments)), MOST_SEGMENTS)), pasts=None)

    def brier_score(self, network: Network) -> float:
        """The mean squared error of the chances. It follows the share of right answers, and wavers less."""
        chances, true = self._answers(network)
        return float(np.square(chances - np.eye(len(MODES))[true]).sum(1).mean())

    def verdict(self, network: Network, course: Course, known: Stretches) -> TrainingVerdict:
        """The network's share of right answers, beside that of a baseline which learns from the `known` trips."""
        if self.pasts:
            measure = "share of pings with the right live mode"
            scored = f"{len(self.stretches):,} trips"
        else:
            measure = "share with the right mode"
            scored = f"{len(self.stretches):,} segments"
        chances, true = self._answers(network)
        is_right = (chances.argmax(1) == true) & chances.any(1)
        baselines = {"speed alone": np.mean(self._named_by_speed(known) == true).item()}
        return TrainingVerdict.of(course, measure, "%", scored, np.mean(is_right).item(), **baselines)

    def _named_by_speed(self, known: Stretches) -> Ints:
        """For each question, the mode that is commonest in the `known` trips at its speed."""
        paces, modes = self._paces(known.spaced(CADENCE_S) if self.pasts else known.mixed_segments())
        tie_breaks = np.bincount(modes, minlength=len(MODES)) / (len(modes) + 1)
        counts = np.tile(tie_breaks, (len(_PACES) + 1, 1))
        np.add.at(counts, (paces, modes), 1)
        asked_paces, _ = self._paces(self.stretches)
        return np.asarray(counts.argmax(1)[asked_paces])

    def _answers(self, network: Network) -> tuple[Floats, Ints]:
        """The network's chances and the true mode: at each labelled ping, or for each segment."""
        stretches = self.stretches
        if not self.pasts:
            return classified(network, stretches), modes_of(stretches)
        labelled = stretches.mode != UNLABELLED
        said = said_live(ModeFollower(network, ""), stretches, self.pasts)
        return said[labelled], stretches.mode[labelled].astype(np.int64)

    def _paces(self, stretches: Stretches) -> tuple[Ints, Ints]:
        """A class of speed, and the mode: for the minute up to each labelled ping, or for each segment."""
        if self.pasts:
            at = np.flatnonzero(stretches.mode != UNLABELLED)
            move, seconds = stretches.moves(lag=60 // CADENCE_S)
            metres = abs(move[at])
            seconds = seconds[at]
        else:
            at = stretches.first
            move, seconds = stretches.moves()
            metres = np.add.reduceat(abs(move), at)
            seconds = np.add.reduceat(seconds, at)
        pace = np.log1p(metres / np.maximum(seconds, 1))
        return np.digitize(pace, _PACES), stretches.mode[at].astype(np.int64)


def _some(rows: Ints, most: int) -> Ints:
    """A random choice of them, the same each time."""
    return np.random.default_rng(0).permutation(rows)[:most]
