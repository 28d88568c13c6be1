"""The lane of taps. Records in, messages out, with no Kafka, for the worker and for `predict`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import orjson

from boundfor.stream.messages import reject_message
from boundfor.stream.shard import IN_ORDER, Record, Shard, home_of
from boundfor.stream.transit.store import RiderStore
from boundfor.tracks.errors import UnusableError
from boundfor.tracks.ping import seconds
from boundfor.tracks.transit.history import MIN_JOURNEY_S, UNKNOWN
from boundfor.tracks.transit.riders import Keeping, Placed, Riders
from boundfor.tracks.transit.tap import Tap, decode_tap
from boundfor.tracks.trip_record import SCHEMA, trip_digest

if TYPE_CHECKING:
    from boundfor.models.exit_station.predictor import Answer, ExitPredictor

_SWEEP_MS = 3_600_000  # a sweep reads every rider
_MAX_KEY_BYTES = 1024


@dataclass(kw_only=True, eq=False)
class RiderShard(Shard):
    riders: Riders
    # Not part of a checkpoint:
    waiting: list[tuple[Tap, Placed]] = field(default_factory=list)  # to be answered or scored, in order
    swept_ms: int = 0


class TapLane:
    """In each shard's counts, taps = predictions + exits + erasures + rejects."""

    name, held = "taps", "riders"

    def __init__(self, predictor: "ExitPredictor", keeping: Keeping) -> None:
        self._predictor, self._keeping = predictor, keeping
        self._known = frozenset(predictor.stations)
        self.models = [predictor.name]
        self.counted = ["taps", "predictions", "exits", "erasures", "rejects", "scored", "top1", "top3"]
        self.counted += ["expired", "crowded_out"]
        self._shards = 0

    def new_shard(self, rekeys: bool = True) -> RiderShard:
        self._shards += 1
        return RiderShard(riders=Riders(self._keeping.history_days), rekeys=rekeys)

    def store_of(self, shard: RiderShard) -> RiderStore:
        return RiderStore(shard.riders)

    def process(self, work: Sequence[tuple[RiderShard, Sequence[Record]]], present_ms: int = 0) -> None:
        for shard, records in work:
            for record in records:
                shard.counts[outcome := self._read(shard, record, present_ms)] += 1
                shard.counts["taps"] += outcome != "rekeyed"
            self._answer(shard)
            if shard.clock.now_ms - shard.swept_ms >= _SWEEP_MS:
                shard.swept_ms = shard.clock.now_ms
                shard.counts["expired"] += shard.riders.expire(shard.clock.now_ms // 1000)
            shard.counts["crowded_out"] += shard.riders.trim(max(1, self._keeping.max_riders // self._shards))

    def remember(self, shard: RiderShard, tap: Tap, heard_ms: int, present_ms: int) -> Placed:
        """A station that no model has known is not kept by name, or bad input could use up the codes."""
        stations, name = shard.riders.stations, tap.station
        code = stations.code(name) if name in self._known else stations.codes.get(name, UNKNOWN)
        return shard.riders.add(
            tap.rider_id, tap.ts_ms // 1000, code, tap.entering, heard_ms // 1000, present_ms // 1000
        )

    def release(self, shard: RiderShard) -> None:
        self._shards -= 1
        shard.riders.held.clear()  # at once: a failure's traceback may keep the shard while the next one is filled

    def time_ms(self, record: Record) -> int:
        return decode_tap(record.value).ts_ms

    def count_held(self, shard: RiderShard) -> int:
        return len(shard.riders.held)

    def reports(self, shard: RiderShard) -> dict[str, dict[str, Any]]:
        return {}

    def _read(self, shard: RiderShard, record: Record, present_ms: int) -> str:
        """Returns what the record counts as."""
        key, heard_ms, tap = record.key and record.key.rstrip(IN_ORDER), shard.clock.now_ms, None
        if record.timestamp > heard_ms:
            heard_ms = shard.clock.observe(record.timestamp, key, present_ms)
        if key and record.value is None:
            if _sent_home(shard, record, key, key):
                return "rekeyed"
            self._answer(shard)
            shard.riders.erase(key.decode(errors="surrogateescape"))
            return "erasures"
        try:
            tap = decode_tap(record.value)
            if _sent_home(shard, record, key, tap.rider_id.encode()):
                return "rekeyed"
            placed = self.remember(shard, tap, heard_ms, present_ms)
            if not placed.row.origin:
                raise UnusableError("no_tap_in")  # but it is kept, should its tap-in still come
        except UnusableError as error:
            shard.reasons[error.reason] += 1
            key = tap.rider_id.encode() if tap else key and key[:_MAX_KEY_BYTES]
            shard.outbox["rejects"].append((key, reject_message(record, error.reason, tap.run if tap else None)))
            return "rejects"
        shard.waiting.append((tap, placed))
        return "predictions" if tap.entering else "exits"

    def _answer(self, shard: RiderShard) -> None:
        riders, waiting, shard.waiting = shard.riders, shard.waiting, []
        answers = self._predictor.predict([placed for tap, placed in waiting if tap.entering], riders.stations)
        for tap, (row, _) in waiting:
            if tap.entering:
                answer = next(answers)
                riders.swap_guess(tap.rider_id, row.ts, tuple(map(riders.stations.code, answer.stations[:3])))
                shard.outbox["exit_stations"].append((tap.rider_id.encode(), self._message(tap, answer)))
            elif (guess := riders.swap_guess(tap.rider_id))[0] != row.ts:
                riders.swap_guess(tap.rider_id, guess[0], tuple(guess[1]))  # it awaits another tap-out
            elif row.seconds >= MIN_JOURNEY_S:
                hits = [code == row.destination for code in guess[1]]
                shard.counts.update(scored=1, top1=int(hits[0]), top3=sum(hits))

    def _message(self, tap: Tap, answer: "Answer") -> bytes:
        candidates = zip(answer.stations, answer.probabilities, strict=True)
        message = {
            "schema": SCHEMA,
            "id": f"{trip_digest(tap.rider_id, tap.station)}-{tap.ts_ms}",
            "rider_id": tap.rider_id,
            "ts": seconds(tap.ts_ms),
            "station": tap.station,
            "station_known": tap.station in self._known,
            "journeys": answer.journeys,
            "candidates": [{"station": name, "probability": chance} for name, chance in candidates],
            "model": self._predictor.name,
        }
        return orjson.dumps(message if tap.run is None else message | {"run": tap.run})


def _sent_home(shard: RiderShard, record: Record, key: bytes | None, rider: bytes) -> bool:
    """A history is built from many producers, `replay` among them, which differ in their keys and partitioners."""
    if not shard.rekeys or (key == rider and home_of(rider, shard.partitions) == record.partition):
        return False
    shard.outbox["rekeyed"].append((rider + IN_ORDER if key == rider else rider, record.value))
    return True
