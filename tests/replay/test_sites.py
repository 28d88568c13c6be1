import json

import pytest

from boundfor.messages.errors import BoundforError
from boundfor.replay.sites import read_sites
from boundfor.tracks.geo.site_file import SiteFile
from boundfor.tracks.geo.zones import read_zones


def written(folder, text, name="sites.csv"):
    (folder / name).write_text(text, "utf-8")
    return folder / name


def collection(**geometries):
    features = [{"type": "Feature", "properties": {"Name": name}, "geometry": g} for name, g in geometries.items()]
    return json.dumps({"type": "FeatureCollection", "features": features})


def box(west, south, east, north):
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {"type": "Polygon", "coordinates": [ring]}


def test_a_spreadsheets_csv_keeps_names_as_text(tmp_path):
    text = "\ufeffCustomer;Latitude;Longitude;Radius\n007;41,15;-8,61;\nNA;41,16;-8,61;500\n=1+1;41,161;-8,61;50\n"
    sites = read_sites(written(tmp_path, text))
    assert sites.names == ["007", "NA", "=1+1"]
    assert sites.radius_m.tolist() == [100, 500, 50]
    assert [sites.at(lat, -8.61) for lat in (41.1508, 41.151, 41.163, 41.161)] == ["007", None, "NA", "=1+1"]


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("B,91,0,", "needs a polygon, or a latitude"),
        ("B,,,", "needs a polygon, or a latitude"),
        (",1,1,", "needs a name"),
        ("B,1,1,wide", "radius_m is 'wide'"),
        ('B,1,1,"10,000"', "without a comma"),
        ("A,1,2,", "also the name in line 2"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(tmp_path, row, problem):
    with pytest.raises(BoundforError, match=f"line 3: .*{problem}"):
        read_sites(written(tmp_path, f"name,lat,lon,radius_m\nA,1,1,\n{row}\n"))


@pytest.mark.parametrize("east", [-179.99, 180.01])
def test_sites_and_zones_cross_the_180th_meridian(tmp_path, east):
    point = {"type": "Point", "coordinates": [179.9999, -17]}
    path = written(tmp_path, collection(port=box(179.99, -16.01, east, -16), pier=point), "sites.geojson")
    sites = read_sites(path)
    (zone,) = read_zones(path)
    assert [sites.at(-16.005, lon) for lon in (179.995, -179.995, 0, 179.9)] == ["port", "port", None, None]
    assert sites.at(-17, -179.9999) == "pier"
    assert zone.shape.area == pytest.approx(0.02 * 0.01)


def test_a_column_of_wkt_holds_points_and_polygons(tmp_path):
    sites = read_sites(written(tmp_path, 'name,wkt\nyard,"POLYGON ((1 1, 2 1, 1 2, 1 1))"\ngate,POINT (3 4)\n'))
    assert [sites.at(*place) for place in ((1.2, 1.2), (1.9, 1.9), (4, 3))] == ["yard", None, "gate"]


def test_a_changed_file_is_taken_up_and_a_bad_one_is_not(tmp_path, caplog):
    file = SiteFile(written(tmp_path, "name,lat,lon\nA,1,1\n"), read_sites)
    for text, names in (("A,1,1\nB,2,2\n", ["A", "B"]), ("C,1,1\nD,200,2\n", ["A", "B"]), ("E,1,1\n", ["E"])):
        written(tmp_path, f"name,lat,lon\n{text}")
        file.look()
        file.look()
        assert file.sites.names == names
    assert "line 3" in caplog.text
