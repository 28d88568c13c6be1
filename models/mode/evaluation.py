"""Bundles and a random forest side by side, on users that none of them was fitted to."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.model_selection import GroupKFold

from boundfor.messages.errors import BoundforError
from boundfor.models.learner import Trial, trained_on
from boundfor.models.mode.architectures import network_of
from boundfor.models.mode.corpus import GAP_S, Corpus
from boundfor.models.mode.follower import ModeFollower
from boundfor.models.mode.network import Network
from boundfor.models.mode.pasts import Pasts
from boundfor.models.mode.scoring import TREES, Tally, forest_of, modes_of, named_by_network, score_live, statistics_of
from boundfor.models.mode.stretches import LEAST_FIXES, MODES, MOST_FIXES, Stretches
from boundfor.models.mode.train import fit_network
from boundfor.models.report import Cell, Section, Table, Verdict
from boundfor.models.serving import Mask

CADENCES = {"as recorded": 0, "10 s": 10, "20 s": 20, "30 s": 30}
FOLDS = 5
FOREST = "random forest"
PROTOCOLS = {
    "by_user": "Segments, by user",
    "random": "Segments, random 80/20",
    "unknown_places": "Segments, by user, in unknown places",
    "live": "Live pings, by user",
    "live_no_history": "Live pings, by user, with no remembered trips",
}
MEASURES = {"accuracy": "accuracy", "macro_f1": "macro-F1", "switches_an_hour": "changes of mode an hour"}
TERMS = {
    "Segment": "A stretch of a trip that was travelled by one mode.",
    "By user": "Scored on people whose trips the model did not learn from.",
    "Macro-F1": "A score from 0 to 1 in which each mode counts the same, however rare it is.",
    "(a to b)": "Under a figure on a wide screen: its lowest and highest among the groups of users.",
    "Random forest": "A baseline that judges by a segment's speeds and other statistics.",
}


@dataclass(frozen=True)
class Evaluation:
    notes: list[str]
    tallies: dict[tuple[str, str, str], Tally] = field(default_factory=lambda: defaultdict(Tally))
    title: ClassVar[str] = "Travel mode"

    @classmethod
    def of(cls, corpus: Corpus, history: Corpus | None, trial: Trial) -> Self:
        bundles = {bundle.name: bundle for bundle in trial.bundles}
        minutes = trial.minutes
        skip_seen = trial.skip_seen
        seen = {name: trained_on(bundle, corpus).found for name, bundle in bundles.items()}
        skipped = np.any(list(seen.values()), axis=0) & skip_seen
        corpus = corpus.pick(~skipped)
        refitted = [name for name in seen if seen[name].any() and not skip_seen]
        trips = corpus.trips
        folds = _folds(trips, refitted, all_seen=skipped.all())
        if history and corpus.seen_in(history.record()).any():
            raise BoundforError("--history shares users with the files to score, so it is no test: give other users")
        rng = np.random.default_rng(0)
        followed = rng.permutation(len(trips)) < trial.limit
        held_out = rng.permutation(len(trips)) < len(trips) / 5
        found = cls(_notes(trips, len(folds), int(followed[corpus.source].sum()), refitted, minutes))
        if skipped.any():
            found.notes.append(f"{skipped.sum():,} trips of users that a bundle was trained on were left out.")
        splits = [("by_user", f"fold {number} of {len(folds)}", fold) for number, fold in enumerate(folds, 1)]
        for protocol, label, tested in splits + [("random", "random 80/20", held_out)] * bool(refitted):
            known = corpus.pick(~tested)
            test = corpus.pick(tested)
            for name, bundle in bundles.items():
                network = fit_network(known, trial.refit(bundle), label)[0] if name in refitted else network_of(bundle)
                found.score_segments(protocol, name, network, test.trips)
                if protocol == "by_user":
                    found.score_live(name, network, test, followed[tested])
            found.score_forest(protocol, (history if history and not refitted else known).trips, test.trips)
        teachers = "--history" if history and not refitted else "the users outside each fold"
        found.notes.append(
            f"The {FOREST} has {TREES} trees on 31 statistics of a segment, thinned to 10 s or more. "
            f"One forest serves every cadence. It is taught by {teachers}, at 10, 20 and 30 s."
            if any(name == FOREST for _, name, _ in found.tallies)
            else f"The {FOREST} had nobody to learn from: give more users, or --history."
        )
        return found

    def score_segments(self, protocol: str, name: str, network: Network, test: Stretches) -> None:
        for cadence, cadence_s in CADENCES.items():
            if len(segments := test.segments(cadence_s)):
                self.tallies[protocol, name, cadence].add(modes_of(segments), named_by_network(network, segments))
                if protocol == "by_user" and network.knows_places:
                    named = named_by_network(network, replace(segments, lat=-segments.lat))
                    self.tallies["unknown_places", name, cadence].add(modes_of(segments), named)

    def score_live(self, name: str, network: Network, test: Corpus, followed: Mask) -> None:
        follower = ModeFollower(network, name)
        rows = np.flatnonzero(followed[test.source])
        for cadence, cadence_s in CADENCES.items() if len(rows) else ():
            served = test.served.spaced(cadence_s)
            trips = served.pick(rows)
            pasts = Pasts.of(served, test.timeout_s)[0].pick(rows)
            score_live(follower, trips, pasts, self.tallies["live", name, cadence])
            if network.recalls:
                score_live(follower, trips, None, self.tallies["live_no_history", name, cadence])

    def score_forest(self, protocol: str, known: Stretches, test: Stretches) -> None:
        if len(examples := known.mixed_segments()):
            forest = forest_of(examples)
            for cadence, cadence_s in CADENCES.items():
                if len(segments := test.segments(cadence_s)):
                    named = forest.predict(statistics_of(segments))
                    self.tallies[protocol, FOREST, cadence].add(modes_of(segments), named)

    def results(self) -> dict[str, dict[str, dict[str, dict[str, Any]]]]:
        """By protocol, model and cadence."""
        results: dict[str, dict[str, dict[str, Any]]] = {protocol: {} for protocol in PROTOCOLS}
        for (protocol, name, cadence), tally in self.tallies.items():
            if tally.confusions:
                results[protocol].setdefault(name, {})[cadence] = tally.summary()
        return {protocol: models for protocol, models in results.items() if models}

    def as_json(self) -> dict[str, Any]:
        return {"modes": MODES, "notes": self.notes, "results": self.results()}

    def tables(self) -> list[Table]:
        return self._measures() + self._confusions(["by_user"])

    def sections(self) -> list[Section]:
        return [self._verdict(), *self._measures(), *self._confusions(["by_user", "live"])]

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
            first = next(iter(models.values()))
            for measure, words in list(MEASURES.items())[: 3 if protocol.startswith("live") else 2]:
                rows = [_row(name, scores, measure) for name, scores in models.items()]
                rows += [_row("scored", first, "count")] * (measure == "accuracy")
                rows += [_row("in truth", first, "true_changes_an_hour")] * (measure == "switches_an_hour")
                tables.append(Table(f"{PROTOCOLS[protocol]}: {words}", ("", *CADENCES), rows))
        return tables

    def _confusions(self, protocols: list[str]) -> list[Table]:
        return [
            Table(
                f"{PROTOCOLS[protocol]}: confusion of {name}",
                ("True mode, and what it was called", *MODES),
                [
                    [Cell(f"{cadence}: {mode}"), *(Cell(f"{count:,}") for count in counts)]
                    for cadence, score in scores.items()
                    for mode, counts in zip(MODES, score["confusion"], strict=True)
                ],
            )
            for protocol in protocols
            for name, scores in self.results().get(protocol, {}).items()
        ]


def folds_by_user(trips: Stretches) -> list[Mask]:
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
    bound = f", for at most {minutes:g} minutes each time" if minutes else ""
    return [
        f"{len(trips):,} trips of {len(set(trips.user))} users, cleaned as by the worker and broken at gaps of "
        f"{GAP_S // 60} minutes, in {folds} folds by user. Scores pool the folds; ranges run from worst to best.",
        f"A segment is a run of one labelled mode in a trip, thinned to the cadence and cut every {MOST_FIXES} fixes; "
        f"pieces of under {LEAST_FIXES} are left out. In unknown places, it is mirrored in the equator.",
        f"Live is the follower's latest answer at each labelled ping of {followed:,} trips, cut as by the worker. "
        "It draws on the user's earlier trips in these files, without their labels. Silence counts as wrong.",
        *(
            f"{name} was trained on some of these users, so it is not scored itself: its recipe is fitted afresh for "
            f"each fold, and for a random 80/20 of the trips{bound}."
            for name in refitted
        ),
        *["No bundle was trained on these users, so each is scored as it is."] * (not refitted),
    ]


def _row(name: str, scores: dict[str, dict[str, Any]], measure: str) -> list[Cell]:
    cells = [Cell(name)]
    for score in (scores.get(cadence, {}) for cadence in CADENCES):
        folds = score.get(f"{measure}_by_fold", ())
        form = "," if measure == "count" else ".1f" if measure.endswith("hour") else ".3f"
        text = f"{score[measure]:{form}}" if measure in score else "-"
        cells.append(Cell(text, f"({min(folds):.3f} to {max(folds):.3f})" if len(folds) > 1 else ""))
    return cells
