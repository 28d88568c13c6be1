"""What a worker writes whichever models it has."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from boundfor.messages.base import Count, Lat, Lon, Name, OfTrip, Output, Share, Time


class Miss(Struct, omit_defaults=True):
    """How far from a trip's end the prediction was, part of the way through, and how far the vehicle was."""

    completion: Share
    ts: Time
    error_m: Count
    last_position_error_m: Count
    eta_error_s: Count | None = None
    interval_held: Annotated[bool | None, Meta(description="Whether it arrived within eta_80_s.")] = None
    radius_held: Annotated[bool | None, Meta(description="Whether it ended within radius_90_m, unless told.")] = None


class Trip(OfTrip, kw_only=True):
    """A finished trip."""

    TOPIC = "gps.trips"

    reason: Literal["end", "stop", "timeout", "next_trip", "unfinished", "clock", "too_long", "too_many_trips"]
    start_ts: Time
    end_ts: Time
    fixes: Count
    jumps: Count
    meta: dict[str, str]
    track: Annotated[list[tuple[Time, Lat, Lon]], Meta(min_length=1)]
    errors: Annotated[list[Miss], Meta(max_length=10)]
    start_site: Name | None = None
    end_site: Name | None = None


class Reject(Output, kw_only=True):
    """A record that was not used."""

    TOPIC = "gps.rejects"

    reason: Name
    topic: Name
    partition: Count
    offset: Count
    value: Annotated[str, Meta(description="Its first kilobyte.")]
    detail: Annotated[Name, Meta(description="For a plan: which stop is at fault, and why.")] | None = None
    run: Name | None = None


class OfPartition(Output, kw_only=True):
    app_id: Name
    partition: Count
    ts: Annotated[Time, Meta(description="Unix seconds, by the worker's clock.")]
    model: Name


class Status(OfPartition, kw_only=True):
    """One partition's running totals. Which ones it has depends on its input and its models."""

    TOPIC = "gps.status"

    input: Literal["pings", "taps"]
    predictions: Count
    rejects: Count
    rekeyed: Count
    lost_offsets: Count
    rejects_by_reason: Annotated[dict[Name, Count], Meta(max_length=100)]
    lag: Count | None
    models: Annotated[list[Name], Meta(min_length=1)]
    erasures: Count | None = None
    crowded_out: Count | None = None
    # Of pings:
    pings: Count | None = None
    thinned: Count | None = None
    trips: Count | None = None
    events: Count | None = None
    stops: Count | None = None
    modes: Count | None = None
    next_cells: Count | None = None
    open_trips: Count | None = None
    erased: Annotated[list[Name], Meta(description="Vehicles erased since the last report.")] | None = None
    # Of taps:
    taps: Count | None = None
    exits: Count | None = None
    scored: Count | None = None
    top1: Count | None = None
    top3: Count | None = None
    expired: Count | None = None
    riders: Count | None = None
