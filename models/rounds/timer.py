"""Times the stops of a plan: a schedule now and then, and an outlook from it at any fix."""

from collections.abc import Sequence

import numpy as np

from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.rounds.next_stop import Situation, time_next_stop
from boundfor.models.rounds.outlook import Outlook
from boundfor.models.rounds.recall import WORK, Memories
from boundfor.models.rounds.scheduling import NOT_GIVEN, STOP, fill_schedule
from boundfor.models.rounds.types import EXPECTED, MAX_VISITS, Estimate, Schedule, Stop, Visit
from boundfor.tracks.fix import PACKED, SIZE, UNITS, Fix

OpenTrip = tuple[bytearray, int, int]  # packed fixes, and the numbers from which and up to which they are the trip's

_NO_TRIP = (bytearray(), 0, 0)
_BRIEF_MS = 300_000  # a shorter stay seldom ends a trip


class RoundTimer:
    """Keeps nothing of a vehicle: an answer is a function of the arguments and of the two memories."""

    def __init__(self, shared: SharedMemory | None, history_s: int) -> None:
        """Trips that ended more than `history_s` before a fix do not vote, whether or not they have been dropped."""
        self.shared = shared
        self.history_s = history_s
        self._scratch = np.zeros(1, WORK)
        self._no_own = OwnMemory("")
        self._no_shared = SharedMemory(0)

    def schedule(
        self,
        own: OwnMemory | None,
        stops: Sequence[Stop],
        fix: Fix,
        trip: OpenTrip | None = None,
        visits: Sequence[Visit] = (),
    ) -> Schedule:
        """Times the leg to each stop and the stay there.

        `visits` are the vehicle's latest, oldest first. They show how today's legs and stays compare with memory's.
        """
        fix_ms, _, _ = fix
        fixes, start, end = _checked(trip)
        origin = Fix(*PACKED.unpack_from(fixes, start * SIZE)) if start < end else fix
        latest = visits[-MAX_VISITS:]
        is_brisk = _stays_briefly(latest)
        ahead = np.array([_row(stop, is_brisk=is_brisk) for stop in stops], STOP)
        visited = np.array([_row(*visit, is_brisk=is_brisk) for visit in latest], STOP)
        expected = np.zeros(len(stops) + 1, EXPECTED)
        memory = self._memory(own, fix_ms)
        slowness = fill_schedule(expected, self._scratch, memory, ahead, visited, _point(origin), _point(fix))
        return Schedule(fix_ms, slowness, expected.tobytes())

    def outlook(
        self,
        own: OwnMemory | None,
        stops: Sequence[Stop],
        schedule: Schedule,
        first: int,
        fix: Fix,
        trip: OpenTrip | None = None,
        standing_since_ms: int | None = None,
        last_visit: Visit | None = None,
        *,
        replanned_ms: int | None = None,
        will_be_told: bool = False,
    ) -> Outlook:
        """Times the way from a fix to `stops[first]`. The schedule must have been made for these `stops`.

        `replanned_ms` is when it was given this round, if that was since it reached its `last_visit`.
        If the outlook `will_be_told` the told network's answer, it spares the work that this would replace.
        """
        if not 0 <= first < len(stops) or len(schedule.legs) != (len(stops) + 1) * EXPECTED.itemsize:
            raise IndexError(f"stop {first} is not in the schedule, or that was made for other stops")
        fix_ms, lat, lon = fix
        stop = stops[first]
        serving_ms = None
        left_ms = None
        if last_visit and last_visit.left_ms is None:
            serving_ms = last_visit.arrived_ms
        elif last_visit and not last_visit.stop.passing:
            left_ms = last_visit.left_ms
        situation = Situation(
            lat=lat / UNITS,
            lon=lon / UNITS,
            ts=fix_ms / 1000,
            stop_lat=float(stop.lat),
            stop_lon=float(stop.lon),
            stop_radius_m=float(stop.radius_m),
            stop_is_passed=stop.passing,
            stop_is_drop=_is_drop(stop, is_brisk=last_visit is not None and _stays_briefly([last_visit])),
            row=first + 1,
            slowness=float(schedule.slowness),
            standing_since=_seconds(standing_since_ms),
            serving_since=_seconds(serving_ms),
            has_dwell=last_visit is not None and last_visit.stop.dwell_s is not None,
            replanned=_seconds(replanned_ms),
            left_stay=_seconds(left_ms),
            will_be_told=will_be_told,
        )
        memory = self._memory(own, fix_ms)
        found = time_next_stop(self._scratch, memory, tuple(situation), schedule.legs, *_checked(trip))
        return Outlook(schedule.legs, situation.row, *found)

    def warm_up(self) -> None:
        """Has numba compile its loops, or load them from its cache, now and not on the first plan."""
        fix = Fix(10**12, 0, 0)
        stops = [Stop(1.0, 1.0)]
        outlook = self.outlook(None, stops, self.schedule(None, stops, fix), 0, fix)
        outlook.times()
        outlook.times(Estimate(1.0, 1.0, 1.0))

    def _memory(self, own: OwnMemory | None, fix_ms: int) -> tuple[object, ...]:
        own = self._no_own if own is None else own
        shared = self._no_shared if self.shared is None else self.shared
        since_s = fix_ms // 1000 - self.history_s
        before_s = (fix_ms + 999) // 1000
        memories = Memories(
            since_s, before_s, own.vehicle, own.words,
            shared.trips, shared.keys, shared.slots, shared.counts, shared.ends.place_of, shared.ends.places(),
        )  # fmt: skip
        return tuple(memories)


def _checked(trip: OpenTrip | None) -> OpenTrip:
    """Compiled code checks no bounds."""
    if trip is None:
        return _NO_TRIP
    fixes, start, stop = trip
    if not 0 <= start < stop <= len(fixes) // SIZE:
        raise IndexError(f"there are no fixes from {start} to {stop}")
    return trip


def _point(fix: Fix) -> tuple[float, float, float]:
    """The fields of a `Point`."""
    ts_ms, lat, lon = fix
    return lat / UNITS, lon / UNITS, ts_ms / 1000


def _stays_briefly(visits: Sequence[Visit]) -> bool:
    """Whether most of the stays that are over were brief."""
    stays_ms = [left_ms - arrived_ms for stop, arrived_ms, left_ms in visits if left_ms and not stop.passing]
    return 2 * sum(stay_ms < _BRIEF_MS for stay_ms in stays_ms) > len(stays_ms)


def _is_drop(stop: Stop, *, is_brisk: bool) -> bool:
    """Whether the way to a stop is timed without the halts inside remembered trips.

    Where stays are long and learned, as a ferry's are, trips are legs, and a halt inside one will be made again.
    """
    return not stop.passing and (is_brisk or stop.dwell_s is not None)


def _row(stop: Stop, arrived_ms: int | None = None, left_ms: int | None = None, *, is_brisk: bool) -> tuple[float, ...]:
    """The fields of STOP."""
    dwell_s = NOT_GIVEN if stop.dwell_s is None else stop.dwell_s
    is_drop = _is_drop(stop, is_brisk=is_brisk)
    return stop.lat, stop.lon, stop.radius_m, stop.passing, is_drop, dwell_s, _seconds(arrived_ms), _seconds(left_ms)


def _seconds(ts_ms: int | None) -> float:
    return NOT_GIVEN if ts_ms is None else ts_ms / 1000
