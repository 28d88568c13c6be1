"""What earlier releases left in an app's topics is migrated before a worker serves, on real Kafka."""

import asyncio
from contextlib import closing, suppress
from dataclasses import replace

import orjson
import pytest
from confluent_kafka import Consumer

from boundfor.engine.names import trip_digest
from boundfor.engine.stored.head import HEAD
from boundfor.engine.stored.snapshot import Memory
from boundfor.messages.errors import BoundforError
from boundfor.stream.kafka import membership
from boundfor.stream.kafka.topics import Topics
from boundfor.stream.kafka.transactions import Writer
from boundfor.stream.settings import Settings
from boundfor.stream.upgrade import upgrade
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire
from tests.deployment import wait_for
from tests.engine.stored.fixtures import TRIP_MIGRATIONS, applied, as_bytes, load, opened, picked, records_of

TRIP_FIELDS = ("id", "meta", "track")


class KilledError(Exception):
    pass


def create_topics(site, homes):
    for kind in ("pings", "rekeyed"):
        site.create(kind, homes, config={"retention.ms": "-1"})
    for kind in ("trips-changelog", "memory"):
        site.create(kind, homes, config={"cleanup.policy": "compact"})


def restore(site, name):
    """Fills the site's topics as a fixture has them, offset for offset, and returns the fixture."""
    release = load(name)
    create_topics(site, release["homes"])
    producer = site.producer()
    for topic, number, records in release["topics"]:
        for record_ms, key, value in records:
            renamed = value.replace(name, site.name) if key == "head" else value
            producer.produce(
                topic.replace(name, site.name), as_bytes(renamed), as_bytes(key), number, timestamp=record_ms
            )
    assert producer.flush(60) == 0
    return release


def run_upgrade(site, migrations=TRIP_MIGRATIONS):
    settings = Settings(
        client={"bootstrap_servers": [site.client["bootstrap.servers"]]},
        topics=Topics(app_id=site.name, pings=site.topic("pings")),
        start="earliest",
        commit_interval_s=0.1,
        session_timeout_s=6,
        stall_timeout_s=120,
        http_host="127.0.0.1",
        http_port=None,
    )
    asyncio.run(upgrade(settings, {"pings": migrations}, lambda: None))


def all_written(site):
    return [
        sorted(site.records(kind, "read_uncommitted"), key=str) for kind in ("trips-changelog", "rekeyed", "memory")
    ]


def open_trips(site, homes):
    """Ends the trips that the changelog holds, and returns them."""
    records = site.consume("trips-changelog")
    trips = []
    for number in range(homes):
        changelog = applied({}, [(each.key(), each.value()) for each in records if each.partition() == number])
        changelog[HEAD] = orjson.dumps(orjson.loads(changelog[HEAD]) | {"homes": 1})
        trips += opened(changelog).close().messages("trips")
    return trips


def check_that_it_carries_on(site, release, workers=1):
    started = [site.start("--trip-when", "meter") for _ in range(workers)]
    for worker in started:
        worker.ready()
    # These two are answered, and cleaned, by later rules: see tests/engine/stored/test_format_1.py.
    trips = release["trips"] + release["open_trips"]
    changed = {
        trip_digest(trip["vehicle_id"], trip["trip_id"]) for trip in trips if trip["vehicle_id"] in ("leap", "parked")
    }
    owed = {name for name in release["prediction_ids"] if name.partition("-")[0] not in changed}
    wait_for(lambda: owed <= {message["id"] for message in site.messages("predictions")}, "the answers")
    wait_for(lambda: site.status("lag") == 0, "the last pings")
    assert [worker.stop() for worker in started] == [0] * workers
    answered = [message["id"] for message in site.messages("predictions")]
    assert len(answered) == len(set(answered)) and set(answered) <= set(release["prediction_ids"])
    ours = site.messages("trips") + open_trips(site, release["homes"])
    assert picked(ours, "id", "start_ts", "end_ts") == picked(trips, "id", "start_ts", "end_ts")
    ours, trips = ([trip for trip in some if trip["vehicle_id"] != "leap"] for some in (ours, trips))
    assert picked(ours, *TRIP_FIELDS) == picked(trips, *TRIP_FIELDS)
    return [worker.log.read_text() for worker in started]


def test_records_that_were_passed_on_are_each_answered_once(site):
    check_that_it_carries_on(site, restore(site, "passed-on"))


def test_of_two_workers_that_start_at_once_one_finishes_a_half_migrated_app(site):
    logs = check_that_it_carries_on(site, restore(site, "half-migrated"), workers=2)
    assert sorted("has been migrated" in log for log in logs) == [False, True]


def test_an_upgrade_that_dies_in_every_step_still_gets_there_and_then_writes_nothing(site, monkeypatch):
    release = restore(site, "half-migrated")
    commit = Writer.commit
    attempts = []

    async def die_in_every_other(writer, *arguments):
        attempts.append(writer)
        if len(attempts) % 2:
            await asyncio.gather(*writer.in_flight())
            raise KilledError
        await commit(writer, *arguments)

    monkeypatch.setattr(Writer, "commit", die_in_every_other)
    steps = 4  # home 2 hands its trip over, and each of the three homes is rewritten
    for _ in range(steps + 1):
        with suppress(KilledError):
            run_upgrade(site)
    assert len(attempts) == 2 * steps
    written = all_written(site)
    run_upgrade(site)
    assert all_written(site) == written
    check_that_it_carries_on(site, release)


def test_nothing_is_touched_while_workers_of_an_earlier_release_run(site):
    restore(site, "half-migrated")
    written = all_written(site)
    with closing(Consumer(site.client | {"group.id": site.name, "partition.assignment.strategy": "range"})) as earlier:
        earlier.subscribe([site.topic("pings")])
        wait_for(lambda: earlier.poll(0.1) or earlier.assignment(), "an assignment")
        worker = site.start("--session-timeout-s", 6)
        with pytest.raises(BoundforError, match="stop all its workers first"):
            run_upgrade(site)
        assert worker.process.wait(60) == 1
    assert "stop all of them first" in worker.log.read_text()
    assert all_written(site) == written


def test_later_formats_need_only_their_steps_and_shut_out_this_release(site):
    release = load("trips")
    create_topics(site, homes=1)
    site.produce(records_of(release["changelog"]), "trips-changelog")
    site.produce(records_of(release["memory"]), "memory")
    now = TRIP_MIGRATIONS.formats
    later = replace(
        TRIP_MIGRATIONS,
        formats=now._replace(entries=now.entries + 1, memory=now.memory + 1),
        entry_steps={**TRIP_MIGRATIONS.entry_steps, now.entries: lambda entries: b"later entries"},
        memory_steps={**TRIP_MIGRATIONS.memory_steps, now.memory: lambda _: Memory({b"item-a": b"1"}, {b"b": b"2"})},
    )
    run_upgrade(site, later)
    changelog = site.compacted("trips-changelog")
    head = orjson.loads(changelog.pop(HEAD))
    assert (head["entries"], head["memory"]) == (now.entries + 1, now.memory + 1)
    assert changelog == {b"item-a": b"1", b"block-%d" % head["blocks"][0]: b"later entries"}
    assert site.compacted("memory") == {b"b": b"2"}
    with pytest.raises(BoundforError, match="from a later boundfor"):
        run_upgrade(site)


def test_workers_with_other_formats_have_other_terms(monkeypatch):
    def terms():
        return membership.terms_of(Topics(), ["destination"], Wire(), Rules())

    ours = terms()
    monkeypatch.setitem(membership._FORMATS, "pings", TRIP_MIGRATIONS.formats._replace(memory=99))
    assert terms().strategy() != ours.strategy()
    assert "another release" in membership._clash("app", ours, {"app": terms().strategy()})
