"""Shows users the trips that were cut from their pings, and whether other settings would suit them better."""
