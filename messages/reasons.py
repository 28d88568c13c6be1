"""What each `reason` in gps.rejects means. `make docs` copies these into docs/messages.md."""

import re

# FIELD stands for the name of any field.
MEANINGS = {
    "empty not_json not_an_object too_large not_a_location": "The record is not a ping.",
    "needs_schema_registry": "The record is in Confluent's wire format. Give the worker --schema-registry.",
    "unknown_schema unreadable_schema not_of_its_schema": "The registry has no schema that the record can be read by.",
    "missing_FIELD bad_FIELD FIELD_too_long ts_without_zone": "A field cannot be read.",
    "no_fix": "The position is 0,0, or the tracker marked it invalid.",
    "impossible_position": "The position is off the globe.",
    "swapped_lat_lon": "The position makes sense only with latitude and longitude swapped.",
    "jump": "The vehicle could not have got there in the time. A later ping may still confirm it.",
    "stale_position": "The tracker went back to an earlier position. A later ping may still confirm it.",
    "far_ahead": "Its time is long after that of the ping before. A later ping may still confirm it.",
    "inaccurate": "It states a far worse accuracy than its tracker's other fixes.",
    "repeat": "The trip already has a fix at that time.",
    "late": "It is too old, or its trip has ended.",
    "wrong_clock": "Its time is nowhere near that of the vehicle's other pings.",
    "bad_going_to unknown_site going_to_too_long": "Its plan cannot be used, as `detail` says. Its position is.",
    "too_many_plans": "There is no room for its plan: see --max-state-mb. Its position, if it has one, is used.",
    "internal_error": "The record made the worker fail. That is a fault in boundfor: see the worker's log.",
}


def meaning_of(reason: str) -> str | None:
    """What a reason means, or None if there is no such reason. One that is listed by name comes before a pattern."""
    for names, meaning in MEANINGS.items():
        if reason in names.split():
            return meaning
    for names, meaning in MEANINGS.items():
        pattern = "|".join(names.split()).replace("FIELD", ".+")
        if re.fullmatch(pattern, reason):
            return meaning
    return None
