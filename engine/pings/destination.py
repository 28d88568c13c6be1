"""Serves destinations: a batch of updates in, their predictions out.

Inside its area a trained model answers, mixed with memory if its bundle says how. Everywhere else memory answers.
"""

import logging
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from boundfor.engine.guesses import Guesses, pack_guesses
from boundfor.engine.memory.keeper import PingState
from boundfor.engine.names import TripName
from boundfor.engine.pings.area_grid import INSIDE, OUTSIDE
from boundfor.engine.pings.inbound import InboundSums
from boundfor.engine.pings.rewinding import LONG, Progress, Slots
from boundfor.engine.pings.sources import Forecasts, forecasts_of
from boundfor.engine.pings.trained import Trained
from boundfor.engine.plans.plan import Goal
from boundfor.engine.predictions import AskedPings, Models, Predictions
from boundfor.models.forecast.answers import answers_of
from boundfor.models.forecast.atlas import NO_ATLAS
from boundfor.models.forecast.mixing import Mix
from boundfor.models.forecast.predictor import Predictor
from boundfor.models.forecast.zones import regions_as_zones, samples_of
from boundfor.models.memory.predictor import MemoryPredictor
from boundfor.models.memory.record import Words, label_digests
from boundfor.models.serving import Floats, TripStart
from boundfor.models.sites.finder import SiteFinder
from boundfor.tracks.changes import Advanced
from boundfor.tracks.fix import UNITS
from boundfor.tracks.geo.zones import Zone
from boundfor.tracks.open_trip import OpenTrip, Update
from boundfor.tracks.source import Source

log = logging.getLogger(__name__)

NO_SLOT = -1

# The numbers of a question, as a table's row and packed for it.
_QUESTION = np.dtype(
    [
        ("ping_ms", "<i8"),
        ("fix_ms", "<i8"),
        ("place", "<i8", 2),
        ("origin_ms", "<i8"),
        ("ticks", "<i8"),
        ("slot", "<i8"),
        ("is_new_tick", "<i8"),  # whether it is later than every tick of its trip that was asked about
        ("is_between_ticks", "<i8"),
    ]
)
_pack_question = struct.Struct("<9q").pack


@dataclass(slots=True, eq=False, kw_only=True)
class _Held(Progress):
    """What is held of one open trip."""

    name: TripName
    guesses: Guesses
    labels: Words | None = None  # once memory has been asked about it
    ticks: int = 0  # when it was last asked about


class _Questions:
    """The updates of one batch, in columns."""

    def __init__(self) -> None:
        self.rows = bytearray()  # of `_QUESTION`
        self.names: list[TripName] = []
        self.guesses: list[Guesses] = []
        self.sides = bytearray()  # which models were asked: INSIDE, OUTSIDE or EDGE
        self.goals: dict[int, Goal] = {}  # by row


class Destinations:
    def __init__(self, memory: MemoryPredictor, predictor: Predictor | None, mix: Mix | None, cadence_s: int) -> None:
        self._cadence_ms = 1000 * cadence_s
        self.memory = memory
        self.predictor = predictor
        self.inbound: InboundSums | None = None
        self.site_finder: SiteFinder | None = None  # may be changed between batches
        self._mix = mix
        self.models = Models(memory.name, "", NO_ATLAS)
        if predictor:
            self.models = Models(memory.name, predictor.name, predictor.atlas)
        self._trained = Trained(predictor) if predictor else None
        self._slots = self._trained.rewinder if self._trained else Slots()
        self._held: dict[Source, _Held] = {}
        self._questions = _Questions()
        self._guesses_to_keep: Iterator[tuple[Guesses, bytes, int, int, int, int]] = iter(())  # see `keep_guesses`
        self._warned_of_swap = False

    def forecast_inbound(self, zones: Sequence[Zone] | None) -> None:
        self.inbound = InboundSums(zones, regions_as_zones(self.models.atlas))

    def add(self, state: PingState, update: Update, goal: Goal | None = None) -> None:
        """Asks about an update. `goal` is where its trip was told to go."""
        questions = self._questions
        trip = update.trip
        held = self._held.get(trip.source) if update.changed_from else None
        if held is None:
            held = self._begin(state, update)

        side = OUTSIDE
        if goal:
            questions.goals[len(questions.names)] = goal
            held.cut_back(update.changed_from)
        elif self._trained:
            side = self._trained.add(held, update)
        if side != INSIDE or self._mix:
            side |= OUTSIDE
            self._ask_memory(state, update, goal, held)

        fix = update.fix
        is_new_tick = 0 < held.ticks < update.ticks
        held.ticks = update.ticks
        questions.rows += _pack_question(
            update.ping_ms, fix.ts_ms, fix.lat, fix.lon, trip.origin_ms,
            update.ticks, held.slot, is_new_tick, update.is_between_ticks,
        )  # fmt: skip
        questions.names.append(held.name)
        questions.guesses.append(held.guesses)
        questions.sides.append(side)

    def answer(self) -> Predictions | None:
        """A prediction for each update added since the last time, or None if there were none."""
        questions = self._take_questions()
        if not questions.rows:
            return None
        rows = np.frombuffer(questions.rows, _QUESTION)
        asked = AskedPings(questions.names, rows["ping_ms"], rows["fix_ms"], rows["place"] / UNITS, rows["ticks"])
        forecasts = self._forecasts(questions)
        answers = forecasts.read(partial(answers_of, atlas=self.models.atlas))
        finder = self.site_finder
        chances = forecasts.read(finder.chances_of) if finder else None
        sites = finder.sites if finder else None
        last_outside = questions.sides.rfind(OUTSIDE)
        if last_outside >= 0:
            self._warn_if_swapped(asked.places[last_outside])

        tick_ms = rows["origin_ms"] + (asked.ticks - 1) * self._cadence_ms
        packed = pack_guesses(tick_ms, asked.fix_ms, answers)
        columns = [rows[name].tolist() for name in ("origin_ms", "ticks", "is_new_tick", "is_between_ticks")]
        self._guesses_to_keep = zip(questions.guesses, packed, *columns, strict=True)
        return Predictions(self.models, asked, answers, questions.goals, sites, chances)

    def forecasts(self) -> Forecasts | None:
        """Only the forecasts of the updates added since the last time, or None if there were none."""
        questions = self._take_questions()
        return self._forecasts(questions) if questions.rows else None

    def keep_guesses(self, count: int | None = None) -> None:
        """Keeps the next so many of the last batch's predictions, to be scored when their trips end."""
        for guesses, packed, origin_ms, ticks, is_new_tick, is_between_ticks in islice(self._guesses_to_keep, count):
            if not is_between_ticks:  # or it knew more than the last tick's did
                guesses.add(packed, origin_ms, self._cadence_ms, ticks - 1, not is_new_tick)

    def update_between_ticks(self, advanced: Advanced) -> Update | None:
        """An update for a fix that completes no tick, if one is due. A trained model would have nothing new to read."""
        update = advanced.trip.between_ticks(advanced.ping_ms, advanced.before, advanced.fix)
        if update and self._trained and self._trained.covers(update.fix):
            return None
        return update

    def forget(self, source: Source) -> None:
        held = self._held.pop(source, None)
        if held:
            self._slots.forget(held)

    def slot_of(self, source: Source) -> int:
        """The slot of a source's open trip, or NO_SLOT if it has not been asked about."""
        held = self._held.get(source)
        return held.slot if held and held.ticks else NO_SLOT

    def prepare(self, state: PingState, trip: OpenTrip) -> None:
        """Has the trained model read most of a recovered trip, if it is long."""
        if not self._trained:
            return
        update = trip.retell()
        if update.ticks > LONG:
            self._trained.prepare(self._begin(state, update), update)

    def catch_up(self) -> None:
        if self._trained:
            self._trained.rewinder.catch_up()

    def recall(self, state: PingState, trips: Iterable[OpenTrip]) -> None:
        """Asks about recovered trips, and sends nothing: the inbound forecast cannot wait for their pings."""
        for trip in trips:
            if self.slot_of(trip.source) == NO_SLOT:
                update = trip.retell()
                update.changed_from = update.ticks
                vehicle = state.vehicles.get(trip.source.run, trip.source.vehicle_id)
                self.add(state, update, vehicle.plan.goal if vehicle else None)
        self.forecasts()

    def _take_questions(self) -> _Questions:
        questions = self._questions
        self._questions = _Questions()
        return questions

    def _begin(self, state: PingState, update: Update) -> _Held:
        trip = update.trip
        self.forget(trip.source)
        name = TripName(**trip.names())
        start = TripStart(name.vehicle_id, trip.origin_ms, trip.meta)
        held = _Held(self._slots.take_slot(), start, name=name, guesses=state.guesses[trip.source])
        self._held[trip.source] = held
        return held

    def _ask_memory(self, state: PingState, update: Update, goal: Goal | None, held: _Held) -> None:
        trip = update.trip
        if held.labels is None:
            held.labels = label_digests(held.name.trip_id, held.start.meta)
        told = (goal.place.lat / UNITS, goal.place.lon / UNITS) if goal else None
        own = state.items.vehicles.get(trip.source.vehicle_id)
        self.memory.ask(own, trip.fixes, trip.first, update.stop, told, held.labels)

    def _forecasts(self, questions: _Questions) -> Forecasts:
        """Has the models answer, and tells the inbound sums."""
        sides = np.frombuffer(questions.sides, np.uint8)
        trained = self._trained.forecast() if self._trained else None
        forecasts = forecasts_of(sides, self.memory.forecast(), trained, self._mix)
        if self.inbound:
            slots = np.frombuffer(questions.rows, _QUESTION)["slot"]
            self.inbound.note(slots, forecasts.read(samples_of), by_trained=trained is not None)
        return forecasts

    def _warn_if_swapped(self, place: Floats) -> None:
        if not self.predictor or self._warned_of_swap:
            return
        lat, lon = place[:, None]
        if self.predictor.covers(lon.clip(-90, 90), lat)[0] and not self.predictor.covers(lat, lon)[0]:
            self._warned_of_swap = True
            name = self.predictor.name
            log.warning("Some pings would be in the area of model %s with their lat and lon swapped", name)
