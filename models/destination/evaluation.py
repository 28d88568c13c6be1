"""Bundles and baselines side by side on trips that none of them has seen."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from boundfor.messages.errors import BoundforError
from boundfor.models.bootstrap import RESAMPLES, Estimate, estimate
from boundfor.models.bundle import SHIPPED, Bundle, load_model, open_bundle
from boundfor.models.destination.architectures import ARCHITECTURES
from boundfor.models.destination.baselines import NearestPrefixes, last_position
from boundfor.models.destination.corpus import MIN_TICKS, Corpus
from boundfor.models.destination.inbound_scoring import InboundScore
from boundfor.models.destination.remembering import Asked, ask_in_time_order
from boundfor.models.destination.scoring import (
    BATCH,
    COMPLETIONS,
    JUMP_M,
    Outcome,
    Questions,
    score_answers,
    score_baseline,
    score_predictor,
    score_told,
)
from boundfor.models.learner import Trial
from boundfor.models.memory.mixing import Mix
from boundfor.models.memory.predictor import SHIPPED as ANYWHERE
from boundfor.models.report import Cell, Section, Table
from boundfor.models.serving import Ints

MEASURES = {  # title and format
    "mean_m": ("Mean error, m", ",.0f"),
    "median_m": ("Median error, m", ",.0f"),
    "within_1km": ("Within 1 km", ".1%"),
    **{f"top{k}": (f"The end's nearest candidate is in the top {k}", ".1%") for k in range(1, 6)},
    "top5_500m": ("One of the top 5 candidates is within 500 m", ".1%"),
    "region": ("Right region", ".1%"),
    "eta_mae_s": ("Arrival-time error, s", ",.0f"),
    "eta_covered": ("Arrivals inside the 80 % interval", ".1%"),
    "p_mae": ("Completion error", ".3f"),
    "covered": ("Ends inside the 90 % radius", ".1%"),
    "radius_m": ("Mean 90 % radius, m", ",.0f"),
    "answered": ("Inside the trained model's area", ".1%"),
    "from_motion": ("Answered mostly from motion, for want of memory", ".1%"),
}
STEADINESS = {
    "median_move_m": ("Median move, m", ",.0f"),
    "mean_move_m": ("Mean move, m", ",.0f"),
    "jumps": (f"Moves over {JUMP_M} m", ".1%"),
    "top_changes": (f"Top candidate moves over {JUMP_M} m", ".1%"),
    "arrival_move_s": ("Arrival time moves, s", ",.0f"),
}
COLUMNS = ("", *(f"p = {p:.0%}" for p in COMPLETIONS), "Mean over p")
REMEMBERED = (0, 1, 3, 10, 30, 100)  # each group of trips begins at so many of its vehicle's own in memory


@dataclass(frozen=True)
class Evaluation:
    corpus: Corpus
    outcomes: list[Outcome]  # the bundles in the order given, then memory, then the baselines
    notes: list[str]
    inbound: list[InboundScore]
    remembered: Ints  # for each trip, its vehicle's own in memory at the first cut
    told: dict[str, list[Estimate | None]]  # by measure, when each trip is told its true end: as in `scores`
    title: ClassVar[str] = "Destination accuracy"

    @classmethod
    def of(cls, trips: Corpus, history: Corpus | None, trial: Trial) -> Self:
        if not len(trips):
            raise BoundforError(f"no trip can be scored: each needs {MIN_TICKS} ticks or more and no GPS jump")
        if history is not None and not len(history):
            raise BoundforError(f"--history has no trip of {MIN_TICKS} ticks or more without a GPS jump")
        unseen = trips if (new := trial.unseen(trips)).all() else trips.subset(np.flatnonzero(new))
        corpus = unseen.sample(trial.limit, seed=0)
        notes = [
            f"{len(corpus):,} trips{f', drawn from {len(unseen):,}' if len(corpus) < len(unseen) else ''}, each cut at "
            f"the share p of its ticks. Ranges are 95 % intervals from {RESAMPLES} bootstrap samples of trips."
        ]
        if left_out := len(trips) - len(unseen):
            notes.append(f"{left_out:,} more were left out, as a bundle has them on record as trained on.")
        outcomes = []
        inbound = []
        questions = Questions(corpus)
        pasts = [trips, *([history] if history else [])]

        def ask(bundle: Bundle) -> Asked:
            return ask_in_time_order(corpus, questions.trips, questions.seen, pasts, trial.keeping, bundle.path)

        def score_memory(bundle: Bundle, asked: Asked) -> Outcome:
            time_us = [asked.time_us] * len(COMPLETIONS)
            return score_answers(bundle.name, questions, asked.answers, time_us, {"arch": "memory"})

        memory = ask(anywhere := open_bundle(ANYWHERE))
        for bundle in trial.bundles:
            if bundle.is_place_free:
                outcomes.append(score_memory(bundle, memory if bundle.name == anywhere.name else ask(bundle)))
                continue
            predictor = load_model(bundle)
            arch = bundle.manifest["arch"]
            if bundle.path == SHIPPED and not predictor.covers(*corpus.degrees(corpus.first).T).any():
                continue  # a worker has it by default, and it has nothing to say of this fleet
            places = len(predictor.candidate_places)
            regions = len(predictor.region_bounds)
            filled = getattr(ARCHITECTURES[arch], "filled", ())
            facts = {"arch": arch, "candidates": places, "regions": regions, "filled_by_wrapper": list(filled)}
            outcomes += score_predictor(predictor, questions, memory, mix := Mix.of(bundle), facts)
            if score := InboundScore.of(predictor, corpus, trial.zones):
                inbound.append(score)
            wrapped = f" Filled in by a wrapper fitted afterwards: {', '.join(filled)}." if filled else ""
            mixing = ", mixed with memory" if mix else ""
            notes.append(f"{predictor.name}: {arch}, {places:,} candidates, {regions} regions{mixing}.{wrapped}")
            if (answered := outcomes[-1].measures["answered"].mean()) < 0.99:
                notes.append(f"Only {answered:.1%} of the cuts are in its area. Memory answers the others.")
        if anywhere.name not in (outcome.name for outcome in outcomes):
            outcomes.append(score_memory(anywhere, memory))
        notes.append(
            f"{anywhere.name} needs no training. Each of its answers draws on the trips that had ended by then, "
            f"{'of --history and of these files' if history else 'among those given (--history gives it more)'}."
        )
        outcomes.append(score_baseline("nearest prefixes", NearestPrefixes(history or trips), corpus))
        outcomes.append(score_baseline("last position", last_position, corpus))
        source = "the other trips given (--history gives it more)"
        source = f"a history of {len(history):,} trips" if history else source
        notes.append(f"Nearest prefixes looks among {source}{'' if history else ', the later ones too'}.")
        cuts = slice(questions.cuts)
        asked = ask_in_time_order(corpus, questions.trips[cuts], questions.seen[cuts], pasts, trial.keeping, told=True)
        told = {name: estimate(values, overall=True) for name, values in score_told(questions, asked).items()}
        return cls(corpus, outcomes, notes, inbound, memory.answers["remembered"][: len(corpus)], told)

    @cached_property
    def learning(self) -> dict[str, Ints]:
        """The trips in each group of `REMEMBERED` that has any, by its label."""
        group = np.searchsorted(REMEMBERED, self.remembered, side="right") - 1
        labels = [f"{a} to {b - 1}" if b - a > 1 else str(a) for a, b in pairwise(REMEMBERED)]
        labels.append(f"{REMEMBERED[-1]} or more")
        return {labels[number]: np.flatnonzero(group == number) for number in np.unique(group)}

    def learning_of(self, outcome: Outcome) -> list[float]:
        """Its mean error over p in each of those groups."""
        return [float(outcome.measures["mean_m"][:, trips].mean()) for trips in self.learning.values()]

    @cached_property
    def scores(self) -> list[dict[str, list[Estimate | None]]]:
        """For each outcome and measure: one estimate a completion, then their mean."""
        first = self.outcomes[0].measures["mean_m"]
        return [
            {
                name: estimate(values, median=name == "median_m", overall=True)
                for name, values in outcome.measures.items()
            }
            | {"behind_m": estimate(outcome.measures["mean_m"] - first, overall=True)}
            for outcome in self.outcomes
        ]

    def as_json(self) -> dict[str, Any]:
        results = []
        for outcome, scores in zip(self.outcomes, self.scores, strict=True):
            *rows, overall = _by_completion(scores)
            at_p = [
                {"p": p, **row, "time_us": us} for p, row, us in zip(COMPLETIONS, rows, outcome.time_us, strict=True)
            ]
            learning = [
                {"remembered": label, "trips": len(trips), "mean_m": error_m}
                for (label, trips), error_m in zip(self.learning.items(), self.learning_of(outcome), strict=True)
            ]
            more = {"by_trips_remembered": learning, "steadiness": outcome.steadiness or None}
            results.append({"name": outcome.name, **outcome.facts, "at": at_p, "mean_over_p": overall, **more})
        *rows, overall = _by_completion(self.told)
        told = {"at": [{"p": p, **row} for p, row in zip(COMPLETIONS, rows, strict=True)], "mean_over_p": overall}
        head = {"trips": len(self.corpus), "notes": self.notes, "told": told}
        return head | {"results": results, "inbound": [score.as_json() for score in self.inbound]}

    def tables(self) -> list[Table]:
        behind = {"behind_m": ("Mean error minus that of the first model, on the same trips, m", ",.0f")}
        tables = []
        for name, (title, form) in ({"mean_m": MEASURES["mean_m"]} | behind | MEASURES).items():
            rows = [
                [Cell(outcome.name), *(Cell.of(found, form) for found in scores[name])]
                for outcome, scores in zip(self.outcomes, self.scores, strict=True)
                if name in scores
            ]
            if name in self.told:
                rows.append([Cell("told the destination"), *(Cell.of(found, form) for found in self.told[name])])
            if rows:
                tables.append(Table(title, COLUMNS, rows[1:] if name in behind else rows))
        tables[1:1] = self._learning_table(), self._steadiness_table()
        times = [
            [Cell(outcome.name), *(Cell(f"{us:,.1f}") for us in (*outcome.time_us, np.mean(outcome.time_us)))]
            for outcome in self.outcomes
        ]
        tables += [score.table() for score in self.inbound]
        return [*tables, Table(f"CPU time a prediction in batches of up to {BATCH}, µs", COLUMNS, times)]

    def sections(self) -> list[Section]:
        from boundfor.models.destination.plots import plots_of  # matplotlib takes a second to load
        from boundfor.models.destination.verdict import verdict_of

        first, *others = self.tables()
        return [verdict_of(self), first, *plots_of(self), *others]

    def _learning_table(self) -> Table:
        rows = [[Cell(each.name), *(Cell(f"{m:,.0f}") for m in self.learning_of(each))] for each in self.outcomes]
        counts = [Cell("trips scored"), *(Cell(f"{len(trips):,}") for trips in self.learning.values())]
        return Table("Mean error by the vehicle's trips remembered, m", ["", *self.learning], [*rows, counts])

    def _steadiness_table(self) -> Table:
        rows = [
            [
                Cell(outcome.name),
                *(Cell(f"{outcome.steadiness[name]:{form}}") for name, (_, form) in STEADINESS.items()),
            ]
            for outcome in self.outcomes
            if outcome.steadiness
        ]
        title = f"Steadiness: how the destination moves from one tick to the next, {self.corpus.cadence_s} s later"
        return Table(title, ["", *(column for column, _ in STEADINESS.values())], rows)


def _by_completion(scores: dict[str, list[Estimate | None]]) -> list[dict[str, Any]]:
    """As JSON: every measure at each completion, and then their means."""
    return [
        {name: found._asdict() if (found := estimates[at]) else None for name, estimates in scores.items()}
        for at in range(len(COMPLETIONS) + 1)
    ]
