"""Decides what must wait for the models' answers: `approaching`, `withdrawn`, `late` and the messages of gps.stops.

Its methods are run from the queue. They alone touch a vehicle's `announced` and `written`, and a drive's `notices`.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from boundfor.engine.dispatch.events import Scene, send, stop_mark
from boundfor.engine.dispatch.stop_times import write_stops, write_stops_if_due
from boundfor.engine.fleet_state import FleetState
from boundfor.engine.plans.plan import Plan, Stop
from boundfor.engine.plans.vehicles import Announced, Drive, Late, Notice, Vehicle
from boundfor.engine.predictions import Predictions
from boundfor.models.rounds.outlook import Outlook
from boundfor.models.rounds.types import Estimate
from boundfor.models.serving import Floats
from boundfor.tracks.alerts import Alerts
from boundfor.tracks.fix import UNITS, Fix
from boundfor.tracks.geo.sites import holds
from boundfor.tracks.open_trip import Update
from boundfor.tracks.ping import seconds

_UNLIKELY = 0.125  # of --notice-probability
_UNLIKELY_MS = 60_000  # a notice is withdrawn once its place has been unlikely or far off for so long
_WORSE_S = 300  # `late` is sent again when the delay has doubled, and has grown by this much
_DECIMALS = 4  # of a probability


class Question(NamedTuple):
    """A vehicle's plan as of one ping, whose times are wanted."""

    plan: Plan
    outlook: Outlook
    row: int | None  # of the ping's prediction, if it has one
    is_told: bool  # whether that prediction's own time is to be built on
    drive: Drive | None
    is_changed: bool  # since the last question
    is_driving: bool  # and not just setting out from its next stop
    step_ms: int  # since the ping before


class _Chance(NamedTuple):
    site: str
    probability: float
    eta_s: int


class Announcer:
    def __init__(self, alerts: Alerts) -> None:
        self._alerts = alerts
        self._far_s = 2 * alerts.notice_s + _WORSE_S
        self._predictions: Predictions | None = None
        self._told: list[list[float]] = []  # by row
        self._is_near: list[bool] = []  # by row: whether some site is to be announced
        self.retimed: dict[int, list[float]] = {}  # by row, the times that predictions are to have

    def begin(self, predictions: Predictions | None) -> None:
        """Takes the answers of a batch."""
        self._predictions = predictions
        self.retimed = {}
        self._told = predictions.told_times().tolist() if predictions else []
        self._is_near = []
        if predictions and predictions.chances is not None:
            is_likely = predictions.chances["probability"].round(_DECIMALS) >= self._alerts.notice_probability
            is_soon = predictions.chances["eta_s"].round() <= self._alerts.notice_s
            self._is_near = np.asarray((is_likely & is_soon).any(1)).tolist()

    def time_stops(self, scene: Scene, question: Question) -> None:
        row = question.row
        times = question.outlook.times(Estimate(*self._told[row]) if row is not None and question.is_told else None)
        next_times = times[0].tolist()
        if row is not None:
            self.retimed[row] = next_times
        if question.drive and question.drive.notices:
            self._yield_to_plan(scene, question.drive, question.plan.ahead[0])
        if scene.vehicle.announced.notices:
            self._withdraw_far_stops(scene, question.plan, times)
        if question.is_driving and round(next_times[0]) <= self._alerts.notice_s:
            self._announce_stops(scene, question.plan, times)
        if question.plan.due_ms is not None:
            self._warn_of_delays(scene, question.plan, times)
        if question.is_changed:
            write_stops(scene, question.plan, times)
        else:
            write_stops_if_due(scene, question.plan, times, question.step_ms)

    def count_down(self, vehicle: Vehicle, fix: Fix, row: int) -> None:
        """Gives a prediction the next stop's times as gps.stops last had them."""
        self.retimed[row] = [max(1, ts - fix.ts_ms / 1000) for ts in vehicle.written.next_ts]

    def settle_stops(self, scene: Scene, plan: Plan) -> None:
        """Forgets what was said of stops that are no longer open, and withdraws any that were not reached."""
        announced = scene.vehicle.announced
        if not (announced.notices or announced.lates):
            return
        still_open = {stop.number for stop in plan.open}
        _withdraw_all_but(scene, still_open | {stop.number for stop in plan.stops if stop.state == "reached"})
        scene.vehicle.announced = Announced(
            tuple(notice for notice in announced.notices if notice.stop_number in still_open),
            tuple(late for late in announced.lates if late.stop_number in still_open),
        )

    def settle_site(self, scene: Scene, drive: Drive, site: str | None) -> None:
        """Takes an arrival. That site is not announced again on this trip, and no other is still expected."""
        others = [notice for notice in drive.notices if notice.site != site]
        settled = [_withdraw(scene, notice) for notice in others]
        drive.notices = (*settled, Notice(site, is_standing=False)) if site else tuple(settled)

    def end_trip(self, scene: Scene, drive: Drive, site: str | None, *, is_lost: bool) -> None:
        self.settle_site(scene, drive, site)
        if is_lost:
            announced = scene.vehicle.announced
            notices = tuple(_withdraw(scene, notice) for notice in announced.notices)
            scene.vehicle.announced = replace(announced, notices=notices)

    def weigh_sites(self, state: FleetState, vehicle: Vehicle, drive: Drive, update: Update, row: int) -> None:
        """Announces and withdraws sites by the prediction for a vehicle that has no plan."""
        is_near = bool(self._is_near) and self._is_near[row]
        if not (is_near or drive.notices):
            return
        scene = Scene(state, vehicle, update.trip.source.id_of_trip(update.trip.origin_ms), update.fix)
        chances = self._chances(row)
        new = [chance for chance in chances if is_near and self._is_news(chance, scene, drive)]
        notices = [self._review_site(scene, notice, chances, at_once=bool(new)) for notice in drive.notices]
        for chance in new:
            send(scene, "approaching", chance.site, eta_s=chance.eta_s, probability=chance.probability)
            notices.append(Notice(chance.site))
        if tuple(notices) != drive.notices:
            drive.notices = tuple(notices)
            state.vehicles.note_change(vehicle)

    def _chances(self, row: int) -> list[_Chance]:
        predictions = self._predictions
        if not (predictions and predictions.sites and predictions.chances is not None):
            return []
        names = predictions.sites.names
        ranked = zip(*(column.tolist() for column in predictions.chances[row].item()), strict=True)
        return [
            _Chance(names[site], round(probability, _DECIMALS), round(eta_s))
            for site, probability, eta_s in ranked
            if site >= 0
        ]

    def _is_news(self, chance: _Chance, scene: Scene, drive: Drive) -> bool:
        if chance.probability < self._alerts.notice_probability or chance.eta_s > self._alerts.notice_s:
            return False
        is_leaving = chance.site == drive.start_site and self._is_in(chance.site, scene)
        return not (is_leaving or any(notice.site == chance.site for notice in drive.notices))

    def _review_site(self, scene: Scene, notice: Notice, chances: list[_Chance], *, at_once: bool) -> Notice:
        """Withdraws a notice whose site has been unlikely for a while, or `at_once` as another has been announced."""
        if not notice.is_standing:
            return notice
        least = _UNLIKELY * self._alerts.notice_probability
        is_expected = any(
            chance.site == notice.site and chance.probability >= least and chance.eta_s <= self._far_s
            for chance in chances
        )
        if at_once and not is_expected:
            return _withdraw(scene, notice)
        return _review(scene, notice, is_expected=is_expected or self._is_in(notice.site, scene))

    def _is_in(self, name: str | None, scene: Scene) -> bool:
        sites = self._predictions.sites if self._predictions else None
        if not (sites and name and name in sites.numbers):
            return False
        return holds(sites[name], scene.fix.lat / UNITS, scene.fix.lon / UNITS)

    def _yield_to_plan(self, scene: Scene, drive: Drive, stop: Stop) -> None:
        """Withdraws the sites that were announced before there was a plan, but for the next stop's."""
        announced = scene.vehicle.announced
        for notice in drive.notices:
            if notice.is_standing and notice.site == stop.place.site:
                notices = (*announced.notices, Notice(notice.site, stop.number, stop.given.id))
                scene.vehicle.announced = replace(announced, notices=notices)
            else:
                _withdraw(scene, notice)
        if any(notice.is_standing for notice in drive.notices):
            drive.notices = tuple(replace(notice, is_standing=False) for notice in drive.notices)

    def _withdraw_far_stops(self, scene: Scene, plan: Plan, times: Floats) -> None:
        def is_expected(notice: Notice) -> bool:
            numbers = plan.ahead_numbers
            return notice.stop_number not in numbers or times.item(numbers.index(notice.stop_number), 0) <= self._far_s

        announced = scene.vehicle.announced
        notices = tuple(_review(scene, notice, is_expected=is_expected(notice)) for notice in announced.notices)
        if notices != announced.notices:
            scene.vehicle.announced = replace(announced, notices=notices)

    def _announce_stops(self, scene: Scene, plan: Plan, times: Floats) -> None:
        vehicle = scene.vehicle
        known = {notice.stop_number for notice in vehicle.announced.notices}
        for index, stop in enumerate(plan.ahead):
            eta_s = round(times.item(index, 0))
            if eta_s > self._alerts.notice_s:
                return
            if stop.state == "ahead" and stop.number not in known:
                site = stop.place.site
                send(
                    scene, "approaching", site, stop_mark(stop.number), stop=stop.given.id, eta_s=eta_s, probability=1.0
                )
                notices = (*vehicle.announced.notices, Notice(site, stop.number, stop.given.id))
                vehicle.announced = replace(vehicle.announced, notices=notices)

    def _warn_of_delays(self, scene: Scene, plan: Plan, times: Floats) -> None:
        """A stop is late once its time is past the due time by half the way to the start of its interval."""
        assert plan.due_ms is not None
        delays_s = (scene.fix.ts_ms - plan.due_ms) / 1000 + times[:, 0]
        likely = np.flatnonzero(delays_s > (times[:, 0] - times[:, 1]) / 2).tolist()
        if not likely:
            return
        announced = scene.vehicle.announced
        lates = {late.stop_number: late for late in announced.lates}
        for index in likely:
            stop = plan.ahead[index]
            due_ms = stop.given.due_ms or 0
            delay_s = round(delays_s.item(index))
            said = lates.get(stop.number)
            is_known = said and said.due_ms == due_ms and delay_s <= said.delay_s + max(said.delay_s, _WORSE_S)
            if is_known or stop.state == "called":
                continue
            lates[stop.number] = Late(stop.number, due_ms, delay_s)
            scene.vehicle.announced = replace(announced, lates=tuple(lates.values()))
            mark = f"{stop_mark(stop.number)}-{scene.vehicle.written.count}"
            eta_s = round(times.item(index, 0))
            send(scene, "late", stop.place.site, mark, stop=stop.given.id, eta_s=eta_s, due_ts=seconds(due_ms))


def _review(scene: Scene, notice: Notice, *, is_expected: bool) -> Notice:
    """The notice as of now. It is withdrawn once its place has not been expected for a while."""
    if is_expected or not notice.is_standing:
        return replace(notice, unlikely_since_ms=0) if notice.unlikely_since_ms else notice
    since_ms = notice.unlikely_since_ms or scene.fix.ts_ms
    if scene.fix.ts_ms - since_ms >= _UNLIKELY_MS:
        return _withdraw(scene, notice)
    return replace(notice, unlikely_since_ms=since_ms)


def _withdraw_all_but(scene: Scene, stop_numbers: set[int]) -> None:
    for notice in scene.vehicle.announced.notices:
        if notice.stop_number not in stop_numbers:
            _withdraw(scene, notice)


def _withdraw(scene: Scene, notice: Notice) -> Notice:
    """Sends `withdrawn` if the notice still stands, and returns what is left of it."""
    if not notice.is_standing:
        return notice
    mark = stop_mark(notice.stop_number) if notice.stop_number else ""
    send(scene, "withdrawn", notice.site, mark, stop=notice.stop_id)
    return replace(notice, is_standing=False, unlikely_since_ms=0)
