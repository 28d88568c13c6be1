"""A plain heading for each `reason` in gps.rejects."""

import re

_HEADINGS = {
    "empty": "Empty record",
    "not_json": "Not JSON",
    "not_an_object": "Not a JSON object",
    "too_large": "Record too large",
    "not_a_location": "Not a location message",
    "needs_schema_registry": "Needs a schema registry",
    "unknown_schema": "Unknown schema",
    "unreadable_schema": "Unreadable schema",
    "not_of_its_schema": "Does not fit its schema",
    "ts_without_zone": "The field “ts” has no time zone",
    "no_fix": "No GPS fix",
    "impossible_position": "Impossible position",
    "swapped_lat_lon": "Latitude and longitude swapped",
    "jump": "Position jumped",
    "stale_position": "Old position sent again",
    "far_ahead": "Time jumped ahead",
    "inaccurate": "Poor accuracy",
    "repeat": "Sent twice",
    "late": "Came too late",
    "wrong_clock": "Wrong clock",
    "bad_going_to": "Unreadable plan",
    "unknown_site": "Plan names an unknown site",
    "going_to_too_long": "Plan too long",
    "too_many_plans": "No room for its plan",
    "internal_error": "Fault in boundfor",
}
_OF_A_FIELD = {
    "missing_(.+)": "The field “{}” is missing",
    "bad_(.+)": "The field “{}” cannot be read",
    "(.+)_too_long": "The field “{}” is too long",
}


def heading_of(reason: str) -> str:
    """A reason that is not known, as from a later worker, is spelled out as it stands."""
    if reason in _HEADINGS:
        return _HEADINGS[reason]
    for pattern, heading in _OF_A_FIELD.items():
        match = re.fullmatch(pattern, reason)
        if match:
            return heading.format(match[1])
    return reason.replace("_", " ").capitalize()
