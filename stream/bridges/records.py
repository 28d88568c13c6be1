"""Makes records for gps.pings of what trackers send."""

from contextlib import suppress
from typing import NamedTuple

import orjson

from boundfor.messages.errors import UnusableError
from boundfor.tracks.erasure import read_erasure
from boundfor.tracks.ping import message_of_ping
from boundfor.tracks.values import MAX_ID_LENGTH
from boundfor.tracks.wire import FIELDS, MAX_RECORD_BYTES, Message, Wire, message_of

_OWNTRACKS_POSITIONS = ("location", "encrypted")  # it also sends cards, regions and the like


class Record(NamedTuple):
    key: bytes | None
    value: bytes


def record_of(wire: Wire, message: object, sender: str | None = None) -> Record:
    """The ping in our own shape, with the message's other fields kept for the worker's --trip-when and --field.

    `sender` is the vehicle, if the message names none.
    """
    if type(message) is not dict:
        raise UnusableError("not_an_object")
    try:
        ping = wire.read(message, _key_of(sender))
    except UnusableError as error:
        if error.reason != "missing_vehicle_id" or not sender:
            raise
        ping = wire.read(message | {"vehicle_id": sender})
    others = {name: value for name, value in message.items() if name not in FIELDS}
    try:
        value = orjson.dumps(others | message_of_ping(ping))
    except orjson.JSONEncodeError:  # nested too deeply
        raise UnusableError("too_large") from None
    if len(value) > MAX_RECORD_BYTES:
        raise UnusableError("too_large")
    return Record(ping.vehicle_id.encode(), value)


def records_of(wire: Wire, payload: bytes, sender: str | None = None) -> list[Record]:
    """The record for one payload, or none, from a sender that cannot be told of a mistake.

    What is no ping goes on as it is, for the worker to reject.
    """
    message: Message = {}
    with suppress(UnusableError):
        message = message_of(payload)
        return [record_of(wire, message, sender)]
    if not payload or message.get("_type", "location") not in _OWNTRACKS_POSITIONS:
        return []
    if read_erasure(payload):  # no sender may have a vehicle erased
        return []
    return [Record(_key_of(sender), payload[: MAX_RECORD_BYTES + 1])]


def _key_of(sender: str | None) -> bytes | None:
    """The sender as a key. One that is too long to be an id stays so, but is cut short, or Kafka might refuse it."""
    return sender[: MAX_ID_LENGTH + 1].encode(errors="replace") if sender else None
