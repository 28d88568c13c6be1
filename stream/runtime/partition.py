"""The life of one input partition in a worker: fence, recover, then send and commit, over and over."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import orjson
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import IllegalOperation, KafkaError

from boundfor.stream.kafka.transactions import STEP_TIMEOUT_S, Writer, WriterPair, fencing_writers
from boundfor.stream.monitoring.metrics import Metrics
from boundfor.stream.processors.base import Processor
from boundfor.stream.runtime.changelog import Changelog
from boundfor.stream.runtime.homing import home_of
from boundfor.stream.runtime.input_buffer import InputBuffer
from boundfor.stream.runtime.schedule import CommitSchedule
from boundfor.stream.runtime.state import Output, PartitionState
from boundfor.stream.settings import Settings
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.trip_record import SCHEMA

log = logging.getLogger(__name__)

_RETRY_S = 2  # long enough for a worker that was thrown out of the group to hear of it


class Partition:
    def __init__(
        self, processor: Processor[Any], number: int, settings: Settings, counts: dict[str, int], metrics: Metrics
    ):
        self.number, self._settings, self._counts = number, settings, counts
        self.processor, self.route, self._metrics = processor, settings.topics.route(processor.name), metrics
        self.buffer: InputBuffer | None = None  # while the state is recovered
        self.progress_at = time.monotonic()
        self._writers: WriterPair | None = None
        self._wake = asyncio.Event()
        self._drained: asyncio.Event | None = None
        self._retrying = False

    async def run(self, owned: asyncio.Event) -> None:
        """Whatever goes wrong with Kafka, the cure is the same: forget all since the last commit and start over."""
        client, app_id = self._settings.client, self._settings.topics.app_id
        while True:
            await owned.wait()
            state = self.processor.new_state()
            state.home_of = partial(home_of, partitions=self._counts[self.route.rekeyed])
            try:
                async with fencing_writers(client, app_id, self.route, self.number, self.wake) as writers:
                    changelog = await self._recover(writers.writer, state)
                    await self._serve(writers, changelog, InputBuffer(state, self.route, self.processor.time_ms))
            # The last two are what aiokafka raises for a write to a transaction that has failed.
            except (KafkaError, OSError, AssertionError, IllegalOperation) as error:
                if "Authorization" in type(error).__name__:
                    raise BoundforError(f"Kafka refused the worker: {error}. See the ACLs in the docs") from error
                log.warning("%s [%d] goes back to its last commit after %r", self.route.input, self.number, error)
                self._metrics.recoveries.inc()
                self._retrying = True
            finally:
                self.processor.release(state)
                self._metrics.forget(self.processor, self.number)
            await asyncio.sleep(_RETRY_S)

    def positions(self) -> dict[str, int]:
        """Where to read next, if anywhere.

        Each step of a commit can wait for a whole poll to be processed. Reading on behind a slow commit would make the
        next one larger and slower still, until it timed out.
        """
        if self.buffer and self.buffer.has_room() and self._writers and not self._writers.overdue():
            return self.buffer.positions
        return {}

    def wake(self) -> None:
        self._wake.set()

    async def drain(self) -> None:
        """Commits what has been processed. If that fails, it is left for the next owner to do again."""
        if self.buffer:
            drained = self._drained = self._drained or asyncio.Event()
            self.wake()
            with suppress(TimeoutError):
                await asyncio.wait_for(drained.wait(), STEP_TIMEOUT_S / 2)

    async def _recover(self, writer: Writer, state: PartitionState) -> Changelog:
        started = time.monotonic()
        consumer = AIOKafkaConsumer(
            **self._settings.client,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            fetch_max_wait_ms=50,
            max_partition_fetch_bytes=8 << 20,
        )
        changelog = Changelog(state, self.processor.store_of(state))
        try:
            await asyncio.wait_for(consumer.start(), STEP_TIMEOUT_S)
            await writer.read_changelog(consumer, changelog, self._note_reading)
            await asyncio.wait_for(self._find_offsets(consumer, state), STEP_TIMEOUT_S)
        finally:
            await consumer.stop()
        seconds = time.monotonic() - started
        held = f"{self.processor.count_held(state)} {self.processor.held.replace('_', ' ')}"
        log.info("%s [%d] is ready with %s, in %.1f s", self.route.input, self.number, held, seconds)
        return changelog

    def _note_reading(self) -> None:
        if not self._retrying:  # reading it again and again after failures is no progress
            self.progress_at = time.monotonic()

    async def _find_offsets(self, consumer: AIOKafkaConsumer, state: PartitionState) -> None:
        inputs = [TopicPartition(topic, self.number) for topic in (self.route.input, self.route.rekeyed)]
        consumer.assign(inputs)
        firsts, ends = await consumer.beginning_offsets(inputs), await consumer.end_offsets(inputs)
        stored, state.offsets = state.offsets, {}
        for tp in inputs:
            from_end = self._settings.start == "latest" and tp.topic == self.route.input
            offset = stored.get(tp.topic, ends[tp] if from_end else firsts[tp])
            if offset < firsts[tp]:
                lost = firsts[tp] - offset
                log.error("%s LOST: Kafka deleted %d unread offsets of %s [%d]", self.processor.name.upper(), lost, *tp)
                state.counts["lost_offsets"] += lost
                self._metrics.lost_offsets.inc(lost)
            elif offset > ends[tp]:
                log.error("%s [%d] ends before offset %d, so it was made anew. Reading it from the start", *tp, offset)
            state.offsets[tp.topic] = offset if firsts[tp] <= offset <= ends[tp] else firsts[tp]

    async def _serve(self, writers: WriterPair, changelog: Changelog, buffer: InputBuffer) -> None:
        schedule, state = CommitSchedule(self._settings.commit_interval_s), buffer.state
        tally = self._metrics.tally(self.processor, state)
        self.buffer, self._writers = buffer, writers
        try:
            while True:
                # 1. Stop if the last commit has failed.
                self._wake.clear()
                writers.check()
                # 2. Commit when it is time, and the last commit is done.
                wait_s = schedule.wait_s(has_work=bool(buffer.oldest_ms or state.unsent()))
                if (wait_s <= 0 or self._drained or buffer.failure) and not writers.busy():
                    await self._commit(writers, changelog, buffer, schedule, tally(buffer.take_oldest_ms()))
                # 3. Until then, send outputs as they come.
                elif state.unsent():
                    await writers.send(self._take_outputs(state))
                # 4. Sleep until the next poll, the end of a commit, or the time for another.
                else:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(None if writers.busy() else wait_s):
                            await self._wake.wait()
        finally:
            self.buffer = self._writers = None

    async def _commit(
        self,
        writers: WriterPair,
        changelog: Changelog,
        buffer: InputBuffer,
        schedule: CommitSchedule,
        record_metrics: Callable[[], None],
    ) -> None:
        # 1. Take outputs, state and offsets with no await between, so that they are of one moment.
        drained, self._drained = self._drained, None
        elapsed_s, report = schedule.begin_commit()
        if report:
            self._report(buffer)
        writes = self._take_outputs(buffer.state)
        checkpoint, offsets = changelog.checkpoint(elapsed_s), dict(buffer.state.offsets)
        # 2. Commit them in the background.
        await writers.send(writes)
        await writers.hand_over(checkpoint, offsets, partial(self._note_commit, buffer, record_metrics))
        # 3. If the partition is being given up, wait for that.
        if drained or buffer.failure:
            await writers.settle()
        if drained:
            drained.set()
        if buffer.failure:
            raise buffer.failure

    def _note_commit(self, buffer: InputBuffer, record_metrics: Callable[[], None]) -> None:
        record_metrics()
        self.progress_at = max(self.progress_at, buffer.answered_at)

    def _take_outputs(self, state: PartitionState) -> dict[TopicPartition, Sequence[Output]]:
        """One key's records are in one partition, so its outputs are too."""
        route, outbox = self.route, state.take_outbox()
        writes: dict[TopicPartition, list[Output]] = defaultdict(list)
        for key, value in outbox.pop("rekeyed", ()):
            writes[TopicPartition(route.rekeyed, home_of(key or b"", self._counts[route.rekeyed]))].append((key, value))
        for kind, outputs in outbox.items():
            writes[TopicPartition(route.outputs[kind], self.number % self._counts[route.outputs[kind]])] = outputs
        return {**writes}

    def _report(self, buffer: InputBuffer) -> None:
        processor, state, now_ms = self.processor, buffer.state, time.time_ns() // 1_000_000
        key, lag, held = f"{self.route.writer}-{self.number}", buffer.lag(), processor.count_held(state)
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
        for kind, fields in {"status": status, **processor.reports(state)}.items():
            state.outbox[kind].append((key.encode(), orjson.dumps(head | fields)))
        self._metrics.show(processor, self.number, lag, held)
