"""Follows each vehicle and its plan, and writes gps.events and gps.stops.

As a batch is read:

dispatcher  leads a ping or a silence through the rest
trips       turns the fleet's changes into calls of the next two
movements   the vehicle's own `departed`, `arrived` and `lost`
rounds      its plan, by its fixes
orders      its plan, by `going_to`
timing      asks for the times of the stops ahead
sightings   what the fleet's trackers know of a vehicle

Once the models have answered:

announcing  `approaching`, `withdrawn` and `late`
stop_times  the messages of gps.stops
events      the messages of gps.events, and the queue that keeps all these in order
"""
