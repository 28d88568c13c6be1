"""Scores the sites in predictions, and `approaching`, by what the worker's processor says of finished trips."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import median
from typing import Any, ClassVar

import orjson

from boundfor.api.runner import Sent
from boundfor.models.report import Cell, Table
from boundfor.tracks.trip import ARRIVALS

KINDS = ("predictions", "events", "trips")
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


class SiteScore:
    title: ClassVar[str] = "Sites and events"
    notes = ("Sites and events are scored on every trip, fed in time order as to a worker that learns as it goes.",)

    def __init__(self, sent: Iterable[Sent]) -> None:
        """`sent` has each batch's messages of `KINDS`, in that order."""
        self._counts = Counter[str]()
        self._named_at = list[float]()
        self._notices_s = list[float]()
        self._bins = [[0, 0.0, 0] for _ in _BINS[1:]]  # sites named, their probabilities, those that were right
        said = defaultdict[tuple[object, ...], list[dict[str, Any]]](list)
        for kind, values in sent:
            for message in map(orjson.loads, values):
                key = message.get("run"), message["vehicle_id"], message["trip_id"]
                if kind != "trips":
                    said[key].append({name: message.get(name) for name in ("ts", "sites", "type", "site")})
                    continue
                messages = said.pop(key, [])
                end = message["end_ts"]
                if message["reason"] in ARRIVALS:
                    self._add(message, [each for each in messages if each["ts"] <= end or each["type"]])

    def _add(self, trip: dict[str, Any], messages: list[dict[str, Any]]) -> None:
        site = trip["end_site"]
        start = trip["start_ts"]
        end = trip["end_ts"]
        right_since = None
        self._counts.update(trips=1, trips_to_a_site=bool(site))
        for message in messages:
            if message["type"]:
                self._counts[message["type"]] += 1
                if message["type"] == "approaching" and site and message["site"] == site:
                    self._notices_s.append(end - message["ts"])
                continue
            is_right = bool(named := message["sites"]) and named[0]["name"] == site
            right_since = (right_since or message["ts"]) if is_right else None
            for each in named:
                tally = self._bins[min(bisect_right(_BINS, each["probability"]), len(self._bins)) - 1]
                tally[:] = tally[0] + 1, tally[1] + each["probability"], tally[2] + (each["name"] == site)
        if site:
            self._counts["named"] += bool(right_since)
            self._named_at.append((right_since - start) / (end - start) if right_since and end > start else 1)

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
            "calibration": [
                {"from": low, "to": high, "named": named, "probability": total / named, "right": right / named}
                for low, high, (named, total, right) in zip(_BINS, _BINS[1:], self._bins, strict=False)
                if named
            ],
        }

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
