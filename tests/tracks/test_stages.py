"""Each stage by itself, and what the fleet reports of them."""

from types import SimpleNamespace

import pytest

from boundfor.tracks.changes import Advanced, Ended, Located, Revised, Started
from boundfor.tracks.cleaning.clock import ClockFilter, Release, Report
from boundfor.tracks.cleaning.positions import PositionFilter, Verdict
from boundfor.tracks.cutting.by_flag import ByFlag
from boundfor.tracks.cutting.by_id import ById
from boundfor.tracks.cutting.by_stays import Area, ByStays
from boundfor.tracks.fix import fix_of
from boundfor.tracks.rules import Rules
from boundfor.tracks.scales import NEVER
from boundfor.tracks.stays.detector import StayDetector
from boundfor.tracks.stays.stay import Stay
from boundfor.tracks.track import Span, Track
from tests.feeds import DAY_MS, T0, Seen, day, drive, ended, moved, park

ON_A_TRIP = SimpleNamespace(is_on_trip=True, written_ms=0, can_revise=lambda ts_ms: True)


def track_of(pings):
    track = Track()
    for ping in pings:
        track.append(fix_of(ping))
    return track


def test_a_fix_can_be_read_by_position_as_a_task_of_the_last_release_may():
    fix = fix_of(drive(1)[0])
    assert (fix[0], *fix) == (T0, T0, fix.lat, fix.lon)


def test_the_clock_filter_holds_a_leap_until_the_next_ping_agrees():
    *pings, prompt = drive(20)
    first, second = drive(2, start_ms=T0 + DAY_MS)
    clock = ClockFilter(track_of(pings), Rules())
    rulings = [clock.step(fix_of(ping), ping, ON_A_TRIP) for ping in (prompt, first, first, second)]
    assert rulings == [None, "far_ahead", "repeat", Release([Report(fix_of(first)), Report(fix_of(second))])]


def test_the_position_filter_says_what_it_rejects_and_what_a_late_fix_changes():
    pings = drive(60)
    positions = PositionFilter(Track(), Rules())
    assert {positions.step(fix_of(ping)) for ping in (*pings[:20], *pings[21:59])} == {None}
    assert positions.step(fix_of(pings[20])) == Verdict(None, Span(pings[19].ts_ms, pings[21].ts_ms))
    assert positions.step(fix_of(moved(pings[59], 5000))) == Verdict("jump")
    assert positions.track.data == track_of(pings[:59]).data


def test_the_stay_detector_dates_a_stay_and_takes_back_what_a_late_fix_could_change():
    road = drive(40)
    track = track_of([*road, *park(road[-1], 30, start_ms=road[-1].ts_ms + 15_000, noise_m=3)])
    detector = StayDetector(track, Rules(), presumes=False)
    found = [stay for before, fix in track.samples_after(0) for stay in detector.step(before, fix)]
    assert {(stay.since_ms, stay.known_ms) for stay in found} == {(road[-1].ts_ms, road[-1].ts_ms + 300_000)}
    assert detector.current.holds(fix_of(road[-1]))
    detector.rewind(road[-1].ts_ms + 299_000)
    assert detector.current is None


@pytest.mark.parametrize(("bound_for_m", "count"), [(None, 1), (0, 1), (5000, 0)])
def test_the_segmenter_by_stays_cuts_between_them_unless_it_is_on_its_way_elsewhere(bound_for_m, count):
    pings = drive(60)
    track = track_of(pings)
    segmenter = ByStays(track, Rules())
    if bound_for_m is not None:
        segmenter.bound_for = Area(fix_of(moved(pings[30], bound_for_m)), 300)
    known = {"known_ms": 0, "radius_m": 100, "awake_ms": 0}
    left = Stay(place=track[0], since_ms=T0, until_ms=pings[2].ts_ms, departed=True, **known)
    assert segmenter.step(track[4], track[5], (left,))
    segmenter.step(track[49], track[50], (Stay(place=track[30], since_ms=pings[30].ts_ms, **known),))
    assert [(cut.start_ms, cut.end_ms) for cut in segmenter.cuts()] == [(pings[2].ts_ms, pings[30].ts_ms)] * count
    assert segmenter.opens_ms() == (NEVER if count else pings[2].ts_ms)


def test_the_segmenter_by_flag_ends_a_trip_at_an_off_that_stands():
    track = Track()
    segmenter = ByFlag(track, Rules())
    endings = []
    for ping, engaged in zip(drive(6), [True, True, False, True, False, None], strict=True):
        track.append(fix_of(ping))
        segmenter.signal(ping.ts_ms, engaged, end=False)
        ending = segmenter.ending()
        endings.append(ending and (ending.at_ms - T0, segmenter.is_final(ending, 0)))
    assert endings == [None, None, (30_000, False), None, (60_000, False), (60_000, True)]


def test_the_segmenter_by_id_closes_its_id_when_the_trip_is_handed_out():
    *pings, next_ping = drive(11)
    segmenter = ById(track_of(pings), Rules())
    segmenter.settle(pings[-1].ts_ms, "end")
    assert segmenter.opens_ms() == NEVER
    assert segmenter.lingers(fix_of(next_ping))
    assert not segmenter.lingers(fix_of(next_ping._replace(ts_ms=T0 + DAY_MS)))


def test_a_trip_is_reported_as_started_advanced_revised_and_ended():
    pings = ended(drive(5))
    changes = Seen([pings[n] for n in (0, 1, 3, 2, 4)]).fleet.changes
    assert list(map(type, changes)) == [Started, Advanced, Advanced, Revised, Advanced, Ended]
    assert changes[3].after_ms == pings[1].ts_ms


def marked(road, by):
    """A day with one trip, that is marked in that way."""
    pings = day(road)
    is_driving = [road[0].ts_ms <= ping.ts_ms <= road[-1].ts_ms for ping in pings]
    if by == "flag":
        return [ping._replace(engaged=on) for ping, on in zip(pings, is_driving, strict=True)]
    if by == "ids":
        return [ping._replace(trip_id=str((ping.ts_ms - T0) // 420_000)) for ping in pings]
    if by == "an id that lingers":
        return [ping._replace(trip_id="t", end=ping.ts_ms == road[-1].ts_ms) for ping in pings]
    return pings


@pytest.mark.parametrize("by", ["stays", "flag", "ids", "an id that lingers"])
def test_every_fix_and_stay_is_known_whatever_marks_the_trips(by):
    road = drive(20)
    pings = marked(road, by)
    seen = Seen(pings[:75])
    vehicle = seen.fleet.vehicle(None, "cab")
    assert vehicle.stay.holds(fix_of(road[0]))
    assert (vehicle.stay.departed, vehicle.stay.until_ms) == (True, T0)
    for ping in pings[75:]:
        seen.add(ping)
    assert vehicle.stay.holds(fix_of(road[-1]))
    assert (vehicle.stay.since_ms, vehicle.stay.until_ms) == (road[-1].ts_ms, 0)
    reported = [change.fix for change in seen.fleet.changes if type(change) in (Started, Advanced, Located)]
    assert reported == list(map(fix_of, pings))
    assert vehicle.fix == reported[-1]
