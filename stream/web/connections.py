"""Bounds the time, connections and bytes that a server's clients can hold, so that some cannot shut others out.

One measure decides who is cut off: how long a connection has kept the server waiting. That time counts only while the
server is free to read, and a request that was let in pays it off by sending its body or reading its answer.
"""

import asyncio
import logging
import sys
import time
from dataclasses import dataclass, field

from boundfor.stream.web.throttling import ThrottledWarning

log = logging.getLogger(__name__)

_TICK_S = 0.25
_GRACE_S = 0.75  # a full server cuts off no connection that has kept it waiting for less
_MIN_BYTES_PER_S = 1000
_SMALL_BYTES = 32 << 10  # any connection may hold this much
_MIN_LARGE = 4  # this many may hold more, whatever their size: the map of a great fleet is one answer


@dataclass(frozen=True, kw_only=True)
class Limits:
    connections: int = 1000
    patience_s: float = 25  # not a round number, or a tracker that reports that often would meet the closing door
    held_bytes: int = 64 << 20  # of requests and answers, on all connections

    def most_connections(self) -> int:
        """`connections`, or a third of the process's open files if that is fewer.

        Each that is cut off keeps its file for a moment after a newcomer has taken its place, and Kafka needs some.
        """
        if sys.platform == "win32":
            return self.connections
        import resource

        open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        return self.connections if open_files == resource.RLIM_INFINITY else min(self.connections, open_files // 3)


@dataclass(eq=False, slots=True)
class Connection:
    """What one client holds, and how long it has kept the server waiting."""

    transport: asyncio.Transport | None = None  # None until it is set up
    in_handler: bool = False
    is_owed_answer: bool = False  # its request is whole, so it is the client that waits
    received: int = 0  # bytes, since its last answer
    retained: int = 0  # bytes of its last request and answer, which aiohttp keeps until the next
    unsent: int = 0  # bytes of its answer, when we last looked
    waited_s: float = 0
    moved_at: float = field(default_factory=time.monotonic)

    @property
    def held(self) -> int:
        return self.received + self.retained

    @property
    def is_being_served(self) -> bool:
        """Whether a request was let in, and its answer has yet to leave. A refusal takes no time."""
        return self.in_handler or self.unsent > 0

    @property
    def is_idle(self) -> bool:
        """Whether it has had an answer, and asked nothing since."""
        return self.retained > 0 and not self.received and not self.is_being_served

    def restart_clock(self) -> None:
        self.waited_s = 0
        self.moved_at = time.monotonic()

    def credit(self, moved_bytes: int) -> None:
        self.waited_s = max(0, self.waited_s - moved_bytes / _MIN_BYTES_PER_S)
        self.moved_at = time.monotonic()

    def check_sending(self) -> None:
        """Credits what the client has read of its answer since the last check."""
        unsent = self.transport.get_write_buffer_size() if self.transport else 0
        if unsent < self.unsent:
            self.credit(self.unsent - unsent)
        self.unsent = unsent


class Connections:
    """The open connections of one server. It cuts off the slowest when a limit is reached."""

    def __init__(self, server_name: str, limits: Limits) -> None:
        self._limits = limits
        self.most = limits.most_connections()
        self._open: set[Connection] = set()
        self._held = 0
        self._any_open = asyncio.Event()
        self._may_have_room = asyncio.Event()
        self._too_slow = ThrottledWarning(
            log, f"The {server_name} closed a connection that kept it waiting for {limits.patience_s:g} s"
        )
        self._too_many = ThrottledWarning(
            log,
            f"The {server_name} is at its limit of {self.most} connections, and closed one that was stalled or idle",
        )
        self._too_large = ThrottledWarning(
            log,
            f"The {server_name} holds its limit of {limits.held_bytes >> 20} MB in requests and answers, "
            "and closed the slowest of the large ones",
        )

    @property
    def is_full(self) -> bool:
        return len(self._open) >= self.most

    async def add(self) -> Connection:
        """Waits until there is room for a newcomer, which a stalled connection may have to make."""
        while self.is_full:
            stalled = self._most_stalled()
            if stalled:
                self._cut_off(stalled)
                self._too_many.note()
            else:
                self._may_have_room.clear()
                await self._may_have_room.wait()
        connection = Connection()
        self._open.add(connection)
        self._any_open.set()
        return connection

    def remove(self, connection: Connection) -> None:
        if connection in self._open:
            self._open.remove(connection)
            self._held -= connection.held
            self._may_have_room.set()

    def note_received(self, connection: Connection, size: int) -> None:
        if connection.is_idle:
            connection.restart_clock()
        elif connection.in_handler:
            connection.credit(size)
        self._hold(connection, received=connection.received + size, retained=connection.retained)

    def note_answer(self, connection: Connection, retained: int) -> None:
        """Notes that an answer is about to be sent, after which the connection holds `retained` bytes."""
        connection.restart_clock()
        self._hold(connection, received=0, retained=retained)

    async def keep_time(self) -> None:
        """Counts how long each connection keeps the server waiting, for ever.

        It counts ticks and reads no clock, so that no client is blamed for a time when the server was busy.
        """
        while True:
            await self._any_open.wait()
            await asyncio.sleep(_TICK_S)
            for connection in list(self._open):
                self._tick(connection)
            self._may_have_room.set()
            if not self._open:
                self._any_open.clear()

    def _tick(self, connection: Connection) -> None:
        if connection.is_owed_answer:
            return
        connection.waited_s += _TICK_S
        connection.check_sending()
        if connection.waited_s >= self._limits.patience_s:
            if not connection.is_idle:
                self._too_slow.note()
            self._cut_off(connection)

    def _most_stalled(self) -> Connection | None:
        """The connection to give up for a newcomer, if any has kept the server waiting for long enough.

        Requests that were let in are safe while they have at most half of the places, so that clients without the token
        cannot push out a phone on a poor link.
        """
        stalled = [each for each in self._open if each.waited_s >= _GRACE_S and not each.is_owed_answer]
        candidates = [each for each in stalled if not each.is_being_served]
        if not candidates and sum(each.is_being_served for each in self._open) > self.most / 2:
            candidates = stalled
        return max(candidates, key=_slowness, default=None)

    def _hold(self, connection: Connection, *, received: int, retained: int) -> None:
        if connection not in self._open:
            return
        self._held += received + retained - connection.held
        connection.received = received
        connection.retained = retained
        if connection.held > _SMALL_BYTES and self._held > self._limits.held_bytes:
            self._free_bytes()

    def _free_bytes(self) -> None:
        """Cuts off the slowest of the connections that hold much, until the rest are within the limit."""
        large = [each for each in self._open if each.held > _SMALL_BYTES]
        candidates = [each for each in large if not each.is_owed_answer]
        for connection in candidates:
            connection.check_sending()
        candidates.sort(key=_slowness, reverse=True)
        for connection in candidates[: max(0, len(large) - _MIN_LARGE)]:
            if self._held <= self._limits.held_bytes:
                return
            if not connection.is_idle:
                self._too_large.note()
            self._cut_off(connection)

    def _cut_off(self, connection: Connection) -> None:
        self.remove(connection)
        if connection.transport:
            connection.transport.abort()  # `close` would wait for the client to read


def _slowness(connection: Connection) -> tuple[float, float]:
    return connection.waited_s, -connection.moved_at
