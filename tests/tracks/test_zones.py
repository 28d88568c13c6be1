import json

import pytest

from boundfor.messages.errors import BoundforError
from boundfor.tracks.geo.zones import box_zone, read_zones


def square(west, south, side=1):
    ring = [[west, south], [west + side, south], [west + side, south + side], [west, south + side], [west, south]]
    return {"type": "Polygon", "coordinates": [ring]}


def collection(*features):
    return {"type": "FeatureCollection", "features": [{"type": "Feature", **feature} for feature in features]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_zones_are_read_as_map_editors_save_them(tmp_path, encoding):
    bow_tie = {"type": "Polygon", "coordinates": [[[0, 0, 9], [2, 2, 9], [2, 0, 9], [0, 2, 9], [0, 0, 9]]]}
    content = collection(
        {"properties": {"NAME": "Sé"}, "geometry": square(0, 0)},
        {"properties": {"name": "a label"}, "geometry": {"type": "Point", "coordinates": [0, 0]}},
        {"properties": {"name": "Sé"}, "geometry": square(5, 5)},
        {"properties": None, "id": 0, "geometry": bow_tie},
        {"properties": {}, "geometry": None},
        {"properties": {}, "geometry": square(1, 1)},
    )
    (tmp_path / "z").write_text(json.dumps(content, ensure_ascii=False), encoding)
    assert [(zone.name, zone.shape.area) for zone in read_zones(tmp_path / "z")] == [("Sé", 2), ("0", 2), ("zone 6", 1)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,wkt", "not GeoJSON"),
        ("[1]", "not GeoJSON"),
        ('{"type": "Polygon", "coordinates": [[[0, 0]]]}', "not GeoJSON"),
        (json.dumps(collection()), "has 0 zones"),
        (json.dumps(square(530_000, 4_550_000, 900)), "WGS 84"),
        (json.dumps(collection(*[{"geometry": square(0, 0)}] * 501)), "1 to 500"),
    ],
    ids=range(6),
)
def test_a_file_that_holds_no_zones_says_why(tmp_path, content, cause):
    (tmp_path / "z").write_text(content)
    with pytest.raises(BoundforError, match=cause):
        read_zones(tmp_path / "z")


def test_a_box_may_cross_the_180th_meridian():
    assert box_zone("", 179, 0, -179, 1).shape.area == 2
