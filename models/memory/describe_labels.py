"""Works out the features that rest on labels. `features.py` says what they mean."""

from typing import Any

from boundfor.models.compiling.arithmetic import f32, near
from boundfor.models.compiling.compiled import inner
from boundfor.models.memory.labels import BEST, NO_LABEL, SECOND, leading_label
from boundfor.models.memory.votes import SAME_PLACE, same_place

_NEARBY = f32(0.3)
_UNSEEN_TRIPS = f32(0.5)  # in the whole of a share, so that one trip of one is less than all
_UNSEEN_MATCH = f32(0.1)
_LEAST_SHARE = 0.03


@inner
def describe_labels(row: Any, work: Any, count: int) -> None:
    """Writes what the trip's labels are worth, and sets the `totals` that each vote's shares are of."""
    labelling = work.labelling
    ballot = work.ballot
    best = second = labelled = f32(0)
    matches = best_matches = second_matches = labelled_matches = same_origins = f32(0)
    for trip in range(count):
        match = ballot.match[trip]
        has_best = labelling.has_leading[BEST, trip]
        best += has_best
        second += labelling.has_leading[SECOND, trip]
        labelled += labelling.likeness[trip]
        matches += match
        best_matches += match * has_best
        second_matches += match * labelling.has_leading[SECOND, trip]
        labelled_matches += match * labelling.likeness[trip]
        same_origins += has_best * near(ballot.origins_squared[trip], f32(2) * SAME_PLACE)
    totals = labelling.totals
    totals.best = best + _UNSEEN_TRIPS
    totals.second = second + _UNSEEN_TRIPS
    totals.labelled = labelled + _UNSEEN_TRIPS
    totals.labelled_match = labelled_matches + _UNSEEN_MATCH

    row.best_label_trips = totals.best
    row.second_label_trips = totals.second
    row.labelled_trips = totals.labelled
    row.labelled_match = totals.labelled_match
    row.best_label_agreement = leading_label(labelling, BEST).agreement
    row.second_label_agreement = leading_label(labelling, SECOND).agreement
    row.best_label_match = best_matches / totals.best
    row.second_label_match = second_matches / totals.second
    row.best_label_same_origin = same_origins / totals.best
    row.mean_match = matches / (count + _UNSEEN_TRIPS)


@inner
def describe_labelled_vote(row: Any, work: Any, entry: int, count: int, usual_time_left: float) -> None:
    """Writes how far the trips with labels like this one's support the place of a ballot's entry."""
    labelling = work.labelling
    ballot = work.ballot
    x = ballot.x[entry]
    y = ballot.y[entry]
    best = second = labelled = matches = nearby = times_left = f32(0)
    has_labelled_trips = labelling.leading[BEST] != NO_LABEL
    for trip in range(count if has_labelled_trips else 0):
        east = ballot.x[trip] - x
        north = ballot.y[trip] - y
        same = same_place(east, north)
        likeness = labelling.likeness[trip]
        best += same * labelling.has_leading[BEST, trip]
        second += same * labelling.has_leading[SECOND, trip]
        labelled += same * likeness
        matches += same * likeness * ballot.match[trip]
        times_left += same * likeness * ballot.time_left[trip]
        nearby += near(east * east + north * north, _NEARBY) * likeness

    totals = labelling.totals
    row.best_label_share = best / totals.best + _LEAST_SHARE
    row.second_label_share = second / totals.second + _LEAST_SHARE
    row.labelled_share = labelled / totals.labelled + _LEAST_SHARE
    row.labelled_match_share = matches / totals.labelled_match + _LEAST_SHARE
    row.labelled_nearby_share = nearby / totals.labelled + _LEAST_SHARE
    row.labelled_time_left = (times_left - matches * usual_time_left) / (matches + _UNSEEN_MATCH)
    is_end = entry < count
    row.has_best_label = labelling.has_leading[BEST, entry] if is_end else 0
    row.label_likeness = labelling.likeness[entry] if is_end else 0
