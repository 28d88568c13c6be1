"""The protocol: cut each trip at max(1, floor(p * n)) ticks, ask as the worker would, and compare with its end."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, fields

import numpy as np

from boundfor.models.destination.corpus import Corpus
from boundfor.models.ragged import chunks, spans
from boundfor.models.serving import Floats, Forecasts, Ints, Predictor, Requests
from boundfor.tracks.geo import haversine_m, wrap_lon

COMPLETIONS = (0.1, 0.3, 0.5, 0.7, 0.9)
BATCH = 256
TIMED_BATCHES = 5


@dataclass(frozen=True)
class Outcome:
    """How one model or baseline did. Arrays are [completions, trips], with NaN where there is nothing to measure."""

    name: str
    measures: dict[str, Floats]
    time_us: list[float]  # CPU time a prediction, at each completion
    facts: dict[str, object] = field(default_factory=dict)
    forecasts: list[Forecasts] = field(default_factory=list)


def cut(corpus: Corpus, completion: float) -> Ints:
    return np.asarray(np.maximum(1, completion * corpus.lengths), np.int64)


def score_predictor(predictor: Predictor, corpus: Corpus, facts: dict[str, object]) -> Outcome:
    """A trip that gets no answer is scored as its last position, and as a miss of every other kind."""
    ends = corpus.degrees(corpus.last)
    batches = chunks(np.arange(len(corpus)), BATCH)
    true_candidate = np.concatenate([_between(predictor.candidate_places, ends[b, None]).argmin(1) for b in batches])
    true_region = np.concatenate([_region(predictor.region_bounds, ends[batch]) for batch in batches])
    rows, time_us, forecasts = [], [], []
    for completion in COMPLETIONS:
        seen = cut(corpus, completion)
        parts = [predictor.predict(requests_for(corpus, batch, 0 * batch, seen[batch])) for batch in batches]
        said = Forecasts(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Forecasts)))
        answered, eta_s = said.covered, (corpus.lengths - seen) * corpus.cadence_s
        error_m = _between(np.where(answered[:, None], said.destination, corpus.degrees(corpus.first + seen - 1)), ends)
        hits = said.candidates == true_candidate[:, None]
        shares = {f"top{k}": hits[:, :k].any(1) for k in range(1, 6)} | {
            "top5_500m": (_between(predictor.candidate_places[said.candidates], ends[:, None]) <= 500).any(1),
            "region": said.region == true_region,
            "covered": error_m <= said.radius_90_m,
            "answered": answered,
        }
        sizes = {
            "radius_m": said.radius_90_m,
            "eta_mae_s": abs(said.eta_s - eta_s),
            "eta_covered": (said.eta_80_s[:, 0] <= eta_s) & (eta_s <= said.eta_80_s[:, 1]),
            "p_mae": abs(said.completion - seen / corpus.lengths),
        }
        rows.append(
            _errors(error_m)
            | {name: (share & answered).astype(float) for name, share in shares.items()}
            | {name: np.where(answered, size, np.nan) for name, size in sizes.items()}
        )
        time_us.append(_time_us(predictor, corpus, batches[:TIMED_BATCHES], seen))
        forecasts.append(said)
    return Outcome(predictor.name, _stacked(rows), time_us, facts, forecasts)


def score_baseline(name: str, baseline: Callable[[Corpus, Ints, Ints], Floats], corpus: Corpus) -> Outcome:
    rows, time_us, ends = [], [], corpus.degrees(corpus.last)
    batches = chunks(np.arange(len(corpus)), BATCH)
    for completion in COMPLETIONS:
        seen, began = cut(corpus, completion), time.process_time()
        points = np.concatenate([baseline(corpus, batch, seen[batch]) for batch in batches])
        time_us.append(1e6 * (time.process_time() - began) / len(corpus))
        rows.append(_errors(_between(points, ends)))
    return Outcome(name, _stacked(rows), time_us)


def requests_for(corpus: Corpus, trips: Ints, since: Ints, until: Ints) -> Requests:
    """Gives each of `trips`, which are all of one batch, its ticks from number `since` up to `until`."""
    lat, lon = corpus.degrees(spans(corpus.first[trips] + since, until - since)).T.tolist()
    starts = {number: corpus.starts[trips[number]] for number in np.flatnonzero(since == 0).tolist()}
    return Requests((trips % BATCH).tolist(), (until - since).tolist(), lat, lon, starts)


def _time_us(predictor: Predictor, corpus: Corpus, batches: list[Ints], seen: Ints) -> float:
    """As when live: every trip of a batch is already being followed, and gets one more tick."""
    times = []
    for batch in batches:
        known = np.maximum(seen[batch] - 1, 1)
        predictor.predict(requests_for(corpus, batch, 0 * batch, known))
        requests, began = requests_for(corpus, batch, known, known + 1), time.process_time()
        predictor.predict(requests)
        times.append(1e6 * (time.process_time() - began) / len(batch))
    return float(np.median(times))


def _errors(error_m: Floats) -> dict[str, Floats]:
    return {"mean_m": error_m, "median_m": error_m, "within_1km": (error_m < 1000).astype(float)}


def _stacked(rows: list[dict[str, Floats]]) -> dict[str, Floats]:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _between(a: Floats, b: Floats) -> Floats:
    return haversine_m(a[..., 0], a[..., 1], b[..., 0], b[..., 1])


def _region(bounds: Floats, points: Floats) -> Ints:
    """The region that each point is in, or else nearest to."""
    west, south, east, north = bounds.T
    lat, lon = points[:, :1], points[:, 1:]
    beside = np.maximum(wrap_lon(west - lon), wrap_lon(lon - east)).clip(0) * np.cos(np.radians(lat))
    return np.asarray(np.hypot(beside, np.maximum(south - lat, lat - north).clip(0)).argmin(1))
