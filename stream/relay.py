"""Two writers take turns at one partition, so that outputs never wait for a commit.

A commit takes several round trips, during which its producer can send nothing. So the next transaction begins at once
on the other producer. Its records go out after the first one's, and it commits only if the first one has.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager

from aiokafka import TopicPartition

from boundfor.stream.shard import Output
from boundfor.stream.topics import Client, Route
from boundfor.stream.transaction import STEP_TIMEOUT_S, Writer, fencing_writer

_OVERDUE_S = 0.5


class Relay:
    def __init__(self, first: Writer, second: Writer, wake: Callable[[], None]) -> None:
        self.writer, self._other, self._wake = first, second, wake
        self._ahead: list[asyncio.Future[object]] = []  # the other writer's outputs that are still on their way
        self._committing: asyncio.Task[None] | None = None
        self._handed_at = 0.0

    async def send(self, writes: Mapping[TopicPartition, Sequence[Output]]) -> None:
        if self._ahead:
            async with asyncio.timeout(STEP_TIMEOUT_S):
                await asyncio.gather(*self._ahead)
            self._ahead = []
        await self.writer.send(writes)

    async def hand_over(
        self, checkpoint: Sequence[Output], offsets: Mapping[str, int], then: Callable[[], None]
    ) -> None:
        """Sets what has been sent to commit in the background, and `then` to be called if it does."""

        async def commit(writer: Writer) -> None:
            try:
                await writer.commit(checkpoint, offsets)
                then()
            finally:
                self._wake()

        await self.settle()
        self._ahead, self._committing = self.writer.in_flight(), asyncio.create_task(commit(self.writer))
        self.writer, self._other, self._handed_at = self._other, self.writer, time.monotonic()

    def busy(self) -> bool:
        return bool(self._committing and not self._committing.done())

    def overdue(self) -> bool:
        return self.busy() and time.monotonic() - self._handed_at > _OVERDUE_S

    async def settle(self) -> None:
        """Waits for the commit that is under way, and raises if it failed."""
        if self._committing:
            await self._committing

    def check(self) -> None:
        if self._committing and self._committing.done():
            self._committing.result()

    async def abandon(self) -> None:
        task = self._committing
        while task and not task.done():  # aiokafka can swallow a cancellation
            task.cancel()
            await asyncio.wait([task], timeout=0.05)
        if task and not task.cancelled():
            task.exception()  # seen, so that asyncio does not report it


@asynccontextmanager
async def fencing_relay(
    client: Client, app_id: str, route: Route, number: int, wake: Callable[[], None]
) -> AsyncIterator[Relay]:
    """Fences one side and then the other, and the first must write first.

    So of two workers that each win one side, only one gets past recovery, and it stops at its first hand-over.
    """
    async with (
        fencing_writer(client, app_id, route, number, "a") as first,
        fencing_writer(client, app_id, route, number, "b") as second,
    ):
        relay = Relay(first, second, wake)
        try:
            yield relay
        finally:
            await relay.abandon()
