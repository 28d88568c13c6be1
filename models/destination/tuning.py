"""Tunes memory's two networks to a fleet, for its bundle."""

import heapq
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from boundfor.models.bundle import MEMORY_PART, Arrays, open_bundle, write_bundle
from boundfor.models.memory.predictor import SHIPPED
from boundfor.models.memory.tuning import Tuning, tune
from boundfor.models.memory.weights import FEATURES
from boundfor.models.report import tell
from boundfor.models.training_verdict import TrainingVerdict
from boundfor.tracks.trip import Trip

ARCH = "memory"
_MOST_TRIPS = 50_000
_MOST_FIXES = 10_000_000  # about 240 MB
_MEASURES = {"weights": ("the mean error", "m"), "told": ("the error in the time to a told destination", "s")}

Contents = tuple[dict[str, Any], dict[str, Arrays]]  # of a bundle: its facts and its parts


class LatestTrips:
    """Keeps the trips that ended last, with their own fixes, in a bounded space."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, Trip]] = []
        self._fixes = 0
        self._serials = count()

    def watch(self, trips: Iterable[Trip]) -> Iterator[Trip]:
        """Passes the trips on, and keeps some."""
        for trip in trips:
            if trip.arrived:
                self._keep(trip)
            yield trip

    def trips(self) -> list[Trip]:
        """Each once, though files may overlap."""
        by_start = {(trip.vehicle_id, trip.ts_ms.item(0)): trip for _, _, trip in sorted(self._heap)}
        return list(by_start.values())

    def _keep(self, trip: Trip) -> None:
        heapq.heappush(self._heap, (trip.ts_ms.item(-1), next(self._serials), trip))
        self._fixes += len(trip.ts_ms)
        while len(self._heap) > _MOST_TRIPS or self._fixes > _MOST_FIXES:
            _, _, earliest = heapq.heappop(self._heap)
            self._fixes -= len(earliest.ts_ms)


def tune_memory(trips: Sequence[Trip], seed: int) -> Tuning:
    """Tunes both networks, and tells the user what came of each."""
    tuning = tune(trips, seed=seed)
    for name, verdict in tuning.verdicts.items():
        measure, unit = _MEASURES[name]
        change = f"from {verdict.shipped:,.0f} to {verdict.tuned:,.0f} {unit}"
        outcome = "" if verdict.is_better else ", so the shipped weights are kept"
        tell(f"Tuning took {measure} {change}{outcome}.")
    return tuning


def memory_alone(tuning: Tuning) -> Contents:
    """A bundle that has no network of an area."""
    facts = _facts_of(tuning) | {"arch": ARCH}
    verdict = tuning.verdicts.get("weights")
    if verdict:
        held_out = f"{tuning.held_out_trips:,} later trips"
        error_m = verdict.tuned if verdict.is_better else verdict.shipped
        baselines = {"no training": verdict.shipped}
        facts["verdict"] = TrainingVerdict.of(None, "mean error", "m", held_out, error_m, **baselines)
    return facts, dict(tuning.parts)


def memory_beside_network(tuning: Tuning) -> Contents:
    """What to add to a network's bundle. If tuning gained nothing, it is nothing, and the shipped weights serve."""
    if not any(verdict.is_better for verdict in tuning.verdicts.values()):
        return {}, {}
    return _facts_of(tuning), {MEMORY_PART: tuning.parts["weights"], "told": tuning.parts["told"]}


@contextmanager
def on_disk(tuning: Tuning) -> Iterator[Path]:
    """The tuned networks as a bundle, for the engine to serve before the real one is written."""
    with tempfile.TemporaryDirectory() as folder:
        facts = {"arch": ARCH, "features": FEATURES}
        yield write_bundle(Path(folder, "tuned"), "destination", "tuned", facts, tuning.parts).path


def _facts_of(tuning: Tuning) -> dict[str, Any]:
    summary = {
        "fitted_trips": tuning.fitted_trips,
        "held_out_trips": tuning.held_out_trips,
        "verdicts": {name: verdict._asdict() for name, verdict in tuning.verdicts.items()},
        "credit": open_bundle(SHIPPED).manifest["credit"],  # for the weights that it began from
    }
    return {"features": FEATURES, "tuning": summary}
