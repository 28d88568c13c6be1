"""The CSV that `boundfor predict` prints: for each kind of output, its columns and where a message holds them."""

import csv
import sys
from collections.abc import Iterable
from typing import Any

import orjson

_TRIP: dict[str, tuple[str | int, ...]] = {"VEHICLE_ID": ("vehicle_id",), "TS": ("ts",)}
COLUMNS: dict[str, dict[str, tuple[str | int, ...]]] = {
    "predictions": {
        "TRIP_ID": ("trip_id",),
        "LATITUDE": ("destination", "lat"),
        "LONGITUDE": ("destination", "lon"),
        **_TRIP,
        "RADIUS_90_M": ("destination", "radius_90_m"),
        "ETA_S": ("eta_s",),
        "COMPLETION": ("completion",),
        "REASON": ("reason",),
    },
    "modes": {
        "TRIP_ID": ("trip_id",),
        "MODE": ("mode",),
        **_TRIP,
        **{mode.upper(): ("probabilities", mode) for mode in ("walk", "bike", "bus", "car", "rail")},
        "REASON": ("reason",),
    },
    "next_cells": {
        "TRIP_ID": ("trip_id",),
        "LATITUDE": ("candidates", 0, "lat"),
        "LONGITUDE": ("candidates", 0, "lon"),
        **_TRIP,
        "CELL": ("cell",),
        "NEXT_CELL": ("candidates", 0, "cell"),
        "PROBABILITY": ("candidates", 0, "probability"),
        "REASON": ("reason",),
    },
    "exit_stations": {
        "RIDER_ID": ("rider_id",),
        "TS": ("ts",),
        "STATION": ("station",),
        "EXIT_STATION": ("candidates", 0, "station"),
        "PROBABILITY": ("candidates", 0, "probability"),
    },
}


def write_csv(kind: str, values: Iterable[bytes]) -> None:
    paths = COLUMNS[kind].values()
    rows = [[_cell(message, path) for path in paths] for message in map(orjson.loads, values)]
    csv.writer(sys.stdout, lineterminator="\n").writerows([COLUMNS[kind], *rows])


def _cell(value: Any, path: tuple[str | int, ...]) -> object:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    formula = isinstance(value, str) and (value.lstrip()[:1] in ("=", "+", "-", "@") or value[:1] in ("\t", "\r"))
    return f"'{value}" if formula else value  # a spreadsheet would run it
