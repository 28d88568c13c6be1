"""Made-up riders on a line of stations, and a processor driven by hand."""

import random
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import orjson

import boundfor
from boundfor.engine.changelog import Changelog
from boundfor.engine.encoding.encoder import Encoder
from boundfor.engine.state import Record
from boundfor.engine.stored.head import HEAD
from boundfor.engine.taps.processor import TapProcessor
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.transit.tap import Tap, encode_tap

SCHEMAS = Path(__file__).parents[2] / "docs/schemas"
STATIONS = [f"s{number}" for number in range(12)]
MONDAY, HOUR, DAY = 1_451_865_600, 3600, 86_400
NOW_MS = 1_700_000_000_000


def journeys(riders=30, days=range(20), seed=0):
    """(rider, origin, entry time, destination, exit time): to work and home again, and now and then elsewhere."""
    rows = []
    for number in range(riders):
        home, work = random.Random(f"{seed} {number}").sample(STATIONS, 2)
        for day in days:
            rng = random.Random(f"{seed} {number} {day}")
            for origin, destination, hour in ((home, work, 8), (work, home, 17)):
                ts = MONDAY + day * DAY + hour * HOUR + rng.randrange(HOUR)
                destination = destination if rng.random() < 0.9 else rng.choice(STATIONS)
                rows.append((f"card-{seed}-{number}", origin, ts, destination, ts + rng.randrange(300, 1800)))
    return rows


def taps_of(rows):
    taps = [
        Tap(rider, ts * 1000, station, entering)
        for rider, origin, entered, destination, left in rows
        for station, ts, entering in ((origin, entered, True), (destination, left, False))
    ]
    return sorted(taps, key=lambda tap: (tap.ts_ms, tap.entering))


def keyed(taps):
    return [(tap.rider_id.encode(), encode_tap(tap)) for tap in taps]


def dirty_feed(riders, seed, junk=b"[]"):
    """Keys and values, with repeats, double taps, wrong clocks, taps lost or out of order, and junk values."""
    rng, records = random.Random(seed), []
    for tap in taps_of(journeys(riders, range(15), seed)):
        odd = [
            keyed([tap, tap]),
            keyed([tap, tap._replace(ts_ms=tap.ts_ms + 2000)]),
            keyed([tap._replace(station="nowhere")]),
            keyed([tap._replace(ts_ms=rng.randrange(4 * 10**12))]),
            [(tap.rider_id.encode(), junk)],
            [],
        ]
        at = max(0, len(records) - rng.choice([0, 0, 0, 9]))
        records[at:at] = rng.choice(odd) if rng.random() < 0.25 else keyed([tap])
    return records


def write_journeys(path, rows):
    lines = ["rider_id,entry_station,entry_time,exit_station,exit_time", *(",".join(map(str, row)) for row in rows)]
    path.write_text("\n".join(lines))
    return path


def train(folder, rows=None, **recipe):
    """Leaves train.csv and line.csv beside the bundle. The last station is missing from the network."""
    links = folder / "line.csv"
    links.write_text("\n".join(["from,to", *map(",".join, pairwise(STATIONS[:-1]))]))
    boundfor.train(
        "exit-station",
        write_journeys(folder / "train.csv", rows or journeys()),
        out=folder / "model",
        stations=links,
        timezone="Europe/Lisbon",
        **{"epochs": 1} | recipe,
    )
    return folder / "model"


class Rig:
    """A worker's partition without Kafka: a dict stands for the compacted changelog."""

    def __init__(self, predictor, changelog=None, **keeping):
        self.predictor, self.keeping = predictor, Keeping(**keeping)
        self.changelog, self.sent = dict(changelog or {}), defaultdict(list)
        self.restart()

    def restart(self):
        self.processor = TapProcessor(self.predictor, self.keeping)
        self.state = self.processor.new_state()
        self.state.outbox = self.sent
        self.log = Changelog(self.state, self.processor.store_of(self.state))
        for key in self.log.read_head(self.changelog[HEAD]) if self.changelog else ():
            for start in range(0, len(self.changelog[key]), 77):  # an entry may be cut anywhere
                self.log.read_block(self.changelog[key][start : start + 77])
        self.log.finish_reading()
        return self

    def feed(self, items, record_ms=NOW_MS):
        """Taps, or keys with values."""
        pairs = [keyed([item])[0] if isinstance(item, Tap) else item for item in items]
        records = [Record("in", 0, 0, record_ms, *pair) for pair in pairs]
        Encoder().post(self.processor.process([(self.state, records)], record_ms), [self.state])
        return self

    def checkpoint(self, elapsed_s=0.1):
        merged = self.changelog | dict(self.log.checkpoint(elapsed_s))
        self.changelog = {key: value for key, value in merged.items() if value is not None}
        return self

    def values(self, kind="exit_stations"):
        return [value for _, value in self.sent[kind]]

    def messages(self, kind="exit_stations"):
        return [orjson.loads(value) for value in self.values(kind)]


def differences(got, wanted):
    """The ids of predictions that are lost, doubled, unexpected, or off by more than 0.001. Ties may swap."""
    got, wanted = (sorted(map(orjson.loads, values), key=lambda m: m["id"]) for values in (got, wanted))
    assert wanted
    if [m["id"] for m in got] != [m["id"] for m in wanted]:
        return sorted({m["id"] for m in got} ^ {m["id"] for m in wanted}) or ["doubled"]
    return [ours["id"] for ours, theirs in zip(got, wanted, strict=True) if not _equal(ours, theirs)]


def _equal(a, b):
    chances = {other["station"]: other["probability"] for other in b["candidates"]}
    return all(a[name] == b[name] for name in a.keys() - {"candidates", "run"}) and all(
        abs(ours["probability"] - chances.get(ours["station"], min(chances.values()))) <= 0.001
        for ours in a["candidates"]
    )
