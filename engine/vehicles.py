"""What the engine keeps of a vehicle whatever becomes of its trips, and for as long as it has something to keep."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from boundfor.engine.errand import Errand
from boundfor.tracks.scales import DAY_MS

_KEPT_MS = 7 * DAY_MS  # after it was last touched


@dataclass(slots=True, eq=False)
class VehicleState:
    run: str | None
    vehicle_id: str
    touched_ms: int  # on the clock by which silence is judged
    waiting: list[Errand] = field(default_factory=list)  # for trips that have not begun
    serial: int = 0  # by which the changelog knows it, once it does


class Vehicles:
    """A state that is handed out by `edit` is saved at the next checkpoint. One from `get` must only be read."""

    def __init__(self) -> None:
        self.states: OrderedDict[VehicleState, None] = OrderedDict()  # the longest untouched first
        self.unsaved: dict[VehicleState, None] = {}  # until whoever saves them clears this
        self.forgotten: list[int] = []  # serials of removed states that the changelog still holds, likewise
        self._by_id: dict[str, dict[str | None, VehicleState]] = {}  # and then by run

    def get(self, run: str | None, vehicle_id: str) -> VehicleState | None:
        runs = self._by_id.get(vehicle_id)
        return runs.get(run) if runs else None

    def edit(self, run: str | None, vehicle_id: str, now_ms: int) -> VehicleState:
        """The vehicle's state, which is made if it has none."""
        state = self.get(run, vehicle_id) or self._enter(VehicleState(run, vehicle_id, now_ms))
        state.touched_ms = max(state.touched_ms, now_ms)
        self.states.move_to_end(state)
        self.unsaved[state] = None
        return state

    def remove(self, state: VehicleState) -> None:
        runs = self._by_id[state.vehicle_id]
        del runs[state.run]
        if not runs:
            del self._by_id[state.vehicle_id]
        del self.states[state]
        self.unsaved.pop(state, None)
        if state.serial:
            self.forgotten.append(state.serial)

    def erase(self, vehicle_id: str) -> None:
        for state in list(self._by_id.get(vehicle_id, {}).values()):
            self.remove(state)

    def trim(self, now_ms: int, most: int) -> None:
        """Forgets those that have been untouched for too long, and then the longest untouched past the limit."""
        while self.states:
            oldest = next(iter(self.states))
            if len(self.states) <= most and now_ms - oldest.touched_ms <= _KEPT_MS:
                return
            self.remove(oldest)

    def restore(self, states: Iterable[VehicleState]) -> None:
        """Takes in states from a checkpoint."""
        for state in sorted(states, key=attrgetter("touched_ms")):
            self._enter(state)

    def _enter(self, state: VehicleState) -> VehicleState:
        self._by_id.setdefault(state.vehicle_id, {})[state.run] = state
        self.states[state] = None
        return state
