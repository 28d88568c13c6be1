"""Adds to predictions what a dispatcher has asked about: the likeliest sites, and the time that a vehicle is due."""

from collections.abc import Sequence

import numpy as np
import orjson

from boundfor.models.sites.finder import Chances, SiteFinder
from boundfor.tracks.errand import Goal
from boundfor.tracks.ping import seconds


class SiteNames:
    def __init__(self, finder: SiteFinder) -> None:
        self.finder = finder
        self._openings: dict[int, bytes] = {}  # encoded as they are first needed

    def endings(self, chances: Chances) -> list[bytes]:
        """For each row, what takes the place of its prediction's closing brace."""
        endings = [b',"sites":[]}'] * len(chances)
        named = chances["site"] >= 0
        rows, ranks = named.nonzero()
        if not len(rows):
            return endings
        sites = chances["site"][named].tolist()
        openings = self._openings
        for site in set(sites).difference(openings):
            openings[site] = b'{"name":%b,"probability":' % orjson.dumps(self.finder.sites.names[site])
        shares = orjson.dumps(chances["probability"][named].round(4), option=orjson.OPT_SERIALIZE_NUMPY)
        times = chances["eta_s"][named].round().astype(np.int64).tolist()
        # One text for the batch, with a line for each row that names a site. JSON holds no newline of its own.
        pieces: list[object] = [None] * (4 * len(sites))
        pieces[0::4] = map((b']}\n,"sites":[', b",", b",").__getitem__, ranks.tolist())
        pieces[1::4] = map(openings.__getitem__, sites)
        pieces[2::4] = shares[1:-1].split(b",")
        pieces[3::4] = times
        lines = (b'%b%b%b,"eta_s":%d}' * len(sites) % tuple(pieces) + b"]}").split(b"\n")[1:]
        for row, line in zip(rows[ranks == 0].tolist(), lines, strict=True):
            endings[row] = line
        return endings


def told_ending(goal: Goal, eta_s: float, with_sites: bool) -> bytes:
    sites: Sequence[object] = [{"name": goal.site, "probability": 1.0, "eta_s": round(eta_s)}] if goal.site else []
    more = ({"sites": sites} if with_sites else {}) | ({"due_ts": seconds(goal.due_ms)} if goal.due_ms else {})
    return b"," + orjson.dumps(more)[1:] if more else b"}"
