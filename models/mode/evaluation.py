"""Bundles and a random forest side by side, on users that none of them was fitted to."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.model_selection import GroupKFold

from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import Bundle
from boundfor.models.learner import Trial, trained_on
from boundfor.models.mode.architectures import network_of
from boundfor.models.mode.corpus import GAP_S, Corpus
from boundfor.models.mode.follower import ModeFollower
from boundfor.models.mode.network import Network
from boundfor.models.mode.pasts import Pasts
from boundfor.models.mode.scoring import (
    STATISTICS,
    TREES,
    Tally,
    forest_of,
    modes_of,
    named_by_network,
    score_live,
    statistics_of,
)
from boundfor.models.mode.stretches import LEAST_FIXES, MODES, MOST_FIXES, Stretches
from boundfor.models.mode.train import fit_network
from boundfor.models.report import Cell, Folded, Section, Table, Verdict
from boundfor.models.serving import Mask

CADENCES = {"as recorded": 0, "10 s": 10, "20 s": 20, "30 s": 30}
FOLDS = 5
RANDOM_PARTS = 5  # the random split tests one part in so many
FOREST = "random forest"
PROTOCOLS = {
    "by_user": "Segments, by user",
    "random": "Segments, random 80/20",
    "unknown_places": "Segments, by user, in unknown places",
    "live": "Live pings, by user",
    "live_no_history": "Live pings, by user, with no remembered trips",
}
MEASURES = {"accuracy": "accuracy", "macro_f1": "macro-F1", "switches_an_hour": "changes of mode an hour"}
_LIVE_MEASURES = {"switches_an_hour"}
# The last row of a measure's table, which is the same for every model: its title, and its own measure.
_FOOTERS = {"accuracy": ("scored", "count"), "switches_an_hour": ("in truth", "true_changes_an_hour")}
_FORMATS = {
    "count": ",",
    "accuracy": ".3f",
    "macro_f1": ".3f",
    "switches_an_hour": ".1f",
    "true_changes_an_hour": ".1f",
}
TERMS = {
    "Segment": "A stretch of a trip that was travelled by one mode.",
    "By user": "Scored on people whose trips the model did not learn from.",
    "Macro-F1": "A score from 0 to 1 in which each mode counts the same, however rare it is.",
    "(a to b)": "Under a figure: its lowest and highest among the groups of users.",
    "Random forest": "A baseline that judges by a segment's speeds and other statistics.",
}

Scores = dict[str, dict[str, Any]]  # of one model, by cadence and measure


class _Split(NamedTuple):
    protocol: str
    label: str  # of its fits, while they run
    tested: Mask  # the trips to score. The others may be learned from


@dataclass(frozen=True)
class Evaluation:
    """The tallies by protocol, model and cadence, and notes on how they came about."""

    notes: list[str]
    tallies: dict[tuple[str, str, str], Tally] = field(default_factory=lambda: defaultdict(Tally))
    title: ClassVar[str] = "Travel mode"

    @classmethod
    def of(cls, corpus: Corpus, history: Corpus | None, trial: Trial) -> Self:
        """Scores each bundle as it is, or fits its recipe afresh for each split if it knows any of these users."""
        bundles = {bundle.name: bundle for bundle in trial.bundles}
        skipped, refitted = _already_seen(corpus, bundles, skip_seen=trial.skip_seen)
        corpus = corpus.pick(~skipped)
        trips = corpus.trips
        folds = _folds(trips, refitted, all_seen=bool(skipped.all()))
        if history and corpus.seen_in(history.record()).any():
            raise BoundforError("--history shares users with the files to score, so it is no test: give other users")

        rng = np.random.default_rng(0)
        followed = rng.permutation(len(trips)) < trial.limit
        splits = [_Split("by_user", f"fold {number} of {len(folds)}", fold) for number, fold in enumerate(folds, 1)]
        if refitted:
            splits.append(_Split("random", "random 80/20", rng.permutation(len(trips)) < len(trips) / RANDOM_PARTS))
            history = None  # the forest learns from the same trips as the bundles' recipes

        found = cls(_notes(trips, len(folds), int(followed[corpus.source].sum()), refitted, trial.minutes))
        if skipped.any():
            found.notes.append(f"{skipped.sum():,} trips of users that a bundle was trained on were left out.")
        for protocol, label, tested in splits:
            known = corpus.pick(~tested)
            test = corpus.pick(tested)
            for name, bundle in bundles.items():
                if name in refitted:
                    network, _ = fit_network(known, trial.refit(bundle), label)
                else:
                    network = network_of(bundle)
                found.score_segments(protocol, name, network, test.trips)
                if protocol == "by_user":
                    found.score_live(name, network, test, followed[tested])
            found.score_forest(protocol, (history or known).trips, test.trips)
        found.notes.append(found._forest_note(history))
        return found

    def _forest_note(self, history: Corpus | None) -> str:
        if not any(name == FOREST for _, name, _ in self.tallies):
            return f"The {FOREST} had nobody to learn from: give more users, or --history."
        teachers = "--history" if history else "the users outside each fold"
        return (
            f"The {FOREST} has {TREES} trees on {STATISTICS} statistics of a segment, thinned to 10 s or more. "
            f"One forest serves every cadence. It is taught by {teachers}, at 10, 20 and 30 s."
        )

    def score_segments(self, protocol: str, name: str, network: Network, test: Stretches) -> None:
        for cadence, segments in _segments_by_cadence(test):
            true = modes_of(segments)
            self.tallies[protocol, name, cadence].add(true, named_by_network(network, segments))
            if protocol == "by_user" and network.knows_places:
                mirrored = replace(segments, lat=-segments.lat)
                self.tallies["unknown_places", name, cadence].add(true, named_by_network(network, mirrored))

    def score_live(self, name: str, network: Network, test: Corpus, followed: Mask) -> None:
        rows = np.flatnonzero(followed[test.source])
        if not len(rows):
            return
        follower = ModeFollower(network, name)
        for cadence, cadence_s in CADENCES.items():
            served = test.served.spaced(cadence_s)
            pasts, _ = Pasts.of(served, test.timeout_s)
            trips = served.pick(rows)
            score_live(follower, trips, pasts.pick(rows), self.tallies["live", name, cadence])
            if network.recalls:
                score_live(follower, trips, None, self.tallies["live_no_history", name, cadence])

    def score_forest(self, protocol: str, known: Stretches, test: Stretches) -> None:
        examples = known.mixed_segments()
        if not len(examples):
            return
        forest = forest_of(examples)
        for cadence, segments in _segments_by_cadence(test):
            self.tallies[protocol, FOREST, cadence].add(modes_of(segments), forest.predict(statistics_of(segments)))

    def results(self) -> dict[str, dict[str, Scores]]:
        """Each tally's summary, by protocol, model and cadence."""
        results: dict[str, dict[str, Scores]] = {protocol: {} for protocol in PROTOCOLS}
        for (protocol, name, cadence), tally in self.tallies.items():
            if tally.confusions:
                results[protocol].setdefault(name, {})[cadence] = tally.summary()
        return {protocol: models for protocol, models in results.items() if models}

    def as_json(self) -> dict[str, Any]:
        return {"modes": MODES, "notes": self.notes, "results": self.results()}

    def tables(self) -> list[Table]:
        return self._measures() + self._confusions(["by_user"])

    def sections(self) -> list[Section]:
        measures = self._measures()
        return [
            self._verdict(),
            *measures[:1],
            Folded("The other measures", measures[1:]),
            Folded("Which modes are taken for which", self._confusions(["by_user", "live"])),
        ]

    def _verdict(self) -> Verdict:
        sentences = [
            f"{name} named the mode of {scores['as recorded']['accuracy']:.0%} of new users' segments."
            for name, scores in self.results().get("by_user", {}).items()
            if "as recorded" in scores
        ]
        return Verdict(sentences or ["No segment was long enough to score."], TERMS)

    def _measures(self) -> list[Table]:
        tables = []
        for protocol, models in self.results().items():
            for measure, words in MEASURES.items():
                if protocol.startswith("live") or measure not in _LIVE_MEASURES:
                    tables.append(Table(f"{PROTOCOLS[protocol]}: {words}", ("", *CADENCES), _rows(models, measure)))
        return tables

    def _confusions(self, protocols: list[str]) -> list[Table]:
        results = self.results()
        headings = ("True mode, and what it was called", *MODES)
        tables = []
        for protocol in protocols:
            for name, scores in results.get(protocol, {}).items():
                tables.append(Table(f"{PROTOCOLS[protocol]}: confusion of {name}", headings, _confusion_rows(scores)))
        return tables


def _already_seen(corpus: Corpus, bundles: dict[str, Bundle], *, skip_seen: bool) -> tuple[Mask, list[str]]:
    """The trips to leave out and the bundles to fit afresh: one or the other, where a bundle knows a user."""
    seen = {name: trained_on(bundle, corpus).found for name, bundle in bundles.items()}
    if skip_seen:
        return np.logical_or.reduce(list(seen.values())), []
    return np.zeros(len(corpus.trips), np.bool_), [name for name, found in seen.items() if found.any()]


def _segments_by_cadence(trips: Stretches) -> Iterator[tuple[str, Stretches]]:
    """The segments at each cadence that has any."""
    for cadence, cadence_s in CADENCES.items():
        segments = trips.segments(cadence_s)
        if len(segments):
            yield cadence, segments


def folds_by_user(trips: Stretches) -> list[Mask]:
    """The trips of each fold. All of a user's are in the same one."""
    splits = GroupKFold(min(FOLDS, len(set(trips.user)))).split(trips.user, groups=trips.user)
    return [np.isin(np.arange(len(trips)), tested) for _, tested in splits]


def _folds(trips: Stretches, refitted: list[str], *, all_seen: bool) -> list[Mask]:
    if all_seen:
        raise BoundforError("every one of these users was trained on: give others, or leave out --skip-seen")
    if not len(trips.segments(0)):
        raise BoundforError(f"nothing can be scored: no stretch of one mode has {LEAST_FIXES} fixes")
    if len(set(trips.user)) > 1:
        return folds_by_user(trips)
    if refitted:
        raise BoundforError(f"{refitted[0]} was trained on this user, and folds by user need two or more: give others")
    return [np.ones(len(trips), np.bool_)]


def _notes(trips: Stretches, folds: int, followed: int, refitted: list[str], minutes: float | None) -> list[str]:
    notes = [
        f"{len(trips):,} trips of {len(set(trips.user))} users, cleaned as by the worker and broken at gaps of "
        f"{GAP_S // 60} minutes, in {folds} folds by user. Scores pool the folds; ranges run from worst to best.",
        f"A segment is a run of one labelled mode in a trip, thinned to the cadence and cut every {MOST_FIXES} fixes; "
        f"pieces of under {LEAST_FIXES} are left out. In unknown places, it is mirrored in the equator.",
        f"Live is the follower's latest answer at each labelled ping of {followed:,} trips, cut as by the worker. "
        "It draws on the user's earlier trips in these files, without their labels. Silence counts as wrong.",
    ]
    bound = f", for at most {minutes:g} minutes each time" if minutes else ""
    for name in refitted:
        notes.append(
            f"{name} was trained on some of these users, so it is not scored itself: its recipe is fitted afresh for "
            f"each fold, and for a random 80/20 of the trips{bound}."
        )
    if not refitted:
        notes.append("No bundle was trained on these users, so each is scored as it is.")
    return notes


def _rows(models: dict[str, Scores], measure: str) -> list[list[Cell]]:
    rows = [_row(name, scores, measure) for name, scores in models.items()]
    if measure in _FOOTERS:
        title, shared_measure = _FOOTERS[measure]
        rows.append(_row(title, next(iter(models.values())), shared_measure))
    return rows


def _row(name: str, scores: Scores, measure: str) -> list[Cell]:
    cells = [Cell(name)]
    for cadence in CADENCES:
        score = scores.get(cadence, {})
        text = format(score[measure], _FORMATS[measure]) if measure in score else "-"
        folds = score.get(f"{measure}_by_fold", ())
        spread = f"({min(folds):.3f} to {max(folds):.3f})" if len(folds) > 1 else ""
        cells.append(Cell(text, spread))
    return cells


def _confusion_rows(scores: Scores) -> list[list[Cell]]:
    rows = []
    for cadence, score in scores.items():
        for mode, counts in zip(MODES, score["confusion"], strict=True):
            rows.append([Cell(f"{cadence}: {mode}"), *(Cell(f"{count:,}") for count in counts)])
    return rows
