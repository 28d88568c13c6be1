"""Writes a bridge's records to Kafka, and says whether Kafka has them."""

import asyncio
import logging
from collections.abc import Sequence

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from boundfor.stream.bridges.records import Record
from boundfor.stream.kafka.aiokafka_hooks import discard
from boundfor.stream.kafka.connection import Client

log = logging.getLogger(__name__)

PATIENCE_S = 10  # Traccar's client waits 15 s for an answer
_RETRY_S = 1
_BATCH_BYTES = 512 * 1024


class Sink:
    """A producer that connects when it is first needed, and again after any failure."""

    def __init__(self, client: Client, topic: str) -> None:
        self._client = client
        self.topic = topic
        self._producer: AIOKafkaProducer | None = None
        self._connecting = asyncio.Lock()
        self._failing = False

    async def write(self, records: Sequence[Record]) -> bool:
        """Writes the records, and returns whether every replica in sync has them all.

        After False, some may still have been written.
        """
        if not records:
            return True
        producer = None
        try:
            async with asyncio.timeout(PATIENCE_S):
                producer = await self._connected()
                deliveries = [await producer.send(self.topic, record.value, record.key) for record in records]
                await asyncio.gather(*deliveries)
        except (KafkaError, OSError) as error:
            if not self._failing:
                log.error("Kafka is not taking pings on %s: %s", self.topic, str(error) or "no answer")
            self._failing = True
            if producer is self._producer:  # it would retry for ever, or be left with a gap in its sequence numbers
                await self.close()
            return False
        if self._failing:
            log.info("Kafka is taking pings again")
        self._failing = False
        return True

    async def write_patiently(self, records: Sequence[Record]) -> None:
        """Writes the records, trying until Kafka has them."""
        while not await self.write(records):
            await asyncio.sleep(_RETRY_S)

    async def close(self) -> None:
        producer = self._producer
        self._producer = None
        if producer:
            await discard(producer)

    async def _connected(self) -> AIOKafkaProducer:
        async with self._connecting:
            if not self._producer:
                producer = AIOKafkaProducer(**self._client, enable_idempotence=True, max_batch_size=_BATCH_BYTES)
                try:
                    await producer.start()
                except BaseException:
                    await discard(producer)
                    raise
                self._producer = producer
            return self._producer
