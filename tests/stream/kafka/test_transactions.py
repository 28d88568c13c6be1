"""Two producers taking turns must look like one, on real Kafka."""

import asyncio

import pytest
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from boundfor.stream.kafka.clients import ClientPool
from boundfor.stream.kafka.topics import Route
from boundfor.stream.kafka.transactions import fencing_writers
from tests.deployment import wait_for

TOO_LARGE = [(b"block", bytes(2_000_000))]


@pytest.fixture
def writers(site, kafka):
    for kind in ("pings", "predictions", "changelog"):
        site.create(kind, 1)
    route = Route("pings", site.topic("pings"), "", site.topic("changelog"), {}, site.name)
    clients = ClientPool({"bootstrap_servers": [kafka]}, site.name)
    return lambda: fencing_writers(clients, route, 0, lambda: None)


async def transact(site, writers, number, committed, checkpoint=None, delivered=False):
    await writers.send({TopicPartition(site.topic("predictions"), 0): [(b"cab", b"%d" % number)]})
    if delivered:
        await asyncio.gather(*writers.writer.in_flight())
    state = checkpoint or [(b"head", b"%d" % number)]
    await writers.hand_over(state, {(site.topic("pings"), 0): number}, lambda: committed.append(number))


def numbers(site, kind, last):
    wait_for(lambda: b"%d" % last in site.values(kind), f"the last of the {kind}")
    return list(map(int, site.values(kind)))


def test_outputs_and_checkpoints_keep_their_order(site, writers):
    async def scenario():
        async with writers() as turns:
            for number in range(20):
                await transact(site, turns, number, committed)
            await turns.settle()

    committed = []
    asyncio.run(scenario())
    assert committed == numbers(site, "predictions", 19) == numbers(site, "changelog", 19) == list(range(20))


@pytest.mark.parametrize("failing", [1, 2])
def test_nothing_commits_after_a_transaction_that_failed(site, writers, failing):
    async def fail(turns):
        for number in range(5):
            await transact(site, turns, number, committed, TOO_LARGE if number == failing else None, delivered=True)

    async def scenario():
        async with writers() as turns:
            with pytest.raises(KafkaError):
                await fail(turns)
        async with writers() as turns:
            await transact(site, turns, 99, committed)
            await turns.settle()

    committed = []
    asyncio.run(scenario())
    assert committed == numbers(site, "predictions", 99) == numbers(site, "changelog", 99) == [*range(failing), 99]
    assert b"%d" % (failing + 1) in site.values("predictions", "read_uncommitted")


@pytest.mark.parametrize("before", [1, 2])
def test_a_successor_fences_off_both_sides(site, writers, before):
    async def scenario():
        async with writers() as old:
            for number in range(before):
                await transact(site, old, number, committed)
            await old.settle()
            await old.send({TopicPartition(site.topic("predictions"), 0): [(b"cab", b"50")]})
            async with writers() as new:
                await old.hand_over([(b"head", b"50")], {(site.topic("pings"), 0): 50}, lambda: committed.append(50))
                with pytest.raises((KafkaError, AssertionError)):
                    await old.settle()
                await transact(site, new, 99, committed)
                await new.settle()

    committed = []
    asyncio.run(scenario())
    assert committed == numbers(site, "predictions", 99) == [*range(before), 99]
