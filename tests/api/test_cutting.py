"""The report on the trips that were cut."""

import json

import pytest

import boundfor
from boundfor.tracks.geo.distances import METRES_PER_DEGREE


def shuttles(path, turnaround_s, trip_ids=False):
    """Six boats cross 4 km, wait at the far pier, come back, and lie at home for 20 minutes: four times each."""
    crossing = [150 * n for n in range(27)]
    north_m = [0] * 80 + crossing + [4000] * (turnaround_s // 15) + crossing[::-1]
    with path.open("w") as file:
        for n, metres in enumerate(north_m * 4 + [0] * 80):
            for boat in range(6):
                ping = {"vehicle_id": f"boat{boat}", "ts": 1.7e9 + 15 * n, "lat": 60 + metres / METRES_PER_DEGREE}
                trip = {"trip_id": f"tour{n // len(north_m)}"} if trip_ids else {}
                print(json.dumps(ping | {"lon": 5 + boat / 10} | trip), file=file)
    return path


def test_round_trips_with_a_halt_at_the_far_end_lead_to_settings_that_cut_them(tmp_path):
    path, page = shuttles(tmp_path / "pings.jsonl", 180), tmp_path / "report.html"
    found = boundfor.evaluate(path, report=page)
    cutting = found["cutting"]
    assert list(found)[:3] == ["schema", "task", "cutting"]
    assert (cutting["trips"], cutting["vehicles"], cutting["round_trips"]) == (24, 6, 1)
    assert (cutting["settings"]["stop_s"], cutting["reasons"]) == (300, {"stop": 24})
    assert cutting["length_m"]["median"] == pytest.approx(8000, abs=300)
    assert [halts["a_trip"] for halts in cutting["halts"]] == [0, 1, 0, 0]
    assert "`stop_s` 120" in found["notes"][0]
    html = page.read_text()
    assert '<div class="verdict"><p>These may not be' in html
    assert html.index("The trips that were cut") < html.index("Where the trips ran") < html.index("What was scored")

    again = boundfor.evaluate(path, **cutting["suggested"])["cutting"]
    assert (again["trips"], again["round_trips"], again["suggested"]) == (48, 0, None)


@pytest.mark.parametrize(("turnaround_s", "trip_ids"), [(600, False), (0, False), (180, True)])
def test_no_settings_are_named_where_none_would_help(tmp_path, turnaround_s, trip_ids):
    found = boundfor.evaluate(shuttles(tmp_path / "pings.jsonl", turnaround_s, trip_ids))
    assert found["cutting"]["suggested"] is None
    assert not any("real trips" in note for note in found["notes"])
