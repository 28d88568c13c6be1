"""Bundles and baselines side by side on moves that none of them has seen."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from boundfor.messages.errors import BoundforError
from boundfor.models.bootstrap import RESAMPLES, Estimate, estimate
from boundfor.models.learner import Trial, trained_on
from boundfor.models.next_cell.baselines import STRAIGHT_ON, baselines
from boundfor.models.next_cell.model import architecture, ranked_moves
from boundfor.models.next_cell.train import learn, marks_of, recognise
from boundfor.models.next_cell.visits import TRAIL, Visits
from boundfor.models.report import RANGES, Cell, Plots, Section, Table, Verdict, add_legend, comparison, new_axes
from boundfor.models.serving import Ints, Mask
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.geo.geohash import centres, wrapped
from boundfor.tracks.geo.projection import centre_of

HOME_KM = 100
BY_CHANCE = 0.01  # a bundle that knows fewer of the trips than this was trained on other data
MEASURES = {  # title and format
    "accuracy": ("Exact", ".1%"),
    "top3": ("In the top 3", ".1%"),
    "cell_distance": ("Mean distance, cells", ".3f"),
    "lead": ("Exact, minus the best Markov chain", "+.1%"),
}
GROUPS = {
    "all": "Every move",
    "home": f"Within {HOME_KM} km of the trips' middle",
    "windows": f"Within {HOME_KM} km, with {TRAIL} cells known, as in the LDRM-LSTM paper",
}
TERMS = {
    "Cell": "A box of the geohash grid, about 600 m by 900 m.",
    "Move": "A vehicle passing from one cell into another.",
    "Markov chain": "A baseline: the move that most often followed the same last cells.",
}

Scores = dict[str, Estimate | None]


@dataclass(frozen=True)
class Evaluation:
    visits: Visits
    rankings: list[tuple[str, Ints]]  # names and moves: the bundles in the order given, then the baselines
    archs: list[str]
    refitted: bool
    notes: list[str]
    title: ClassVar[str] = "Next-cell accuracy"

    @classmethod
    def of(cls, visits: Visits, history: Visits | None, trial: Trial) -> Self:
        bundles = trial.bundles
        limit = trial.limit
        minutes = trial.minutes
        scored, history, refitted, note = _hold_out(visits, history, trial)
        drawn = f", drawn from {scored.sum():,}" if scored.sum() > limit else ""
        scored[np.random.default_rng(0).permutation(np.flatnonzero(scored))[limit:]] = False
        visits = visits.subset(scored)
        notes = [
            f"{len(visits.followed):,} moves from one geohash-6 cell to another in {len(visits):,} trips{drawn}, each "
            "predicted at the first fix in the cell that it leaves. Distance is Manhattan distance from the first "
            f"candidate. Ranges are 95 % intervals from {RESAMPLES} bootstrap samples of trips.",
            note + (f" Each fit had at most {minutes:g} min." if minutes and refitted else ""),
        ]

        rankings = []
        simple = baselines(visits, history)
        for bundle in bundles:
            if history and refitted:
                model, _ = learn(history, trial.refit(bundle))
            else:
                model = architecture(bundle.manifest["arch"]).load(bundle)
            moves = ranked_moves(model, visits, visits.followed)
            if (silent := ~moves.any(axis=(1, 2))).any():
                moves[silent] = simple[STRAIGHT_ON][silent]
                notes.append(f"{bundle.name} lacks the cell of {silent.mean():.1%} of moves, scored as straight on.")
            rankings.append((bundle.name, moves))
        archs = [bundle.manifest["arch"] for bundle in bundles]
        return cls(visits, [*rankings, *simple.items()], archs, refitted, notes)

    @cached_property
    def distances(self) -> Ints:
        """[rankings, moves, 3] from each of the first three candidates to the cell that came next."""
        truth = self.visits.move(self.visits.followed)[:, None]
        return np.stack([np.abs(wrapped(moves[:, :3] - truth)).sum(axis=2) for _, moves in self.rankings])

    @cached_property
    def known(self) -> Ints:
        """At each move, how many cells the trip had visited."""
        return self.visits.followed - self.visits.first[self.visits.followed] + 1

    @cached_property
    def groups(self) -> dict[str, Mask]:
        lat, lon = centres(self.visits.cells[self.visits.followed]).T
        home = haversine_m(lat, lon, *centre_of(lat[self.known == 1], lon[self.known == 1])) <= 1000 * HOME_KM
        groups = {"all": self.known > 0, "home": home, "windows": home & (self.known >= TRAIL)}
        return {name: group for name, group in groups.items() if group.any()}

    @cached_property
    def scores(self) -> dict[str, list[Scores]]:
        """For each group of moves and each ranking."""
        return {name: self._scores(group) for name, group in self.groups.items()}

    def _scores(self, group: Mask) -> list[Scores]:
        distances = self.distances[:, group]
        trip = self.visits.trip[self.visits.followed[group]]
        hits = 1.0 * (distances[..., 0] == 0)
        best_chain = max(hits[len(self.archs) + 1 :], key=np.sum)
        values = np.stack([hits, (distances == 0).any(axis=2), distances[..., 0], hits - best_chain], axis=1)
        found = iter(estimate(values.reshape(-1, len(trip)), trip))
        return [{name: next(found) for name in MEASURES} for _ in self.rankings]

    def as_json(self) -> dict[str, Any]:
        results = [
            {"name": name, "arch": self.archs[row] if row < len(self.archs) else None}
            | {
                group: {measure: found and found._asdict() for measure, found in scores[row].items()}
                for group, scores in self.scores.items()
            }
            for row, (name, _) in enumerate(self.rankings)
        ]
        moves = {name: int(group.sum()) for name, group in self.groups.items()}
        facts = {"trips": len(self.visits), "moves": moves, "refitted": self.refitted}
        return {**facts, "notes": self.notes, "results": results}

    def tables(self) -> list[Table]:
        labels = [f"{name} ({arch})" for (name, _), arch in zip(self.rankings, self.archs, strict=False)]
        labels += [name for name, _ in self.rankings[len(labels) :]]
        return [
            Table(
                f"{GROUPS[group]}: {self.groups[group].sum():,} moves",
                ["", *(title for title, _ in MEASURES.values())],
                [
                    [Cell(label), *(Cell.of(row[measure], form) for measure, (_, form) in MEASURES.items())]
                    for label, row in zip(labels, scores, strict=True)
                ],
            )
            for group, scores in self.scores.items()
            if group != "home" or not self.groups[group].all()
        ]

    def sections(self) -> list[Section]:
        figure, axes = new_axes(8, 4)
        axes.set(xlabel="Cells of the trip so far", ylabel="Exact accuracy")
        known, place, moves = np.unique(np.minimum(self.known, 12), return_inverse=True, return_counts=True)
        for row, hits in enumerate(self.distances[..., 0] == 0):
            axes.plot(known, np.bincount(place, hits) / moves, "o-" if row < len(self.archs) else "--")
        add_legend(axes, [name for name, _ in self.rankings])
        plots = Plots("Accuracy as a trip goes on", [(figure, "The twelfth stands for all later ones.")])
        return [self._verdict(), *self.tables(), plots]

    def _verdict(self) -> Verdict:
        name = self.rankings[0][0]
        scores = self.scores["all"][0]
        sentences = [f"{name} is {comparison(scores['lead'])} the best Markov chain."]
        if (exact := scores["accuracy"]) and (near := scores["top3"]):
            sentences.append(f"Its first choice was right for {exact.value:.0%}, and its top 3 for {near.value:.0%}.")
        return Verdict(sentences, TERMS | RANGES)


def _hold_out(visits: Visits, history: Visits | None, trial: Trial) -> tuple[Mask, Visits | None, bool, str]:
    """The trips to score, those to learn from, whether the bundles' recipes must be fitted on them, and why."""
    seen = np.logical_or.reduce([trained_on(bundle, visits).found for bundle in trial.bundles])
    if refit := bool(seen.mean() >= BY_CHANCE and not trial.skip_seen):
        before, total = visits.seniority()
        history = visits.subset(5 * before < 4 * total)
        scored = ~recognise(visits, marks_of(history))  # which also leaves out a copy under another vehicle's name
        note = (
            f"A bundle was trained on {seen.sum():,} of these {len(visits):,} trips, so each recipe was fitted again "
            "on each vehicle's first 80 % of trips and scored on the rest. The Markov chains count the same 80 %."
        )
    else:
        scored = ~seen
        history = history and history.subset(~recognise(history, marks_of(visits)))
        source = f"a history of {len(history):,} trips" if history else "the other trips (--history gives them more)"
        left_out = f", without the {seen.sum():,} trips that they have on record" if seen.any() else ""
        note = f"The bundles are scored as they are{left_out}. The Markov chains count {source}."
    if not scored.any():
        hint = ", or 5 or more of one vehicle" if refit else ""
        raise BoundforError(f"these trips were trained on, so they are no test: give later trips{hint}")
    return scored, history, refit, note
