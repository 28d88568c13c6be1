"""The mode of each open trip, from its fixes so far and from its vehicle's earlier trips.

The network moves on at each sample, however the fixes came, and in double precision, so that no rounding in one batch
or another decides a mode.
"""

from copy import deepcopy
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from boundfor.models.bundle import Bundle
from boundfor.models.following import FixRequests
from boundfor.models.memory.record import Words
from boundfor.models.mode.architectures import network_of
from boundfor.models.mode.network import Batch, Network
from boundfor.models.mode.pasts import Pasts
from boundfor.models.mode.stretches import MODES, Stretches
from boundfor.models.ragged import Waves, spans
from boundfor.models.serving import Floats, Ints, TripStart
from boundfor.tracks.fix import SIZE, Fix, columns

REFRESH_S = 15
_REFRESH_MS = 1000 * REFRESH_S

# The parts of a trip's state:
_SAID = slice(len(MODES))
_MEMORY = slice(len(MODES), None)


class _Trip(NamedTuple):
    """All that is kept of an open trip."""

    origin_ms: int  # of its first fix
    samples: bytes  # the last few, packed
    state: bytes  # the chances last said (0 before any), and the network's memory
    past: Words | None  # its vehicle's remembered trips


class ModeFollower:
    """A mode network behind the interface of the worker."""

    task = "mode"

    def __init__(self, network: Network, name: str) -> None:
        self.network = deepcopy(network).double()
        self.name = name
        self.recalls = network.recalls
        self._blank = np.zeros(len(MODES) + network.memory).tobytes()
        self._trips: dict[int, _Trip] = {}

    def due(self, origin_ms: int, before: Fix, fix: Fix) -> bool:
        return (fix.ts_ms - origin_ms) // _REFRESH_MS != (before.ts_ms - origin_ms) // _REFRESH_MS

    def answer(self, requests: FixRequests) -> list[dict[str, Any]]:
        said = self.chances(requests)
        answers: list[dict[str, Any]] = []
        for best, chances in zip(said.argmax(1).tolist(), said.round(4).tolist(), strict=True):
            if chances[best]:
                answers.append({"mode": MODES[best], "probabilities": dict(zip(MODES, chances, strict=True))})
            else:
                answers.append({"mode": None, "probabilities": None, "reason": "too_few_fixes"})
        return answers

    def snapshot(self, slot: int) -> _Trip:
        return self._trips[slot]

    @torch.inference_mode()
    def chances(self, requests: FixRequests) -> Floats:
        """[requests, modes], all 0 where the trip is too short to tell."""
        if not requests.slots:
            return np.zeros((0, len(MODES)))

        # 1. Each trip's kept samples and new fixes, thinned to samples.
        slots, tracks, asked = requests.by_trip(self._new, self._trips, lambda trip: trip.samples)
        trips = [trip for _, trip in slots]
        known = np.array([len(trip.samples) // SIZE for trip in trips])
        packed = b"".join(tracks)
        fixes = _unlabelled(packed, np.array([len(track) // SIZE for track in tracks]))
        origin_ms = np.where(known, [trip.origin_ms for trip in trips], fixes.ts_ms[fixes.first])
        is_sample = fixes.on_grid(self.network.step_s, origin_ms)
        samples = fixes.keep(is_sample)

        # 2. What the network says at each sample.
        states = self._states_of(trips)
        said = self._advance(trips, samples, known, origin_ms, states)

        # 3. Keep what the next batch needs.
        packed_samples = np.frombuffer(packed, f"V{SIZE}")[is_sample]
        histories = _last_few(packed_samples, samples, self.network.history)
        for row, (slot, trip) in enumerate(slots):
            self._trips[slot] = _Trip(origin_ms.item(row), histories[row], states[row].tobytes(), trip.past)

        # 4. A request is answered as of the last sample at or before its last fix.
        asked_trip, fixes_given = asked.T
        last_fix = fixes.first[asked_trip] + fixes_given - 1
        sample_of_fix = is_sample.cumsum() - 1
        return np.asarray(said[sample_of_fix[last_fix]])

    def _states_of(self, trips: list[_Trip]) -> Floats:
        """[trips, state] as they were left, or as the network begins them."""
        states = np.frombuffer(b"".join(trip.state for trip in trips)).reshape(len(trips), -1).copy()
        new = [row for row, trip in enumerate(trips) if not trip.samples]
        if new:
            states[new, _MEMORY] = self.network.begin(Pasts.joined([trips[row].past for row in new]))
        return states

    def _advance(self, trips: list[_Trip], samples: Stretches, known: Ints, origin_ms: Ints, states: Floats) -> Floats:
        """[samples, modes] what is said at each. Moves `states` on in place, past the `known` samples of each trip."""
        said = states[samples.row, _SAID]
        moving = np.flatnonzero(samples.lengths > known)
        if not moving.size:
            return said
        waves = Waves((samples.lengths - known)[moving])
        first_new = (samples.first + known)[moving]
        new = first_new[waves.row] + waves.step
        age_s = (samples.ts_ms[new] - origin_ms[samples.row[new]]) / 1000
        batch = Batch(samples, Pasts.joined([trip.past for trip in trips]), new, waves, age_s)

        rows = moving[waves.order]
        memory = states[rows, _MEMORY]
        said[new] = self.network.follow(batch, memory)
        states[rows] = np.hstack([said[samples.last[rows]], memory])
        return said

    def _new(self, start: TripStart) -> _Trip:
        return _Trip(origin_ms=0, samples=b"", state=self._blank, past=start.past.trips if start.past else None)


def _unlabelled(packed: bytes, lengths: Ints) -> Stretches:
    """Packed fixes as stretches, whose modes and users mean nothing."""
    ts_ms, lat, lon = columns(packed)
    return Stretches(ts_ms, lat, lon, np.zeros(len(ts_ms), np.int8), lengths, np.zeros_like(lengths))


def _last_few(packed: NDArray[np.void], samples: Stretches, most: int) -> list[bytes]:
    """The last `most` of each trip's packed samples."""
    counts = np.minimum(samples.lengths, most)
    joined = packed[spans(samples.last + 1 - counts, counts)].tobytes()
    ends = (counts.cumsum() * SIZE).tolist()
    return [joined[begin:end] for begin, end in pairwise([0, *ends])]


def follower_of(bundle: Bundle) -> ModeFollower:
    return ModeFollower(network_of(bundle), bundle.name)
