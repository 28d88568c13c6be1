"""The protocol: cut each trip at max(1, floor(p * n)) ticks, ask as the worker would, and compare with its end."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from boundfor.models.destination.backtest import Asked
from boundfor.models.destination.corpus import Corpus
from boundfor.models.forecast.answers import Answers
from boundfor.models.forecast.forecast import BASES, TRAINED
from boundfor.models.forecast.predictor import Predictor
from boundfor.models.ragged import chunks, spans
from boundfor.models.serving import Floats, Ints, Requests
from boundfor.tracks.geo.distances import haversine_m, wrap_lon

COMPLETIONS = (0.1, 0.3, 0.5, 0.7, 0.9)
BATCH = 256
TIMED_BATCHES = 5
FOLLOWED_TICKS = 20_000  # about so many, in whole trips, are asked about one by one to see how steady the answers are
JUMP_M = 500  # an answer that moves further from one tick to the next has jumped
NEAR_M = 500  # a candidate this close to the end counts as a hit


@dataclass(frozen=True)
class Outcome:
    """How one model or baseline did. Arrays are [completions, trips], with NaN where there is nothing to measure."""

    name: str
    measures: dict[str, Floats]
    time_us: list[float]  # CPU time a prediction, at each completion
    facts: dict[str, Any] = field(default_factory=dict)
    forecasts: list[Any] = field(default_factory=list)  # `Answers` at each completion, with fields as attributes
    steadiness: dict[str, float] = field(default_factory=dict)


class Questions:
    """Every trip at each completion, and then a sample of the trips at every tick."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.cuts = len(COMPLETIONS) * len(corpus)
        drawn = np.random.default_rng(0).permutation(len(corpus))
        self.followed = np.sort(drawn[: corpus.lengths[drawn].cumsum().searchsorted(FOLLOWED_TICKS) + 1])
        lengths = corpus.lengths[self.followed]
        self.trips = np.concatenate([np.tile(np.arange(len(corpus)), len(COMPLETIONS)), self.followed.repeat(lengths)])
        every_tick = spans(np.ones_like(lengths), lengths)
        self.seen = np.concatenate([*(cut(corpus, p) for p in COMPLETIONS), every_tick])

    def at_cuts(self, rows: Any) -> Any:
        """[completions, trips] of what has a row for each question."""
        return rows[: self.cuts].reshape(len(COMPLETIONS), len(self.corpus), *rows.shape[1:])


def cut(corpus: Corpus, completion: float) -> Ints:
    """How many ticks each trip has had at that completion."""
    return np.asarray(np.maximum(1, completion * corpus.lengths), np.int64)


def score_trained(predictor: Predictor, questions: Questions, outcome: Outcome) -> Outcome:
    """Adds the measures that only a trained model has."""
    corpus = questions.corpus
    positions = corpus.degrees(corpus.first[questions.trips] + questions.seen - 1)
    inside = questions.at_cuts(predictor.covers(*positions.T)).astype(float)
    return replace(outcome, measures=outcome.measures | _hits(predictor, corpus, outcome) | {"answered": inside})


def time_predictor(predictor: Predictor, questions: Questions) -> list[float]:
    """The CPU time of a prediction at each completion, in microseconds."""
    corpus = questions.corpus
    batches = chunks(np.arange(len(corpus)), BATCH)[:TIMED_BATCHES]
    return [_time_us(predictor, corpus, batches, seen) for seen in questions.at_cuts(questions.seen)]


def score_answers(
    name: str, questions: Questions, answers: Answers, time_us: list[float], facts: dict[str, Any]
) -> Outcome:
    corpus = questions.corpus
    said = questions.at_cuts(answers)
    seen = questions.at_cuts(questions.seen)
    ends = corpus.degrees(corpus.last)
    eta_s = (corpus.lengths - seen) * corpus.cadence_s
    error_m = _between(said["destination"], ends)
    early, late = np.moveaxis(said["eta_80_s"], -1, 0)
    west, south, east, north = np.moveaxis(said["region_bounds"], -1, 0)
    end_lat, end_lon = ends.T
    near = (_between(said["candidate_places"], ends[:, None]) <= NEAR_M) & (said["candidates"] >= 0)
    measures = {
        "top5_500m": near.any(-1),
        "region": (south <= end_lat) & (end_lat <= north) & ((end_lon - west) % 360 <= (east - west) % 360),
        "covered": error_m <= said["radius_90_m"],
        "radius_m": said["radius_90_m"],
        "eta_mae_s": abs(said["eta_s"] - eta_s),
        "eta_covered": (early <= eta_s) & (eta_s <= late),
        "p_mae": abs(said["completion"] - seen / corpus.lengths),
        "from_motion": said["basis"] == BASES.index("motion"),
    }
    measures = _errors(error_m) | {measure: values.astype(float) for measure, values in measures.items()}
    return Outcome(name, measures, time_us, facts, list(said.view(np.recarray)), _steadiness(questions, answers))


def score_told(questions: Questions, asked: Asked) -> dict[str, Floats]:
    """[completions, trips] for each measure of arrival times, from answers at the cuts alone."""
    said = questions.at_cuts(asked.answers)
    corpus = questions.corpus
    eta_s = (corpus.lengths - questions.at_cuts(questions.seen)) * corpus.cadence_s
    early, late = np.moveaxis(said["eta_80_s"], -1, 0)
    return {"eta_mae_s": abs(said["eta_s"] - eta_s), "eta_covered": ((early <= eta_s) & (eta_s <= late)).astype(float)}


def score_baseline(name: str, baseline: Callable[[Corpus, Ints, Ints], Floats], corpus: Corpus) -> Outcome:
    points = []
    time_us = []
    batches = chunks(np.arange(len(corpus)), BATCH)
    for completion in COMPLETIONS:
        seen = cut(corpus, completion)
        began = time.process_time()
        points.append(np.concatenate([baseline(corpus, batch, seen[batch]) for batch in batches]))
        time_us.append(1e6 * (time.process_time() - began) / len(corpus))
    return Outcome(name, _errors(_between(np.stack(points), corpus.degrees(corpus.last))), time_us)


def _hits(predictor: Predictor, corpus: Corpus, outcome: Outcome) -> dict[str, Floats]:
    """Whether the candidate and the region nearest to the true end were named.

    Only answers that name the trained model's own candidates are scored on them.
    """
    ends = chunks(corpus.degrees(corpus.last), BATCH)
    said = np.stack(outcome.forecasts)
    candidate = np.concatenate([_between(predictor.atlas.places, some[:, None]).argmin(1) for some in ends])
    region = np.concatenate([_region(predictor.atlas.region_bounds, some) for some in ends])
    hits = said["candidates"] == candidate[:, None]
    own = said["basis"] == TRAINED
    tops = {f"top{k}": np.where(own, hits[..., :k].any(-1), np.nan) for k in range(1, 6)}
    return tops | {"region": np.where(own, said["region"] == region, outcome.measures["region"])}


def _steadiness(questions: Questions, answers: Answers) -> dict[str, float]:
    """How an answer differs from that of the tick before."""
    rows = questions.cuts + np.flatnonzero(questions.seen[questions.cuts :] > 1)
    now = answers[rows]
    before = answers[rows - 1]
    moved_m = _between(now["destination"], before["destination"])
    return {
        "median_move_m": float(np.median(moved_m)),
        "mean_move_m": float(moved_m.mean()),
        "jumps": float((moved_m > JUMP_M).mean()),
        "top_changes": float((_between(now["candidate_places"], before["candidate_places"])[:, 0] > JUMP_M).mean()),
        "arrival_move_s": float(abs(now["eta_s"] + questions.corpus.cadence_s - before["eta_s"]).mean()),
    }


def requests_for(corpus: Corpus, trips: Ints, since: Ints, until: Ints) -> Requests:
    """Gives each of `trips` its ticks from number `since` up to `until`. Trips `BATCH` apart share a slot."""
    lat, lon = corpus.degrees(spans(corpus.first[trips] + since, until - since)).T.tolist()
    starts = {number: corpus.starts[trips[number]] for number in np.flatnonzero(since == 0).tolist()}
    return Requests((trips % BATCH).tolist(), (until - since).tolist(), lat, lon, starts)


def _time_us(predictor: Predictor, corpus: Corpus, batches: list[Ints], seen: Ints) -> float:
    """Times a prediction as when live: every trip of a batch is already being followed, and gets one more tick."""
    times = []
    for batch in batches:
        known = np.maximum(seen[batch] - 1, 1)
        predictor.predict(requests_for(corpus, batch, np.zeros_like(batch), known))
        requests = requests_for(corpus, batch, known, known + 1)
        began = time.process_time()
        predictor.predict(requests)
        times.append(1e6 * (time.process_time() - began) / len(batch))
    return float(np.median(times))


def _errors(error_m: Floats) -> dict[str, Floats]:
    return {"mean_m": error_m, "median_m": error_m, "within_1km": (error_m < 1000).astype(float)}


def _between(a: Floats, b: Floats) -> Floats:
    return haversine_m(a[..., 0], a[..., 1], b[..., 0], b[..., 1])


def _region(bounds: Floats, points: Floats) -> Ints:
    """The region that each point is in, or else nearest to."""
    west, south, east, north = bounds.T
    lat = points[:, :1]
    lon = points[:, 1:]
    beside = np.maximum(wrap_lon(west - lon), wrap_lon(lon - east)).clip(0) * np.cos(np.radians(lat))
    return np.asarray(np.hypot(beside, np.maximum(south - lat, lat - north).clip(0)).argmin(1))
