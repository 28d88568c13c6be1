"""What all messages share: their base classes, and the types of their fields."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Final, Literal

from msgspec import Meta, Struct

SCHEMA: Final = 1  # the format of the messages that are written

Name = Annotated[str, Meta(max_length=512)]
Lat = Annotated[float, Meta(ge=-90, le=90)]
Lon = Annotated[float, Meta(ge=-180, le=180)]
Time = Annotated[float, Meta(ge=-1e11, le=1e11, description="Unix seconds.")]
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Bounds = Annotated[tuple[Lon, Lat, Lon, Lat], Meta(description="West, south, east, north.")]


class Message(Struct, kw_only=True, omit_defaults=True):
    """The value of a Kafka record. A field that has a default is left out of the JSON when it has no other value."""

    TOPIC: ClassVar[str]  # by default
    COLUMNS: ClassVar[dict[str, str]] = {}  # of `predict`'s CSV: each heading, and the path to its field
    ROWS: ClassVar[str | None] = None  # a list field, if tables have a row for each of its items

    def row(self) -> dict[str, object] | None:
        """Its cells in `tail`'s table, by heading. With None, the table has a column for each field."""
        return None


class Output(Message, kw_only=True):
    schema: Literal[1]
    id: Name


class OfTrip(Output, kw_only=True):
    vehicle_id: Name
    trip_id: Name
    run: Annotated[Name, Meta(description="Echoed from the pings.")] | None = None


def message_types(base: type[Message] = Message) -> Iterator[type[Message]]:
    """Every imported type that names a topic, those of a user's own tasks included."""
    for kind in base.__subclasses__():
        if "TOPIC" in vars(kind):
            yield kind
        yield from message_types(kind)


def rows_of(kind: type[Message], message: dict[str, Any]) -> list[dict[str, Any]]:
    """A parsed message as the rows of a table: itself, or a copy for each item of its `ROWS`, with that item alone."""
    if kind.ROWS is None or not message[kind.ROWS]:
        return [message]
    return [message | {kind.ROWS: [item]} for item in message[kind.ROWS]]


def minutes_and_seconds(seconds: int | None) -> str:
    """A time to go, as a cell of `tail`'s table."""
    return "" if seconds is None else f"{seconds // 60:3}:{seconds % 60:02}"
