"""The times of stops when the day does not go as planned."""

import pytest

from tests.engine.dispatch.town import BAKERY, CLINIC, SCHOOL, YARD, heard, parked, stop


def seconds_to(office, site):
    message = office.messages("stops")[-1]
    return next(each["arrives_ts"] for each in message["stops"] if each["site"] == site) - message["ts"]


def test_a_stop_that_is_being_left_out_does_not_delay_the_next():
    def near_clinic(*sites):
        return heard(parked().plan(*sites).go(0.7 * CLINIC))

    office = near_clinic("bakery", "clinic", "yard")
    assert office.ahead() == ["clinic", "bakery", "yard"]
    assert seconds_to(office, "clinic") == pytest.approx(seconds_to(near_clinic("clinic", "yard"), "clinic"))


def test_a_stop_that_was_left_out_does_not_delay_the_way_home():
    day = parked().plan("school", "bakery", "yard").go(BAKERY).wait(120).go(BAKERY / 4)
    office = heard(day)
    assert office.ahead() == ["yard", "school"]
    assert seconds_to(office, "yard") < 300

    office.hear(day.go(SCHOOL).wait(120))
    assert office.reached() == ["bakery", "school"]
    assert office.ahead() == ["yard"]


def test_a_later_stop_that_is_on_the_way_keeps_its_turn():
    office = heard(parked().plan("school", stop(SCHOOL / 2, id="kiosk")).go(0.6 * SCHOOL))
    assert {message["stops"][0]["site"] for message in office.messages("stops")} == {"school"}


def test_a_vehicle_that_is_sent_back_has_not_left_the_stop_out():
    day = parked().plan("clinic").go(CLINIC / 2).plan(stop(-500j, id="back"), "clinic").go(0.55 * CLINIC)
    assert heard(day).ahead() == ["back", "clinic"]


def test_a_new_plan_ends_the_wait_at_the_last_stop_of_the_old_one():
    def seconds_to_clinic(**more):
        day = parked().go(BAKERY).wait(600).plan(stop("yard", **more)).go(YARD).wait(1200)
        return seconds_to(heard(day.plan("clinic")), "clinic")

    assert seconds_to_clinic() == pytest.approx(seconds_to_clinic(dwell_s=0), abs=120)
