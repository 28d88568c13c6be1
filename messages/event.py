"""What a dispatcher acts on."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta

from boundfor.messages.base import Count, Lat, Lon, Name, OfTrip, Share, Time, minutes_and_seconds

EventType = Literal["departed", "approaching", "withdrawn", "late", "arrived"]


class Event(OfTrip, kw_only=True):
    """A trip has begun or ended, is about to reach a place, has gone elsewhere after all, or will be late."""

    TOPIC = "gps.events"
    COLUMNS = {name.upper(): name for name in ("ts", "vehicle_id", "trip_id", "type", "site", "eta_s", "probability")}

    type: EventType
    ts: Time
    site: Name | None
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
            "arrives in": minutes_and_seconds(self.eta_s),
        }
