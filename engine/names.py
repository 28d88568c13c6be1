"""How messages name a trip."""

from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

import orjson

TripKey = tuple[str | None, str, str]  # run, vehicle id and trip id


@dataclass(slots=True)
class TripName:
    vehicle_id: str
    trip_id: str
    run: str | None = None
    encoded: Any = field(default=None, compare=False, repr=False)  # the encoder's, which encodes a name only once

    def key(self) -> TripKey:
        return self.run, self.vehicle_id, self.trip_id

    def digest(self) -> str:
        return trip_digest(self.vehicle_id, self.trip_id)

    def fields(self) -> dict[str, str]:
        """The name as a message has it."""
        fields = {"vehicle_id": self.vehicle_id, "trip_id": self.trip_id}
        if self.run is not None:
            fields["run"] = self.run
        return fields


def trip_digest(vehicle_id: str, trip_id: str) -> str:
    """The part of a message's `id` that names its trip."""
    return blake2b(orjson.dumps([vehicle_id, trip_id]), digest_size=10).hexdigest()
