"""Scores the times in gps.stops by the `arrived` events that follow them."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal, NamedTuple

import numpy as np

from boundfor.api.inputs import Inputs
from boundfor.engine.batch import Batch
from boundfor.messages import Event
from boundfor.messages.stops import Stops, StopTime
from boundfor.models.serving import Floats
from boundfor.replay.files import read_blocks

# Messages come faster while times are moving. To score them all would give those spells more weight.
EVERY_S = 120
AHEAD = {"1": (1, 1), "2": (2, 2), "3 to 5": (3, 5), "6 to 10": (6, 10), "11 or more": (11, inf)}  # least and most
_ROUNDING_S = 1  # an event can be dated this much after the message that no longer lists its stop

Outcome = Literal["arrived", "skipped", "removed", "open"]
OUTCOMES: tuple[Outcome, ...] = ("arrived", "skipped", "removed", "open")


class _Vehicle(NamedTuple):
    run: str | None
    vehicle_id: str


class _Name(NamedTuple):
    """What ties a stop to its event: its id or, if it has none, its site."""

    id: str | None
    site: str | None

    @classmethod
    def of(cls, stop_id: str | None, site: str | None) -> "_Name":
        return cls(stop_id, None if stop_id else site)


_NAMELESS = _Name(None, None)


class _Forecast(NamedTuple):
    made_ts: float
    ahead: float  # 1 for the next stop
    arrives_ts: float
    earliest_ts: float
    latest_ts: float


@dataclass(slots=True)
class _Listing:
    """A stop, for as long as gps.stops lists it. The same name may be listed again on another round."""

    until_ts: float = inf
    event: Event | None = None  # its `arrived` or `skipped`
    forecasts: "array[float]" = field(default_factory=lambda: array("d"))  # the fields of each _Forecast, end to end

    def outcome(self) -> Outcome:
        if self.event:
            return "arrived" if self.event.type == "arrived" else "skipped"
        return "open" if self.until_ts == inf else "removed"


def carries_plans(inputs: Inputs) -> bool:
    """Whether any ping says where its vehicle is going. It reads the files."""
    for block in read_blocks(inputs.paths, inputs.reading(inputs.wire()).afresh()):
        if any(going_to and going_to.stops for *_, going_to in block.owner):
            return True
    return False


class StopScore:
    """Give it every batch, through `watch`, and then read `as_json`."""

    def __init__(self) -> None:
        self._listings = defaultdict[tuple[_Vehicle, _Name], list[_Listing]](list)  # oldest first
        self._listed: dict[_Vehicle, dict[_Name, _Listing]] = {}  # in each vehicle's latest message
        self._sampled: dict[_Vehicle, float] = {}  # the last period of EVERY_S in which its forecasts were kept
        self._has_nameless = False

    def watch(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """The same batches, each after it has been read."""
        for batch in batches:
            for results in batch.results:
                for message in results.stops:
                    self.add_stops(message)
                for event in results.events:
                    self.add_event(event)
            yield batch

    def add_stops(self, message: Stops) -> None:
        vehicle = _Vehicle(message.run, message.vehicle_id)
        period = message.ts // EVERY_S
        is_sampled = self._sampled.get(vehicle) != period
        self._sampled[vehicle] = period
        before = self._listed.get(vehicle, {})
        listed: dict[_Name, _Listing] = {}
        for ahead, stop in enumerate(message.stops, 1):
            name = _Name.of(stop.id, stop.site)
            if name == _NAMELESS or name in listed:
                self._has_nameless = True
                continue
            listed[name] = before.pop(name) if name in before else self._new_listing(vehicle, name)
            if is_sampled:
                listed[name].forecasts.extend(_forecast_of(stop, ahead, message.ts))
        for gone in before.values():
            gone.until_ts = message.ts
        self._listed[vehicle] = listed

    def add_event(self, event: Event) -> None:
        """Gives an event to the first listing of its stop that has none, and was not over by then."""
        if event.type not in {"arrived", "skipped"}:
            return
        key = (_Vehicle(event.run, event.vehicle_id), _Name.of(event.stop, event.site))
        for listing in self._listings.get(key, []):
            if listing.event is None and event.ts <= listing.until_ts + _ROUNDING_S:
                listing.event = event
                return

    def as_json(self) -> dict[str, Any]:
        listings = [listing for same_name in self._listings.values() for listing in same_name]
        outcomes = Counter(listing.outcome() for listing in listings)
        ahead, late_s, is_inside = np.concatenate([np.empty((0, 3)), *map(_errors_of, listings)]).T
        by_stops_ahead = []
        for label, (least, most) in AHEAD.items():
            among = (least <= ahead) & (ahead <= most)
            if among.any():
                by_stops_ahead.append({"ahead": label, **_summary(late_s[among], is_inside[among])})
        return {
            "stops": len(listings),
            **{outcome: outcomes[outcome] for outcome in OUTCOMES},
            "arrived_share": outcomes["arrived"] / len(listings) if listings else None,
            "some_unnamed": self._has_nameless,
            **_summary(late_s, is_inside),
            "by_stops_ahead": by_stops_ahead,
        }

    def _new_listing(self, vehicle: _Vehicle, name: _Name) -> _Listing:
        listing = _Listing()
        self._listings[vehicle, name].append(listing)
        return listing


def _forecast_of(stop: StopTime, ahead: int, made_ts: float) -> _Forecast:
    return _Forecast(made_ts, ahead, stop.arrives_ts, *stop.arrives_80_ts)


def _errors_of(listing: _Listing) -> Floats:
    """For each forecast made before the arrival: the stops ahead, the seconds late, and 1 if inside the interval."""
    if listing.event is None or listing.event.type != "arrived":
        return np.empty((0, 3))
    true_ts = listing.event.ts
    forecasts = np.array(listing.forecasts).reshape(-1, len(_Forecast._fields))
    made_ts, ahead, arrives_ts, earliest_ts, latest_ts = forecasts.T
    is_inside = (earliest_ts <= true_ts) & (true_ts <= latest_ts)
    errors: Floats = np.column_stack([ahead, true_ts - arrives_ts, is_inside])[made_ts < true_ts]
    return errors


def _summary(late_s: Floats, is_inside: Floats) -> dict[str, float | None]:
    if not len(late_s):
        return {"forecasts": 0} | dict.fromkeys(("mean_error_s", "median_error_s", "mean_late_s", "inside_80"))
    return {
        "forecasts": len(late_s),
        "mean_error_s": float(np.abs(late_s).mean()),
        "median_error_s": float(np.median(np.abs(late_s))),
        "mean_late_s": float(late_s.mean()),
        "inside_80": float(is_inside.mean()),
    }
