"""Adds to predictions what a dispatcher has asked about: the likeliest sites, and the time that a vehicle is due."""

import numpy as np
import orjson

from boundfor.engine.plans.plan import Goal
from boundfor.models.sites.finder import Chances
from boundfor.tracks.geo.sites import Sites
from boundfor.tracks.ping import seconds

_DECIMALS = 4  # of a probability
_NEW_ROW = b']}\n,"sites":['  # ends one row's list and begins the next. JSON holds no newline of its own
_SITE = b'%b%b%b,"eta_s":%d}'  # a separator, the site's opening, its probability and its time
_PIECES = 4


class SiteWriter:
    def __init__(self, sites: Sites) -> None:
        self.sites = sites
        self._openings: dict[int, bytes] = {}  # by site, encoded as they are first needed

    def endings(self, chances: Chances) -> list[bytes]:
        """For each row, what takes the place of its prediction's closing brace."""
        endings = [b',"sites":[]}'] * len(chances)
        is_named = chances["site"] >= 0
        rows, ranks = is_named.nonzero()
        if not len(rows):
            return endings
        sites = chances["site"][is_named].tolist()
        for site in set(sites).difference(self._openings):
            self._openings[site] = b'{"name":%b,"probability":' % orjson.dumps(self.sites.names[site])

        # One text for the whole batch, with a line for each row that names a site.
        pieces: list[object] = [None] * (_PIECES * len(sites))
        pieces[0::_PIECES] = [b"," if rank else _NEW_ROW for rank in ranks.tolist()]
        pieces[1::_PIECES] = [self._openings[site] for site in sites]
        probabilities = chances["probability"][is_named].round(_DECIMALS)
        pieces[2::_PIECES] = orjson.dumps(probabilities, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
        pieces[3::_PIECES] = chances["eta_s"][is_named].round().astype(np.int64).tolist()
        text = (_SITE * len(sites)) % tuple(pieces) + b"]}"
        for row, line in zip(rows[ranks == 0].tolist(), text.split(b"\n")[1:], strict=True):
            endings[row] = line
        return endings


def told_ending(goal: Goal, eta_s: float, *, with_sites: bool) -> bytes:
    """What takes the place of the closing brace, for a trip that was told where to go."""
    more: dict[str, object] = {}
    if with_sites:
        more["sites"] = [{"name": goal.site, "probability": 1.0, "eta_s": round(eta_s)}] if goal.site else []
    if goal.due_ms:
        more["due_ts"] = seconds(goal.due_ms)
    return b"," + orjson.dumps(more)[1:] if more else b"}"
