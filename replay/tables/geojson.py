"""GeoJSON as a table: a row for each feature, with its properties and its point's `lon` and `lat`."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from boundfor.replay.reading.sources import Source, UnrecognisedError
from boundfor.replay.reading.state import Reading
from boundfor.replay.tables.table import Chunk, Sheet, chunks_of

MAX_COLUMNS = 256


def is_geojson(start: str) -> bool:
    return start.startswith(("{", "[")) and bool(re.search(r'"type"\s*:\s*"Feature(Collection)?"', start))


def features(source: Source, reading: Reading) -> Iterator[Any]:
    """Of a FeatureCollection, or of features in an array or one a line."""
    start = source.start(reading.encoding)
    prefix = "item" if start[0] == "[" else "features.item" if re.search('"(features|FeatureColl)', start) else ""
    return source.json_values(prefix, reading.encoding)


def feature_sheet(source: Source, reading: Reading) -> Sheet:
    def chunks(skip: int, header: list[str], skipped: Counter[str]) -> Iterator[Chunk]:
        rows = map(_row, features(source, reading))
        return chunks_of(enumerate(([row.get(name, "") for name in header] for row in rows), 1))

    names = dict.fromkeys(name for feature in features(source, reading) for name in _row(feature))
    if names and "lat" not in names:
        raise UnrecognisedError(f"{source} is GeoJSON with no points: export each position as a Point with its time")
    return Sheet(str(source), [list(names or ("ts", "lat", "lon"))[:MAX_COLUMNS]], chunks, source.stem, named=True)


def _row(feature: Any) -> dict[str, str]:
    if not isinstance(feature, dict):
        return {}
    cells = {"id": feature["id"]} if "id" in feature else {}
    match feature.get("geometry"):
        case {"type": "Point", "coordinates": [lon, lat, *_]}:
            cells |= {"lat": lat, "lon": lon}
    properties = feature.get("properties")
    for name, value in properties.items() if isinstance(properties, dict) else ():
        inner = {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
        cells |= {key: each for key, each in inner.items() if key == "id" or key not in cells}
    return {name: "" if value is None else str(value) for name, value in cells.items()}
