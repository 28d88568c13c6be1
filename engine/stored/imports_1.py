"""Memory on its way into an app, in format 1.

It goes through the app's internal topic, beside the envelopes. Those who send pings cannot write there, nobody else
reads there, and it expires as pings do. Each Kafka record has no key, and is one `Delivery` in MessagePack, in the
partition of its vehicles' home. Each type is an array of its fields, in order.
"""

from typing import Final, Literal

from msgspec import DecodeError, Struct, msgpack

TAG: Final = "memory 1"  # where an envelope has its format
DELIVERY_BYTES = 400_000  # a delivery is closed once it has this many


class Item(Struct, frozen=True, array_like=True, gc=False):
    """One stored record of a vehicle's memory. The first byte of its value is the format of that."""

    vehicle_id: str
    shared: bool
    value: bytes  # a `SharedTrip` of the fleet's memory, or else a `Page` that has all the vehicle's own trips


class Delivery(Struct, frozen=True, array_like=True):
    tag: Literal["memory 1"]
    items: list[Item]  # a vehicle's own trips come before those that it shares

    def encode(self) -> bytes:
        return msgpack.encode(self)


_DECODER = msgpack.Decoder(Delivery)


def open_delivery(key: bytes | None, value: bytes | None) -> Delivery | None:
    """None for a record that is no delivery."""
    if key or not value:
        return None
    try:
        return _DECODER.decode(value)
    except DecodeError:
        return None
