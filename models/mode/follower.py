"""The mode of each open trip, from its fixes so far and from its vehicle's earlier trips.

The network moves on at each sample, however the fixes came, and in double precision, so that no rounding in one batch
or another decides a mode.
"""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch

from boundfor.models.bundle import Bundle
from boundfor.models.following import FixRequests
from boundfor.models.memory.record import Words
from boundfor.models.mode.architectures import network_of
from boundfor.models.mode.network import Batch, Network
from boundfor.models.mode.pasts import Pasts
from boundfor.models.mode.stretches import MODES, Stretches
from boundfor.models.ragged import Waves, spans
from boundfor.models.serving import Floats, TripStart
from boundfor.tracks.fix import SIZE, Fix, columns

REFRESH_S = 15
_SAID = slice(len(MODES))
_MEMORY = slice(len(MODES), None)


class _Trip(NamedTuple):
    origin_ms: int
    samples: bytes  # the last few, packed
    state: bytes  # the chances last said (0 before any), and the network's memory
    past: Words | None


class ModeFollower:
    task = "mode"

    def __init__(self, network: Network, name: str) -> None:
        self.network = deepcopy(network).double()
        self.name = name
        self.recalls = network.recalls
        self._blank = np.zeros(len(MODES) + network.memory).tobytes()
        self._trips: dict[int, _Trip] = {}

    def due(self, origin_ms: int, before: Fix, fix: Fix) -> bool:
        return (fix[0] - origin_ms) // (1000 * REFRESH_S) != (before[0] - origin_ms) // (1000 * REFRESH_S)

    def answer(self, requests: FixRequests) -> list[dict[str, Any]]:
        said = self.chances(requests)
        return [
            {"mode": MODES[best], "probabilities": dict(zip(MODES, chances, strict=True))}
            if chances[best]
            else {"mode": None, "probabilities": None, "reason": "too_few_fixes"}
            for best, chances in zip(said.argmax(1).tolist(), said.round(4).tolist(), strict=True)
        ]

    def snapshot(self, slot: int) -> _Trip:
        return self._trips[slot]

    @torch.inference_mode()
    def chances(self, requests: FixRequests) -> Floats:
        """[requests, modes], all 0 where the trip is too short to tell."""
        if not requests.slots:
            return np.zeros((0, len(MODES)))
        slots, tracks, asked = requests.by_trip(self._new, self._trips, lambda t: t.samples)
        trips = [trip for _, trip in slots]
        lengths, known = (np.array([len(x) // SIZE for x in each]) for each in (tracks, (t.samples for t in trips)))
        packed = b"".join(tracks)
        fixes = Stretches(*columns(packed), np.zeros(lengths.sum(), np.int8), lengths, 0 * lengths)
        origin_ms = np.array([trip.origin_ms for trip in trips])
        origin_ms = np.where(known, origin_ms, fixes.ts_ms[fixes.first])
        on_grid = fixes.on_grid(self.network.step_s, origin_ms)
        samples = fixes.keep(on_grid)

        state = np.frombuffer(b"".join(trip.state for trip in trips)).reshape(len(trips), -1).copy()
        if not known.all():
            state[known == 0, _MEMORY] = self.network.begin(Pasts.joined([t.past for t in trips if not t.samples]))
        said = state[samples.row, _SAID]
        if (rows := np.flatnonzero(samples.lengths > known)).size:
            waves = Waves((samples.lengths - known)[rows])
            new = (samples.first + known)[rows][waves.row] + waves.step
            rows = rows[waves.order]
            memory = state[rows, _MEMORY]
            age_s = (samples.ts_ms[new] - origin_ms[samples.row[new]]) / 1000
            said[new] = self.network.follow(
                Batch(samples, Pasts.joined([trip.past for trip in trips]), new, waves, age_s), memory
            )
            state[rows] = np.hstack([said[(samples.first + samples.lengths - 1)[rows]], memory])

        kept = np.minimum(samples.lengths, self.network.history)
        last = np.flatnonzero(on_grid)[spans(samples.first + samples.lengths - kept, kept)]
        history = np.frombuffer(packed, f"V{SIZE}")[last].tobytes()
        ends = [0, *(kept.cumsum() * SIZE).tolist()]
        for row, (slot, trip) in enumerate(slots):
            self._trips[slot] = _Trip(
                origin_ms.item(row), history[ends[row] : ends[row + 1]], state[row].tobytes(), trip.past
            )
        return np.asarray(said[on_grid.cumsum()[fixes.first[asked[:, 0]] + asked[:, 1] - 1] - 1])

    def _new(self, start: TripStart) -> _Trip:
        return _Trip(0, b"", self._blank, start.past.trips if start.past else None)


def follower_of(bundle: Bundle) -> ModeFollower:
    return ModeFollower(network_of(bundle), bundle.name)
