"""State that commit 648e52c stored opens whole, and carries on. No model's numbers are compared."""

from collections import Counter
from pathlib import Path

import pytest

from boundfor.engine.stored.migrations import of_riders
from boundfor.models.sites.finder import SiteFinder
from boundfor.tracks.geo.distances import distance_m
from boundfor.tracks.geo.site_file import SiteFile
from boundfor.tracks.geo.sites import Site, Sites
from tests.engine.pings.rig import Rig, keyed
from tests.engine.stored.fixtures import load, load_format_1, migrated, opened, picked, records_of
from tests.feeds import DAY_MS, T0, commutes
from tests.transit import commuters

RELEASE = load("trips")
# Two rules have changed for the pings that follow the checkpoint. A leap must wait until there has been time for it,
LEAP_WAITS_S = range(T0 // 1000 + 210, T0 // 1000 + 301)
# and a departure is sure only once it is further than drift goes.
UNANSWERED_NOW_S = {"leap": LEAP_WAITS_S, "parked": range(T0 // 1000 + 46)}


def release_opened():
    sites = Sites([Site(name, lat, lon) for name, (lat, lon) in RELEASE["sites"].items()])
    site_file = SiteFile(Path("unused"), lambda _: SiteFinder(sites))
    return opened(dict(records_of(RELEASE["changelog"])), dict(records_of(RELEASE["memory"])), sites=site_file)


@pytest.fixture(scope="module", params=["as stored", "written again"])
def carried_on(request):
    rig = release_opened()
    if request.param == "written again":
        rig.checkpoint(elapsed_s=3600)
        rig.restart()
    rig.feed(records_of(RELEASE["following"])).close()
    return rig


def test_every_trip_ends_once_with_its_id_and_all_its_fixes(carried_on):
    fields = ("id", "vehicle_id", "trip_id", "run", "meta", "track", "start_site", "end_site")
    assert len(RELEASE["trips"]) == 39
    expected = [
        trip | {"track": [fix for fix in trip["track"] if trip["vehicle_id"] != "leap" or fix[0] not in LEAP_WAITS_S]}
        for trip in RELEASE["trips"]
    ]
    assert picked(carried_on.messages("trips"), *fields) == picked(expected, *fields)


def test_a_trip_is_scored_by_the_guesses_from_before_too(carried_on):
    def early_errors(trips):
        return next(trip["errors"][:5] for trip in trips if trip["vehicle_id"] == "announced")

    assert early_errors(carried_on.messages("trips")) == early_errors(RELEASE["trips"]) != []


def test_the_same_pings_are_answered(carried_on):
    expected = (m for m in RELEASE["predictions"] if m["ts"] not in UNANSWERED_NOW_S.get(m["vehicle_id"], ()))
    assert picked(carried_on.messages("predictions"), "id") == picked(expected, "id")


def test_told_destinations_hold_until_they_are_reached(carried_on):
    def told(predictions):
        return picked((message for message in predictions if message["basis"] == "told"), "id", "destination")

    expected = [message for message in RELEASE["predictions"] if message["vehicle_id"] != "reached"]
    assert told(carried_on.messages("predictions")) == told(expected) != []


def test_each_trip_departs_and_arrives_once(carried_on):
    """Those that the release took to have arrived where their pings ran out, at speed, are now lost."""

    def ends(events):
        as_then = (event | {"type": "arrived"} if event["type"] == "lost" else event for event in events)
        moves = (event for event in as_then if event["type"] in ("departed", "arrived"))
        return picked(moves, "vehicle_id", "trip_id", "type", "ts", "site")

    events = carried_on.messages("events")
    assert ends(events) == ends(RELEASE["events"])
    timed_out = {trip["vehicle_id"] for trip in carried_on.messages("trips") if trip["reason"] == "timeout"}
    assert {event["vehicle_id"] for event in events if event["type"] == "lost"} <= timed_out


def test_no_notice_and_no_lateness_is_announced_again(carried_on):
    def announced(events):
        return {(e["vehicle_id"], e["type"], e["site"]) for e in events if e["type"] in ("approaching", "late")}

    before = announced(RELEASE["earlier_events"])
    assert {("announced", "approaching", "market"), ("overdue", "late", "market")} <= before
    assert before.isdisjoint(announced(carried_on.messages("events")))


@pytest.mark.parametrize("vehicle", ["van-0", "van-1"])
def test_remembered_trips_foretell_a_vehicles_own(carried_on, vehicle):
    (trip,) = (trip for trip in carried_on.messages("trips") if trip["vehicle_id"] == vehicle)
    answers = [message for message in carried_on.messages("predictions") if message["vehicle_id"] == vehicle]
    early = answers[len(answers) // 4]
    _, end_lat, end_lon = trip["track"][-1]
    assert early["basis"] == "memory"
    assert distance_m(early["destination"]["lat"], early["destination"]["lon"], end_lat, end_lon) < 300


def test_a_stored_trip_informs_a_newcomer_only_once_a_second_vehicle_has_ended_there(carried_on):
    def basis(rig):
        return [message["basis"] for message in rig.messages("predictions") if message["vehicle_id"] == "newcomer"][7]

    visit = keyed(commutes(1, name="bus", start_ms=T0 - DAY_MS))
    assert basis(carried_on) == "motion"
    assert basis(release_opened().feed(visit).feed(records_of(RELEASE["following"]))) == "memory"


def test_every_remembered_trip_is_there():
    rig = release_opened()
    own = Counter({name: len(vehicle) for name, vehicle in rig.state.items.vehicles.items()})
    assert own == {"van-0": 8, "van-1": 8, "ended": 1, "id again": 1, "gap": 1}
    assert len(rig.processor.shared.trips) == own.total()


def test_memory_answers_as_if_it_had_just_been_learned():
    stored = load_format_1("memory")
    changelog, shared = ({bytes.fromhex(k): bytes.fromhex(v) for k, v in stored[name].items()} for name in stored)
    later = keyed(commutes(1, vehicles=2, routes=1, start_ms=T0 + 30 * DAY_MS))
    fresh = Rig().feed(keyed(commutes(3))).feed(later)
    assert opened(changelog, shared).feed(later).values("predictions") == fresh.values("predictions")[-len(later) :]


def test_riders_keep_their_journeys_and_the_prediction_that_awaits_a_tap_out(predictor):
    release = load("riders")
    changelog, _ = migrated(dict(records_of(release["changelog"])), migrations=of_riders())
    rig = commuters.Rig(predictor, changelog)
    assert set(rig.state.riders.held) == {"ann", "bob"}
    rig.feed(records_of(release["following"]))
    assert picked(rig.messages(), "id", "journeys") == picked(release["predictions"], "id", "journeys")
    for name in ("taps", "scored", "erasures"):
        assert rig.state.counts[name] == release["counts"][name]
