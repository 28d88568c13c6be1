"""Writes the records of gps.rejects."""

import orjson

from boundfor.engine.state import Record
from boundfor.tracks.trip_record import SCHEMA

_EXCERPT_BYTES = 1024


def reject_message(record: Record, reason: str, run: str | None) -> bytes:
    message = {
        "schema": SCHEMA,
        "id": f"{record.topic}-{record.partition}-{record.offset}",
        "reason": reason,
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "value": (record.value or b"")[:_EXCERPT_BYTES].decode(errors="replace"),
    }
    return orjson.dumps(message if run is None else message | {"run": run})
