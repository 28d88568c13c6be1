"""One partition's open trips, with what the engine keeps beside each."""

from collections import defaultdict
from dataclasses import dataclass, field

from boundfor.engine.guesses import Guesses
from boundfor.engine.state import PartitionState
from boundfor.tracks.fleet import Fleet
from boundfor.tracks.trip_state import TripState


@dataclass(slots=True)
class Saved:
    """How the changelog knows a trip."""

    serial: int
    revision: int = -1  # of the facts that it holds
    facts: bytes = b""  # those, as making them again for each round would cost more than all the rest of an entry


@dataclass(kw_only=True, eq=False)
class FleetState(PartitionState):
    fleet: Fleet
    guesses: defaultdict[TripState, Guesses] = field(default_factory=lambda: defaultdict(Guesses))  # the model's
    # Not part of a checkpoint:
    saved: dict[TripState, Saved] = field(default_factory=dict)
    forgotten: list[int] = field(default_factory=list)  # serials of dropped trips that the changelog still holds
    recovered: list[TripState] = field(default_factory=list)  # that the model may not have read yet
    superseded: list[TripState] = field(default_factory=list)  # recovered beside a later one of their key, and to end
    swept_ms: int = 0

    def forget(self, trip: TripState) -> None:
        """Drops what is kept beside a trip that the fleet has dropped."""
        self.guesses.pop(trip, None)
        saved = self.saved.pop(trip, None)
        if saved:
            self.forgotten.append(saved.serial)
