"""A vehicle's own events, and the times of its stops."""

from itertools import pairwise

import pytest

from tests.engine.dispatch.town import BAKERY, SCHOOL, YARD, Day, heard, parked, sites_at, stop

FIELD = 1500 + 1500j  # in no site


@pytest.mark.parametrize("fields", [{}, {"trip_id": "t"}])
@pytest.mark.parametrize(("spot", "last_s", "said"), [(BAKERY, 0, "arrived bakery"), (FIELD, 30, "arrived -")])
def test_a_tracker_that_sleeps_once_parked_has_soon_arrived(fields, spot, last_s, said):
    day = parked(**fields).go(spot)
    stopped_s = day.now_s
    office = heard(day.wait(last_s)).hear_nothing(330)
    assert office.story() == ["departed yard", said]
    assert office.events("arrived")[0]["ts"] == stopped_s
    assert office.hear_nothing(3600).story() == ["departed yard", said]


@pytest.mark.parametrize("fields", [{}, {"trip_id": "t"}])
def test_one_that_falls_silent_at_speed_is_lost_and_keeps_its_plan(fields):
    day = parked(**fields).plan("bakery").go(BAKERY - 900)
    office = heard(day).hear_nothing(2400)
    assert office.story("approaching", "withdrawn", "lost", "arrived")[1:] == ["withdrawn bakery", "lost -"]
    assert office.messages("trips")[0]["end_site"] is None
    assert office.hear(day.sleep(2400).go(BAKERY).wait(60)).reached() == ["bakery"]


def test_it_departs_from_where_it_stood_before_its_tracker_was_forgotten():
    day = parked()
    office = heard(day).hear_nothing(3600)
    office.checkpoint()
    office.restart()
    assert office.hear(day.sleep(3600, moving=400).go(BAKERY)).story() == ["departed yard"]


def test_a_trip_that_waits_for_late_pings_arrives_before_the_next_departs():
    office = heard(parked().go(BAKERY).sleep(900).go(SCHOOL).wait(600))
    assert office.story() == ["departed yard", "arrived bakery", "departed bakery", "arrived school"]


@pytest.mark.parametrize("layover_s", [0, 120, 900])
def test_a_bus_arrives_when_it_stops_and_before_its_next_trip_departs(layover_s):
    day = Day(trip_id="out").ping().go(BAKERY)
    stopped_s = day.now_s
    events = heard(day.wait(layover_s).having(trip_id="back").go(1500)).events("departed", "arrived")
    assert [(event["type"], event["trip_id"]) for event in events][1:] == [("arrived", "out"), ("departed", "back")]
    assert events[1]["ts"] == stopped_s


def test_trips_that_overlap_under_one_vehicle_id_each_depart_and_arrive():
    first = Day(trip_id="a").go(BAKERY, SCHOOL).ping(end=True)
    second = Day(trip_id="b").sleep(7, moving=9000).go(9000 + 4000j).ping(end=True)
    first.records = [
        record for pair in zip(first.records, second.records + [None] * 99, strict=False) for record in pair if record
    ]
    said = [(event["trip_id"], event["type"]) for event in heard(first).events("departed", "arrived")]
    assert said == [("a", "departed"), ("b", "departed"), ("b", "arrived"), ("a", "arrived")]


@pytest.mark.parametrize("every_s", [1, 15, 25])
def test_stops_are_timed_at_least_once_a_minute_standing_or_moving(every_s):
    day = parked(every_s=every_s).plan("bakery", "school").wait(300).go(BAKERY).wait(400).go(SCHOOL - 300j)
    messages = heard(day).messages("stops")
    assert max(later["ts"] - earlier["ts"] for earlier, later in pairwise(messages)) <= 60
    for message in messages:
        times = [each["arrives_ts"] for each in message["stops"]]
        assert times == sorted(times)
        for each in message["stops"]:
            assert message["ts"] <= each["arrives_80_ts"][0] <= each["arrives_ts"] <= each["arrives_80_ts"][1]


def test_a_prediction_is_about_the_next_stop_and_agrees_with_its_time():
    day = Day(trip_id="t").plan(stop("bakery", dwell_s=600), "school").go(BAKERY).wait(120).go(SCHOOL).wait(120)
    office = heard(day)
    by_time = {prediction["ts"]: prediction for prediction in office.messages("predictions")}
    for message in office.messages("stops"):
        prediction = by_time[message["ts"]]
        assert (prediction["basis"] == "told") == bool(message["stops"])
        for first in message["stops"][:1]:
            assert prediction["sites"][0]["name"] == first["site"]
            assert prediction["ts"] + prediction["eta_s"] == pytest.approx(first["arrives_ts"], abs=1)


def test_only_the_stops_that_will_be_missed_are_late_and_before_it_sets_off():
    day = parked()
    day.plan(
        stop("bakery", id="a", due_ts=day.now_s + 3600, dwell_s=7200),
        stop("school", id="b", due_ts=day.now_s + 3600),
        stop("yard", id="c", due_ts=day.now_s + 36_000),
    )
    assert heard(day).story("late", "approaching") == ["late b"]


def test_a_van_whose_tracker_stays_asleep_is_late():
    day = parked()
    office = heard(day.plan(stop("bakery", due_ts=day.now_s + 3600))).hear_nothing(1800)
    assert not office.events("late")
    assert office.hear_nothing(1800).story("late")[:1] == ["late bakery"]


def test_a_plan_lapses_with_a_word_after_a_week_of_silence():
    office = heard(parked().plan("bakery"))
    office.state.clock.idle(8 * 86_400_000, office.processor.timeout_ms)
    assert office.hear_nothing(30).story() == ["skipped bakery"]
    assert office.ahead() == []
    assert not office.state.vehicles.all


def test_the_time_to_a_large_site_is_to_its_edge():
    def time_to(radius_m):
        office = heard(parked().plan("port").go(YARD + 1500), finder=sites_at({"port": 12_000}, radius_m))
        message = office.messages("stops")[-1]
        return message["stops"][0]["arrives_ts"] - message["ts"]

    assert time_to(9000) < time_to(100) / 3
