import csv
import io

import jsonschema
import orjson
import pytest
from rich.console import Console

from boundfor.cli.live import LiveTable
from boundfor.cli.predict import predict
from boundfor.messages.errors import BoundforError
from boundfor.tracks.transit.tap import encode_tap
from tests.traffic import run
from tests.transit.commuters import SCHEMAS, Rig, differences, journeys, keyed, taps_of, write_journeys

PAST, NOW, NEXT = (journeys(10, days) for days in (range(5), range(5, 7), [7]))
SHARED_TOPICS = ("rejects", "gps.rejects"), ("status", "gps.status")


def printed(capfd, *arguments, **options):
    capfd.readouterr()
    predict(*arguments, **options)
    return capfd.readouterr()


def test_replayed_and_live_taps_equal_predict_across_a_restart_and_an_erasure(site, model, tmp_path, capfd):
    past, everything = write_journeys(tmp_path / "past.csv", PAST), write_journeys(tmp_path / "all.csv", PAST + NOW)
    done = run("replay", past, "--speed", "max", env=site.env)
    assert "sent 200 taps" in done.stderr
    worker = site.start("--model", model).ready()
    site.produce([*keyed(taps_of(NOW)), (b"card-0-1", b"{")], "taps")  # on other partitions than replay's
    site.wait_for_pings(281, source="taps")
    wanted = printed(capfd, everything, model=[model], json=True).out.splitlines()
    assert not differences(site.values("exit_stations"), wanted)
    assert 0 < site.status("rekeyed", "taps") < 80
    assert [message["reason"] for message in site.messages("rejects")] == ["not_json"]
    assert worker.metric("boundfor_transit_scored_total") == site.status("scored", "taps") == 140
    assert 100 < worker.metric("boundfor_transit_top1_total") == site.status("top1", "taps")
    for kind, topic in (("taps", "transit.taps"), ("exit_stations", "transit.predictions"), *SHARED_TOPICS):
        schema = orjson.loads((SCHEMAS / f"{topic}.json").read_bytes()) | {"additionalProperties": False}
        messages = [orjson.loads(value) for value in site.values(kind) if value != b"{"]
        jsonschema.validate(messages, {"minItems": 1, "items": schema})
    told = worker.get("/metrics")[1]
    assert worker.stop() == 0

    assert run("erase", "card-0-3", env=site.env).returncode == 0
    site.produce([(b"card-0-%d" % number, None) for number in (4, 5, 6)], "taps")
    site.start("--model", model)
    site.wait_for_pings(281 + 4 + 3, source="taps")
    site.produce([(tap.station, encode_tap(tap)) for tap in taps_of(NEXT)], "taps")
    site.wait_for_pings(281 + 4 + 3 + 40, source="taps")
    known = {message["rider_id"]: message["journeys"] for message in site.messages("exit_stations")}
    assert known == {f"card-0-{number}": 1 if 3 <= number <= 6 else 15 for number in range(10)}
    told += "".join(each.log.read_text() for each in site.workers) + str(site.values("status"))
    assert "card-" not in told


def test_predict_prints_a_row_for_each_tap_in_from_the_history_that_it_is_given(model, tmp_path, capfd):
    past, now = write_journeys(tmp_path / "past.csv", PAST), tmp_path / "now.jsonl"
    now.write_bytes(b"\n".join([b"junk", *(value for _, value in keyed(taps_of(NOW)))]))
    out, err = printed(capfd, now, model=[model], history=(past,))
    exits = {(rider, str(ts)): destination for rider, _, ts, destination, _ in NOW}
    rows = list(csv.DictReader(out.splitlines()))
    assert sum(row["EXIT_STATION"] == exits[row["RIDER_ID"], row["TS"]] for row in rows) > 0.8 * len(rows) == 32
    assert "81 taps: 40 predictions, 40 exits, 1 rejects" in err
    assert orjson.loads(printed(capfd, now, model=[model], topic="gps.rejects").out)["topic"] == "transit.taps"
    with pytest.raises(BoundforError, match="train exit-station"):
        predict(past)


def test_the_live_table_has_a_row_for_each_rider(predictor):
    table, screen = LiveTable("transit.predictions"), io.StringIO()
    table.add(Rig(predictor).feed(taps_of(PAST)).values())
    Console(file=screen, width=120, height=40).print(table)
    assert (screen.getvalue().count("card-"), screen.getvalue().count("%")) == (10, 30)
