"""A bundle remembers how its trips were cut."""

import json

import pandas as pd
import pytest

import boundfor
from boundfor import BoundforError
from boundfor.cli.main import app
from boundfor.models.bundle import SHIPPED
from tests.feeds import T0, drive
from tests.traffic import run


def cab(fares):
    """It never stops, so only its meter shows where a fare ends: 20 pings on, then 10 off."""
    pings = drive(30 * fares, speed=12, start_ms=T0)
    rows = [("cab", ping.ts_ms // 1000, ping.lat, ping.lon, number % 30 < 20) for number, ping in enumerate(pings)]
    return pd.DataFrame(rows, columns=["vehicle_id", "ts", "lat", "lon", "meter"])


def trained(out, **settings):
    return boundfor.train("next-cell", cab(60), out=out, epochs=0.01, **settings)


@pytest.fixture(scope="module")
def metered(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("bundles") / "metered", trip_when="meter", stop_s=120, max_open_trips=7)


def count_trips(models, **settings):
    table = boundfor.predict(cab(3), models=models, topic="gps.trips", close=True, **settings)
    session = boundfor.Session(models, topics=["gps.trips"], **settings)
    assert len([*session.feed(cab(3).to_dict("records")), *session.close()]) == len(table)
    return len(table)


def test_they_are_used_unless_others_are_given(metered, capsys):
    assert "max_open_trips" not in metered.manifest["trip_settings"]
    assert count_trips([metered]) == count_trips([SHIPPED, metered]) == 3
    assert "as in training: stop_s=120, trip_when=meter\n" in capsys.readouterr().err
    assert count_trips([metered], trip_when="") == count_trips([SHIPPED]) == 1
    later = cab(4).assign(ts=lambda pings: pings.ts + 10**6)
    assert boundfor.evaluate(later, models=metered)["trips"] == 4


def test_bundles_that_disagree_need_a_choice_even_of_the_default(metered, tmp_path):
    both, later = [metered, trained(tmp_path / "plain", trip_when="meter")], cab(4).assign(ts=lambda p: p.ts + 10**6)
    with pytest.raises(BoundforError, match=r"different `stop_s`, 120 for metered-\w+ and 300 for plain-"):
        boundfor.evaluate(later, models=both)
    assert boundfor.evaluate(later, models=both, stop_s=300)["trips"] == 4


def test_an_option_counts_as_given_even_at_its_default(metered, tmp_path, capsys, monkeypatch):
    cab(3).to_csv(file := tmp_path / "pings.csv", index=False)

    def predict(*options):
        app(["predict", str(file), "--model", str(metered.path), "--topic", "gps.trips", "--close", *options])
        out, err = capsys.readouterr()
        return len(list(map(json.loads, out.splitlines()))), err.splitlines()[0].partition("as in training: ")[2]

    assert predict() == (3, "stop_s=120, trip_when=meter")
    assert predict("--stop-s", "300") == (3, "trip_when=meter")
    monkeypatch.setenv("BOUNDFOR_STOP_S", "300")
    assert predict("--trip-when", "") == (1, "")


def test_the_worker_and_replay_use_them(metered, site, tmp_path):
    cab(3).to_csv(file := tmp_path / "pings.csv", index=False)
    site.start("--model", metered.path).ready()
    assert run("replay", file, "--model", metered.path, "--speed", "max", env=site.env).returncode == 0
    site.wait_for_pings(90)
    assert len(site.messages("trips")) == 3
