"""Decides the messages of gps.events.

A batch is read before its models answer. So all that may lead to an event is queued, and gone through afterwards in the
order of the pings, whatever the size of the batch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, ParamSpec
from zlib import crc32

import numpy as np
from msgspec import Struct

from boundfor.engine.errand import AWAY, REACHED, Errand, Goal, Late, Notice
from boundfor.engine.fleet_state import FleetState
from boundfor.engine.names import trip_digest
from boundfor.messages.base import SCHEMA
from boundfor.messages.event import Event, EventType
from boundfor.models.serving import Floats
from boundfor.models.sites.finder import Chances
from boundfor.tracks.alerts import Alerts
from boundfor.tracks.fix import UNITS, Fix
from boundfor.tracks.geo.sites import Sites, holds
from boundfor.tracks.open_trip import Update
from boundfor.tracks.ping import seconds
from boundfor.tracks.source import Source

_UNLIKELY = 0.125  # of --notice-probability: a site whose chance stays below this for so long is withdrawn
_UNLIKELY_MS = 60_000
_WORSE_S = 300  # `late` is sent again when the delay has doubled, and has grown by this much

P = ParamSpec("P")
Names = dict[str, str]  # by which a message names its trip


class Watched(Struct, gc=False):
    """An update that may lead to an event, with its errand's goal and stage at the time."""

    row: int
    state: FleetState
    update: Update
    errand: Errand
    goal: Goal | None
    stage: int


class _Option(NamedTuple):
    """A place that a trip may be bound for."""

    site: str | None
    probability: float
    eta_s: int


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
        """Goes through the queue, now that the models have answered."""
        queue = self.queue
        self.queue = []
        near = self._rows_near_a_site(outlook.chances)
        for item in queue:
            if not isinstance(item, Watched):
                item()
            elif item.goal or item.errand.notices or item.row in near:
                self._weigh(item, outlook, is_near=item.row in near)

    def send(
        self, state: FleetState, names: Names, kind: EventType, fix: Fix, site: str | None, at_ms: int = 0, **more: Any
    ) -> None:
        """`at_ms` is the time of the ping that led to it, if that is not the fix's."""
        digest = trip_digest(names["vehicle_id"], names["trip_id"])
        of_site = crc32((site or "").encode())
        event = Event(
            schema=SCHEMA,
            id=f"{digest}-{kind}-{at_ms or fix.ts_ms}-{of_site:08x}",
            vehicle_id=names["vehicle_id"],
            trip_id=names["trip_id"],
            run=names.get("run"),
            type=kind,
            ts=seconds(fix.ts_ms),
            site=site,
            lat=fix.lat / UNITS,
            lon=fix.lon / UNITS,
            **more,
        )
        state.results.events.append(event)
        state.counts["events"] += 1

    def arrive(
        self,
        state: FleetState,
        source: Source,
        names: Names,
        errand: Errand,
        fix: Fix,
        site: str | None,
        goal: Goal | None,
        *,
        is_known: bool,
    ) -> None:
        """Withdraws the notices of other places, and sends `arrived` unless that `is_known` already."""
        for notice in errand.notices:
            notice.standing &= not notice.is_for(site, goal)
        self.withdraw_all(state, source, names, errand, fix)
        if not is_known:
            self.send(state, names, "arrived", fix, site)

    def withdraw_all(self, state: FleetState, source: Source, names: Names, errand: Errand, fix: Fix) -> None:
        for notice in errand.notices:
            if notice.standing:
                notice.standing = False
                self.send(state, names, "withdrawn", fix, notice.site, fix.ts_ms + 1)  # a ping may withdraw one too
        if errand.notices:
            state.note_errands(source)

    def _rows_near_a_site(self, chances: Chances | None) -> set[int]:
        if chances is None:
            return set()
        likely = chances["probability"].round(4) >= self._alerts.notice_probability
        soon = chances["eta_s"].round() <= self._alerts.notice_s
        return set(np.flatnonzero((likely & soon).any(1)).tolist())

    def _weigh(self, watched: Watched, outlook: Outlook, *, is_near: bool) -> None:
        """Sends what the answer to an update calls for: `withdrawn`, then `approaching`, then `late`."""
        options = _options_of(watched, outlook)
        may_announce = watched.stage == AWAY if watched.goal else is_near
        announced = self._note_approaches(watched, options, outlook.sites) if may_announce else []
        for notice in reversed(watched.errand.notices):
            if notice.standing and self._has_gone(watched, notice, options, outlook.sites, at_once=bool(announced)):
                notice.standing = False
                self._send_for(watched, "withdrawn", notice.site)
        for option in announced:
            self._send_for(watched, "approaching", option.site, eta_s=option.eta_s, probability=option.probability)
        if watched.goal and watched.stage < REACHED:
            self._warn_if_late(watched, watched.goal, outlook)

    def _send_for(self, watched: Watched, kind: EventType, site: str | None, **more: Any) -> None:
        update = watched.update
        self.send(watched.state, update.trip.names(), kind, update.fix, site, update.ping_ms, **more)
        watched.state.note_errands(update.trip.source)

    def _note_approaches(self, watched: Watched, options: list[_Option], sites: Sites | None) -> list[_Option]:
        """Gives a notice to each place that is likely and near and has had none, and returns those."""
        errand = watched.errand
        goal = watched.goal
        announced = []
        for option in options:
            if option.probability < self._alerts.notice_probability or option.eta_s > self._alerts.notice_s:
                continue
            is_leaving = (
                not goal and option.site == errand.start_site and _is_in(sites, option.site, watched.update.fix)
            )
            if not (is_leaving or any(notice.is_for(option.site, goal) for notice in errand.notices)):
                errand.notices.append(Notice(option.site, goal))
                announced.append(option)
        return announced

    def _has_gone(
        self, watched: Watched, notice: Notice, options: list[_Option], sites: Sites | None, *, at_once: bool
    ) -> bool:
        """Whether a notice no longer holds. Its place must stay unlikely a while, unless another replaces it."""
        goal = watched.goal
        fix = watched.update.fix
        if (goal or notice.site is None) and not notice.is_for(goal.site if goal else None, goal):
            return True
        is_expected = self._is_expected(notice.site, options) or (not at_once and _is_in(sites, notice.site, fix))
        since_ms = 0 if is_expected else notice.unlikely_since_ms or fix.ts_ms
        if since_ms != notice.unlikely_since_ms:
            notice.unlikely_since_ms = since_ms
            watched.state.note_errands(watched.update.trip.source)
        return not is_expected and (at_once or fix.ts_ms - since_ms >= _UNLIKELY_MS)

    def _is_expected(self, site: str | None, options: list[_Option]) -> bool:
        least = _UNLIKELY * self._alerts.notice_probability
        most_s = 2 * self._alerts.notice_s + _WORSE_S
        return any(each.site == site and each.probability >= least and each.eta_s <= most_s for each in options)

    def _warn_if_late(self, watched: Watched, goal: Goal, outlook: Outlook) -> None:
        if not goal.due_ms:
            return
        eta_s, early_s = map(round, outlook.times[watched.row].tolist())
        delay_s = round((watched.update.fix.ts_ms - goal.due_ms) / 1000) + eta_s
        allowed_s = (eta_s - early_s) / 2
        said = watched.errand.late
        if said and goal.is_at(said.goal) and said.goal.due_ms == goal.due_ms:
            allowed_s = said.delay_s + max(said.delay_s, _WORSE_S)
        if delay_s > allowed_s:
            watched.errand.late = Late(goal, delay_s)
            self._send_for(watched, "late", goal.site, eta_s=eta_s, due_ts=seconds(goal.due_ms))


def _options_of(watched: Watched, outlook: Outlook) -> list[_Option]:
    if watched.goal:
        return [_Option(watched.goal.site, 1.0, round(outlook.times.item(watched.row, 0)))]
    if not outlook.sites or outlook.chances is None:
        return []
    names = outlook.sites.names
    ranked = zip(*(column.tolist() for column in outlook.chances[watched.row].item()), strict=True)
    return [_Option(names[site], round(chance, 4), round(eta_s)) for site, chance, eta_s in ranked if site >= 0]


def _is_in(sites: Sites | None, name: str | None, fix: Fix) -> bool:
    return bool(sites and name and name in sites.numbers and holds(sites[name], fix.lat / UNITS, fix.lon / UNITS))
