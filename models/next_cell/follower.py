"""A next-cell model behind the interface of the worker."""

from typing import Any

import numpy as np

from boundfor.models.bundle import Bundle
from boundfor.models.following import FixRequests
from boundfor.models.next_cell.model import Model, architecture
from boundfor.models.next_cell.visits import Visits, fixes_of, hashed
from boundfor.models.ragged import chunks, firsts
from boundfor.models.serving import Ints
from boundfor.tracks.fix import SIZE, Fix, columns
from boundfor.tracks.geo.geohash import cell_of, centres, names, wrapped

BATCH = 1024


def follower_of(bundle: Bundle) -> "CellFollower":
    return CellFollower(bundle.name, architecture(bundle.manifest["arch"]).load(bundle))


class CellFollower:
    """Answers as of the first fix in the trip's present cell."""

    task = "next-cell"

    def __init__(self, name: str, model: Model) -> None:
        self.name = name
        self._model = model
        self._slots: dict[int, tuple[int, bytes]] = {}  # the vehicle, and the few fixes that are still needed

    def due(self, origin_ms: int, before: Fix, fix: Fix) -> bool:
        return cell_of(before[1], before[2]) != cell_of(fix[1], fix[2])

    def answer(self, requests: FixRequests) -> list[dict[str, Any]]:
        if not requests.slots:
            return []
        trips, tracks, asked = requests.by_trip(lambda new: (hashed(new.vehicle_id), b""), self._slots, lambda t: t[1])
        vehicles = [vehicle for _, (vehicle, _) in trips]
        packed = b"".join(tracks)
        lengths = np.array([len(track) // SIZE for track in tracks])
        visits = Visits.of(fixes_of(*columns(packed)), lengths, np.array(vehicles))
        first = firsts(lengths)
        needed = visits.still_needed()
        kept = np.frombuffer(packed, f"V{SIZE}")[needed].tobytes()
        ends = (SIZE * needed.cumsum()[first + lengths - 1]).tolist()
        for (slot, _), vehicle, begin, end in zip(trips, vehicles, [0, *ends], ends, strict=False):
            self._slots[slot] = vehicle, kept[begin:end]

        trip, given = asked.T
        at = visits.points.cumsum().searchsorted(first[trip] + given)
        return [fields for some in chunks(at, BATCH) for fields in self._fields(visits, some)]

    def snapshot(self, slot: int) -> tuple[int, bytes]:
        return self._slots[slot]

    def _fields(self, visits: Visits, at: Ints) -> list[dict[str, Any]]:
        moves, probabilities = self._model.rank(visits, at)
        cells = wrapped(visits.cells[at, None] + moves)
        found = names(cells), *np.moveaxis(centres(cells).round(6), 2, 0), probabilities.round(4)
        answers = []
        for here, *ranked in zip(*(x.tolist() for x in (names(visits.cells[at]), *found)), strict=True):
            candidates = [
                {"cell": cell, "lat": lat, "lon": lon, "probability": probability}
                for cell, lat, lon, probability in zip(*ranked, strict=True)
                if cell != here
            ]
            answers.append(
                {"cell": here, "candidates": candidates} | ({} if candidates else {"reason": "unknown_cell"})
            )
        return answers
