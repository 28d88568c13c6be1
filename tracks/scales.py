"""The scales of time and distance that the stages share. What a user can set is in `rules`."""

NEVER = 2**62  # a time after all others
DAY_MS = 86_400_000
ABSENCE_MS = 365 * DAY_MS  # a vehicle may have been away for this long

SAMPLE_MS = 15_000  # stays and trips are judged by the first fix of each such span, however fast the device
BRIEF_MS = 120_000  # fixes that span less than this can all be wrong
PROMPT_MS = 300_000  # the longest step in time that is ordinary for any device
FEW_FIXES = 8  # enough to show a device's cadence

GPS_ERROR_M = 100.0  # how far a good fix can be from the vehicle
GOOD_ACCURACY_M = GPS_ERROR_M / 3  # a better stated accuracy makes no difference
FAR_M = 1000.0  # no drift is this large
MOVING_M_S = 0.7  # 2.5 km/h in a straight line. Any slower, and it may have stood
