"""The life of one input partition in a worker: fence, recover, then send and commit, over and over."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import orjson
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.partitioner import DefaultPartitioner

from boundfor.stream.intake import Intake
from boundfor.stream.journal import Journal
from boundfor.stream.metrics import Metrics
from boundfor.stream.pipeline import Pipeline
from boundfor.stream.settings import Settings
from boundfor.stream.shard import Outbox, Output, Shard
from boundfor.stream.transaction import STEP_TIMEOUT_S, Writer, fencing_writer
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.trip_record import SCHEMA

log = logging.getLogger(__name__)

STATUS_INTERVAL_S = 3
_RETRY_S = 2  # long enough for a worker that was thrown out of the group to hear of it


class Partition:
    def __init__(
        self, number: int, settings: Settings, counts: dict[str, int], pipeline: Pipeline, metrics: Metrics
    ) -> None:
        self.number, self._settings, self._counts = number, settings, counts
        self._pipeline, self._metrics = pipeline, metrics
        self.intake: Intake | None = None  # while the state is recovered
        self.progress_at = time.monotonic()
        self._wake = asyncio.Event()
        self._drained: asyncio.Event | None = None
        self._reported_at = 0.0
        self._retrying = False

    async def run(self, owned: asyncio.Event) -> None:
        """Whatever goes wrong with Kafka, the cure is the same: forget all since the last commit and start over."""
        while True:
            await owned.wait()
            shard = self._pipeline.new_shard()
            try:
                async with fencing_writer(self._settings.client, self._settings.topics, self.number) as writer:
                    journal = await self._recover(writer, shard)
                    await self._serve(writer, journal, Intake(shard, self._settings.topics, self._pipeline.wire))
            except (KafkaError, OSError, AssertionError) as error:  # aiokafka asserts when a transaction has failed
                if "Authorization" in type(error).__name__:
                    raise BoundforError(f"Kafka refused the worker: {error}. See the ACLs in the docs") from error
                log.warning("Partition %d goes back to its last commit after %r", self.number, error)
                self._metrics.recoveries.inc()
                self._retrying = True
            finally:
                self._pipeline.release(shard)
                self._metrics.forget(self.number)
            await asyncio.sleep(_RETRY_S)

    def wake(self) -> None:
        self._wake.set()

    async def drain(self) -> None:
        """Commits what has been processed. If that fails, it is left for the next owner to do again."""
        if self.intake:
            drained = self._drained = self._drained or asyncio.Event()
            self.wake()
            with suppress(TimeoutError):
                await asyncio.wait_for(drained.wait(), STEP_TIMEOUT_S / 2)

    async def _recover(self, writer: Writer, shard: Shard) -> Journal:
        started = time.monotonic()
        consumer = AIOKafkaConsumer(
            **self._settings.client,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            fetch_max_wait_ms=50,
            max_partition_fetch_bytes=8 << 20,
        )
        journal = Journal(shard)
        try:
            await asyncio.wait_for(consumer.start(), STEP_TIMEOUT_S)
            changelog = await writer.read_changelog(consumer, self._note_reading)
            journal.restore(changelog)
            await asyncio.wait_for(self._find_offsets(consumer, shard), STEP_TIMEOUT_S)
        finally:
            await consumer.stop()
        seconds = time.monotonic() - started
        log.info("Partition %d is ready with %d open trips, in %.1f s", self.number, shard.fleet.open_trips(), seconds)
        return journal

    def _note_reading(self) -> None:
        if not self._retrying:  # reading it again and again after failures is no progress
            self.progress_at = time.monotonic()

    async def _find_offsets(self, consumer: AIOKafkaConsumer, shard: Shard) -> None:
        topics = self._settings.topics
        inputs = [TopicPartition(topic, self.number) for topic in (topics.pings, topics.rekeyed)]
        consumer.assign(inputs)
        firsts, ends = await consumer.beginning_offsets(inputs), await consumer.end_offsets(inputs)
        stored, shard.offsets = shard.offsets, {}
        for tp in inputs:
            from_end = self._settings.start == "latest" and tp.topic == topics.pings
            offset = stored.get(tp.topic, ends[tp] if from_end else firsts[tp])
            if offset < firsts[tp]:
                lost = firsts[tp] - offset
                log.error("PINGS LOST: Kafka deleted %d offsets of %s [%d] before they were read", lost, *tp)
                shard.counts["lost_offsets"] += lost
                self._metrics.lost_offsets.inc(lost)
            elif offset > ends[tp]:
                log.error("%s [%d] ends before offset %d, so it was made anew. Reading it from the start", *tp, offset)
            shard.offsets[tp.topic] = offset if firsts[tp] <= offset <= ends[tp] else firsts[tp]

    async def _serve(self, writer: Writer, journal: Journal, intake: Intake) -> None:
        shard, committed_at, first_at = intake.shard, 0.0, None
        tally = self._metrics.tally(shard)
        self.intake = intake
        try:
            while True:
                self._wake.clear()
                now = time.monotonic()
                if first_at is None and (intake.oldest_ms or shard.outbox):
                    first_at = now
                report_at = self._reported_at + STATUS_INTERVAL_S if committed_at else now
                commit_at = min(report_at, first_at + self._settings.commit_interval_s) if first_at else report_at
                if now >= commit_at or self._drained or intake.failure:
                    # No await until the checkpoint is taken: outputs, state and offsets are of one moment.
                    drained, self._drained, first_at = self._drained, None, None
                    writes = self._take_outputs(shard) | (self._status(intake) if now >= report_at else {})
                    checkpoint, offsets = journal.checkpoint(now - (committed_at or now)), dict(shard.offsets)
                    record_metrics = tally(intake.take_oldest_ms())
                    await writer.send(writes)
                    await writer.commit(checkpoint, offsets)
                    record_metrics()
                    committed_at = now
                    self.progress_at = max(self.progress_at, intake.answered_at)
                    if drained:
                        drained.set()
                    if intake.failure:
                        raise intake.failure
                elif shard.outbox:
                    await writer.send(self._take_outputs(shard))
                else:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(commit_at - now):
                            await self._wake.wait()
        finally:
            self.intake = None

    def _take_outputs(self, shard: Shard) -> dict[TopicPartition, Sequence[Output]]:
        topics, outbox, shard.outbox = self._settings.topics, shard.outbox, Outbox()
        rekeyed: dict[TopicPartition, list[Output]] = defaultdict(list)
        numbers = list(range(self._counts[topics.rekeyed]))
        for key, value in outbox.rekeyed:
            rekeyed[TopicPartition(topics.rekeyed, DefaultPartitioner()(key, numbers, numbers))].append((key, value))
        return {
            self._output(topics.predictions): outbox.predictions,
            self._output(topics.trips): outbox.trips,
            self._output(topics.rejects): outbox.rejects,
            **rekeyed,
        }

    def _output(self, topic: str) -> TopicPartition:
        """A vehicle's pings are in one partition, so its outputs are too."""
        return TopicPartition(topic, self.number % self._counts[topic])

    def _status(self, intake: Intake) -> dict[TopicPartition, Sequence[Output]]:
        shard, now_ms = intake.shard, time.time_ns() // 1_000_000
        self._reported_at = time.monotonic()
        counted = ("pings", "predictions", "rejects", "thinned", "trips", "rekeyed", "lost_offsets")
        app_id, lag, open_trips = self._settings.topics.app_id, intake.lag(), shard.fleet.open_trips()
        status = {
            "schema": SCHEMA,
            "id": f"{app_id}-{self.number}-{now_ms}",
            "app_id": app_id,
            "partition": self.number,
            "ts": now_ms / 1000,
            **{name: shard.counts[name] for name in counted},
            "rejects_by_reason": shard.reasons,
            "lag": lag,
            "open_trips": open_trips,
            "model": self._pipeline.predictor.name,
        }
        self._metrics.show(self.number, lag, open_trips)
        return {
            self._output(self._settings.topics.status): [(f"{app_id}-{self.number}".encode(), orjson.dumps(status))]
        }
