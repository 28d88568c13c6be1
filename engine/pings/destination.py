"""Serves destinations: a batch of updates in, their predictions out.

Inside its area a trained model answers, mixed with memory if its bundle says how. Everywhere else memory answers.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from boundfor.engine.dispatch.events import NO_OUTLOOK, Outlook
from boundfor.engine.guesses import Guesses
from boundfor.engine.memory.keeper import PingState
from boundfor.engine.pings.encoding import Heads, PredictionWriter, Prefix, prefix_of
from boundfor.engine.pings.inbound import InboundSums
from boundfor.engine.pings.rewinding import LONG, Progress, Slots
from boundfor.engine.pings.site_names import SiteNames, told_ending
from boundfor.engine.pings.trained import EDGE, INSIDE, OUTSIDE, Trained
from boundfor.engine.state import Output
from boundfor.models.memory.answers import TOLD, TRAINED, Answers
from boundfor.models.memory.mixing import Mix, mixed
from boundfor.models.memory.predictor import MemoryPredictor
from boundfor.models.serving import Forecasts, Ints, Predictor, TripStart
from boundfor.models.sites.chances import CHANCES
from boundfor.models.sites.finder import Chances, SiteFinder
from boundfor.tracks.errand import Goal
from boundfor.tracks.fix import SIZE, UNITS, index_at, pack
from boundfor.tracks.geo.zones import Zone
from boundfor.tracks.trip_state import TripState
from boundfor.tracks.update import Update

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False, kw_only=True)
class _Held(Progress):
    """What is held of one open trip."""

    prefix: Prefix
    guesses: Guesses
    ticks: int = 0  # when it was last asked about


class _Said(NamedTuple):
    """A batch's answers. Each update's is in one of the two."""

    trained_rows: Ints
    trained: Forecasts | None
    memory_rows: Ints
    memory: Answers  # mixed with the trained model's, where both were asked
    chances: Chances | None  # for all the rows, if there are sites


class Destinations:
    def __init__(self, memory: MemoryPredictor, predictor: Predictor | None, mix: Mix | None) -> None:
        self.memory = memory
        self.predictor = predictor
        self._mix = mix
        self.inbound: InboundSums | None = None
        self.asked: list[tuple[Update, _Held, int, bool]] = []  # with the models asked, and whether the tick is new
        self._trained = Trained(predictor) if predictor else None
        self._slots = self._trained.rewinder if self._trained else Slots()
        self._writer = PredictionWriter(memory.name, predictor)
        self._held: dict[TripState, _Held] = {}
        self._guesses: Iterator[tuple[tuple[Update, _Held, int, bool], bytes]] = iter(())  # packed
        self._told_swapped = False
        self._names: SiteNames | None = None
        self._goals: dict[int, Goal] = {}  # by row

    def forecast_inbound(self, zones: Sequence[Zone] | None) -> None:
        self.inbound = InboundSums(zones, self.predictor.use_zones(zones) if self.predictor else ())

    def use_sites(self, finder: SiteFinder) -> None:
        """Between batches."""
        if not (self._names and self._names.finder is finder):
            self._names = SiteNames(finder)

    def add(self, state: PingState, update: Update, goal: Goal | None = None) -> None:
        trip = update.trip
        if not (update.changed_from and (held := self._held.get(trip))):
            held = self._begin(state, update)
        if goal:
            side = OUTSIDE
            self._goals[len(self.asked)] = goal
            held.cut_back(update.changed_from)
        else:
            side = self._trained.add(held, update) if self._trained else OUTSIDE
        if side != INSIDE or self._mix:
            side = side | OUTSIDE
            fixes = update.fixes
            start = trip.start if fixes is trip.track.data and update.origin_ms == trip.origin_ms else None
            self.memory.ask(
                state.items.vehicles.get(trip.key[1]),
                fixes,
                index_at(fixes, update.origin_ms) if start is None else start,
                len(fixes) // SIZE if start is not None and update.fix is trip.track.last else _stop(update),
                (goal.place[1] / UNITS, goal.place[2] / UNITS) if goal else None,
            )
        self.asked.append((update, held, side, 0 < held.ticks < update.ticks))
        held.ticks = update.ticks

    def forget(self, trip: TripState) -> None:
        if held := self._held.pop(trip, None):
            self._slots.forget(held)

    def slot_of(self, trip: TripState) -> int:
        """-1 if the trip has not been asked about."""
        return held.slot if (held := self._held.get(trip)) and held.ticks else -1

    def prepare(self, state: PingState, trip: TripState) -> None:
        """Has the trained model read most of a recovered trip, if it is long."""
        if self._trained and (update := trip.retell()).ticks > LONG:
            self._trained.prepare(self._begin(state, update), update)

    def catch_up(self) -> None:
        if self._trained:
            self._trained.rewinder.catch_up()

    def answer(self) -> tuple[list[Output], Outlook]:
        """A prediction for each update added since the last time."""
        if not (asked := self.asked):
            return [], NO_OUTLOOK
        goals = self._goals
        prefixes = [held.prefix for _, held, _, _ in asked]
        _, ping_ms, fixes, origin_ms, ticks, *_ = zip(*(update for update, _, _, _ in asked), strict=True)
        fix_table = np.fromiter(chain.from_iterable(fixes), np.int64).reshape(-1, 3)
        said = self._ask(fix_table)
        heads = Heads(prefixes, np.array(ping_ms), fix_table, np.array(ticks))
        messages = np.empty(len(asked), object)
        places = np.empty((len(asked), 2))
        if said.trained:
            places[said.trained_rows] = said.trained.destination
            messages[said.trained_rows] = self._writer.trained(heads.take(said.trained_rows), said.trained)
        if len(rows := said.memory_rows):
            places[rows] = said.memory["destination"]
            messages[rows] = self._writer.mixed(heads.take(rows), said.memory)
            self._tell_if_swapped(fix_table[rows[-1]])
        tick_ms = origin_ms + (heads.points - 1) * asked[0][0].trip.cadence_ms
        self._guesses = zip(asked, pack(tick_ms, *places.T), strict=True)
        values = messages.tolist()
        times = np.empty((len(asked) if goals else 0, 2))
        if goals:
            times[rows] = np.column_stack([said.memory["eta_s"], said.memory["eta_80_s"][:, 0]])
        if goals or self._names:
            endings = (
                self._names.endings(said.chances) if self._names and said.chances is not None else [b"}"] * len(values)
            )
            for row, goal in goals.items():
                endings[row] = told_ending(goal, times.item(row, 0), bool(self._names))
            values = [value[:-1] + ending for value, ending in zip(values, endings, strict=True)]
        outlook = Outlook(times, self._names.finder.sites if self._names else None, said.chances)
        return list(zip([prefix.key for prefix in prefixes], values, strict=True)), outlook

    def keep_guesses(self, count: int | None = None) -> None:
        """Keeps the next so many of those predictions, to be scored when their trips end."""
        for (update, held, _, is_new), packed in islice(self._guesses, count):
            held.guesses.add(packed, update.origin_ms, update.trip.cadence_ms, update.ticks - 1, not is_new)

    def recall(self, state: PingState, trips: Iterable[TripState]) -> None:
        """Asks about recovered trips, and sends nothing: the inbound forecast cannot wait for their pings."""
        for trip in trips:
            if trip.start is not None and self.slot_of(trip) < 0:
                update = trip.retell()
                self.add(
                    state,
                    update._replace(changed_from=update.ticks),
                    trip.errands[-1].bound_for() if trip.errands else None,
                )
        if self.asked:
            self._ask()

    def _begin(self, state: PingState, update: Update) -> _Held:
        self.forget(trip := update.trip)
        start = TripStart(trip.key[1], update.origin_ms, update.meta)
        guesses = state.guesses[trip]
        held = self._held[trip] = _Held(self._slots.take_slot(), start, prefix=prefix_of(update), guesses=guesses)
        return held

    def _ask(self, fixes: Ints | None = None) -> _Said:
        """Sites are weighed only if it is given each update's fix."""
        asked = self.asked
        self.asked = []
        self._goals = {}
        sides = np.frombuffer(bytes([side for _, _, side, _ in asked]), np.uint8)
        trained_rows = np.flatnonzero(sides & INSIDE)
        memory_rows = np.flatnonzero(sides & OUTSIDE)
        forecasts = self._trained.forecasts() if self._trained else None
        answers = self.memory.answers()
        both = sides[trained_rows] == EDGE
        if forecasts and self.predictor and both.any():
            rows = sides[memory_rows] == EDGE
            answers[rows] = mixed(answers[rows], forecasts.take(both), self.predictor, self._mix)
        if self.inbound:
            slots = np.array([held.slot for _, held, _, _ in asked])
            self.inbound.note(slots, trained_rows, forecasts, memory_rows, answers)
        chances = None
        if self._names and fixes is not None:  # like the candidates, they are of the model with the greater share
            finder = self._names.finder
            chances = np.zeros(len(asked), CHANCES)
            if forecasts and self.predictor:
                chances[trained_rows] = finder.of_trained(fixes[trained_rows, 1:] / UNITS, forecasts, self.predictor)
            if (own := answers["basis"] < TRAINED).any():
                chances[memory_rows[own]] = finder.of_memory(answers if own.all() else answers[own])
            chances["site"][memory_rows[answers["basis"] == TOLD]] = -1
        if forecasts and both.any():
            trained_rows = trained_rows[~both]
            forecasts = None if both.all() else forecasts.take(~both)
        return _Said(trained_rows, forecasts, memory_rows, answers, chances)

    def _tell_if_swapped(self, fix: Ints) -> None:
        if self.predictor and not self._told_swapped:
            lat, lon = fix[1:, None] / UNITS
            if self.predictor.covers(lon.clip(-90, 90), lat)[0] and not self.predictor.covers(lat, lon)[0]:
                self._told_swapped = True
                name = self.predictor.name
                log.warning("Some pings would be in the area of model %s with their lat and lon swapped", name)


def _stop(update: Update) -> int:
    return index_at(update.fixes, update.fix[0]) + 1
