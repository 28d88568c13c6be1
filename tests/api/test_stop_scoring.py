import boundfor
from boundfor.api.inputs import Inputs
from boundfor.api.stops.findings import StopFindings
from boundfor.api.stops.scoring import StopScore, carries_plans
from boundfor.messages import Event
from boundfor.messages.stops import Stops, StopTime
from boundfor.models.bundle import SHIPPED, load_streets
from boundfor.replay.vans import simulate_rounds
from boundfor.tracks.ping import encode_ping

HERE = {"schema": 1, "id": "x", "vehicle_id": "van", "lat": 41, "lon": -8}


def said(ts, **arrivals):
    """A message whose intervals are 60 s either way."""
    stops = [StopTime(name, None, 41, -8, None, at, (at - 60, at + 60)) for name, at in arrivals.items()]
    return Stops(**HERE, ts=ts, seen_ts=ts, stops=stops)


def event(kind, ts, stop):
    return Event(**HERE, trip_id="trip", type=kind, ts=ts, site=None, stop=stop)


def score_of(messages, events):
    score = StopScore()
    for message in messages:
        score.add_stops(message)
    for each in events:
        score.add_event(each)
    return score


def test_each_forecast_is_scored_by_its_own_stops_arrival():
    messages = [
        said(0, a=300, b=900, c=1200, d=1500, e=1800),
        said(60, a=9999, b=9999, c=9999, d=9999, e=9999),  # in the same two minutes
        said(360, a=400, b=1000, c=1300, e=1900),  # a has been reached, though that is not yet known
        said(400, b=1000, c=1300, e=1900),
        said(1100, e=1900),
    ]
    events = [event("arrived", 330, "a"), event("late", 500, "b"), event("arrived", 1020, "b")]
    found = score_of(messages, [*events, event("skipped", 1100, "c")]).as_json()
    assert [found[name] for name in ("stops", "arrived", "skipped", "removed", "open")] == [5, 2, 1, 1, 1]
    assert (found["arrived_share"], found["forecasts"], found["median_error_s"]) == (0.4, 3, 30)
    groups = [(group["ahead"], group["mean_error_s"], group["inside_80"]) for group in found["by_stops_ahead"]]
    assert groups == [("1", 30, 1), ("2", 70, 0.5)]


def test_an_id_that_comes_again_on_a_later_round_is_another_stop():
    messages = [said(0, a=300), said(200), said(5000, a=5300), said(5400), said(9000, a=9300), said(9400)]
    found = score_of(messages, [event("arrived", 5310, "a"), event("arrived", 9330, "a")]).as_json()
    assert (found["removed"], found["arrived"], found["mean_error_s"]) == (1, 2, 20)


def test_stops_that_cannot_be_told_apart_are_not_scored_and_the_report_says_so():
    message = said(0)
    message.stops.append(StopTime(None, None, 41, -8, None, 300, (200, 400)))
    findings = StopFindings(score_of([message], [event("arrived", 300, None)]))
    assert findings.as_json()["stops"] == 0 and findings.as_json()["mean_error_s"] is None
    assert "needs an id" in findings.sections()[0].sentences[-1]


def test_evaluate_scores_the_stops_only_if_the_pings_carry_plans(tmp_path):
    pings = list(simulate_rounds(load_streets(SHIPPED), vehicles=4, seed=0, start_ms=1_401_696_000_000, rounds=8))
    planned = tmp_path / "planned.jsonl"
    planned.write_bytes(b"\n".join(map(encode_ping, pings)))
    found = boundfor.evaluate(planned, report=tmp_path / "report.html")["stops"]
    assert found["stops"] == sum(len(ping.going_to.stops) for ping in pings if ping.going_to)
    assert found["arrived"] + found["skipped"] + found["removed"] == found["stops"]  # by the next round's plan
    assert 0.8 < found["arrived_share"] < 1
    nearest, *_, furthest = found["by_stops_ahead"]
    assert nearest["mean_error_s"] < furthest["mean_error_s"]
    assert "Error of the stops" in (tmp_path / "report.html").read_text()

    unplanned = tmp_path / "unplanned.jsonl"
    unplanned.write_bytes(b"\n".join(encode_ping(ping._replace(going_to=None)) for ping in pings))
    assert not carries_plans(Inputs([unplanned]))
