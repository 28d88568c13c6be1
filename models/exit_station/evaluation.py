"""Bundles and baselines side by side, on journeys that none was trained on, each from its rider's past only."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from boundfor.messages.errors import BoundforError
from boundfor.models.bootstrap import RESAMPLES, Estimate, estimate
from boundfor.models.bundle import Bundle, load_model
from boundfor.models.exit_station.baselines import CommonestExit, Markov
from boundfor.models.exit_station.corpus import Corpus
from boundfor.models.exit_station.predictor import ExitPredictor
from boundfor.models.exit_station.tap_ins import Batches
from boundfor.models.learner import trained_on
from boundfor.models.report import RANGES, Cell, Plots, Section, Table, Verdict, add_legend, comparison, new_axes
from boundfor.models.serving import Ints, Mask
from boundfor.tracks.transit.history import MIN_JOURNEY_S

HEADLINE = "20 or more"
BANDS = {"0": (0, 0), "1-4": (1, 4), "5-19": (5, 19), "20-49": (20, 49), "50-99": (50, 99), "100+": (100, np.inf)}
GROUPS = {HEADLINE: (20, np.inf), "all": (0, np.inf), **BANDS}  # by how many earlier journeys the rider has
MEASURES = {
    "top1": "Top-1, by the rider's earlier journeys",
    "top3": "Top-3, by the rider's earlier journeys",
    "behind": "Top-1 minus that of the first model, on the same journeys",
}
TERMS = {
    "Top-1, top-3": "The share of journeys whose true exit was the model's first choice, or among its first three.",
    "Commonest exit": "A baseline: where riders at large go from this station.",
}

Scores = dict[str, dict[str, Estimate | None]]  # by measure and group


@dataclass(frozen=True)
class Evaluation:
    counts: dict[str, int]  # of journeys, by group
    results: list[tuple[str, Scores]]  # the bundles in the order given, then the baselines
    notes: list[str]
    title: ClassVar[str] = "Exit-station accuracy"

    @classmethod
    def of(cls, corpus: Corpus, offered: Mask, bundles: Sequence[Bundle]) -> Self:
        """Journeys that are not `offered`, or are from a training period, only make up riders' pasts."""
        scored = offered & ~np.logical_or.reduce([trained_on(bundle, corpus).found for bundle in bundles])
        if not scored.any():
            cause = "all are from the period that was trained on" if offered.any() else "none has a tap-out"
            raise BoundforError(f"no journey can be scored, as {cause}: give later journeys of a minute or more")
        at = np.flatnonzero(scored)
        predictors = [load_model(bundle) for bundle in bundles]
        first = predictors[0]
        for name, baseline in (("Markov", Markov), ("Commonest exit", CommonestExit)):
            predictors.append(replace(first, name=name, network=baseline(first.graph)))

        earlier = corpus.earlier()[at]
        groups = {name: (low <= earlier) & (earlier <= high) for name, (low, high) in GROUPS.items()}

        def by_group(values: Ints) -> dict[str, Estimate | None]:
            rows = np.where(list(groups.values()), values, np.nan)
            return dict(zip(groups, estimate(rows, corpus.rider[at]), strict=True))

        hits = [_hits(predictor, corpus, at) for predictor in predictors]
        results = []
        for predictor, hit in zip(predictors, hits, strict=True):
            measures = zip(MEASURES, (hit[:, 0], hit[:, :3].sum(axis=1), hit[:, 0] - hits[0][:, 0]), strict=True)
            results.append((predictor.name, {name: by_group(values) for name, values in measures}))
        counts = {name: int(group.sum()) for name, group in groups.items()}
        notes = [
            f"All {len(at):,} journeys of {MIN_JOURNEY_S} s or more are scored, each from its rider's past only; in "
            f"{counts[HEADLINE]:,} the rider has {HEADLINE} earlier ones. Ranges are 95 % intervals from {RESAMPLES} "
            "bootstrap samples of riders.",
            f"{len(corpus) - len(at):,} more, from --history or a training period, only make up riders' pasts."
            if len(at) < len(corpus)
            else "Every rider starts with no past: give the training files as --history.",
            *(f"{bundle.name}: {bundle.manifest['arch']}." for bundle in bundles),
            "Markov is the rider's commonest exit from this station in the last 40 journeys, or else everyone's.",
        ]
        return cls(counts, results, notes)

    def as_json(self) -> dict[str, Any]:
        def group(name: str, scores: Scores) -> dict[str, Any]:
            found = {measure: (each := scores[measure][name]) and each._asdict() for measure in MEASURES}
            return {"earlier": name, "journeys": self.counts[name], **found}

        results = [
            {"name": name, **group(HEADLINE, scores), "by_history": [group(each, scores) for each in GROUPS]}
            for name, scores in self.results
        ]
        return {"journeys": self.counts[HEADLINE], "notes": self.notes, "results": results}

    def tables(self) -> list[Table]:
        counts = [Cell("Journeys"), *(Cell(f"{count:,}") for count in self.counts.values())]
        tables = []
        for measure, title in MEASURES.items():
            rows = [[Cell(name), *(Cell.of(x, ".3f") for x in by[measure].values())] for name, by in self.results]
            tables.append(Table(title, ["", *GROUPS], rows[1:] if measure == "behind" else [*rows, counts]))
        return tables

    def sections(self) -> list[Section]:
        figures = []
        for measure in ("top1", "top3"):
            figure, axes = new_axes(5, 3.4)
            for _, scores in self.results:
                values = [found.value if (found := scores[measure][band]) else np.nan for band in BANDS]
                axes.plot(list(BANDS), values, marker="o")
            axes.set(xlabel="Earlier journeys", ylim=(0, 1))
            add_legend(axes, [name for name, _ in self.results])
            figures.append((figure, MEASURES[measure]))
        first, *others = self.tables()
        return [self._verdict(), first, Plots("By length of history", figures), *others]

    def _verdict(self) -> Verdict:
        (name, scores) = self.results[0]
        behind = self.results[-2][1]["behind"]["all"]
        lead = behind and Estimate(-behind.value, -behind.high, -behind.low)
        sentences = [f"{name} is {comparison(lead)} guessing each rider's usual exit from the station."]
        if (exact := scores["top1"]["all"]) and (near := scores["top3"]["all"]):
            sentences.append(f"Its first choice was right for {exact.value:.0%}, and its top 3 for {near.value:.0%}.")
        return Verdict(sentences, TERMS | RANGES)


def _hits(predictor: ExitPredictor, corpus: Corpus, at: Ints) -> Ints:
    """[journeys, candidates]: 1 for the true exit."""
    numbering = predictor.graph.numbering(corpus.stations)
    batches = Batches(corpus.tap_ins, numbering, predictor.timezone)
    ranked = np.concatenate([predictor.rank(batches[at[some]])[1].numpy() for some in predictor.passes(len(at))])
    return np.asarray(ranked == numbering[corpus.destination[at], None], np.int64)
