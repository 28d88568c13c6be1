"""The message of the next-cell task."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from boundfor.messages.base import Lat, Lon, Name, OfTrip, Share, Time

Geohash = Annotated[str, Meta(pattern="^[0-9b-hjkmnp-z]{6}$", max_length=6, description="A geohash.")]


class Cell(Struct):
    cell: Geohash
    lat: Lat
    lon: Lon
    probability: Share


class NextCell(OfTrip, kw_only=True):
    """The cell that a trip has just entered, and the likeliest next ones, best first."""

    TOPIC = "gps.next-cells"
    COLUMNS: ClassVar[dict[str, str]] = {
        "TRIP_ID": "trip_id",
        "LATITUDE": "candidates.0.lat",
        "LONGITUDE": "candidates.0.lon",
        "VEHICLE_ID": "vehicle_id",
        "TS": "ts",
        "CELL": "cell",
        "NEXT_CELL": "candidates.0.cell",
        "PROBABILITY": "candidates.0.probability",
        "REASON": "reason",
    }

    ts: Time
    cell: Geohash
    candidates: Annotated[list[Cell], Meta(max_length=5)]
    reason: Name | None = None
    model: Name

    def row(self) -> dict[str, object]:
        best = "  ".join(f"{candidate.cell} {candidate.probability:4.0%}" for candidate in self.candidates[:3])
        return {"vehicle": self.vehicle_id, "cell": self.cell, "next": best or self.reason}
