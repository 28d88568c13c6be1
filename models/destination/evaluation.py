"""Bundles and baselines side by side on trips that none of them has seen."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from boundfor.models.bootstrap import RESAMPLES, Estimate, estimate
from boundfor.models.bundle import load_model
from boundfor.models.destination.baselines import NearestPrefixes, last_position
from boundfor.models.destination.corpus import MIN_TICKS, Corpus
from boundfor.models.destination.inbound_scoring import InboundScore
from boundfor.models.destination.model import ARCHITECTURES
from boundfor.models.destination.scoring import BATCH, COMPLETIONS, Outcome, score_baseline, score_predictor
from boundfor.models.learner import Trial
from boundfor.models.report import Cell, Plots, Table
from boundfor.tracks.errors import BoundforError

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
    "answered": ("Answered", ".1%"),
}
COLUMNS = ("", *(f"p = {p:.0%}" for p in COMPLETIONS), "Mean over p")


@dataclass(frozen=True)
class Evaluation:
    corpus: Corpus
    outcomes: list[Outcome]  # the bundles in the order given, then the baselines
    notes: list[str]
    inbound: list[InboundScore]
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
        outcomes, inbound = [], []
        for bundle in trial.bundles:
            predictor, arch = load_model(bundle), bundle.manifest["arch"]
            places, regions = len(predictor.candidate_places), len(predictor.region_bounds)
            filled = getattr(ARCHITECTURES[arch], "filled", ())
            facts = {"arch": arch, "candidates": places, "regions": regions, "filled_by_wrapper": list(filled)}
            outcomes.append(score_predictor(predictor, corpus, facts))
            if score := InboundScore.of(predictor, corpus, trial.zones):
                inbound.append(score)
            wrapped = f" Filled in by a wrapper fitted afterwards: {', '.join(filled)}." if filled else ""
            notes.append(f"{predictor.name}: {arch}, {places:,} candidates, {regions} regions.{wrapped}")
            if (answered := outcomes[-1].measures["answered"].mean()) < 0.99:
                notes.append(
                    f"{predictor.name} answered only {answered:.1%} of the time. Outside its area it is scored as "
                    "the last position."
                )
        outcomes.append(score_baseline("nearest prefixes", NearestPrefixes(history or trips), corpus))
        outcomes.append(score_baseline("last position", last_position, corpus))
        source = "the other trips given (--history gives it more)"
        source = f"a history of {len(history):,} trips" if history else source
        return cls(corpus, outcomes, [*notes, f"Nearest prefixes looks among {source}."], inbound)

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
            *rows, overall = (
                {name: found._asdict() if (found := estimates[at]) else None for name, estimates in scores.items()}
                for at in range(len(COMPLETIONS) + 1)
            )
            at_p = [
                {"p": p, **row, "time_us": us} for p, row, us in zip(COMPLETIONS, rows, outcome.time_us, strict=True)
            ]
            results.append({"name": outcome.name, **outcome.facts, "at": at_p, "mean_over_p": overall})
        head = {"trips": len(self.corpus), "notes": self.notes}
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
            tables.append(Table(title, COLUMNS, rows[1:] if name in behind else rows))
        times = [
            [Cell(outcome.name), *(Cell(f"{us:,.1f}") for us in (*outcome.time_us, np.mean(outcome.time_us)))]
            for outcome in self.outcomes
        ]
        tables += [score.table() for score in self.inbound]
        return [*tables, Table(f"CPU time a prediction in batches of up to {BATCH}, µs", COLUMNS, times)]

    def sections(self) -> list[Table | Plots]:
        from boundfor.models.destination.plots import plots_of  # matplotlib takes a second to load

        first, *others = self.tables()
        return [first, *plots_of(self), *others]
