"""Compares a newly trained model with memory on held-out trips, to find the best mix of the two."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from boundfor.models.destination.backtest import Backtest, Backtester, Serving
from boundfor.models.destination.corpus import Corpus
from boundfor.models.destination.scoring import BATCH, requests_for
from boundfor.models.forecast.forecast import Forecast
from boundfor.models.forecast.mix_fitting import fit_mix
from boundfor.models.forecast.mixing import Mix, combine
from boundfor.models.forecast.predictor import Predictor
from boundfor.models.ragged import chunks
from boundfor.models.serving import Floats, Ints
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.keeping import Keeping

_CUTS = 6  # questions about a trip with the trips before it in memory
_FORGETFUL_CUTS = 2  # and with nothing there


class FoundMix(NamedTuple):
    mix: Mix
    error_m: float  # its mean error, with earlier trips in memory
    baselines: dict[str, float]  # that of simpler answers, by name


def latest_trips(corpus: Corpus, trips: Ints, count: int) -> Ints:
    """So many of `trips`, from the end of each vehicle's history in proportion to its length.

    Among trips held out at random the model would know what came afterwards, as memory cannot, and be trusted too much.
    """
    trips = trips[corpus.start_ms[trips].argsort(kind="stable")]
    vehicles = np.unique([corpus.starts[trip].vehicle_id for trip in trips], return_inverse=True)[1]
    order = vehicles.argsort(kind="stable")
    sizes = np.bincount(vehicles)
    lateness = np.empty(len(trips))
    lateness[order] = (np.arange(len(trips)) - (sizes.cumsum() - sizes)[vehicles[order]] + 0.5) / sizes[vehicles[order]]
    return trips[lateness.argsort(kind="stable")[len(trips) - count :]]


def find_mix(
    predictor: Predictor,
    memory_bundle: Path,
    corpus: Corpus,
    held_out: Ints,
    rng: np.random.Generator,
    backtester: Backtester,
) -> FoundMix:
    """Fits the mix on the held-out trips.

    A bundle may be served before any history is replayed, so the mix must suit an empty memory too.
    """
    serving = Serving(memory=memory_bundle, keeps_forecast=True)
    backtests = []
    for cuts, keeping in ((_CUTS, Keeping()), (_FORGETFUL_CUTS, Keeping(history_days=0))):
        shares = (np.arange(cuts)[:, None] + rng.random((cuts, len(held_out)))) / cuts
        seen = (1 + shares * (corpus.lengths[held_out] - 1)).astype(np.int64).ravel()
        backtests.append(Backtest(corpus, np.tile(held_out, cuts), seen, [corpus], keeping, [serving]))
    trips = np.concatenate([backtest.trips for backtest in backtests])
    seen = np.concatenate([backtest.seen for backtest in backtests])
    memory = Forecast.joined([asked.forecast for each in backtests for asked in backtester(each) if asked.forecast])
    batches = chunks(np.arange(len(trips)), BATCH)
    requests = (requests_for(corpus, trips[some], np.zeros_like(some), seen[some]) for some in batches)
    trained = Forecast.joined([predictor.predict(each) for each in requests])

    ends = corpus.degrees(corpus.last[trips])
    left_s = (corpus.lengths[trips] - seen) * float(corpus.cadence_s)
    mix = fit_mix(memory, trained, trips, ends, left_s, seen / corpus.lengths[trips])

    def error_m(places: Floats) -> float:
        return float(haversine_m(*places.T, *ends.T)[: _CUTS * len(held_out)].mean())

    here = corpus.degrees(corpus.first[trips] + seen - 1)
    baselines = {"the last position": error_m(here), "memory alone": error_m(memory.destination)}
    return FoundMix(mix, error_m(combine(memory, trained, mix).destination), baselines)
