"""Tables with one row a ping."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from boundfor.replay.block import Block, Owner
from boundfor.replay.formats.cells import ROUNDED, column_key, degrees, text
from boundfor.replay.formats.table import Chunk, Table, Times, column_named, find_columns, meta_columns
from boundfor.replay.reading import Reading
from boundfor.replay.sources import UnrecognisedError
from boundfor.tracks.errors import BoundforError, UnusableError
from boundfor.tracks.values import MAX_ID_LENGTH, parse_flag
from boundfor.tracks.wire import read_meta

OWNER_ROLES = ("vehicle_id", "trip_id", "run", "engaged")


def read_ping_table(table: Table, reading: Reading) -> Iterator[Block]:
    columns = _columns(table, reading)
    facts = {"mode": columns["mode"]} if "mode" in columns else meta_columns(table.header)  # see replay/labels.py
    vehicle = None if "vehicle_id" in columns else _only_vehicle(table, columns, reading)
    owner_of = lru_cache(maxsize=1 << 16)(partial(_owner, vehicle, tuple(facts)))
    times = Times(table, columns, reading)
    for chunk in table.chunks(reading):
        ts_ms, usable = times.read(chunk)
        blank = [""] * len(ts_ms)
        cells = {role: chunk.columns[index] for role, index in columns.items()}
        lat, lon = degrees(cells["lat"]), degrees(cells["lon"])
        shared = [cells.get(role, blank) for role in OWNER_ROLES] + [chunk.columns[index] for index in facts.values()]
        owners = list(map(owner_of, *shared))
        _check_ids(table, chunk, cells.get("vehicle_id", []), cells.get("trip_id", []))
        for reason, good in (
            ("bad_position", np.isfinite(lat) & np.isfinite(lon)),
            ("bad_id", np.array([owner is not None for owner in owners])),
            ("no_fix", ~_flagged(cells.get("valid", blank), False)),
        ):
            first = int(good.argmin())
            example = f"{cells['lat'][first]} {cells['lon'][first]}" if reason == "bad_position" else None
            reading.skip(reason, int((usable & ~good).sum()), example)
            usable &= good
        end = _flagged(cells.get("end", blank), True)
        block = Block(ts_ms, lat, lon, end, np.fromiter(owners, object, len(owners)))[usable]
        if times.clock.lacks_seconds:
            _check_seconds(table, chunk, block)
        yield reading.admitted(block)


def _columns(table: Table, reading: Reading) -> dict[str, int]:
    header, wire = table.header, reading.wire
    columns = find_columns(header, wire.fields)
    listed = ", ".join(filter(None, header))[:200]
    for role in ("ts", "lat", "lon", *wire.fields):
        if role not in columns:
            wanted = repr(wire.fields[role]) if role in wire.fields else f"for {role}"
            raise UnrecognisedError(
                f"{table.name} has no column {wanted}: choose with --field {role}=NAME from {listed}"
            )
    for role in columns.keys() - wire.fields.keys():
        if header.count(header[columns[role]]) > 1 and role in ("vehicle_id", "ts", "lat", "lon", "trip_id"):
            raise BoundforError(f"{table.name} has two columns called {header[columns[role]]!r}: rename one of them")
    if wire.trip_when:
        if (index := column_named(header, wire.trip_when)) is None:
            raise BoundforError(f"{table.name} has no column {wire.trip_when!r} for --trip-when: it has {listed}")
        columns["engaged"] = index
    keys = list(map(column_key, header))
    if "vehicle_id" not in columns and not (reading.vehicle or table.titled) and "id" in keys:
        first = next(table.chunks(replace(reading, skipped=reading.skipped.copy())), None)
        if first and len(set(first.columns[keys.index("id")])) <= len(first.lines) / 2:  # or it numbers the rows
            columns["vehicle_id"] = keys.index("id")
    return columns


def _only_vehicle(table: Table, columns: dict[str, int], reading: Reading) -> str:
    """Without a vehicle column a table is of one vehicle, unless a column that we do not know could say otherwise."""
    unknown = [name for index, name in enumerate(table.header) if name and index not in columns.values()]
    if reading.vehicle or table.titled or not unknown:
        return reading.vehicle or table.vehicle
    raise BoundforError(
        f"{table.name} has no column for the vehicle: choose with --field vehicle_id=NAME from "
        f"{', '.join(unknown)[:200]}, or give --vehicle NAME if it is all one vehicle"
    )


def _owner(
    only_vehicle: str | None, names: tuple[str, ...], vehicle: str, trip: str, run: str, engaged: str, *facts: str
) -> Owner | None:
    vehicle_id = only_vehicle or text(vehicle)
    if max(len(vehicle), len(trip), len(run)) > MAX_ID_LENGTH:
        return None
    meta = {name: fact for name, cell in zip(names, facts, strict=True) if (fact := text(cell))}
    return (vehicle_id, text(trip), read_meta(meta) or None, text(run), _flag(engaged)) if vehicle_id else None


def _flag(cell: str) -> bool | None:
    with suppress(UnusableError):
        return parse_flag(word) if (word := text(cell)) else None
    return None


def _flagged(cells: Sequence[str], state: bool) -> NDArray[np.bool_]:
    matching = {cell for cell in set(cells) if _flag(cell) is state}
    return np.fromiter(map(matching.__contains__, cells), bool, len(cells))


def _check_ids(table: Table, chunk: Chunk, *columns: Sequence[str]) -> None:
    for cells in columns:
        for cell in dict.fromkeys(cells):
            if "E+" in cell and ROUNDED.fullmatch(cell.strip()):
                problem = f"a spreadsheet rounded the id to {cell}, which runs several together"
                raise table.fail(chunk.lines[cells.index(cell)], f"{problem}: export it again with the column as text")


def _check_seconds(table: Table, chunk: Chunk, block: Block) -> None:
    """Excel saves times as it shows them, which by default is without their seconds."""
    moments = [(owner[0], ts_ms) for owner, ts_ms in zip(block.owner, block.ts_ms.tolist(), strict=True)]
    places = set(zip(moments, block.lat.tolist(), block.lon.tolist(), strict=True))
    if not (block.ts_ms % 60_000).any() and len(set(moments)) < 0.9 * len(places):
        problem = "the times have lost their seconds, so a vehicle is in several places at once"
        raise table.fail(chunk.lines[0], f"{problem}: export it again with the format yyyy-mm-dd hh:mm:ss")
