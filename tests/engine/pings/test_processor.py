import random
from collections import Counter

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boundfor.engine.pings.store import TripStore
from boundfor.messages import Prediction
from boundfor.messages.errors import BoundforError
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.trip_record import read_trip_record
from tests.engine.pings.mangling import check_mangled_feed
from tests.engine.pings.rig import HOUR_MS, NOW_MS, Rig, keyed
from tests.feeds import drive
from tests.traffic import compare, traffic


def test_a_prediction_has_the_fields_of_the_contract():
    pings = [ping._replace(vehicle_id='a "%s" cab', run="r") for ping in drive(17)]
    message = Rig().feed(keyed(pings)).messages("predictions")[-1]
    assert list(message) == [
        *("schema", "id", "vehicle_id", "trip_id", "run", "ts", "lat", "lon", "points", "completion", "eta_s"),
        *("eta_80_s", "region", "destination", "candidates", "basis", "model"),
    ]
    assert (message["vehicle_id"], message["ts"], message["points"]) == ('a "%s" cab', 1_400_000_240, 17)
    assert (message["lat"], message["lon"]) == (round(pings[-1].lat, 7), round(pings[-1].lon, 7))
    assert message["eta_80_s"][0] <= message["eta_s"] <= message["eta_80_s"][1]
    assert message["region"].keys() == {"id", "probability", "bounds"}
    chances = [candidate["probability"] for candidate in message["candidates"]]
    assert len(chances) == 5
    assert chances == sorted(chances, reverse=True)


@pytest.mark.parametrize(("at", "warnings"), [((48.85, 2.35), 0), ((-8.62, 41.15), 1), ((-17, 179.999), 0)])
def test_a_trip_elsewhere_gets_a_full_prediction_with_no_training(at, warnings, caplog):
    pings = drive(6, at=at)
    rig = Rig().feed(keyed(pings[:3])).feed(keyed([*pings[3:5], pings[5]._replace(end=True)]))
    for message in (msgspec.json.decode(value, type=Prediction) for value in rig.values("predictions")):
        assert (message.basis, message.model[:8], len(message.candidates)) == ("motion", "anywhere", 5)
        assert message.region and message.eta_80_s[0] <= message.eta_s <= message.eta_80_s[1]
        assert haversine_m(message.lat, message.lon, message.destination.lat, message.destination.lon) < 10_000
    assert [(trip["fixes"], len(trip["errors"])) for trip in rig.messages("trips")] == [(6, 10)]
    assert caplog.text.count("swapped") == warnings


@pytest.mark.parametrize("count", [1, 40, 1000])
def test_a_finished_trip_scores_the_predictions_that_were_sent(count):
    pings = drive(count, speed=1)
    rig = Rig().feed(keyed([*pings[:-1], pings[-1]._replace(end=True)]))
    rig.close(only_ended=True)
    (trip,), sent = rig.messages("trips"), {m["ts"]: m["destination"] for m in rig.messages("predictions")}
    assert read_trip_record(trip).ts_ms.tolist() == [ping.ts_ms for ping in pings]
    assert [error["completion"] for error in trip["errors"]] == [n / 10 for n in range(1, 11)]
    for error in trip["errors"]:
        place, tick = sent[error["ts"]], (error["ts"] - trip["start_ts"]) // 15
        assert 0 <= max(1, round(error["completion"] * 10) * count // 10) - 1 - tick <= count // 32
        assert error["error_m"] == pytest.approx(haversine_m(place["lat"], place["lon"], *pings[-1][2:4]), abs=1)


@settings(max_examples=8)
@given(seed=st.integers(0, 1000))
def test_neither_batching_nor_restarts_change_any_output(seed):
    records, rng = traffic(1500, vehicles=12, seed=seed), random.Random(seed)
    whole, broken, done = Rig().feed(records), Rig(), 0
    while done < len(records):
        size = rng.choice([1, 3, 20, 100])
        broken.feed(records[done : done + size]).checkpoint(rng.choice([0.1, 200]))
        done += size
        if rng.random() < 0.3:
            broken.restart()
    assert compare(broken.values("predictions"), whole.values("predictions")) == {}
    assert compare(broken.values("trips"), whole.values("trips")) == {}
    assert (broken.sent["rejects"], broken.state.counts) == (whole.sent["rejects"], whole.state.counts)


@given(st.lists(st.binary(max_size=40) | st.sampled_from([value for _, value in keyed(drive(12))]), max_size=30))
def test_any_bytes_are_accounted_for_exactly_once(values):
    rig = Rig().feed([(b"key", value) for value in values])
    assert len(values) == len(rig.sent["predictions"]) + len(rig.sent["rejects"]) + rig.state.counts["thinned"]
    assert Counter(message["reason"] for message in rig.messages("rejects")) == rig.state.reasons


def test_silence_in_record_time_ends_a_trip_but_one_wrong_record_time_does_not():
    quiet, busy, other = (keyed(drive(9, vehicle=name)) for name in ("quiet", "busy", "other"))
    rig = Rig().feed([*quiet, busy[0]]).feed(busy[1:5], NOW_MS + 50 * HOUR_MS).feed(other[:1], NOW_MS + 1000)
    assert rig.values("trips") == []
    rig.feed([busy[5], *keyed(drive(1, vehicle="new"))], NOW_MS + HOUR_MS)
    assert [(m["vehicle_id"], m["reason"]) for m in rig.messages("trips")] == [
        ("quiet", "timeout"),
        ("other", "timeout"),
    ]


def test_the_bytes_checkpointed_for_a_ping_do_not_grow_with_its_trip():
    drives, rig, sizes = [keyed(drive(600, speed=1, vehicle=f"cab-{n}", seed=n)) for n in range(10)], Rig(), []
    for pings in zip(*drives, strict=True):
        sizes.append(rig.feed(pings).checkpoint())
    assert sum(sizes[400:]) < 1.25 * sum(sizes[:200])
    assert sum(map(len, rig.changelog.values())) < 6 * 10 * 600 * 16


def test_finished_trips_leave_memory_and_the_changelog():
    rig = Rig(keeping=Keeping(history_days=0)).feed(traffic(2000))
    rig.checkpoint()
    rig.state.clock.idle(HOUR_MS, HOUR_MS)
    for _ in range(3):
        rig.feed([]).checkpoint(TripStore.round_s)
    assert (rig.state.fleet.trackers, list(rig.changelog)) == ({}, [b"head"])


def test_state_from_a_later_release_is_refused():
    with pytest.raises(BoundforError, match="format 99"):
        Rig({b"head": b'{"format": 99}'})


@pytest.mark.parametrize("seed", range(100, 160))
def test_a_restart_after_any_ping_of_a_mangled_feed_changes_nothing(seed):
    assert check_mangled_feed(seed, destination=False) > 0


@pytest.mark.parametrize("seed", [*range(20), 1292])
def test_no_mangled_feed_breaks_the_cleaning_or_its_checkpoints(seed):
    assert check_mangled_feed(seed) > 0
