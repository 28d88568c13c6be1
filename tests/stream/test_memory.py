"""Memory among workers on real Kafka."""

import time

import orjson

from boundfor.models.memory.record import digest
from boundfor.stream.kafka.membership import terms_of
from boundfor.stream.kafka.topics import Topics
from boundfor.stream.runtime.homing import home_of
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire
from tests.deployment import wait_for
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import DAY_MS, T0, commutes
from tests.traffic import compare, run


def test_workers_share_what_they_learn_through_a_kill_and_all_forget_an_erased_vehicle(site):
    bus = next(f"bus{n}" for n in range(40) if home_of(f"bus{n}-0".encode(), 4) == home_of(b"van-0", 4))
    past, sent = keyed(commutes(1, name=bus, start_ms=T0 - DAY_MS) + commutes(10)), []

    def send(records):
        before = {message["id"] for message in site.messages("predictions")}
        site.produce(records)
        sent.extend(records)
        site.wait_for_pings(len(sent))
        return [value for value in site.values("predictions") if orjson.loads(value)["id"] not in before]

    def newcomers(day):
        """One for each home, on the van's road. None arrives, so they teach each other nothing."""
        names = {home_of(f"new-{day}-{n}-0".encode(), 4): f"new-{day}-{n}" for n in range(40)}.values()
        return keyed(ping for name in names for ping in commutes(1, name=name, start_ms=T0 + day * DAY_MS)[:20])

    workers = [site.start("--session-timeout-s", 6) for _ in range(2)]
    wait_for(lambda: all(worker.ready().partitions() == 2 for worker in workers), "two workers to share the work")
    send(past[:300])
    site.produce(past[300:])
    workers[home_of(b"van-0", 4) not in workers[0].homes()].process.kill()
    sent.extend(past[300:])
    site.wait_for_pings(len(sent))
    assert compare(site.values("predictions"), Rig().feed(past).values("predictions")) == {}

    site.start("--session-timeout-s", 6)
    wait_for(lambda: sorted(worker.partitions() for worker in site.workers) == [0, 2, 2], "two workers again")
    said = send(newcomers(20))
    assert compare(said, Rig().feed(past + newcomers(20)).values("predictions")[len(past) :]) == {}
    assert sum(b'"basis":"memory"' in value for value in said) > len(said) / 2

    done = run("erase", "van-0", f"{bus}-0", env=site.env)
    assert f"{site.name}-memory: about 70 minutes" in done.stderr
    wait_for(lambda: not site.compacted("memory"), "the van's trips to be deleted")
    time.sleep(2)
    later = newcomers(21) + keyed(commutes(1, start_ms=T0 + 22 * DAY_MS)[:20])
    assert compare(send(later), Rig().feed(later).values("predictions")) == {}
    assert not [key for key in site.compacted("trips-changelog") if b"van-0" in key]


def test_sharing_can_be_off_from_the_start_and_turning_it_off_empties_its_topic(site):
    def serve(days, *options):
        worker = site.start(*options).ready()
        site.produce(keyed(commutes(1, start_ms=T0 + (days - 1) * DAY_MS)))
        site.wait_for_pings(60 * days)
        assert worker.stop() == 0

    serve(1, "--no-shared-memory")
    assert site.topic("memory") not in site.admin.list_topics(timeout=10).topics
    serve(2)
    assert [key[:8] for key in site.compacted("memory")] == [digest("van-0").tobytes()] * 2
    serve(3, "--no-shared-memory")
    assert not site.compacted("memory")
    assert compare(site.values("predictions"), Rig().feed(keyed(commutes(3))).values("predictions")) == {}


def test_workers_of_one_app_must_all_have_sites_or_none():
    settings = Topics(), ["destination"], Wire(), Rules()
    assert terms_of(*settings, has_sites=True).options.keys() - terms_of(*settings).options == {"--sites"}


def test_workers_of_one_app_must_agree_on_what_they_remember():
    def options(**keeping):
        return terms_of(Topics(), ["destination"], Wire(), Rules(), Keeping(**keeping)).options

    assert options() == options(max_memory_mb=5)
    assert options(history_days=0, no_shared_memory=True).keys() - options() == {"--history-days", "--no-shared-memory"}
