"""The names of everything that the two networks see.

No feature tells a place, a direction or an hour. Lengths and times are in the units of a typical remembered trip.
Bundles list these names and `weights.py` matches weights by them, so a feature may be added anywhere, and older
bundles then ignore it. A feature that changes its meaning needs a new name.
"""

import numpy as np

TINY = 0.004  # added to a length or a time before its logarithm is taken
FINE = 0.0003  # likewise, where the last few hundred metres of a long haul must show
SMALL = 0.02  # added to both lengths of a ratio, which is then 1 for no length at all
OTHERS_WEIGHT = np.float32(0.15)  # what another vehicle's trip counts for, beside one of the vehicle's own
ROAD_FACTOR = 1.3  # the length of a way by road, beside the straight line

# Of one vote. "That trip" is the remembered one, "the place" is what it votes for, and "here" is the point of its path
# that is nearest to the vehicle. "Lately" is an eighth of this trip's time ago, and "halfway" half of it.
_VOTE_LOGGED = (
    # How far the vehicle is, and was, from that trip's path.
    "off_path",
    "off_path_lately",
    "off_path_halfway",
    "off_path_at_origin",
    # Where the place lies, and that trip's size.
    "origins_apart",
    "place_from_vehicle",
    "place_from_origin",
    "length",
    "duration",
    # How that trip went on from here, and how it had come.
    "path_left",
    "path_done",
    "time_left",
    "time_done",
    "time_since_lately",  # that it took to get here from where this vehicle was then
    "time_since_halfway",
    "speed_here",
    # The support for the place among all trips that could vote: see `votes.TALLY`.
    "ends",
    "starts",
    "own_match",
    "back_match",
    "other_match",
    "habit",
    "timetable",
    "routine",
    "recent",
    "score_kept",  # the share of its score that earlier votes had left it
    "prior",  # its score by the fixed rule
    # When that trip was.
    "hours_apart",  # between the times of day at which the two trips began
    "age_days",
    "trips_ago",
    "previous_origins_apart",  # of the trip before that one, and of the trip before this
    # How far the place is from others.
    "place_from_last_start",
    "place_from_second_last_start",
    "place_from_second_last_end",
    "place_from_own_mean",
    "place_from_others_mean",
    "hours_apart_finely",
    # The detours that going to the place would mean.
    "detour_from_origin",
    "detour_from_halfway",
    "detour_from_lately",
    "winding_left",  # that trip's path from here, beside the straight line
    "path_done_mismatch",  # between how far that trip and this one had come
    # The last of the way there.
    "place_from_vehicle_finely",
    "time_left_finely",
    "time_at_present_speed",
    # That trip as a timetable.
    "hours_apart_here",  # between the times of day at which the two were here
    "clock_time_left",  # until the time of day at which it ended
    # The share that ended at the place, of the trips with this one's best label, its second best, and labels like its.
    "best_label_share",
    "second_label_share",
    "labelled_share",
    "labelled_match_share",  # of those last, weighted by their match
    "labelled_nearby_share",  # and that ended anywhere near it
)
_VOTE_PLAIN = (
    "is_backwards",
    "is_others",
    "is_last_trip_backwards",
    "same_kind_of_day",
    "same_weekday",
    # Cosines between the way to the place and the vehicle's headings.
    "ahead_since_origin",
    "ahead_of_late",
    "ahead_now",
    "path_alignment",  # the cosine between that trip's heading here and the vehicle's
    "match",
    "at_place",
    "time_share_left",
    "usual_time_left",  # the mean logarithm, over the trips to the place
    "approach",  # the share of the vehicle's way since lately that led towards the place
    "came_against_path",
    "lateness",  # beside that trip, by the clock: from -1 to 1
    "has_best_label",
    "label_likeness",
    "labelled_time_left",  # the mean logarithm over the trips to the place with labels like these, less the usual one
)

# Of the trip so far, and of memory as a whole.
_TRIP_LOGGED = (
    "elapsed",
    "length",
    "from_origin",
    "reach",  # the furthest that it has been from its origin
    # Speeds in a straight line, over the last part of its time, and then over earlier parts.
    "speed_last_64th",
    "speed_last_32nd",
    "speed_last_16th",
    "speed_last_eighth",
    "speed_last_quarter",
    "speed_last_half",
    "speed_previous_16th",
    "speed_previous_eighth",
    "speed_previous_quarter",
    "speed_first_eighth",
    "mean_speed",
    "top_speed",
    "ping_gap",
    "winding",  # its length, beside its distance from the origin
    "doubling_back",  # its reach, beside the same
    # The remembered trips.
    "own_trips",
    "others_trips",
    "share_alike",  # that lasted as long as this one has, at about its speed
    "share_longer",
    "length_spread",
    "own_match",
    "back_match",
    "other_match",
    "habit",
    "own_places_here",  # ends and starts of its own trips, at the vehicle
    "own_trips_from_origin",
    "timetable",
    "starting_share",  # of their time, that trips spend on their first two stretches
    "finishing_share",  # and on their last two
    # The places that own trips, and others', could vote for.
    "own_mean_place_away",
    "own_places_mean_away",
    "own_places_scatter",
    "others_mean_place_away",
    "others_places_mean_away",
    "others_places_scatter",
    # The vehicle's last trip.
    "rest_before",
    "origin_from_last_end",
    "last_length",
    # Whether it is pulling up.
    "speed_last_step",
    "standing",
    "standing_minutes",  # the one time that is in no trip's units, as a stop is the same few minutes for all
    # The trips that share its labels.
    "best_label_trips",
    "second_label_trips",
    "labelled_trips",
    "labelled_match",
)
_TRIP_PLAIN = (
    "alike_span",  # mean logarithms, over the trips that are alike: from origin to end, and of the time left
    "alike_time_left",
    "directness",  # of the remembered trips
    "returning_share",  # of its latest trips, that went to a place where it had been
    "repeating_share",  # and that did so from the same origin
    # Cosines between the vehicle's headings.
    "origin_and_late_headings",
    "origin_and_present_headings",
    "late_and_present_headings",
    "has_own_trips",
    "has_any_trips",
    "is_first_fix",
    # Of its two leading labels: how far their trips agree on their ends, and how well they fit this trip so far.
    "best_label_agreement",
    "second_label_agreement",
    "best_label_match",
    "second_label_match",
    "best_label_same_origin",
    "mean_match",  # of all trips, to set beside those
)

# Of one vote for the time to a told destination, the goal.
_TOLD_VOTE_LOGGED = (
    "off_path",
    "goal_off_path",
    "score",
    "origins_apart",
    "goal_from_end",
    "goal_from_start",
    "path_to_goal",
    "path_done",
    "time_done",
    "length",
    "duration_beyond_elapsed",
    "speed_here",
    "hours_apart",
    "duration",
    "age_days",
    "winding_mismatch",  # between its path to the goal and a usual way by road
    "hours_apart_here",
    "clock_time_to_goal",
    "time_to_goal_finely",
)
_TOLD_VOTE_PLAIN = (
    "is_forwards",
    "is_own",
    "same_kind_of_day",
    "ends_at_goal",
    "time_to_goal",  # a logarithm
    "path_alignment",
    "time_disagreement",  # with the mean of all trips
    "lateness",
    "label_likeness",
)

# Of the goal. The told network sees these, and then those of the trip.
_GOAL_LOGGED = (
    "goal_from_vehicle",
    "goal_scores",
    "goal_ends",  # trips that ended there
    "goal_alike_trips",  # that went about as far as is left
    # How much nearer to it the vehicle has come.
    "goal_nearer_since_lately",
    "goal_nearer_since_halfway",
    "goal_nearer_since_origin",
    "goal_from_vehicle_finely",
    "goal_time_at_present_speed",
)
_GOAL_PLAIN = (
    "goal_ahead_since_origin",
    "goal_ahead_of_late",
    "goal_ahead_now",
    # Logarithms.
    "goal_mean_time",
    "goal_alike_pace",
    "goal_direct_time",
)


def _record(names: tuple[str, ...]) -> np.dtype[np.void]:
    return np.dtype([(name, "f4") for name in names])


VOTE_NAMES = _VOTE_LOGGED + _VOTE_PLAIN
TRIP_NAMES = _TRIP_LOGGED + _TRIP_PLAIN
TOLD_VOTE_NAMES = _TOLD_VOTE_LOGGED + _TOLD_VOTE_PLAIN
GOAL_NAMES = _GOAL_LOGGED + _GOAL_PLAIN
TOLD_TRIP_NAMES = GOAL_NAMES + TRIP_NAMES

# Compiled code fills in a row of floats by viewing it as one of these records.
VOTE = _record(VOTE_NAMES)
TRIP = _record(TRIP_NAMES)
TOLD_VOTE = _record(TOLD_VOTE_NAMES)
GOAL = _record(GOAL_NAMES)

# The logged features come first in a row. Each is written with a little added, which sets how finely small values are
# told apart, and `take_logs` then replaces so many at once.
VOTE_LOGS = len(_VOTE_LOGGED)
TRIP_LOGS = len(_TRIP_LOGGED)
TOLD_VOTE_LOGS = len(_TOLD_VOTE_LOGGED)
GOAL_LOGS = len(_GOAL_LOGGED)
