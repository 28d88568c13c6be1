"""Scores the sites in predictions, and `approaching`, by what the engine says of finished trips."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Any, ClassVar, NamedTuple

from boundfor.engine.batch import Batch
from boundfor.engine.names import TripKey
from boundfor.engine.predictions import Predictions
from boundfor.engine.results import FinishedTrip
from boundfor.messages import Event
from boundfor.models.report import Cell, Table

WARNING_S = 60
_BINS = (0, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 1)
_MEASURES = {  # title and format
    "trips": ("Trips", ","),
    "trips_to_a_site": ("Of those, ending at a site", ","),
    "named_for_good": ("Of those, with that site first from some ping on", ".1%"),
    "named_at": ("Median share of the trip gone by then (100 % if never)", ".1%"),
    "approaching": ("`approaching` events", ","),
    "precision": ("Precision: those for the site where the trip ended", ".1%"),
    "recall": ("Recall: trips to a site that had one for it", ".1%"),
    "warned": (f"Trips to a site that had one {WARNING_S} s or more before", ".1%"),
    "notice_s": ("Median notice, s", ",.0f"),
    "withdrawn": ("`withdrawn` events", ","),
}


class _Named(NamedTuple):
    """The sites that one prediction names."""

    ts: float
    sites: list[tuple[str, float]]  # each name and probability, best first


@dataclass
class _Bin:
    """The sites that were named with about one probability."""

    named: int = 0
    probability_sum: float = 0
    right: int = 0


class SiteScore:
    title: ClassVar[str] = "Sites and events"
    notes = ("Sites and events are scored on every trip, fed in time order as to a worker that learns as it goes.",)

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._counts = Counter[str]()
        self._named_at: list[float] = []  # for each trip to a site, the share of it that had gone by
        self._notices_s: list[float] = []
        self._bins = [_Bin() for _ in pairwise(_BINS)]
        # Of the trips that have yet to end:
        self._named = defaultdict[TripKey, list[_Named]](list)
        self._events = defaultdict[TripKey, list[Event]](list)
        for batch in batches:
            self._read(batch)

    def _read(self, batch: Batch) -> None:
        if batch.predictions:
            for trip, named in zip(batch.predictions.asked.trips, _named_in(batch.predictions), strict=True):
                self._named[trip.key()].append(named)
        for results in batch.results:
            for event in results.events:
                self._events[event.run, event.vehicle_id, event.trip_id].append(event)
            for finished in results.trips:
                self._score(finished)

    def _score(self, finished: FinishedTrip) -> None:
        trip = finished.trip
        key = (trip.run, trip.vehicle_id, trip.trip_id)
        named = self._named.pop(key, [])
        events = self._events.pop(key, [])
        if not trip.arrived:
            return
        site = finished.sites.end_site if finished.sites else None
        start = trip.ts_ms.item(0) / 1000
        end = trip.ts_ms.item(-1) / 1000
        named = [each for each in named if each.ts <= end]
        self._counts["trips"] += 1
        self._counts.update(event.type for event in events)
        self._calibrate(named, site)
        if not site:
            return

        self._counts["trips_to_a_site"] += 1
        self._notices_s += [end - event.ts for event in events if event.type == "approaching" and event.site == site]
        self._note_when_named(_first_for_good(named, site), start, end)

    def _note_when_named(self, right_since: float | None, start: float, end: float) -> None:
        if right_since:
            self._counts["named"] += 1
        self._named_at.append((right_since - start) / (end - start) if right_since and end > start else 1)

    def _calibrate(self, named: list[_Named], true_site: str | None) -> None:
        for each in named:
            for site, probability in each.sites:
                tally = self._bins[min(bisect_right(_BINS, probability), len(self._bins)) - 1]
                tally.named += 1
                tally.probability_sum += probability
                tally.right += site == true_site

    def as_json(self) -> dict[str, Any]:
        counts = self._counts
        notices_s = self._notices_s

        def share(count: int, of: str) -> float | None:
            return count / counts[of] if counts[of] else None

        return {
            **{name: counts[name] for name in ("trips", "trips_to_a_site", "approaching", "withdrawn")},
            "named_for_good": share(counts["named"], "trips_to_a_site"),
            "named_at": median(self._named_at) if self._named_at else None,
            "precision": share(len(notices_s), "approaching"),
            "recall": share(len(notices_s), "trips_to_a_site"),
            "warned": share(sum(notice_s >= WARNING_S for notice_s in notices_s), "trips_to_a_site"),
            "notice_s": median(notices_s) if notices_s else None,
            "calibration": self._calibration(),
        }

    def _calibration(self) -> list[dict[str, float]]:
        return [
            {
                "from": low,
                "to": high,
                "named": tally.named,
                "probability": tally.probability_sum / tally.named,
                "right": tally.right / tally.named,
            }
            for (low, high), tally in zip(pairwise(_BINS), self._bins, strict=True)
            if tally.named
        ]

    def tables(self) -> list[Table]:
        found = self.as_json()
        rows = [
            [Cell(title), Cell("-" if found[name] is None else f"{found[name]:{form}}")]
            for name, (title, form) in _MEASURES.items()
        ]
        texts = ("{from:.0%} to {to:.0%}", "{named:,}", "{probability:.1%}", "{right:.1%}")
        bins = [[Cell(text.format_map(each)) for text in texts] for each in found["calibration"]]
        columns = ["Probability", "Sites named", "Mean probability", "Trip ended there"]
        return [Table(self.title, ["", ""], rows), Table("How far a site's probability can be trusted", columns, bins)]

    def sections(self) -> list[Table]:
        return self.tables()


def _named_in(predictions: Predictions) -> Iterator[_Named]:
    """For each row, the sites that its message lists."""
    assert predictions.sites is not None and predictions.chances is not None
    names = predictions.sites.names
    numbers = predictions.chances["site"].tolist()
    probabilities = predictions.chances["probability"].round(4).tolist()
    for row, fix_ms in enumerate(predictions.asked.fix_ms.tolist()):
        goal = predictions.goals.get(row)
        if goal:
            sites = [(goal.site, 1.0)] if goal.site else []
        else:
            ranked = zip(numbers[row], probabilities[row], strict=True)
            sites = [(names[number], probability) for number, probability in ranked if number >= 0]
        yield _Named(fix_ms / 1000, sites)


def _first_for_good(named: list[_Named], site: str) -> float | None:
    """The time from which every prediction had the site first, if the last one did."""
    since = None
    for ts, sites in reversed(named):
        best, _ = sites[0] if sites else (None, 0)
        if best != site:
            break
        since = ts
    return since
