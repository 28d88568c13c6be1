"""Memory as items that can move to another app: made from a home's stored records or from trips, and taken in again."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping

from boundfor.engine.memory.own import OwnMemories
from boundfor.engine.stored.imports_1 import Item
from boundfor.engine.stored.memory_1 import PageKey
from boundfor.engine.stored.memory_2 import Page, SharedTrip
from boundfor.engine.stored.snapshot import Memory
from boundfor.models.memory import record
from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.shared import SharedMemory
from boundfor.tracks.scales import DAY_MS

_ARCHIVE_MS = 365 * DAY_MS
_DIGEST_BYTES = 8  # with which the key of a shared trip begins


def items_of_home(memory: Memory) -> list[Item]:
    """One home's memory, which must be in the current format.

    A trip of the fleet's is left out if its vehicle has no memory of its own any more. Only a digest of that
    vehicle's id is left, which does not show where its new home is, so nothing could erase the trip there.
    """
    pages = defaultdict(list)
    for key, value in memory.own.items():
        pages[PageKey.decode(key).vehicle_id].append(Page.decode(value))
    items = []
    for vehicle_id, some in pages.items():
        whole = Page(some[-1].heard_ms, some[-1].lag_ms, b"".join(page.trips for page in some))
        items.append(Item(vehicle_id, shared=False, value=whole.encode()))
    by_digest = {record.digest(vehicle_id).tobytes(): vehicle_id for vehicle_id in pages}
    for key, value in memory.shared.items():
        owner = by_digest.get(key[:_DIGEST_BYTES])
        if owner is not None:
            items.append(Item(owner, shared=True, value=value))
    return items


def lag_of_history(vehicles: Mapping[str, OwnMemory], present_ms: int) -> int:
    """How much younger than their dates trips from files count as being. As a rule, not at all.

    Files that end over a year ago are of no use to live pings, so they are being tried on others of their time. As in
    a replay, their latest trip counts as having ended now.
    """
    latest_ms = max(map(_latest_ms, vehicles.values()), default=present_ms)
    return present_ms - latest_ms if present_ms - latest_ms > _ARCHIVE_MS else 0


def items_of_history(vehicles: Mapping[str, OwnMemory], present_ms: int) -> list[Item]:
    """What was learned from files. As many of the latest trips as the fleet's memory holds are shared, oldest first."""
    lag_ms = lag_of_history(vehicles, present_ms)
    items = []
    for name, vehicle in vehicles.items():
        page = Page(min(_latest_ms(vehicle) + lag_ms, present_ms), lag_ms, b"".join(vehicle.records()))
        items.append(Item(name, shared=False, value=page.encode()))
    trips = ((record.known_ms(trip), name, trip) for name, vehicle in vehicles.items() for trip in vehicle.records())
    for known_ms, name, trip in reversed(heapq.nlargest(SharedMemory().max_trips, trips)):
        shared = SharedTrip(min(known_ms + lag_ms, present_ms), trip)
        items.append(Item(name, shared=True, value=shared.encode()))
    return items


def _latest_ms(vehicle: OwnMemory) -> int:
    return record.known_ms(vehicle.records()[-1])


def count_trips(items: Iterable[Item]) -> int:
    """The trips of the vehicles' own, in items of the current format."""
    return sum(len(Page.decode(item.value).trips) // record.SIZE for item in items if not item.shared)


def merge_own(own: OwnMemories, item: Item, before_ms: int, plausible_ms: int) -> list[bytes]:
    """Adds an item's trips to those that its vehicle has. Returns the trips that expired or made room.

    `before_ms` is as for `OwnMemories.expire`. Of the two lags the shorter holds, so that no trip grows younger.
    """
    page = Page.decode(item.value)
    merged = OwnMemory(item.vehicle_id, [page.trips])
    lag_ms = page.lag_ms
    latest_ms = page.heard_ms - page.lag_ms
    dropped = []
    held = own.vehicles.get(item.vehicle_id)
    if held is not None:
        new_trips = [trip for trip in merged.records() if not held.holds(trip)]
        if not new_trips:
            return []
        merged = OwnMemory(item.vehicle_id, held.records())
        for trip in new_trips:
            dropped += merged.add(trip, plausible_ms)
        lag_ms = min(lag_ms, held.lag_ms)
        latest_ms = max(latest_ms, held.heard_ms - held.lag_ms)
    dropped += merged.expire(before_ms - lag_ms)
    own.erase(item.vehicle_id)
    if len(merged):
        own.put(item.vehicle_id, merged.records(), latest_ms + lag_ms, lag_ms)
    return dropped


def trip_to_share(own: OwnMemories, item: Item) -> SharedTrip | None:
    """An item's trip, no younger than in its vehicle's own memory. None unless that holds it."""
    shared = SharedTrip.decode(item.value)
    if shared is None or not shared.trip:
        return None
    vehicle = own.vehicles.get(item.vehicle_id)
    if vehicle is None or not vehicle.holds(shared.trip):
        return None
    return SharedTrip(min(shared.heard_ms, record.known_ms(shared.trip) + vehicle.lag_ms), shared.trip)
