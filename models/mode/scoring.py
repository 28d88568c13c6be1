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
from boundfor.models.mode.network import Network
from boundfor.models.mode.stretches import MODES, UNLABELLED, Stretches
from boundfor.models.mode.tokens import attributes_of, global_tokens
from boundfor.models.ragged import pieces
from boundfor.models.serving import Floats, Ints, TripStart
from boundfor.tracks.fix import pack

FIXES_AT_ONCE = 50_000
TREES = 100
NO_ANSWER = len(MODES)


@dataclass
class Tally:
    """Of one model at one cadence, over one or more folds."""

    confusions: list[Ints] = field(default_factory=list)  # for each fold [true, named or NO_ANSWER]
    switches: int = 0  # of the mode named, between labelled pings of a trip
    changes: int = 0  # of the true mode, likewise
    hours: float = 0

    def add(self, true: Ints, named: Ints) -> None:
        counts = np.bincount(true * (NO_ANSWER + 1) + named, minlength=len(MODES) * (NO_ANSWER + 1))
        self.confusions += [counts.reshape(len(MODES), -1)] if len(true) else []

    def summary(self) -> dict[str, Any]:
        """Macro-F1 is over the modes that occur, as the truth or as an answer."""
        confusion = np.sum(self.confusions, axis=0)
        met = confusion.sum(1) + confusion.sum(0)[:NO_ANSWER]
        live = {"switches_an_hour": self.switches, "true_changes_an_hour": self.changes} if self.hours else {}
        return {
            "count": int(confusion.sum()),
            "accuracy": confusion.trace() / confusion.sum(),
            "accuracy_by_fold": [fold.trace() / fold.sum() for fold in self.confusions],
            "macro_f1": (2 * confusion.diagonal()[met > 0] / met[met > 0]).mean(),
            "confusion": confusion[:, :NO_ANSWER].tolist(),
            "unanswered": int(confusion[:, NO_ANSWER].sum()),
        } | {name: count / self.hours for name, count in live.items()}


def modes_of(segments: Stretches) -> Ints:
    return segments.mode[segments.first].astype(np.int64)


def named_by_network(network: Network, segments: Stretches) -> Ints:
    with torch.inference_mode():
        return _in_pieces(segments, lambda some: network.classify(some.sampled(network.step_s)).argmax(1))


def named_by_forest(known: Stretches, segments: Stretches) -> Ints:
    """A random forest on the paper's global statistics, unsmoothed."""

    def statistics(some: Stretches) -> Floats:
        return global_tokens(some, attributes_of(some, smoothed=False)).reshape(len(some), -1)[:, :31]

    forest = RandomForestClassifier(TREES, random_state=0).fit(_in_pieces(known, statistics), modes_of(known))
    return np.asarray(forest.predict(_in_pieces(segments, statistics)))


def score_live(follower: ModeFollower, trips: Stretches, tally: Tally) -> None:
    """At each labelled ping, the follower's latest answer. It is not told where the mode changes."""
    named = _in_pieces(trips, lambda some: _followed(follower, some))
    known = trips.mode != UNLABELLED
    true, named = trips.mode[known].astype(np.int64), named[known]
    tally.add(true, named)
    onward = np.diff(trips.row[known]) == 0
    tally.switches += int((onward & (np.diff(named) != 0) & (named[:-1] != NO_ANSWER)).sum())
    tally.changes += int((onward & (np.diff(true) != 0)).sum())
    tally.hours += np.diff(trips.ts_ms[known])[onward].sum() / 3_600_000


def _followed(follower: ModeFollower, trips: Stretches) -> Ints:
    due, fixes = trips.on_grid(REFRESH_S), pack(trips.ts_ms, trips.lat, trips.lon)
    requests, since = FixRequests(), 0
    for at, row, place in zip(
        *(x.tolist() for x in (np.flatnonzero(due), trips.row[due], trips.place[due])), strict=True
    ):
        if not place:
            requests.starts[len(requests.slots)], since = TripStart("", trips.ts_ms.item(at), {}), at
        requests.slots.append(row)
        requests.fixes.append(b"".join(fixes[since : at + 1]))
        since = at + 1
    named = [MODES.index(answer["mode"]) if answer["mode"] else NO_ANSWER for answer in follower.answer(requests)]
    return np.asarray(np.take(named, due.cumsum() - 1))


def _in_pieces(stretches: Stretches, work: Callable[[Stretches], Any]) -> NDArray[Any]:
    return np.concatenate([work(stretches.pick(rows)) for rows in pieces(stretches.lengths, FIXES_AT_ONCE)])
