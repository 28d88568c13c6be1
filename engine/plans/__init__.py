"""Plans of stops, and the rules by which they change. Nothing here sends a message: `dispatch` does.

places    where a stop is
plan      a stop, its states, and a plan of them
telling   what a `going_to` does to a plan
motion    where and for how long the vehicle has halted
visits    which stops a halt or a step has served
vehicles  all that is kept of a vehicle
"""
