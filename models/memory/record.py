"""A remembered trip: 24 points evenly spaced along its path, each with its time, and digests of its labels.

It is made of words of 32 bits. Angles are in 2^-32 of a turn, so that a difference of longitudes wraps round the 180th
meridian by overflowing. Times are in seconds from `EPOCH_S`, which lets a signed word reach the year 2100.
"""

import hashlib
import math
import struct
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError
from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.serving import Floats, Ints
from boundfor.tracks.geo.distances import METRES_PER_DEGREE
from boundfor.tracks.trip import Trip
from boundfor.tracks.wire import MAX_META_FIELDS

Words = NDArray[np.int32]

FORMAT = 2
POINTS = 24
MAX_LABELS = MAX_META_FIELDS + 1  # and the trip id

# The words of a record.
VEHICLE = 0  # two words: a digest of its id
BEGAN = 2
KNOWN = 3  # when it was seen to have ended
DURATION = 4
LENGTH = 5  # metres along the path
END_LAT = 6
END_LON = 7
LAT = 8  # of its origin
LON = 9
STEP = 10  # the angle in which the points are counted from LAT and LON
PATH = 11  # a word a point: steps north in the high half, steps east in the low
TIMES = PATH + POINTS  # half a word a point: the share of the duration that had passed
LABELS = TIMES + POINTS // 2  # a word a label, and then zeros
WORDS = LABELS + MAX_LABELS
SIZE = 1 + 4 * WORDS  # as bytes: the format, then the words, little-endian

EPOCH_S = 2**31
ANGLES_PER_DEGREE = 2**32 / 360
METRES_PER_ANGLE = METRES_PER_DEGREE / ANGLES_PER_DEGREE
_LEAST_M = 50  # a shorter or briefer trip is not remembered
_LEAST_S = 10
_WHOLE = 2**15 - 1  # the most that half a word holds
_TIMES = struct.Struct(f"<{1 + 4 * BEGAN}xii")
NO_LABELS = np.zeros(0, np.int32)
_RECORD = np.dtype([("format", "u1"), ("words", "<i4", WORDS)])


def remember(trip: Trip, known_ms: int = 0) -> bytes | None:
    """The record of a finished trip, or None for one that was cut short or went nowhere.

    Only pings later than the trip's last fix, and than `known_ms`, will draw on it. Give `known_ms` where it took
    later pings to show that the trip was over, as at a stop.
    """
    if not trip.arrived or trip.ts_ms.item(-1) - trip.ts_ms.item(0) < 1000 * _LEAST_S:
        return None
    words = np.zeros(WORDS, np.int32)
    words[:BEGAN] = digest(trip.vehicle_id)
    labels = label_digests(trip.trip_id, trip.meta)
    words[LABELS : LABELS + len(labels)] = labels
    _summarise(words, np.array(trip.ts_ms), np.array(trip.lat), np.array(trip.lon), known_ms)
    return as_bytes(words) if words[LENGTH] >= _LEAST_M else None


def key_of(record: bytes) -> bytes:
    """A key that is the same for a trip however often it is replayed. Its first 8 bytes stand for the vehicle."""
    return record[1 : 1 + 4 * KNOWN]


def times_of(record: bytes) -> tuple[int, int]:
    """A record's words BEGAN and KNOWN."""
    return _TIMES.unpack_from(record)


def known_ms(record: bytes) -> int:
    """When the trip was seen to have ended, in Unix milliseconds."""
    _, known = times_of(record)
    return (known + EPOCH_S) * 1000


def digest(vehicle_id: str) -> Words:
    """The two words that stand for a vehicle."""
    return np.frombuffer(hashlib.blake2b(vehicle_id.encode(), digest_size=8).digest(), "<i4")


def label_digests(trip_id: str | None, meta: Mapping[str, str]) -> Words:
    """A word for each of a trip's labels, none of them zero. A field with an empty value is no label."""
    fields = [("", trip_id), *sorted(meta.items())]
    texts = [f"{name}\0{value}".encode() for name, value in fields if value][:MAX_LABELS]
    hashes = b"".join(hashlib.blake2b(text, digest_size=4).digest() for text in texts)
    digests: Words = np.frombuffer(hashes, "<i4") | 1
    return digests


def as_bytes(words: Words) -> bytes:
    """A trip's record. The words may stop after its last label."""
    return (bytes([FORMAT]) + words.astype("<i4").tobytes()).ljust(SIZE, b"\0")


def as_words(records: Sequence[bytes]) -> Words:
    """Records as an array [trips, WORDS]. An item may be several records, end to end."""
    joined = b"".join(records)
    other_formats = joined[::SIZE].strip(bytes([FORMAT]))
    if len(joined) % SIZE or other_formats:
        raise BoundforError(f"a remembered trip is damaged, or its format is newer than {FORMAT}: upgrade boundfor")
    return np.frombuffer(joined, _RECORD)["words"]


@inner
def east_scale(lat: float) -> float:
    """How long an angle of longitude is at this angle of latitude, beside one of latitude."""
    return max(math.cos(lat * (2 * math.pi / 2**32)), 1e-4)


@inner
def halves(word: int) -> tuple[np.float32, np.float32]:
    """The low half and the high half, each with its sign."""
    return np.float32(np.int16(word)), np.float32(np.int32(word >> 16))


@compiled
def _summarise(words: Words, ts_ms: Ints, lat: Floats, lon: Floats, known_ms: int) -> None:
    """Fills in all of a record's words but the vehicle's and the labels."""
    count = len(ts_ms)
    north = np.zeros(count)  # angles from the origin
    east = np.zeros(count)
    along = np.zeros(count)  # metres
    reach = 1.0
    anchor = 0
    for at in range(1, count):
        north[at] = (lat[at] - lat[0]) * ANGLES_PER_DEGREE
        east[at] = east[at - 1] + ((lon[at] - lon[at - 1] + 180) % 360 - 180) * ANGLES_PER_DEGREE
        reach = max(reach, abs(north[at]), abs(east[at]))
        across = (east[at] - east[anchor]) * east_scale(lat[at] * ANGLES_PER_DEGREE)
        moved = math.hypot(north[at] - north[anchor], across) * METRES_PER_ANGLE
        along[at] = along[anchor] + moved
        if moved >= _LEAST_M / 2:  # drift while it stands adds no length, however often the tracker reports
            anchor = at
    words[BEGAN] = ts_ms[0] // 1000 - EPOCH_S
    words[KNOWN] = (max(ts_ms[-1], known_ms) + 999) // 1000 - EPOCH_S
    words[DURATION] = ts_ms[-1] // 1000 - ts_ms[0] // 1000
    words[LENGTH] = round(min(along[-1], 1e9))
    words[LAT] = round(lat[0] * ANGLES_PER_DEGREE)
    words[LON] = round(lon[0] * ANGLES_PER_DEGREE)
    words[END_LAT] = round(lat[-1] * ANGLES_PER_DEGREE)
    words[END_LON] = round(lon[-1] * ANGLES_PER_DEGREE)
    words[STEP] = math.ceil(reach / _WHOLE)
    _space_points(words, ts_ms, north, east, along)


@inner
def _space_points(words: Words, ts_ms: Ints, north: Floats, east: Floats, along: Floats) -> None:
    """Fills in a record's PATH and TIMES, at even distances along the fixes."""
    last_fix = len(ts_ms) - 1
    at = 1  # each point lies a share `back` of the way from this fix to the one before
    for point in range(POINTS):
        goal = along[-1] * point / (POINTS - 1)
        while at < last_fix and (along[at] < goal or point == POINTS - 1):
            at += 1
        if point == 0:
            back = 1.0
        elif point == POINTS - 1:
            back = 0.0
        else:
            back = min(1.0, (along[at] - goal) / max(along[at] - along[at - 1], 1e-9))
        up = round((north[at] - back * (north[at] - north[at - 1])) / words[STEP])
        right = round((east[at] - back * (east[at] - east[at - 1])) / words[STEP])
        words[PATH + point] = (up << 16) | (right & 0xFFFF)
        share = round((ts_ms[at] - ts_ms[0] - back * (ts_ms[at] - ts_ms[at - 1])) / (ts_ms[-1] - ts_ms[0]) * _WHOLE)
        if point % 2 == 0:
            words[TIMES + point // 2] = share
        else:
            words[TIMES + point // 2] |= share << 16


@inner
def _time_at(words: Words, trip: int, point: int) -> int:
    """The half word that holds a point's time."""
    return int((words[TIMES + (point >> 1), trip] >> (16 * (point & 1))) & _WHOLE)


@inner
def time_share(words: Words, trip: int, along: float) -> float:
    """The share of its duration that column `trip` took to get `along` its points, from 0 to POINTS - 1."""
    point = min(int(along), POINTS - 2)
    before = _time_at(words, trip, point)
    after = _time_at(words, trip, point + 1)
    return float(before + (along - point) * (after - before)) / _WHOLE
