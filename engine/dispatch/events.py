"""Writes the messages of gps.events.

A batch is read before its models answer. So all that may lead to an event is queued, and gone through afterwards in the
order of the pings, whatever the size of the batch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, ParamSpec
from zlib import crc32

from boundfor.engine.fleet_state import FleetState
from boundfor.engine.names import trip_digest
from boundfor.engine.plans.vehicles import Vehicle
from boundfor.messages.base import SCHEMA
from boundfor.messages.event import Event, EventType
from boundfor.tracks.fix import UNITS, Fix
from boundfor.tracks.ping import seconds

P = ParamSpec("P")


class Scene(NamedTuple):
    """Whose an event is, and where and when it happened."""

    state: FleetState
    vehicle: Vehicle
    trip_id: str
    fix: Fix
    seen_ms: int = 0  # when the vehicle was really at the fix, if that was earlier


class Queue:
    def __init__(self) -> None:
        self.steps: list[Callable[[], None]] = []

    def later(self, step: Callable[P, None], *args: P.args, **kwargs: P.kwargs) -> None:
        self.steps.append(partial(step, *args, **kwargs))

    def run(self) -> None:
        steps = self.steps
        self.steps = []
        for step in steps:
            step()


def send(scene: Scene, kind: EventType, site: str | None, mark: str = "", **fields: Any) -> None:
    """Writes an event. `mark` tells it from any other of its trip, type, time and site."""
    state, vehicle, trip_id, fix, _ = scene
    of_site = crc32((site or "").encode())
    event = Event(
        schema=SCHEMA,
        id=f"{trip_digest(vehicle.vehicle_id, trip_id)}-{kind}-{fix.ts_ms}-{of_site:08x}{mark}",
        vehicle_id=vehicle.vehicle_id,
        trip_id=trip_id,
        run=vehicle.run,
        type=kind,
        ts=seconds(fix.ts_ms),
        site=site,
        lat=fix.lat / UNITS,
        lon=fix.lon / UNITS,
        **fields,
    )
    state.results.events.append(event)
    state.counts["events"] += 1


def stop_mark(number: int) -> str:
    return f"-s{number}"
