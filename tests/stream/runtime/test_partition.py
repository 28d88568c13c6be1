"""One partition's serving loop, on real Kafka."""

import asyncio

from boundfor.engine.pings.processor import PingProcessor
from boundfor.models.bundle import SHIPPED, load_predictor
from boundfor.stream.kafka.catalog import Catalog
from boundfor.stream.kafka.clients import ClientPool
from boundfor.stream.kafka.provisioning import ensure_topics
from boundfor.stream.kafka.topics import Topics
from boundfor.stream.kafka.transactions import Writer
from boundfor.stream.monitoring.metrics import Metrics
from boundfor.stream.runtime.isolation import Isolation
from boundfor.stream.runtime.partition import Partition
from boundfor.stream.settings import Settings
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


async def start(site, kafka, slots):
    kinds = ("pings", "predictions", "trips", "rejects", "status", "modes", "next_cells", "inbound")
    topics = Topics(app_id=site.name, partitions=1, **{kind: site.topic(kind) for kind in kinds})
    settings = Settings(
        client={"bootstrap_servers": [kafka]},
        topics=topics,
        start="earliest",
        commit_interval_s=0.1,
        session_timeout_s=10,
        stall_timeout_s=120,
        http_host="127.0.0.1",
        http_port=None,
    )
    await ensure_topics(settings.client, topics)
    isolation = Isolation(lambda: PingProcessor(load_predictor(SHIPPED), Wire(), Rules()))
    partition = Partition(isolation, 0, settings, Catalog(topics.route().names()), Metrics())
    owned = asyncio.Event()
    owned.set()
    running = asyncio.create_task(partition.run(owned, ClientPool(settings.client, site.name), slots))
    return partition, running


def test_nothing_more_is_read_behind_a_slow_commit(site, kafka, monkeypatch):
    commit, let_go, begun = Writer.commit, asyncio.Event(), asyncio.Event()

    async def slow_commit(*arguments):
        begun.set()
        await let_go.wait()
        await commit(*arguments)

    async def scenario():
        partition, running = await start(site, kafka, asyncio.Semaphore())
        await until(begun.is_set)
        buffer = partition.buffer
        await until(lambda: not partition.positions())
        let_go.set()
        await until(partition.positions)
        assert partition.buffer is buffer  # it paused, and did not start over
        await partition.drain()
        running.cancel()
        await asyncio.wait([running])

    monkeypatch.setattr(Writer, "commit", slow_commit)
    asyncio.run(scenario())


def test_a_state_that_is_spoilt_while_it_waits_for_a_slot_never_commits_and_the_slot_is_given_back(site, kafka):
    async def scenario():
        slots = asyncio.Semaphore(0)
        partition, running = await start(site, kafka, slots)
        await until(lambda: partition.buffer)
        partition.buffer.state.outbox["rejects"].append((b"cab", b"half done"))
        partition.start_over("a test")
        slots.release()
        await until(lambda: partition.buffer)
        await partition.drain()
        running.cancel()
        await asyncio.wait([running])
        assert not slots.locked()

    asyncio.run(scenario())
    assert site.values("status")
    assert site.values("rejects", "read_uncommitted") == []
