"""The Faust app: it joins the group, follows its assignment, and runs one agent over whole polls."""

import asyncio
import gc
import logging
import signal
import sys
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import InconsistentGroupProtocolError
from faust.types import TP

from boundfor.engine.base import Processor
from boundfor.stream.kafka.aiokafka_hooks import tune_aiokafka
from boundfor.stream.kafka.catalog import Catalog
from boundfor.stream.kafka.faust_hooks import POLL_RECORDS, App, Poll
from boundfor.stream.kafka.membership import Terms, assignor_of, check_terms, has_strangers
from boundfor.stream.kafka.polls import PollSchedule
from boundfor.stream.monitoring.health import serve_health, start_watchdog
from boundfor.stream.monitoring.metrics import Metrics
from boundfor.stream.runtime.homing import MOVED_MS, open_envelope
from boundfor.stream.runtime.isolation import Isolation
from boundfor.stream.runtime.partition import Partition
from boundfor.stream.runtime.sharing import SharedReader
from boundfor.stream.settings import Settings

log = logging.getLogger(__name__)

_LEAVE_TIMEOUT_S = 5
_SHARED_WAIT_S = 20
_CHECK_S = 0.5  # between looks at whether Faust has failed

_Place = tuple[str, int]  # a processor's name and a home's number


class Worker:
    def __init__(self, settings: Settings, builders: Sequence[Callable[[], Processor[Any]]], terms: Terms) -> None:
        self._settings = settings
        self._terms = terms
        self._isolations = {isolation.processor.name: isolation for isolation in map(Isolation, builders)}
        self._routes = [settings.topics.route(name) for name in self._isolations]
        self._catalog = Catalog(name for route in self._routes for name in route.names())
        self.metrics = Metrics()
        self.polls = PollSchedule(settings.commit_interval_s)
        self.ready_for_poll = asyncio.Event()
        self.ready_for_poll.set()
        self._partitions: dict[_Place, Partition] = {}
        self._tasks: dict[_Place, asyncio.Task[None]] = {}
        self._owned = asyncio.Event()  # the assignment holds: no rebalance is under way
        self._over = asyncio.Event()
        self._failure: BaseException | None = None
        self._member_at = time.monotonic()
        self._standing_by = False
        self._pings = settings.topics.route()

    async def run(self) -> None:
        """Until `stop` is called. On anything unexpected it raises, and commits nothing more."""
        settings = self._settings
        app_id = self._settings.topics.app_id
        await self._stand_by()
        readers = await self._read_shared()
        if self._failure:
            raise self._failure
        if self._over.is_set():
            return
        app = App(app_id, settings.client, settings.session_timeout_s, assignor_of(self._terms, self._routes), self)
        names = [name for route in self._routes for name in (route.input, route.rekeyed)]
        app.agent(app.topic(*names, value_serializer="raw", acks=False), name="predict")(self._agent)
        app.on_partitions_revoked.connect(self._on_revoked)  # type: ignore[arg-type]
        app.on_partitions_assigned.connect(self._on_assigned)  # type: ignore[arg-type]
        starting = asyncio.create_task(app.start())
        try:
            while not self._over.is_set():
                with suppress(TimeoutError):
                    async with asyncio.timeout(_CHECK_S):
                        await self._over.wait()
                if self._owned.is_set():
                    self._member_at = time.monotonic()
                if failure := app.failure() or (starting.done() and starting.exception()):
                    self._fail(failure)
            if isinstance(self._failure, InconsistentGroupProtocolError):  # others joined while this one was loading
                await check_terms(settings.client, app_id, self._terms, 0)
            if self._failure:
                raise self._failure
            await self._drain()
        finally:
            await self._give_up(list(self._partitions))
            for task in (starting, *readers):
                task.cancel()
            await asyncio.wait([asyncio.create_task(app.stop())], timeout=_LEAVE_TIMEOUT_S)

    def stop(self) -> None:
        self._over.set()

    def positions(self) -> dict[TopicPartition, int]:
        partitions = self._partitions.values()
        return {TopicPartition(*place): at for partition in partitions for place, at in partition.positions().items()}

    def has_more(self) -> bool:
        return any(p.buffer and p.can_take() and p.buffer.has_more() for p in self._partitions.values())

    def is_ready(self) -> bool:
        serving = self._owned.is_set() and all(partition.buffer for partition in list(self._partitions.values()))
        schemas = self._settings.schemas
        return (serving and not (schemas and schemas.is_waiting())) or self._standing_by

    def stalled_s(self) -> float:
        """How long since it was last in the group, and every partition had both read and committed."""
        progress_at = min([self._member_at, *(p.progress_at for p in list(self._partitions.values()))])
        if schemas := self._settings.schemas:  # a restart would not bring the registry back
            progress_at = max(progress_at, schemas.asked_at)
        return time.monotonic() - progress_at

    async def _agent(self, polls: AsyncIterable[Poll]) -> None:
        schemas = self._settings.schemas
        async for poll in polls:
            try:
                # A poll that is not processed is read again.
                if (not schemas or await schemas.learn(self._pings_in(poll))) and not self._over.is_set():
                    self._process(poll)
            except Exception as error:  # Faust would log it and carry on with the next poll
                self._fail(error)
            self.ready_for_poll.set()

    def _pings_in(self, poll: Poll) -> Iterator[bytes | None]:
        for (topic, _), fetched in poll.fetched.items():
            if topic == self._pings.input:
                yield from [record.value for record in fetched.records]
            elif topic == self._pings.rekeyed:
                parcels = (parcel for each in map(open_envelope, fetched.records) if each for parcel in each.parcels)
                yield from (value for parcel in parcels for _, ms, _, value in parcel.records if ms != MOVED_MS)

    async def _stand_by(self) -> None:
        """It counts as ready meanwhile, so that replacing workers one by one comes to an end."""
        app_id = self._settings.topics.app_id
        while not self._over.is_set() and await has_strangers(self._settings.client, app_id):
            if not self._standing_by:
                log.warning(
                    "Group %s has workers of release 0.1. This one takes over once they have all stopped", app_id
                )
            self._standing_by = True
            self._member_at = time.monotonic()
            await asyncio.sleep(1)
        self._standing_by = False

    async def _read_shared(self) -> list[asyncio.Task[None]]:
        """Waits a while for what the workers share, so that the first answers are as good as later ones."""
        tasks = []
        deadline = time.monotonic() + _SHARED_WAIT_S
        for route in self._routes:
            if route.shared:
                reader = SharedReader(self._settings.client, route.shared, self._isolations[route.name])
                tasks.append(asyncio.create_task(self._guarded(reader.run())))
                while not (reader.caught_up or self._over.is_set()) and time.monotonic() < deadline:
                    await asyncio.sleep(0.05)
        return tasks

    def _process(self, poll: Poll) -> None:
        for name, isolation in self._isolations.items():
            partitions = [partition for place, partition in self._partitions.items() if place[0] == name]
            for partition in partitions:
                if partition.buffer and not partition.buffer.offsets().keys().isdisjoint(poll.out_of_range):
                    partition.start_over("its next offset is gone")  # recovery finds out what is left, and says so
            buffers = [(partition.buffer, partition.can_take()) for partition in partitions if partition.buffer]
            share = POLL_RECORDS // max(1, sum(buffer.has_more() for buffer, _ in buffers))
            work = [(buffer.state, buffer.take(poll.fetched, share * can_take)) for buffer, can_take in buffers]
            sound = isolation.process(work, time.time_ns() // 1_000_000)
            for partition in partitions:
                partition.wake() if sound else partition.start_over("a record could not be processed")

    def _fail(self, error: BaseException) -> None:
        """A poll may be half applied, so the writers are stopped before any of them can take a checkpoint."""
        for place, task in self._tasks.items():
            self._partitions[place].start_over("the worker has failed")
            task.cancel()
        self._owned.clear()
        self._failure = self._failure or error
        self._over.set()

    async def _on_revoked(self, _app: object, _revoked: Collection[TP], **_: object) -> None:
        """State is kept, as most partitions come straight back. If another worker writes one, ours is fenced."""
        await self._drain()

    async def _on_assigned(self, _app: object, assigned: Collection[TP], **_: object) -> None:
        places: set[_Place] = set()
        for route in self._routes:
            numbers = sorted(tp.partition for tp in assigned if tp.topic == route.rekeyed)
            places |= {(route.name, number) for number in numbers}
            models = self._isolations[route.name].processor.models
            log.info("Serving partitions %s of %s with %s", numbers, route.input, ", ".join(models))
        await self._give_up(self._partitions.keys() - places)
        if self._over.is_set():
            return
        for name, number in places - self._partitions.keys():
            partition = Partition(self._isolations[name], number, self._settings, self._catalog, self.metrics)
            self._partitions[name, number] = partition
            self._tasks[name, number] = asyncio.create_task(self._guarded(partition.run(self._owned)))
        self._owned.set()

    async def _guarded(self, work: Awaitable[None]) -> None:
        try:
            await work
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


async def run_worker(settings: Settings, builders: Sequence[Callable[[], Processor[Any]]], terms: Terms) -> None:
    """Each builder makes one processor, and is called again for another if that one has raised."""
    tune_aiokafka()
    worker = Worker(settings, builders, terms)
    sys.setswitchinterval(0.0005)  # or the consumer's thread waits 5 ms for the interpreter at each step of a fetch
    gc.freeze()
    gc.enable()
    for name in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(name, worker.stop)
    start_watchdog(worker, settings.stall_timeout_s)
    with serve_health(worker, worker.metrics.registry, settings.http_host, settings.http_port):
        await worker.run()
    log.info("Stopped")
