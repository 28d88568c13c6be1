"""`boundfor erase`"""

import asyncio
import sys

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from boundfor.cli.options import KafkaOptions, TopicOptions
from boundfor.replay.producer import PATIENCE_S
from boundfor.stream.kafka.connection import Client, connected
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.values import MAX_ID_LENGTH


def erase(*riders: str, kafka: KafkaOptions = KafkaOptions(), topics: TopicOptions = TopicOptions()) -> None:
    """Have the workers forget these riders' journeys. This cannot be undone.

    Parameters
    ----------
    riders
        Their ids, exactly as in the taps.
    """
    if not riders or not all(0 < len(rider) <= MAX_ID_LENGTH for rider in riders):
        raise BoundforError(f"give the id of each rider to erase, of 1 to {MAX_ID_LENGTH} characters")
    keys, topic = {rider.encode(errors="surrogateescape") for rider in riders}, topics.topics().taps
    asyncio.run(_send_tombstones(kafka.client(), topic, keys))
    print(f"asked on {topic} for {len(keys):,} to be erased", file=sys.stderr)


async def _send_tombstones(client: Client, topic: str, keys: set[bytes]) -> None:
    """To every partition, so that one follows each tap that has yet to be passed on to its rider's."""
    async with connected(AIOKafkaAdminClient(**client), client) as admin:
        if topic not in await admin.list_topics():
            raise BoundforError(f"there is no topic {topic}, so nothing was erased: check --taps-topic")
    try:
        async with asyncio.timeout(PATIENCE_S), connected(AIOKafkaProducer(**client, acks="all"), client) as producer:
            numbers = await producer.partitions_for(topic)
            await asyncio.gather(*[await producer.send(topic, None, key, n) for key in keys for n in numbers])
    except (KafkaError, TimeoutError) as error:
        raise BoundforError(f"Kafka did not confirm the erasure ({error!r}): repeat the command") from error
