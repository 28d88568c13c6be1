"""Tries bundles and baselines on the same trips. Every model answers through the engine, as it would when live."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from boundfor.messages.errors import BoundforError
from boundfor.models.bootstrap import RESAMPLES, estimate
from boundfor.models.bundle import SHIPPED, Bundle, load_model, open_bundle
from boundfor.models.destination.architectures import ARCHITECTURES
from boundfor.models.destination.backtest import Asked, Backtest, Serving
from boundfor.models.destination.baselines import NearestPrefixes, last_position
from boundfor.models.destination.corpus import MIN_TICKS, Corpus
from boundfor.models.destination.evaluation import Evaluation
from boundfor.models.destination.inbound_scoring import InboundScore
from boundfor.models.destination.scoring import (
    COMPLETIONS,
    Outcome,
    Questions,
    score_answers,
    score_baseline,
    score_told,
    score_trained,
    time_predictor,
)
from boundfor.models.forecast.mixing import Mix
from boundfor.models.learner import Trial
from boundfor.models.memory.predictor import SHIPPED as ANYWHERE

_MOSTLY_INSIDE = 0.99  # of the cuts: with fewer in a model's area, a note says so


class _Entrant(NamedTuple):
    """One row of the results."""

    name: str
    bundle: Bundle
    serving: Serving


def run_trial(trips: Corpus, history: Corpus | None, trial: Trial) -> Evaluation:
    assert trial.backtester
    corpus, notes = _choose_trips(trips, history, trial)
    questions = Questions(corpus)

    anywhere = open_bundle(ANYWHERE)
    entrants = [entrant for bundle in trial.bundles for entrant in _entrants_of(bundle, corpus)]
    if all(entrant.name != anywhere.name for entrant in entrants):
        entrants += _entrants_of(anywhere, corpus)
    servings = [*(entrant.serving for entrant in entrants), Serving(memory=entrants[0].serving.memory, told=True)]
    learned = [trips, history] if history else [trips]
    backtest = Backtest(corpus, questions.trips, questions.seen, learned, trial.keeping, servings)
    *said, told = trial.backtester(backtest)
    memory = said[[entrant.name for entrant in entrants].index(anywhere.name)]

    outcomes = []
    inbound = []
    for entrant, asked in zip(entrants, said, strict=True):
        outcomes.append(_score(entrant, questions, asked, memory.time_us))
        predictor = entrant.serving.predictor
        if predictor and entrant.name == predictor.name:
            notes += _notes_on(entrant, outcomes[-1])
            inbound.append(InboundScore.of(predictor, corpus, trial.zones))
    outcomes.append(score_baseline("nearest prefixes", NearestPrefixes(history or trips), corpus))
    outcomes.append(score_baseline("last position", last_position, corpus))
    return Evaluation(
        corpus=corpus,
        outcomes=outcomes,
        notes=notes + _notes_on_history(anywhere.name, history),
        inbound=[score for score in inbound if score],
        remembered=memory.answers["remembered"][: len(corpus)],
        told={name: estimate(values, overall=True) for name, values in score_told(questions, told).items()},
    )


def _choose_trips(trips: Corpus, history: Corpus | None, trial: Trial) -> tuple[Corpus, list[str]]:
    """The trips to score, and sentences that say which they are."""
    if not len(trips):
        raise BoundforError(f"no trip can be scored: each needs {MIN_TICKS} ticks or more and no GPS jump")
    if history is not None and not len(history):
        raise BoundforError(f"--history has no trip of {MIN_TICKS} ticks or more without a GPS jump")
    is_unseen = trial.unseen(trips)
    unseen = trips if is_unseen.all() else trips.subset(np.flatnonzero(is_unseen))
    corpus = unseen.sample(trial.limit, seed=0)

    drawn = f", drawn from {len(unseen):,}" if len(corpus) < len(unseen) else ""
    notes = [
        f"{len(corpus):,} trips{drawn}, each cut at the share p of its ticks. "
        f"Ranges are 95 % intervals from {RESAMPLES} bootstrap samples of trips."
    ]
    if len(unseen) < len(trips):
        notes.append(f"{len(trips) - len(unseen):,} more were left out, as a bundle has them on record as trained on.")
    return corpus, notes


def _entrants_of(bundle: Bundle, corpus: Corpus) -> Iterator[_Entrant]:
    """The bundle as it is served and, if that is a mix, each side of it that is the bundle's own."""
    if bundle.is_place_free:
        yield _Entrant(bundle.name, bundle, Serving(memory=bundle.path))
        return
    predictor = load_model(bundle)
    if bundle.path == SHIPPED and not predictor.covers(*corpus.degrees(corpus.first).T).any():
        return  # a worker has it by default, and it has nothing to say of this fleet
    mix = Mix.of(bundle.manifest)
    memory = bundle.path if bundle.has_memory_weights else ANYWHERE
    yield _Entrant(predictor.name, bundle, Serving(predictor, mix, memory))
    if mix:
        yield _Entrant(f"{predictor.name} unmixed", bundle, Serving(load_model(bundle), memory=memory))
    if bundle.has_memory_weights:
        yield _Entrant(f"{predictor.name} memory", bundle, Serving(memory=memory))


def _score(entrant: _Entrant, questions: Questions, asked: Asked, memory_us: float) -> Outcome:
    predictor = entrant.serving.predictor
    if predictor is None:
        time_us = [asked.time_us] * len(COMPLETIONS)
        return score_answers(entrant.name, questions, asked.answers, time_us, {"arch": "memory"})
    arch = entrant.bundle.manifest["arch"]
    facts = {
        "arch": arch,
        "candidates": len(predictor.atlas.places),
        "regions": len(predictor.atlas.region_bounds),
        "filled_by_wrapper": list(getattr(ARCHITECTURES[arch], "filled", ())),
    }
    mixing_us = memory_us if entrant.serving.mix else 0
    time_us = [us + mixing_us for us in time_predictor(predictor, questions)]
    return score_trained(predictor, questions, score_answers(entrant.name, questions, asked.answers, time_us, facts))


def _notes_on(entrant: _Entrant, outcome: Outcome) -> list[str]:
    """What a trained model is, and whether it had the trips in its area."""
    facts = outcome.facts
    mixing = ", mixed with memory" if entrant.serving.mix else ""
    note = f"{entrant.name}: {facts['arch']}, {facts['candidates']:,} candidates, {facts['regions']} regions{mixing}."
    if facts["filled_by_wrapper"]:
        note += f" Filled in by a wrapper fitted afterwards: {', '.join(facts['filled_by_wrapper'])}."
    inside = outcome.measures["answered"].mean()
    if inside < _MOSTLY_INSIDE:
        return [note, f"Only {inside:.1%} of the cuts are in its area. Memory answers the others."]
    return [note]


def _notes_on_history(memory_name: str, history: Corpus | None) -> list[str]:
    """Which earlier trips memory and the baseline draw on."""
    if history:
        remembered = "of --history and of these files"
        searched = f"a history of {len(history):,} trips"
    else:
        remembered = "among those given (--history gives it more)"
        searched = "the other trips given (--history gives it more), the later ones too"
    return [
        f"{memory_name} needs no training. Each of its answers draws on the trips that had ended by then, "
        f"{remembered}.",
        f"Nearest prefixes looks among {searched}.",
    ]
