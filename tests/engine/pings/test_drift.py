"""How good the predictions were, in gps.trips and in the metrics."""

import pytest

from boundfor.stream.monitoring.metrics import Metrics
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.going_to import GivenStop, GoingTo
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import PARIS, drive, ended
from tests.traffic import traffic


def metrics_of(records):
    """A function that gives a metric's value halfway through the trips, and the rig that they went through."""
    rig = Rig()
    metrics = Metrics()
    at_checkpoint = metrics.tally(rig.processor, rig.state)
    rig.feed(records).close()
    at_checkpoint(0)()
    return lambda name: metrics.registry.get_sample_value(f"boundfor_{name}_total", {"completion": "0.5"}), rig


@pytest.mark.parametrize("gap_ms", [15_000, 17_300])
def test_a_trip_scores_the_times_and_ranges_that_were_sent_even_across_a_restart(gap_ms):
    road = drive(30, at=PARIS)
    pings = ended([ping._replace(ts_ms=road[0].ts_ms + number * gap_ms) for number, ping in enumerate(road)])
    rig = Rig().feed(keyed(pings[:20]))
    rig.checkpoint()
    rig.restart()
    (trip,) = rig.feed(keyed(pings[20:])).close().messages("trips")
    sent = {trip["start_ts"] + 15 * (message["points"] - 1): message for message in rig.messages("predictions")}
    for error in trip["errors"]:
        message = sent[error["ts"]]
        left_s = trip["end_ts"] - message["ts"]
        early, late = message["eta_80_s"]
        place = message["destination"]
        error_m = haversine_m(place["lat"], place["lon"], pings[-1].lat, pings[-1].lon)
        assert error["eta_error_s"] == pytest.approx(abs(message["eta_s"] - left_s), abs=0.5)
        assert error["interval_held"] == (early <= left_s <= late)
        assert error["radius_held"] == (error_m <= place["radius_90_m"])
    assert {error["interval_held"] for error in trip["errors"]} == {True, False}


def test_the_metrics_add_up_the_errors_of_live_arrivals():
    value_of, rig = metrics_of(traffic(2500, vehicles=30, dirty=False))
    arrivals = [trip for trip in rig.messages("trips") if trip["reason"] != "unfinished"]
    assert len(arrivals) < len(rig.messages("trips"))
    errors = [error for trip in arrivals for error in trip["errors"] if error["completion"] == 0.5]
    expected = dict.fromkeys(["scored", "radius_scored", "eta_scored"], len(errors))
    fields = {"error_meters": "error_m", "eta_error_seconds": "eta_error_s"}
    fields |= {"radius_held": "radius_held", "interval_held": "interval_held"}
    expected |= {name: sum(error[field] for error in errors) for name, field in fields.items()}
    for name, value in expected.items():
        assert value_of(name) == value > 0


def test_a_replayed_trip_has_its_errors_but_is_in_no_metric():
    value_of, rig = metrics_of(keyed(ping._replace(run="again") for ping in ended(drive(20))))
    assert len(rig.messages("trips")[0]["errors"]) == 10
    assert value_of("scored") is None


def test_a_told_trip_is_scored_on_its_time_and_not_on_a_radius():
    pings = ended(drive(20))
    pings[0] = pings[0]._replace(going_to=GoingTo((GivenStop(lat=pings[-1].lat, lon=pings[-1].lon),)))
    value_of, rig = metrics_of(keyed(pings))
    assert not any("radius_held" in error for error in rig.messages("trips")[0]["errors"])
    assert (value_of("eta_scored"), value_of("radius_scored")) == (1, 0)
