"""Quix Streams with our own cleaning, predictor and encoder, and each trip's fixes in its state store.

Its dataframe hands over one row at a time, where the model is slowest. A batching sink is the documented way
to get rows in bulk, so the model runs there. Such a sink is at-least-once, which spares Quix transactions.

With the argument `exactly-once`, Quix commits a transaction at each checkpoint. It has no documented way to put a
sink's output in that, so the sink then writes with the application's own, private, producer.
"""

import os
import struct
import sys

import orjson
from confluent_kafka import Producer
from quixstreams import Application
from quixstreams.sinks import BatchingSink

from boundfor.engine.encoding.encoder import Encoder
from boundfor.engine.pings.processor import PingProcessor
from boundfor.engine.state import Record
from boundfor.models.bundle import SHIPPED, load_predictor
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire

BROKERS = os.environ["BOUNDFOR_BROKERS"]
FIX = struct.Struct("<dff")


class Predictions(BatchingSink):
    def __init__(self, producer):
        super().__init__()
        self.producer = producer

    def setup(self):
        self.pipeline = PingProcessor(load_predictor(SHIPPED), Wire(), Rules())
        self.state = self.pipeline.new_state()
        self.encoder = Encoder()

    def write(self, batch):
        records = [Record(batch.topic, batch.partition, row.offset, 0, row.key, row.value) for row in batch]
        self.encoder.post(self.pipeline.process([(self.state, records)]), [self.state])
        outbox, self.state.misses = self.state.take_outbox(), []
        for kind in ("predictions", "trips", "rejects"):
            topic = os.environ[f"BOUNDFOR_{kind.upper()}_TOPIC"]
            for key, value in outbox[kind]:
                self.producer.produce(topic, value, key, partition=batch.partition)

    def flush(self):
        super().flush()
        if isinstance(self.producer, Producer):  # Quix flushes its own
            self.producer.flush()


def store(value, state):
    ping = orjson.loads(value)
    if ping.get("end"):
        state.delete(ping["trip_id"])
    else:
        fix = FIX.pack(ping["ts"], ping["lat"], ping["lon"])
        state.set_bytes(ping["trip_id"], state.get_bytes(ping["trip_id"], b"") + fix)


if __name__ == "__main__":
    (guarantee,) = sys.argv[1:]
    app = Application(
        BROKERS,
        consumer_group=os.environ["BOUNDFOR_APP_ID"],
        auto_offset_reset="earliest",
        commit_interval=0.1,  # predictions leave at each commit, so it must be as short as boundfor's
        processing_guarantee=guarantee,
        state_dir=os.environ["PEER_DIR"],
    )
    if guarantee == "exactly-once":
        producer = app._producer
    else:
        producer = Producer({"bootstrap.servers": BROKERS, "enable.idempotence": True})
    pings = app.topic(os.environ["BOUNDFOR_PINGS_TOPIC"], value_deserializer="bytes")
    app.dataframe(pings).update(store, stateful=True).sink(Predictions(producer))
    app.run()
