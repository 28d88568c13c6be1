"""What `going_to` does to a plan."""

import pytest

from boundfor.tracks.erasure import encode_erasure
from boundfor.tracks.rules import Rules
from tests.engine.dispatch.town import BAKERY, CLINIC, SCHOOL, SPOTS, YARD, Day, Office, heard, parked, sites_at, stop

ROUND = [stop("bakery", id="a"), stop("school", id="b")]


@pytest.mark.parametrize("going_to", [ROUND, [stop("bakery"), stop("school")]])
def test_a_plan_on_every_ping_reopens_nothing_even_after_a_night(going_to):
    day = parked(going_to=going_to).go(BAKERY).wait(120).go(SCHOOL).wait(120).go(YARD).wait(600)
    office = heard(day.sleep(12 * 3600).go(BAKERY).wait(120))
    assert len(office.events("approaching")) == 2
    assert [event["site"] for event in office.events("arrived")] == ["bakery", "school", "yard"]
    assert office.ahead() == []


@pytest.mark.parametrize("stops", [ROUND, [stop("bakery"), stop("school")]])
def test_the_same_round_can_be_given_the_next_day(stops):
    day = parked().plan(*stops).go(BAKERY).wait(120).go(SCHOOL).wait(120).go(YARD).wait(600).sleep(20 * 3600)
    assert len(heard(day.plan(*stops)).ahead()) == 2


@pytest.mark.parametrize("stops", [ROUND, [stop("bakery"), stop("school")]])
def test_a_stop_can_be_added_to_a_list_that_still_has_those_done(stops):
    day = parked().plan(*stops).go(BAKERY).wait(1200).go(SCHOOL - 600j).plan(*stops, "clinic")
    office = heard(day.go(SCHOOL).wait(120).go(CLINIC).wait(120))
    assert [event["site"] for event in office.events("approaching")] == ["bakery", "school", "clinic"]
    assert [event["site"] for event in office.events("arrived", "withdrawn")] == ["bakery", "school", "clinic"]


def test_a_van_can_be_sent_back_to_where_it_has_been():
    day = parked().plan("bakery", "school").go(BAKERY).wait(120).go(BAKERY + 1500j).plan("bakery")
    assert heard(day).ahead() == ["bakery"]


def test_a_line_on_every_ping_begins_again_with_each_run():
    stops = [stop(spot, id=name, **{"pass": True}) for name, spot in SPOTS.items() if spot]
    day = Day()
    for run in ("first", "second"):
        day.having(trip_id=run, going_to=stops).go(BAKERY, SCHOOL, CLINIC, YARD)
    assert [event["stop"] for event in heard(day).events("arrived") if event["stop"]] == [*SPOTS][1:] * 2


def test_a_job_entered_once_it_is_there_is_dated_when_it_stopped():
    day = parked().go(BAKERY)
    stopped_s = day.now_s
    office = heard(day.wait(900).plan(stop("bakery", id="a", due_ts=stopped_s + 60)).go(YARD))
    assert [event["ts"] for event in office.events("arrived") if event["stop"]] == [stopped_s]
    assert not office.events("late", "approaching")


@pytest.mark.parametrize("following", [[], [stop("school")]])
def test_a_job_that_is_replaced_on_pulling_up_counts_and_one_driven_past_does_not(following):
    assert heard(parked().plan(*ROUND[:1]).go(BAKERY).plan(*following).wait(60)).reached() == ["a"]
    passed = heard(parked().plan(*ROUND[:1]).go(BAKERY).plan(*following).go(BAKERY + 900j))
    assert passed.story("arrived", "withdrawn", "skipped") == ["withdrawn a"]


def test_a_list_for_a_later_trip_waits_for_it():
    day = Day(trip_id="out").plan("bakery").go(1500).plan("yard", trip_id="back")
    office = heard(day)
    assert office.ahead() == ["bakery"]
    assert office.hear(day.go(BAKERY).wait(60).having(trip_id="back").go(1500)).ahead() == ["yard"]


def test_a_stop_follows_its_site_and_outlives_it():
    day = parked().plan("bakery", "school", "clinic")
    office = heard(day)
    office.site_file.sites = sites_at({"bakery": BAKERY + 900, "college": SCHOOL})
    office.hear(day.plan("bakery", "school", "clinic", YARD).go(BAKERY + 900).wait(120)).checkpoint()
    office.restart()
    office.hear(day.go(SCHOOL).wait(120).go(CLINIC).wait(120))
    assert office.reached() == ["bakery", "college", "clinic"]
    assert not office.values("rejects")


@pytest.mark.parametrize(
    ("stops", "reason", "detail"),
    [
        (["school"] * 201, "going_to_too_long", "stop 201 of 201: a plan has at most 200"),
        (["school", "nowhere"], "unknown_site", "stop 2 of 2: no site is named nowhere"),
        (["school", {"lat": 99, "lon": 1}, "yard"], "bad_going_to", "stop 2 of 3: its lat cannot"),
        ([stop("school", dwell_s=-1)], "bad_going_to", "stop 1 of 1: its dwell_s cannot"),
        ([stop("school", **{"pass": "perhaps"})], "bad_going_to", "stop 1 of 1: its pass cannot"),
        (["school", {"id": 7}], "bad_going_to", "stop 2 of 2: it needs a site"),
    ],
)
def test_a_bad_plan_is_rejected_with_its_cause_and_the_old_one_stands(stops, reason, detail):
    office = heard(parked().plan("bakery").plan(*stops).wait(120))
    (reject,) = office.messages("rejects")
    assert (reject["reason"], reject["detail"][: len(detail)]) == (reason, detail)
    assert office.ahead() == ["bakery"]


def test_a_flood_of_plans_is_refused_and_leaves_room_for_vehicles_that_exist():
    office = Office(rules=Rules(max_state_mb=2))
    early = Day("early").plan("bakery")
    office.hear(early)
    for number in range(100):
        office.hear(Day(f"ghost {number}").plan(*["school", "yard"] * 10))
    assert office.state.reasons["too_many_plans"] > 50
    assert office.state.vehicles.plan_bytes <= 250_000
    assert office.hear(parked().plan(*["school", "yard"] * 10)).ahead() == ["school", "yard"] * 10
    assert office.hear(early.ping()).ahead() == ["bakery"]


def test_erasing_a_vehicle_leaves_nothing_of_its_plan():
    day = parked().plan(stop("bakery", id="secret")).go(1500)
    office = heard(day)
    office.checkpoint()
    office.feed([(b"van", encode_erasure("van"))])
    office.checkpoint(elapsed_s=3600)
    office.checkpoint(elapsed_s=3600)
    assert not any(b"secret" in value for value in office.changelog.values())
    office.restart()
    assert not office.state.vehicles.all
