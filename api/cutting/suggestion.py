"""Looks for trip settings that suit a fleet better, by cutting its trips again.

A trip that ends where it began has usually gone past the end that mattered: a terminus, a pier or a customer, where the
vehicle stopped too briefly or too loosely for the settings.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from boundfor.api.cutting.survey import has_own_id, is_round_trip
from boundfor.tracks.fleet import cut_trips
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.trip import Trip

_LEAST_TRIPS = 10
_MANY_ROUND = 0.25  # of the time on the road: below this, round trips are just some of the fleet's trips
_CLEARLY_FEWER = 0.75  # of the time in round trips that may be left, for other settings to be worth naming
_NEARLY_BEST = 0.05  # of the time on the road: settings within this of the best are as good, and the mildest is named
_STOPS_S = (120, 60)  # the first that is shorter than the user's is tried
_WIDENINGS = (1, 2)  # of the stop radius


class Suggestion(NamedTuple):
    stop_s: int
    stop_radius_m: float
    round_before: float  # the share of the time on the road that is in round trips, as they were cut
    round_after: float  # and with these settings


def suggest(trips: Sequence[Trip], rules: Rules) -> Suggestion | None:
    """The mildest settings that cut most round trips at their far end, if there are many and any settings do."""
    trips = [trip for trip in trips if not has_own_id(trip)]
    if len(trips) < _LEAST_TRIPS:
        return None
    before = _round_share(trips)
    if before < _MANY_ROUND:
        return None
    tried = [
        Suggestion(other.stop_s, other.stop_radius_m, before, _round_share(_cut_again(trips, other)))
        for other in _keener_rules(rules)
    ]
    best = min(each.round_after for each in tried)
    if best > _CLEARLY_FEWER * before:
        return None
    return next(each for each in tried if each.round_after <= min(best + _NEARLY_BEST, _CLEARLY_FEWER * before))


def _keener_rules(rules: Rules) -> Iterator[Rules]:
    """Rules that find more stops, the mildest first."""
    shorter = [stop_s for stop_s in _STOPS_S if stop_s < rules.stop_s]
    for stop_s in (rules.stop_s, *shorter[:1]):
        for widening in _WIDENINGS:
            other = replace(rules, stop_s=stop_s, stop_radius_m=widening * rules.stop_radius_m)
            if other != rules:
                yield other


def _cut_again(trips: Sequence[Trip], rules: Rules) -> list[Trip]:
    pieces: list[Trip] = []
    for trip in trips:
        fixes = zip(trip.ts_ms.tolist(), trip.lat.tolist(), trip.lon.tolist(), strict=True)
        pieces += cut_trips((Ping(trip.vehicle_id, *fix) for fix in fixes), rules, Counter())
    return pieces


def _round_share(trips: Sequence[Trip]) -> float:
    """By time and not by count, which cutting more often would lower by itself."""
    durations_ms = [trip.ts_ms.item(-1) - trip.ts_ms.item(0) for trip in trips]
    round_ms = sum(duration_ms for duration_ms, trip in zip(durations_ms, trips, strict=True) if is_round_trip(trip))
    return round_ms / max(1, sum(durations_ms))
