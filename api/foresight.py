"""Finds the pings whose predictions nobody will see, when only each trip's last one is wanted."""

from collections.abc import Sequence

from boundfor.engine.state import Record
from boundfor.tracks.changes import Advanced
from boundfor.tracks.fleet import Fleet
from boundfor.tracks.open_trip import OpenTrip, Update
from boundfor.tracks.ping import Ping

_WORTH_IT = 0.2  # the least share of a batch's pings that it must spare, to pay for cleaning them twice


class Foresight:
    """Cleans each batch just ahead of the engine, in a fleet of its own, and so knows which pings will be answered.

    It gives up for good at a `going_to` or an erasure, with which the engine's trips can differ from its own.
    """

    def __init__(self, like: Fleet) -> None:
        """`like` is the engine's fleet, which has yet to take a ping."""
        self._fleet: Fleet | None = Fleet(like.rules, like.cadence_ms // 1000)

    def superseded(self, records: Sequence[Record]) -> set[int]:
        """The offsets of the decoded records that only carry a trip on, before a later one of them is answered."""
        fleet = self._fleet
        if fleet is None:
            return set()
        superseded: set[int] = set()
        waiting: dict[OpenTrip, list[int]] = {}  # since the trip's last update
        ticks: dict[OpenTrip, int] = {}  # as of that update
        updates = 0
        for record in records:
            ping = record.decoded
            if type(ping) is str:
                continue
            if type(ping) is not Ping or ping.going_to is not None:
                self._fleet = None
                return set()
            outcome = fleet.add(ping)
            changes = fleet.changes
            if type(outcome) is Update:
                trip = outcome.trip
                updates += 1
                superseded.update(waiting.pop(trip, ()))
                if trip in ticks and outcome.changed_from >= ticks[trip]:  # or the models must hear what has changed
                    waiting[trip] = [record.offset]
                ticks[trip] = outcome.ticks
            elif len(changes) == 1 and type(changes[0]) is Advanced:  # it may be answered between ticks
                waiting.setdefault(changes[0].trip, []).append(record.offset)
            changes.clear()
        if min(updates, len(superseded)) < _WORTH_IT * len(records):
            self._fleet = None
        return superseded
