"""Which stops count as served. These test rules, not accuracy."""

import pytest
import shapely

from boundfor.models.sites.finder import SiteFinder
from boundfor.tracks.geo.sites import Sites, outlined
from tests.engine.dispatch.town import BAKERY, CLINIC, DAWN_S, SCHOOL, YARD, Day, heard, parked, position, stop


def test_each_stop_of_a_round_is_announced_reached_and_left():
    day = parked().plan("bakery", "school", "yard").go(BAKERY).wait(45).go(SCHOOL).wait(900).go(YARD).wait(600)
    office = heard(day)
    assert office.story("departed", "approaching", "arrived", "withdrawn", "skipped") == [
        *("departed yard", "approaching bakery", "arrived bakery"),
        *("departed bakery", "approaching school", "arrived school"),
        *("departed school", "approaching yard", "arrived yard"),
    ]
    assert [len(message["stops"]) for message in office.messages("stops")].count(0) == 1
    assert office.ahead() == []


@pytest.mark.parametrize(
    "call",
    [
        lambda day: day.go(BAKERY).wait(30),
        lambda day: day.go(BAKERY - 140).sleep(600, moving=300),
        lambda day: day.go(BAKERY - 450).sleep(600, moving=900),
        lambda day: day.go(BAKERY).sleep(3 * 3600),
        lambda day: day.go(BAKERY - 200).wait(150),
        lambda day: day.go(BAKERY - 200).wait(900),
        lambda day: day.go(BAKERY - 180).wait(135).go(BAKERY).wait(600),
        lambda day: day.go(BAKERY).wait(600).go(BAKERY + 200j, m_s=2).wait(4200),
    ],
    ids=["drop", "off", "off unseen", "off for hours", "drop nearby", "parked nearby", "lights first", "two bays"],
)
@pytest.mark.parametrize("fields", [{}, {"trip_id": "t"}])
def test_one_call_is_one_arrival(call, fields):
    day = call(parked(**fields).plan(stop("bakery", id="a"), stop("school", id="b")))
    office = heard(day.go(SCHOOL).wait(600)).close()
    assert office.story() == ["departed yard", "arrived a", "departed bakery", "arrived b"]


@pytest.mark.parametrize("halt_s", [0, 75])
def test_driving_by_or_waiting_at_lights_beside_a_later_stop_is_no_visit(halt_s):
    day = parked().plan("school", "bakery").go(BAKERY).wait(halt_s).go(SCHOOL).wait(120)
    office = heard(day)
    assert office.reached() == ["school"]
    back_s = day.go(BAKERY).now_s
    assert office.hear(day.wait(120)).events("arrived")[-1]["ts"] == back_s


def test_driving_through_the_next_stop_is_no_visit():
    assert heard(parked().plan("bakery").go(2 * BAKERY).wait(120)).ahead() == ["bakery"]


def test_a_drop_between_two_sparse_pings_counts():
    day = parked(every_s=60).plan("bakery", "school").go(BAKERY - 300).sleep(45).go(BAKERY + 300)
    assert heard(day.go(SCHOOL).wait(300)).reached() == ["bakery", "school"]


def test_neighbours_are_reached_each_in_its_turn_or_from_one_parking_place():
    stops = [stop(BAKERY + 80 * number, id=str(number)) for number in range(3)]
    day = parked().plan(*stops).go(BAKERY).wait(120)
    second_s = day.go(BAKERY + 85, m_s=6).now_s
    office = heard(day.wait(120).go(SCHOOL))
    assert [(event["stop"], event["ts"]) for event in office.events("arrived")][1:] == [
        ("1", second_s),
        ("2", second_s),
    ]


def test_two_orders_for_one_address_are_both_reached_but_a_later_return_is_not():
    stops = [stop("bakery", id="a"), stop("bakery", id="b"), stop("school", id="c"), stop("bakery", id="d")]
    day = parked(noise_m=15).plan(*stops).go(BAKERY).wait(1800)
    office = heard(day)
    assert office.ahead() == ["c", "d"]
    assert office.hear(day.go(SCHOOL).wait(300).go(BAKERY).wait(300)).reached() == ["a", "b", "c", "d"]


def test_short_drops_count_after_a_stop_that_is_left_out():
    day = parked().plan("bakery", "school", "clinic", "yard").go(SCHOOL).wait(45).go(CLINIC).wait(45)
    office = heard(day.go(YARD).wait(1200))
    assert office.reached() == ["school", "clinic", "yard"]
    assert office.story("skipped") == ["skipped bakery"]
    assert office.ahead() == []


def test_a_long_call_at_the_last_stop_skips_nothing_that_is_then_served():
    office = heard(parked().plan("bakery", "school").go(SCHOOL).wait(2400).go(BAKERY).wait(120))
    assert office.reached() == ["school", "bakery"]
    assert not office.events("skipped")


def test_a_shuttles_brief_call_at_a_later_stop_is_not_that_stop():
    day = parked().plan("school", "yard", "school", "bakery", "yard", "school").go(BAKERY).wait(180).go(SCHOOL)
    office = heard(day.wait(120).go(BAKERY).wait(180).go(YARD).wait(120))
    assert office.ahead() == ["school", "bakery", "yard", "school"]


def test_coming_back_for_something_does_not_end_the_round():
    day = parked().plan("bakery", "school", "yard").go(1500j, YARD).wait(1800)
    assert heard(day).ahead() == ["bakery", "school", "yard"]


def test_a_round_may_begin_with_where_it_stands():
    assert heard(parked().plan("yard", "bakery", "yard")).ahead() == ["bakery", "yard"]


def line(*spots):
    return [stop(spot, id=str(number), **{"pass": True}) for number, spot in enumerate(spots)]


def test_stops_are_passed_between_pings_at_the_time_in_between():
    day = Day(every_s=120, trip_id="t").ping().plan(*line(300, 900, 1500)).go(2400)
    arrivals = heard(day).events("arrived")
    assert [event["ts"] - DAWN_S - 120 for event in arrivals] == pytest.approx([30, 90, 150], abs=2)


def test_a_bus_that_misses_a_stop_skips_it():
    day = Day(trip_id="t").plan(*line(600, 1500, 2400, 3300)).go(900, 1500 + 600j, 2100, 3600)
    assert heard(day).story("arrived", "skipped") == ["arrived 0", "skipped 1", "arrived 2", "arrived 3"]


def test_the_stop_across_the_street_is_for_the_way_back():
    day = Day(trip_id="t").plan(*line(900, 1800, 2700, 1800 + 20j, 900 + 20j)).go(2700)
    office = heard(day)
    assert office.ahead() == ["3", "4"]
    assert office.hear(day.go(20j)).reached() == ["0", "1", "2", "3", "4"]


def test_a_long_site_is_reached_at_its_far_end_and_not_beside_its_middle():
    corners = [position(spot) for spot in (3000 - 100j, 7000 + 100j)]
    quay = outlined("quay", shapely.box(*(corner[name] for corner in corners for name in ("lon", "lat"))))
    day = parked().plan("quay").go(5000 + 450j).wait(600)
    office = heard(day, finder=SiteFinder(Sites([quay])))
    assert office.ahead() == ["quay"]
    assert office.hear(day.go(6900 + 450j, 6900).wait(60)).reached()[-1] == "quay"


def test_stored_pings_that_come_late_show_a_visit():
    day = parked(trip_id="t").plan("bakery", "school").go(BAKERY - 1200)
    before = len(day.records)
    stored = day.go(BAKERY).wait(60).go(BAKERY + 900j).records[before:]
    del day.records[before:]
    day.go(BAKERY + 1500j).records += stored
    assert heard(day.go(SCHOOL).wait(60)).reached() == ["bakery", "school"]
