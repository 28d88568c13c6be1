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
from boundfor.tracks.transit.history import MIN_JOURNEY_S

MARKOV = "Markov"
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
    """Each bundle's and baseline's scores, by how long the rider's past is."""

    counts: dict[str, int]  # of journeys, by group
    results: list[tuple[str, Scores]]  # the bundles in the order given, then the baselines
    notes: list[str]
    title: ClassVar[str] = "Exit-station accuracy"

    @classmethod
    def of(cls, corpus: Corpus, offered: Mask, bundles: Sequence[Bundle]) -> Self:
        """Scores the `offered` journeys that are from no training period. The others only make up riders' pasts."""
        seen = np.logical_or.reduce([trained_on(bundle, corpus).found for bundle in bundles])
        scored = offered & ~seen
        if not scored.any():
            cause = "all are from the period that was trained on" if offered.any() else "none has a tap-out"
            raise BoundforError(f"no journey can be scored, as {cause}: give later journeys of a minute or more")
        at = np.flatnonzero(scored)
        earlier = corpus.earlier()[at]
        groups = {name: (low <= earlier) & (earlier <= high) for name, (low, high) in GROUPS.items()}
        counts = {name: int(group.sum()) for name, group in groups.items()}

        def by_group(values: Ints) -> dict[str, Estimate | None]:
            rows = np.where(list(groups.values()), values, np.nan)
            return dict(zip(groups, estimate(rows, corpus.rider[at]), strict=True))

        predictors = _with_baselines([load_model(bundle) for bundle in bundles])
        hits = [_hits(predictor, corpus, at) for predictor in predictors]
        first_models_top1 = hits[0][:, 0]
        results = []
        for predictor, hit in zip(predictors, hits, strict=True):
            scores = {
                "top1": by_group(hit[:, 0]),
                "top3": by_group(hit[:, :3].sum(axis=1)),
                "behind": by_group(hit[:, 0] - first_models_top1),
            }
            results.append((predictor.name, scores))
        return cls(counts, results, _notes(counts, len(corpus) - len(at), bundles))

    def as_json(self) -> dict[str, Any]:
        results = []
        for name, scores in self.results:
            by_history = [self._group_json(group, scores) for group in GROUPS]
            results.append({"name": name, **self._group_json(HEADLINE, scores), "by_history": by_history})
        return {"journeys": self.counts[HEADLINE], "notes": self.notes, "results": results}

    def _group_json(self, group: str, scores: Scores) -> dict[str, Any]:
        facts: dict[str, Any] = {"earlier": group, "journeys": self.counts[group]}
        for measure in MEASURES:
            score = scores[measure][group]
            facts[measure] = score._asdict() if score else None
        return facts

    def tables(self) -> list[Table]:
        tables = []
        for measure, title in MEASURES.items():
            rows = []
            for name, scores in self.results:
                rows.append([Cell(name), *(Cell.of(score, ".3f") for score in scores[measure].values())])
            if measure == "behind":
                del rows[0]  # the first model is not behind itself
            else:
                rows.append([Cell("Journeys"), *(Cell(f"{count:,}") for count in self.counts.values())])
            tables.append(Table(title, ["", *GROUPS], rows))
        return tables

    def sections(self) -> list[Section]:
        figures = []
        for measure in ("top1", "top3"):
            figure, axes = new_axes(5, 3.4)
            for _, scores in self.results:
                by_band = [scores[measure][band] for band in BANDS]
                axes.plot(list(BANDS), [score.value if score else np.nan for score in by_band], marker="o")
            axes.set(xlabel="Earlier journeys", ylim=(0, 1))
            add_legend(axes, [name for name, _ in self.results])
            figures.append((figure, MEASURES[measure]))
        first, *others = self.tables()
        return [self._verdict(), first, Folded("In more detail", [Plots("By length of history", figures), *others])]

    def _verdict(self) -> Verdict:
        name, scores = self.results[0]
        behind = dict(self.results)[MARKOV]["behind"]["all"]
        lead = Estimate(-behind.value, -behind.high, -behind.low) if behind else None
        sentences = [f"{name} is {comparison(lead)} guessing each rider's usual exit from the station."]
        exact = scores["top1"]["all"]
        near = scores["top3"]["all"]
        if exact and near:
            sentences.append(f"Its first choice was right for {exact.value:.0%}, and its top 3 for {near.value:.0%}.")
        return Verdict(sentences, TERMS | RANGES)


def _with_baselines(predictors: list[ExitPredictor]) -> list[ExitPredictor]:
    """These, and then the baselines, which use the counts of the first."""
    first = predictors[0]
    markov = replace(first, name=MARKOV, network=Markov(first.graph))
    commonest = replace(first, name="Commonest exit", network=CommonestExit(first.graph))
    return [*predictors, markov, commonest]


def _notes(counts: dict[str, int], unscored: int, bundles: Sequence[Bundle]) -> list[str]:
    if unscored:
        pasts = f"{unscored:,} more, from --history or a training period, only make up riders' pasts."
    else:
        pasts = "Every rider starts with no past: give the training files as --history."
    return [
        f"All {counts['all']:,} journeys of {MIN_JOURNEY_S} s or more are scored, each from its rider's past only; in "
        f"{counts[HEADLINE]:,} the rider has {HEADLINE} earlier ones. Ranges are 95 % intervals from {RESAMPLES} "
        "bootstrap samples of riders.",
        pasts,
        *(f"{bundle.name}: {bundle.manifest['arch']}." for bundle in bundles),
        "Markov is the rider's commonest exit from this station in the last 40 journeys, or else everyone's.",
    ]


def _hits(predictor: ExitPredictor, corpus: Corpus, at: Ints) -> Ints:
    """[journeys, candidates]: 1 for the true exit."""
    numbering = predictor.graph.numbering(corpus.stations)
    batches = Batches(corpus.tap_ins, numbering, predictor.timezone)
    ranked = []
    for some in predictor.passes(len(at)):
        _, stations = predictor.rank(batches[at[some]])
        ranked.append(stations.numpy())
    return np.asarray(np.concatenate(ranked) == numbering[corpus.destination[at], None], np.int64)
