"""The message of the exit-station task."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from boundfor.messages.base import Count, Name, Output, Share, Time


class Station(Struct):
    station: Name
    probability: Share


class ExitStation(Output, kw_only=True):
    """Where a rider will tap out: one for each accepted tap-in, keyed by rider."""

    TOPIC = "transit.predictions"
    COLUMNS: ClassVar[dict[str, str]] = {
        "RIDER_ID": "rider_id",
        "TS": "ts",
        "STATION": "station",
        "EXIT_STATION": "candidates.0.station",
        "PROBABILITY": "candidates.0.probability",
    }

    rider_id: Name
    ts: Annotated[Time, Meta(description="Of the tap-in, in Unix seconds.")]
    station: Annotated[Name, Meta(description="Where the rider tapped in.")]
    station_known: Annotated[bool, Meta(description="False if the model was not trained with that station.")]
    journeys: Annotated[Count, Meta(description="How many earlier journeys of the rider the model was given.")]
    candidates: Annotated[list[Station], Meta(min_length=2, max_length=5, description="The likeliest exits first.")]
    model: Name
    run: Annotated[Name, Meta(description="Echoed from the tap.")] | None = None

    def row(self) -> dict[str, object]:
        best = "  ".join(f"{candidate.station} {candidate.probability:4.0%}" for candidate in self.candidates[:3])
        return {"rider": self.rider_id, "tapped in at": self.station, "bound for": best, "past journeys": self.journeys}
