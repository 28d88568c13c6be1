"""Numbers that proto3 cannot tell from 0, as it writes neither an unset one nor a zero.

Such a number is 0 where that makes sense, as for a longitude beside a latitude. Elsewhere it counts as left out.
"""

from typing import Any

UNSET = float("0")  # it equals 0, and `is` tells it from every other zero
_OPTIONAL_IDS = ("trip_id", "run")


class WithUnset(dict[str, Any]):
    """A message that may hold UNSET, at any depth."""


def has_unset_position(fields: dict[str, Any]) -> bool:
    return fields.get("lat") is UNSET and fields.get("lon") is UNSET


def without_unset(ping: dict[str, Any]) -> dict[str, Any]:
    """A message under our field names, without the ids and the parts of stops that were not given."""
    given = dict(ping)
    for name in _OPTIONAL_IDS:
        if given.get(name) is UNSET:
            del given[name]
    going_to = given.get("going_to")
    if type(going_to) is list:
        given["going_to"] = [_given_parts(stop) if type(stop) is dict else stop for stop in going_to]
    elif type(going_to) is dict:
        given["going_to"] = _given_parts(going_to)
        if not any(given["going_to"].values()):
            del given["going_to"]
    return given


def _given_parts(stop: dict[str, Any]) -> dict[str, Any]:
    kept = () if has_unset_position(stop) else ("lat", "lon")
    return {name: value for name, value in stop.items() if value is not UNSET or name in kept}
