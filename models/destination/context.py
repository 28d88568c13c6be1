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


@dataclass(frozen=True)
class Vocabulary:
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
        known = Counter({(1 + fields.index(field), value): n for (field, value), n in met.items() if field in fields})
        known.update((0, start.vehicle_id) for start in starts)
        hashes = {_hashed(*fact) for fact, count in known.most_common(MAX_VALUES) if count >= MIN_TRIPS}
        return cls(timezone, fields, sorted(hashes))

    @property
    def rows(self) -> int:
        return 1 + len(self.hashes)

    def encode(self, starts: Sequence[TripStart]) -> Ints:
        """[trips, 2 + MAX_FIELDS]: the local minute of the week, then the rows of the vehicle and of each field."""
        zone = ZoneInfo(self.timezone)
        row_of = self._row_of
        context = np.full((len(starts), 2 + MAX_FIELDS), UNKNOWN, np.int64)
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


def forgetful(context: Ints, rng: np.random.Generator) -> Ints:
    """With some vehicles and metadata made unknown, so that a network learns to do without them."""
    hidden = (rng.random((len(context), 3)) < (0, 0.3, 0.3)).repeat((1, 1, MAX_FIELDS), axis=1)
    return np.where(hidden, UNKNOWN, context)


def _hashed(column: int, value: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{column}:{value}".encode(errors="replace"), digest_size=4).digest())
