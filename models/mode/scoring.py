"""How well a model names the mode: of segments whose ends are given, and live."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from boundfor.models.following import FixRequests
from boundfor.models.mode.follower import REFRESH_S, ModeFollower
from boundfor.models.mode.mpa_ndf import MpaNdf
from boundfor.models.mode.network import Network
from boundfor.models.mode.pasts import Pasts
from boundfor.models.mode.stretches import MODES, UNLABELLED, Stretches
from boundfor.models.mode.tokens import attributes_of, global_tokens
from boundfor.models.ragged import pieces
from boundfor.models.serving import Floats, Ints, Past, TripStart
from boundfor.tracks.fix import pack

FIXES_AT_ONCE = 50_000
TREES = 100
STATISTICS = 31  # of the global tokens' numbers. The rest are padding
NO_ANSWER = len(MODES)


@dataclass
class Tally:
    """The answers of one model at one cadence, over one or more folds."""

    confusions: list[Ints] = field(default_factory=list)  # for each fold [true, named or NO_ANSWER]
    switches: int = 0  # of the mode named, between labelled pings of a trip
    changes: int = 0  # of the true mode, likewise
    hours: float = 0

    def add(self, true: Ints, named: Ints) -> None:
        """Counts one fold's answers."""
        if not len(true):
            return
        counts = np.bincount(true * (NO_ANSWER + 1) + named, minlength=len(MODES) * (NO_ANSWER + 1))
        self.confusions.append(counts.reshape(len(MODES), -1))

    def summary(self) -> dict[str, Any]:
        """The scores of all folds together. Macro-F1 is over the modes that occur, as the truth or as an answer."""
        confusion = np.sum(self.confusions, axis=0)
        met = confusion.sum(1) + confusion.sum(0)[:NO_ANSWER]
        summary = {
            "count": int(confusion.sum()),
            "accuracy": confusion.trace() / confusion.sum(),
            "accuracy_by_fold": [fold.trace() / fold.sum() for fold in self.confusions],
            "macro_f1": (2 * confusion.diagonal()[met > 0] / met[met > 0]).mean(),
            "confusion": confusion[:, :NO_ANSWER].tolist(),
            "unanswered": int(confusion[:, NO_ANSWER].sum()),
        }
        if self.hours:
            summary["switches_an_hour"] = self.switches / self.hours
            summary["true_changes_an_hour"] = self.changes / self.hours
        return summary


def modes_of(segments: Stretches) -> Ints:
    return segments.mode[segments.first].astype(np.int64)


def classified(network: Network, segments: Stretches) -> Floats:
    """[segments, modes] the network's chances."""
    with torch.inference_mode():
        return _in_pieces(segments, lambda some, _: network.classify(some.sampled(network.step_s)))


def named_by_network(network: Network, segments: Stretches) -> Ints:
    return np.asarray(classified(network, segments).argmax(1))


def statistics_of(segments: Stretches) -> Floats:
    """The paper's 31 global statistics, of the samples that MPA-NDF sees."""

    def statistics(some: Stretches, _: slice) -> Floats:
        some = some.sampled(MpaNdf.step_s)
        return global_tokens(some, attributes_of(some, smoothed=False)).reshape(len(some), -1)[:, :STATISTICS]

    return _in_pieces(segments, statistics)


def forest_of(segments: Stretches) -> RandomForestClassifier:
    return RandomForestClassifier(TREES, random_state=0).fit(statistics_of(segments), modes_of(segments))


def said_live(follower: ModeFollower, trips: Stretches, pasts: Pasts | None) -> Floats:
    """[pings, modes] the follower's latest answer at each. It is not told where the mode changes."""
    return _in_pieces(trips, lambda some, rows: _followed(follower, some, pasts.pick(rows) if pasts else None))


def score_live(follower: ModeFollower, trips: Stretches, pasts: Pasts | None, tally: Tally) -> None:
    """Adds to the tally what the follower said at each labelled ping, and how often that changed."""
    said = said_live(follower, trips, pasts)
    named = np.where(said.any(1), said.argmax(1), NO_ANSWER)
    known = trips.mode != UNLABELLED
    true = trips.mode[known].astype(np.int64)
    named = named[known]
    tally.add(true, named)
    same_trip = np.diff(trips.row[known]) == 0
    tally.switches += int((same_trip & (np.diff(named) != 0) & (named[:-1] != NO_ANSWER)).sum())
    tally.changes += int((same_trip & (np.diff(true) != 0)).sum())
    tally.hours += np.diff(trips.ts_ms[known])[same_trip].sum() / 3_600_000


def _followed(follower: ModeFollower, trips: Stretches, pasts: Pasts | None) -> Floats:
    """`said_live` for one batch: the follower is asked at each ping at which a worker would ask."""
    due = trips.on_grid(REFRESH_S)
    fixes = pack(trips.ts_ms, trips.lat, trips.lon)
    requests = FixRequests()
    since = 0
    for at, row in zip(np.flatnonzero(due).tolist(), trips.row[due].tolist(), strict=True):
        if at == trips.first.item(row):
            start = TripStart("", trips.ts_ms.item(at), {}, Past(pasts[row]) if pasts else None)
            requests.starts[len(requests.slots)] = start
            since = at
        requests.slots.append(row)
        requests.fixes.append(b"".join(fixes[since : at + 1]))
        since = at + 1
    return np.asarray(follower.chances(requests)[due.cumsum() - 1])


def _in_pieces(stretches: Stretches, work: Callable[[Stretches, slice], Any]) -> NDArray[Any]:
    """Does the work on some of the stretches at a time, to bound memory. It is also told which rows those are."""
    return np.concatenate([work(stretches.pick(rows), rows) for rows in pieces(stretches.lengths, FIXES_AT_ONCE)])
