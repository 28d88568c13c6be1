"""The Faust app: it joins the group, follows its assignment, and runs one agent over whole polls."""

import asyncio
import gc
import logging
import signal
import sys
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from aiokafka import TopicPartition
from aiokafka.errors import InconsistentGroupProtocolError
from faust.types import TP

from boundfor.engine.base import Processor
from boundfor.engine.state import Record
from boundfor.engine.stored.envelopes_1 import open_envelope
from boundfor.stream.kafka.aiokafka_hooks import tune_aiokafka
from boundfor.stream.kafka.catalog import Catalog
from boundfor.stream.kafka.clients import ClientPool
from boundfor.stream.kafka.faust_hooks import POLL_RECORDS, App, Poll
from boundfor.stream.kafka.membership import Terms, assignor_of, check_terms
from boundfor.stream.kafka.polls import LONGEST_GAP_S, PollSchedule, idle_wait_ms
from boundfor.stream.monitoring.health import serve_health, start_watchdog
from boundfor.stream.monitoring.metrics import Metrics
from boundfor.stream.runtime.isolation import Isolation, Work
from boundfor.stream.runtime.partition import Partition
from boundfor.stream.runtime.schedule import MOST_COMMITS
from boundfor.stream.runtime.sharing import SharedReader
from boundfor.stream.settings import Settings
from boundfor.stream.upgrade import upgrade

log = logging.getLogger(__name__)

_LEAVE_TIMEOUT_S = 5
_SHARED_WAIT_S = 20
_CHECK_S = 0.5  # between looks at whether Faust has failed


class _Home(NamedTuple):
    processor: str
    number: int


class Worker:
    """One process's share of an app: the homes that the group assigns to it, for each processor."""

    def __init__(self, settings: Settings, builders: Sequence[Callable[[], Processor[Any]]], terms: Terms) -> None:
        self._settings = settings
        self._terms = terms
        self._isolations = {isolation.processor.name: isolation for isolation in map(Isolation, builders)}
        self._routes = [settings.topics.route(name) for name in self._isolations]
        self._catalog = Catalog(name for route in self._routes for name in route.names())
        self._clients = ClientPool(settings.client, settings.topics.app_id)
        self._commit_slots = asyncio.Semaphore(MOST_COMMITS)
        self.metrics = Metrics()
        self.polls = PollSchedule(settings.commit_interval_s)
        self.ready_for_poll = asyncio.Event()
        self.ready_for_poll.set()
        self._partitions: dict[_Home, Partition] = {}
        self._tasks: dict[_Home, asyncio.Task[None]] = {}
        self._owned = asyncio.Event()  # the assignment holds: no rebalance is under way
        self._over = asyncio.Event()
        self._failure: BaseException | None = None
        self._member_at = time.monotonic()
        self._pings = settings.topics.route()

    async def run(self) -> None:
        """Serves until `stop` is called. On anything unexpected it raises, and commits nothing more."""
        await self._upgrade_state()
        readers = await self._read_shared()
        if self._failure:
            raise self._failure
        if self._over.is_set():
            return
        app = self._new_app()
        starting = asyncio.create_task(app.start())
        try:
            await self._watch(app, starting)
            if isinstance(self._failure, InconsistentGroupProtocolError):  # others joined while this one was loading
                await check_terms(self._settings.client, self._settings.topics.app_id, self._terms, 0)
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
        positions = {}
        for partition in self._partitions.values():
            for place, offset in partition.positions().items():
                positions[TopicPartition(*place)] = offset
        return positions

    def has_more(self) -> bool:
        return any(each.buffer and each.can_take() and each.buffer.has_more() for each in self._partitions.values())

    def longest_wait_ms(self) -> int:
        if any(each.buffer and each.buffer.has_work() for each in self._partitions.values()):
            return round(1000 * LONGEST_GAP_S)  # turns to commit are given after polls
        return idle_wait_ms(len(self._partitions))

    def is_ready(self) -> bool:
        schemas = self._settings.schemas
        if schemas and not schemas.is_ready():
            return False
        return self._owned.is_set() and all(partition.buffer for partition in list(self._partitions.values()))

    def stalled_s(self) -> float:
        """How long since it was last in the group, and every partition had both read and committed."""
        progress_at = min([self._member_at, *(partition.progress_at for partition in list(self._partitions.values()))])
        schemas = self._settings.schemas
        if schemas:  # a restart would not bring the registry back
            progress_at = max(progress_at, schemas.asked_at)
        return time.monotonic() - progress_at

    def _new_app(self) -> App:
        settings = self._settings
        assignor = assignor_of(self._terms, self._routes)
        app = App(settings.topics.app_id, settings.client, settings.session_timeout_s, assignor, self)
        names = [name for route in self._routes for name in (route.input, route.rekeyed)]
        app.agent(app.topic(*names, value_serializer="raw", acks=False), name="predict")(self._agent)
        app.on_partitions_revoked.connect(self._on_revoked)  # type: ignore[arg-type]
        app.on_partitions_assigned.connect(self._on_assigned)  # type: ignore[arg-type]
        return app

    async def _watch(self, app: App, starting: asyncio.Task[None]) -> None:
        """Waits until the worker is stopped or fails. Faust does not say when it has failed, so this looks."""
        while not self._over.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_S):
                    await self._over.wait()
            if self._owned.is_set():
                self._note_progress()
            failure = app.failure()
            if not failure and starting.done():
                failure = starting.exception()
            if failure:
                self._fail(failure)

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
                yield from _values_passed_on(fetched.records)

    async def _upgrade_state(self) -> None:
        """Migrates what an earlier release has stored, unless the worker is stopped first."""
        migrations = {name: isolation.processor.migrations for name, isolation in self._isolations.items()}
        upgrading = asyncio.create_task(self._guarded(upgrade(self._settings, migrations, self._note_progress)))
        stopping = asyncio.create_task(self._over.wait())
        await asyncio.wait([upgrading, stopping], return_when=asyncio.FIRST_COMPLETED)
        stopping.cancel()
        upgrading.cancel()
        await asyncio.wait([upgrading], timeout=_LEAVE_TIMEOUT_S)

    def _note_progress(self) -> None:
        self._member_at = time.monotonic()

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
            partitions = [partition for home, partition in self._partitions.items() if home.processor == name]
            for partition in partitions:
                if partition.buffer and not partition.buffer.offsets().keys().isdisjoint(poll.out_of_range):
                    partition.start_over("its next offset is gone")  # recovery finds out what is left, and says so
            is_sound = isolation.process(_work_of(partitions, poll), time.time_ns() // 1_000_000)
            if is_sound:
                _give_turns(partitions)
            else:
                for partition in partitions:
                    partition.start_over("a record could not be processed")

    def _fail(self, error: BaseException) -> None:
        """Ends the worker. A poll may be half applied, so every writer is stopped before it can take a checkpoint."""
        for home, task in self._tasks.items():
            self._partitions[home].start_over("the worker has failed")
            task.cancel()
        self._owned.clear()
        self._failure = self._failure or error
        self._over.set()

    async def _on_revoked(self, _app: object, _revoked: Collection[TP], **_: object) -> None:
        """Commits, but keeps the state, as most homes come back. If another worker takes one, ours is fenced."""
        await self._drain()

    async def _on_assigned(self, _app: object, assigned: Collection[TP], **_: object) -> None:
        homes: set[_Home] = set()
        for route in self._routes:
            numbers = sorted(tp.partition for tp in assigned if tp.topic == route.rekeyed)
            homes |= {_Home(route.name, number) for number in numbers}
            models = self._isolations[route.name].processor.models
            log.info("Serving partitions %s of %s with %s", numbers, route.input, ", ".join(models))
        await self._give_up(self._partitions.keys() - homes)
        if self._over.is_set():
            return
        for home in homes - self._partitions.keys():
            isolation = self._isolations[home.processor]
            partition = Partition(isolation, home.number, self._settings, self._catalog, self.metrics)
            self._partitions[home] = partition
            self._tasks[home] = asyncio.create_task(
                self._guarded(partition.run(self._owned, self._clients, self._commit_slots))
            )
        self._owned.set()

    async def _guarded(self, work: Awaitable[None]) -> None:
        try:
            await work
        except Exception as error:
            self._fail(error)

    async def _drain(self) -> None:
        self._owned.clear()
        await asyncio.gather(*(partition.drain() for partition in self._partitions.values()))

    async def _give_up(self, homes: Collection[_Home]) -> None:
        tasks = {self._tasks.pop(home) for home in homes}
        for home in homes:
            del self._partitions[home]
        while tasks:  # aiokafka can swallow a cancellation
            for task in tasks:
                task.cancel()
            _, tasks = await asyncio.wait(tasks, timeout=1)


def _work_of(partitions: Sequence[Partition], poll: Poll) -> Work:
    """Each recovered home's records to process now. Those with a backlog share a poll's worth between them."""
    backlogs = sum(partition.buffer.has_more() for partition in partitions if partition.buffer)
    share = POLL_RECORDS // max(1, backlogs)
    work = []
    for partition in partitions:
        if partition.buffer:
            records = partition.buffer.take(poll.fetched, share if partition.can_take() else 0)
            work.append((partition.buffer.state, records))
    return work


def _give_turns(partitions: Sequence[Partition]) -> None:
    """Has the homes with work commit it. If they are too many, those go first whose last commit is the oldest."""
    now = time.monotonic()
    waiting = [partition for partition in partitions if partition.wants_turn(now)]
    waiting.sort(key=lambda partition: partition.schedule.committed_at)
    for partition in waiting[:MOST_COMMITS]:
        partition.give_turn()


def _values_passed_on(records: Sequence[Record]) -> Iterator[bytes | None]:
    for record in records:
        envelope = open_envelope(record.key, record.value)
        if envelope:
            for parcel in envelope.parcels:
                yield from [passed.value for passed in parcel.records]


async def run_worker(settings: Settings, builders: Sequence[Callable[[], Processor[Any]]], terms: Terms) -> None:
    """Runs a worker until a signal stops it. Each builder makes a processor, and another if that one has raised."""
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
