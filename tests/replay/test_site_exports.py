"""Sites as other systems export them are read with their units and shapes, or refused with the cause."""

import json

import pytest
import shapely
from shapely.geometry import mapping

from boundfor.messages.errors import BoundforError
from boundfor.replay.sites import read_sites
from boundfor.tracks.fix import Fix
from boundfor.tracks.geo.sites import Site, Sites, outlined
from boundfor.tracks.placement import PlacementCheck
from tests.replay.helpers import save, zipped

YARD = shapely.box(11.59, 48.19, 11.61, 48.21)
YARD_LAT_FIRST = shapely.box(48.19, 11.59, 48.21, 11.61)
TWO_YARDS = shapely.MultiPolygon(
    [YARD.difference(shapely.box(11.6, 48.2, 11.601, 48.201)), shapely.box(12, 48, 13, 49)]
)
KML = '<?xml version="1.0"?>\n<kml xmlns="http://www.opengis.net/kml/2.2"><Placemark/></kml>'
STOPS = """stop_id,stop_name,stop_lat,stop_lon,location_type,parent_station
c,Central,48.2000,11.6,1,
c1,Platform 1,48.2020,11.6,0,c
c2,Platform 2,48.1980,11.6,,c
door,Central,48.2001,11.6,2,c
node,,,,3,c
m1,Market,48.2500,11.6,,
m2,Market,48.2503,11.6,,
s1,School,48.3000,11.6,,
s2,School,48.4000,11.6,,
"""


def sites_in(folder, text, name="sites.csv"):
    return read_sites(save(folder / name, text))


@pytest.mark.parametrize(
    ("columns", "cells", "metres"),
    [
        ("Radius (km)", "5", 5000),
        ("radius_km", "0.5", 500),
        ("RADIUSKM", '"0,500"', 500),
        ("radiusInKilometers", '"1,250"', 1250),
        ("Radius [ft]", "500", 152.4),
        ("radius_miles", "1", 1609.344),
        ("Radius (nautical miles)", "1", 1852),
        ("Geofence Radius", "500", 500),
        ("Rayon (m)", "500", 500),
        ("diameter_m", "500", 250),
        ("radius", "0.5 km", 500),
        ("radius", "150m", 150),
        ("radius", "25.000", 25),
        ("radius,radius_unit", "100,yd", 91.44),
        ("radius,unit", "2,km", 2000),
        ("radius,unit", "200,4B", 200),
        ("turning_radius,radius_m", "12,300", 300),
        ("radius_m,radius_km", ",0.3", 300),
        ("radius_km", "", 100),
    ],
)
def test_a_radius_is_read_in_its_unit(tmp_path, caplog, columns, cells, metres):
    sites = sites_in(tmp_path, f"name,lat,lon,{columns}\nA,48.2,11.6,{cells}\n")
    assert (sites["A"].radius_m, caplog.text) == (pytest.approx(metres), "")


def test_a_features_radius_is_read_in_its_unit(tmp_path):
    point = {"type": "Point", "coordinates": [11.6, 48.2]}
    feature = {"type": "Feature", "properties": {"name": "A", "radius_km": 0.5}, "geometry": point}
    assert sites_in(tmp_path, json.dumps(feature))["A"] == Site("A", 48.2, 11.6, 500)


@pytest.mark.parametrize(
    ("columns", "cells", "cause"),
    [
        ("Radius (furlongs)", "5", "unknown unit 'furlongs'"),
        ("radius_cm", "5000", "unknown unit 'cm'"),
        ("radius;radius_unit", "50;paces", "unknown unit 'paces'"),
        ("radius", "0,5", "radius_km"),
        ("radius", "5.000", "thousands"),
        ("inner_radius;outer_radius", "50;500", "different radii"),
        ("radius;radius", "50;500", "different radii"),
        ("service_area", YARD.wkt, "'service_area'.*`geometry`"),
        ("geometry", YARD_LAT_FIRST.wkt, "far from its latitude.*wkt_lat_first"),
        ("geometry", YARD.wkt[:-12], "cannot be read"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, columns, cells, cause):
    with pytest.raises(BoundforError, match=f"line 2: .*{cause}"):
        sites_in(tmp_path, f"name;lat;lon;{columns}\nA;48,2;11,6;{cells}\n")


def test_a_column_that_may_be_the_radius_is_mentioned(tmp_path, caplog):
    assert sites_in(tmp_path, "name,lat,lon,Range (m)\nA,48.2,11.6,500\n")["A"].radius_m == 100
    assert "'Range (m)' is not used" in caplog.text


@pytest.mark.parametrize(
    ("column", "cell", "outline"),
    [
        ("geometry", YARD.wkt, YARD),
        ("Boundary", f"SRID=4326;{YARD.wkt.lower()}", YARD),
        ("geofence_json", json.dumps(mapping(YARD)), YARD),
        ("wkt_lat_first", YARD_LAT_FIRST.wkt, YARD),
        ("the_geom", YARD.wkb_hex, YARD),
        ("geom", shapely.to_wkb(shapely.set_srid(TWO_YARDS, 4326), hex=True, include_srid=True), TWO_YARDS),
        ("geom", shapely.to_wkb(shapely.force_3d(TWO_YARDS), hex=True, byte_order=0), TWO_YARDS),
        ("geom", shapely.to_wkb(shapely.force_3d(TWO_YARDS), hex=True, flavor="iso"), TWO_YARDS),
    ],
    ids=range(8),
)
def test_a_polygon_beside_a_point_is_the_site(tmp_path, column, cell, outline):
    sites = sites_in(tmp_path, f"name|lat|lon|location|{column}\nA|48.2|11.6|1 High Street, Munich|{cell}\nB|1|2||\n")
    assert (sites["A"].outline.equals(outline), sites["B"]) == (True, Site("B", 1, 2))


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("area", "CIRCLE (48.2 11.6, 100)"),
        ("lat_lon", "48.2, 11.6"),
        ("LngLat", "[11.6,48.2]"),
        ("wkt_lat_first", "POINT (48.2 11.6)"),
        ("lat;lon;wkt", ";;POINT (11.6 48.2)"),
    ],
)
def test_a_point_in_one_cell(tmp_path, columns, cells):
    assert sites_in(tmp_path, f"name;{columns}\nA;{cells}\n")["A"] == Site("A", 48.2, 11.6)


@pytest.mark.parametrize(
    "feed", [STOPS, zipped({"agency.txt": "a,b\n1,2", "routes.txt": "a", "stops.txt": STOPS})], ids=["file", "feed"]
)
def test_gtfs_stops_make_a_site_of_each_station_and_of_each_pair_of_stops(tmp_path, feed):
    sites = sites_in(tmp_path, feed, "stops.txt")
    assert sites.names == ["Central", "Market", "School (s1)", "School (s2)"]
    assert [sites.at(lat, 11.6) for lat in (48.2028, 48.2031, 48.2511, 48.2513)] == ["Central", None, "Market", None]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (KML, "KML"),
        (KML.encode("utf-16"), "KML"),
        (zipped({"a/icon.png": b"\x89PNG\0\0\0\0", "doc.kml": KML}), "KML"),
        ('<gpx version="1.1"><wpt lat="1" lon="2"/></gpx>', "GPX"),
        (zipped({"a.cpg": "UTF-8", "a.shp": b"\0\0'\n" + bytes(23) + b"\x40\xe8\x03\0\0"}), "a shapefile"),
        (b"SQLite format 3\0", "a GeoPackage"),
    ],
    ids=range(6),
)
def test_other_formats_are_refused_by_name(tmp_path, content, name):
    with pytest.raises(BoundforError, match=f"is {name}.*convert it to GeoJSON"):
        sites_in(tmp_path, content, "sites")


@pytest.mark.parametrize(
    ("sites", "is_swap"),
    [
        ([Site("A", 48.3, 11.5), Site("Port", -33, 151)], None),
        ([Site("A", 49.5, 11.6)], None),
        ([Site("A", 11.5, 48.3)], True),
        ([Site("A", 48.2, 11.6), outlined("Yard", YARD_LAT_FIRST)], True),
        ([Site("A", 48.2, -11.6)], False),
    ],
)
def test_sites_that_are_not_where_the_fleet_is_are_found_once(sites, is_swap):
    check, sites, fixes = PlacementCheck(), Sites(sites), [Fix(0, 482_000_000, 116_000_000)]
    faults = [check.new_fault(sites, each) for each in ([], fixes, fixes, fixes, fixes)]
    assert [fault.is_swap for fault in faults if fault] == ([] if is_swap is None else [is_swap])
