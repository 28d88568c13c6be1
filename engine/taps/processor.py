"""The processor of taps. Records in, a typed batch out, for the worker and for `predict`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from boundfor.engine.batch import Batch
from boundfor.engine.names import trip_digest
from boundfor.engine.rejects import reject
from boundfor.engine.state import Erasure, PartitionState, Record
from boundfor.engine.stored.migrations import of_riders
from boundfor.engine.taps.store import RiderStore
from boundfor.messages.base import SCHEMA
from boundfor.messages.errors import UnusableError
from boundfor.messages.exit_station import ExitStation, Station
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.ping import seconds
from boundfor.tracks.transit.history import MIN_JOURNEY_S, UNKNOWN
from boundfor.tracks.transit.riders import Placed, Riders
from boundfor.tracks.transit.tap import Tap, decode_tap, encode_tap
from boundfor.tracks.values import parse_id

if TYPE_CHECKING:
    from boundfor.models.exit_station.predictor import Answer, ExitPredictor

_SWEEP_MS = 3_600_000  # a sweep reads every rider
_SCORED_RANKS = 3  # of the stations that are kept, to be compared with the tap-out
_SAMPLE_MS = 1_400_000_000_000


@dataclass(kw_only=True, eq=False)
class RiderState(PartitionState):
    riders: Riders
    # Not part of a checkpoint:
    waiting: list[tuple[Tap, Placed]] = field(default_factory=list)  # to be answered or scored, in order
    swept_ms: int = 0


class TapProcessor:
    """Keeps riders' journeys, and predicts where each tap-in will leave.

    In each state's counts, taps = predictions + exits + erasures + rejects.
    """

    name = "taps"
    held = "riders"
    timeout_ms = _SWEEP_MS
    shared = None
    migrations = of_riders()

    def __init__(self, predictor: "ExitPredictor", keeping: Keeping) -> None:
        self._predictor = predictor
        self._keeping = keeping
        self._known = frozenset(predictor.stations)
        self.models = [predictor.name]
        self.counted = ["taps", "predictions", "exits", "erasures", "rejects", "scored", "top1", "top3"]
        self.counted += ["expired", "crowded_out"]
        self._states = 0

    def decode(self, record: Record) -> Tap | Erasure | str:
        try:
            if record.key and record.value is None:
                return Erasure(parse_id(record.key.decode(errors="backslashreplace"), "rider_id"))
            return decode_tap(record.value)
        except UnusableError as error:
            return error.reason

    def samples(self) -> list[bytes]:
        station = self._predictor.stations[0]
        return [encode_tap(Tap("sample", _SAMPLE_MS + 600_000 * n, station, n % 2 == 0)) for n in range(4)]

    def new_state(self) -> RiderState:
        self._states += 1
        return RiderState(riders=Riders(self._keeping.history_days))

    def store_of(self, state: RiderState) -> RiderStore:
        return RiderStore(state.riders)

    def prepare(self, state: RiderState) -> Iterator[None]:
        return iter(())

    def process(self, work: Sequence[tuple[RiderState, Sequence[Record]]], present_ms: int = 0) -> Batch:
        for state, records in work:
            for record in records:
                state.counts[self._read(state, record, present_ms)] += 1
            state.counts["taps"] += len(records)
            self._answer(state)
            now_ms = state.clock.age_ms(present_ms)
            if now_ms - state.swept_ms >= _SWEEP_MS:
                state.swept_ms = now_ms
                state.counts["expired"] += state.riders.expire(now_ms // 1000)
            state.counts["crowded_out"] += state.riders.trim(max(1, self._keeping.max_riders // self._states))
        return Batch([state.take_results() for state, _ in work])

    def remember(self, state: RiderState, tap: Tap, heard_ms: int, present_ms: int) -> Placed:
        """Adds a tap to its rider's past.

        A station that no model has known is not kept by name, or bad input could use up the codes.
        """
        stations = state.riders.stations
        name = tap.station
        code = stations.code(name) if name in self._known else stations.codes.get(name, UNKNOWN)
        return state.riders.add(
            tap.rider_id, tap.ts_ms // 1000, code, tap.entering, heard_ms // 1000, present_ms // 1000
        )

    def release(self, state: RiderState) -> None:
        self._states -= 1
        state.riders.held.clear()  # at once: a failure's traceback may keep the state while the next one is filled

    def sites_digest(self) -> int:
        return 0

    def count_held(self, state: RiderState) -> int:
        return len(state.riders.held)

    def reports(self, state: RiderState) -> dict[str, dict[str, Any]]:
        return {}

    def _read(self, state: RiderState, record: Record, present_ms: int) -> str:
        """Takes in one record, and returns what it counts as."""
        decoded = record.decoded or self.decode(record)
        if type(decoded) is Erasure:
            self._answer(state)
            state.riders.erase(decoded.name)
            return "erasures"
        if type(decoded) is not Tap:
            reject(state, record, str(decoded))
            return "rejects"

        tap = decoded
        heard_ms = state.clock.now_ms
        if record.timestamp > heard_ms or state.clock.leap_ms:
            heard_ms = state.clock.observe(record.timestamp, tap.rider_id, present_ms)
        try:
            placed = self.remember(state, tap, heard_ms, present_ms)
            if not placed.row.origin:
                raise UnusableError("no_tap_in")  # but it is kept, should its tap-in still come
        except UnusableError as error:
            reject(state, record, error.reason, tap.rider_id, tap.run)
            return "rejects"
        state.waiting.append((tap, placed))
        return "predictions" if tap.entering else "exits"

    def _answer(self, state: RiderState) -> None:
        """Answers the tap-ins that are waiting, and scores earlier answers by the tap-outs."""
        riders = state.riders
        waiting = state.waiting
        state.waiting = []
        answers = self._predictor.predict([placed for tap, placed in waiting if tap.entering], riders.stations)
        for tap, placed in waiting:
            if tap.entering:
                answer = next(answers)
                codes = tuple(map(riders.stations.code, answer.stations[:_SCORED_RANKS]))
                riders.swap_guess(tap.rider_id, placed.row.ts, codes)
                state.results.exit_stations.append(self._message(tap, answer))
            else:
                _score(state, tap, placed)

    def _message(self, tap: Tap, answer: "Answer") -> ExitStation:
        return ExitStation(
            schema=SCHEMA,
            id=f"{trip_digest(tap.rider_id, tap.station)}-{tap.ts_ms}",
            rider_id=tap.rider_id,
            ts=seconds(tap.ts_ms),
            station=tap.station,
            station_known=tap.station in self._known,
            journeys=answer.journeys,
            candidates=list(map(Station, answer.stations, answer.probabilities)),
            model=self._predictor.name,
            run=tap.run,
        )


def _score(state: RiderState, tap_out: Tap, placed: Placed) -> None:
    """Counts whether the answer to the journey's tap-in named this station."""
    journey = placed.row
    guess_ts, codes = state.riders.swap_guess(tap_out.rider_id)
    if guess_ts != journey.ts:
        state.riders.swap_guess(tap_out.rider_id, guess_ts, tuple(codes))  # it awaits another tap-out
    elif journey.seconds >= MIN_JOURNEY_S:
        hits = [code == journey.destination for code in codes]
        state.counts.update(scored=1, top1=int(hits[0]), top3=sum(hits))
