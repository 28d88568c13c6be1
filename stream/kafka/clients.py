"""The connections and metadata that a worker's producers share.

Each of aiokafka's producers would have its own, and their cost would grow with the square of the homes.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiokafka import AIOKafkaClient

from boundfor.stream.kafka.connection import CONNECT_TIMEOUT_S, Client

RETRY_MS = 10
_CLIENTS = 8  # a broker answers one request of a connection at a time, so a single one would make commits queue


@dataclass
class _Shared:
    client: AIOKafkaClient
    users: int = 0
    has_started: bool = False
    starting: asyncio.Lock = field(default_factory=asyncio.Lock)


class ClientPool:
    """Lends each home one of a few clients."""

    def __init__(self, settings: Client, app_id: str) -> None:
        self._settings = settings
        self.app_id = app_id
        self._lendable: dict[int, _Shared] = {}

    @asynccontextmanager
    async def borrow(self, home: int) -> AsyncIterator[AIOKafkaClient]:
        """A started client. Once any home gives it back it is lent no more, so a home that has failed starts afresh."""
        slot = home % _CLIENTS
        if slot not in self._lendable:
            client = AIOKafkaClient(**self._settings, client_id=self.app_id, retry_backoff_ms=RETRY_MS)
            self._lendable[slot] = _Shared(client)
        shared = self._lendable[slot]
        shared.users += 1
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S), shared.starting:
                if not shared.has_started:
                    await shared.client.bootstrap()
                    shared.has_started = True
            yield shared.client
        finally:
            if self._lendable.get(slot) is shared:
                del self._lendable[slot]
            shared.users -= 1
            if not shared.users:
                await shared.client.close()
