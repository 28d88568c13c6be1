"""`boundfor`, with traps laid in it from outside. The file that $FAULT_FILE names arms one, once."""

import asyncio
import os
import signal
from pathlib import Path

from aiokafka import AIOKafkaProducer

from boundfor.cli.main import main
from boundfor.engine.pings.processor import PingProcessor
from boundfor.stream.kafka.transactions import Writer

ARMED = Path(os.environ["FAULT_FILE"])
SLOW = ARMED.with_suffix(".slow")  # a recovery hangs for as long as this exists
SUFFIXES = {"predictions": "", "exit_stations": " of taps"}
broken = []
writing = {}  # producers with predictions in their open transaction, and the kind of those


def sprung(fault):
    if ARMED.exists() and ARMED.read_text() == fault:
        ARMED.unlink()
        return True
    return False


def reach(step, producer):
    for action in ("KILL", "STOP"):
        if producer in writing and sprung(f"{action} {step}{SUFFIXES[writing[producer]]}"):
            os.kill(os.getpid(), getattr(signal, f"SIG{action}"))


def around(owner, name):
    def install(wrapper):
        original = getattr(owner, name)
        setattr(owner, name, lambda *arguments, **options: wrapper(original, *arguments, **options))

    return install


@around(AIOKafkaProducer, "send_batch")
async def send_batch(original, producer, batch, topic, *, partition):
    kind = topic.rpartition("-")[2]
    if kind in SUFFIXES:
        writing[producer] = kind
    if sprung(f"refuse {kind}"):  # the broker itself turns this write down, as too large
        batch = producer.create_batch()
        batch.append(key=b"key", value=bytes(2_000_000), timestamp=None)
    delivery = await original(producer, batch, topic, partition=partition)
    if ARMED.exists():
        await asyncio.wait([delivery])
        reach(f"after {kind}", producer)
    return delivery


@around(AIOKafkaProducer, "send_offsets_to_transaction")
async def send_offsets(original, producer, *arguments):
    await original(producer, *arguments)
    reach("after offsets", producer)


@around(AIOKafkaProducer, "commit_transaction")
async def commit_transaction(original, producer):
    committing = asyncio.ensure_future(original(producer))
    if ARMED.exists():
        await asyncio.sleep(0.001)
        reach("during commit", producer)
    await committing
    reach("after commit", producer)
    writing.pop(producer, None)


@around(Writer, "read_changelog")
async def read_changelog(original, *arguments):
    await original(*arguments)
    if sprung("slow recovery"):
        SLOW.touch()
        while SLOW.exists():
            await asyncio.sleep(0.1)


@around(PingProcessor, "process")
def process(original, processor, work, present_ms):
    """It raises last of all, when the state has been changed and the outputs are ready to go."""
    batch = original(processor, work, present_ms)
    pings = [record.decoded or processor.decode(record) for _, records in work for record in records]
    if pings and sprung("model breaks for good"):
        broken.append(True)
    if pings and (broken or sprung("model raises once")):
        raise RuntimeError("the model broke")
    if any(getattr(ping, "vehicle_id", "").startswith("poison") for ping in pings):
        raise RuntimeError("a record is poison")
    return batch


if os.environ.get("BREAK_COMMIT_ORDER"):

    @around(Writer, "commit")
    async def commit_outputs_before_state(original, writer, checkpoint, offsets):
        kind = writing.get(writer._producer)
        await original(writer, [], offsets)
        if kind:
            writing[writer._producer] = kind  # so that traps in the second half spring too
        await original(writer, checkpoint, offsets)


main()
