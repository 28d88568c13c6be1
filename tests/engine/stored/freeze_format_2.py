"""Makes the *-format-2.json.gz fixtures, from simulated trips, with the code of commit 648e52c.

It runs only under that commit, whose modules and test rigs it imports: do not rename those here.
Install that commit, and from its checkout run:

    PYTHONPATH=. python PATH/TO/freeze_format_2.py

Each fixture has what that release stored, the records that came next, and what it answered to them. Bytes are Latin-1.
"""

import base64
import gzip
import tempfile
import zlib
from collections import defaultdict
from copy import copy
from pathlib import Path

import orjson

from boundfor.models.bundle import load_model, open_bundle
from boundfor.models.sites.finder import SiteFinder
from boundfor.stream.processors.pings.processor import PingProcessor
from boundfor.stream.runtime import input_buffer
from boundfor.stream.runtime.changelog import HEAD, Changelog
from boundfor.stream.runtime.homing import home_of
from boundfor.stream.runtime.state import Cursor, Record
from boundfor.tracks.going_to import GoingTo
from boundfor.tracks.ping import Ping, encode_ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.site_file import SiteFile
from boundfor.tracks.sites import Site, Sites
from boundfor.tracks.wire import Wire
from tests.feeds import DAY_MS, PARIS, T0, commutes, drive, ended, park
from tests.stream.processors.pings.format_1_feeds import feeds, halves, shifted
from tests.stream.processors.pings.rig import Rig, predictor
from tests.transit import commuters

HERE = Path(__file__).parent
HOUR_MS = 3_600_000
RECORD_MS = 1_700_000_000_000
HOMES = 3
ROAD = drive(60, at=(45.0, 5.0))
SITES = {"depot": ROAD[0], "bakery": ROAD[40], "market": ROAD[-1]}


def save(name, **parts):
    text = orjson.dumps(parts, default=lambda data: data.decode("latin-1"))
    (HERE / f"{name}-format-2.json.gz").write_bytes(gzip.compress(text, mtime=0))


def keyed(name, pings):
    return [(name.encode(), encode_ping(ping._replace(vehicle_id=name), "meter")) for ping in pings]


def told(pings, going_to):
    return [pings[0]._replace(going_to=going_to), *pings[1:]]


def order(going_to, trip_id=None):
    return Ping("", T0 - HOUR_MS, float("nan"), float("nan"), trip_id, going_to=going_to)


def tracked_stories():
    """By vehicle, the pings before the checkpoint and after it."""
    road = drive(30)
    bare = drive(30, trip=None)
    metered = [ping._replace(engaged=n != 14) for n, ping in enumerate(bare)]
    in_run = [ping._replace(run="second") for ping in road]
    coarse = [ping._replace(accuracy=60.0) for ping in road]
    long = drive(140)
    gap = drive(80, trip=None)
    following = drive(30, trip="next", start_ms=road[15].ts_ms, at=(road[15].lat, road[15].lon))
    yield from feeds()
    yield "run", in_run[:15], ended(in_run[15:])
    yield "coarse", coarse[:15], coarse[15:]
    yield "jumped", [*road[:14], *shifted(road[14:20], north=0.05)], shifted(road[20:], north=0.05)
    yield "just off", metered[:15], [ping._replace(engaged=False) for ping in bare[15:]]
    yield "flickered", metered[:17], metered[17:]
    yield "end came first", ended([*road[:20], road[-1]]), road[20:-1]
    yield "backlog", [*long[:10], long[-1], *long[10:15]], long[15:-1]
    yield "gap to fill", [*gap[:15], *shifted(gap[15:20], 900_000)], shifted(gap[20:30], 900_000)
    yield "two ids", [*road[:15], *following[:2]], following[2:]


def told_stories():
    stand = park(ROAD[40], 8, start_ms=ROAD[41].ts_ms, noise_m=2)
    with_stop = told([*ROAD[:41], *stand, *shifted(ROAD[41:], 120_000)], GoingTo("bakery"))
    to_market = told(ROAD, GoingTo("market"))
    to_point = told(ROAD, GoingTo(None, ROAD[-1].lat + 0.0001, ROAD[-1].lon + 0.01))
    overdue = told(ROAD, GoingTo("market", due_ms=T0 + 60_000))
    back = [ping._replace(ts_ms=ROAD[20 + n].ts_ms, lat=ping.lat + 1e-5) for n, ping in enumerate(ROAD[20::-1])]
    round_trip = told([*ROAD[:20], *back], GoingTo("depot"))
    yield "given", round_trip[:1], ended(round_trip[1:])
    yield "away", to_market[:10], ended(to_market[10:])
    yield "to a point", to_point[:10], ended(to_point[10:])
    yield "announced", to_market[:57], ended(to_market[57:])
    yield "overdue", overdue[:20], ended(overdue[20:])
    yield "reached", with_stop[:48], ended(with_stop[48:49])
    yield "driven on", with_stop[:58], ended(with_stop[58:])
    yield "redirected", [*with_stop[:38], *told(ROAD[38:40], GoingTo("market"))], ended(ROAD[40:])
    yield "waiting", [order(GoingTo("market"))], ended(ROAD)
    yield "waiting for t", [order(GoingTo("bakery"), "other"), order(GoingTo("market"), "t")], ended(ROAD)


def commuting_stories():
    """Two vans have commuted for four days, and a newcomer takes the first one's road."""
    history = commutes(4, vehicles=2, start_ms=T0 - 4 * DAY_MS)
    today = [ping for ping in commutes(1, vehicles=2) if ping.ts_ms < T0 + HOUR_MS]
    for name in ("van-0", "van-1"):
        yield name, *([ping for ping in pings if ping.vehicle_id == name] for pings in (history, today))
    yield "newcomer", [], ended(drive(30, at=PARIS))


def freeze_trips():
    sites = Sites([Site(name, ping.lat, ping.lon) for name, ping in SITES.items()])
    rig = Rig(sites=SiteFile(Path("unused"), lambda _: SiteFinder(sites)))
    following = []
    for name, before, after in (*commuting_stories(), *tracked_stories(), *told_stories()):
        for start in range(0, len(before), 12):  # so that the changelog has changes as well as whole trips
            rig.feed(keyed(name, before[start : start + 12])).checkpoint()
        following += keyed(name, after)
    stored = {"changelog": list(rig.changelog.items()), "memory": list(rig.shared.items())}
    earlier_events = rig.messages("events")
    rig.sent.clear()
    rig.restart()
    rig.feed(following).processor.close(rig.state)
    fields = ("id", "vehicle_id", "trip_id", "ts", "basis", "destination")
    save(
        "trips",
        **stored,
        sites={name: [ping.lat, ping.lon] for name, ping in SITES.items()},
        earlier_events=earlier_events,
        following=following,
        predictions=[{name: message[name] for name in fields} for message in rig.messages("predictions")],
        trips=rig.messages("trips"),
        events=rig.messages("events"),
    )


def freeze_riders():
    """Ann has a tap-in that awaits its tap-out, and Cy has been erased."""
    with tempfile.TemporaryDirectory() as folder:
        rig = commuters.Rig(load_model(open_bundle(commuters.train(Path(folder), arch="markov"))))

    def taps(rider, days):
        starts = (commuters.MONDAY + day * commuters.DAY for day in days)
        return commuters.keyed(commuters.taps_of((rider, "s1", start, "s7", start + 900) for start in starts))

    for records in (taps("ann", range(6))[:-1], taps("bob", range(3)), taps("cy", range(2)), [(b"cy", None)]):
        rig.feed(records).checkpoint()
    following = [*taps("ann", [5, 6])[1:], *taps("bob", [6]), *taps("cy", [6])]
    rig.sent.clear()
    rig.restart().feed(following)
    changelog = list(rig.changelog.items())
    save("riders", changelog=changelog, following=following, predictions=rig.messages(), counts=rig.state.counts)


class App:
    """An app's topics, as lists of (record time, key, value) by topic and partition."""

    def __init__(self, name):
        self.name = name
        self.logs = defaultdict(list)
        self.sent = defaultdict(list)
        self.now_ms = RECORD_MS
        input_buffer._now_ms = lambda: self.now_ms

    def add(self, kind, number, records):
        self.logs[f"{self.name}-{kind}", number] += [(RECORD_MS, *record) for record in records]

    def run(self, homes, rounds):
        for number in range(rounds):
            self.now_ms += 100
            for home in homes:
                home.poll()
                home.commit(heartbeat=number % 10 == 0)

    def save(self, following):
        """Freezes the topics as they are, and lets new workers finish the trips."""
        for number in range(HOMES):
            self.add("pings", number, [record for record in following if home_of(record[0], HOMES) == number])
        topics = [[topic, number, list(records)] for (topic, number), records in self.logs.items()]
        self.sent.clear()
        homes = [Home(self, number) for number in range(HOMES)]
        self.run(homes, 30)
        ids = [message["id"] for message in self.sent["predictions"]]
        ended_trips = list(self.sent["trips"])
        for home in homes:
            home.processor.close(home.state)
            home.commit()
        open_trips = self.sent["trips"][len(ended_trips) :]
        save(self.name, homes=HOMES, topics=topics, prediction_ids=ids, trips=ended_trips, open_trips=open_trips)


class Home:
    """Recovers, polls and commits as `Partition` does."""

    def __init__(self, app, number):
        self.app = app
        self.processor = PingProcessor(copy(predictor()), Wire(trip_when="meter"), Rules())
        self.state = state = self.processor.new_state()
        state.number = number
        state.homes = HOMES
        self.changelog = Changelog(state, self.processor.store_of(state))
        stored = {key: value for _, key, value in app.logs[f"{app.name}-trips-changelog", number]}
        for key in self.changelog.read_head(stored[HEAD]) if stored else ():
            self.changelog.read_block(stored[key])
        self.changelog.finish_reading()
        state.cursors = state.cursors or [Cursor(f"{app.name}-{kind}", number, 0) for kind in ("pings", "rekeyed")]
        source, passed_on = state.cursors
        self.buffer = input_buffer.InputBuffer(
            state, [source], passed_on, self.processor.decode, self.processor.timeout_ms
        )
        if self.changelog.stored_format == 1:
            for home, entries in self.processor.move_out(state, lambda name: home_of(name.encode(), HOMES)).items():
                self.buffer.forwarder.add_state(home, entries)
        list(self.processor.prepare(state))

    def poll(self):
        poll = {}
        for place, start in self.buffer.positions().items():
            log = self.app.logs[place]
            records = [Record(*place, offset, *log[offset]) for offset in range(start, len(log))]
            poll[place] = input_buffer.Fetched(start, len(log), records, len(log), self.app.now_ms)
        self.processor.process([(self.state, self.buffer.take(poll, 4000))], self.app.now_ms)

    def commit(self, heartbeat=False):
        for home, envelopes in self.buffer.checkpoint(heartbeat).items():
            self.app.add("rekeyed", home, envelopes)
        self.app.add("trips-changelog", self.state.number, self.changelog.checkpoint(0.1))
        outbox = self.state.take_outbox()
        for kind in ("predictions", "trips"):
            self.app.sent[kind] += [orjson.loads(value) for _, value in outbox[kind]]


def freeze_passed_on():
    """Keyless pings land on every partition. Of those passed on, some are answered, some wait and some are unread."""
    app = App("passed-on")
    trips = [keyed(f"v{n}", ended(drive(24, seed=n))) for n in range(6)]

    def send(steps):
        for step in steps:
            app.add("pings", step % HOMES, [(None, trip[step][1]) for trip in trips])

    homes = [Home(app, number) for number in range(HOMES)]
    send(range(9))
    app.run(homes, 30)
    send(range(9, 18))
    app.run(homes[:2], 3)
    app.run(homes[2:], 1)
    app.save([record for trip in trips for record in trip[18:]])


def freeze_half_migrated():
    """An app of format 1 whose first workers of format 2 were stopped at once.

    Home 0 has handed over its trips. Home 1 has read its share, which still waits. Home 2 is in format 1, and holds a
    trip that is not its own. Some pings had been passed on one by one.
    """
    app = App("half-migrated")
    fleet = orjson.loads((HERE / "fleet-format-1.json").read_bytes())["changelog"]
    cab = orjson.loads((HERE / "trip-format-1.json").read_bytes())
    changelogs = {
        0: {key.encode(): zlib.decompress(base64.b64decode(value)) for key, value in fleet.items()},
        2: {key.encode(): bytes.fromhex(value) for key, value in cab.items()},
    }
    assert home_of(b"cab", HOMES) != 2
    for number, changelog in changelogs.items():
        offsets = {f"{app.name}-{kind}": 0 for kind in ("pings", "rekeyed")}
        changelog[HEAD] = orjson.dumps(orjson.loads(changelog.pop(HEAD)) | {"offsets": offsets})
        app.add("trips-changelog", number, changelog.items())
    following = [*halves()[1], *keyed("cab", ended(drive(12))[7:])]
    for name in (b"open", b"hired", b"left", b"cab"):
        first = next(record for record in following if record[0] == name)
        following.remove(first)
        app.add("rekeyed", home_of(name, HOMES), [first])
    app.run([Home(app, 0), Home(app, 1)], 1)
    app.save(following)


if __name__ == "__main__":
    freeze_trips()
    freeze_riders()
    freeze_passed_on()
    freeze_half_migrated()
