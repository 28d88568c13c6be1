"""Says why most of a feed got no answer, and which setting would help."""

import logging
from collections import Counter

from boundfor.tracks.rules import Rules

log = logging.getLogger(__name__)

_LEAST_PINGS = 20
_CAUSES = {
    "parked": "their vehicles stayed within {stop_radius_m:g} m of one spot. If they were moving, lower "
    "--stop-radius-m, or mark trips with --trip-when or a trip_id",
    "off": "the field that --trip-when names was false. If trips were on, name another field, or leave the option out",
    "thinned": "they came faster than the model's ticks. They are still in their trips, so no setting is needed",
    "late": "they came after their trip's end, or over {lateness_s} s behind a newer ping. Send each vehicle's "
    "pings in time order, or raise --lateness-s",
    "repeat": "their vehicle had already reported at that time. If they are not copies, check which fields hold "
    "the vehicle and the time, and map them with --field",
    "jump": "they were out of reach at {max_speed_kmh:g} km/h. Raise --max-speed-kmh, or check that no two vehicles "
    "share an id",
    "far_ahead": "they came over {timeout_s} s after the ping before. For so slow a tracker, raise --timeout-s",
    "wrong_clock": "their times are far from those of the pings before them. Check the trackers' clocks, and that "
    "no two share an id",
    "stale_position": "they went back to earlier coordinates. Check that no two vehicles share an id",
    "inaccurate": "they state a far worse accuracy than their tracker's other fixes. If that field is not in metres, "
    "map another with --field accuracy=NAME",
    "no_fix": "their trackers had no position. No setting helps",
    "swapped_lat_lon": "latitude and longitude look swapped. Map them with --field lat=NAME --field lon=NAME",
    "impossible_position": "their positions are not WGS 84 degrees. Map the right fields with --field",
    "needs_schema_registry": "they are in Confluent's wire format. Give the worker --schema-registry",
    "unknown_schema": "the registry does not give their schema. The log has said why",
    "unreadable_schema": "their schema cannot be read. The log has said why",
    "not_of_its_schema": "they do not fit their schema. Check that --schema-registry is the one that their senders use",
}
_UNREADABLE = "they could not be read. Each needs vehicle_id, ts, lat and lon: map your own names with --field"


def advice(pings: int, unused: Counter[str], rules: Rules) -> str | None:
    """A sentence on why most pings got no answer, if that is so.

    `unused` counts rejects by their reason, a fleet's `idle` pings, and as "thinned" any others that were.
    """
    if pings < _LEAST_PINGS or 2 * unused.total() <= pings:
        return None
    (cause, count), *others = unused.most_common()
    if cause == "thinned" and others:
        next_cause, next_count = others[0]
        if next_count > pings - unused.total():  # a fast tracker must hide no real loss
            cause = next_cause
            count = next_count
    why = _CAUSES.get(cause, _UNREADABLE).format_map(vars(rules))
    verdict = "thinned" if cause in ("parked", "off", "thinned") else f"rejected as {cause}"
    return f"{count / pings:.0%} of pings were {verdict}: {why}."


class Advisor:
    """Logs each piece of advice once, for a worker."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._said = set[str]()

    def warn(self, pings: int, unused: Counter[str]) -> None:
        sentence = advice(pings, unused, self._rules)
        if sentence is None:
            return
        _share, _, why = sentence.partition("%")
        if why not in self._said:
            self._said.add(why)
            log.warning("On one partition, %s", sentence)
