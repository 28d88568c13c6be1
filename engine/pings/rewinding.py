"""Lets a model go back a little way in a long trip, so that a late ping does not make it read the whole trip again.

A model only reads on. So its state is copied now and then, and after a late ping it goes on from the newest copy that
is still true. Copies are thinned with age: going back n items costs about n items, and a trip has about log n copies.
A trip shorter than one stride has none. An item is whatever the model reads: a tick, or a fix.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from boundfor.models.serving import TripStart

STRIDE = 128  # items between the newest copies
NEAR = 32  # items that are read again rather than make one more copy
LONG = 2 * STRIDE  # more items than this are read by catching up, never by one request
_SPARE_SLOTS = 64  # the first of a model's slots, for catching up: no trip has one
_ITEMS_QUEUED = 250_000
_ITEMS_AT_ONCE = 16_384


@dataclass(slots=True)
class Snapshot:
    items: int  # that the model had read
    state: Any  # the model's; `TripStart` before the first item; None until the model has caught up


def states_of(snapshots: dict[int, Snapshot]) -> dict[int, Any]:
    return {number: snapshot.state for number, snapshot in snapshots.items()}


class Leg(NamedTuple):
    """Items for a model to read, with no answer wanted."""

    slot: int
    since: Snapshot | None  # or else it goes on from the slot's last leg
    items: NDArray[Any]


def starts_of(legs: list[Leg]) -> dict[int, Any]:
    return {number: leg.since.state for number, leg in enumerate(legs) if leg.since}


@dataclass(slots=True, eq=False)
class Progress:
    """How far one model has read one trip."""

    slot: int
    start: TripStart
    fed: int = 0  # items; 0 if the slot holds nothing that can be used
    snapshot_at: int = STRIDE
    snapshots: Sequence[Snapshot] = ()  # oldest first

    def cut_back(self, intact: int) -> None:
        """Forgets what was read after the first `intact` items, as the rest have changed."""
        if self.fed > intact:
            self.fed = 0
        if self.snapshots and self.snapshots[-1].items > intact:
            self._keep([snapshot for snapshot in self.snapshots if snapshot.items <= intact])

    def add(self, newest: Snapshot) -> None:
        """Adds a snapshot, and drops those that leave no gap longer than their distance from it."""
        kept = [newest]
        starts = [0, *(snapshot.items for snapshot in self.snapshots)]  # each snapshot's predecessor's
        for number in reversed(range(len(self.snapshots))):
            gap = kept[-1].items - starts[number]  # that dropping this one would leave
            if gap > max(STRIDE, newest.items - kept[-1].items):
                kept.append(self.snapshots[number])
        self._keep(kept[::-1])

    def _keep(self, snapshots: list[Snapshot]) -> None:
        self.snapshots = snapshots or ()
        self.snapshot_at = STRIDE + (snapshots[-1].items if snapshots else 0)


@dataclass(slots=True)
class _CatchUp:
    since: Snapshot | None
    done: int
    items: NDArray[Any]  # from `done` on
    stops: list[Snapshot]  # to be filled in, the last first


class Slots:
    """Small numbers, one for each open trip."""

    def __init__(self) -> None:
        self._slots = _SPARE_SLOTS
        self._free_slots = list[int]()

    def take_slot(self) -> int:
        if self._free_slots:
            return self._free_slots.pop()
        self._slots += 1
        return self._slots - 1

    def forget(self, progress: Progress) -> None:
        self._free_slots.append(progress.slot)


class Rewinder(Slots):
    """One model's slots and snapshots. Call `catch_up` before each batch of requests, and `keep` after it."""

    def __init__(self, read: Callable[[list[Leg]], None], snapshot: Callable[[int], Any] | None) -> None:
        super().__init__()
        self._read = read
        self._snapshot = snapshot
        self._queue: list[_CatchUp] = []
        self._queued = 0  # items
        self.due: set[Progress] = set()  # those that have been fed up to `snapshot_at`

    def forget(self, progress: Progress) -> None:
        super().forget(progress)
        self.due.discard(progress)

    def resume(self, progress: Progress, intact: int, length: int, read: Callable[[int], NDArray[Any]]) -> Snapshot:
        """Where a trip of `length` items goes on from. `read(n)` gives its items from the nth on.

        The next late ping probably falls near this one, so the snapshot is made near `intact` if there is none.
        """
        since = progress.snapshots[-1] if progress.snapshots else Snapshot(0, progress.start)
        stop = length - NEAR if length - intact > LONG else intact
        if not self._snapshot or length <= STRIDE or stop - since.items <= NEAR:
            return since
        if since.state is None or len(self._queue) == _SPARE_SLOTS or self._queued > _ITEMS_QUEUED:
            self.catch_up()
        for items in reversed(range(stop, since.items, -STRIDE)):
            progress.add(Snapshot(items, None))
        stops = [snapshot for snapshot in reversed(progress.snapshots) if snapshot.state is None]
        self._queue.append(_CatchUp(since, since.items, read(since.items)[: stop - since.items], stops))
        self._queued += stop - since.items
        return stops[0]

    def catch_up(self) -> None:
        """Has the model make the snapshots that `resume` promised, a bounded number of items at a time."""
        going = dict(enumerate(self._queue))
        self._queue = []
        self._queued = 0
        while going and self._snapshot:
            legs = []
            for slot, work in going.items():
                count = min(work.stops[-1].items - work.done, _ITEMS_AT_ONCE // len(going))
                legs.append(Leg(slot, work.since, work.items[:count]))
                work.since = None
                work.done += count
                work.items = work.items[count:]
            self._read(legs)
            for slot, work in going.items():
                if work.done == work.stops[-1].items:
                    work.stops.pop().state = self._snapshot(slot)
            going = {slot: work for slot, work in going.items() if work.stops}

    def keep(self) -> None:
        """Takes the snapshots that are due."""
        for progress in self.due:
            if self._snapshot and progress.fed >= progress.snapshot_at:
                progress.add(Snapshot(progress.fed, self._snapshot(progress.slot)))
        self.due.clear()
