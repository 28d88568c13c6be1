"""Finished journeys, each with the past that a worker would have held at its tap-in."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from boundfor.messages.errors import BoundforError, UnusableError
from boundfor.models.exit_station.tap_ins import TapIns
from boundfor.models.ragged import firsts
from boundfor.models.serving import Ints, Mask
from boundfor.tracks.transit.history import DAY_S, MIN_JOURNEY_S, MISSING, ROW, ROWS, Stations, insert
from boundfor.tracks.transit.log import TapLog
from boundfor.tracks.transit.network import MAX_STATIONS, StationNetwork


@dataclass(frozen=True)
class Corpus:
    """Journeys, in order of rider and then of time.

    A journey ends where its file says, or else at the tap-out that is paired with it.
    """

    stations: Stations
    tap_ins: TapIns
    destination: Ints
    rider: Ints  # a number, not the id
    path: Ints  # the number of the path that it was read from
    network: StationNetwork = field(default_factory=StationNetwork)

    @classmethod
    def gather(cls, log: TapLog, left_out: Counter[str]) -> Self:
        if len(log.stations) > MAX_STATIONS:
            raise BoundforError(f"the limit is {MAX_STATIONS:,} stations, and the files have {len(log.stations):,}")
        stations = Stations(log.stations)
        codes = np.array([*stations.codes.values(), MISSING])  # the last is for the log's -1
        histories, row_of_tap = _histories(log, codes, left_out)

        # The accepted tap-ins, and where each one's past lies among the rows of all histories.
        at = np.flatnonzero((row_of_tap >= 0) & log.taps["entering"])
        at = at[log.taps["rider"][at].argsort(kind="stable")]
        taps = log.taps[at]
        rows = np.frombuffer(b"".join(histories), ROWS)
        rows_of_rider = np.array([len(history) // ROW.size for history in histories], np.int64)
        begin = firsts(rows_of_rider)[taps["rider"]]
        end = begin + row_of_tap[at]

        # Of those, the ones that make a journey.
        stated = taps["exit"] >= 0
        destination = np.where(stated, codes[taps["exit"]], rows["destination"][end])
        seconds = np.where(stated, taps["exit_ms"] // 1000 - taps["ts_ms"] // 1000, rows["seconds"][end])
        kept = seconds >= MIN_JOURNEY_S
        left_out["no_tap_out"] += int((destination == MISSING).sum())
        left_out["under_a_minute"] += int(((destination != MISSING) & ~kept).sum())
        taps = taps[kept]
        tap_ins = TapIns(rows, begin[kept], end[kept], taps["ts_ms"] // 1000, codes[taps["station"]])
        return cls(stations, tap_ins, destination[kept], taps["rider"].astype(np.int64), taps["path"].astype(np.int64))

    def __len__(self) -> int:
        return len(self.destination)

    def earlier(self) -> Ints:
        """How many journeys the rider had made before each."""
        return np.arange(len(self)) - self.rider.searchsorted(self.rider)

    def periods(self) -> Ints:
        """The first and last tap-in of each run of days, end to end. Runs, so that one wrong date adds one day."""
        ts = np.sort(self.tap_ins.ts)
        gaps = np.flatnonzero(np.diff(ts) > DAY_S)
        return np.sort(ts[np.concatenate([[0, -1], gaps, gaps + 1])])

    def within(self, periods: Ints) -> Mask:
        """Which journeys began in one of these periods."""
        ts = self.tap_ins.ts
        begun = periods[::2].searchsorted(ts, side="right")
        ended = periods[1::2].searchsorted(ts)
        return np.asarray(begun != ended)


def _histories(log: TapLog, codes: Ints, left_out: Counter[str]) -> tuple[list[bytearray], Ints]:
    """Each rider's taps, paired as by a worker; and each tap's row in its rider's history, or -1 if it was refused."""
    histories = [bytearray() for _ in log.riders]
    row_of_tap = np.full(len(log.taps), -1)
    columns = (log.taps["rider"], log.taps["ts_ms"] // 1000, codes[log.taps["station"]], log.taps["entering"])
    views = [column.copy().data for column in columns]  # which give Python's numbers, without a list of them all
    for number, (rider, ts, station, entering) in enumerate(zip(*views, strict=True)):
        try:
            row_of_tap[number] = insert(histories[rider], ts, station, entering)
        except UnusableError as error:
            if entering:
                left_out[error.reason] += 1
    return histories, row_of_tap
