"""The processor of pings: records in, a typed batch out. The worker and `predict` both run it."""

from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from msgspec import convert

from boundfor.engine.batch import Batch
from boundfor.engine.dispatch.dispatcher import Dispatcher
from boundfor.engine.guesses import Guesses
from boundfor.engine.memory.keeper import Keeper, PingState
from boundfor.engine.pings.destination import NO_SLOT, Destinations
from boundfor.engine.pings.fix_models import OUTPUTS, FixModels
from boundfor.engine.pings.misses import misses_of
from boundfor.engine.pings.store import TripStore
from boundfor.engine.predictions import Predictions
from boundfor.engine.rejects import reject
from boundfor.engine.results import FinishedTrip
from boundfor.engine.state import Erasure, Record
from boundfor.engine.stored import migrations
from boundfor.engine.stored.imports_1 import Delivery
from boundfor.engine.stored.trips_1 import Thresholds
from boundfor.messages.errors import UnusableError
from boundfor.models.allocator import release_freed_memory
from boundfor.models.following import Follower
from boundfor.models.forecast.mixing import Mix
from boundfor.models.forecast.predictor import Predictor
from boundfor.models.memory.predictor import SHIPPED as ANYWHERE
from boundfor.models.memory.predictor import MemoryPredictor
from boundfor.models.rounds.timer import RoundTimer
from boundfor.models.serving import HORIZONS_S
from boundfor.models.sites.finder import SiteFinder
from boundfor.tracks.advice import Advisor
from boundfor.tracks.alerts import Alerts
from boundfor.tracks.changes import Advanced, Ended, Forgotten, Started
from boundfor.tracks.cutting.segmenter import THINNED
from boundfor.tracks.erasure import read_erasure
from boundfor.tracks.fleet import Fleet
from boundfor.tracks.geo.site_file import SiteFile
from boundfor.tracks.going_to import PlanError
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.open_trip import OpenTrip, Update
from boundfor.tracks.ping import Ping, encode_ping
from boundfor.tracks.placement import Misplacement, PlacementCheck
from boundfor.tracks.rules import Rules
from boundfor.tracks.source import Source
from boundfor.tracks.tracker import Tracker
from boundfor.tracks.trip import CADENCE_S, Trip
from boundfor.tracks.wire import Wire

_SWEEP_MS = 10_000  # between looks for trips that have fallen silent
_SAMPLE_MS = 1_400_000_000_000
_SAMPLE_PINGS = 8
_RECALL_TRIPS = 500  # at a time, and only when there are fewer pings than that to answer
_DAY_S = 86_400


class _Unreported(NamedTuple):
    """A trip that has ended in this batch. It is reported once the predictions before its end have been made."""

    after_updates: int
    state: PingState
    guesses: Guesses
    trip: Trip


class PingProcessor:
    """Cleans pings, cuts trips and asks the models, all of which read the same trips.

    In each state's counts, pings = predictions + rejects + thinned.
    """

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
        self.migrations = migrations.of_trips(convert(rules, Thresholds, from_attributes=True))
        self.cadence_s = predictor.cadence_s if predictor else CADENCE_S

        self._fix_models = FixModels(followers) if followers else None
        recalls = bool(self._fix_models and self._fix_models.recalls)
        predicts = bool(predictor or anywhere)
        self.keeper = Keeper(keeping, self.timeout_ms, learns=recalls or predicts, shares=predicts)
        self.shared = self.keeper.shared

        self.destinations: Destinations | None = None
        self.dispatcher: Dispatcher | None = None
        self.models = [predictor.name] if predictor else []
        self.counted = ["pings", "predictions", "rejects", "thinned", "trips", "erasures", "crowded_out"]
        if predicts:
            memory = MemoryPredictor(self.shared.trips, keeping.history_days * _DAY_S, anywhere or ANYWHERE)
            self.destinations = Destinations(memory, predictor, mix, self.cadence_s)
            if memory.name not in self.models:  # a bundle may hold both
                self.models.append(memory.name)
            history_ms = max(1000 * memory.history_s, self.timeout_ms)
            self.dispatcher = Dispatcher(alerts, RoundTimer(self.shared.trips, memory.history_s), history_ms)
            self.counted += ["events", "stops"]
        for follower in followers:
            self.models.append(follower.name)
            self.counted.append(OUTPUTS[follower.task])

        self._sites = sites
        self._advisor = Advisor(rules)
        self._placement = PlacementCheck()
        self._states: set[PingState] = set()
        self.unwanted: Container[int] = ()  # offsets of pings that count as answered, though no model is asked
        # Of the batch that is being processed:
        self._updates = 0
        self._unreported: list[_Unreported] = []

    def decode(self, record: Record) -> Ping | Erasure | str:
        try:
            return self.wire.decode(record.value, record.key)
        except UnusableError as error:
            vehicle_id = read_erasure(record.value)
            return Erasure(vehicle_id) if vehicle_id else error.reason

    def samples(self) -> list[bytes]:
        """The pings of a trip for memory to answer, and of one in the trained model's area."""
        starts = [(45.0, 45.0)]
        if self.destinations and self.destinations.predictor:
            starts += self.destinations.predictor.atlas.places[:1].tolist()
        values = []
        for lat, lon in starts:
            for n in range(_SAMPLE_PINGS):
                is_last = n == _SAMPLE_PINGS - 1
                ping = Ping("sample", _SAMPLE_MS + 15_000 * n, lat + n / 1000, lon, f"sample {lat}", end=is_last)
                values.append(encode_ping(ping))
        return values

    def new_state(self) -> PingState:
        state = PingState(fleet=Fleet(self.rules, self.cadence_s))
        self._states.add(state)
        return state

    def store_of(self, state: PingState) -> TripStore:
        return TripStore(state)

    def process(self, work: Sequence[tuple[PingState, Sequence[Record]]], present_ms: int = 0) -> Batch:
        # 1. Take up any change to the sites file.
        self._take_up_sites()
        # 2. Read each partition's records, which queues questions for the models.
        for state, records in work:
            first_row = self._updates
            self.keeper.sweep(state, len(self._states), present_ms)
            state.fleet.max_trackers = max(1, self.rules.max_open_trips // len(self._states))
            if state.superseded:
                self._end_superseded_trips(state)
            if records:
                self._read(state, records, present_ms)
            self._end_silent_trips(state)
            state.results.prediction_rows = range(first_row, self._updates)
        # 3. Answer them all at once.
        is_busy = self._updates >= _RECALL_TRIPS
        predictions = self._answer()
        # 4. With time to spare, catch up on trips that were recovered.
        states = [state for state, _ in work]
        if not is_busy:
            self._recall_some(states)
        return Batch([state.take_results() for state in states], predictions)

    def prepare(self, state: PingState) -> Iterator[None]:
        """Has the models read the long trips now, or the first poll might have to read days of every trip in it."""
        for trip in _open_trips(state.recovered):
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

    def close(self, state: PingState, *, only_ended: bool = False) -> Batch:
        """Ends every open trip, or only reports those that have ended and are waiting for late pings."""
        self._take_up_sites()
        if only_ended:
            state.fleet.flush()
        else:
            state.fleet.close()
        self._take_changes(state)
        if self.dispatcher and not only_ended:
            self.dispatcher.close(state)
        self._answer()
        return Batch([state.take_results()])

    def release(self, state: PingState) -> None:
        self._states.remove(state)
        self.shared.release(state.number)
        state.items.vehicles.clear()  # at once: a failure's traceback may keep the state while the next one is filled
        for tracker in state.fleet.trackers.values():
            self._forget(tracker.source)

    def sites_digest(self) -> int:
        return self._sites.sites.sites.digest if self._sites else 0

    def misplaced_sites(self, state: PingState) -> Misplacement | None:
        """Compares the sites with where the vehicles are. It returns each fault once."""
        if not self._sites:
            return None
        last_fixes = (tracker.track.last for tracker in state.fleet.trackers.values())
        return self._placement.new_fault(self._sites.sites.sites, filter(None, last_fixes))

    def count_held(self, state: PingState) -> int:
        return len(state.fleet.on_trip)

    def reports(self, state: PingState) -> dict[str, dict[str, Any]]:
        """The inbound forecast. A trip that has been silent for the shortest horizon is not expected anywhere."""
        self._advisor.warn(state.counts["pings"], state.reasons + state.fleet.idle)
        misplacement = self.misplaced_sites(state)
        if misplacement:
            misplacement.log()
        if not (self.destinations and self.destinations.inbound):
            return {}
        since_ms = state.clock.now_ms - 1000 * max(HORIZONS_S[0], 2 * self.cadence_s)
        slot_of = self.destinations.slot_of
        slots = [slot_of(tracker.source) for tracker in state.fleet.on_trip if tracker.heard_ms >= since_ms]
        if NO_SLOT in slots:  # recovered, and not yet read: no forecast is better than half of one
            return {}
        return {"inbound": self.destinations.inbound.report(slots)}

    def _take_up_sites(self) -> None:
        if self._sites and self.destinations and self.dispatcher:
            finder = self._sites.sites
            self.destinations.site_finder = finder
            self.dispatcher.use_sites(finder.sites)

    def _read(self, state: PingState, records: Sequence[Record], present_ms: int) -> None:
        fleet = state.fleet
        clock = state.clock
        sure_ms = clock.sure_ms()
        updates_before = self._updates
        pings = 0
        rejects = 0
        for record in records:
            decoded = record.decoded or self.decode(record)
            if type(decoded) is Ping:
                pings += 1
                heard_ms = clock.now_ms
                if record.timestamp > heard_ms or clock.leap_ms:
                    heard_ms = clock.observe(record.timestamp, decoded.vehicle_id, present_ms)
                    sure_ms = clock.sure_ms()
                only_tells = decoded.going_to and decoded.only_tells()
                outcome = THINNED if only_tells else fleet.add(decoded, sure_ms, heard_ms)
                if not self._act_on(state, record, decoded, outcome):
                    rejects += 1
            elif type(decoded) is str:
                pings += 1
                rejects += 1
                reject(state, record, decoded)
            elif type(decoded) is Delivery:
                self._import(state, decoded, present_ms)
            else:
                self._erase(state, cast(Erasure, decoded).name)
        predictions = self._updates - updates_before
        thinned = pings - predictions - rejects
        state.counts.update(pings=pings, predictions=predictions, rejects=rejects, thinned=thinned)

    def _act_on(self, state: PingState, record: Record, ping: Ping, outcome: Update | str) -> bool:
        """Tells memory, dispatch and the models what cleaning made of a ping. Returns whether it counts as used."""
        changes = state.fleet.changes
        is_eventful = len(changes) != 1 or type(changes[0]) is not Advanced
        if is_eventful:  # first: this ping's own answers may draw on the trips that it has ended
            self._note_starts_and_ends(state, ping.ts_ms)
        elif outcome is THINNED and self.destinations:
            advanced = cast(Advanced, changes[0])
            outcome = self.destinations.update_between_ticks(advanced) or THINNED
        if self._fix_models:
            for change in changes:
                self._fix_models.follow(state, change)
        fault = self._dispatch_and_ask(state, record, ping, outcome if type(outcome) is Update else None)
        if is_eventful:
            self._let_go(state)
        changes.clear()
        if type(outcome) is str and outcome != THINNED:
            reject(state, record, outcome, ping.vehicle_id, ping.run)
            return False
        if fault:
            reject(state, record, fault.reason, ping.vehicle_id, ping.run, fault.detail)
        return not (fault and ping.only_tells())

    def _dispatch_and_ask(
        self, state: PingState, record: Record, ping: Ping, update: Update | None
    ) -> PlanError | None:
        """Takes a ping to dispatch, and its update to the models. Returns why its `going_to` is of no use, if so."""
        if not (self.destinations and self.dispatcher):
            return None
        if update and record.offset in self.unwanted:
            state.counts["predictions"] += 1
            state.counts["thinned"] -= 1  # as which `_read` will count it
            update = None
        goal, fault = self.dispatcher.step(state, ping, update, self._updates)
        if update:
            self.destinations.add(state, update, goal)
            self._updates += 1
        return fault

    def _end_silent_trips(self, state: PingState) -> None:
        sure_ms = state.clock.sure_ms()
        if abs(sure_ms - state.swept_ms) >= min(_SWEEP_MS, self.timeout_ms // 10):
            state.swept_ms = sure_ms
            state.fleet.evict(sure_ms)
            self._take_changes(state)
            if self.dispatcher:
                self.dispatcher.sweep(state, sure_ms)

    def _end_superseded_trips(self, state: PingState) -> None:
        for tracker in state.superseded:
            state.fleet.discard(tracker)
        state.superseded.clear()
        self._take_changes(state)

    def _import(self, state: PingState, delivery: Delivery, present_ms: int) -> None:
        if self.keeper.learns:
            self.keeper.take_in(state, delivery.items, len(self._states), present_ms)
            state.counts["imported"] += len(delivery.items)

    def _erase(self, state: PingState, vehicle_id: str) -> None:
        state.fleet.erase(vehicle_id)
        self._let_go(state)
        state.fleet.changes.clear()
        state.vehicles.erase(vehicle_id)
        self.keeper.erase(state, vehicle_id)
        state.counts["erasures"] += 1
        state.erased.append(vehicle_id)

    def _take_changes(self, state: PingState) -> None:
        """Acts on what the fleet has done of its own accord, with no ping to answer."""
        self._note_starts_and_ends(state, None)
        if self.dispatcher:
            self.dispatcher.take_changes(state)
        self._let_go(state)
        state.fleet.changes.clear()

    def _note_starts_and_ends(self, state: PingState, ping_ms: int | None) -> None:
        """Tells memory of the trips that have just begun or finished, before anything later is asked."""
        for change in state.fleet.changes:
            if isinstance(change, Started):
                self.keeper.note_start(state, change.trip, len(self._states))
            elif isinstance(change, Ended):
                self.keeper.remember(state, change.trip, ping_ms, len(self._states))

    def _let_go(self, state: PingState) -> None:
        """Has the finished trips reported, and the models forget them and the trackers that the fleet has forgotten."""
        for change in state.fleet.changes:
            if isinstance(change, Ended):
                self._unreported.append(_Unreported(self._updates, state, state.guesses[change.source], change.trip))
                tracker = state.fleet.tracker_of(change.source)
                if not (tracker and tracker.cutter.trip):
                    self._forget(change.source)
            elif isinstance(change, Forgotten):
                self._forget(change.source)
                state.forget(change.source)

    def _forget(self, source: Source) -> None:
        for models in (self.destinations, self._fix_models):
            if models:
                models.forget(source)

    def _answer(self) -> Predictions | None:
        """Has the models answer all that they were asked, and then decides the events and reports the trips."""
        self._updates = 0
        if self._fix_models:
            self._fix_models.answer()
        predictions = None
        if self.destinations:
            predictions = self.destinations.answer()
        if self.dispatcher:
            self.dispatcher.finish_batch(predictions)
        self._report_trips()
        return predictions

    def _report_trips(self) -> None:
        """Scores each trip that has ended by the predictions made before its end, and by none made since."""
        unreported = self._unreported
        self._unreported = []
        kept = 0
        for after_updates, state, guesses, trip in unreported:
            if self.destinations:
                self.destinations.keep_guesses(after_updates - kept)
            kept = after_updates
            made = guesses.take(int(trip.ts_ms[0]), int(trip.ts_ms[-1]))
            sites = self.dispatcher.take_end_sites(trip) if self.dispatcher else None
            state.results.trips.append(FinishedTrip(trip, misses_of(trip, made, self.cadence_s), sites))
            state.counts["trips"] += 1
        if self.destinations:
            self.destinations.keep_guesses()

    def _recall_some(self, states: Sequence[PingState]) -> None:
        """Has the inbound forecast take in some recovered trips, of the first state that has any left."""
        state = next((state for state in states if state.recovered), None)
        if state is None:
            return
        trackers = [each for each in state.recovered[-_RECALL_TRIPS:] if state.fleet.tracker_of(each.source)]
        del state.recovered[-_RECALL_TRIPS:]
        if self.destinations and self.destinations.inbound:
            self.destinations.recall(state, _open_trips(trackers))


def _open_trips(trackers: Iterable[Tracker]) -> Iterator[OpenTrip]:
    return (tracker.cutter.trip for tracker in trackers if tracker.cutter.trip)
