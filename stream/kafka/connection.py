"""Connecting to Kafka, and saying why that failed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from boundfor.tracks.errors import BoundforError

Client = dict[str, Any]  # keyword arguments for any aiokafka client: where the brokers are, and how to log in

CONNECT_TIMEOUT_S = 15


@asynccontextmanager
async def connected(kafka_client: Any, client: Client) -> AsyncIterator[Any]:
    """Starts and stops any aiokafka client. Failing to connect is one clear line."""
    try:
        try:
            await asyncio.wait_for(kafka_client.start(), CONNECT_TIMEOUT_S)
        except (KafkaError, OSError) as error:
            secured = client.get("security_protocol", "PLAINTEXT") != "PLAINTEXT"
            advice = "check the address, certificates and login" if secured else "start one with `boundfor broker`"
            where = ",".join(client["bootstrap_servers"])
            raise BoundforError(f"cannot reach Kafka at {where}: {advice}, or give --brokers") from error
        yield kafka_client
    finally:
        await (kafka_client.close if isinstance(kafka_client, AIOKafkaAdminClient) else kafka_client.stop)()
