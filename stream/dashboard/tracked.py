"""One vehicle: where it was last seen, what it is doing, and how fresh that is."""

from dataclasses import dataclass, field
from typing import NamedTuple

from boundfor.messages import Event, Prediction, Stops
from boundfor.stream.dashboard.answers import Stop, VehicleState
from boundfor.stream.dashboard.clocks import ReplayClock
from boundfor.stream.dashboard.rounds import Round
from boundfor.stream.dashboard.shown import MIN_QUIET_S, Shown
from boundfor.tracks.geo.distances import distance_m

# A vehicle is still where it arrived within the first distance or, if it is standing, the second.
_ON_THE_SPOT_M = 50
_IN_THE_YARD_M = 250


class Position(NamedTuple):
    ts: float
    lat: float
    lon: float
    at: float  # when it came, by the wall clock


class LastReject(NamedTuple):
    reason: str
    at: float


@dataclass(slots=True)
class Tracked:
    """It has a position, unless nothing but rejects has come."""

    vehicle_id: str
    clock: ReplayClock | None = None  # None unless it is replayed
    round: Round = field(default_factory=Round)
    position: Position | None = None
    trip: Shown | None = None  # the newest, open or ended
    last_trip: Shown | None = None  # the newest that has ended
    reject: LastReject | None = None
    at: float = 0  # when it last changed, by the wall clock
    version: int = 0

    def show(self, trip: Shown) -> None:
        """Takes its newest trip, which has begun, advanced or ended."""
        self.trip = trip
        is_seen_since = bool(self.round.ahead) and self.position is not None and self.position.ts > trip.ts
        if not is_seen_since:
            self.position = Position(trip.ts, *trip.place, trip.at)

    def add_stops(self, message: Stops, at: float) -> None:
        self.round.add_stops(message)
        if self.position is None or message.seen_ts > self.position.ts:
            self.position = Position(message.seen_ts, message.lat, message.lon, at)

    def as_of_last_trip(self) -> "Tracked | None":
        if self.last_trip is None:
            return None
        past = Tracked(self.vehicle_id, self.clock)
        past.show(self.last_trip)
        if self.trip is self.last_trip:
            past.round.movement = self.round.movement
        return past

    @property
    def run(self) -> str | None:
        return self.clock.run if self.clock else None

    @property
    def prediction(self) -> Prediction | None:
        """That of its open trip, unless it is about a stop that is no longer to be made."""
        if self.trip is None or self.trip.ending or self.trip.prediction is None:
            return None
        prediction = self.trip.prediction
        is_plan_over = not self.round.ahead and self.round.ts is not None and self.round.ts >= prediction.ts
        return None if is_plan_over and prediction.basis == "told" else prediction

    @property
    def eta_s(self) -> int | None:
        """The time to its next stop, or else to its predicted destination, from its position."""
        if self.round.ahead and self.position:
            return max(0, round(self.round.ahead[0].arrives_ts - self.position.ts))
        prediction = self.prediction
        return prediction.eta_s if prediction else None

    @property
    def arrival(self) -> Event | None:
        """The event of its arrival, for as long as it is there. No `departed` follows a stop that is only passed."""
        event = self.round.movement
        if event is None or event.type != "arrived" or self.position is None:
            return None
        is_moving = self.trip is not None and self.trip.is_moving and self.trip.ts == self.position.ts
        away_m = distance_m(event.lat, event.lon, self.position.lat, self.position.lon)
        return event if away_m <= (_ON_THE_SPOT_M if is_moving else _IN_THE_YARD_M) else None

    @property
    def quiet_s(self) -> float:
        return self.trip.quiet_s if self.trip else MIN_QUIET_S

    @property
    def delay_s(self) -> float:
        """How old its position was when it came. A replay keeps the times of the past, and is never delayed."""
        return 0 if self.clock or self.position is None else max(0, self.position.at - self.position.ts)

    def silence_s(self, now: float) -> float:
        """The time since its position came: in a replay, by the replay's clock."""
        if self.position is None:
            return max(0, now - self.at)
        waited_s = max(0, now - self.position.at)
        return max(waited_s, self.clock.read(now) - self.position.ts) if self.clock else waited_s

    def age_s(self, now: float) -> float:
        """How old its position is."""
        return self.silence_s(now) + self.delay_s

    def now_ts(self, now: float) -> float:
        """The time by its own clock, as far as its pings have come."""
        return self.position.ts + self.silence_s(now) if self.position else now

    def state(self, now: float) -> VehicleState:
        state = self._state_by_position(now)
        return "rejected" if state in ("silent", "lost") and self._is_being_rejected(now) else state

    def next_stop(self, now: float) -> Stop | None:
        return self.round.next_stop(self.now_ts(now))

    def is_late(self, now: float) -> bool:
        """Whether it is expected at some stop after that is due."""
        if self.round.ahead:
            return self.round.is_late(self.now_ts(now))
        prediction = self.prediction
        if prediction is None or prediction.due_ts is None or self.arrival:
            return False
        return prediction.ts + (prediction.eta_s or 0) > prediction.due_ts

    def left_s(self, eta_s: int | None, now: float) -> int | None:
        """What is left of `eta_s`, which was counted from its position. None unless it is live."""
        if eta_s is None or self.state(now) != "live":
            return None
        return max(0, round(eta_s - self.age_s(now)))

    def _state_by_position(self, now: float) -> VehicleState:
        if self.position is None:
            return "rejected"
        movement = self.round.movement
        if movement and movement.type == "lost" and movement.ts >= self.position.ts:
            return "lost"
        if self.trip is None or self.trip.ending:
            return "between_trips"
        return "arrived" if self.arrival else self._freshness(now)

    def _freshness(self, now: float) -> VehicleState:
        silence_s = self.silence_s(now)
        if silence_s > self.quiet_s or (self.clock and self.clock.is_over(now)):
            return "silent"
        return "delayed" if silence_s + self.delay_s > self.quiet_s else "live"

    def _is_being_rejected(self, now: float) -> bool:
        if self.reject is None or self.position is None:
            return False
        return self.reject.at > self.position.at and now - self.reject.at <= self.quiet_s
