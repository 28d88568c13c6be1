"""The message of the mode task."""

from typing import ClassVar, Literal

from msgspec import Struct

from boundfor.messages.base import Name, OfTrip, Share, Time


class Probabilities(Struct):
    walk: Share
    bike: Share
    bus: Share
    car: Share
    rail: Share


class Mode(OfTrip, kw_only=True):
    """How a trip is being travelled now. With a reason, the answers are null."""

    TOPIC = "gps.modes"
    COLUMNS: ClassVar[dict[str, str]] = {
        "TRIP_ID": "trip_id",
        "MODE": "mode",
        "VEHICLE_ID": "vehicle_id",
        "TS": "ts",
        **{mode.upper(): f"probabilities.{mode}" for mode in Probabilities.__struct_fields__},
        "REASON": "reason",
    }

    ts: Time
    mode: Literal["walk", "bike", "bus", "car", "rail"] | None
    probabilities: Probabilities | None
    reason: Name | None = None
    model: Name

    def row(self) -> dict[str, object]:
        chance = f"{getattr(self.probabilities, self.mode):4.0%}" if self.mode and self.probabilities else ""
        return {"vehicle": self.vehicle_id, "mode": self.mode or self.reason, "chance": chance}
