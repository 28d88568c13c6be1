"""The processor of pings: records in, messages out. The worker and `predict` both run it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

import orjson

from boundfor.engine.dispatch.errands import Errands, is_first
from boundfor.engine.dispatch.events import Events
from boundfor.engine.guesses import Guesses
from boundfor.engine.memory.keeper import Keeper, PingState
from boundfor.engine.pings.destination import Destinations
from boundfor.engine.pings.fix_models import OUTPUTS, FixModels
from boundfor.engine.pings.store import TripStore
from boundfor.engine.rejects import reject_message
from boundfor.engine.state import Erasure, Moved, Record
from boundfor.messages.errors import UnusableError
from boundfor.models.allocator import release_freed_memory
from boundfor.models.following import Follower
from boundfor.models.memory.mixing import Mix
from boundfor.models.memory.predictor import SHIPPED as ANYWHERE
from boundfor.models.memory.predictor import MemoryPredictor
from boundfor.models.serving import HORIZONS_S, Predictor
from boundfor.models.sites.finder import SiteFinder
from boundfor.tracks.advice import Advisor
from boundfor.tracks.alerts import Alerts
from boundfor.tracks.erasure import read_erasure
from boundfor.tracks.fleet import Fleet
from boundfor.tracks.geo.site_file import SiteFile
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.ping import Ping, encode_ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.trip import CADENCE_S, Trip
from boundfor.tracks.trip_record import trip_record
from boundfor.tracks.trip_state import THINNED, TripState
from boundfor.tracks.update import Update
from boundfor.tracks.wire import Wire

_SWEEP_MS = 10_000
_MAX_KEY_BYTES = 1024
_SAMPLE_MS = 1_400_000_000_000
_RECALL_TRIPS = 500  # at a time, and only when there are fewer pings than that to answer


class PingProcessor:
    """Every model reads the same trips. In each state's counts, pings = predictions + rejects + thinned."""

    name = "pings"
    held = "open_trips"

    def __init__(
        self,
        predictor: Predictor | None,
        wire: Wire,
        rules: Rules,
        followers: Sequence[Follower] = (),
        keeping: Keeping = Keeping(),
        *,
        mix: Mix | None = None,
        anywhere: Path | None = None,
        sites: SiteFile[SiteFinder] | None = None,
        alerts: Alerts = Alerts(),
    ) -> None:
        """`anywhere` is a bundle of the memory model. The shipped one stands behind any `predictor`."""
        self.wire = wire
        self.rules = rules
        self.timeout_ms = rules.timeout_s * 1000
        self.cadence_s = predictor.cadence_s if predictor else CADENCE_S
        self._fix_models = FixModels(followers) if followers else None
        recalls = bool(self._fix_models and self._fix_models.recalls)
        predicts = bool(predictor or anywhere)
        self.keeper = Keeper(keeping, self.timeout_ms, learns=recalls or predicts, shares=predicts)
        self.shared = self.keeper.shared
        memory = None
        if predictor or anywhere:
            memory = MemoryPredictor(self.shared.trips, keeping.history_days * 86_400, anywhere or ANYWHERE)
        self.models = [model.name for model in (predictor, memory, *followers) if model]
        self.counted = ["pings", "predictions", "rejects", "thinned", "trips", "erasures", "crowded_out"]
        self.counted += ["events"] if memory else []
        self.counted += [OUTPUTS[model.task] for model in followers]
        self.destinations = Destinations(memory, predictor, mix) if memory else None
        self._sites = sites
        self._events = Events(alerts)
        self._errands = Errands(self._events)
        self._end_sites: dict[int, dict[str, str | None]] = {}  # by the `id` of a trip that has yet to be reported
        self._states: set[PingState] = set()
        self._finished: list[tuple[int, PingState, Guesses, Trip]] = []  # each after so many updates
        self._updates = 0
        self._advisor = Advisor(rules)

    def decode(self, record: Record) -> Ping | Erasure | str:
        try:
            return self.wire.decode(record.value, record.key)
        except UnusableError as error:
            vehicle_id = read_erasure(record.value)
            return Erasure(vehicle_id) if vehicle_id else error.reason

    def samples(self) -> list[bytes]:
        """A trip for memory to answer, and one in the trained model's area."""
        trained = self.destinations and self.destinations.predictor
        places = [(45, 45), *(trained.candidate_places[:1].tolist() if trained else ())]
        return [
            encode_ping(Ping("sample", _SAMPLE_MS + 15_000 * n, lat + n / 1000, lon, f"sample {lat}", end=n == 7))
            for lat, lon in places
            for n in range(8)
        ]

    def new_state(self) -> PingState:
        state = PingState(fleet=Fleet(self.rules, self.cadence_s))
        if self._fix_models:
            state.fleet.watch = partial(self._fix_models.watch, state)
        self._states.add(state)
        return state

    def store_of(self, state: PingState) -> TripStore:
        return TripStore(state)

    def process(self, work: Sequence[tuple[PingState, Sequence[Record]]], present_ms: int = 0) -> None:
        spans = []
        if self._sites and self.destinations:
            self.destinations.use_sites(finder := self._sites.sites)
            self._errands.sites = finder.sites
        for state, records in work:
            first = self._updates
            state.fleet.max_trips = max(1, self.rules.max_open_trips // len(self._states))
            self.keeper.sweep(state, len(self._states))
            if records:
                self._read(state, records, present_ms)
            if abs(state.clock.sure_ms() - state.swept_ms) >= min(_SWEEP_MS, self.timeout_ms // 10):
                state.swept_ms = state.clock.sure_ms()
                state.fleet.evict(state.swept_ms)
                self._note_ends(state)
                self._collect(state)
            spans.append((state, slice(first, self._updates)))
        busy = self._updates >= _RECALL_TRIPS
        self._answer(spans)
        if not busy and (waiting := next((state for state, _ in work if state.recovered), None)):
            self._recall(waiting)

    def prepare(self, state: PingState) -> Iterator[None]:
        """The models read the long trips now, or the first poll might have to read days of every trip in it."""
        for trip in state.recovered:
            if trip.start is not None:
                if self.destinations:
                    self.destinations.prepare(state, trip)
                if self._fix_models:
                    self._fix_models.prepare(state, trip)
                yield
        for models in (self.destinations, self._fix_models):
            if models:
                models.catch_up()
        release_freed_memory()  # that held the changelog's records

    def learn(self, state: PingState, trip: Trip) -> None:
        """Remembers a finished trip, and answers nothing."""
        self.keeper.remember(state, trip, None, len(self._states))

    def close(self, state: PingState, only_ended: bool = False) -> None:
        """Ends every open trip, or only writes those that have ended and are waiting for late pings."""
        (state.fleet.flush if only_ended else state.fleet.close)()
        self._note_ends(state)
        self._collect(state)
        self._answer([])

    def release(self, state: PingState) -> None:
        self._states.remove(state)
        self.shared.release(state.number)
        state.items.vehicles.clear()  # at once: a failure's traceback may keep the state while the next one is filled
        state.fleet.watch = None
        for trip in state.fleet.trips.values():
            self._forget(trip)

    def move_out(self, state: PingState, home_of: Callable[[str], int]) -> dict[int, bytes]:
        by_home = defaultdict(list)
        for trip in state.fleet.trips.values():
            by_home[home_of(trip.key[1])].append(trip)
        by_home.pop(state.number, None)
        moved = {home: TripStore(state).export(trips) for home, trips in by_home.items()}
        state.fleet.remove(chain(*by_home.values()))
        self._collect(state)
        state.recovered = list(state.fleet.trips.values())
        return moved

    def count_held(self, state: PingState) -> int:
        return state.fleet.open_trips()

    def reports(self, state: PingState) -> dict[str, dict[str, Any]]:
        """A trip that has been silent for the shortest horizon is no longer expected anywhere."""
        self._advisor.warn(state.counts["pings"], state.reasons + state.fleet.idle)
        if not (self.destinations and self.destinations.inbound):
            return {}
        since_ms = state.clock.now_ms - 1000 * max(HORIZONS_S[0], 2 * self.cadence_s)
        trips = (trip for trip in state.fleet.trips.values() if trip.start is not None and trip.seen_ms >= since_ms)
        slots = list(map(self.destinations.slot_of, trips))
        if -1 in slots:  # recovered, and not yet read: no forecast is better than half of one
            return {}
        return {"inbound": self.destinations.inbound.report(slots)}

    def _read(self, state: PingState, records: Sequence[Record], present_ms: int) -> None:
        fleet = state.fleet
        clock = state.clock
        fix_models = self._fix_models
        ask = self.destinations.add if self.destinations else None
        follow = self._errands.follow
        before = self._updates
        rejects = 0
        thinned = 0
        sure_ms = clock.sure_ms()
        for record in records:
            decoded = record.decoded or self.decode(record)
            heard_ms = clock.now_ms
            ping = None
            if type(decoded) is Ping:
                if record.timestamp > heard_ms or clock.leap_ms:
                    heard_ms = clock.observe(record.timestamp, decoded.vehicle_id, present_ms)
                    sure_ms = clock.sure_ms()
                ping = decoded
                outcome = THINNED if ping.going_to and ping.only_tells() else fleet.add(ping, sure_ms, heard_ms)
            elif type(decoded) is str:
                outcome = decoded
            else:
                self._obey(state, cast(Erasure | Moved, decoded))
                continue
            if fleet.finished:  # first: this ping's own answer may draw on them
                self._note_ends(state, ping and ping.ts_ms)
            if type(outcome) is Update and not outcome.changed_from and is_first(outcome):
                self.keeper.note_start(state, outcome, len(self._states))
            if fix_models and fix_models.asked:
                fix_models.settle(state)
            if ping and ping.going_to and ask and (fault := self._errands.tell(state, ping)):
                if ping.only_tells():
                    outcome = fault
                elif type(outcome) is Update or outcome == THINNED:  # its position is used, so it is counted as that
                    self._reject(state, record, ping, fault)
            if type(outcome) is Update and ask:
                ask(state, outcome, follow(state, outcome, self._updates))
                self._updates += 1
            elif type(outcome) is not str or outcome == THINNED:
                thinned += 1
            else:
                rejects += 1
                self._reject(state, record, ping, outcome)
            if fleet.finished or fleet.dropped:
                self._collect(state)
        predictions = self._updates - before
        state.counts.update(
            pings=predictions + rejects + thinned, predictions=predictions, rejects=rejects, thinned=thinned
        )

    def _reject(self, state: PingState, record: Record, ping: Ping | None, reason: str) -> None:
        state.reasons[reason] += 1
        key = ping.vehicle_id.encode() if ping else record.key and record.key[:_MAX_KEY_BYTES]
        state.outbox["rejects"].append((key, reject_message(record, reason, ping.run if ping else None)))

    def _obey(self, state: PingState, order: Erasure | Moved) -> None:
        if isinstance(order, Erasure):
            state.fleet.erase(order.name)
            self.keeper.erase(state, order.name)
            state.counts["erasures"] += 1
            state.erased.append(order.name)
        else:
            TripStore(state).adopt(order.entries)
            self._note_ends(state)
        self._collect(state)

    def _note_ends(self, state: PingState, ping_ms: int | None = None) -> None:
        """Once for each trip that has finished, before anything later is asked."""
        for _, trip in state.fleet.finished:
            self.keeper.remember(state, trip, ping_ms, len(self._states))
        for held, trip in state.fleet.finished if self.destinations else ():
            self._end_sites[id(trip)] = self._errands.end(state, held, trip)

    def _collect(self, state: PingState) -> None:
        fleet = state.fleet
        for trip, finished in fleet.finished:
            self._finished.append((self._updates, state, state.guesses[trip], finished))
            if trip.start is None:
                self._forget(trip)
        for trip in fleet.dropped:
            self._forget(trip)
            state.forget(trip)
        fleet.finished.clear()
        fleet.dropped.clear()

    def _forget(self, trip: TripState) -> None:
        for models in (self.destinations, self._fix_models):
            if models:
                models.forget(trip)

    def _answer(self, spans: list[tuple[PingState, slice]]) -> None:
        destinations = self.destinations
        finished = self._finished
        done = 0
        self._finished = []
        self._updates = 0
        if self._fix_models:
            self._fix_models.answer()
        if destinations:
            predictions, outlook = destinations.answer()
            self._events.flush(outlook)
            self._errands.end_batch()
            for state, span in spans:
                state.outbox["predictions"] += predictions[span]
        for after, state, guesses, trip in finished:
            if destinations:
                destinations.keep_guesses(after - done)
            self._report(state, guesses, trip)
            done = after
        if destinations:
            destinations.keep_guesses()

    def _report(self, state: PingState, guesses: Guesses, trip: Trip) -> None:
        record = trip_record(trip, guesses.take(int(trip.ts_ms[0]), int(trip.ts_ms[-1])), self.cadence_s)
        value = orjson.dumps(record | self._end_sites.pop(id(trip), {}), option=orjson.OPT_SERIALIZE_NUMPY)
        state.outbox["trips"].append((trip.vehicle_id.encode(), value))
        state.errors += record["errors"]
        state.counts["trips"] += 1

    def _recall(self, state: PingState) -> None:
        trips = state.recovered[-_RECALL_TRIPS:]
        state.recovered[-_RECALL_TRIPS:] = []
        if self.destinations and self.destinations.inbound:
            self.destinations.recall(state, (t for t in trips if state.fleet.trips.get(t.key) is t))
