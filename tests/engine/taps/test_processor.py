import random
from dataclasses import replace

import jsonschema
import orjson
import pytest

from boundfor.engine.taps.store import RiderStore
from boundfor.models.bundle import load_model, open_bundle
from boundfor.tracks.transit.history import MAX_ROWS
from boundfor.tracks.transit.tap import Tap, encode_tap
from tests.transit.commuters import (
    DAY,
    HOUR,
    MONDAY,
    NOW_MS,
    SCHEMAS,
    Rig,
    differences,
    dirty_feed,
    journeys,
    taps_of,
    train,
)


def commute(days, rider="ann"):
    return taps_of((rider, "s1", MONDAY + day * DAY, "s7", MONDAY + day * DAY + 900) for day in days)


def entry(day, station="s1", rider="ann"):
    return Tap(rider, (MONDAY + day * DAY) * 1000, station, entering=True)


def known_of(rig, day, rider="ann", record_ms=NOW_MS):
    """How many of the rider's journeys a tap-in on that day is answered from."""
    return rig.feed([entry(day, rider=rider)], record_ms).messages()[-1]["journeys"]


def test_a_regular_is_known_and_each_tap_out_scores_the_prediction(predictor):
    detour = taps_of([("ann", "s1", MONDAY + 9 * DAY, "elsewhere", MONDAY + 9 * DAY + 900)])
    rig = Rig(predictor).feed(commute(range(9)) + detour)
    ranked = [[each["station"] for each in message["candidates"]] for message in rig.messages()]
    assert [message["journeys"] for message in rig.messages()] == list(range(10))
    assert ranked[-1][0] == "s7"
    counts = [rig.state.counts[name] for name in ("scored", "top1", "top3")]
    assert counts == [10, sum(best[0] == "s7" for best in ranked[:9]), sum("s7" in best[:3] for best in ranked[:9])]


def test_dirty_taps_get_their_reasons_and_leave_later_predictions_alone(predictor):
    clean, dirty = commute(range(9)), []
    for first, second in zip(clean[::2], clean[1::2], strict=True):
        again, lone = first._replace(ts_ms=first.ts_ms + 3000), second._replace(ts_ms=second.ts_ms + HOUR * 1000)
        dirty += [second, first, first, again, lone, lone._replace(ts_ms=lone.ts_ms + HOUR * 1000, entering=True)]
    rigs = [Rig(predictor).feed(taps).feed([entry(9)]) for taps in (dirty, clean)]
    assert rigs[0].state.reasons == {"no_tap_in": 18, "repeat": 9, "double_tap": 9}
    assert rigs[0].values()[-1] == rigs[1].values()[-1]


def test_a_late_tap_in_is_answered_from_its_past_only(predictor):
    late = Rig(predictor).feed(commute([0, 1, 3, 4])).feed([entry(2)])
    assert late.values()[-1] == Rig(predictor).feed(commute([0, 1])).feed([entry(2)]).values()[-1]


def test_an_unknown_station_is_answered_but_not_kept_by_name(predictor):
    rig = Rig(predictor).feed([*commute(range(9)), entry(9, "new")]).checkpoint()
    message = rig.messages()[-1]
    assert (message["station"], message["station_known"]) == ("new", False)
    assert {each["station"] for each in message["candidates"][:2]} == {"s1", "s7"}
    assert b"new" not in b"".join(rig.changelog.values())


def test_a_history_is_bounded_and_a_second_replay_changes_nothing(predictor):
    taps = taps_of(journeys(1, range(60)))
    rig = Rig(predictor).feed(tap._replace(run="first") for tap in taps)
    held = dict(rig.state.riders.held)
    rig.feed(tap._replace(run="second") for tap in taps)
    assert rig.state.riders.held == held
    assert rig.state.reasons == {"repeat": 2 * MAX_ROWS, "late": len(taps) - 2 * MAX_ROWS}
    assert known_of(rig, 60, taps[0].rider_id) == MAX_ROWS


def test_old_journeys_are_dropped_but_not_by_a_wrong_clock(predictor):
    rig = Rig(predictor, history_days=10).feed(commute(range(30)))
    assert len(rig.state.riders.held["ann"]) < len(Rig(predictor).feed(commute(range(14))).state.riders.held["ann"])
    assert known_of(rig.feed([entry(2000)]), 30) == 10
    today = (NOW_MS // 1000 - MONDAY) // DAY
    live = Rig(predictor).feed(commute([today - 2, today - 1, *range(today + 900, today + 910)]))
    assert known_of(live, today) == 2


def test_silent_riders_expire_by_record_time(predictor):
    rig = Rig(predictor, history_days=10).feed(commute([0]) + commute([0], "bob") + commute([0], "cy"))
    rig.feed(commute([1], "bob") + commute([1], "di"), NOW_MS + 9 * DAY * 1000)
    assert known_of(rig, 2, "cy", NOW_MS + 11 * DAY * 1000) == 0
    assert known_of(rig, 2, "bob", NOW_MS + 11 * DAY * 1000) == 2
    assert (set(rig.checkpoint().restart().state.riders.held), rig.state.counts["expired"]) == ({"bob", "cy", "di"}, 1)


def test_past_the_limit_the_longest_silent_go(predictor):
    rig = Rig(predictor, max_riders=2)
    for second, rider in enumerate(["ann", "bob", "ann", "cy"]):
        rig.feed(commute([second], rider) + commute([9], "ann"), NOW_MS + second * 1000)
    assert (set(rig.state.riders.held), rig.state.counts["crowded_out"]) == ({"ann", "cy"}, 1)


def test_an_erased_rider_leaves_the_state_at_once_and_the_changelog_in_two_rounds(predictor):
    rig = Rig(predictor).feed(commute(range(5), "erased-rider") + taps_of(journeys(20, range(2)))).checkpoint()
    rig.feed([(b"erased-rider", None)]).checkpoint()
    assert b"erased-rider" in b"".join(rig.changelog.values())
    assert known_of(Rig(predictor, rig.changelog), 5, "erased-rider") == 0
    for _ in range(100):
        rig.checkpoint(2 * RiderStore.round_s / 100)
    assert b"erased-rider" not in b"".join(rig.changelog.values())
    assert known_of(rig.restart(), 2, "card-0-7") == 4


@pytest.mark.parametrize("seed", range(8))
def test_batches_and_restarts_change_nothing_and_every_tap_counts_once(predictor, seed):
    records, rng = dirty_feed(4, seed, junk=[None, b""][seed % 2]), random.Random(seed)
    whole, broken, at = Rig(predictor).feed(records), Rig(predictor), 0
    while at < len(records):
        broken.feed(records[at : (at := at + rng.randint(1, 30))]).checkpoint(rng.choice([0.1, 2000]))
        if rng.random() < 0.3:
            broken.restart()
    counts = whole.state.counts
    assert not differences(broken.values(), whole.values())
    assert (broken.state.counts, broken.values("rejects")) == (counts, whole.values("rejects"))
    assert (
        sum(counts[name] for name in ("predictions", "exits", "erasures", "rejects")) == counts["taps"] == len(records)
    )
    assert (counts["predictions"], counts["rejects"]) == (len(whole.values()), len(whole.values("rejects")))


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        (
            b"ann",
            encode_tap(entry(0)).replace(b'"in"', b"[" * 1000 + b"]" * 1000),
            "bad_direction",
        ),
        (b"k" * 1_100_000, None, "rider_id_too_long"),
    ],
    ids=["a deeply nested direction", "a tombstone with a huge key"],
)
def test_an_odd_tap_is_a_small_reject(predictor, key, value, reason):
    rig = Rig(predictor).feed([(key, value)])
    ((sent_key, sent),) = rig.sent["rejects"]
    assert (orjson.loads(sent)["reason"], len(sent_key + sent) < 5000) == (reason, True)


def test_a_model_that_numbers_stations_differently_takes_the_riders_over(predictor, tmp_path):
    rows = [*journeys(), ("zed", "a first", MONDAY, "a second", MONDAY + 900)]
    other = load_model(open_bundle(train(tmp_path, rows, arch="markov")))
    before = Rig(predictor).feed(commute(range(5))).checkpoint()
    after = Rig(other, before.changelog).feed([entry(5)])
    assert after.values() == Rig(other).feed([*commute(range(5)), entry(5)]).values()[-1:]


def test_messages_fit_their_schemas(predictor):
    taps = [*commute([0]), entry(1, "new")._replace(run="r", ts_ms=(MONDAY + DAY) * 1000 + 500)]
    made = {"taps": map(encode_tap, taps), "predictions": Rig(replace(predictor, name="m")).feed(taps).values()}
    for topic, values in made.items():
        schema = orjson.loads((SCHEMAS / f"transit.{topic}.json").read_bytes())
        jsonschema.Draft202012Validator.check_schema(schema)
        for value in values:
            jsonschema.validate(orjson.loads(value), schema | {"additionalProperties": False})
