"""The mode of each open trip, from its fixes so far.

The network's chances are averaged over the last moments, and the mode named last has its odds raised, so that it
gives way only to a clear rival. All this moves on at each sample, however the fixes came, and in double precision, so
that no rounding in one batch or another decides a mode.
"""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch

from boundfor.models.bundle import Bundle
from boundfor.models.following import FixRequests
from boundfor.models.mode.network import Network
from boundfor.models.mode.stretches import MODES, Stretches
from boundfor.models.mode.train import network_of
from boundfor.models.ragged import Waves, spans
from boundfor.models.serving import Floats, Ints
from boundfor.tracks.fix import SIZE, Fix, columns

REFRESH_S = 15
LOYALTY = 3  # times the odds, for the mode named last
_AVERAGE, _SAID, _MEMORY = slice(len(MODES)), slice(len(MODES), 2 * len(MODES)), slice(2 * len(MODES), None)


class _Trip(NamedTuple):
    origin_ms: int
    samples: bytes  # the last few, packed
    state: bytes  # the average chances, the chances last said (0 before any), and the network's memory


class ModeFollower:
    task = "mode"

    def __init__(self, network: Network, name: str) -> None:
        self.network, self.name = deepcopy(network).double(), name
        self._blank = np.zeros(2 * len(MODES) + network.memory).tobytes()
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

    def chances(self, requests: FixRequests) -> Floats:
        """[requests, modes], all 0 where the trip is too short to tell."""
        if not requests.slots:
            return np.zeros((0, len(MODES)))
        slots, tracks, asked = requests.by_trip(lambda _: _Trip(0, b"", self._blank), self._trips, lambda t: t.samples)
        trips = [trip for _, trip in slots]
        lengths, known = (np.array([len(x) // SIZE for x in each]) for each in (tracks, (t.samples for t in trips)))
        packed = b"".join(tracks)
        fixes = Stretches(*columns(packed), np.zeros(lengths.sum(), np.int8), lengths, 0 * lengths)
        origin_ms = np.array([trip.origin_ms for trip in trips])
        origin_ms = np.where(known, origin_ms, fixes.ts_ms[fixes.first])
        on_grid = fixes.on_grid(self.network.step_s, origin_ms)
        samples = fixes.keep(on_grid)

        state = np.frombuffer(b"".join(trip.state for trip in trips)).reshape(len(trips), -1).copy()
        said = state[samples.row, _SAID]
        if (rows := np.flatnonzero(samples.lengths > known)).size:
            waves = Waves((samples.lengths - known)[rows])
            new, rows = (samples.first + known)[rows][waves.row] + waves.step, rows[waves.order]
            state[rows], said[new] = self._advance(samples, new, waves, state[rows])

        kept = np.minimum(samples.lengths, self.network.history)
        last = np.flatnonzero(on_grid)[spans(samples.first + samples.lengths - kept, kept)]
        history, ends = np.frombuffer(packed, f"V{SIZE}")[last].tobytes(), [0, *(kept.cumsum() * SIZE).tolist()]
        for row, (slot, _) in enumerate(slots):
            self._trips[slot] = _Trip(origin_ms.item(row), history[ends[row] : ends[row + 1]], state[row].tobytes())
        return np.asarray(said[on_grid.cumsum()[fixes.first[asked[:, 0]] + asked[:, 1] - 1] - 1])

    def _advance(self, samples: Stretches, new: Ints, waves: Waves, state: Floats) -> tuple[Floats, Floats]:
        """The state after the new samples, and what is said at each."""
        network, place = self.network, samples.place[new]
        with torch.inference_mode():
            chances = network.follow(samples, new, waves, torch.from_numpy(state[:, _MEMORY])).numpy()
        weight = -np.expm1((samples.ts_ms[new - 1] - samples.ts_ms[new]) * (place > 0) / (1000 * network.patience_s))
        weight = np.where(place < network.least, place == network.least - 1, weight)[:, None]
        begin = 0
        for size in waves.sizes:
            step, begin = slice(begin, begin + size), begin + size
            average, said = state[:size, _AVERAGE], state[:size, _SAID]
            average += weight[step] * (chances[step] - average)
            odds = np.where(said == said.max(1, keepdims=True), LOYALTY * average, average)
            chances[step] = said[:] = odds / np.maximum(odds.sum(1, keepdims=True), 1e-9)
        return state, chances


def follower_of(bundle: Bundle) -> ModeFollower:
    return ModeFollower(network_of(bundle), bundle.name)
