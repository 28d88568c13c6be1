"""GeoJSON as a table: a row for each feature, with its properties and its point's `lon` and `lat`."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from boundfor.replay.reading import Reading
from boundfor.replay.sources import Source
from boundfor.replay.tables.table import Chunk, Sheet, chunks_of

MAX_COLUMNS = 256


def is_geojson(start: str) -> bool:
    return start.startswith(("{", "[")) and bool(re.search(r'"type"\s*:\s*"Feature(Collection)?"', start))


def feature_sheet(source: Source, reading: Reading) -> Sheet:
    """Of a FeatureCollection, or of features in an array or one a line."""
    start = source.start(reading.encoding)
    prefix = "item" if start[0] == "[" else "features.item" if re.search('"(features|FeatureColl)', start) else ""

    def chunks(skip: int, header: list[str], skipped: Counter[str]) -> Iterator[Chunk]:
        rows = map(_row, source.json_values(prefix, reading.encoding))
        return chunks_of(enumerate(([row.get(name, "") for name in header] for row in rows), 1))

    names = dict.fromkeys(name for feature in source.json_values(prefix, reading.encoding) for name in _row(feature))
    return Sheet(str(source), [list(names)[:MAX_COLUMNS]], chunks, source.stem, named=True)


def _row(feature: Any) -> dict[str, str]:
    match feature:
        case {"geometry": {"type": "Point", "coordinates": [lon, lat, *_]}}:
            cells = {"lat": lat, "lon": lon}
        case {"geometry": {"type": shape}}:
            cells = {"lat": shape, "lon": None}  # to be shown if nothing is usable
        case _:
            cells = {"lat": None, "lon": None}
    properties = feature.get("properties") if isinstance(feature, dict) else None
    for name, value in properties.items() if isinstance(properties, dict) else ():
        inner = {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
        cells |= {key: each for key, each in inner.items() if key not in cells}
    return {name: "" if value is None else str(value) for name, value in cells.items()}
