"""Bundles and baselines side by side on moves that none of them has seen."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from boundfor.messages.errors import BoundforError
from boundfor.models.bootstrap import RESAMPLES, Estimate, estimate
from boundfor.models.learner import Trial, trained_on
from boundfor.models.next_cell.baselines import STRAIGHT_ON, baselines
from boundfor.models.next_cell.model import architecture, ranked_moves
from boundfor.models.next_cell.train import learn, marks_of, recognise
from boundfor.models.next_cell.visits import TRAIL, Visits
from boundfor.models.report import (
    RANGES,
    Cell,
    Folded,
    Plots,
    Section,
    Table,
    Verdict,
    add_legend,
    comparison,
    new_axes,
)
from boundfor.models.serving import Ints, Mask
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.geo.geohash import centres, wrapped
from boundfor.tracks.geo.projection import centre_of

HOME_KM = 100
BY_CHANCE = 0.01  # a bundle that knows fewer of the trips than this was trained on other data
LAST_PLOTTED = 12  # cells of a trip so far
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

Scores = dict[str, Estimate | None]  # by measure


class _Split(NamedTuple):
    scored: Mask  # the trips to score
    history: Visits | None  # the trips to learn from
    refitted: bool  # whether the bundles' recipes must be fitted on those
    note: str  # why


@dataclass(frozen=True)
class Evaluation:
    """How each bundle and baseline ranked the moves of some trips."""

    visits: Visits
    rankings: list[tuple[str, Ints]]  # names and moves: the bundles in the order given, then the baselines
    archs: list[str]
    refitted: bool
    notes: list[str]
    title: ClassVar[str] = "Next-cell accuracy"

    @classmethod
    def of(cls, visits: Visits, history: Visits | None, trial: Trial) -> Self:
        scored, history, refitted, note = _hold_out(visits, history, trial)
        if refitted and trial.minutes:
            note += f" Each fit had at most {trial.minutes:g} min."
        drawn = f", drawn from {scored.sum():,}" if scored.sum() > trial.limit else ""
        shuffled = np.random.default_rng(0).permutation(np.flatnonzero(scored))
        scored[shuffled[trial.limit :]] = False
        visits = visits.subset(scored)
        notes = [
            f"{len(visits.followed):,} moves from one geohash-6 cell to another in {len(visits):,} trips{drawn}, each "
            "predicted at the first fix in the cell that it leaves. Distance is Manhattan distance from the first "
            f"candidate. Ranges are 95 % intervals from {RESAMPLES} bootstrap samples of trips.",
            note,
        ]

        rankings = []
        simple = baselines(visits, history)
        for bundle in trial.bundles:
            if history and refitted:
                model, _ = learn(history, trial.refit(bundle))
            else:
                model = architecture(bundle.manifest["arch"]).load(bundle)
            moves = ranked_moves(model, visits, visits.followed)
            silent = ~moves.any(axis=(1, 2))
            if silent.any():
                moves[silent] = simple[STRAIGHT_ON][silent]
                notes.append(f"{bundle.name} lacks the cell of {silent.mean():.1%} of moves, scored as straight on.")
            rankings.append((bundle.name, moves))
        archs = [bundle.manifest["arch"] for bundle in trial.bundles]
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
        """The moves in each of GROUPS that has any."""
        lat, lon = centres(self.visits.cells[self.visits.followed]).T
        is_start = self.known == 1
        middle = centre_of(lat[is_start], lon[is_start])
        home = haversine_m(lat, lon, *middle) <= 1000 * HOME_KM
        groups = {"all": self.known > 0, "home": home, "windows": home & (self.known >= TRAIL)}
        return {name: group for name, group in groups.items() if group.any()}

    @cached_property
    def scores(self) -> dict[str, list[Scores]]:
        """For each group of moves, each ranking's scores."""
        return {name: self._scores(group) for name, group in self.groups.items()}

    def _scores(self, group: Mask) -> list[Scores]:
        distances = self.distances[:, group]
        trip = self.visits.trip[self.visits.followed[group]]
        first_distance = distances[..., 0]
        hits = (first_distance == 0).astype(float)
        first_chain = len(self.archs) + 1  # after the bundles, and straight on
        best_chain = max(hits[first_chain:], key=np.sum)
        in_top3 = (distances == 0).any(axis=2)
        values = np.stack([hits, in_top3, first_distance, hits - best_chain], axis=1)  # [rankings, MEASURES, moves]
        estimates = iter(estimate(values.reshape(-1, len(trip)), trip))
        return [{measure: next(estimates) for measure in MEASURES} for _ in self.rankings]

    def _arch(self, row: int) -> str | None:
        """The architecture of a ranking, or None for a baseline."""
        return self.archs[row] if row < len(self.archs) else None

    def as_json(self) -> dict[str, Any]:
        results = []
        for row, (name, _) in enumerate(self.rankings):
            result: dict[str, Any] = {"name": name, "arch": self._arch(row)}
            for group, scores in self.scores.items():
                result[group] = {measure: score._asdict() if score else None for measure, score in scores[row].items()}
            results.append(result)
        return {
            "trips": len(self.visits),
            "moves": {name: int(group.sum()) for name, group in self.groups.items()},
            "refitted": self.refitted,
            "notes": self.notes,
            "results": results,
        }

    def tables(self) -> list[Table]:
        tables = []
        for name, group in self.groups.items():
            repeats_all = name == "home" and group.all()
            if not repeats_all:
                headings = ["", *(title for title, _ in MEASURES.values())]
                rows = [self._row(row, scores) for row, scores in enumerate(self.scores[name])]
                tables.append(Table(f"{GROUPS[name]}: {group.sum():,} moves", headings, rows))
        return tables

    def _row(self, row: int, scores: Scores) -> list[Cell]:
        name, _ = self.rankings[row]
        arch = self._arch(row)
        label = f"{name} ({arch})" if arch else name
        return [Cell(label), *(Cell.of(scores[measure], form) for measure, (_, form) in MEASURES.items())]

    def sections(self) -> list[Section]:
        figure, axes = new_axes(8, 4)
        axes.set(xlabel="Cells of the trip so far", ylabel="Exact accuracy")
        known, place, moves = np.unique(np.minimum(self.known, LAST_PLOTTED), return_inverse=True, return_counts=True)
        for row, hits in enumerate(self.distances[..., 0] == 0):
            axes.plot(known, np.bincount(place, hits) / moves, "o-" if self._arch(row) else "--")
        add_legend(axes, [name for name, _ in self.rankings])
        plots = Plots("Accuracy as a trip goes on", [(figure, "The twelfth stands for all later ones.")])
        first, *others = self.tables()
        return [self._verdict(), first, Folded("In more detail", [*others, plots])]

    def _verdict(self) -> Verdict:
        name, _ = self.rankings[0]
        scores = self.scores["all"][0]
        sentences = [f"{name} is {comparison(scores['lead'])} the best Markov chain."]
        exact = scores["accuracy"]
        near = scores["top3"]
        if exact and near:
            sentences.append(f"Its first choice was right for {exact.value:.0%}, and its top 3 for {near.value:.0%}.")
        return Verdict(sentences, TERMS | RANGES)


def _hold_out(visits: Visits, history: Visits | None, trial: Trial) -> _Split:
    """Chooses the trips so that nothing is scored on one that it has learned from."""
    seen = np.logical_or.reduce([trained_on(bundle, visits).found for bundle in trial.bundles])
    refit = bool(seen.mean() >= BY_CHANCE and not trial.skip_seen)
    if refit:
        before, total = visits.seniority()
        history = visits.subset(5 * before < 4 * total)  # the first four fifths
        scored = ~recognise(visits, marks_of(history))  # which also leaves out a copy under another vehicle's name
        note = (
            f"A bundle was trained on {seen.sum():,} of these {len(visits):,} trips, so each recipe was fitted again "
            "on each vehicle's first 80 % of trips and scored on the rest. The Markov chains count the same 80 %."
        )
    else:
        scored = ~seen
        if history:
            history = history.subset(~recognise(history, marks_of(visits)))
        source = f"a history of {len(history):,} trips" if history else "the other trips (--history gives them more)"
        left_out = f", without the {seen.sum():,} trips that they have on record" if seen.any() else ""
        note = f"The bundles are scored as they are{left_out}. The Markov chains count {source}."
    if not scored.any():
        hint = ", or 5 or more of one vehicle" if refit else ""
        raise BoundforError(f"these trips were trained on, so they are no test: give later trips{hint}")
    return _Split(scored, history, refit, note)
