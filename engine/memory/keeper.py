"""Which trips are remembered, from when, and until when."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from boundfor.engine.fleet_state import FleetState
from boundfor.engine.memory.moving import merge_own, trip_to_share
from boundfor.engine.memory.own import OwnMemories
from boundfor.engine.memory.shared import FleetMemory
from boundfor.engine.stored.imports_1 import Item
from boundfor.models.memory.record import remember
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.open_trip import OpenTrip
from boundfor.tracks.runs import is_simulated
from boundfor.tracks.scales import ABSENCE_MS, DAY_MS
from boundfor.tracks.trip import Trip

_SWEEP_MS = 3_600_000  # a sweep reads every vehicle
_CLOCK_SLACK_MS = DAY_MS  # a trip that ends further ahead than this is the first to make room
_END_OF_TIME_MS = 2**62


@dataclass(kw_only=True, eq=False)
class PingState(FleetState):
    items: OwnMemories = field(default_factory=OwnMemories)
    memory_swept_ms: int = -_END_OF_TIME_MS  # not part of a checkpoint


class Keeper:
    def __init__(self, keeping: Keeping, timeout_ms: int, learns: bool, shares: bool) -> None:
        """Only a destination model `shares` trips. If it `learns` nothing, trips still expire and are erased."""
        self.shared = FleetMemory(keeping.shares)
        self._keeping = keeping
        self._timeout_ms = timeout_ms
        self.learns = learns and keeping.history_days > 0
        self._shares = shares

    def remember(self, state: PingState, trip: Trip, closed_ms: int | None, states: int) -> None:
        """Adds a finished trip to its vehicle's memory and the fleet's.

        `closed_ms` is the time of the ping that showed the trip to be over, or None if silence did.
        Only later pings draw on it, so a second replay learns nothing sooner than the first did.
        """
        end_ms = int(trip.ts_ms[-1])
        if not self.learns or is_simulated(trip.run):
            return
        if end_ms > _present_ms() + ABSENCE_MS:  # on so wrong a clock, it would never expire
            return
        latest_ms = end_ms + (0 if trip.reason == "end" else self._timeout_ms)
        summary = remember(trip, min(closed_ms or latest_ms, latest_ms))
        if summary:
            self.keep(state, trip.vehicle_id, summary, state.clock.now_ms)
            self._trim(state, states)

    def keep(self, state: PingState, vehicle_id: str, summary: bytes, heard_ms: int) -> None:
        """Adds the record of a trip to both memories.

        The fleet's takes only what the vehicle's own does, and drops what that drops, so no vehicle can flood it.
        """
        keep_ms = self._keeping.history_days * DAY_MS
        dropped = state.items.add(vehicle_id, summary, heard_ms, keep_ms, _present_ms() + _CLOCK_SLACK_MS)
        self.shared.withdraw(state, dropped)
        if self._shares and summary not in dropped:
            self.shared.add(state, summary, heard_ms)

    def take_in(self, state: PingState, items: Sequence[Item], states: int, present_ms: int) -> None:
        """Adds imported trips to both memories, within the same limits as any others. They keep their ages."""
        before_ms = present_ms - self._keeping.history_days * DAY_MS
        for item in items:
            if not item.shared:
                self.shared.withdraw(state, merge_own(state.items, item, before_ms, _present_ms() + _CLOCK_SLACK_MS))
                continue
            shared = trip_to_share(state.items, item) if self._shares else None
            if shared and shared.heard_ms >= before_ms and self.shared.has_room_for(state, shared.heard_ms):
                self.shared.add(state, shared.trip, shared.heard_ms)
        state.items.sort_by_silence()
        self._trim(state, states)

    def note_start(self, state: PingState, started: OpenTrip, states: int) -> None:
        """Remembers the vehicle's trip before a long gap, as its next one begins.

        Live, silence would have ended that trip by now. In a file or a fast replay it still awaits late pings.
        """
        tracker = state.fleet.tracker_of(started.source)
        if not (self.learns and tracker):
            return
        for trip in tracker.cutter.awaiting():
            if started.origin_ms - trip.ts_ms[-1] > self._timeout_ms:
                self.remember(state, trip, None, states)

    def erase(self, state: PingState, vehicle_id: str) -> None:
        state.items.erase(vehicle_id)
        self.shared.erase(state, vehicle_id)

    def sweep(self, state: PingState, states: int, present_ms: int) -> None:
        """Now and then, deletes the trips that are too old."""
        now_ms = state.clock.age_ms(present_ms)
        if state.counts["imported"]:  # those trips age even on a partition that has never had a ping
            now_ms = max(now_ms, present_ms)
        days = self._keeping.history_days
        if abs(now_ms - state.memory_swept_ms) >= _SWEEP_MS:
            state.memory_swept_ms = now_ms
            before_ms = now_ms - days * DAY_MS if days else _END_OF_TIME_MS
            state.items.expire(before_ms)
            self.shared.expire(state, before_ms)
            self._trim(state, states)

    def _trim(self, state: PingState, states: int) -> None:
        forgotten = state.items.trim(self._keeping.max_memory_mb * 1_000_000 // states)
        if forgotten:
            state.counts["crowded_out"] += forgotten


def _present_ms() -> int:
    return time.time_ns() // 1_000_000
