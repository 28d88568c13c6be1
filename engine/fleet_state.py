"""One partition's fleet, with what the engine keeps beside each of its trackers and vehicles."""

from collections import defaultdict
from dataclasses import dataclass, field

from boundfor.engine.guesses import Guesses
from boundfor.engine.plans.vehicles import Vehicle, Vehicles
from boundfor.engine.state import PartitionState
from boundfor.tracks.fleet import Fleet
from boundfor.tracks.source import Source
from boundfor.tracks.tracker import Tracker


@dataclass(slots=True)
class Saved:
    """How the changelog knows a tracker."""

    serial: int
    guesses: Guesses  # the tracker's, in `FleetState.guesses`
    revision: int = -1  # of the tracker, when its facts were made
    facts: bytes = b""  # those, as making them again for each round would cost more than all the rest of an entry


@dataclass(kw_only=True, eq=False)
class FleetState(PartitionState):
    fleet: Fleet
    vehicles: Vehicles = field(default_factory=Vehicles)
    guesses: defaultdict[Source, Guesses] = field(default_factory=lambda: defaultdict(Guesses))  # the model's
    # Not part of a checkpoint:
    saved: dict[Source, Saved] = field(default_factory=dict)
    forgotten: list[int] = field(default_factory=list)  # serials of forgotten trackers that the changelog still holds
    recovered: list[Tracker] = field(default_factory=list)  # whose trips the models may not have read yet
    superseded: list[Tracker] = field(default_factory=list)  # recovered beside a later one of their key, and to end
    swept_ms: int = 0

    def head_for(self, vehicle: Vehicle) -> None:
        """Tells the tracker that cuts a vehicle's trips by its stays, if there is one, where it is bound for."""
        tracker = self.fleet.trackers.get((vehicle.run, vehicle.vehicle_id, None))
        if tracker:
            tracker.cutter.head_for(vehicle.bound_for())

    def forget(self, source: Source) -> None:
        """Drops what is kept beside a tracker that the fleet has forgotten."""
        self.guesses.pop(source, None)
        saved = self.saved.pop(source, None)
        if saved:
            self.forgotten.append(saved.serial)
