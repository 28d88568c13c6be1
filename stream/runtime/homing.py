"""Which partition a key belongs to."""

from aiokafka.partitioner import murmur2

from boundfor.stream.runtime.state import IN_ORDER


def home_of(key: bytes, partitions: int) -> int:
    """The partition that a Java producer would choose."""
    return int(murmur2(key.rstrip(IN_ORDER)) & 0x7FFFFFFF) % partitions
