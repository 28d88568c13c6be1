"""What the dashboard needs of each output message. One that does not fit is skipped, so no junk reaches a browser."""

from hashlib import blake2b
from typing import Annotated, Literal

from msgspec import Meta, Struct, json

Name = Annotated[str, Meta(max_length=512)]
Lat = Annotated[float, Meta(ge=-90, le=90)]
Lon = Annotated[float, Meta(ge=-360, le=360)]  # a box that spans the 180th meridian may reach past it
Time = Annotated[float, Meta(ge=-1e11, le=1e11)]
Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1e18)]
Bounds = tuple[Lon, Lat, Lon, Lat]


class Place(Struct):
    lat: Lat
    lon: Lon
    probability: Share


class Region(Struct):
    bounds: Bounds
    probability: Share


class Destination(Struct):
    lat: Lat
    lon: Lon
    radius_90_m: Amount


class Miss(Struct):
    completion: Share
    ts: Time
    error_m: Amount
    last_position_error_m: Amount


class Arrivals(Struct):
    id: Name
    bounds: Bounds
    expected: tuple[Amount, Amount, Amount]


class OfTrip(Struct, kw_only=True):
    schema: Literal[1]
    vehicle_id: Name
    trip_id: Name
    run: Name | None = None

    def key(self) -> str:
        """Short, and the same after a restart, so that a page keeps its chosen trip."""
        return blake2b(json.encode([self.run, self.vehicle_id, self.trip_id]), digest_size=6).hexdigest()


class Prediction(OfTrip):
    ts: Time
    lat: Lat
    lon: Lon
    points: int
    completion: Share | None
    eta_s: Amount | None
    eta_80_s: tuple[Amount, Amount] | None
    region: Region | None
    destination: Destination | None
    candidates: Annotated[list[Place], Meta(max_length=20)]
    model: Name
    reason: Name | None = None


class Finish(OfTrip):
    reason: Name
    start_ts: Time
    end_ts: Time
    track: Annotated[list[tuple[Time, Lat, Lon]], Meta(min_length=1)]
    errors: Annotated[list[Miss], Meta(max_length=10)]


class Mode(OfTrip):
    mode: Name | None
    probabilities: Annotated[dict[Name, Share], Meta(max_length=20)] | None = None


class Cell(Place):
    cell: Annotated[str, Meta(pattern="^[0-9b-hjkmnp-z]{1,12}$")]


class NextCell(OfTrip):
    candidates: Annotated[list[Cell], Meta(max_length=20)]


class OfPartition(Struct):
    schema: Literal[1]
    app_id: Name
    partition: int


class Status(OfPartition):
    input: Name
    ts: Time
    pings: Amount
    lag: Amount | None
    open_trips: Amount
    rejects_by_reason: Annotated[dict[Name, Amount], Meta(max_length=100)]


class Inbound(OfPartition):
    horizons_s: tuple[Literal[300], Literal[600], Literal[900]]
    zones: list[Arrivals]
