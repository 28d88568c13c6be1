"""The interface through which the worker, `predict` and `evaluate` ask a model that reads fixes, not ticks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from boundfor.models.serving import Ints, TripStart
from boundfor.tracks.fix import SIZE, Fix

S = TypeVar("S")


@dataclass
class FixRequests:
    """A batch, in order. Each request gives a trip its next fixes, one or more, and gets one answer.

    A slot is a small integer under which the follower keeps one open trip's state; the caller hands slots out and
    reuses them. A slot may come up many times in a batch. A request listed in `starts` wipes its slot: with a
    `TripStart` it brings the trip's fixes from the first one on, and with a snapshot those that follow it.
    """

    slots: list[int] = field(default_factory=list)
    fixes: list[bytes] = field(default_factory=list)  # packed, as in `tracks.fix`
    starts: dict[int, TripStart | Any] = field(default_factory=dict)  # by request number

    def by_trip(
        self, blank: Callable[[TripStart], S], states: Mapping[int, S], kept: Callable[[S], bytes]
    ) -> tuple[list[tuple[int, S]], list[bytearray], Ints]:
        """Regroups the batch, for a follower whose snapshots are its `states` by slot. `kept` gives a state's fixes.

        Returns each trip's slot and the state that it goes on from; each trip's kept fixes followed by its new ones;
        and [requests, 2] the trip that each request is about, and how many of those fixes it knows.
        """
        trips: list[tuple[int, S]] = []
        tracks = list[bytearray]()
        trip_of = dict[int, int]()
        asked = []
        for number, (slot, fixes) in enumerate(zip(self.slots, self.fixes, strict=True)):
            start = self.starts.get(number)
            if start or slot not in trip_of:
                if isinstance(start, TripStart):
                    state = blank(start)
                elif start:
                    state = start  # a snapshot
                else:
                    state = states[slot]
                trip_of[slot] = len(trips)
                trips.append((slot, state))
                tracks.append(bytearray(kept(state)))
            track = tracks[trip_of[slot]]
            track += fixes
            asked.append((trip_of[slot], len(track) // SIZE))
        return trips, tracks, np.array(asked)


class Follower(Protocol):
    """A loaded model, with the state of the trips that it is following.

    It may have a method `snapshot(slot)`, for a copy of a slot's state from which any slot can go on. Without one it
    is never given a snapshot, and reads a whole trip again after a late ping. If it has a true attribute `recalls`,
    each `TripStart` has the trips that were remembered of its vehicle when it began.
    """

    name: str  # the `model` field of its messages
    task: str

    def due(self, origin_ms: int, before: Fix, fix: Fix) -> bool:
        """Whether to send a message now that a trip's newest fix, which was `before`, is `fix`.

        The trip began at `origin_ms`. Asked on every ping but the first, which always gets one, so it must be quick.
        """

    def answer(self, requests: FixRequests) -> list[dict[str, Any]]:
        """For each request, the fields of its message that are the model's own.

        An answer depends on the trip's start and its fixes so far, and not on how they were split into requests.
        """
