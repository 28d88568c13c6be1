"""Mangles files of every format and reads them. A hang, or any exception but BoundforError, is a finding."""

import argparse
import faulthandler
import gzip
import io
import random
import re
import signal
import struct
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from unittest import mock

import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from openpyxl import Workbook

from boundfor.messages.errors import BoundforError
from boundfor.replay.cadence import resample
from boundfor.replay.files import read_fleet, read_values
from boundfor.replay.pacing import schedule
from boundfor.replay.reading import Reading
from boundfor.replay.tables import delimited
from boundfor.replay.tables.traccar import FIRST_COLUMNS
from boundfor.replay.transit.journeys import TapFiles
from boundfor.replay.transit.network import read_network
from boundfor.tracks.ping import encode_ping
from boundfor.tracks.wire import Wire

HANG_S = 10
TOKENS = [
    *(bytes([byte]) for byte in b"\0\r\n\t ,;|\"'[]{}<>&\\/:.-+\xff"),
    *b'null NaN inf -1 0 1e999 1e308 1E+18 true [] {} [[]] "" NA 24:61 0000 9999 +99:99 PM CET \\ud800 &#0;'.split(),
    *(word.encode() for word in ("²", "٣", "\ufeff", "°", "İ", "lat", "ts", "id", "date", "polyline", "meta.", "end")),
    *(b"9" * digits for digits in (10, 13, 19, 400, 5000)),
    b"[" * 2000,
    b"<a>" * 2000,
    b" " * 5000,
]
OPTIONS = [
    {},
    {"timezone": "Europe/Lisbon"},
    {"timezone": "UTC", "date_order": "mdy", "limit": 1},
    {"timezone": "Asia/Tokyo", "vehicle": "v", "encoding": "cp1252"},
    {"timezone": "UTC", "wire": Wire({"ts": "ts", "lat": "position.lat"}, "end")},
    {"encoding": "utf-16"},
    {"timezone": "Europe/Lisbon", "columns": "lat,lon,occupied,ts", "wire": Wire(trip_when="occupied")},
]


def zipped(files: dict[str, bytes], method: int = zipfile.ZIP_DEFLATED) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return packed.getvalue()


def samples() -> dict[str, bytes]:
    times = ["1720864800", "2024-07-13T10:00:15.5+01:00", "13/07/2024 10:00:30", "Jul 13, 2024 10:01 PM", "45486.5"]
    rows = [["vehicle_id", "ts", "lat", "lon", "trip_id", "end", "meta.kind"]]
    rows += [["007", ts, f"41.1{index}", "-8.6", "t", "false", "van"] for index, ts in enumerate(times)]
    pings = [{"vehicle_id": "v", "ts": ts, "lat": 41.1, "lon": -8.6, "meta": {"a": 1}} for ts in (1720864800, times[1])]
    position = {"deviceId": 1, "fixTime": times[1], "valid": True, "latitude": 41.1, "longitude": -8.6}
    record = {"schema": 1, "vehicle_id": "v", "trip_id": "t", "reason": "end", "track": [[1e9, 1, 2], [2e9, 1, 2]]}
    point = f'<trkpt lat="41.1" lon="-8.6"><time>{times[1]}</time></trkpt>'
    table, sheet, book = io.BytesIO(), io.BytesIO(), Workbook()
    columns = {"vehicle": ["a", None], "ts": pa.array([10**12] * 2, pa.timestamp("ms", "UTC")), "lat": [1.0, 2.0]}
    pq.write_table(pa.table(columns | {"lon": [1, 2], "meta": [{"a": [1]}, None]}), table, compression="none")
    for row in [["Device:", "van"], *rows]:
        book.active.append(row)
    book.save(sheet)
    spark, points = io.BytesIO(), [struct.pack("<BIdd", 1, 1, -8.6, 41.1), None]
    typed = {"vehicle": pa.array([b"7" * 16] * 2, pa.uuid()), "ts": columns["ts"], "at": points, "acc": [5.0, None]}
    geo = {"geo": '{"primary_column": "at"}'}
    pq.write_table(pa.table(typed, metadata=geo), spark, compression="none", use_deprecated_int96_timestamps=True)
    feature = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [-8.6, 41.1]}, "properties": pings[0]}
    autumn = "".join(f"v,2024-10-27 {at}:00,SPS,41.1,N,8.6,W\n" for at in ("00:50", "01:20", "01:50", "01:10", "02:00"))
    traccar = ",".join([*FIRST_COLUMNS, "latitude,longitude,address,accuracy,alarm,end\n"])
    return {
        "logger.csv": f"vehicle,time,valid,lat,N/S,lon,E/W\n{autumn}".encode(),
        "traccar.csv": f"{traccar}1,2,a,{','.join(times[1:2] * 3)},true,41.1,-8.6,1, Rua,5.0,sos,tow,true".encode(),
        "points.csv": f"vehicle,ts,geom\nv,{times[0]},POINT (-8.6 41.1)\nv,{times[1]},{points[0].hex()}".encode(),
        "cab.txt": b"41.1 -8.6 1 1720864815\n41.1 -8.6 0 1720864800\n",
        "a.geojson": orjson.dumps({"type": "FeatureCollection", "features": [feature] * 2}),
        "2024-07.rec": b'2024-07-13T10:00:00Z\t*  \t{"_type":"location","tst":1720864800,"lat":41.1,"lon":-8.6}\n' * 2,
        "spark.parquet": spark.getvalue(),
        "journeys.csv": b"card,from,to,date,start time,end time\n" + b"ann,1,2,2024-10-27,01:50:00,02:10:00\n" * 2,
        "stations.csv": b",1,2,3\n1,0,1,0\n2,1,0,1\n3,0,1,0\n",
        "pings.csv": "\n".join(";".join(row) for row in rows).encode(),
        "dated.csv": b"id,date,time,y,x\n1,01/02/24,10:00:00,41 N,8.6 W\n1,01/13/24,10:00:15,41,-8\n",
        "porto.csv": b"TRIP_ID,CALL_TYPE,TAXI_ID,TIMESTAMP,POLYLINE\n"
        + b'1,A,2,1720864800,"[[-8.6,41.1],[-8.601,41.1]]"\n' * 3,
        "pings.jsonl": b"\n".join(map(orjson.dumps, [*pings, {"position": position, "device": {"uniqueId": 1}}])),
        "trips.jsonl": orjson.dumps(record),
        "route.json": orjson.dumps([position, record, *pings], option=orjson.OPT_INDENT_2),
        "a.gpx": f'<?xml version="1.0" encoding="UTF-8"?><gpx><trk><name>a</name>{point * 3}</trk></gpx>'.encode(),
        "a.plt": b"Geolife trajectory" + b"\r\n0" * 5 + b"\r\n39.9,116.3,0,492,39744.1,2008-10-23,02:53:04" * 3,
        "a.parquet": table.getvalue(),
        "a.xlsx": sheet.getvalue(),
    }


def mangle(content: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice((1, 1, 2, 4, 10))):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice((0, 1, 1, 8, 60))
        kind = rng.randrange(8)
        if kind < 3 and (words := list(re.finditer(rb"[\w.]+", content))):
            start, end = rng.choice(words).span()
        swaps = [rng.choice(TOKENS)] * 4 + [rng.randbytes(end - start)] * 2 + [content[start:end] * 3, b""]
        content = content[:start] + swaps[kind] + (b"" if rng.random() < 0.02 else content[end:])
    return content


def case(name: str, content: bytes, rng: random.Random) -> bytes:
    """Damage inside the packing, or to the packing itself."""
    if name.endswith(".xlsx") and rng.random() < 0.8:
        with zipfile.ZipFile(io.BytesIO(content)) as book:
            parts = {part: book.read(part) for part in book.namelist() if "docProps" not in part}
        part = rng.choice(["xl/worksheets/sheet1.xml", rng.choice(list(parts))])
        return zipped(parts | {part: mangle(parts[part], rng)})
    method = rng.choice((zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA))
    packings: list[Callable[[bytes], bytes]] = [
        lambda inner: gzip.compress(inner, mtime=0),
        lambda inner: zipped({name: inner}, method),
        lambda inner: zipped({"é/a.zip": zipped({name: inner}), "b.txt": b"b"}),
    ]
    pack = rng.choice([*packings, *[bytes] * 9])
    return pack(mangle(content, rng)) if rng.random() < 0.6 else mangle(pack(content), rng)


def exercise(path: Path, options: dict[str, object]) -> None:
    if (taps := TapFiles(Reading(**options), {})).recognises(path):
        taps.read([path])
        return
    if path.name.endswith("stations.csv"):
        read_network(path, Reading(**options), {"1", "2"})
        return
    list(read_values(path, Reading(**options)) or ())
    pings = list(read_fleet([path], Reading(**options)))
    if [ping.ts_ms for ping in pings] != sorted(ping.ts_ms for ping in pings):
        raise AssertionError("pings out of order")
    for _, batch in schedule(resample(pings, 1000), 1):
        for ping in batch:
            encode_ping(ping)


def fuzz(folder: Path, seed: int, first: int = 0) -> Iterator[str]:
    """The outcome of each case: read, refused, or a finding. The files of findings stay in `folder`."""
    originals = samples()
    for number in count(first):
        rng = random.Random(f"{seed}-{number}")
        name = rng.choice(list(originals))
        path = folder / f"{number}-{name}"
        path.write_bytes(case(name, originals[name], rng))
        options = rng.choices(OPTIONS, (3, 8, 3, 3, 2, 1, 2))[0]
        try:
            as_if_large = mock.patch.object(delimited, "ARROW_AFTER_LINES", rng.choice((-1, 1000)))
            with as_if_large, warnings.catch_warnings(action="error"):
                exercise(path, options)
            outcome = "read"
        except BoundforError as error:
            outcome = "hang" if isinstance(error.__cause__, HangError) else "refused"
        except Exception as error:
            ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame[0]]
            outcome = f"{type(error).__name__} at {Path(ours[-1].filename).name}:{ours[-1].lineno}"
        if outcome in ("read", "refused"):
            path.unlink()
        else:
            print(f"{path}: {outcome}, with {options}", file=sys.stderr)
        yield outcome


class HangError(Exception):
    pass


def hang(*_: object) -> None:
    raise HangError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the case to start at, to repeat a finding")
    args = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="boundfor-fuzz-"))
    faulthandler.enable()
    signal.signal(signal.SIGALRM, hang)
    outcomes: Counter[str] = Counter()
    deadline = time.monotonic() + 60 * args.minutes
    cases = fuzz(folder, args.seed, args.first)
    while time.monotonic() < deadline:
        signal.alarm(HANG_S)
        outcomes[next(cases)] += 1
    signal.alarm(0)
    print(f"{outcomes.total():,} files: {dict(outcomes)}")
    if outcomes.keys() - {"read", "refused"}:
        sys.exit(f"findings are in {folder}")
    folder.rmdir()


if __name__ == "__main__":
    main()
