"""Whose pings these are."""

from msgspec import Struct

from boundfor.tracks.ping import seconds

Key = tuple[str | None, str, str | None]  # run, vehicle id and trip id


class Source(Struct, frozen=True, eq=False, gc=False):
    """The pings of one vehicle that have one trip id, or that have none.

    Each tracker has its own, equal to no other. Whatever is kept beside a tracker can be kept under it.
    """

    run: str | None
    vehicle_id: str
    trip_id: str | None

    @property
    def key(self) -> Key:
        return self.run, self.vehicle_id, self.trip_id

    def id_of_trip(self, origin_ms: int) -> str:
        """A trip whose pings have no id is named after its start."""
        return self.trip_id or f"{self.vehicle_id}-{seconds(origin_ms)}"

    def names(self, origin_ms: int) -> dict[str, str]:
        """The fields by which a message names the trip that began then."""
        names = {"vehicle_id": self.vehicle_id, "trip_id": self.id_of_trip(origin_ms)}
        if self.run is not None:
            names["run"] = self.run
        return names
