"""The answers behind an evaluation's figures, for the user's own analysis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.destination.evaluation import Evaluation
from boundfor.models.destination.scoring import COMPLETIONS, cut
from boundfor.models.forecast.forecast import BASES

Columns = dict[str, NDArray[Any]]

_DECIMALS = 6  # of a degree


def columns_by_trip(evaluation: Evaluation) -> Columns:
    """The first model's answers and errors, with a row for each trip and completion."""
    corpus = evaluation.corpus
    outcome = evaluation.outcomes[0]
    last_position = evaluation.outcomes[-1]
    # Each array below is [completions, trips], or broadcasts to that.
    said = np.stack(outcome.forecasts)
    seen = np.stack([cut(corpus, completion) for completion in COMPLETIONS])
    here = corpus.degrees(corpus.first + seen - 1).round(_DECIMALS)
    end = corpus.degrees(corpus.last).round(_DECIMALS)
    destination = said["destination"].round(_DECIMALS)
    columns = {
        "vehicle_id": np.array([start.vehicle_id for start in corpus.starts], object),
        "trip_id": np.array(corpus.trip_ids, object),
        "completion": np.array(COMPLETIONS)[:, None],
        "ts": corpus.start_ms / 1000 + (seen - 1) * corpus.cadence_s,
        "lat": here[..., 0],
        "lon": here[..., 1],
        "end_lat": end[:, 0],
        "end_lon": end[:, 1],
        "destination_lat": destination[..., 0],
        "destination_lon": destination[..., 1],
        "error_m": _whole(outcome.measures["mean_m"]),
        "last_position_error_m": _whole(last_position.measures["mean_m"]),
        "radius_90_m": _whole(said["radius_90_m"]),
        "radius_held": outcome.measures["covered"] > 0,
        "time_left_s": (corpus.lengths - seen) * corpus.cadence_s,
        "eta_s": _whole(said["eta_s"]),
        "eta_error_s": _whole(outcome.measures["eta_mae_s"]),
        "interval_held": outcome.measures["eta_covered"] > 0,
        "basis": np.array(BASES, object)[said["basis"]],
        "model": np.array(outcome.name, object),
    }
    return {name: np.broadcast_to(values, seen.shape).T.ravel() for name, values in columns.items()}


def _whole(values: NDArray[Any]) -> NDArray[np.int64]:
    return values.round().astype(np.int64)
