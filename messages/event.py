"""What a dispatcher acts on."""

from datetime import UTC, datetime
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from boundfor.messages.base import Count, Lat, Lon, Name, OfTrip, Share, Time, minutes_and_seconds

EventType = Literal["departed", "approaching", "withdrawn", "late", "arrived", "skipped", "lost"]


class Event(OfTrip, kw_only=True):
    """A vehicle has set off, is about to reach a place, will be late, has arrived, has left out a stop, or is lost."""

    TOPIC = "gps.events"
    COLUMNS: ClassVar[dict[str, str]] = {
        name.upper(): name for name in ("ts", "vehicle_id", "trip_id", "type", "site", "eta_s", "probability", "stop")
    }

    type: EventType
    ts: Time
    site: Name | None
    # With a factory, null is written and not left out. Earlier releases wrote no such field.
    stop: Annotated[Name | None, Meta(description="Its stop's id.")] = field(default_factory=lambda: None)
    lat: Annotated[Lat, Meta(description="Where the vehicle was.")]
    lon: Lon
    eta_s: Count | None = None
    probability: Share | None = None
    due_ts: Time | None = None

    def row(self) -> dict[str, object]:
        return {
            "vehicle": self.vehicle_id,
            "time (UTC)": f"{datetime.fromtimestamp(max(self.ts, 0), UTC):%H:%M:%S}",
            "event": self.type,
            "site": self.site or "",
            "stop": self.stop or "",
            "arrives in": minutes_and_seconds(self.eta_s),
        }
