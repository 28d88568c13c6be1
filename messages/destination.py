"""The messages of the destination task."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from boundfor.messages.base import Bounds, Count, Lat, Lon, Name, OfTrip, Share, Time
from boundfor.messages.worker import OfPartition

Expected = Annotated[float, Meta(ge=0, le=2**53)]


class Region(Struct):
    id: Count
    bounds: Bounds
    probability: Share


class Destination(Struct):
    lat: Lat
    lon: Lon
    radius_90_m: Count


class Candidate(Struct):
    id: Count
    lat: Lat
    lon: Lon
    probability: Share


class SiteChance(Struct):
    name: Name
    probability: Share
    eta_s: Count


class Prediction(OfTrip, kw_only=True):
    """Where a trip is bound for, as of its newest fix. Only release 0.1 wrote a reason and null answers."""

    TOPIC = "gps.predictions"
    COLUMNS = {
        "TRIP_ID": "trip_id",
        "LATITUDE": "destination.lat",
        "LONGITUDE": "destination.lon",
        "VEHICLE_ID": "vehicle_id",
        "TS": "ts",
        "RADIUS_90_M": "destination.radius_90_m",
        "ETA_S": "eta_s",
        "COMPLETION": "completion",
        "REASON": "reason",
    }

    ts: Time
    lat: Lat
    lon: Lon
    points: Count
    completion: Share | None
    eta_s: Count | None
    eta_80_s: tuple[Count, Count] | None
    region: Region | None
    destination: Destination | None
    candidates: Annotated[list[Candidate], Meta(max_length=5)]
    basis: Annotated[Name, Meta(description="What it mostly rests on: told, trained, memory or motion.")] | None = None
    reason: Name | None = None
    model: Name
    sites: Annotated[list[SiteChance], Meta(max_length=3, description="With --sites: best first.")] | None = None
    due_ts: Time | None = None

    def row(self) -> dict[str, object]:
        done = self.completion
        region = self.region
        place = self.destination
        eta_s = self.eta_s
        site = f"{self.sites[0].probability:4.0%} {self.sites[0].name}" if self.sites else ""
        return {
            "vehicle": self.vehicle_id,
            "trip done": "" if done is None else f"{'█' * round(done * 10):·<10} {done:4.0%}",
            "region": f"{region.id if region.id < 4096 else '':3} {region.probability:4.0%}" if region else "",
            "bound for": f"{place.lat:.4f}, {place.lon:.4f}" if place else self.reason,
            "90 % within": f"{place.radius_90_m / 1000:5.1f} km" if place else "",
            "arrives in": "" if eta_s is None else f"{eta_s // 60:3}:{eta_s % 60:02}",
            "basis": self.basis or "",
        } | ({} if self.sites is None else {"site": site})


class Arrivals(Struct):
    id: Name
    bounds: Bounds
    expected: tuple[Expected, Expected, Expected]


class Inbound(OfPartition, kw_only=True):
    """One partition's expected trip ends in each zone, within each horizon. Add up the partitions."""

    TOPIC = "gps.inbound"

    horizons_s: tuple[Literal[300], Literal[600], Literal[900]]
    open_trips: Count
    zones: list[Arrivals]
