"""The record of which trips a model was trained on, from which no trip can be read back.

A trip leaves marks in a Bloom filter: one at its start, one at its end and one every five minutes of the clock.
A mark is a time, the cell that the vehicle was in, and the cell four ticks later. No id is part of it, so a trip
is still known after it has been cut, renamed or saved in another format.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from boundfor.models.bundle import Arrays
from boundfor.models.destination.corpus import MIN_TICKS, Corpus
from boundfor.models.ragged import spans
from boundfor.models.serving import Ints, Mask

CELLS_PER_DEGREE = 1000
EVERY_S = 300
BITS_A_MARK = 20
MAX_BYTES = 3 << 20  # past this, the marks along the way are left out, and then false matches grow more common
COINCIDENCE = 1e-4  # the chance that another vehicle really leaves the same mark


@dataclass(frozen=True)
class Ledger:
    """A Bloom filter of the marks that trips left between two times."""

    bits: NDArray[np.uint8]
    probes: int  # bits set for each mark
    every_s: int  # 0 without marks along the way
    from_s: int
    to_s: int

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        expected = 2 * len(corpus) + int(corpus.lengths.sum()) * corpus.cadence_s // EVERY_S
        every_s = EVERY_S if expected * BITS_A_MARK <= 8 * MAX_BYTES else 0
        _, seconds, marks = _marks(corpus, every_s)
        bits = np.zeros(8 * min(MAX_BYTES, len(marks) * BITS_A_MARK // 8), np.bool_)
        probes = max(1, round(np.log(2) * len(bits) / len(marks)))
        for places in _probed(marks, probes, len(bits)):
            bits[places] = True
        return cls(np.packbits(bits), probes, every_s, int(seconds.min()), int(seconds.max()))

    def recognise(self, corpus: Corpus) -> tuple[Mask, float]:
        """Which trips seem to be in the record, and how many new trips would seem so by chance."""
        trip, seconds, marks = _marks(corpus, self.every_s)
        bits = np.unpackbits(self.bits).view(np.bool_)
        found = (self.from_s <= seconds) & (seconds <= self.to_s)
        by_chance = found.sum() * (bits.mean() ** self.probes + COINCIDENCE)
        for places in _probed(marks, self.probes, len(bits)):
            found &= bits[places]
        return np.bincount(trip[found], minlength=len(corpus)) > 0, float(by_chance)

    def to_arrays(self) -> Arrays:
        return {"bits": self.bits, "settings": np.array([self.probes, self.every_s, self.from_s, self.to_s])}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        probes, every_s, from_s, to_s = arrays["settings"].tolist()
        return cls(arrays["bits"], probes, every_s, from_s, to_s)


def _marks(corpus: Corpus, every_s: int) -> tuple[Ints, Ints, NDArray[np.uint64]]:
    """Each mark's trip, time and hash."""
    start_s = corpus.start_ms // 1000
    everyone = np.arange(len(corpus))
    latest_s = start_s + (corpus.lengths - MIN_TICKS) * corpus.cadence_s
    trip = np.tile(everyone, 2)
    seconds = np.concatenate([start_s, latest_s])
    if every_s:
        counts = latest_s // every_s - start_s // every_s
        trip = np.concatenate([trip, np.repeat(everyone, counts)])
        seconds = np.concatenate([seconds, spans(start_s // every_s + 1, counts) * every_s])
    tick, past_s = np.divmod(seconds - start_s[trip], corpus.cadence_s)
    marks = _mixed(seconds.astype(np.uint64))
    for at in (corpus.first[trip] + tick, corpus.first[trip] + tick + MIN_TICKS - 1):
        here = corpus.degrees(at)
        there = corpus.degrees(at + (past_s > 0))
        place = here + (there - here) * (past_s / corpus.cadence_s)[:, None]
        for axis in np.floor((place + 180) * CELLS_PER_DEGREE + 1 / np.pi).T:  # no round number lies on an edge
            marks = _mixed(marks + axis.astype(np.uint64))
    return trip, seconds, marks


def _probed(marks: NDArray[np.uint64], probes: int, size: int) -> Iterator[NDArray[np.uint64]]:
    """For each probe, the bit that each mark has in a filter of this size."""
    for _ in range(probes):
        marks = _mixed(marks)
        yield marks % np.uint64(size)


def _mixed(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """One round of SplitMix64."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
