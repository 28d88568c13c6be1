"""Judges which stops have been served, from where the vehicle has halted and what it has passed."""

from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from boundfor.engine.plans.motion import DETOUR_MS, PARKED_MS, SETTLED_M, STANDING_MS, Halt
from boundfor.engine.plans.places import LARGE_M, NEAR_M, between, dated, site_at
from boundfor.engine.plans.plan import Plan, State, Stop
from boundfor.tracks.fix import METRES_PER_UNIT, UNITS, Fix, metres
from boundfor.tracks.geo.sites import RADIUS_M, Sites, holds
from boundfor.tracks.scales import DAY_MS

LAPSE_MS = 7 * DAY_MS  # with no stop reached and none still due
_DRIVEN_OFF_M = RADIUS_M + NEAR_M
_STRAIGHT_M = 1500  # of a longer step, nothing is known of the way between its ends
_BEND = 0.25  # of a step's length: how far the road may be from the straight line
_AT_THE_PIN_M = 25  # a stop is passed here, with no wait for the next fix to be further off
# How long a vehicle stands, once the last stop is behind it, before those that it left out are skipped:
_AFTER_A_ROUND_MS = 900_000
_AT_THE_LAST_STOP_MS = 3_600_000
_ELSEWHERE_MS = 4 * 3_600_000


class Outcome(NamedTuple):
    stop: Stop  # reached or skipped
    fix: Fix  # when that was, and where the vehicle was


class Visits:
    """Give it what the vehicle did, and then read the new `plan` and the `outcomes`."""

    __slots__ = ("_sites", "outcomes", "plan")

    def __init__(self, plan: Plan, sites: Sites | None) -> None:
        self.plan = plan
        self.outcomes: list[Outcome] = []
        self._sites = sites

    def moved(self, before: Fix, fix: Fix) -> None:
        self.passed(before, fix)
        for stop in self.plan.to_leave:
            if not stop.place.is_near(fix):
                self._leave(stop, fix)
        if self.plan.spent and metres(self.plan.spent, fix) > _DRIVEN_OFF_M:
            self.plan = replace(self.plan, spent=None)

    def passed(self, before: Fix, fix: Fix) -> None:
        """Closes the stops that a step has passed. It may be several, and they may come after some that it missed."""
        earliest = before
        while self.plan.to_pass:
            passed = self._next_passed(earliest, fix) or self._later_passed(earliest, fix)
            if passed is None:
                return
            stop, earliest = passed
            for missed in self.plan.stops[: self.plan.index(stop)]:
                if missed.is_open and missed.given.passing:
                    self._skip(missed, earliest)
            self._close(stop, "reached", earliest)

    def halted(self, halt: Halt) -> None:
        spent = self.plan.spent
        if spent is None or metres(spent, halt.fix) > SETTLED_M:
            here = [stop for stop in self.plan.around(halt.fix) if self._may_be_for(stop, halt)]
            if here:
                self._halt_among(here, halt)
            elif halt.lasted_ms >= STANDING_MS:
                self._halt_nearby(halt)
        if halt.lasted_ms >= _AFTER_A_ROUND_MS and self.plan.ahead and self._is_over(halt):
            self.give_up(dated(halt.fix, halt.fix.ts_ms + halt.lasted_ms))

    def halted_unseen(self, halt: Halt, before: Fix, fix: Fix) -> None:
        """Takes a halt that was somewhere between two fixes: at the first, or else where a stop was expected."""
        self.halted(halt)
        if self.outcomes:
            return
        idle_ms = halt.lasted_ms - (before.ts_ms - halt.fix.ts_ms)
        driven = dated(fix, fix.ts_ms - idle_ms)  # when it would have got there without the halt
        for stop in self.plan.expected:
            if stop.given.passing:
                continue
            share = stop.place.approach(before, fix).share if metres(before, fix) <= _STRAIGHT_M else 1
            spot = fix if share == 1 else between(before, driven, share)
            if stop.place.is_near(spot):
                self.halted(Halt(spot, min(idle_ms, PARKED_MS)))
                return

    def ended(self, fix: Fix) -> None:
        """Takes it that no more pings will come. If the last stop is behind the vehicle, the round is over."""
        if self.plan.ahead and _is_behind(self.plan.listed[-1]):
            self.give_up(fix)

    def give_up(self, fix: Fix) -> None:
        """Closes all that are open."""
        for stop in self.plan.open:
            self._skip(stop, fix)

    def _may_be_for(self, stop: Stop, halt: Halt) -> bool:
        """Whether a halt is in a stop that it could serve. A shuttle calls at its later stops all day."""
        plan = self.plan
        if stop.state == "must_leave" or not stop.place.holds(halt.fix):
            return False
        if plan.expects(stop) or not plan.is_shuttle:
            return True
        earlier = plan.stops[: plan.index(stop)]
        return halt.lasted_ms >= PARKED_MS and not any(
            each.is_open and each.place.is_near(halt.fix) for each in earlier
        )

    def _halt_among(self, here: list[Stop], halt: Halt) -> None:
        def away_m(stop: Stop) -> float:
            return metres(stop.place.point, halt.fix)

        expected = [stop for stop in here if self.plan.expects(stop)]
        if expected:
            self._serve(min(expected, key=away_m), halt.fix)
            return
        others = [stop for stop in here if not stop.given.passing and not self._is_early_return(stop)]
        if others:
            self._halt_out_of_turn(min(others, key=away_m), halt)

    def _halt_out_of_turn(self, stop: Stop, halt: Halt) -> None:
        previous = self.plan.before(stop)
        if previous and previous.call and self._is_latest(previous.call):  # two in a row are no coincidence
            self._close(previous, "reached", previous.call)
            self._serve(stop, halt.fix)
        elif halt.lasted_ms >= DETOUR_MS:
            self._serve(stop, halt.fix)
        else:
            self._set(stop, "called", halt.fix)

    def _is_latest(self, call: Fix) -> bool:
        """Whether no stop has been reached since a call."""
        return self.plan.last_reached is None or self.plan.last_reached.closed_ms < call.ts_ms

    def _halt_nearby(self, halt: Halt) -> None:
        near = [stop for stop in self.plan.expected if self._may_have_parked_for(stop, halt.fix)]
        if not near:
            return
        stop = min(near, key=lambda each: each.place.metres_outside(halt.fix))
        if halt.lasted_ms >= PARKED_MS:
            self._serve(stop, halt.fix)
        else:
            self._set(stop, "called", halt.fix)

    def _may_have_parked_for(self, stop: Stop, fix: Fix) -> bool:
        """Whether a fix is near the stop, and not in some other site."""
        if stop.state == "must_leave" or not stop.place.is_near(fix):
            return False
        site = site_at(self._sites, fix)
        point = stop.place.point
        return not (self._sites and site) or holds(self._sites[site], point.lat / UNITS, point.lon / UNITS)

    def _serve(self, served: Stop, fix: Fix) -> None:
        self._close(served, "reached", fix)
        self._square_later_stops(served, fix)
        self.plan = replace(self.plan, spent=fix)
        for stop in self.plan.expected:
            if stop.state == "must_leave" and not stop.place.holds(fix):
                self._set(stop, "ahead", stop.call)

    def _square_later_stops(self, served: Stop, fix: Fix) -> None:
        """Closes the stops straight after a served one at the same place. Others there wait for halts of their own."""
        index = self.plan.index(served)
        around = {stop.number for stop in self.plan.around(fix)}
        is_next = True
        for stop in self.plan.stops[index + 1 :]:
            if stop.number not in around:
                is_next = is_next and not stop.is_open
                continue
            is_same = served.place.is_same(stop.place)
            if not (is_same or stop.place.holds(fix)):
                is_next = False
            elif not is_next:
                self._set(stop, "must_leave", None if is_same or self.plan.is_shuttle else fix)
            elif is_same:
                self._close(stop, "reached", fix)
            else:
                self._set(stop, "called", fix)

    def _leave(self, stop: Stop, fix: Fix) -> None:
        if stop.state == "called" and stop.call and self.plan.expects(stop):
            self._close(stop, "reached", stop.call)
        elif stop.is_removed:
            self._skip(stop, fix)
        else:
            self._set(stop, "ahead", stop.call)

    def _next_passed(self, before: Fix, fix: Fix) -> Outcome | None:
        for stop in self.plan.expected:
            if stop.given.passing and stop.state != "must_leave":
                passed = _passing(stop, before, fix, _BEND * metres(before, fix))
                if passed:
                    return Outcome(stop, passed)
        return None

    def _later_passed(self, before: Fix, fix: Fix) -> Outcome | None:
        """A stop further on that it has passed in the plan's direction, and not on its way out to the next one."""
        next_point = self.plan.expected[0].place.point
        if metres(next_point, fix) <= metres(next_point, before):
            return None
        step_m = metres(before, fix)
        for stop in self.plan.to_pass:
            north_m = abs(stop.place.point.lat - fix.lat) * METRES_PER_UNIT
            if north_m > step_m + stop.place.radius_m + NEAR_M:  # quicker than what follows
                continue
            passed = _passing(stop, before, fix, slack_m=0)
            previous = self.plan.before(stop) if passed else None
            if passed and previous and metres(previous.place.point, fix) > metres(previous.place.point, before):
                return Outcome(stop, passed)
        return None

    def _is_early_return(self, stop: Stop) -> bool:
        """Whether it is the end of a round that ends where it began, with most of the round still to do."""
        listed = self.plan.listed
        if not (listed and stop.number == listed[-1].number and self._is_at_origin(stop)):
            return False
        return 2 * (len(self.plan.ahead) - 1) > len(listed) - 1

    def _is_at_origin(self, stop: Stop) -> bool:
        return self.plan.origin is not None and stop.place.is_near(self.plan.origin)

    def _is_over(self, halt: Halt) -> bool:
        """Whether a halt has lasted so long that the stops still open will not be made."""
        plan = self.plan
        last = plan.listed[-1]
        if not _is_behind(last):
            news_ms = max(plan.told_ms, *(max(stop.closed_ms, stop.given.due_ms or 0) for stop in plan.stops))
            return halt.fix.ts_ms + halt.lasted_ms - news_ms > LAPSE_MS
        if not last.place.is_near(halt.fix):
            return halt.lasted_ms >= _ELSEWHERE_MS
        previous = plan.before(last)
        is_round_done = self._is_at_origin(last) or (previous is not None and not previous.is_open)
        overstay_ms = halt.lasted_ms - 1000 * (last.given.dwell_s or 0)
        return overstay_ms >= (_AFTER_A_ROUND_MS if is_round_done else _AT_THE_LAST_STOP_MS)

    def _skip(self, stop: Stop, fix: Fix) -> None:
        """A stop to which the vehicle does not come back was served after all, if it once halted there."""
        if stop.call:
            self._close(stop, "reached", stop.call)
        else:
            self._close(stop, "skipped", fix)

    def _close(self, stop: Stop, state: State, fix: Fix) -> None:
        closed = structs.replace(stop, state=state, call=None, closed_ms=fix.ts_ms)
        self.plan = self.plan.with_stop(closed)
        if state == "reached" and not stop.is_removed:
            self.plan = replace(self.plan, last_number=stop.number)
        if state == "reached" or not stop.is_removed:
            self.outcomes.append(Outcome(closed, fix))

    def _set(self, stop: Stop, state: State, call: Fix | None) -> None:
        if (stop.state, stop.call) != (state, call):
            self.plan = self.plan.with_stop(structs.replace(stop, state=state, call=call))


def _is_behind(stop: Stop) -> bool:
    return not stop.is_open or stop.call is not None


def _passing(stop: Stop, before: Fix, fix: Fix, slack_m: float) -> Fix | None:
    """Where and when a step passed the stop, if it did. One that is still getting nearer has not."""
    place = stop.place
    if metres(place.point, fix) > metres(before, fix) + place.radius_m + NEAR_M:
        return None
    share, outside_m = place.approach(before, fix)
    nearest = between(before, fix, share)
    if place.radius_m > LARGE_M:
        return None if outside_m else place.entry(before, nearest)
    if share == 1:
        return fix if metres(place.point, fix) <= _AT_THE_PIN_M else None
    return nearest if outside_m <= min(slack_m, _STRAIGHT_M) else None
