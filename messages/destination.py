"""The messages of the destination task."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from boundfor.messages.base import Bounds, Count, Lat, Lon, Name, OfTrip, Share, Time, minutes_and_seconds
from boundfor.messages.worker import OfPartition

Expected = Annotated[float, Meta(ge=0, le=2**53)]
_SHOWN_REGION_IDS = 4096  # a greater id is too long for a table
_BAR_WIDTH = 10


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
    COLUMNS: ClassVar[dict[str, str]] = {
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
        place = self.destination
        cells: dict[str, object] = {
            "vehicle": self.vehicle_id,
            "trip done": _progress_cell(self.completion),
            "region": _region_cell(self.region),
            "bound for": f"{place.lat:.4f}, {place.lon:.4f}" if place else self.reason,
            "90 % within": f"{place.radius_90_m / 1000:5.1f} km" if place else "",
            "arrives in": minutes_and_seconds(self.eta_s),
            "basis": self.basis or "",
        }
        if self.sites is not None:
            cells["site"] = f"{self.sites[0].probability:4.0%} {self.sites[0].name}" if self.sites else ""
        return cells


def _progress_cell(completion: float | None) -> str:
    if completion is None:
        return ""
    bar = "█" * round(completion * _BAR_WIDTH)
    return f"{bar.ljust(_BAR_WIDTH, '·')} {completion:4.0%}"


def _region_cell(region: Region | None) -> str:
    if region is None:
        return ""
    number = region.id if region.id < _SHOWN_REGION_IDS else ""
    return f"{number:3} {region.probability:4.0%}"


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
