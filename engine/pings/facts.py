"""A trip's state as stored facts, and back."""

from boundfor.engine.stored import trips_2 as stored
from boundfor.tracks.clock import Clock, Report
from boundfor.tracks.cutting import Cut, Cutter, Turn
from boundfor.tracks.errand import Errand, Goal, Notice
from boundfor.tracks.fix import Fix
from boundfor.tracks.flags import Flags
from boundfor.tracks.rules import Rules
from boundfor.tracks.track import Track
from boundfor.tracks.trip_state import TripState

_NOTHING_HELD = stored.Clock(held=(), early=())


def stored_facts(trip: TripState) -> stored.Facts:
    """All that a checkpoint holds of a trip, besides its fixes, its guesses and `seen_ms`.

    Checkpoints call this often, so it skips the parts that are empty, as most are.
    """
    track = trip.track
    flags = trip.flags
    turns = trip.cutter.turns
    doubts = tuple(map(_stored_fix, track.doubts)) if track.doubts else ()
    return stored.Facts(
        stored.Key(*trip.key),
        stored.Progress(trip.floor_ms, trip.done_ms, trip.closed, trip.meta, trip.passed),
        stored.Answered(trip.ticks.count, len(track)),
        stored.Cleaning(doubts, track.jumps, track.error_m),
        tuple(map(_stored_turn, turns)) if turns else (),
        _stored_clock(trip.clock) if trip.clock.held or trip.clock.early else _NOTHING_HELD,
        stored.Flags(flags.engaged, flags.offs, flags.dismissed, flags.end_ms, flags.whole_ms),
        tuple(map(_stored_errand, trip.errands)),
    )


def live_trip(facts: stored.Facts, fixes: bytes, rules: Rules, cadence_ms: int) -> TripState:
    key = facts.key
    trip = TripState((key.run, key.vehicle_id, key.trip_id), rules, cadence_ms)

    progress = facts.progress
    trip.floor_ms = progress.floor_ms
    trip.done_ms = progress.done_ms
    trip.closed = progress.closed
    trip.meta = progress.meta
    trip.passed = progress.passed

    trip.track = Track(rules.max_speed_kmh, fixes)
    trip.track.doubts = tuple(map(_live_fix, facts.cleaning.doubts))
    trip.track.jumps = facts.cleaning.jumps
    trip.track.error_m = facts.cleaning.error_m

    flags = facts.flags
    by_motion = key.trip_id is None and flags.engaged is None
    trip.flags = Flags(flags.engaged, flags.offs, flags.dismissed, flags.end_ms, flags.whole_ms)
    trip.clock = Clock(tuple(map(_live_report, facts.clock.held)), tuple(map(_live_report, facts.clock.early)))
    trip.cutter = Cutter(rules, by_motion, tuple(map(_live_turn, facts.turns)))
    trip.errands = list(map(_live_errand, facts.errands))

    trip.resume(facts.answered.ticks if facts.answered.fixes == len(trip.track) else None)
    return trip


def _stored_fix(fix: Fix) -> stored.Fix:
    return stored.Fix(*fix)


def _live_fix(fix: stored.Fix) -> Fix:
    return fix.ts_ms, fix.lat, fix.lon


def _stored_clock(clock: Clock) -> stored.Clock:
    return stored.Clock(tuple(map(_stored_report, clock.held)), tuple(map(_stored_report, clock.early)))


def _stored_report(report: Report) -> stored.Report:
    return stored.Report(_stored_fix(report.fix), report.engaged, report.end)


def _live_report(report: stored.Report) -> Report:
    return Report(_live_fix(report.fix), report.engaged, report.end)


def _stored_turn(turn: Turn) -> stored.Turn:
    cut = turn.cut
    stored_cut = stored.Cut(cut.start_ms, cut.end_ms, cut.reason, cut.final_ms) if cut else None
    return stored.Turn(turn.at_ms, turn.on, turn.since_ms, stored_cut)


def _live_turn(turn: stored.Turn) -> Turn:
    cut = turn.cut
    live_cut = Cut(cut.start_ms, cut.end_ms, cut.reason, cut.final_ms) if cut else None
    return Turn(turn.at_ms, turn.on, turn.since_ms, live_cut)


def _stored_goal(goal: Goal) -> stored.Goal:
    return stored.Goal(_stored_fix(goal.place), goal.radius_m, goal.site, goal.due_ms)


def _live_goal(goal: stored.Goal) -> Goal:
    return Goal(_live_fix(goal.place), goal.radius_m, goal.site, goal.due_ms)


def _stored_notice(notice: Notice) -> stored.Notice:
    told = _stored_goal(notice.told) if notice.told else None
    return stored.Notice(notice.site, told, notice.standing, notice.doubted_ms)


def _live_notice(notice: stored.Notice) -> Notice:
    told = _live_goal(notice.told) if notice.told else None
    return Notice(notice.site, told, notice.standing, notice.doubted_ms)


def _stored_errand(errand: Errand) -> stored.Errand:
    late = None
    if errand.late:
        goal, delay_s = errand.late
        late = stored.Late(_stored_goal(goal), delay_s)
    return stored.Errand(
        errand.origin_ms,
        _stored_goal(errand.goal) if errand.goal else None,
        errand.told_ms,
        errand.trip_id,
        errand.stage,
        errand.start_site,
        tuple(map(_stored_notice, errand.notices)) if errand.notices else (),
        late,
    )


def _live_errand(errand: stored.Errand) -> Errand:
    return Errand(
        origin_ms=errand.origin_ms,
        goal=_live_goal(errand.goal) if errand.goal else None,
        told_ms=errand.told_ms,
        trip_id=errand.trip_id,
        stage=errand.stage,
        start_site=errand.start_site,
        notices=list(map(_live_notice, errand.notices)),
        late=(_live_goal(errand.late.goal), errand.late.delay_s) if errand.late else None,
    )
