"""Compares a newly trained model with memory on held-out trips, to find the best mix of the two."""

import numpy as np

from boundfor.models.destination.corpus import Corpus
from boundfor.models.destination.remembering import ask_in_time_order
from boundfor.models.destination.scoring import BATCH, requests_for
from boundfor.models.memory.mix_fitting import fit_mix
from boundfor.models.memory.mixing import Mix, blend
from boundfor.models.ragged import chunks
from boundfor.models.serving import Floats, Forecasts, Ints, Predictor
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.keeping import Keeping

_CUTS = 6
_FORGETFUL_CUTS = 2  # questions about a trip: with the trips before it in memory, and with nothing there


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
    predictor: Predictor, corpus: Corpus, held_out: Ints, rng: np.random.Generator
) -> tuple[Mix, float, dict[str, float]]:
    """The mix, its mean error in metres with earlier trips in memory, and that of simpler answers.

    A bundle may be served before any history is replayed, so the mix must suit an empty memory too.
    """
    asked = []
    remembered = []
    forecasts = []
    for cuts, keeping in ((_CUTS, Keeping()), (_FORGETFUL_CUTS, Keeping(history_days=0))):
        shares = (np.arange(cuts)[:, None] + rng.random((cuts, len(held_out)))) / cuts
        trips = np.tile(held_out, cuts)
        seen = (1 + shares * (corpus.lengths[held_out] - 1)).astype(np.int64).ravel()
        asked.append((trips, seen))
        remembered.append(ask_in_time_order(corpus, trips, seen, keeping=keeping).answers)
        for some in chunks(np.arange(len(trips)), BATCH):
            forecasts.append(predictor.predict(requests_for(corpus, trips[some], 0 * some, seen[some])))
    (trips, seen) = np.concatenate(asked, axis=1)
    memory = np.concatenate(remembered)
    trained = Forecasts.joined(forecasts)
    ends = corpus.degrees(corpus.last[trips])
    left_s = (corpus.lengths[trips] - seen) * float(corpus.cadence_s)
    mix = fit_mix(memory, trained, trips, ends, left_s, seen / corpus.lengths[trips])

    def error_m(places: Floats) -> float:
        return float(haversine_m(*places.T, *ends.T)[: _CUTS * len(held_out)].mean())

    here = corpus.degrees(corpus.first[trips] + seen - 1)
    baselines = {"the last position": error_m(here), "no training": error_m(memory["destination"])}
    return mix, error_m(blend(memory, trained, mix)["destination"]), baselines
