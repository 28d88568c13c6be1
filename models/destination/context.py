"""What is known of a trip when it begins, as numbers: who drives, its metadata, and the local time."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np

from boundfor.models.serving import Ints, TripStart

MAX_FIELDS = 3
MAX_VALUES = 4000
MIN_TRIPS = 20  # with a value, for it to be learned
UNKNOWN = 0
MINUTES_A_DAY = 24 * 60
FORGOTTEN = 0.3  # the share of trips whose vehicle is hidden in training, and the share whose metadata is

# A trip's context is a row: the local minute of the week, then the vocabulary's rows of the vehicle and of each field.
MINUTE = slice(0, 1)
IDS = slice(1, None)
CONTEXT_COLUMNS = 2 + MAX_FIELDS


@dataclass(frozen=True)
class Vocabulary:
    """The vehicles and the values of metadata that a network knows, each with its row in an embedding table."""

    timezone: str
    fields: list[str]  # of `meta`
    hashes: list[int]  # of the vehicles and values that have a row; the ids themselves are not kept

    @classmethod
    def learn(cls, starts: Sequence[TripStart], timezone: str) -> Self:
        met = Counter(fact for start in starts for fact in start.meta.items())
        usable: Counter[str] = Counter()
        for (field, _), count in met.items():
            if count >= MIN_TRIPS:
                usable[field] += count
        fields = sorted(field for field, _ in usable.most_common(MAX_FIELDS))

        # A fact is a value and its column among the ids: 0 for the vehicle, and then the fields.
        known: Counter[tuple[int, str]] = Counter()
        for (field, value), count in met.items():
            if field in fields:
                known[1 + fields.index(field), value] = count
        known.update((0, start.vehicle_id) for start in starts)
        hashes = {_hashed(*fact) for fact, count in known.most_common(MAX_VALUES) if count >= MIN_TRIPS}
        return cls(timezone, fields, sorted(hashes))

    @property
    def rows(self) -> int:
        return 1 + len(self.hashes)

    def encode(self, starts: Sequence[TripStart]) -> Ints:
        """[trips, CONTEXT_COLUMNS] the context of each trip."""
        zone = ZoneInfo(self.timezone)
        row_of = self._row_of
        context = np.full((len(starts), CONTEXT_COLUMNS), UNKNOWN, np.int64)
        for trip, start in enumerate(starts):
            local = datetime.fromtimestamp(start.ts_ms // 1000, zone)
            context[trip, 0] = local.weekday() * MINUTES_A_DAY + local.hour * 60 + local.minute
            for column, value in enumerate([start.vehicle_id, *map(start.meta.get, self.fields)]):
                if value is not None:
                    context[trip, 1 + column] = row_of.get(_hashed(column, value), UNKNOWN)
        return context

    @cached_property
    def _row_of(self) -> dict[int, int]:
        return {value: row for row, value in enumerate(self.hashes, start=1)}


def day_and_minute(context: Ints) -> tuple[Ints, Ints]:
    """[trips, 1] each: the local weekday, from 0 for Monday, and the minute of that day."""
    return np.divmod(context[:, MINUTE], MINUTES_A_DAY)


def forgetful(context: Ints, rng: np.random.Generator) -> Ints:
    """The context with some vehicles and metadata made unknown, so that a network learns to do without them."""
    shares = (0, FORGOTTEN, FORGOTTEN)  # of the time, the vehicle, and all fields together
    hidden = (rng.random((len(context), len(shares))) < shares).repeat((1, 1, MAX_FIELDS), axis=1)
    return np.where(hidden, UNKNOWN, context)


def _hashed(column: int, value: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{column}:{value}".encode(errors="replace"), digest_size=4).digest())
