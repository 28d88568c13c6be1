"""What holds for any day and any plans."""

import random
from collections import Counter
from itertools import count, pairwise

import msgspec
import orjson
import pytest

from boundfor.engine.dispatch.trips import Trips
from boundfor.engine.stored import vehicles_3
from boundfor.messages import Event, Stops
from boundfor.models.rounds import types
from boundfor.tracks.going_to import GivenStop
from tests.engine.dispatch.town import SPOTS, Day, Office, stop

OUTPUTS = ("events", "stops", "predictions", "trips", "rejects")


class RandomDay(Day):
    def __init__(self, rng, name):
        super().__init__(name, every_s=rng.choice([10, 15, 60]), noise_m=rng.choice([3, 12]), seed=rng.random())
        self.rng = rng
        self.marks = rng.choice(["stays", "trip_id", "meter"])
        self.ids = count()
        self.stops = []
        self.wait(600)
        for _ in range(14):
            rng.choice([self.tell, self.drive, self.drive, self.drive, self.rest])()

    def tell(self):
        rng = self.rng
        self.stops = self.stops[rng.randrange(3) :] if rng.random() < 0.5 else []
        for _ in range(rng.randrange(5)):
            where = rng.choice([*SPOTS, rng.choice([*SPOTS.values()]) + rng.choice([70, 900j])])
            more = {"id": f"order {next(self.ids)}", "pass": rng.random() < 0.25}
            if rng.random() < 0.4:
                more["due_ts"] = self.now_s + rng.randrange(3000)
            self.stops.append((where, stop(where, **more)))
        going_to = [given for _, given in self.stops]
        if len(going_to) > 1 and all(given["pass"] for given in going_to):  # a line, which may be run again
            going_to.append(stop("yard", id=f"order {next(self.ids)}", **{"pass": False}))
        if rng.random() < 0.3:
            self.fields["going_to"] = going_to
        else:
            self.fields.pop("going_to", None)
            self.say(going_to=going_to)

    def drive(self):
        rng = self.rng
        if self.marks == "meter":
            self.fields["meter"] = rng.random() < 0.8
        elif self.marks == "trip_id" and rng.random() < 0.6:
            self.fields["trip_id"] = rng.choice([None, *[f"trip {next(self.ids)}"] * 5])
        where = rng.choice([*SPOTS, *(where for where, _ in self.stops * 2)])
        self.go(SPOTS.get(where, where) + rng.choice([0, 0, 0, 170, 1200j]))
        self.wait(rng.choice([0, 60, 120, 420]))

    def rest(self):
        rng = self.rng
        if self.marks == "meter":
            self.fields["meter"] = False
        self.ping(end=rng.random() < 0.3)
        self.sleep(rng.choice([0, 200, 900, 9000]), moving=rng.choice([0, 0, 400, 2000]))
        self.wait(rng.choice([0, 600, 1200]))


def random_records(rng):
    """Two vehicles' records in time order, but for a few that come late or twice."""
    records = [record for name in "ab" for record in RandomDay(rng, name).records]
    records.sort(key=lambda record: orjson.loads(record[1])["ts"])
    for index in rng.sample(range(len(records)), len(records) // 100):
        records.insert(index + rng.randrange(6), records.pop(index) if rng.random() < 0.7 else records[index])
    return records


def check_events(events):
    closings = Counter((e.vehicle_id, e.stop) for e in events if e.stop and e.type in ("arrived", "skipped"))
    assert max(closings.values(), default=1) == 1
    closed = set()
    for event in events:
        assert event.type not in ("approaching", "late") or (event.vehicle_id, event.stop) not in closed
        if event.stop and event.type in ("arrived", "skipped"):
            closed.add((event.vehicle_id, event.stop))
    for name in "ab":
        moves = [e for e in events if e.vehicle_id == name and e.type in ("departed", "arrived", "lost")]
        assert not any(earlier.type == later.type == "departed" for earlier, later in pairwise(moves))
        own = [e for e in moves if not e.stop]
        assert [e.ts for e in own] == sorted(e.ts for e in own)
        assert all(
            earlier.type == "departed" or earlier.stop or later.stop or later.type == "departed"
            for earlier, later in pairwise(moves)
        )


def check_day(seed, monkeypatch):
    rng = random.Random(seed)
    records = random_records(rng)
    whole = Office().feed(records).close()
    events = [msgspec.json.decode(value, type=Event) for value in whole.values("events")]
    stops = [msgspec.json.decode(value, type=Stops) for value in whole.values("stops")]
    assert len({message.id for message in events + stops}) == len(events + stops) > 4
    check_events(events)

    broken = Office()
    monkeypatch.setattr(Trips, "is_routine", lambda *_: False)  # so the shortcut is checked too
    while records:
        size = rng.randint(1, 60)
        broken.feed(records[:size]).checkpoint(rng.choice([0, 0, 600]))
        if rng.random() < 0.5:
            broken.restart()
        records = records[size:]
    broken.close()
    for kind in OUTPUTS:
        assert sorted(broken.values(kind)) == sorted(whole.values(kind))


@pytest.mark.parametrize("seed", range(12))
def test_ids_are_unique_each_stop_closes_once_and_neither_batches_nor_restarts_matter(seed, monkeypatch):
    check_day(seed, monkeypatch)


def test_tuples_are_stored_under_their_own_names():
    live = (GivenStop, types.Stop, types.Visit, types.Schedule)
    stored = (vehicles_3.GivenStop, vehicles_3.TimedStop, vehicles_3.Visit, vehicles_3.Schedule)
    assert [kind._fields for kind in live] == [kind._fields for kind in stored]
