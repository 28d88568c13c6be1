"""The life of one home partition in a worker: fence, recover, then send and commit, over and over."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import orjson
from aiokafka import TopicPartition

from boundfor.engine.changelog import Changelog
from boundfor.engine.state import SHARED, Output, PartitionState
from boundfor.messages.base import SCHEMA
from boundfor.messages.errors import BoundforError
from boundfor.stream.kafka.catalog import Catalog, TopicFacts
from boundfor.stream.kafka.clients import ClientPool
from boundfor.stream.kafka.transactions import (
    STEP_TIMEOUT_S,
    WRITE_ERRORS,
    WriterPair,
    fencing_writers,
    raise_if_refused,
)
from boundfor.stream.monitoring.metrics import Metrics
from boundfor.stream.runtime.alarms import Alarms
from boundfor.stream.runtime.homing import home_of
from boundfor.stream.runtime.input_buffer import InputBuffer, Place
from boundfor.stream.runtime.isolation import Isolation
from boundfor.stream.runtime.recovery import Recovery
from boundfor.stream.runtime.schedule import CommitSchedule
from boundfor.stream.settings import Settings

log = logging.getLogger(__name__)

_RETRY_S = 2  # long enough for a worker that was thrown out of the group to hear of it
_SLICE_S = 0.1  # of preparing a state
_PAUSE_S = 0.005  # after each slice, in which the other partitions go on
_TOPIC_LOOKS = 10  # not every broker hears of a new topic at once
_LOOK_AGAIN_S = 0.5
_KEYED_OTHERWISE = ("rejects", "status", "inbound")  # every other output has the key that chose its home
_MANY_OUTPUTS = 10_000  # so many are committed, however soon after the last
_ERASED_NAMES = 200  # in one status, which must fit in a record

Writes = dict[TopicPartition, Sequence[Output]]


class StartOverError(Exception):
    """The partition must go back to its last commit, though Kafka has not failed."""


class Partition:
    """One home of one processor, while this worker owns it."""

    def __init__(self, isolation: Isolation, number: int, settings: Settings, catalog: Catalog, metrics: Metrics):
        self.number = number
        self._settings = settings
        self._catalog = catalog
        self._metrics = metrics
        self._isolation = isolation
        self._processor = isolation.processor
        self.route = settings.topics.route(self._processor.name)
        self.buffer: InputBuffer | None = None  # while the state is recovered
        self.progress_at = time.monotonic()
        self._topics: Mapping[str, TopicFacts] = {}
        self._writers: WriterPair | None = None
        self.schedule = CommitSchedule(settings.commit_interval_s, time.monotonic())
        self._has_turn = False  # to commit its work
        self._wake = asyncio.Event()
        self._drained: asyncio.Event | None = None
        self._start_over: str | None = None
        self._retrying = False
        self._alarms = Alarms(self.route.input, number)

    async def run(self, owned: asyncio.Event, clients: ClientPool, slots: asyncio.Semaphore) -> None:
        """Recovers and serves until it is cancelled. After any failure of Kafka, it goes back to its last commit.

        The homes of a worker share `clients`, and each of their commits takes one of the `slots`.
        """
        while True:
            await owned.wait()
            self._processor = self._isolation.processor
            self._start_over = None
            pause_s = _RETRY_S
            state = self._processor.new_state()
            state.number = self.number
            try:
                async with fencing_writers(clients, self.route, self.number, self.wake) as writers:
                    await self._recover_and_serve(writers, state, slots)
            except StartOverError as error:
                log.warning("%s [%d] goes back to its last commit: %s", self.route.input, self.number, error)
                pause_s = 0
            except WRITE_ERRORS as error:
                raise_if_refused(error)
                log.warning("%s [%d] goes back to its last commit after %r", self.route.input, self.number, error)
                self._retrying = True
            finally:
                if self._processor is self._isolation.processor:
                    self._processor.release(state)
                self._metrics.forget(self._processor, self.number)
            self._metrics.recoveries.inc()
            await asyncio.sleep(pause_s)

    def can_take(self) -> bool:
        """Whether it can take more records: it has recovered, and its last commit is not overdue.

        Each step of a commit can wait for a whole poll to be processed. Reading on behind a slow commit would make the
        next one larger and slower still, until it timed out.
        """
        return bool(self.buffer and self._writers and not self._writers.overdue())

    def positions(self) -> dict[Place, int]:
        """Where to read next, if anywhere."""
        return self.buffer.positions() if self.buffer and self.can_take() else {}

    def wants_turn(self, now: float) -> bool:
        """Whether it has work that is due to commit. A backlog commits seldom, so that pings share checkpoints."""
        if self._has_turn or not self.buffer or not self.buffer.has_work():
            return False
        if self.buffer.state.unsent() >= _MANY_OUTPUTS:
            return True
        return self.schedule.allows_work(now) and not self.buffer.has_more()

    def give_turn(self) -> None:
        """Has it commit, as soon as its last commit is done."""
        self._has_turn = True
        self.wake()

    def wake(self) -> None:
        self._wake.set()

    def start_over(self, why: str) -> None:
        """Sends it back to its last commit. From this moment it takes no checkpoint, until it has recovered."""
        self._start_over = why
        self.buffer = None
        self.wake()

    async def drain(self) -> None:
        """Commits what has been processed. If that fails, it is left for the next owner to do again."""
        if self.buffer:
            drained = self._drained or asyncio.Event()
            self._drained = drained
            self.wake()
            with suppress(TimeoutError):
                await asyncio.wait_for(drained.wait(), STEP_TIMEOUT_S / 2)

    async def _recover_and_serve(self, writers: WriterPair, state: PartitionState, slots: asyncio.Semaphore) -> None:
        """Makes one attempt, whose changelog and buffer are let go when it fails."""
        changelog, buffer = await self._recover(writers, state)
        await self._serve(writers, changelog, buffer, slots)

    async def _recover(self, writers: WriterPair, state: PartitionState) -> tuple[Changelog, InputBuffer]:
        started = time.monotonic()
        processor = self._processor
        route = self.route
        self._topics = await self._find_topics(writers)
        state.homes = self._topics[route.rekeyed].partitions
        changelog = Changelog(state, processor.store_of(state))
        recovery = Recovery(self._settings, route, self._topics, state)
        *sources, passed_on = await recovery.run(writers.writer, changelog, processor.shared, self._note_reading)
        state.counts["lost_offsets"] += recovery.lost_offsets
        self._metrics.lost_offsets.inc(recovery.lost_offsets)
        buffer = InputBuffer(state, sources, passed_on, processor.decode, processor.timeout_ms)
        await self._prepare(state)
        held = f"{processor.count_held(state)} {processor.held.replace('_', ' ')}"
        log.info("%s [%d] is ready with %s, in %.1f s", route.input, self.number, held, time.monotonic() - started)
        if route.input not in self._topics and not self.number:
            log.error(
                "There is no topic %s. The worker waits for it: create it, or check --%s-topic", route.input, route.name
            )
        return changelog, buffer

    async def _prepare(self, state: PartitionState) -> None:
        pause_at = 0.0
        for _ in self._processor.prepare(state):
            if time.monotonic() > pause_at:
                self._note_reading()
                await asyncio.sleep(_PAUSE_S)
                pause_at = time.monotonic() + _SLICE_S

    async def _find_topics(self, writers: WriterPair) -> Mapping[str, TopicFacts]:
        """Looks up the topics. All must exist but the input, which is the user's to make again."""
        for _ in range(_TOPIC_LOOKS):
            topics = await asyncio.wait_for(self._catalog.look(writers.client), STEP_TIMEOUT_S)
            missing = sorted(set(self.route.names()) - {self.route.input, *topics})
            if not missing:
                return topics
            await asyncio.sleep(_LOOK_AGAIN_S)
        raise BoundforError(f"topic {missing[0]} has been deleted: start the worker again, and it will be created")

    async def _check_topics(self, writers: WriterPair) -> None:
        """Raises if a topic has changed. Offsets mean nothing in one that has been made again, and must not commit."""
        topics = await self._catalog.look(writers.client)
        for name in self.route.names():
            if topics.get(name) != self._topics.get(name):
                raise StartOverError(f"topic {name} has been created, deleted or given more partitions")

    def _note_reading(self) -> None:
        if not self._retrying:  # reading it again and again after failures is no progress
            self.progress_at = time.monotonic()

    async def _serve(
        self, writers: WriterPair, changelog: Changelog, buffer: InputBuffer, slots: asyncio.Semaphore
    ) -> None:
        self.schedule = CommitSchedule(self._settings.commit_interval_s, time.monotonic())
        state = buffer.state
        tally = self._metrics.tally(self._processor, state)
        self.buffer = buffer
        self._writers = writers
        try:
            while True:
                # 1. Stop if the state cannot be trusted, or the last commit has failed.
                self._wake.clear()
                self._check_state()
                writers.check()
                # 2. Commit in its turn or with a status, once the last commit is done.
                wait_s = self.schedule.status_at - time.monotonic()
                is_due = self._has_turn or wait_s <= 0 or self._drained
                if is_due and not writers.busy():
                    await slots.acquire()
                    try:
                        await self._commit(writers, changelog, buffer, tally)
                    finally:
                        writers.when_idle(slots.release)
                # 3. While only the last commit is in the way, send the outputs ahead.
                elif self._has_turn and state.unsent():
                    await writers.send(self._take_outputs(state))
                # 4. Sleep until its turn, the end of a commit, or the time for a status.
                else:
                    await self._sleep(None if writers.busy() else wait_s)
        finally:
            self.buffer = None
            self._writers = None

    def _check_state(self) -> None:
        """Raises if the state can no longer be trusted."""
        if self._start_over:
            raise StartOverError(self._start_over)

    async def _sleep(self, longest_s: float | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(longest_s):
                await self._wake.wait()

    async def _commit(
        self,
        writers: WriterPair,
        changelog: Changelog,
        buffer: InputBuffer,
        tally: Callable[[int], Callable[[], None]],
    ) -> None:
        # 1. Take outputs, envelopes, state and offsets with no await between, so that they are of one moment.
        self._check_state()
        drained = self._drained
        self._drained = None
        self._has_turn = False
        commit = self.schedule.begin_commit(time.monotonic(), has_work=bool(drained) or buffer.has_work())
        record_metrics = tally(buffer.take_oldest_ms())
        if commit.has_status or buffer.state.erased:
            self._report(buffer)
        writes = self._take_outputs(buffer.state)
        for home, envelopes in buffer.checkpoint(commit.has_status, self._processor.sites_digest()).items():
            writes[TopicPartition(self.route.rekeyed, home)] = envelopes
        checkpoint = changelog.checkpoint(commit.elapsed_s)
        offsets = buffer.offsets() if commit.has_offsets else {}
        # 2. Commit them in the background, unless a topic has changed.
        await writers.send(writes)
        writers.writer.require(self._check_topics(writers))
        await writers.hand_over(checkpoint, offsets, partial(self._note_commit, buffer, record_metrics))
        # 3. If the partition is being given up, wait for that.
        if drained:
            try:
                await writers.settle()
            finally:
                drained.set()

    def _note_commit(self, buffer: InputBuffer, record_metrics: Callable[[], None]) -> None:
        record_metrics()
        self.progress_at = max(self.progress_at, buffer.answered_at)

    def _take_outputs(self, state: PartitionState) -> Writes:
        """Empties the outbox. Each output goes to the partition of its key, as a Java producer would send it."""
        writes: dict[TopicPartition, list[Output]] = defaultdict(list)
        for kind, outputs in state.take_outbox().items():
            topic = self.route.shared if kind == SHARED and self.route.shared else self.route.outputs[kind]
            width = self._topics[topic].partitions
            if kind == SHARED or (state.homes % width == 0 and kind not in _KEYED_OTHERWISE):
                writes[TopicPartition(topic, self.number % width)] = outputs
            else:
                for key, value in outputs:
                    writes[TopicPartition(topic, home_of(key or b"", width))].append((key, value))
        return {**writes}

    def _report(self, buffer: InputBuffer) -> None:
        """Puts a status in the outbox, with the processor's reports and the names of those who have been erased."""
        processor = self._processor
        state = buffer.state
        now_ms = time.time_ns() // 1_000_000
        key = f"{self.route.writer}-{self.number}"
        lag = buffer.lag()
        held = processor.count_held(state)
        head = {
            "schema": SCHEMA,
            "id": f"{key}-{now_ms}",
            "app_id": self._settings.topics.app_id,
            "partition": self.number,
            "ts": now_ms / 1000,
            "model": processor.models[0],
        }
        status = {
            "input": processor.name,
            **{name: state.counts[name] for name in (*processor.counted, "rekeyed", "lost_offsets")},
            "rejects_by_reason": state.reasons,
            "lag": lag,
            processor.held: held,
            "models": processor.models,
        }
        erased = list(dict.fromkeys(state.erased))
        state.erased = []
        for at in range(0, len(erased), _ERASED_NAMES):
            named = {"id": f"{head['id']}-{at}", "erased": erased[at : at + _ERASED_NAMES]}
            state.outbox["status"].append((key.encode(), orjson.dumps(head | status | named)))
        for kind, fields in {"status": status, **processor.reports(state)}.items():
            state.outbox[kind].append((key.encode(), orjson.dumps(head | fields)))
        self._metrics.show(processor, self.number, lag, held)
        self._watch(buffer)

    def _watch(self, buffer: InputBuffer) -> None:
        now = time.monotonic()
        blockages = buffer.blockages()
        self._alarms.check_transactions(blockages, now)
        self._alarms.check_sites(self._processor.sites_digest(), buffer.others_sites, now)
        blocked_s = max((blockage.seconds for blockage in blockages), default=0)
        self._metrics.show_blocked(self._processor, self.number, blocked_s)
