"""The messages of every topic, as msgspec types: `msgspec.json.decode(record.value, type=Prediction)`."""

from boundfor.messages.base import Message, OfTrip, Output, message_types
from boundfor.messages.destination import Inbound, Prediction
from boundfor.messages.event import Event
from boundfor.messages.exit_station import ExitStation
from boundfor.messages.inputs import Ping, Tap
from boundfor.messages.mode import Mode
from boundfor.messages.next_cell import NextCell
from boundfor.messages.stops import Stops
from boundfor.messages.worker import Reject, Status, Trip

__all__ = [
    "Event",
    "ExitStation",
    "Inbound",
    "Message",
    "Mode",
    "NextCell",
    "OfTrip",
    "Output",
    "Ping",
    "Prediction",
    "Reject",
    "Status",
    "Stops",
    "Tap",
    "Trip",
    "message_types",
]
