"""Faust's Kafka driver, changed through private hooks: hence the exact pins of Faust, mode and aiokafka.

Faust spends about 100 µs on an event, so a whole poll is made one event. It also commits offsets for work
that may have failed, so here it commits none: the worker says where to read, and commits in its transactions.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import faust.app
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, Message

from boundfor.stream.kafka.aiokafka_hooks import OnDemandConsumer
from boundfor.stream.kafka.connection import Client
from boundfor.stream.kafka.polls import Fetched, PollSchedule

POLL_RECORDS = 4000
_PAUSE_S = 0.003  # at least, after each poll, in which commits get the loop to themselves
_LOST_EVENT_S = 1.0
_UNASSIGNED_WAIT_S = 0.02


@dataclass(eq=False, repr=False)  # Faust logs events, and these hold positions
class Poll:
    """One event: all that a poll has fetched."""

    fetched: dict[TopicPartition, Fetched]
    out_of_range: Sequence[TopicPartition] = ()

    def has_records(self) -> bool:
        return any(fetched.records for fetched in self.fetched.values())

    def is_behind(self) -> bool:
        """Whether it has brought only the beginning of what there is to read."""
        return self.has_records() and any(each.stop < (each.log_end or 0) for each in self.fetched.values())


class PollTarget(Protocol):
    """The worker, as the consumer sees it."""

    ready_for_poll: asyncio.Event
    polls: PollSchedule

    def positions(self) -> Mapping[TopicPartition, int]:
        """Where to read next, in the partitions that can take records now."""

    def has_more(self) -> bool:
        """Whether records are waiting to be processed, so that a poll must not wait for others."""

    def longest_wait_ms(self) -> int:
        """How long a poll may wait at the broker for records."""


class App(faust.App):
    """Faust without its producer, its web server and its offset commits."""

    class BootStrategy(faust.app.BootStrategy):
        enable_kafka_producer = False
        enable_web = False

    def __init__(
        self, app_id: str, client: Client, session_timeout_s: float, assignor: type, target: PollTarget
    ) -> None:
        super().__init__(
            app_id,
            loop=asyncio.get_running_loop(),
            broker_session_timeout=session_timeout_s,
            broker_request_timeout=session_timeout_s + 30,
            stream_buffer_maxsize=2,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
        )
        self.client = client
        self.assignor_class = assignor
        self.target = target

    def failure(self) -> BaseException | None:
        """What has stopped the app or kept it out of its group, if anything has.

        aiokafka tells of a refusal to join only at the next poll, and Faust polls only once it has joined.
        """
        faust_consumer: Any = self.consumer
        consumer = faust_consumer._thread._consumer
        coordinator = consumer and consumer._coordinator
        return self._crash_reason or (coordinator and coordinator._pending_exception)

    def _create_directories(self) -> None:
        """Does nothing, as nothing is kept on disk."""

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self)


class _Thread(stock.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        app: Any = self.app
        session_ms = round(app.conf.broker_session_timeout * 1000)
        return OnDemandConsumer(
            **app.client,
            client_id=app.conf.id,
            group_id=app.conf.id,
            partition_assignment_strategy=[app.assignor_class],
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=session_ms + 15_000,
            request_timeout_ms=session_ms + 30_000,
            max_poll_interval_ms=3_600_000,  # the watchdog sees to a worker that is stuck
            metadata_max_age_ms=5000,  # how soon partitions that are added get read
        )

    async def poll(self, positions: Mapping[TopicPartition, int], wait_ms: int) -> Poll:
        """Fetches from these positions. It runs in the consumer's own thread."""
        consumer: Any = self._ensure_consumer()
        subscription = consumer._subscription.subscription
        assignment: Any = subscription.assignment if subscription else None
        states = _seek(consumer, assignment, positions) if assignment and assignment.active else {}
        if not states:
            await asyncio.sleep(min(_UNASSIGNED_WAIT_S, wait_ms / 1000))
            return Poll({})
        await consumer.fetch(assignment, {tp: positions[tp] for tp in states}, wait_ms)
        if not assignment.active:
            return Poll({})
        try:
            records = await consumer.getmany(*states, max_records=POLL_RECORDS)
        except OffsetOutOfRangeError as error:
            return Poll({}, list(error.args[0]) if assignment.active else ())
        if not assignment.active:
            return Poll({})
        fetched = {
            tp: Fetched(
                positions[tp], state.position, records.get(tp, ()), state.lso, state.timestamp or 0, state.highwater
            )
            for tp, state in states.items()
        }
        return Poll(fetched)


def _seek(
    consumer: AIOKafkaConsumer, assignment: Any, positions: Mapping[TopicPartition, int]
) -> dict[TopicPartition, Any]:
    """Sets each assigned partition to be read from its position, and returns aiokafka's state of each."""
    states = {tp: assignment.state_value(tp) for tp in positions if tp in assignment.tps}
    for tp, state in states.items():
        if not state.has_valid_position or state.position != positions[tp]:
            consumer.seek(tp, positions[tp])
    return states


class _Consumer(stock.Consumer):
    _is_behind = False
    _records_at: float | None = None  # when the last poll came, if it brought records

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        app: Any = self.app
        thread: Any = self._thread
        if not self.flow_active:
            await self.wait(self.can_resume_flow)  # type: ignore[arg-type]
        with suppress(TimeoutError):  # Faust drops queued events in a rebalance; they are simply read again
            async with asyncio.timeout(_LOST_EVENT_S):
                await app.target.ready_for_poll.wait()
        wait_ms = await self.wait_until_due(app.target)
        polling = asyncio.run_coroutine_threadsafe(thread.poll(app.target.positions(), wait_ms), thread.thread_loop)
        poll = await asyncio.wrap_future(polling)
        self._is_behind = poll.is_behind()
        self._records_at = time.monotonic() if poll.has_records() else None
        tp = next(iter(self.assignment()), None) if self.flow_active else None  # any that the agent reads will do
        if tp:
            app.target.ready_for_poll.clear()
            yield tp, _as_message(poll, tp, app.consumer_generation_id)

    async def wait_until_due(self, target: PollTarget) -> int:
        """Lets records gather for the next poll. Returns how long that may wait at the broker if there are none."""
        has_backlog = self._is_behind or target.has_more()
        now = time.monotonic()
        if self._records_at and not has_backlog:
            target.polls.note_records(self._records_at, now - self._records_at)
        due_in_s = 0 if has_backlog else target.polls.due_at - now
        await asyncio.sleep(max(_PAUSE_S, due_in_s))
        return 0 if due_in_s > 0 or target.has_more() else target.longest_wait_ms()

    async def perform_seek(self) -> None:
        """Does nothing, as every poll says where it reads from."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Does nothing, as Faust's own checks would report that it never commits."""


def _as_message(poll: Poll, tp: TP, generation: int) -> Message:
    value: Any = poll
    return Message(
        topic=tp.topic,
        partition=tp.partition,
        offset=0,
        timestamp=0,
        timestamp_type=0,
        headers=None,
        key=None,
        value=value,
        checksum=None,
        serialized_key_size=0,
        serialized_value_size=0,
        tp=tp,
        generation_id=generation,
    )


class _Transport(stock.Transport):
    Consumer = _Consumer
