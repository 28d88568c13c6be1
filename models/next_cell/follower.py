"""A next-cell model behind the interface of the worker."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from boundfor.models.bundle import Bundle
from boundfor.models.following import FixRequests
from boundfor.models.next_cell.model import Model, architecture
from boundfor.models.next_cell.visits import Visits, fixes_of, hashed
from boundfor.models.ragged import chunks, firsts
from boundfor.models.serving import Ints, TripStart
from boundfor.tracks.fix import SIZE, Fix, columns
from boundfor.tracks.geo.geohash import cell_of, centres, names, wrapped

BATCH = 1024


class _Trip(NamedTuple):
    """All that is kept of an open trip."""

    vehicle: int  # hashed
    fixes: bytes  # the few that are still needed, packed


def _new_trip(start: TripStart) -> _Trip:
    return _Trip(hashed(start.vehicle_id), b"")


def follower_of(bundle: Bundle) -> "CellFollower":
    return CellFollower(bundle.name, architecture(bundle.manifest["arch"]).load(bundle))


class CellFollower:
    """Ranks each trip's next cells. It answers as of the first fix in the trip's present cell."""

    task = "next-cell"

    def __init__(self, name: str, model: Model) -> None:
        self.name = name
        self._model = model
        self._slots: dict[int, _Trip] = {}

    def due(self, origin_ms: int, before: Fix, fix: Fix) -> bool:
        return cell_of(before.lat, before.lon) != cell_of(fix.lat, fix.lon)

    def answer(self, requests: FixRequests) -> list[dict[str, Any]]:
        if not requests.slots:
            return []

        # 1. Each trip's kept and new fixes, as visits.
        trips, tracks, asked = requests.by_trip(_new_trip, self._slots, lambda trip: trip.fixes)
        packed = b"".join(tracks)
        lengths = np.array([len(track) // SIZE for track in tracks])
        first = firsts(lengths)
        vehicles = np.array([trip.vehicle for _, trip in trips])
        visits = Visits.of(fixes_of(*columns(packed)), lengths, vehicles)

        # 2. Keep the fixes that the next batch needs.
        needed = visits.still_needed()
        kept = np.frombuffer(packed, f"V{SIZE}")[needed].tobytes()
        ends = (SIZE * needed.cumsum()[first + lengths - 1]).tolist()
        for (slot, trip), (begin, end) in zip(trips, pairwise([0, *ends]), strict=True):
            self._slots[slot] = _Trip(trip.vehicle, kept[begin:end])

        # 3. A request is about the visit that its last fix is in.
        asked_trip, fixes_given = asked.T
        at = visits.points.cumsum().searchsorted(first[asked_trip] + fixes_given)
        answers = []
        for some in chunks(at, BATCH):
            answers += self._answers(visits, some)
        return answers

    def snapshot(self, slot: int) -> _Trip:
        return self._slots[slot]

    def _answers(self, visits: Visits, at: Ints) -> list[dict[str, Any]]:
        moves, chances = self._model.rank(visits, at)
        cells = wrapped(visits.cells[at, None] + moves)
        geohashes = names(cells).tolist()
        lats, lons = np.moveaxis(centres(cells).round(6), 2, 0).tolist()
        probabilities = chances.round(4).tolist()
        answers = []
        for row, here in enumerate(names(visits.cells[at]).tolist()):
            ranked = zip(geohashes[row], lats[row], lons[row], probabilities[row], strict=True)
            candidates = [
                {"cell": cell, "lat": lat, "lon": lon, "probability": probability}
                for cell, lat, lon, probability in ranked
                if cell != here
            ]
            answer = {"cell": here, "candidates": candidates}
            if not candidates:
                answer["reason"] = "unknown_cell"
            answers.append(answer)
        return answers
