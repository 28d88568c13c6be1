"""Makes records for gps.pings of what trackers send."""

from contextlib import suppress

import orjson

from boundfor.messages.errors import UnusableError
from boundfor.tracks.erasure import read_erasure
from boundfor.tracks.ping import message_of_ping
from boundfor.tracks.wire import FIELDS, MAX_RECORD_BYTES, Message, Wire, message_of

Record = tuple[bytes | None, bytes]  # key, value


def record_of(wire: Wire, message: object, sender: str | None = None) -> Record:
    """The ping in our own shape, with the message's other fields kept for the worker's --trip-when and --field.

    `sender` is the vehicle, if the message names none.
    """
    if type(message) is not dict:
        raise UnusableError("not_an_object")
    try:
        ping = wire.read(message, sender.encode(errors="replace") if sender else None)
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
    return ping.vehicle_id.encode(), value


def records_of(wire: Wire, payload: bytes, sender: str | None = None) -> list[Record]:
    """For a sender that cannot be told of a mistake. What is no ping goes on as it is, for the worker to reject."""
    message: Message = {}
    with suppress(UnusableError):
        return [record_of(wire, message := message_of(payload), sender)]
    # OwnTracks also sends cards, regions and the like. No sender may have a vehicle erased.
    if not payload or message.get("_type", "location") not in ("location", "encrypted") or read_erasure(payload):
        return []
    return [(sender.encode(errors="replace") if sender else None, payload[: MAX_RECORD_BYTES + 1])]
