"""Sentences that the reports of all tasks share."""

from collections import Counter
from collections.abc import Sequence

from boundfor.messages.reasons import meaning_of
from boundfor.models.bootstrap import Estimate

RANGES = {"(a to b)": "Under a figure: the range that holds its true value, 95 times in 100."}
_MOST_NAMED = 20  # files, in a list of sources
_OF_FILES = {  # reasons that only readers of files give
    "empty_file": "The file has no rows.",
    "empty_polyline": "The trip has no positions.",
    "file_without_pings": "The file holds something other than pings.",
    "not_a_ping": "The record is not a ping.",
    "not_a_track_point": "The point is a waypoint or part of a planned route.",
    "repeated_file": "The file is a copy of another.",
    "repeated_position": "The feed gave the same position again.",
    "repeated_trip": "The trip is a copy of another.",
    "too_many_cells": "The row has more cells than the header.",
}
_OF_FIELDS = {"bad": "cannot be read", "missing": "is missing"}
_FIELD_NAMES = {"ts": "time", "lat": "latitude", "lon": "longitude", "polyline": "track", "plt_line": "line"}


def comparison(lead: Estimate | None) -> str:
    """How a model compares with a baseline, in words. `lead` is how far it is ahead on the same examples."""
    if lead is None or lead.low <= 0 <= lead.high:
        return "not clearly different from"
    return "better than" if lead.low > 0 else "worse than"


def sources_of(paths: Sequence[object], history: Sequence[object], left_out: Counter[str]) -> list[str]:
    """What was read and what was not used, in sentences."""

    def listed(names: Sequence[object]) -> str:
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        return ", ".join(map(str, names[:_MOST_NAMED])) + more

    sentences = [f"Files scored: {listed(paths)}."]
    if history:
        sentences.append(f"Earlier data, which is not scored: {listed(history)}.")
    reasons = (+left_out).most_common()  # the plus drops counts of zero
    sentences += [f"Left out while reading: {count:,}. {_explained(reason)}" for reason, count in reasons]
    if not reasons:
        sentences.append("Nothing was left out while reading.")
    return sentences


def _explained(reason: str) -> str:
    """Why a record was left out, as a sentence."""
    if reason in _OF_FILES:
        return _OF_FILES[reason]
    fault, _, field = reason.partition("_")
    if fault in _OF_FIELDS:
        return f"Its {_FIELD_NAMES.get(field, field.replace('_', ' '))} {_OF_FIELDS[fault]}."
    return meaning_of(reason) or f"{reason.replace('_', ' ').capitalize()}."
