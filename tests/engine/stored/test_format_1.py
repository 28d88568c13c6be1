"""State that commit 6c93b78 stored opens whole, and carries on."""

import pytest

from boundfor.engine.stored.migrations import of_riders
from boundfor.messages.errors import BoundforError
from tests.engine.pings.rig import Rig, keyed
from tests.engine.stored.fixtures import changelog_of_format_1, load_format_1, migrated, opened
from tests.engine.stored.format_1_feeds import halves
from tests.engine.taps.test_processor import commute, entry
from tests.feeds import drive
from tests.transit import commuters


@pytest.mark.parametrize("rewritten", [False, True])
def test_trips_go_on_as_that_release_went_on(rewritten):
    stored = load_format_1("fleet")
    rig = opened(changelog_of_format_1("fleet"))
    if rewritten:
        rig.checkpoint()
        rig.restart()
    rig.feed(halves()[1]).close()
    last = {m["vehicle_id"]: [m["trip_id"], m["ts"], m["points"]] for m in rig.messages("predictions")}
    assert last == stored["last_predictions"]
    fields = ("trip_id", "start_ts", "end_ts", "fixes", "meta")
    trips = {m["id"]: [*map(m.get, fields), len(m["errors"])] for m in rig.messages("trips")}
    ids = {m["vehicle_id"]: m["id"] for m in rig.messages("trips")}
    # Two rules have changed for the pings that follow: a leap must wait until there has been time for it, and a
    # departure is sure, and so answered, only once it is further than drift goes.
    trips[ids["leap"]][fields.index("fixes")] += 7
    trips[ids["parked"]][-1] += 1
    assert sorted(trips.values(), key=str) == sorted(stored["trips"], key=str)


def test_a_trip_keeps_its_meta_and_guesses_and_its_partition_the_counts():
    rig = opened(changelog_of_format_1("trip"))
    rig.feed(keyed([drive(8)[-1]._replace(end=True)]))
    (trip,) = rig.messages("trips")
    assert (trip["fixes"], trip["meta"], len(trip["errors"])) == (8, {"call_type": "B"}, 10)
    assert (rig.state.counts["pings"], rig.state.reasons) == (10, {"jump": 1, "wrong_clock": 1})


def test_riders_keep_their_journeys(predictor):
    changelog, _ = migrated(changelog_of_format_1("riders"), migrations=of_riders())
    rig = commuters.Rig(predictor, changelog)
    assert set(rig.state.riders.held) == {"ann"}
    rig.feed([commute([5])[1], entry(6)])
    assert rig.values() == commuters.Rig(predictor).feed(commute(range(6))).feed([entry(6)]).values()[-1:]
    assert (rig.state.counts["scored"], rig.state.counts["top1"], rig.state.counts["erasures"]) == (7, 5, 1)


def test_a_worker_serves_no_state_that_has_not_been_migrated():
    with pytest.raises(BoundforError, match="stop all the app's workers"):
        Rig(changelog_of_format_1("trip"))
