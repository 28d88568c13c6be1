"""GeoJSON as a table: a row for each feature, with its properties and its point's `lon` and `lat`."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from boundfor.replay.reading import Reading
from boundfor.replay.reading.sources import Source, UnrecognisedError
from boundfor.replay.tables.table import Chunk, Sheet, chunks_of

MAX_COLUMNS = 256


def is_geojson(start: str) -> bool:
    return start.startswith(("{", "[")) and bool(re.search(r'"type"\s*:\s*"Feature(Collection)?"', start))


def features(source: Source, reading: Reading) -> Iterator[Any]:
    """The features of a FeatureCollection, of an array, or of a file with one a line."""
    start = source.start(reading.encoding)
    if start.startswith("["):
        prefix = "item"
    elif re.search('"(features|FeatureColl)', start):
        prefix = "features.item"
    else:
        prefix = ""
    return source.json_values(prefix, reading.encoding)


def feature_sheet(source: Source, reading: Reading) -> Sheet:
    def chunks(skip: int, header: list[str], skipped: Counter[str]) -> Iterator[Chunk]:
        by_name = map(_row, features(source, reading))
        rows = ([cells.get(name, "") for name in header] for cells in by_name)
        return chunks_of(enumerate(rows, 1))

    names = dict.fromkeys(name for feature in features(source, reading) for name in _row(feature))
    if names and "lat" not in names:
        raise UnrecognisedError(f"{source} is GeoJSON with no points: export each position as a Point with its time")
    header = list(names)[:MAX_COLUMNS] or ["ts", "lat", "lon"]  # with no features, it is an empty table
    return Sheet(str(source), [header], chunks, source.stem, named=True)


def _row(feature: Any) -> dict[str, str]:
    """A feature's cells by name. Its point wins over properties of the same names, but its id does not."""
    if not isinstance(feature, dict):
        return {}
    cells = {"id": feature["id"]} if "id" in feature else {}
    match feature.get("geometry"):
        case {"type": "Point", "coordinates": [lon, lat, *_]}:
            cells |= {"lat": lat, "lon": lon}
    properties = feature.get("properties")
    if isinstance(properties, dict):
        for name, value in _flat(properties):
            if name == "id" or name not in cells:
                cells[name] = value
    return {name: "" if value is None else str(value) for name, value in cells.items()}


def _flat(properties: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Names and values, with the members of an object under names such as meta.kind."""
    for name, value in properties.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{key}", member) for key, member in value.items())
        else:
            yield name, value
