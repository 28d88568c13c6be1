import json
import struct

import numpy as np
import pytest
import shapely
from shapely.geometry import mapping

from boundfor.messages.errors import BoundforError
from boundfor.replay.sites import read_sites
from boundfor.tracks.geo.site_file import SiteFile
from boundfor.tracks.geo.zones import read_zones
from tests.replay.helpers import read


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


def scribble(corners, west=0):
    points = np.random.default_rng(0).random((corners, 2))
    points[:, 0] = (points[:, 0] + west + 180) % 360 - 180
    return shapely.Polygon(points)


def star(corners, inner_radius):
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    radii = np.resize([1, inner_radius], corners)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def lattice(strips):
    upright = [shapely.box(n / strips, 0, (n + 0.5) / strips, 1) for n in range(strips)]
    level = [shapely.box(0, n / strips, 1, (n + 0.5) / strips) for n in range(strips)]
    return upright + level


def chain_of_squares(count):
    return shapely.MultiPolygon([shapely.box(n / 1e4, 0, (n + 1.5) / 1e4, 1e-4) for n in range(count)])


@pytest.mark.parametrize(
    ("outline", "cause"),
    [
        (scribble(600), "crosses or touches itself"),
        (scribble(600, west=179.5), "crosses or touches itself"),
        (shapely.MultiPolygon(lattice(300)), "crosses or touches itself"),
        (shapely.Polygon(star(20_000, 0.01)), "side by side"),
        (chain_of_squares(10_001), "parts and holes"),
    ],
    ids=["tangled", "over the 180th meridian", "parts that cross", "spiky", "many parts"],
)
def test_a_shape_that_would_stall_loading_is_refused_by_name(tmp_path, outline, cause):
    geojson = written(tmp_path, collection(gate=box(1, 1, 2, 2), yard=mapping(outline)), "sites.geojson")
    wkt = written(tmp_path, f'name,wkt\nyard,"{outline.wkt}"\n')
    for read_file, path in ((read_sites, geojson), (read_sites, wkt), (read_zones, geojson)):
        with pytest.raises(BoundforError, match=f"'yard' .*{cause}"):
            read_file(path)


def test_features_that_are_tangled_only_as_one_zone_are_refused_by_name(tmp_path):
    features = [{"properties": {"name": "yard"}, "geometry": mapping(strip)} for strip in lattice(100)]
    with pytest.raises(BoundforError, match="'yard' crosses"):
        read_zones(written(tmp_path, json.dumps({"features": features})))


def rough_circle(corners):
    """With many small loops, as tracing by hand or by GPS leaves."""
    return shapely.Polygon(star(corners, 1) + np.random.default_rng(0).normal(0, 4 / corners, (corners, 2)))


@pytest.mark.parametrize(
    ("outline", "area"),
    [
        (shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)]), 2),
        (shapely.Polygon([(0, 0), (1, 0), (1, 0), (1, 1), (3, 3), (1, 1), (0, 1)]), 1),
        (shapely.MultiPolygon([shapely.box(0, 0, 2, 1), shapely.box(1, 0, 3, 1)]), 3),
        (shapely.MultiPolygon([shapely.box(x, y, x + 1, y + 1) for x in range(30) for y in range(30)]), 900),
        (rough_circle(5000), np.pi),
    ],
    ids=["bow tie", "spike", "overlapping parts", "parts that share sides", "many small loops"],
)
def test_a_shape_that_is_slightly_invalid_is_mended(tmp_path, outline, area):
    assert not outline.is_valid
    path = written(tmp_path, collection(yard=mapping(outline)), "sites.geojson")
    (zone,) = read_zones(path)
    for mended in (read_sites(path)["yard"].outline, zone.shape):
        assert mended.is_valid
        assert mended.area == pytest.approx(area, rel=1e-3)


def nested_wkb(kind):
    return (struct.pack("<BII", 1, kind, 1) * 100_000 + shapely.Point(1, 1).wkb).hex()


def nested_geojson(depth):
    return '{"type": "GeometryCollection", "geometries": [' * depth + "]}" * depth


UNREADABLE = {
    "collections": "GEOMETRYCOLLECTION(" * 100_000 + "POINT(1 1)" + ")" * 100_000,
    "curves": "COMPOUNDCURVE(" * 100_000 + "(1 1, 2 2)" + ")" * 100_000,
    "surfaces": "MULTISURFACE(" * 100_000 + "((1 1, 2 2, 1 2, 1 1))" + ")" * 100_000,
    "a curve": "CURVEPOLYGON (CIRCULARSTRING (1 1, 2 2, 3 1, 2 0, 1 1))",
    **{f"WKB of type {kind}": nested_wkb(kind) for kind in (4, 5, 6, 7, 9, 10, 12, 1006)},
    "GeoJSON": nested_geojson(100_000).replace('"', '""'),
    "not a number": "POLYGON ((1 1, 2 1, NaN 2, 1 2, 1 1))",
    "WKB cut short": shapely.MultiPolygon([shapely.box(1, 1, 2, 2)]).wkb_hex[:-20],
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_a_shape_that_is_no_area_is_refused_by_name(tmp_path, kind):
    with pytest.raises(BoundforError, match="line 2: 'yard'"):
        read_sites(written(tmp_path, f'name,wkt\nyard,"{UNREADABLE[kind]}"\n'))
    with pytest.raises(BoundforError, match="bad_position"):
        read(written(tmp_path, f'vehicle,ts,wkt\nvan,1400000000,"{UNREADABLE[kind]}"\n'))


@pytest.mark.parametrize(
    "geometry",
    [nested_geojson(5000), '{"type": "Polygon", "coordinates": ' + "[" * 5000 + "]" * 5000 + "}"],
    ids=["members", "rings"],
)
def test_a_deeply_nested_feature_is_refused(tmp_path, geometry):
    path = written(tmp_path, collection(yard=None).replace("null", geometry), "sites.geojson")
    with pytest.raises(BoundforError, match="feature 1: 'yard'"):
        read_sites(path)
    for read_other in (read_zones, read):
        with pytest.raises(BoundforError, match=r"sites\.geojson"):
            read_other(path)


def test_a_file_that_stops_in_mid_line_is_read_only_if_it_stays_so(tmp_path):
    file = SiteFile(written(tmp_path, "name,lat,lon\nA,1,1.25\n"), read_sites)
    written(tmp_path, "name,lat,lon\nA,1,1.2")
    for lon in (1.25, 1.2):
        for _ in range(40):
            file.look()
        assert file.sites["A"].lon == lon
