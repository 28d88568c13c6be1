"""The Faust app: it joins the group, follows its assignment, and runs one agent over whole polls."""

import asyncio
import gc
import logging
import signal
import sys
import time
from collections.abc import AsyncIterable, Collection, Sequence
from contextlib import suppress
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import OffsetOutOfRangeError
from faust.types import TP

from boundfor.stream.kafka.aiokafka_hooks import tune_aiokafka
from boundfor.stream.kafka.faust_hooks import App, Poll
from boundfor.stream.monitoring.health import serve_health, start_watchdog
from boundfor.stream.monitoring.metrics import Metrics
from boundfor.stream.processors.base import Processor
from boundfor.stream.runtime.partition import Partition
from boundfor.stream.settings import Settings
from boundfor.tracks.errors import BoundforError

log = logging.getLogger(__name__)

_LEAVE_TIMEOUT_S = 5

_Place = tuple[Processor[Any], int]  # and partition number


class Worker:
    def __init__(
        self, settings: Settings, processors: Sequence[Processor[Any]], partition_counts: dict[str, int]
    ) -> None:
        self._settings, self._counts = settings, partition_counts
        self._routes = {processor: settings.topics.route(processor.name) for processor in processors}
        self._processors = {
            topic: processor for processor, route in self._routes.items() for topic in (route.input, route.rekeyed)
        }
        self.metrics = Metrics()
        self.ready_for_poll = asyncio.Event()
        self.ready_for_poll.set()
        self._partitions: dict[_Place, Partition] = {}
        self._tasks: dict[_Place, asyncio.Task[None]] = {}
        self._owned = asyncio.Event()  # the assignment holds: no rebalance is under way
        self._over = asyncio.Event()
        self._failure: BaseException | None = None
        self._member_at = time.monotonic()

    async def run(self) -> None:
        """Until `stop` is called. On anything unexpected it raises, and commits nothing more."""
        app = App(self._settings.topics.app_id, self._settings.client, self._settings.session_timeout_s, self)
        inputs = app.topic(*self._processors, value_serializer="raw", acks=False)
        app.agent(inputs, name="predict")(self._agent)
        app.on_partitions_revoked.connect(self._on_revoked)  # type: ignore[arg-type]
        app.on_partitions_assigned.connect(self._on_assigned)  # type: ignore[arg-type]
        starting = asyncio.create_task(app.start())
        try:
            while not self._over.is_set():
                await asyncio.sleep(0.1)
                if self._owned.is_set():
                    self._member_at = time.monotonic()
                if failure := app.failure() or (starting.done() and starting.exception()):
                    self._fail(failure)
            if self._failure:
                raise self._failure
            await self._drain()
        finally:
            await self._give_up(list(self._partitions))
            starting.cancel()
            await asyncio.wait([asyncio.create_task(app.stop())], timeout=_LEAVE_TIMEOUT_S)

    def stop(self) -> None:
        self._over.set()

    def positions(self) -> dict[TopicPartition, int]:
        return {
            TopicPartition(topic, number): offset
            for (_, number), partition in self._partitions.items()
            for topic, offset in partition.positions().items()
        }

    def is_ready(self) -> bool:
        return self._owned.is_set() and all(partition.buffer for partition in list(self._partitions.values()))

    def stalled_s(self) -> float:
        """How long since it was last in the group, and every partition had both read and committed."""
        return time.monotonic() - min([self._member_at, *(p.progress_at for p in list(self._partitions.values()))])

    async def _agent(self, polls: AsyncIterable[Poll]) -> None:
        async for poll in polls:
            try:
                if not self._over.is_set():
                    self._process(poll)
            except Exception as error:  # Faust would log it and carry on with the next poll
                self._fail(error)
            self.ready_for_poll.set()

    def _process(self, poll: Poll) -> None:
        work: dict[Processor[Any], list[Any]] = {processor: [] for processor in self._routes}
        for (topic, number), fetched in poll.fetched.items():
            if (partition := self._partitions.get((self._processors[topic], number))) and partition.buffer:
                work[partition.processor].append((partition.buffer.state, partition.buffer.take(topic, fetched)))
        for topic, number in poll.out_of_range:
            if (partition := self._partitions.get((self._processors[topic], number))) and partition.buffer:
                partition.buffer.failure = OffsetOutOfRangeError(topic)  # recovery finds out what is left, and says so
        for processor, states in work.items():
            processor.process(states, time.time_ns() // 1_000_000)
        for partition in self._partitions.values():
            partition.wake()

    def _fail(self, error: BaseException) -> None:
        """A poll may be half applied, so the writers are stopped before any of them can take a checkpoint."""
        for task in self._tasks.values():
            task.cancel()
        self._failure = self._failure or error
        self._over.set()

    async def _on_revoked(self, _app: object, _revoked: Collection[TP], **_: object) -> None:
        """State is kept, as most partitions come straight back. If another worker writes one, ours is fenced."""
        await self._drain()

    async def _on_assigned(self, _app: object, assigned: Collection[TP], **_: object) -> None:
        places: set[_Place] = set()
        for processor, route in self._routes.items():
            numbers = {tp.partition for tp in assigned if tp.topic == route.input}
            if numbers != {tp.partition for tp in assigned if tp.topic == route.rekeyed}:
                self._fail(BoundforError(f"{route.input} and {route.rekeyed} no longer have the same partitions"))
            places |= {(processor, number) for number in numbers}
            log.info("Serving partitions %s of %s with %s", sorted(numbers), route.input, ", ".join(processor.models))
        await self._give_up(self._partitions.keys() - places)
        if self._over.is_set():
            return
        for place in places - self._partitions.keys():
            partition = self._partitions[place] = Partition(*place, self._settings, self._counts, self.metrics)
            self._tasks[place] = asyncio.create_task(self._run_partition(partition))
        self._owned.set()

    async def _run_partition(self, partition: Partition) -> None:
        try:
            await partition.run(self._owned)
        except Exception as error:
            self._fail(error)

    async def _drain(self) -> None:
        self._owned.clear()
        await asyncio.gather(*(partition.drain() for partition in self._partitions.values()))

    async def _give_up(self, places: Collection[_Place]) -> None:
        tasks = {self._tasks.pop(place) for place in places}
        for place in places:
            del self._partitions[place]
        while tasks:  # aiokafka can swallow a cancellation
            for task in tasks:
                task.cancel()
            _, tasks = await asyncio.wait(tasks, timeout=1)


async def run_worker(
    settings: Settings, processors: Sequence[Processor[Any]], partition_counts: dict[str, int]
) -> None:
    tune_aiokafka()
    sys.setswitchinterval(0.0005)  # or the consumer's thread waits 5 ms for the interpreter at each step of a fetch
    gc.freeze()
    gc.set_threshold(100_000, 50, 100)  # open trips are many long-lived objects, and make no cycles
    worker = Worker(settings, processors, partition_counts)
    for name in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(name, worker.stop)
    start_watchdog(worker, settings.stall_timeout_s)
    with serve_health(worker, worker.metrics.registry, settings.http_host, settings.http_port):
        await worker.run()
    log.info("Stopped")
