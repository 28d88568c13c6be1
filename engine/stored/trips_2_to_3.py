"""Migrates trips from format 2 to format 3.

Format 2 knew only since when a vehicle had stood, and only where stays marked its trips. Those become presumed stays,
which the next fixes measure. Errands become their vehicles' plans: see `errands_2_to_3`.
Its guesses had no radius and no times.
"""

from bisect import bisect_left
from operator import attrgetter

from msgspec import convert
from msgspec.structs import replace

from boundfor.engine.stored import errands_2_to_3, trips_2, trips_3, vehicles_3
from boundfor.engine.stored.trip_entries import FIX, StoredTrip, read_trips, write_trips
from boundfor.engine.stored.trips_3 import GUESS, NEVER, UNKNOWN, Boundary, Ending, Fix, Stay

_CHECKED_FIXES = 9  # before an ending, none of which may be missing


def migrate(entries: bytes, stop_radius_m: float) -> bytes:
    """The same trips as entries of format 3."""
    trips = [(trip, trips_2.decode_facts(trip.facts)) for trip in read_trips(entries)]
    trackers = [
        replace(trip, guesses=_guesses_of(trip), facts=vehicles_3.encode_facts(_facts_of(trip, old, stop_radius_m)))
        for trip, old in trips
        if old.key.trip_id != ""
    ]
    return write_trips([*trackers, *errands_2_to_3.vehicles_of(trips)])


def _guesses_of(trip: StoredTrip) -> bytes:
    return b"".join(GUESS.pack(*old, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN) for old in FIX.iter_unpack(trip.guesses))


def _facts_of(trip: StoredTrip, old: trips_2.Facts, stop_radius_m: float) -> trips_3.TrackerFacts:
    key = old.key
    fixes = [Fix(*fields) for fields in FIX.iter_unpack(trip.fixes)]
    is_by_stays = key.trip_id is None and old.flags.engaged is None
    checkpoint = trips_3.Checkpoint(
        cleaning=_cleaning_of(old),
        stays=_stays_of(old, fixes, stop_radius_m) if is_by_stays and fixes else (),
        segmenting=_segmenting_of(old, fixes),
        meta=old.progress.meta,
        written_ms=old.progress.done_ms,
        is_reported=old.answered.ticks > 0 or old.answered.fixes != len(fixes),
        passed=old.progress.passed,
    )
    return trips_3.TrackerFacts(key.run, key.vehicle_id, key.trip_id, checkpoint)


def _cleaning_of(old: trips_2.Facts) -> trips_3.Cleaning:
    return trips_3.Cleaning(
        accuracy_m=old.cleaning.error_m,
        held=convert(old.clock.held, tuple[trips_3.Report, ...], from_attributes=True),
        early=convert(old.clock.early, tuple[trips_3.Report, ...], from_attributes=True),
        suspects=convert(old.cleaning.doubts, tuple[Fix, ...], from_attributes=True),
        jumps=old.cleaning.jumps,
    )


def _stays_of(old: trips_2.Facts, fixes: list[Fix], radius_m: float) -> tuple[Stay, ...]:
    """A record of where the unsettled fixes begin, and one for each turn."""

    def presumed(known_ms: int, since_ms: int) -> Stay:
        index = bisect_left(fixes, max(since_ms, old.progress.floor_ms), key=attrgetter("ts_ms"))
        fix = fixes[min(index, len(fixes) - 1)]
        return Stay(
            known_ms or fix.ts_ms, fix, radius_m, fix.ts_ms, fix.ts_ms, is_presumed=True, until_ms=0, departed=False
        )

    stays = [presumed(known_ms=0, since_ms=0)]
    for turn in old.turns:
        if turn.on:
            stays.append(replace(stays[-1], known_ms=turn.at_ms, until_ms=turn.since_ms, departed=True))
        else:
            stays.append(presumed(turn.at_ms, turn.since_ms))
    return tuple(stays)


def _segmenting_of(old: trips_2.Facts, fixes: list[Fix]) -> trips_3.Segmenting:
    flags = old.flags
    checked_from_ms = flags.whole_ms or (fixes[-_CHECKED_FIXES].ts_ms if len(fixes) >= _CHECKED_FIXES else 0)
    return trips_3.Segmenting(
        boundaries=tuple(map(_boundary_of, old.turns)),
        settled_ms=old.progress.floor_ms,
        end=Ending(flags.end_ms, flags.end_ms, checked_from_ms, resumed_ms=0) if flags.end_ms else None,
        engaged=flags.engaged,
        offs=_offs_of(flags, fixes, checked_from_ms),
        last_of_trip=fixes[-1] if old.progress.closed else None,
    )


def _boundary_of(turn: trips_2.Turn) -> Boundary:
    cut = convert(turn.cut, trips_3.Cut, from_attributes=True) if turn.cut else None
    return Boundary(turn.at_ms, turn.since_ms if turn.on else NEVER, cut)


def _offs_of(flags: trips_2.Flags, fixes: list[Fix], checked_from_ms: int) -> tuple[Ending, ...]:
    """Joins the times at which the flag was off into spells, which any other fix breaks."""
    spells = []
    if flags.dismissed and flags.dismissed[0] not in flags.offs:
        until_ms = flags.dismissed[-1]
        spells.append(Ending(flags.dismissed[0], until_ms, checked_from_ms, resumed_ms=until_ms + 1))
    was_off = False
    for ts_ms in sorted({*flags.offs, *(fix.ts_ms for fix in fixes)}) if flags.offs else ():
        is_off = ts_ms in flags.offs
        if is_off and was_off:
            spells[-1] = replace(spells[-1], until_ms=ts_ms)
        elif is_off:
            spells.append(Ending(ts_ms, ts_ms, checked_from_ms, resumed_ms=0))
        was_off = is_off
    return tuple(spells)
