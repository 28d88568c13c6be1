"""What producers send. The worker reads these with its own, more lenient, code in `tracks`."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from boundfor.messages.base import Lat, Lon, Message

Id = Annotated[str, Meta(min_length=1, max_length=256)] | int
OptionalId = Annotated[str, Meta(max_length=256)] | int | None
Moment = Annotated[float | str, Meta(description="Unix time, or ISO 8601 with a zone.")]


class GoingTo(Struct, omit_defaults=True):
    """A stop: a site's name, or a position."""

    site: Id | None = None
    lat: Lat | None = None
    lon: Lon | None = None
    due_ts: Moment | None = None
    id: Id | None = None
    dwell_s: Annotated[float, Meta(ge=0, le=604_800, description="How long it is expected to stay.")] | None = None
    passing: Annotated[bool | None, Meta(description="Whether passing is enough.")] = field(default=None, name="pass")


Plan = Annotated[list[GoingTo], Meta(max_length=200)]


class Ping(Message):
    """A position report. The worker also reads looser shapes, and ignores other fields."""

    TOPIC = "gps.pings"

    vehicle_id: Id
    ts: Moment
    lat: Annotated[
        Lat | str | None, Meta(description="Needed, like lon, unless end, going_to or trip-when is given.")
    ] = None
    lon: Lon | str | None = None
    trip_id: OptionalId = None
    end: bool | None = None
    meta: Annotated[dict[str, Any], Meta(max_length=16)] | None = None
    run: OptionalId = None
    accuracy: Annotated[float | None, Meta(description="Metres, as the tracker states it.")] = None
    device_ts: Annotated[Moment | None, Meta(description="When a ping that repeats an older position was made.")] = None
    going_to: Annotated[GoingTo | Plan | None, Meta(description="Its stops. null clears them.")] | UnsetType = UNSET


class Tap(Message):
    """One tap of a card, from 1990 to 2099, keyed by rider. A record with a key and a null value erases that rider."""

    TOPIC = "transit.taps"

    rider_id: Id
    ts: Moment
    station: Id
    direction: Literal["in", "out"]
    run: Annotated[OptionalId, Meta(description="Set by replay. All runs share one history for a rider.")] = None
