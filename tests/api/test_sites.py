"""Sites and `going_to` through files, the commands and the API."""

import csv
import io
import json
import os

import pandas as pd
import pytest
import shapely

import boundfor
from boundfor.cli.main import app
from boundfor.tracks.geo.distances import distance_m
from tests.feeds import commutes, drive
from tests.traffic import run


def frame_of(pings):
    return pd.DataFrame(
        {
            "vehicle_id": p.vehicle_id,
            "trip_id": p.trip_id,
            "ts": p.ts_ms // 1000,
            "lat": p.lat,
            "lon": p.lon,
            "end": p.end,
        }
        for p in pings
    )


def rows_of(capsys, *words):
    app(list(map(str, words)))
    return list(csv.DictReader(io.StringIO(capsys.readouterr().out)))


def test_proposed_sites_are_where_trips_end_and_can_be_scored(tmp_path, capsys):
    pings = commutes(15)
    frame_of(pings).to_csv(trips := tmp_path / "trips.csv", index=False)
    sites = pd.DataFrame(rows_of(capsys, "sites", trips))
    assert sites["trips"].tolist() == ["15", "15"]
    for end in (pings[29], pings[59]):
        assert min(distance_m(end.lat, end.lon, float(s.lat), float(s.lon)) for s in sites.itertuples()) < 1
    found = boundfor.evaluate(trips, sites=sites)
    assert (found["sites"]["trips_to_a_site"], found["sites"]["precision"]) == (30, 1)
    assert found["sites"]["recall"] > 0.7 and 60 < found["sites"]["notice_s"] < 400 and found["sites"]["named_at"] < 0.5
    assert 0 < found["told"]["mean_over_p"]["eta_mae_s"]["value"] < 100


def test_a_table_tells_the_destination_and_a_sites_name_stays_text(tmp_path, capsys):
    pings = drive(20)
    (sites := tmp_path / "sites.csv").write_text(f"name,lat,lon\n=cmd(),{pings[-1].lat},{pings[-1].lon}\n")
    frame = frame_of(pings).assign(going_to=["=cmd()"] + [""] * 19, due_ts=["2014-05-13 18:50"] + [""] * 19)
    frame.to_csv(trips := tmp_path / "trips.csv", index=False)
    (last,) = rows_of(capsys, "predict", trips, "--sites", sites, "--timezone", "Europe/Paris")
    assert (last["SITE"], last["SITE_PROBABILITY"]) == ("'=cmd()", "1.0")
    events = boundfor.predict(trips, sites=sites, topic="gps.events", timezone="Europe/Paris").to_pylist()
    assert [(e["site"], e["due_ts"]) for e in events if e["type"] == "late"] == [("=cmd()", 1_399_999_800)]


@pytest.mark.parametrize("as_table", [False, True])
def test_a_destination_may_be_in_fields_of_the_users_own(as_table):
    frame = frame_of(drive(3)).assign(y=41.2, x=-8.6)
    fields = {"going_to.lat": "y", "going_to.lon": "x"}
    if as_table:
        assert boundfor.predict(frame, fields=fields)["destination"][0]["lat"].as_py() == 41.2
    else:
        assert boundfor.Session(fields=fields).feed(frame.to_dict("records"))[-1].destination.lat == 41.2


@pytest.mark.parametrize("as_rows", [False, True])
def test_a_table_gives_a_plan_and_gets_a_row_for_each_stop(tmp_path, capsys, as_rows):
    road = drive(60)
    frame = frame_of(road[:25])
    stops = [{"id": f"00{n}", "lat": road[n].lat, "lon": road[n].lon, "pass": True} for n in (10, 20)]
    if as_rows:
        given = [{f"going_to.{name}": value for name, value in stop.items()} for stop in stops]
    else:
        given = [{"going_to": json.dumps(stops)}]
    orders = pd.DataFrame(given).assign(vehicle_id="cab", ts=frame["ts"][0])
    trips = tmp_path / "trips.csv"
    pd.concat([orders, frame]).to_csv(trips, index=False)
    rows = rows_of(capsys, "predict", trips, "--topic", "gps.stops")
    assert [row["STOP"] for row in (*rows[:2], *rows[-2:])] == ["0010", "0020", "0020", ""]
    table = boundfor.predict(trips, topic="gps.stops").to_pylist()
    assert [(row["stop"] or "", row["arrives_ts"] or 0) for row in table] == [
        (row["STOP"], float(row["ARRIVES_TS"] or 0)) for row in rows
    ]
    assert table[0]["lat"] == pytest.approx(road[10].lat)


def test_sites_with_latitude_first_stop_predict_and_are_logged_by_a_session(caplog):
    pings = frame_of(drive(10)).assign(end=[False] * 9 + [True])
    sites = pd.DataFrame({"name": ["Shop"], "wkt": [shapely.Point(pings.lat[9], pings.lon[9]).buffer(0.002).wkt]})
    with pytest.raises(boundfor.BoundforError, match=r"swapped: 'Shop'.*wkt_lat_first"):
        boundfor.predict(pings, sites=sites)
    assert boundfor.Session(sites=sites).feed(pings.to_dict("records"))
    assert "swapped: 'Shop'" in caplog.text
    trips = boundfor.predict(pings, sites=sites.rename(columns={"wkt": "wkt_lat_first"}), topic="gps.trips", close=True)
    assert trips["end_site"].to_pylist() == ["Shop"]


def test_accents_survive_an_ascii_locale(tmp_path):
    pings = frame_of(drive(10)).assign(end=[False] * 9 + [True])
    pings[["ts", "lat", "lon", "trip_id", "end"]].rename(columns={"ts": "détecté"}).to_csv(
        tmp_path / "Zoë.csv", index=False
    )
    (tmp_path / "sites.csv").write_text(f"name,lat,lon\nCafé,{pings.lat[9]},{pings.lon[9]}\n", "utf-8")
    options = "--field", "ts=détecté", "--sites", tmp_path / "sites.csv", "--topic", "gps.events", "--close"
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = run("predict", tmp_path / "Zoë.csv", *options, env=ascii_only, encoding="utf-8")
    assert ("Zoë" in done.stdout, "Café" in done.stdout) == (True, True), done.stderr
