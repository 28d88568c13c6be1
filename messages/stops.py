"""When each stop of a plan will be reached."""

from datetime import UTC, datetime
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from boundfor.messages.base import Lat, Lon, Name, Output, Time, minutes_and_seconds


class StopTime(Struct, gc=False):
    id: Annotated[Name, Meta(description="As the plan gave it.")] | None
    site: Name | None
    lat: Lat
    lon: Lon
    due_ts: Time | None
    arrives_ts: Time
    arrives_80_ts: tuple[Time, Time]


class Stops(Output, kw_only=True):
    """The stops that a vehicle has still to make, in the order expected. It is empty once there are no more."""

    TOPIC = "gps.stops"
    ROWS = "stops"
    COLUMNS: ClassVar[dict[str, str]] = {
        "TS": "ts",
        "VEHICLE_ID": "vehicle_id",
        "STOP": "stops.0.id",
        "SITE": "stops.0.site",
        "LATITUDE": "stops.0.lat",
        "LONGITUDE": "stops.0.lon",
        "DUE_TS": "stops.0.due_ts",
        "ARRIVES_TS": "stops.0.arrives_ts",
        "EARLIEST_TS": "stops.0.arrives_80_ts.0",
        "LATEST_TS": "stops.0.arrives_80_ts.1",
    }

    vehicle_id: Name
    run: Annotated[Name, Meta(description="Echoed from the pings.")] | None = None
    ts: Time
    lat: Annotated[Lat, Meta(description="Where the vehicle was last seen.")]
    lon: Lon
    seen_ts: Annotated[Time, Meta(description="When that was. It is before ts if no ping led to this message.")]
    stops: Annotated[list[StopTime], Meta(max_length=200)]

    def row(self) -> dict[str, object]:
        cells: dict[str, object] = {"vehicle": self.vehicle_id, "stops left": len(self.stops)}
        if not self.stops:
            return cells | dict.fromkeys(("next", "arrives in", "between (UTC)", "last at (UTC)"), "")
        first = self.stops[0]
        return cells | {
            "next": first.site or first.id or f"{first.lat:.4f}, {first.lon:.4f}",
            "arrives in": minutes_and_seconds(max(0, round(first.arrives_ts - self.ts))),
            "between (UTC)": " and ".join(map(_time_of_day, first.arrives_80_ts)),
            "last at (UTC)": _time_of_day(self.stops[-1].arrives_ts),
        }


def _time_of_day(ts: float) -> str:
    return f"{datetime.fromtimestamp(max(ts, 0), UTC):%H:%M}"
