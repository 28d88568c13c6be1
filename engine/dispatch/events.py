"""Decides the messages of gps.events.

A batch is read before its models answer. So all that may lead to an event is queued, and gone through afterwards in the
order of the pings, whatever the size of the batch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, ParamSpec
from zlib import crc32

import numpy as np

from boundfor.engine.fleet_state import FleetState
from boundfor.engine.names import trip_digest
from boundfor.messages.base import SCHEMA
from boundfor.messages.event import Event, EventType
from boundfor.models.serving import Floats
from boundfor.models.sites.finder import Chances
from boundfor.tracks.alerts import Alerts
from boundfor.tracks.errand import AWAY, REACHED, Errand, Goal, Notice
from boundfor.tracks.fix import UNITS, Fix
from boundfor.tracks.geo.sites import Sites, holds
from boundfor.tracks.ping import seconds
from boundfor.tracks.trip_state import TripState
from boundfor.tracks.update import Update

_DOUBT = 0.125  # of --notice-probability: a site whose chance stays below this for so long is withdrawn
_DOUBT_MS = 60_000
_WORSE_S = 300  # `late` is sent again when the delay has doubled, and has grown by this much

P = ParamSpec("P")
Names = dict[str, str]  # by which a message names its trip
Watched = tuple[int, FleetState, Update, Errand, Goal | None, int]  # an update's row; its goal and stage at the time


class Outlook(NamedTuple):
    """What the models said of a batch, by row."""

    times: Floats  # [rows, 2] of those that were told where to go: `eta_s`, and the start of `eta_80_s`
    sites: Sites | None
    chances: Chances | None


NO_OUTLOOK = Outlook(np.empty((0, 2)), None, None)


class Events:
    def __init__(self, alerts: Alerts) -> None:
        self.queue: list[Watched | Callable[[], None]] = []
        self._alerts = alerts

    def later(self, step: Callable[P, None], *args: P.args, **kwargs: P.kwargs) -> None:
        self.queue.append(partial(step, *args, **kwargs))

    def flush(self, outlook: Outlook) -> None:
        queue = self.queue
        self.queue = []
        near = list[bool]()
        if (chances := outlook.chances) is not None:
            likely = chances["probability"].round(4) >= self._alerts.notice_probability
            near = np.asarray((likely & (chances["eta_s"].round() <= self._alerts.notice_s)).any(1)).tolist()
        for item in queue:
            if not isinstance(item, tuple):
                item()
            elif item[4] or item[3].notices or (near and near[item[0]]):
                self._weigh(outlook, bool(near and near[item[0]]), *item)

    def send(
        self, state: FleetState, names: Names, kind: EventType, fix: Fix, site: str | None, at_ms: int = 0, **more: Any
    ) -> None:
        """`at_ms` is the time of the ping that led to it, if that is not the fix's."""
        digest = trip_digest(names["vehicle_id"], names["trip_id"])
        of_site = crc32((site or "").encode())
        event = Event(
            schema=SCHEMA,
            id=f"{digest}-{kind}-{at_ms or fix[0]}-{of_site:08x}",
            vehicle_id=names["vehicle_id"],
            trip_id=names["trip_id"],
            run=names.get("run"),
            type=kind,
            ts=seconds(fix[0]),
            site=site,
            lat=fix[1] / UNITS,
            lon=fix[2] / UNITS,
            **more,
        )
        state.results.events.append(event)
        state.counts["events"] += 1

    def arrive(
        self,
        state: FleetState,
        trip: TripState,
        names: Names,
        errand: Errand,
        fix: Fix,
        site: str | None,
        goal: Goal | None,
        sent_before: bool,
    ) -> None:
        for notice in errand.notices:
            notice.standing &= not notice.is_for(site, goal)
        self.withdraw_all(state, trip, names, errand, fix)
        if not sent_before:
            self.send(state, names, "arrived", fix, site)

    def withdraw_all(self, state: FleetState, trip: TripState, names: Names, errand: Errand, fix: Fix) -> None:
        for notice in errand.notices:
            if notice.standing:
                notice.standing = False
                self.send(state, names, "withdrawn", fix, notice.site, fix[0] + 1)  # a ping may withdraw one too
        if errand.notices:
            state.fleet.note_errands(trip)

    def _weigh(
        self,
        outlook: Outlook,
        near: bool,
        row: int,
        state: FleetState,
        update: Update,
        errand: Errand,
        goal: Goal | None,
        stage: int,
    ) -> None:
        alerts = self._alerts
        fix = update.fix
        sent = list[tuple[EventType, str | None, dict[str, Any]]]()
        if goal:
            eta_s, early_s = map(round, outlook.times[row].tolist())
            options = [(goal.site, 1.0, eta_s)]
            near = stage == AWAY and eta_s <= alerts.notice_s
        elif outlook.sites and outlook.chances is not None:
            ranked = zip(*(column.tolist() for column in outlook.chances[row].item()), strict=True)
            options = [(outlook.sites.names[n], round(p, 4), round(eta)) for n, p, eta in ranked if n >= 0]
        else:
            options = []
        for site, probability, eta_s in options if near else ():
            if probability >= alerts.notice_probability and eta_s <= alerts.notice_s:
                leaving = not goal and site == errand.start_site and _is_in(outlook.sites, site, fix)
                if not (leaving or any(notice.is_for(site, goal) for notice in errand.notices)):
                    errand.notices.append(Notice(site, goal))
                    sent.append(("approaching", site, {"eta_s": eta_s, "probability": probability}))
        changed = False
        for notice in errand.notices:
            if notice.standing:
                before = notice.doubted_ms
                if self._has_gone(notice, goal, options, outlook.sites, fix, at_once=bool(sent)):
                    notice.standing = False
                    sent.insert(0, ("withdrawn", notice.site, {}))
                changed |= before != notice.doubted_ms
        if goal and goal.due_ms and stage < REACHED:
            delay_s = round((fix[0] - goal.due_ms) / 1000) + eta_s
            told, told_s = errand.late or (None, 0)
            known = told and goal.is_at(told) and told.due_ms == goal.due_ms
            if delay_s > (told_s + max(told_s, _WORSE_S) if known else (eta_s - early_s) / 2):
                errand.late = goal, delay_s
                sent.append(("late", goal.site, {"eta_s": eta_s, "due_ts": seconds(goal.due_ms)}))
        for kind, site, more in sent:
            self.send(state, update.trip.names(update.origin_ms), kind, fix, site, update.ping_ms, **more)
        if sent or changed:
            state.fleet.note_errands(update.trip)

    def _has_gone(
        self,
        notice: Notice,
        goal: Goal | None,
        options: list[tuple[str | None, float, int]],
        sites: Sites | None,
        fix: Fix,
        at_once: bool,
    ) -> bool:
        """Doubt must last, unless another place has been announced or the dispatcher has said otherwise."""
        if (goal or notice.site is None) and not notice.is_for(goal.site if goal else None, goal):
            return True
        least = _DOUBT * self._alerts.notice_probability
        most_s = 2 * self._alerts.notice_s + _WORSE_S
        expected = any(site == notice.site and p >= least and eta_s <= most_s for site, p, eta_s in options)
        if expected or (not at_once and _is_in(sites, notice.site, fix)):
            notice.doubted_ms = 0
            return False
        notice.doubted_ms = notice.doubted_ms or fix[0]
        return at_once or fix[0] - notice.doubted_ms >= _DOUBT_MS


def _is_in(sites: Sites | None, name: str | None, fix: Fix) -> bool:
    return bool(sites and name and name in sites.numbers and holds(sites[name], fix[1] / UNITS, fix[2] / UNITS))
