"""The floor for Kafka: aiokafka reads, parses, writes and sends JSON, with no model, state or transaction."""

import os

import orjson
import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer


async def main():
    brokers, topic = os.environ["BOUNDFOR_BROKERS"], os.environ["BOUNDFOR_PREDICTIONS_TOPIC"]
    async with (
        AIOKafkaConsumer(
            os.environ["BOUNDFOR_PINGS_TOPIC"],
            bootstrap_servers=brokers,
            group_id=os.environ["BOUNDFOR_APP_ID"],
            auto_offset_reset="earliest",
        ) as consumer,
        AIOKafkaProducer(bootstrap_servers=brokers, max_batch_size=900_000) as producer,
    ):
        while True:
            for source, records in (await consumer.getmany(timeout_ms=200, max_records=4000)).items():
                batch = producer.create_batch()
                for record in records:
                    assert batch.append(key=record.key, value=orjson.dumps(orjson.loads(record.value)), timestamp=None)
                await (await producer.send_batch(batch, topic, partition=source.partition))


if __name__ == "__main__":
    uvloop.run(main())
